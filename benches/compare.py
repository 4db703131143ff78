"""Compares pcakit with NumPy, SciPy and scikit-learn: time, ratio, error and peak extra memory."""

import argparse

import measure

# isort: split
from workloads import ROWS


def compare(name, options):
    """Prints one row, and returns its ratio."""
    target, build, sizes, odd = ROWS[name]
    row = build(*(odd if options.odd else sizes))
    contenders, checks = {"pcakit": row.ours} | row.peers | row.others, {}
    for label, function in list(contenders.items()):
        try:
            result, peak = measure.with_peak(function)
            checks[label] = f"error {row.error(result):7.0e}  {peak / 1e6:6.1f} MB"
        except ImportError:
            del contenders[label]
    times = measure.seconds(contenders, options.repeats, row.calls)
    ratio = min(times[peer] for peer in row.peers) / times["pcakit"]
    goal = target and target * (0.8 if options.odd else 1)
    verdict = f" (target {goal:g}×{'' if ratio >= goal else ', SHORT'})" if goal else ""
    print(f"{name}: {row.work}: {ratio:.2f}×{verdict}")
    for label, time in times.items():
        print(f"    {label:22}{time * 1e3:10.3f} ms  {checks[label]}", flush=True)
    return ratio


def draw(ratios, path):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(7, 0.6 + 0.19 * len(ratios)), layout="constrained")
    names = sorted(ratios, key=ratios.get)
    ax.barh(names, [ratios[name] - 1 for name in names], left=1, color="#0072B2")
    for name, ratio in ratios.items():
        label = f"{ratio:.{2 if ratio < 2 else 1}f}×"
        ax.annotate(label, (max(ratio, 1), name), (3, 0), textcoords="offset points", va="center")
    ax.set(xscale="log", xlabel="times as fast as the peer")
    ax.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"], minor=False)
    ax.margins(x=0.1, y=0.01)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--odd", action="store_true", help="use nearby odd sizes")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", help="draw the ratios to this file")
    options = parser.parse_args()
    measure.describe_machine()
    ratios = {name: compare(name, options) for name in options.rows or ROWS}
    if options.chart:
        draw({name: ratio for name, ratio in ratios.items() if ROWS[name][0]}, options.chart)
