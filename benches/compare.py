"""Compares pcakit with NumPy, SciPy and scikit-learn: time, ratio, error and peak extra memory."""

import argparse
import json
from pathlib import Path

import measure

# isort: split
from workloads import ROWS


def compare(name, options):
    """Prints one workload's figures, and returns them."""
    target, build, sizes, odd = ROWS[name]
    row = build(*(odd if options.odd else sizes))
    others = {} if options.peers_only else row.others
    contenders, checks = {"pcakit": row.ours} | row.peers | others, {}
    for label, function in list(contenders.items()):
        try:
            result, peak = measure.with_peak(function)
            checks[label] = {"error": float(row.error(result)), "MB": peak / 1e6}
        except ImportError:
            del contenders[label]
    times = measure.seconds(contenders, options.repeats, row.calls)
    peer = min(row.peers, key=times.get)
    ratio = times[peer] / times["pcakit"]
    goal = target and target * (0.8 if options.odd else 1)
    verdict = f" (target {goal:g}×{'' if ratio >= goal else ', SHORT'})" if goal else ""
    print(f"{name}: {row.work}: {ratio:.2f}×{verdict}")
    figures = {label: checks[label] | {"ms": time * 1e3} for label, time in times.items()}
    for label, found in figures.items():
        line = "{ms:10.3f} ms  error {error:7.0e}  {MB:6.1f} MB".format(**found)
        print(f"    {label:22}{line}", flush=True)
    return {"work": row.work, "peer": peer, "ratio": ratio, "target": goal, "figures": figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--odd", action="store_true", help="use nearby odd sizes")
    parser.add_argument("--peers-only", action="store_true", help="skip the other libraries")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--save", type=Path, help="add the figures to this file, for report.py")
    options = parser.parse_args()
    measure.describe_machine()
    for name in options.rows or ROWS:
        result = compare(name, options)
        if options.save:
            saved = json.loads(options.save.read_text()) if options.save.exists() else {}
            saved.setdefault("odd" if options.odd else "usual", {})[name] = result
            options.save.write_text(json.dumps(saved))
