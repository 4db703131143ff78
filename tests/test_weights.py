"""Weights of any size give the exact weighted result, in every route."""

import dask.array as da
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from real_data import counts
from reference import DTYPES, assert_spectrum
from scipy import sparse

from pcakit import PCA, correlation, covariance

HOLDERS = [np.asarray, sparse.csr_array, lambda X: da.from_array(X, chunks=(17, 9))]
WEIGHTS = {
    "one huge": lambda n: np.r_[np.ones(n - 1), 1e17],
    "two huge": lambda n: np.r_[1e14, np.ones(n - 2), 3e14],
    "all huge": lambda n: 1e60 * np.arange(1, n + 1),
    "every size": lambda n: np.random.default_rng(0).permutation(np.geomspace(1e-30, 1e30, n)),
    "mostly zero": lambda n: 1e9 * (np.arange(n) % 4 == 1),
}


def weighted(X, weights):
    """The centred rows times the roots of their weights, and the divisor of a variance."""
    with mpmath.workdps(120):
        exact = np.vectorize(mpmath.mpf)
        rows, w = exact(X.astype(float)), exact(weights)
        Z = (rows - w @ rows / w.sum()) * w[:, None] ** 0.5
        return Z.astype(float), float(w.sum() - 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(120, 14), (24, 60)])
@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.filterwarnings("ignore:All rows are equal", "ignore:A variance is outside")
def test_extreme_weights(kind, shape, dtype):
    X, weights = (counts(*shape) / 7).astype(dtype), WEIGHTS[kind](shape[0])
    Z, divisor = weighted(X, weights)
    for hold in HOLDERS:
        for solver in ["auto", "covariance_eigh", "gram", "full", "krylov"]:
            model = PCA(3, svd_solver=solver).fit(hold(X), sample_weight=weights)
            assert_spectrum(Z, model.singular_values_, model.components_)
            values = model.singular_values_.astype(float)
            assert_allclose(model.explained_variance_, values**2 / divisor, rtol=1e-6, atol=1e-37)
        found, expected = covariance(hold(X), sample_weight=weights), Z.T @ Z / divisor
        allowed = 100 * np.finfo(dtype).eps * expected.max()
        assert_allclose(found, expected, atol=allowed, rtol=0)


@pytest.mark.parametrize("hold", HOLDERS)
def test_weights_that_sum_to_about_one_warn(hold):
    X, weights = counts(40, 5) / 1.0, np.full(40, 1.01 / 40)
    with pytest.warns(UserWarning, match="sums to 1.01.*Rescale"):
        PCA(2).fit(hold(X), sample_weight=weights)
    with pytest.warns(UserWarning, match="sums to 1.01"):
        covariance(hold(X), sample_weight=weights)
    found = covariance(hold(X), sample_weight=weights, ddof=0)
    assert_allclose(found, np.cov(X.T, ddof=0), atol=1e-9)
    assert_allclose(correlation(hold(X[:, :3]), sample_weight=weights), np.corrcoef(X[:, :3].T))
