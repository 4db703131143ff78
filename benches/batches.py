"""The benchmark rows of many fits, and of streams."""

from functools import partial

import data
import numpy as np
import peers
from row import Row, exact_variances, relative_to
from sklearn import decomposition as sk

import pcakit


def batch(size, n, d, k):
    Xs = np.random.default_rng(0).standard_normal((size, n, d))
    return Row(
        f"fit_batch, {size:,} of {n}×{d}, k={k}",
        lambda: pcakit.fit_batch(Xs, k).explained_variance_,
        {"NumPy": lambda: peers.stacked_pca(Xs, k)[0]},
        relative_to(peers.stacked_pca(Xs, k)[0]),
    )


def normals(n, neighbours):
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    P = rng.standard_normal((n, 3))
    P *= (1 + 1e-3 * rng.standard_normal((n, 1))) / np.linalg.norm(P, axis=1, keepdims=True)
    near = KDTree(P).query(P, neighbours, workers=-1)[1]
    compact = P.astype(np.float32), near.astype(np.uint32).ravel()
    starts = np.arange(0, near.size + 1, neighbours, dtype=np.uint32)

    def pgeof():
        import pgeof

        pgeof.compute_features(*compact, starts)
        return np.nan

    return Row(
        f"fit_batch(indices=), {n:,} points with {neighbours} neighbours",
        lambda: pcakit.fit_batch(P, 3, indices=near).explained_variance_,
        {"NumPy": lambda: peers.stacked_pca(P[near], 3)[0]},
        relative_to(peers.stacked_pca(P[near], 3)[0]),
        {"pgeof, in float32": pgeof},
    )


def rolling(n, d, window, k):
    X = data.table(n, d)
    windows = np.lib.stride_tricks.sliding_window_view(X, window, axis=0).transpose(0, 2, 1)
    return Row(
        f"fit_rolling, {n:,}×{d}, window {window}, k={k}",
        lambda: pcakit.fit_rolling(X, window, k).explained_variance_,
        {"NumPy": lambda: peers.stacked_pca(windows, k)[0]},
        relative_to(peers.stacked_pca(windows, k)[0]),
    )


def long_windows(n, d, window, k):
    """The peer has as many windows, a hundredth as long: a ratio near 1 is a flat cost."""
    X = data.table(n + window, d)
    X[:, 0], X[:, 1], X[n // 4, 2] = 0.1, 1e7 * X[:, 1], np.nan

    def fit(length):
        batch = pcakit.fit_rolling(X[: n + length], length, k, on_error="nan")
        return batch.explained_variance_[-1, 0]

    return Row(
        f"fit_rolling, {n:,} windows of {window:,}×{d} with a NaN, a constant and a large column",
        partial(fit, window),
        {"pcakit, short windows": partial(fit, window // 100)},
        relative_to(exact_variances(X[-window:], 1)[0]),
    )


def stream(n, d, k, batches, in_use=False):
    X = data.table(n, d)

    def feed(estimator):
        model = estimator(k)
        for part in np.array_split(X, batches):
            model.partial_fit(part)
            if in_use:
                model.transform(part)
        return model.explained_variance_

    return Row(
        f"IncrementalPCA({k}), {n:,}×{d} in {batches} batches{', each transformed' * in_use}",
        partial(feed, pcakit.IncrementalPCA),
        {"scikit-learn": partial(feed, sk.IncrementalPCA)},
        relative_to(exact_variances(X, k)),
    )
