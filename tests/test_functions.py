import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import DTYPES, centred, from_r, table
from scipy import sparse

from pcakit import PCA, Whitener, correlation, covariance, mahalanobis, total_least_squares


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(2, 1), (30, 50), (20_001, 13), (900, 1100)])
def test_covariance_and_correlation(dtype, shape):
    X = table(*shape, dtype) + dtype(1e3)
    expected, close = (
        np.atleast_2d(np.cov(centred(X), rowvar=False)),
        2e-6 if dtype == np.float32 else 1e-13,
    )
    found = covariance(X)
    assert found.dtype == dtype
    assert_array_equal(found, found.T)
    assert_allclose(found, expected, atol=close * expected.max())
    assert_allclose(correlation(X), np.corrcoef(centred(X), rowvar=False), atol=close)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_count_rows(form):
    X, weights = table(500, 6), np.random.default_rng(0).integers(4, size=500)
    for ddof in (0, 1):
        expected = np.cov(X, rowvar=False, ddof=ddof, fweights=weights)
        assert_allclose(covariance(form(X), ddof=ddof, sample_weight=weights), expected, atol=1e-14)
    small = covariance(form(X), sample_weight=weights / weights.sum())
    assert_allclose(small, np.cov(X, rowvar=False, aweights=weights), atol=1e-14)


def test_columns_of_any_scale():
    X, units = table(5000, 4), np.array([1e-140, 1, 1e140, 1e-100])
    X[:, 3] = np.arange(5000) == 777
    assert_allclose(
        covariance(X * units), np.cov(X, rowvar=False) * np.outer(units, units), rtol=1e-10
    )
    assert_allclose(correlation(X * units**2), np.corrcoef(X, rowvar=False), atol=1e-13)
    with pytest.warns(RuntimeWarning, match="outside the range"):
        covariance(X * units**2)


def test_a_constant_column():
    X = np.c_[table(50, 2), np.full(50, 0.1)]
    assert_array_equal(covariance(X)[2], 0)
    with pytest.raises(ValueError, match="column 2 is constant"):
        correlation(X)


@pytest.mark.parametrize("name", ["iris", "usarrests", "oilflow", "tep_d00"])
def test_matches_r(name):
    X, r = from_r(name)
    assert_allclose(correlation(X), r["cor"], atol=1e-13)
    assert_allclose(mahalanobis(X[:10], X, squared=True), r["mahalanobis_sq"], rtol=1e-7)


@pytest.mark.parametrize("d", [1, 7, 70, 800])
def test_mahalanobis_is_the_norm_after_whitening(d):
    X = table(2000, d)
    assert_allclose(mahalanobis(X), np.linalg.norm(Whitener().fit_transform(X), axis=1), rtol=1e-9)
    Z = centred(X)
    assert_allclose(
        mahalanobis(X, squared=True), (Z * np.linalg.solve(Z.T @ Z / 1999, Z.T).T).sum(axis=1)
    )


@pytest.mark.parametrize("units", [(1e5, 1, 1e-4), (1e200, 1, 1e-200)])
def test_mahalanobis_ignores_units(units):
    X = np.random.default_rng(0).standard_normal((5000, 3))
    found = mahalanobis(np.array([[0, 0, 10]]) * units, X * units, squared=True)
    assert_allclose(found, mahalanobis([[0, 0, 10]], X, squared=True))
    assert 90 < found[0] < 110


def test_mahalanobis_names_dependent_columns():
    X = pd.DataFrame(table(100, 4), columns=list("abcd"))
    with pytest.raises(ValueError, match=r"\['a', 'c', 'total'\].*Gaussian\(shrinkage"):
        mahalanobis(X.assign(total=X.a + X.c))
    with pytest.raises(ValueError, match=r"\['flat'\]"):
        mahalanobis(X.assign(flat=3.0))
    with pytest.raises(ValueError, match="singular"):
        mahalanobis(X[:4])
    with pytest.raises(ValueError, match="same order"):
        mahalanobis(X[list("bacd")], X)
    with pytest.raises(ValueError, match="3 columns"):
        mahalanobis(np.ones((2, 3)), X)


def test_total_least_squares_is_the_last_axis():
    data = table(200, 4) + 1e6
    coef, intercept = total_least_squares(data[:, :3], data[:, 3])
    normal = np.linalg.svd(centred(data))[2][-1]
    assert_allclose(coef, -normal[:3] / normal[3])
    distances = (data[:, :3] @ coef + intercept - data[:, 3]) / np.hypot(1, np.linalg.norm(coef))
    assert_allclose((distances**2).sum(), PCA().fit(data).singular_values_[-1] ** 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([2, 2, 2], [0, 1, 5], "vertical"),
        ([1, -1, 0, 0], [0, 0, 5, -5], "vertical"),
        ([1, -1, 0, 0], [0, 0, 1, -1], "not unique"),
        ([[0, 0], [1, 1], [2, 2]], [0, 1, 2], "not unique"),
        ([1, 1], [3, 3], "not unique"),
        ([1, 2], [3, np.nan], "y contains NaN at row 1"),
        ([1, 2], [3], "shape"),
    ],
)
def test_total_least_squares_refuses(x, y, message):
    with pytest.raises(ValueError, match=message):
        total_least_squares(x, y)
