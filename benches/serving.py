"""The benchmark rows that apply a fitted model."""

from functools import partial

import data
import numpy as np
from row import Row, relative_to
from sklearn import decomposition as sk

import pcakit


def sparse_scores(n, d, entries, k):
    X = data.topics(n, d, entries).astype(np.float32)
    model = pcakit.PCA(k).fit(X)
    axes = np.ascontiguousarray(model.components_.T)
    exact = (X[:1000].toarray() - model.mean_.astype(float)) @ axes
    return Row(
        f"transform to {k}, {n:,}×{d:,} float32 CSR, {entries} entries a row",
        lambda: model.transform(X),
        {"SciPy": lambda: X @ axes - model.mean_ @ axes},
        lambda found: np.abs(found[:1000] - exact).max(),
    )


def queries(n, d, entries, k):
    X = data.topics(max(n, 2000), d, entries).astype(np.float32)
    model, rows = pcakit.TruncatedSVD(k).fit(X[:2000]), X[:n]
    theirs, axes = sk.TruncatedSVD(k), np.ascontiguousarray(model.components_.T)
    theirs.components_, theirs.n_features_in_ = model.components_, d
    both = {"scikit-learn": lambda: theirs.transform(rows)}, {"SciPy": lambda: rows @ axes}
    listed, others = both if n == 1 else both[::-1]
    exact = rows[:1000] @ axes.astype(float)
    return Row(
        f"TruncatedSVD({k}).transform, {n:,}×{d:,} float32 CSR, {entries} entries a row",
        lambda: model.transform(rows),
        listed,
        lambda found: np.abs(found[:1000] - exact).max(),
        others,
        calls=50 if n == 1 else 1,
    )


def transform(n, d, k):
    X = data.table(n, d)
    ours, theirs = pcakit.PCA(k).fit(X), sk.PCA(k).fit(X)
    exact = np.abs((X[:1000] - ours.mean_) @ ours.components_.T)
    return Row(
        f"transform, {n:,}×{d} to {k}",
        lambda: ours.transform(X),
        {"scikit-learn": lambda: theirs.transform(X)},
        lambda found: np.abs(np.abs(found[:1000]) - exact).max(),
    )


def serve(count, d, k, frozen=False):
    """Whitened scores, beside a product with the matrix transposed and scaled beforehand."""
    X = data.embeddings(5000, d)
    model, x = pcakit.PCA(k, whiten=True).fit(X), X[:count].copy()
    matrix = model.components_.T / np.sqrt(model.explained_variance_.astype(float))
    exact = (x - X.mean(axis=0, dtype=float)) @ matrix
    W, b = np.ascontiguousarray(matrix, "f"), (model.mean_ @ matrix).astype("f")
    return Row(
        f"whitened {'projection' if frozen else 'transform'} to {k}, {count}×{d} float32",
        partial((model.projection() if frozen else model).transform, x),
        {"NumPy": lambda: x @ W - b},
        lambda found: np.abs(found - exact).max(),
        calls=40_000 // (count + 8),
    )


ROW_CALLS = {
    "scores": "transform",
    "back": "inverse_transform",
    "zca": "ZCA whitening",
    "distance": "Mahalanobis distance",
}


def one_row(call, side, k):
    """A call on one float32 patch, beside the bare expression on the model's own arrays."""
    X = data.patches(20_000, side)
    x = X[:1].copy()
    if call in ("scores", "back"):
        model = pcakit.PCA(k, whiten=True).fit(X)
        mean, axes, root = model.mean_, model.components_, np.sqrt(model.explained_variance_)
        t = model.transform(x)
        ours, bare = {
            "scores": (lambda: model.transform(x), lambda: (x - mean) @ axes.T / root),
            "back": (lambda: model.inverse_transform(t), lambda: (t * root) @ axes + mean),
        }[call]
    elif call == "zca":
        model = pcakit.Whitener(ridge=1e-3).fit(X)
        mean, matrix = model.mean_, model.whitening_matrix_
        ours, bare = lambda: model.transform(x), lambda: (x - mean) @ matrix.T
    else:
        model = pcakit.Gaussian(shrinkage=0.01).fit(X)
        mean, precision = model.mean_, model.precision_
        ours = partial(model.mahalanobis, x)

        def bare():
            z = x - mean
            return np.sqrt(((z @ precision) * z).sum(axis=1))

    exact = bare()
    return Row(
        f"{ROW_CALLS[call]} of one float32 patch of {X.shape[1]} values",
        ours,
        {"NumPy": bare},
        lambda found: np.abs(found - exact).max() / np.abs(exact).max(),
        calls=2000,
    )


def batch_distance(size, d):
    rng, ridge = np.random.default_rng(0), 0.01
    Xs = rng.standard_normal((size, 2 * d, d), np.float32) / np.arange(1, d + 1, dtype="f") ** 0.5
    fits, rows = pcakit.fit_batch(Xs), rng.standard_normal((size, 1, d), np.float32)
    means = Xs.mean(axis=1, keepdims=True, dtype=float)
    precisions = np.linalg.inv([np.cov(X.T) + ridge * np.eye(d) for X in Xs])

    def distances(means, precisions):
        centred = rows - means
        return np.sqrt((centred @ precisions * centred).sum(axis=2))

    return Row(
        f"PCABatch.mahalanobis(ridge={ridge}), one row for each of {size} fits of {d} columns",
        lambda: fits.mahalanobis(rows, ridge=ridge),
        {"NumPy": partial(distances, means.astype("f"), precisions.astype("f"))},
        relative_to(distances(means, precisions)),
        calls=20,
    )
