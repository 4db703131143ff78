"""Patterns of missing values, and a plain EM that climbs from the true parameters."""

import numpy as np


def pattern(kind, n, d, rng):
    """True where an entry is missing."""
    rows, columns = np.arange(n)[:, None] / n, np.arange(d) / d
    match kind:
        case "merged surveys":
            return np.where(rows < 0.5, columns >= 0.62, columns < 0.38)
        case "three surveys":
            return (np.floor(3 * rows) != np.floor(4 * columns) - 1) & (columns >= 0.25)
        case "later sensors":
            return rows < 0.9 * columns
        case "bands":
            return np.abs(1.2 * rows - 0.1 - columns) > 0.22
        case "outages":
            return (rng.random((10, 6)) < 0.45)[(10 * rows).astype(int), (6 * columns).astype(int)]
    return rng.random((n, d)) < 0.7


PATTERNS = ["merged surveys", "three surveys", "later sensors", "bands", "outages", "scattered"]


def likelihood_near_truth(X, W, noise, steps=40):
    """The log-likelihood after EM steps from the loadings `W`, which are d×k."""
    seen, k, mean = ~np.isnan(X), W.shape[1], np.zeros(X.shape[1])
    for _ in range(steps):
        R = np.where(seen, X - mean, 0)
        M = np.einsum("ij,ja,jb->iab", seen, W, W, optimize=True) + noise * np.eye(k)
        z = np.linalg.solve(M, (R @ W)[..., None])[..., 0]
        cost = (R**2).sum(1) / noise - (z * (R @ W)).sum(1) / noise + np.linalg.slogdet(M)[1]
        total = -0.5 * (cost + seen.sum(1) * np.log(2 * np.pi * noise) - k * np.log(noise)).sum()
        z = np.c_[z, np.ones(len(z))]
        second = z[:, :, None] * z[:, None]
        second[:, :k, :k] += noise * np.linalg.inv(M)
        cross = np.where(seen, X, 0).T @ z
        both = np.linalg.solve(np.tensordot(seen.T, second, 1), cross[..., None])[..., 0]
        W, mean = both[:, :k], both[:, k]
        noise = (np.nansum(X**2) - (both * cross).sum()) / seen.sum()
    return total


def planted(kind, n, d, k, seed, noise=0.3):
    """A table with missing values, the whole table, and a lower bound on the best likelihood."""
    rng = np.random.default_rng(seed)
    W = rng.standard_normal((d, k))
    whole = rng.standard_normal((n, k)) @ W.T + noise * rng.standard_normal((n, d))
    gaps = pattern(kind, n, d, rng)
    gaps[:, gaps.all(axis=0)] = False
    X = np.where(gaps, np.nan, whole)
    return X, whole, likelihood_near_truth(X, W, noise**2)
