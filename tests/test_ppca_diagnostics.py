"""Variances, diagnostics and plots of a PPCA, on rows with missing values."""

import numpy as np
import pandas as pd
import pytest
from gaps import planted
from reference import factors
from scipy import stats

from pcakit import PCA, PPCA, diagnostics, plot


def test_variances_are_those_of_the_models_covariance():
    X, _ = factors(300, 8, 3, missing=0.2)
    model = PPCA(3).fit(X)
    values = np.linalg.eigvalsh(model.get_covariance())[::-1]
    np.testing.assert_allclose(model.explained_variance_, values[:3])
    np.testing.assert_allclose(model.explained_variance_ratio_, values[:3] / values.sum())
    np.testing.assert_allclose(model.summary().to_frame()["variance"], values[:3])
    assert PPCA(3).fit(X.astype("f")).explained_variance_.dtype == np.float32


def test_complete_rows_have_the_statistics_of_a_pca():
    _, X = factors(200, 8, 3)
    model, pca = PPCA(3).fit(X), PCA(3).fit(X)
    for function in (diagnostics.spe, diagnostics.spe_contributions):
        np.testing.assert_allclose(function(model, X), function(pca, X), atol=1e-10)
    for function in (diagnostics.hotelling_t2, diagnostics.t2_contributions):
        np.testing.assert_allclose(function(model, X), function(pca, X) * 200 / 199, atol=1e-10)


def test_a_row_with_missing_values_gets_the_value_of_equal_tail_probability():
    X, _ = factors(300, 9, 2, missing=0.3)
    model, row = PPCA(2).fit(X), X[np.isnan(X).sum(axis=1) == 4][0]
    seen = ~np.isnan(row)
    z, W = (row - model.mean_)[seen], model.loadings_[seen]
    outside = np.linalg.lstsq(W, z)[1][0] / model.noise_variance_
    whole = z @ np.linalg.solve(model.get_covariance()[np.ix_(seen, seen)], z)
    expected = model.noise_variance_ * stats.chi2.isf(stats.chi2.sf(outside, 3), 7)
    assert diagnostics.spe(model, [row])[0] == pytest.approx(expected)
    assert diagnostics.hotelling_t2(model, [row])[0] == pytest.approx(whole - outside)
    few = np.full((3, 9), np.nan)
    few[1, :2], few[2, :4] = 1, 1e6
    assert list(diagnostics.spe(model, few)[:2]) == [0, 0]
    assert diagnostics.hotelling_t2(model, few)[0] == 0
    assert 1e6 < diagnostics.spe(model, few)[2] < np.inf


@pytest.mark.parametrize("missing", [0, 0.3, 0.6])
def test_a_limit_flags_alpha_of_the_rows(missing):
    X, _ = factors(24_000, 20, 3, missing=missing)
    model = PPCA(3).fit(X[:4000])
    limits = diagnostics.control_limits(model, X[:4000], alpha=0.05)
    for statistic, limit in zip((diagnostics.hotelling_t2, diagnostics.spe), limits, strict=True):
        assert 0.04 < (statistic(model, X[4000:]) > limit).mean() < 0.06
    empirical = diagnostics.control_limits(model, X[4000:], alpha=0.05, method="empirical")
    assert empirical == pytest.approx(limits, rel=0.05)
    with pytest.raises(ValueError, match="need the training rows"):
        diagnostics.control_limits(model, X[4000:8000])


@pytest.mark.parametrize("kind", ["merged surveys", "bands", "scattered"])
def test_contributions_point_to_a_planted_fault(kind):
    X, _, _ = planted(kind, 600, 40, 2, seed=0)
    frame = pd.DataFrame(X).add_prefix("s")
    model, faulty = PPCA(2, scale=True).fit(frame), frame.assign(s20=frame.s20 + 4)
    for name, total in (("t2", diagnostics.hotelling_t2), ("spe", diagnostics.spe)):
        parts = getattr(diagnostics, f"{name}_contributions")(model, faulty)
        np.testing.assert_allclose(parts.sum(axis=1), total(model, faulty))
        assert (parts.to_numpy()[np.isnan(X)] == 0).all()
    assert (parts[frame.s20.notna()].idxmax(axis=1) == "s20").mean() > 0.9


def test_plots_take_missing_values(drawing):
    X, _ = factors(200, 9, 3, missing=0.3)
    model = PPCA(3).fit(X)
    share = f"PC1 ({model.explained_variance_ratio_[0]:.1%})"
    assert plot.scores(model, X).get_xlabel() == plot.biplot(model, X).get_xlabel() == share
    assert [bar.get_height() for bar in plot.scree(model).patches] == list(
        model.explained_variance_ratio_
    )
    assert len(plot.control_chart(model, X, diagnostics.control_limits(model, X)).lines) == 3
    assert plot.loadings(model).images[0].get_array().shape == (9, 3)
    assert len(plot.component_images(model, (3, 3)).axes) >= 3


@pytest.mark.parametrize("kind", ["merged surveys", "later sensors", "scattered"])
def test_parallel_analysis_takes_missing_values(kind):
    X, _, _ = planted(kind, 600, 24, 3, seed=0)
    noise = np.where(np.isnan(X), np.nan, np.random.default_rng(0).standard_normal(X.shape))
    assert diagnostics.choose_n_components(noise, "parallel").n_components == 0
    assert (
        diagnostics.choose_n_components(
            factors(*X.shape, 3, missing=0.3)[0], "parallel"
        ).n_components
        == 3
    )


def test_empirical_limits_leave_out_rows_that_can_raise_no_alarm():
    X, _ = factors(600, 8, 3, missing=0.1)
    model, thin = PPCA(3).fit(X), X.copy()
    thin[:, 3:] = np.nan
    own = diagnostics.control_limits(model, X, method="empirical")
    empty = np.r_[X, X * np.nan]
    assert diagnostics.control_limits(model, empty, method="empirical") == own
    assert diagnostics.control_limits(model, np.r_[X, thin], method="empirical").spe == own.spe
