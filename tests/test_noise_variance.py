"""The noise variance is the discarded variance over d - k, however the axes were fitted."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import decomposition

import pcakit
from pcakit import PCA, IncrementalPCA

FITS = {
    **{
        solver: lambda X, solver=solver: PCA(3, svd_solver=solver).fit(X)
        for solver in ("covariance_eigh", "gram", "full", "krylov")
    },
    "sparse": lambda X: PCA(3).fit(sparse.csr_array(X)),
    "Dask": lambda X: PCA(3).fit(da.from_array(X, (10, 20))),
    "small weights": lambda X: PCA(3).fit(X, sample_weight=np.full(len(X), 1 / len(X))),
    "stream": lambda X: IncrementalPCA(3).fit(iter(np.array_split(X, 4))),
    "batch": lambda X: pcakit.fit_batch([X, X[:8]], 3)[0],
    "window": lambda X: pcakit.fit_rolling(X, len(X), 3)[0],
    "truncated": lambda X: PCA().fit(X).truncate(3),
    "covariance": lambda X: PCA.from_covariance(np.cov(X.T), 3, n_samples=len(X), mean=X.mean(0)),
    "imported": lambda X: PCA.from_sklearn(decomposition.PCA(3, svd_solver="full").fit(X)),
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("shape", [(20, 70), (30, 30), (70, 20)])
def test_the_model_has_the_total_variance_of_the_data(fit, shape):
    X = np.random.default_rng(0).normal(size=shape) * np.geomspace(5, 1, shape[1]) + 7
    model, (values, vectors) = FITS[fit](X), np.linalg.eigh(np.cov(X.T))
    values[:-3] = values[:-3].mean()
    assert_allclose(model.noise_variance_, values[0])
    expected = stats.multivariate_normal(X.mean(axis=0), vectors * values @ vectors.T).logpdf(X)
    assert_allclose(model.score_samples(X), expected, 1e-6)
