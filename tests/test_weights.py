"""Weights of any size give the exact weighted result, with every solver."""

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
    "all tiny": lambda n: 1e-60 * np.arange(1, n + 1),
    "one dominates": lambda n: np.r_[np.full(n - 1, 1e-17), 1],
}


def weighted(X, weights):
    """The centred rows times the roots of their weights, and the divisor of a variance."""
    with mpmath.workdps(120):
        exact = np.vectorize(mpmath.mpf)
        rows, w = exact(X.astype(float)), exact(weights)
        Z = (rows - w @ rows / w.sum()) * w[:, None] ** 0.5
        return Z.astype(float), float(w.sum() - min(1, w @ w / w.sum()))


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
@pytest.mark.parametrize("total", [1e-90, 0.01, 1, 1.002, 20])
def test_small_weights_are_numpys_aweights(hold, total):
    X, weights = counts(40, 5) / 1.0, np.random.default_rng(0).random(40)
    weights *= total / weights.sum()
    for ddof in [0, 0.5, 1, 2]:
        expected = np.cov(X.T, aweights=weights, ddof=0)
        expected /= 1 - ddof * (weights @ weights) / total**2
        assert_allclose(covariance(hold(X), sample_weight=weights, ddof=ddof), expected, atol=1e-9)
    expected = np.cov(X.T, aweights=weights)
    model = PCA(2).fit(hold(X), sample_weight=weights)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(expected)[:-3:-1])
    assert_allclose(np.trace(model.get_covariance()), np.trace(expected))
    scaled = PCA(2, scale=True).fit(hold(X[:, :3]), sample_weight=weights)
    assert_allclose(scaled.scale_**2, np.diag(expected)[:3])
    assert_allclose(correlation(hold(X[:, :3]), sample_weight=total), np.corrcoef(X[:, :3].T))


def test_too_few_effective_rows_are_refused():
    X = counts(4, 5) / 1.0
    with pytest.raises(ValueError, match="1 sample"):
        covariance(X, sample_weight=[0, 0.3, 0, 0])
    with pytest.raises(ValueError, match=r"1\.2\d* effective rows"):
        covariance(X, sample_weight=[0.9, 0.1, 0, 0], ddof=2)


def test_rows_of_negligible_weight_are_no_evidence():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 2)) @ rng.standard_normal((2, 12))
    X += 0.3 * rng.standard_normal(X.shape)
    weights = np.where(np.arange(4000) < 80, 0.01, 1e-9)
    assert PCA("mle").fit(X, sample_weight=weights).n_components_ == 2


@pytest.mark.parametrize("order", "CF")
def test_a_long_table_with_long_runs_of_zero_weight(order):
    """Its rows are divided among tasks, of which some see no weight at all."""
    rng = np.random.default_rng(0)
    X = np.array(rng.standard_normal((60_000, 5)) * [1, 2, 3, 0, 1e-9] + 1e3, order=order)
    weights = rng.integers(1, 4, len(X)) * (np.arange(len(X)) // 9000 % 2)
    expected = np.cov(X[weights > 0].T - 1e3, fweights=weights[weights > 0])
    X[weights == 0] = 1e300
    found = covariance(X, sample_weight=weights)
    assert_allclose(found, expected, rtol=1e-9)
    assert not found[3].any()
    X[-9000, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        covariance(X, sample_weight=weights)


@pytest.mark.parametrize("heavy", [1e3, 1e11])
@pytest.mark.parametrize("size", [1, 1e-200, 1e140])
def test_a_few_heavy_rows_far_from_all_others(heavy, size):
    """A sample of the rows misses them, and so sees only zeros in the last column."""
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((20_000, 4)), np.full(20_000, 1e-11)
    X[:, 3] = 0
    X[[11, 7777, 15_001]] += 1e6
    weights[[11, 7777, 15_001]] = heavy
    exact = X.astype(np.longdouble) - np.average(X.astype(np.longdouble), 0, weights)
    scatter = ((exact.T * weights) @ exact).astype(float)
    expected = scatter / np.sqrt(np.outer(np.diag(scatter), np.diag(scatter)))
    assert_allclose(correlation(X * size, sample_weight=weights), expected, atol=1e-8)
    X[5, 1] = np.inf
    with pytest.raises(ValueError, match="inf"):
        correlation(X, sample_weight=weights)
