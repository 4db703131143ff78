"""KMO, Bartlett's test, polychoric correlations, fit indices and the number of factors."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import shared
from scipy import optimize, stats

from pcakit import FactorAnalysis, correlation, diagnostics, plot


@pytest.fixture(scope="module")
def bfi():
    items = pd.read_csv(shared("bfi_all.csv"), index_col=0).iloc[:, :25]
    return items, json.loads(shared("bfi_all.expected.json").read_text())


def scales(rng, n, k=4, items=5, among=0.5, missing=0.0):
    """Answers to `items` questions on each of `k` correlated traits."""
    traits = among**0.5 * rng.standard_normal((n, 1))
    traits = traits + (1 - among) ** 0.5 * rng.standard_normal((n, k))
    loadings = rng.uniform(0.55, 0.8, k * items)
    X = traits.repeat(items, axis=1) * loadings
    X += np.sqrt(1 - loadings**2) * rng.standard_normal(X.shape)
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def test_adequacy_equals_psych(bfi):
    items, r = bfi
    overall, per_column = diagnostics.kmo(items.dropna())
    assert overall == pytest.approx(r["kmo"], abs=1e-9)
    assert per_column.to_dict() == pytest.approx(r["kmo_items"], abs=1e-9)
    expected = r["bartlett"]["chisq"], 300, 0
    assert diagnostics.sphericity(items.dropna()) == pytest.approx(expected, rel=1e-9)
    assert diagnostics.kmo(items).overall == pytest.approx(overall, abs=0.01)


def test_polychoric_correlations_equal_psych(bfi):
    items, r = bfi
    found = correlation(items.dropna(), "polychoric")
    assert_allclose(found, r["polychoric"]["values"], atol=2e-4)
    pair = items[["N4", "N5"]].dropna()
    assert correlation(items, "polychoric")[18, 19] == correlation(pair, "polychoric")[0, 1]


def test_fit_indices_and_oblimin_equal_psych(bfi):
    items, r = bfi[0].dropna(), bfi[1]["ml_oblimin"]
    model = FactorAnalysis(5, rotation="oblimin", normalize=False).fit(items)
    test = model.summary()
    assert (test.statistic, test.rmsea, test.tli) == pytest.approx(
        (r["chisq"], r["rmsea"], r["tli"]), rel=1e-6
    )
    assert_allclose(abs(model.loadings_), np.abs(r["loadings"]["values"]), atol=1e-4)
    structure = np.array(r["loadings"]["values"]) @ r["phi"]["values"]
    assert_allclose(abs(model.structure_), abs(structure), atol=1e-4)
    assert model.n_components_ == 5
    assert diagnostics.choose_n_components(items, "factors").n_components in (5, 6)


@pytest.mark.parametrize("rho", [-0.97, -0.4, 0.0, 0.8, 0.99])
def test_a_polychoric_correlation_maximises_the_likelihood(rho):
    Z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 600)
    X = np.c_[np.digitize(Z[:, 0], [-1, 0.2, 1.4]), np.digitize(Z[:, 1], [-0.9, 0.3])]
    counts = stats.contingency.crosstab(*X.T).count
    a, b = (np.r_[-9, stats.norm.ppf(counts.sum(i).cumsum()[:-1] / 600), 9] for i in (1, 0))
    nodes, weights = np.polynomial.legendre.leggauss(200)
    half = np.diff(a)[:, None] / 2
    x = a[:-1, None] + half * (nodes + 1)

    def deviance(r):
        below = stats.norm.cdf((b - r * x[..., None]) / np.sqrt(1 - r * r))
        cells = np.einsum("in,inj->ij", half * weights * stats.norm.pdf(x), np.diff(below))
        return -(counts * np.log(cells + 1e-300)).sum()

    best = optimize.minimize_scalar(deviance, bounds=(-0.9999, 0.9999), options={"xatol": 1e-8})
    assert correlation(X * 10 - 3, "polychoric")[0, 1] == pytest.approx(best.x, abs=1e-5)


def test_rare_answers_that_never_coincide_are_not_perfectly_correlated():
    levels, counts = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([470, 15, 15, 0])
    X = levels.repeat(counts, axis=0)
    filled = correlation(levels.repeat(np.maximum(2 * counts, 1), axis=0), "polychoric")
    assert abs(filled[0, 1]) < 0.1
    assert_allclose(correlation(X, "polychoric"), filled, atol=1e-7)
    small = correlation(X, "polychoric", sample_weight=np.full(500, 1 / 500))
    assert_allclose(small, filled, atol=1e-7)
    assert correlation(X[:, [0, 0]], "polychoric")[0, 1] == 1


@pytest.mark.parametrize("missing", [0, 0.15])
def test_a_weight_counts_a_row_that_many_times(missing):
    rng = np.random.default_rng(0)
    X, weights = scales(rng, 300, 2, 4, missing=missing), rng.integers(0, 4, 300)
    repeated = X.repeat(weights, axis=0)
    found = FactorAnalysis(2).fit(X, sample_weight=weights)
    expected = FactorAnalysis(2).fit(repeated)
    assert_allclose(found.get_covariance(), expected.get_covariance(), atol=1e-4)
    assert found.loglike_[-1] == pytest.approx(expected.loglike_[-1], abs=1e-3)
    assert found.summary().statistic == pytest.approx(expected.summary().statistic, abs=0.05)
    for function in (diagnostics.kmo, diagnostics.sphericity):
        assert function(X, sample_weight=weights)[0] == pytest.approx(function(repeated)[0])
    assert_allclose(
        correlation(X.round(), "polychoric", sample_weight=weights),
        correlation(repeated.round(), "polychoric"),
        atol=1e-7,
    )


@pytest.mark.filterwarnings("ignore:A Heywood case")
@pytest.mark.parametrize("missing", [0, 0.2])
def test_p_values_are_uniform_where_the_hypothesis_holds(missing):
    rng = np.random.default_rng(0)
    tables = (scales(rng, 200, 2, 4, missing=missing) for _ in range(100))
    fit, independence = np.transpose(
        [
            (
                FactorAnalysis(2).fit(X).summary().p_value,
                diagnostics.sphericity(rng.permuted(X, axis=0)).p_value,
            )
            for X in tables
        ]
    )
    assert stats.kstest(fit, "uniform").pvalue > 0.01
    assert stats.kstest(independence, "uniform").pvalue > 0.01


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("among", [0, 0.6])
def test_correlated_factors_are_counted(among, missing):
    rng = np.random.default_rng(0)
    tables = [scales(rng, 400, among=among, missing=missing) for _ in range(8)]
    counts = [diagnostics.choose_n_components(X, "factors").n_components for X in tables]
    assert counts.count(4) >= 7
    assert FactorAnalysis("auto").fit(tables[0] * np.logspace(-3, 3, 20)).n_components_ == counts[0]
    noise = [rng.permuted(X, axis=0) for X in tables]
    assert sum(diagnostics.choose_n_components(X, "factors").n_components for X in noise) <= 1


def test_scales_of_three_correlated_items_are_counted():
    rng = np.random.default_rng(0)
    tables = (scales(rng, 600, items=3, among=0.6) for _ in range(10))
    assert [FactorAnalysis("auto").fit(X).n_components_ for X in tables].count(4) >= 9


def test_the_rmsea_does_not_fall_with_missing_values():
    rng = np.random.default_rng(0)
    X = scales(rng, 3000, 2, 4)
    whole = FactorAnalysis(1).fit(X).summary().rmsea
    holed = np.where(rng.random(X.shape) < 0.25, np.nan, X)
    assert FactorAnalysis(1).fit(holed).summary().rmsea == pytest.approx(whole, rel=0.12)


def test_a_scree_plot_shows_the_count_of_factors(drawing):
    choice = diagnostics.choose_n_components(scales(np.random.default_rng(0), 400), "factors")
    assert (choice.curve > choice.threshold).tolist() == [True] * 4 + [False]
    assert plot.scree(choice).get_ylabel() == "Variance / noise variance"


def test_messages_name_the_cause():
    X = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (100, 3)), columns=list("abc"))
    with pytest.raises(ValueError, match=r"ordinal.*32 distinct.*'age'"):
        correlation(X.assign(age=range(100)), "polychoric")
    apart = X.assign(a=X.a.where(X.index < 50), b=X.b.where(X.index >= 50))
    with pytest.raises(ValueError, match=r"observe both.*'a', 'b'"):
        correlation(apart, "polychoric")
    with pytest.raises(ValueError, match="'method'"):
        correlation(X, "spearman")
    with pytest.raises(ValueError, match=r"linearly dependent"):
        diagnostics.kmo(X.assign(total=X.sum(axis=1)))
    with pytest.raises(ValueError, match="more rows than columns"):
        diagnostics.sphericity([[1, 2, 4], [2, 0, 3]])
