"""The benchmark rows of two tables, and their peers in NumPy."""

import data
import numpy as np
import scipy.linalg
from row import Row
from sklearn import cross_decomposition

import pcakit


def tables(n, d, q):
    """A benchmark table, and noisy linear functions of it."""
    X, rng = data.table(n, d), np.random.default_rng(1)
    return X, X @ rng.standard_normal((d, q)) + rng.standard_normal((n, q))


def kernel_pls(xx, xy, k):
    """Dayal and MacGregor's second algorithm: the coefficients with 1 to `k` components."""
    R, P, slopes = np.zeros((k, len(xx))), np.zeros((k, len(xx))), [0]
    for a in range(k):
        w = xy @ np.linalg.eigh(xy.T @ xy)[1][:, -1]
        R[a] = r = w - (P[:a] @ w) @ R[:a]
        along = xx @ r
        P[a], c = along / (r @ along), r @ xy / (r @ along)
        xy = xy - np.outer(along, c)
        slopes.append(slopes[-1] + np.outer(r, c))
    return np.array(slopes[1:])


def scaled_pls(xx, xy, yy, k):
    """The coefficients, in the data's units, from centred products."""
    sx, sy = np.sqrt(xx.diagonal())[:, None], np.sqrt(yy)
    return kernel_pls(xx / sx / sx.T, xy / sx / sy, k) * sy / sx


def numpy_pls(X, y, k):
    X, y = X - X.mean(axis=0), y - y.mean(axis=0)
    return scaled_pls(X.T @ X, X.T @ y, (y * y).sum(axis=0), k)[-1].T


def numpy_pls_cv(X, y, k, folds):
    """One product of all rows, from which each fold's is subtracted."""
    X, y = X - X.mean(axis=0), y - y.mean(axis=0)
    xx, xy, yy, squares = X.T @ X, X.T @ y, (y * y).sum(axis=0), np.zeros(k)
    for A, b in zip(np.array_split(X, folds), np.array_split(y, folds), strict=True):
        rows = len(X) - len(A)
        mx, my = -A.sum(axis=0) / rows, -b.sum(axis=0) / rows
        own = xx - A.T @ A - rows * np.outer(mx, mx), xy - A.T @ b - rows * np.outer(mx, my)
        slopes = np.hstack(scaled_pls(*own, yy - (b * b).sum(axis=0) - rows * my**2, k))
        errors = (A @ slopes - mx @ slopes).reshape(len(A), k, -1) - (b - my)[:, None]
        squares += np.square(errors).sum(axis=(0, 2))
    return np.sqrt(squares / y.size)


def numpy_cca(X, y, k):
    X, y = X - X.mean(axis=0), y - y.mean(axis=0)
    left, right = np.linalg.cholesky(X.T @ X), np.linalg.cholesky(y.T @ y)
    half = scipy.linalg.solve_triangular(left, X.T @ y, lower=True)
    whitened = scipy.linalg.solve_triangular(right, half.T, lower=True)
    return np.linalg.svd(whitened, full_matrices=False)[1][:k]


def ikpls(X, y, k):
    from ikpls.numpy import PLS

    model = PLS(algorithm=2)
    model.fit(X, y, k)
    return (model.B[-1] * model.Y_std / model.X_std.T).T


def ikpls_cv(X, y, k, folds):
    from ikpls.fast_cross_validation.numpy import PLS

    def squares(true, predicted, *_):
        return np.square(predicted - true).sum(axis=(1, 2))

    labels = np.repeat(np.arange(folds), list(map(len, np.array_split(y, folds))))
    found = PLS(algorithm=2).cross_validate(X, y, k, labels, squares, n_jobs=1, verbose=0)
    return np.sqrt(sum(found.values()) / y.size)


def error_from(exact):
    return lambda found: float(np.abs(found - exact).max() / np.abs(exact).max())


def pls(n, d, q, k):
    X, y = tables(n, d, q)
    others = {
        "ikpls": lambda: ikpls(X, y, k),
        "scikit-learn": lambda: cross_decomposition.PLSRegression(k).fit(X, y).coef_,
    }
    return Row(
        f"PLSRegression({k}), {n:,}×{d}, {q} targets",
        lambda: pcakit.PLSRegression(k).fit(X, y).coef_,
        {"NumPy": lambda: numpy_pls(X, y, k)},
        error_from(numpy_pls(X, y, k)),
        others,
    )


def pls_cv(n, d, q, k, folds):
    X, y = tables(n, d, q)
    return Row(
        f"PLSRegressionCV({k}, cv={folds}), {n:,}×{d}, {q} targets",
        lambda: pcakit.PLSRegressionCV(k, cv=folds).fit(X, y).cv_rmse_[1:],
        {"NumPy": lambda: numpy_pls_cv(X, y, k, folds)},
        error_from(numpy_pls_cv(X, y, k, folds)),
        {"ikpls": lambda: ikpls_cv(X, y, k, folds)},
    )


def cca(n, d, q, k):
    X, y = tables(n, d, q)
    return Row(
        f"CCA({k}), {n:,}×{d} and {q}",
        lambda: pcakit.CCA(k).fit(X, y).correlations_,
        {"NumPy": lambda: numpy_cca(X, y, k)},
        error_from(numpy_cca(X, y, k)),
    )
