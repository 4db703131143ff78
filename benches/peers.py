"""The NumPy baselines, written as a careful user would write them."""

import numpy as np
import scipy.linalg


def covariance_pca(X, k):
    centred = X - X.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred / (len(X) - 1))
    return values[::-1][:k], vectors[:, ::-1][:, :k].T


def gram_pca(X, k):
    centred = X - X.mean(axis=0)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    values, vectors = values[::-1][:k], vectors[:, ::-1][:, :k]
    roots = np.sqrt(np.maximum(values, np.finfo(X.dtype).eps * values[0]))
    return values / (len(X) - 1), (vectors / roots).T @ centred


def mahalanobis(X):
    centred = X - X.mean(axis=0)
    factor = np.linalg.cholesky(centred.T @ centred / (len(X) - 1))
    white = centred @ scipy.linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
    return np.sqrt(np.einsum("ij,ij->i", white, white))


def stacked_pca(Xs, k):
    centred = Xs - Xs.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred / (Xs.shape[1] - 1))
    return values[:, ::-1][:, :k], vectors[:, :, ::-1][:, :, :k]


def _posterior(seen, deviations, W, noise):
    (d, k), outer = W.shape, W[:, :, None] * W[:, None, :]
    M = (seen @ outer.reshape(d, k * k)).reshape(-1, k, k) + noise * np.eye(k)
    inverse, projected = np.linalg.inv(M), deviations @ W
    return M, inverse, projected, (inverse @ projected[:, :, None])[:, :, 0]


def ppca_em(X, k, steps):
    """Plain EM for missing values, vectorised over rows. Returns the mean, W and noise variance."""
    seen, mean = (~np.isnan(X)).astype(float), np.nanmean(X, axis=0)
    deviations = np.nan_to_num(X - mean)
    W, noise = np.random.default_rng(0).standard_normal((X.shape[1], k)), 1.0
    for _ in range(steps):
        _, inverse, _, z = _posterior(seen, deviations, W, noise)
        second = noise * inverse + z[:, :, None] * z[:, None, :]
        systems, cross = (seen.T @ second.reshape(-1, k * k)).reshape(-1, k, k), deviations.T @ z
        W = np.linalg.solve(systems, cross[:, :, None])[:, :, 0]
        noise = (np.vdot(deviations, deviations) - np.vdot(W, cross)) / seen.sum()
    return mean, W, noise


def ppca_log_likelihood(X, mean, W, noise):
    seen, deviations = (~np.isnan(X)).astype(float), np.nan_to_num(X - mean)
    M, _, projected, z = _posterior(seen, deviations, W, noise)
    misfit = (np.vdot(deviations, deviations) - np.vdot(projected, z)) / noise
    log_det = np.linalg.slogdet(M / noise)[1].sum() + seen.sum() * np.log(2 * np.pi * noise)
    return -0.5 * (misfit + log_det)
