"""Factor analysis, against R's factanal, scikit-learn, and a direct search of the likelihood."""

import warnings

import numpy as np
import pandas as pd
import pytest
from gaps import planted
from real_data import counts, patches
from reference import align, assert_signs, from_r
from scipy import optimize, stats
from sklearn import datasets, decomposition
from sklearn.exceptions import ConvergenceWarning

from pcakit import PPCA, FactorAnalysis, diagnostics

ROTATIONS = ["varimax", "quartimax", "promax", "oblimin"]


def survey(n, d, k, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, k)) @ rng.standard_normal((k, d))
    X += rng.uniform(0.5, 3, d) * rng.standard_normal((n, d)) + rng.standard_normal(d)
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def likelihood(X, mean, covariance):
    """The log-likelihood of the observed entries, summed over rows."""
    patterns, which = np.unique(~np.isnan(X), axis=0, return_inverse=True)
    return sum(
        stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
        .logpdf(X[which.ravel() == i][:, seen])
        .sum()
        for i, seen in enumerate(patterns)
        if seen.any()
    )


def test_it_equals_factanal():
    X, r = from_r("mtcars")
    model = FactorAnalysis(3).fit(X)
    np.testing.assert_allclose(model.uniquenesses_, r["fa_uniquenesses"], atol=2e-5)
    np.testing.assert_allclose(
        align(model.loadings_, r["fa_loadings"]), r["fa_loadings"], atol=1e-4
    )
    assert model.converged_
    assert r["fa_loglik"] - 1e-7 <= model.loglike_[-1] == pytest.approx(model.score(X) * len(X))
    np.testing.assert_allclose(model.components_, model.loadings_.T * X.std(axis=0), rtol=1e-5)
    # A full Gaussian has 77 parameters.
    assert model.bic(X) == pytest.approx((77 - r["fa_dof"]) * np.log(32) - 2 * r["fa_loglik"])
    test = model.summary()
    expected = (r["fa_statistic"], r["fa_dof"], r["fa_p_value"])
    assert (test.statistic, test.dof, test.p_value) == pytest.approx(expected, rel=1e-5)
    assert "30.53 on 25 degrees of freedom" in repr(test)
    scores = FactorAnalysis(3, rotation="varimax").fit_transform(X)[:10] * np.sqrt(31 / 32)
    np.testing.assert_allclose(
        align(scores, r["fa_varimax_scores"]), r["fa_varimax_scores"], atol=2e-4
    )


@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize("normalize", [True, False])
def test_rotations_equal_r_and_keep_the_distribution(rotation, normalize):
    X, r = from_r("mtcars")
    plain, model = (
        FactorAnalysis(3).fit(X),
        FactorAnalysis(3, rotation=rotation, normalize=normalize).fit(X),
    )
    key = f"fa_{rotation}{'' if normalize else '_no_kaiser'}"
    if key in r:
        np.testing.assert_allclose(model.loadings_, r[key], atol=1e-4)
        np.testing.assert_allclose(
            model.factor_correlation_, r.get(f"{key}_correlation", np.eye(3)), atol=1e-4
        )
        np.testing.assert_allclose(
            model.summary().to_frame()["variance"], r[f"{key}_variance"], atol=3e-4
        )
    assert_signs(model.loadings_.T)
    np.testing.assert_allclose(model.get_covariance(), plain.get_covariance(), rtol=1e-9)
    np.testing.assert_allclose(model.communalities_, plain.communalities_, rtol=1e-12)
    weights = model.factor_correlation_ @ model.components_ @ model.get_precision()
    np.testing.assert_allclose(model.transform(X), (X - model.mean_) @ weights.T, atol=1e-8)


def test_from_a_correlation_matrix():
    C, r = from_r("harman74")
    frame = pd.DataFrame(C, r["columns"], r["columns"])
    model = FactorAnalysis.from_covariance(frame, 4, n_samples=145, rotation="varimax")
    np.testing.assert_allclose(model.uniquenesses_, r["fa_uniquenesses"], atol=2e-5)
    assert model.summary().statistic == pytest.approx(226.68, abs=0.01)
    assert list(model.feature_names_in_) == list(r["columns"])
    assert "needs n_samples" in repr(FactorAnalysis.from_covariance(C, 4).summary())


