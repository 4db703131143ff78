import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import from_r, table
from scipy import stats
from sklearn.covariance import ledoit_wolf_shrinkage

from pcakit import Gaussian


@pytest.mark.parametrize("name", ["iris", "usarrests", "oilflow", "tep_d00"])
def test_matches_r(name):
    X, r = from_r(name)
    model = Gaussian().fit(X)
    assert_allclose(model.score_samples(X[:10]), r["logpdf"], rtol=1e-7)
    assert_allclose(model.mahalanobis(X[:10], squared=True), r["mahalanobis_sq"], rtol=1e-7)


@pytest.mark.parametrize("ddof", [0, 1])
def test_matches_scipy(ddof):
    X = table(200, 40)
    model, C = Gaussian(ddof=ddof).fit(X), np.cov(X, rowvar=False, ddof=ddof)
    assert_allclose(model.covariance_, C, atol=1e-14)
    assert_allclose(model.precision_, np.linalg.inv(C), atol=1e-10)
    expected = stats.multivariate_normal(X.mean(axis=0), C).logpdf(X)
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(Gaussian.from_parameters(X.mean(axis=0), C).score(X), expected.mean())


def test_marginals_and_conditionals():
    X = pd.DataFrame(table(100, 5), columns=list("abcde"))
    model, mean, C = Gaussian().fit(X), X.mean().to_numpy(), X.cov().to_numpy()
    given, rest, values = [3, 0], [1, 2, 4], np.array([2.0, -1.0])
    marginal, conditional = model.marginal(["d", "a"]), model.condition(given, values)
    assert_allclose(marginal.covariance_, C[np.ix_(given, given)])
    slope = np.linalg.solve(C[np.ix_(given, given)], C[np.ix_(given, rest)]).T
    assert_allclose(conditional.mean_, mean[rest] + slope @ (values - mean[given]))
    assert_allclose(conditional.covariance_, C[np.ix_(rest, rest)] - slope @ C[np.ix_(given, rest)])
    row = X[:1].assign(d=2.0, a=-1.0)
    assert_allclose(
        marginal.score(row[["d", "a"]]) + conditional.score(row[["b", "c", "e"]]), model.score(row)
    )


@pytest.mark.parametrize("shrinkage", [None, 0.3, "ledoit_wolf"])
def test_units_never_matter(shrinkage):
    X, units = table(60, 3), np.array([1e200, 1e-4, 1e-200])
    plain, scaled = (Gaussian(shrinkage=shrinkage).fit(data) for data in (X, X * units))
    assert_allclose(scaled.mahalanobis(X * units), plain.mahalanobis(X))
    assert_allclose(scaled.score(X * units), plain.score(X) - np.log(1e-4))
    assert_allclose(scaled.sample(5, 0) / units, plain.sample(5, 0))
    assert_allclose(
        scaled.condition([0], [1e200]).mean_ / units[1:], plain.condition([0], [1]).mean_
    )


def test_shrinkage_makes_wide_data_regular():
    X = table(20, 50)
    model, C = Gaussian(shrinkage="ledoit_wolf").fit(X), np.cov(X, rowvar=False)
    assert_allclose(model.shrinkage_, ledoit_wolf_shrinkage(X / X.std(axis=0)))
    assert_allclose(model.covariance_, C + model.shrinkage_ * (np.diag(np.diag(C)) - C), atol=1e-14)
    assert_allclose(Gaussian(shrinkage=0.25).fit(np.c_[X, np.ones(20)]).covariance_[-1, -1], 0.25)


