"""Two related tables, and textbook fits of them in extended precision."""

import numpy as np


def related(n, d, q, seed=0, noise=0.5):
    """Columns of unequal scale and mean, and targets that depend on them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 4)) @ rng.standard_normal((4, d)) + rng.standard_normal((n, d))
    y = X @ rng.standard_normal((d, q)) / d**0.5 + noise * rng.standard_normal((n, q))
    return X * rng.uniform(0.5, 3, d) + rng.uniform(-3, 3, d), y * np.arange(1, q + 1) + 5


def steep(n, d, condition, seed=0):
    """A centred table with geometric singular values, and its two sets of singular vectors."""
    rng, rank = np.random.default_rng(seed), min(n - 1, d)
    left = np.linalg.qr(np.c_[np.ones(n), rng.standard_normal((n, rank))])[0][:, 1:]
    right = np.linalg.qr(rng.standard_normal((d, rank)))[0]
    return left * np.geomspace(1, 1 / condition, rank) @ right.T, left, right


def standardised(X, scale):
    X = np.asarray(X, np.longdouble).reshape(len(X), -1)
    mean = X.mean(axis=0)
    divisors = X.std(axis=0, ddof=1) if scale else np.ones(X.shape[1])
    divisors[divisors == 0] = 1
    return (X - mean) / divisors, mean, divisors


def predictions(X, y, new, count, scale, principal=False):
    """The predictions for `new` rows with 0 to `count` components, by explicit deflation."""
    (X, mean, divisors), (y, y_mean, y_divisors) = standardised(X, scale), standardised(y, scale)
    new = (new - mean) / divisors
    found = [np.tile(y_mean, (len(new), 1))]
    for _ in range(count):
        w = np.linalg.svd((X if principal else y.T @ X).astype(float), full_matrices=False)[2][0]
        t, u = X @ w, new @ w
        p, c = t @ X / (t @ t), t @ y / (t @ t)
        X, y, new = X - np.outer(t, p), y - np.outer(t, c), new - np.outer(u, p)
        found.append(found[-1] + np.outer(u, c * y_divisors))
    return np.array(found)


def loop_over_folds(X, y, splits, count, scale=True, principal=False):
    y = y.reshape(len(y), -1)
    errors = [predictions(X[a], y[a], X[b], count, scale, principal) - y[b] for a, b in splits]
    return np.sqrt(np.square(np.concatenate(errors, axis=1)).mean(axis=(1, 2))).astype(float)


def canonical_correlations(X, y):
    left, right = (np.linalg.qr(standardised(Z, True)[0].astype(float))[0] for Z in (X, y))
    return np.linalg.svd(left.T @ right, compute_uv=False)