REAL = {
    "wine": lambda: (datasets.load_wine().data, 3),
    "cancer": lambda: (datasets.load_breast_cancer().data, 4),
    "photo": lambda: (patches(1500, 4) / 255, 6),
    "counts": lambda: (counts(800, 40) / 1.0, 4),
    "wide": lambda: (survey(40, 300, 3), 3),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", REAL)
def test_it_reaches_scikit_learns_likelihood_in_any_units(name):
    X, k = REAL[name]()
    model, units = FactorAnalysis(k).fit(X), 10.0 ** np.resize([-60, 0, 3, 70], X.shape[1])
    for table in (X, X / X.std(axis=0)):
        theirs = decomposition.FactorAnalysis(k, svd_method="lapack", max_iter=200).fit(table)
        assert FactorAnalysis(k).fit(table).score(table) >= theirs.score(table) - 1e-6
    other = FactorAnalysis(k).fit(X * units)
    np.testing.assert_allclose(other.uniquenesses_, model.uniquenesses_, atol=1e-4)
    assert (np.diff(model.loglike_) > 0).all()


@pytest.mark.filterwarnings("ignore:A Heywood case")
@pytest.mark.parametrize("seed", range(3))
def test_gaps_are_integrated_out_at_the_maximum(seed):
    X = survey(300, 5, 1, seed, missing=0.25)
    model = FactorAnalysis(1).fit(X)
    found = likelihood(X, model.mean_, model.get_covariance())
    assert model.converged_ == (model.uniquenesses_.min() > 0.005)
    assert model.loglike_[-1] == pytest.approx(found) == model.score(X) * len(X)

    def cost(p):
        return -likelihood(X, p[:5], np.outer(p[5:10], p[5:10]) + np.diag(np.exp(p[10:])))

    start = np.r_[model.mean_, model.components_[0], np.log(model.noise_variance_)]
    assert -optimize.minimize(cost, start, options={"maxiter": 5}).fun < found + (
        1e-4 if model.converged_ else 1e-3
    )
    row, C = X[np.isnan(X).sum(axis=1) == 2][0], model.get_covariance()
    seen = ~np.isnan(row)
    step = C[:, seen] @ np.linalg.solve(C[np.ix_(seen, seen)], (row - model.mean_)[seen])
    np.testing.assert_allclose(model.impute([row])[0], model.mean_ + step)
    assert model.summary().dof == 5


@pytest.mark.parametrize("kind", ["merged surveys", "later sensors", "bands"])
def test_structured_gaps_reach_at_least_ppca(kind):
    X, _, least = planted(kind, 400, 24, 3, seed=1)
    assert FactorAnalysis(3).fit(X).loglike_[-1] >= least


def test_real_gaps():
    X, _ = from_r("airquality")
    with warnings.catch_warnings(action="ignore"):
        assert FactorAnalysis(1).fit(X).score(X) > PPCA(1, scale=True).fit(X).score(X)


def test_messages_name_the_cause():
    frame = pd.DataFrame(survey(200, 6, 1), columns=list("abcdef"))
    with pytest.raises(ValueError, match=r"no observed value.*'c'"):
        FactorAnalysis(1).fit(frame.assign(c=np.nan))
    for constant in (0.1, np.where(frame.a > 0, 0.1, np.nan)):
        with pytest.raises(ValueError, match=r"constant.*'d'"):
            FactorAnalysis(1).fit(frame.assign(d=constant))
    with pytest.raises(ValueError, match="too many factors"):
        FactorAnalysis(7).fit(frame)
    with pytest.warns(UserWarning, match="degrees of freedom.*at most 3|Heywood") as said:
        FactorAnalysis(4).fit(frame)
    assert "-3 degrees of freedom" in str(said[0].message)
    with pytest.warns(ConvergenceWarning, match=r"Heywood.*'a', 'f'"):
        assert not FactorAnalysis(1).fit(frame.assign(f=frame.a + 0.01 * frame.b)).converged_
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert not FactorAnalysis(1, max_iter=1).fit(frame).converged_


def test_wide_data_needs_no_square_matrix():
    X = survey(20, 60_000, 1)
    model = FactorAnalysis(1).fit(X)
    np.testing.assert_allclose(
        (model.components_**2).sum(0) + model.noise_variance_, X.var(0), rtol=1e-4
    )


@pytest.mark.parametrize("shape", [(1500, 700), (400, 900)])
def test_many_columns_end_where_the_slope_of_the_likelihood_vanishes(shape):
    X = survey(*shape, 4)
    model = FactorAnalysis(4).fit(X)
    assert model.converged_
    precision, Z = np.linalg.inv(model.get_covariance()), X - X.mean(axis=0)
    slope = precision - (Z @ precision).T @ (Z @ precision) / len(X)
    assert abs(np.diag(slope) * model.noise_variance_).max() < 1e-5
    assert abs(model.components_ @ slope).max() < 1e-7


@pytest.mark.parametrize("rotation", [None, "oblimin"])
def test_monitoring_is_in_units_of_the_noise(rotation):
    X = survey(900, 12, 2)
    model = FactorAnalysis(2, rotation=rotation).fit(X[:300])
    Z, scores = X - model.mean_, model.transform(X)
    whole = (Z * np.linalg.solve(model.get_covariance(), Z.T).T).sum(axis=1)
    t2, spe = diagnostics.hotelling_t2(model, X), diagnostics.spe(model, X)
    np.testing.assert_allclose(t2 + spe, whole)
    np.testing.assert_allclose(model.projection().transform(X), scores, atol=1e-10)
    limits = diagnostics.control_limits(model, X[:300], alpha=0.05)
    assert 0.02 < (spe[300:] > limits.spe).mean() < 0.09
    assert 0.02 < (t2[300:] > limits.t2).mean() < 0.09


def test_edits_change_the_results():
    X = survey(500, 12, 1, seed=3)
    model = FactorAnalysis(1).fit(X)
    model.noise_variance_ *= 2
    model.mean_ = model.mean_ + 1
    C = model.components_.T @ model.components_ + np.diag(model.noise_variance_)
    assert model.score(X) * len(X) == pytest.approx(likelihood(X, model.mean_, C))


@pytest.mark.parametrize("seed", range(6))
def test_with_too_few_factors_the_strongest_blocks_are_found(seed):
    rng = np.random.default_rng(8)
    sizes, causes = rng.integers(3, 14, 8), rng.normal(size=(500, 8))
    blocks = [
        causes[:, [i]] + rng.uniform(0.2, 1.2) * rng.normal(size=(500, size))
        for i, size in enumerate(sizes)
    ]
    gains = [-np.linalg.slogdet(np.corrcoef(block.T))[1] for block in blocks]
    model = FactorAnalysis(3, random_state=seed).fit(np.hstack(blocks))
    found = np.repeat(range(8), sizes)[np.abs(model.loadings_).argmax(axis=0)]
    assert set(found) == set(np.argsort(gains)[-3:])