def test_samples():
    model = Gaussian.from_parameters([1, -2], [[2, 0.9], [0.9, 1]])
    rows = model.sample(100_000, random_state=0)
    assert_allclose(rows.mean(axis=0), [1, -2], atol=0.02)
    assert_allclose(np.cov(rows, rowvar=False), [[2, 0.9], [0.9, 1]], atol=0.03)
    assert_array_equal(model.sample(3, 1), model.sample(3, 1))
    assert (model.sample(3) != model.sample(3)).all()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda g: g.marginal([0, 0]), "repeated"),
        (lambda g: g.marginal([2]), "out of range"),
        (lambda g: g.marginal([]), "must remain"),
        (lambda g: g.condition([0, 1], [0, 0]), "must remain"),
        (lambda g: g.condition([0], [np.nan]), "NaN"),
        (lambda g: g.from_parameters([0, 0], [[1, 2], [2, 1]]), "not positive definite"),
        (lambda g: g.from_parameters([0, 0], [[1, 1], [1, 1]]), r"singular.*\[0, 1\]"),
        (lambda g: g.from_parameters([0, 0], [[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda g: g.from_parameters([0], np.eye(2)), "1 by 1"),
    ],
)
def test_refusals(act, message):
    with pytest.raises(ValueError, match=message):
        act(Gaussian.from_parameters([0, 0], np.eye(2)))


def test_a_series_is_matched_by_its_labels():
    X = pd.DataFrame(table(40, 4), columns=list("abcd"))
    model = Gaussian.from_parameters(X.mean()[::-1], X.cov())
    assert_allclose(model.mean_, X.mean())
    by_name = model.condition(["a", "b"], pd.Series({"b": 5, "a": 0}))
    assert_array_equal(by_name.mean_, model.condition([0, 1], [0, 5]).mean_)
    with pytest.raises(ValueError, match="values is labelled"):
        model.condition(["a", "b"], pd.Series({"c": 5, "a": 0}))


@pytest.mark.parametrize("seed", range(8))
def test_a_float32_covariance_is_judged_in_its_own_precision(seed):
    X = table(50, 3, seed=seed)
    C = np.cov(np.c_[X, X[:, 0] + X[:, 1]], rowvar=False).astype(np.float32)
    with pytest.raises(ValueError, match=r"singular.*\[0, 1, 3\]"):
        Gaussian.from_parameters(np.zeros(4), C)


def test_a_singular_gaussian_can_be_sampled():
    factor = np.array([[1.0, 2, 3, 0], [0, 1, 1, 0]])
    matrix = factor.T @ factor
    with pytest.raises(ValueError, match="singular"):
        Gaussian.from_parameters(np.ones(4), matrix)
    model = Gaussian.from_parameters(np.ones(4), matrix, allow_singular=True)
    rows = model.sample(20_000, random_state=0) - 1
    assert_allclose(np.cov(rows.T), matrix, atol=0.3)
    assert_allclose(rows @ [[1, 0], [1, 0], [-1, 0], [0, 1]], 0, atol=1e-12)
    assert_allclose(model.marginal([0, 1]).precision_, np.linalg.inv(matrix[:2, :2]))
    with pytest.raises(ValueError, match="singular"):
        model.score(rows)


@pytest.mark.parametrize("shape", [(200, 6), (20, 120)])
@pytest.mark.parametrize("ridge", [1e-3, 5.0])
def test_a_ridge_is_added_to_the_diagonal(shape, ridge):
    X = np.random.default_rng(0).standard_normal(shape) * np.geomspace(1e-3, 10, shape[1])
    X[:, 0], X[:, 1] = 7, 1e-30 * X[:, 1]
    model, expected = Gaussian(ridge=ridge).fit(X), np.cov(X.T) + ridge * np.eye(shape[1])
    np.testing.assert_allclose(model.covariance_, expected, atol=1e-11)
    Z = X + 1 - X.mean(axis=0)
    squares = (Z * np.linalg.solve(expected, Z.T).T).sum(axis=1)
    np.testing.assert_allclose(model.mahalanobis(X + 1, squared=True), squares, rtol=1e-8)


def test_a_robust_fit_takes_the_ridge_as_given():
    X = np.random.default_rng(0).standard_normal((200, 3))
    plain, ridged = (Gaussian(robust=True, ridge=r).fit(X).covariance_ for r in (0, 2))
    np.testing.assert_allclose(ridged - plain, 2 * np.eye(3), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weakest", [1, 1e-1, 1e-2, 1e-3, 1e-4])
def test_distances_in_many_columns_are_accurate_at_any_condition(weakest, dtype):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((128, 128)))[0]
    X = (rng.standard_normal((2000, 128)) * np.geomspace(1, weakest, 128) @ axes).astype(dtype)
    exact = 1999 * (np.linalg.qr(X - X.mean(axis=0, dtype=float))[0] ** 2).sum(axis=1)
    found = Gaussian().fit(X).mahalanobis(X, squared=True)
    np.testing.assert_allclose(found, exact, rtol=2e-4 if dtype is np.float32 else 2e-9)
