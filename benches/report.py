"""Writes the figures that `compare.py --save` measured into the docs: the chart and the tables."""

import argparse
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[1]
#: The sections of the tables and of the chart. A workload that is not named here comes last.
SECTIONS = {
    "Fitting a PCA": """photo photo-many photo-all photo-bytes photo-wide genotypes mixed-units
        activations activations-gpt2 halves middling narrow tall columns images wide square small
        sparse truncated dask""",
    "Using a fitted model": """row-scores row-back row-zca row-distance serve-8 serve-64 serve-1024
        frozen-1 frozen-8 frozen-64 query queries transform sparse-scores batch-distance""",
    "Many fits, and streams": """batch-3 batch-8 batch-32 normals rolling rolling-long stream
        stream-in-use stream-rows""",
    "Other methods": """ppca factors factors-wide factors-gaps robust gaussian-fit mahalanobis
        kernel ica pls pls-cv cca mca choose-tall choose-wide bootstrap""",
    "Linear algebra": "eigh eigh-top eigh-single svd svd-square svd-low-rank few-rows",
}
#: The workloads in the chart. Every other one that loses to an outside peer is drawn too.
LABELS = {
    "photo": "50 components of 100,000 image patches",
    "photo-all": "All components of 50,000 image patches",
    "photo-wide": "All components of 400 large images",
    "genotypes": "10 components of 2,000 × 50,000 genotypes",
    "activations": "All components of a network's activations",
    "tall": "10 components of a 500,000 × 64 table",
    "square": "20 components of an 8,000 × 4,000 table",
    "small": "2 components of a 150 × 4 table",
    "sparse": "50 components of a 50,000 × 20,000 sparse matrix",
    "row-scores": "Scores of one row, with transform",
    "row-back": "One row from its scores, with inverse_transform",
    "row-zca": "Whitening one row",
    "row-distance": "Mahalanobis distance of one row",
    "serve-8": "Scores of 8 embeddings, with transform",
    "serve-64": "Scores of 64 embeddings, with transform",
    "serve-1024": "Scores of 1,024 embeddings, with transform",
    "batch-distance": "One row's distance under each of 784 fits",
    "halves": "50 components of a float16 table",
    "frozen-1": "Scores of one embedding, with a Projection",
    "frozen-64": "Scores of 64 embeddings, with a Projection",
    "transform": "Scores of 500,000 rows",
    "batch-3": "One PCA for each of 200,000 small tables",
    "rolling": "One PCA for each rolling window of 30 series",
    "stream": "Incremental PCA of 500,000 rows in 50 batches",
    "ppca": "Probabilistic PCA, 20% of values missing",
    "factors": "Factor analysis of a 20,000 × 100 table",
    "robust": "Robust covariance (MCD) of a 10,000 × 20 table",
    "kernel": "Kernel PCA of 5,000 rows",
    "ica": "ICA of 32 signals",
    "pls-cv": "PLS regression with cross-validation",
    "cca": "Canonical correlation of 100,000 rows",
    "mca": "Multiple correspondence analysis of 200,000 rows",
    "choose-wide": "Choosing the number of components, 60 × 400",
    "eigh": "All eigenvectors of a 1,500 × 1,500 matrix",
    "svd": "SVD of a 20,000 × 300 matrix",
}
IN_README = ("photo", "genotypes", "sparse", "batch-3", "frozen-1", "photo-wide", "row-scores")


def sections(results):
    found = {title: names.split() for title, names in SECTIONS.items()}
    found["Further workloads"] = [n for n in results if all(n not in s for s in found.values())]
    found = {title: [n for n in names if n in results] for title, names in found.items()}
    return {title: names for title, names in found.items() if names}


def number(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def error(value):
    return f"{value:.0e}".replace("e-0", "e-").replace("e+00", "") if value else "0"


def pair(result, figure, text):
    """One figure of pcakit and of the peer."""
    return " / ".join(text(result["figures"][who][figure]) for who in ("pcakit", result["peer"]))


def ratio(result):
    """Bold where it is short of the target."""
    text = f"{result['ratio']:.{2 if result['ratio'] < 3 else 1}f}×"
    return f"**{text}**" if result["ratio"] < (result["target"] or 0) else text


def table(heading, alignment, rows):
    lines = [f"| {' | '.join(row)} |" for row in (heading.split(";"), *rows)]
    return "\n".join([lines[0], alignment, *lines[1:]])


def full_tables(results, odd):
    def row(name):
        found = results[name]
        return (
            f"`{name}`: {found['work']}",
            found["peer"],
            pair(found, "ms", number),
            ratio(found),
            f"{found['target']:g}×" if found["target"] else "",
            *([ratio(odd[name]) if name in odd else ""] if odd else []),
            pair(found, "error", error),
            pair(found, "MB", lambda size: number(round(size, 1))),
        )

    heading = f"workload;peer;time, ms;speed-up;target;{'odd sizes;' * bool(odd)}error;memory, MB"
    alignment = "|---|---" + "|--:" * (heading.count(";") - 1) + "|"
    return "\n\n".join(
        f"### {title}\n\n" + table(heading, alignment, map(row, names))
        for title, names in sections(results).items()
    )


def small_table(results):
    rows = [
        (LABELS[name], found["peer"], f"{number(found['ratio'])}×", pair(found, "error", error))
        for name in IN_README
        if (found := results.get(name))
    ]
    heading = "task;fastest peer;pcakit's speed-up;error, pcakit / peer"
    return table(heading, "|---|---|--:|--:|", rows)


def chart(results, path):
    rows = []
    for title, names in sections(results).items():
        loses = [n for n in names if results[n]["ratio"] < 1 and results[n]["target"]]
        if shown := [name for name in names if name in LABELS or name in loses]:
            rows += [(title, None), *((LABELS.get(n, results[n]["work"]), n) for n in shown)]
    figure, ax = plt.subplots(figsize=(10.5, 0.9 + 0.22 * len(rows)), layout="constrained")
    ax.set_yticks(range(len(rows)), [label for label, _ in rows], size="small")
    for y, (_, name) in enumerate(rows):
        if name is None:
            ax.get_yticklabels()[y].set(weight="bold", size="medium")
            continue
        times, peer = results[name]["ratio"], results[name]["peer"]
        ax.barh(y, times - 1, 0.7, left=1, color="#0072B2" if times >= 1 else "#D55E00")
        place = {"xytext": (3, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(f"{number(times)}× vs {peer}", (max(times, 1), y), size="small", **place)
    ratios = [results[name]["ratio"] for _, name in rows if name]
    ticks = [0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.set(xlim=(0.8 * min(*ratios, 1), 6 * max(ratios)), ylim=(len(rows) - 0.4, -0.6))
    ax.set_xlabel("pcakit's speed-up over the fastest peer (under 1×, pcakit is slower)")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.tick_params(left=False)
    ax.minorticks_off()
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=110)


def write(path, text):
    """Replaces what stands between the page's two markers."""
    start, end = "<!-- start of benches/report.py -->", "<!-- end of benches/report.py -->"
    page = path.read_text(encoding="utf-8")
    before, after = re.split(f"{start}.*{end}", page, flags=re.S)
    path.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    saved = json.loads(parser.parse_args().results.read_text())
    chart(saved["usual"], ROOT / "docs/figures/speed.png")
    write(ROOT / "docs/benchmarks.md", full_tables(saved["usual"], saved.get("odd", {})))
    write(ROOT / "README.md", small_table(saved["usual"]))
