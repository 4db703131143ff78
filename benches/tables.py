"""`MCA` beside NumPy, `FAMD` beside prince, and `ClassicalMDS` beside scikit-learn."""

import argparse
import io
from functools import partial

import measure

# isort: split
import data
import numpy as np
import pandas as pd
import pyarrow.csv
from row import Row, relative_to
from scipy.spatial.distance import cdist
from sklearn import manifold

import pcakit


def show(name, ours, peers, target, repeats):
    """Prints the fastest peer's time over ours, and the largest relative error of an eigenvalue.

    The first peer is the reference. Each contender returns its eigenvalues.
    """
    found = {}
    runs = {
        label: lambda label=label, run=run: found.update({label: run()})
        for label, run in ({"ours": ours} | peers).items()
    }
    peak, times = measure.with_peak(ours)[1], measure.seconds(runs, repeats)
    each = ", ".join(f"{label} {1e3 * time:.0f} ms" for label, time in times.items())
    ratio = min(times[peer] for peer in peers) / times["ours"]
    error = np.abs(found["ours"] / found[next(iter(peers))] - 1).max()
    print(f"{name}: {ratio:.1f}× (target {target}), error {error:.0e}, {peak / 1e6:.0f} MB; {each}")


def answers(rows, questions, levels):
    """The codes of answers that follow five traits."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, questions)) / 3
    codes = (traits + rng.normal(size=traits.shape)) * levels / 5 + levels / 2
    return codes.clip(0, levels - 1).astype(int)


def as_read(codes):
    """Text columns, as `read_csv` returns them."""
    file = io.BytesIO()
    words = [f"answer {i}" for i in range(codes.max() + 1)]
    columns = {f"q{j}": pd.Categorical.from_codes(own, words) for j, own in enumerate(codes.T)}
    pyarrow.csv.write_csv(pyarrow.table(pd.DataFrame(columns)), file)
    return pd.read_csv(io.BytesIO(file.getvalue()))


def with_dummies(frame, count, dtype):
    """float32 sums of indicators are exact up to 2**24 rows."""
    indicators = pd.get_dummies(frame, columns=list(frame)).to_numpy(dtype)
    burt = (indicators.T @ indicators).astype(float) / len(frame)
    means = np.diag(burt)
    matrix = (burt - np.outer(means, means)) / np.sqrt(np.outer(means, means)) / frame.shape[1]
    return np.linalg.eigh(matrix)[0][: -count - 1 : -1]


def eigenvalues(make, X, name):
    return lambda: np.asarray(getattr(make().fit(X), name))


def mca_row(rows, questions, levels, count):
    frame = as_read(answers(rows, questions, levels)).astype("category")
    peers = {
        f"NumPy {dtype}": partial(with_dummies, frame, count, dtype)
        for dtype in ("float64", "float32")
    }
    return Row(
        f"MCA({count}), {rows:,} rows of {questions} questions with {levels} levels",
        eigenvalues(partial(pcakit.MCA, count), frame, "explained_variance_"),
        peers,
        relative_to(peers["NumPy float64"]()),
    )


def mca(repeats, shape=(200_000, 40, 8), count=5):
    codes = answers(*shape)
    text = as_read(codes)
    frames = {"category": text.astype("category"), "text": text, "integers": pd.DataFrame(codes)}
    for name, frame in frames.items():
        ours = eigenvalues(partial(pcakit.MCA, count), frame, "explained_variance_")
        peers = {
            f"NumPy {dtype}": partial(with_dummies, frame, count, dtype)
            for dtype in ("float64", "float32")
        }
        show(f"MCA of {shape}, {name}", ours, peers, 8, repeats)


def famd(repeats):
    import prince

    frame = as_read(answers(100_000, 10, 8)).join(
        pd.DataFrame(data.table(100_000, 10)).add_prefix("x")
    )
    ours = eigenvalues(partial(pcakit.FAMD, 5), frame, "explained_variance_")
    peers = {"prince": eigenvalues(partial(prince.FAMD, n_components=5), frame, "eigenvalues_")}
    show("FAMD of 100,000 rows, 10 text and 10 numeric columns", ours, peers, None, repeats)


def mds(repeats, metric):
    X = data.table(5000, 50)
    X = cdist(X, X, "cityblock") if metric == "precomputed" else X
    ours, theirs = (
        eigenvalues(partial(kind, 2, metric=metric), X, "eigenvalues_")
        for kind in (pcakit.ClassicalMDS, manifold.ClassicalMDS)
    )
    show(f"ClassicalMDS of 5,000 rows, {metric}", ours, {"scikit-learn": theirs}, 5, repeats)


PARTS = {
    "mca": mca,
    "mca-nearby": partial(mca, shape=(190_001, 37, 9), count=7),
    "famd": famd,
    **{
        f"mds-{name}": partial(mds, metric=name)
        for name in ("euclidean", "precomputed", "cityblock")
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    measure.describe_machine()
    for part in options.parts or PARTS:
        PARTS[part](options.repeats)
