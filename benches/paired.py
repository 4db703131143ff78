"""Times this installation beside another build of pcakit, in turn, to find what has slipped."""

import argparse
import multiprocessing
import statistics
import sys
import time

import measure


def serve(folder, pipe):
    """Builds each row that it is sent, and times it once for each None."""
    sys.path[:0] = [folder] if folder else []
    from workloads import ROWS

    pipe.send(list(ROWS))
    while True:
        if name := pipe.recv():
            row = ROWS[name][1](*ROWS[name][2])
        pipe.send(measure.seconds({"": row.ours}, 1, row.calls)[""])


def ask(pipe, name=None):
    pipe.send(name)
    return pipe.recv()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="a folder that `pip install --target` put the other build in")
    parser.add_argument("rows", nargs="*", help="all by default")
    parser.add_argument("--repeats", type=int, default=7)
    options, pipes = parser.parse_args(), []
    for folder in (None, options.other):
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(folder, theirs), daemon=True).start()
        pipes.append(ours)
        names = ours.recv()
    for name in options.rows or names:
        for pipe in pipes:
            ask(pipe, name)
        time.sleep(measure.PAUSE)
        turns = [[ask(pipe) for pipe in pipes] for _ in range(options.repeats)]
        this, other = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
        gain = statistics.median(b / a for a, b in turns)
        print(f"{name}: {this:.4g} ms against {other:.4g}: {gain:.2f}×", flush=True)
