"""Every estimator and function, in the form that the promise tests run them."""

import numpy as np
import pytest

import pcakit
from pcakit import diagnostics

#: Mixed sources are no factor model.
ANY_FACTORS = pytest.mark.filterwarnings("ignore:A Heywood case")
ESTIMATORS = {
    "PCA": lambda: pcakit.PCA(2),
    "IncrementalPCA": lambda: pcakit.IncrementalPCA(2),
    "TruncatedSVD": pcakit.TruncatedSVD,
    "Whitener": pcakit.Whitener,
    "Gaussian": pcakit.Gaussian,
    "PPCA": lambda: pcakit.PPCA(2),
    "FactorAnalysis": lambda: pcakit.FactorAnalysis(1),
    "RobustPCA": pcakit.RobustPCA,
    "RotatedPCA": pcakit.RotatedPCA,
    "MixturePPCA": lambda: pcakit.MixturePPCA(n_init=2),
    "KernelPCA": lambda: pcakit.KernelPCA(2, kernel="rbf"),
    "FastICA": lambda: pcakit.FastICA(2),
}
VARIANTS = ESTIMATORS | {
    **{
        f"PCA {solver}": lambda solver=solver: pcakit.PCA(2, svd_solver=solver, scale=True)
        for solver in ("gram", "full", "krylov", "randomized")
    },
    "PCA pareto": lambda: pcakit.PCA(2, scale="pareto"),
    "Whitener cholesky": lambda: pcakit.Whitener("cholesky"),
    "Gaussian shrunk": lambda: pcakit.Gaussian(shrinkage="ledoit_wolf"),
    "Gaussian robust": lambda: pcakit.Gaussian(robust=True),
    "IncrementalPCA fading": lambda: pcakit.IncrementalPCA(2, halflife=30),
    "PPCA em": lambda: pcakit.PPCA(2, solver="em"),
    "KernelPCA landmarks": lambda: pcakit.KernelPCA(2, kernel="rbf", n_landmarks=30),
    "FastICA deflation": lambda: pcakit.FastICA(2, algorithm="deflation"),
}


def use(model, X):
    return model.transform(X) if hasattr(model, "transform") else model.score_samples(X)


def _monitor(function):
    return lambda X: np.asarray(function(pcakit.PCA(2).fit(X), X))


#: Each takes a table, and returns an array.
CALLS = {name: lambda X, make=make: use(make().fit(X), X) for name, make in VARIANTS.items()} | {
    "covariance": pcakit.covariance,
    "correlation": pcakit.correlation,
    "mahalanobis": pcakit.mahalanobis,
    "svd": lambda X: pcakit.linalg.svd(X)[0],
    "eigh": lambda X: pcakit.linalg.eigh(pcakit.covariance(X))[1],
    "total_least_squares": lambda X: pcakit.total_least_squares(
        X, np.arange(len(X), dtype="f") % 3
    )[0],
    "fit_batch": lambda X: pcakit.fit_batch([X, X], 2).transform([X, X])[1],
    "fit_batch picked": lambda X: pcakit.fit_batch(X, 2, indices=[range(len(X))]).components_[0],
    "fit_rolling": lambda X: pcakit.fit_rolling(X, max(len(X) // 2, 2), 2).components_[:, 0],
    "describe_rows": _monitor(diagnostics.describe_rows),
    "hotelling_t2": _monitor(diagnostics.hotelling_t2),
    "spe_contributions": _monitor(diagnostics.spe_contributions),
}


def sources(n, d, seed=0):
    """A table that every method can fit: mixed Laplace sources."""
    rng = np.random.default_rng(seed)
    return (rng.laplace(size=(n, d)) / np.arange(1, d + 1)) @ np.linalg.qr(
        rng.standard_normal((d, d))
    )[0]
