from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import align, csv, factors, from_r, table

from pcakit import PCA, IncrementalPCA, Whitener, diagnostics


def test_tennessee_eastman():
    (X, r), fault = from_r("tep_d00"), csv("tep_d04_test")
    model = PCA(11, scale=True).fit(X)
    assert_allclose(diagnostics.hotelling_t2(model, fault), r["test_t2"])
    assert_allclose(diagnostics.spe(model, fault), r["test_spe"])
    assert_allclose(
        diagnostics.spe_contributions(model, fault)[160], r["test_row161_spe_contributions"]
    )
    assert_allclose(
        diagnostics.control_limits(model, X, method="theory"),
        [r["t2_limit_99"], r["spe_limit_99_jackson_mudholkar"]],
    )


@pytest.mark.parametrize("model", [PCA(3), PCA(3, scale=True, whiten=True), IncrementalPCA(3)])
@pytest.mark.parametrize("d", [6, 1000])
def test_statistics_and_contributions_of_a_frame(model, d):
    X = pd.DataFrame(table(40, d), index=range(5, 45)).add_prefix("v")
    model.fit(X)
    Z = (X.to_numpy() - model.mean_) / model.scale_
    scores = Z @ model.components_.T
    t2, spe = diagnostics.hotelling_t2(model, X), diagnostics.spe(model, X)
    assert_allclose(t2, (scores**2 / model.explained_variance_).sum(axis=1))
    assert_allclose(spe, ((Z - scores @ model.components_) ** 2).sum(axis=1))
    for parts, total in ((diagnostics.t2_contributions, t2), (diagnostics.spe_contributions, spe)):
        assert parts(model, X).columns.equals(X.columns)
        pd.testing.assert_series_equal(parts(model, X).sum(axis=1), total, check_names=False)


def test_a_tiny_residual_is_not_lost():
    X = factors(200, 6, 2, noise=1e-10)[0]
    assert_allclose(diagnostics.spe(PCA(2).fit(X), X).mean(), 4e-20, rtol=0.2)


@pytest.mark.parametrize(
    "values", [np.r_[5, 4, np.ones(8)], np.r_[9, 8, 5, np.ones(97)]], ids=["even", "uneven"]
)
@pytest.mark.parametrize("method", ["theory", "empirical"])
def test_limits_give_their_false_alarm_rate(values, method):
    train, held, new = np.split(table(40_000, len(values), values=values), [5000, 20_000])
    model = PCA(2).fit(train)
    limits = diagnostics.control_limits(
        model, train if method == "theory" else held, alpha=0.02, method=method
    )
    assert 0.012 < (diagnostics.hotelling_t2(model, new) > limits.t2).mean() < 0.03
    assert 0.012 < (diagnostics.spe(model, new) > limits.spe).mean() < 0.035


@pytest.mark.parametrize(
    ("normalize", "key"), [(True, "varimax_loadings"), (False, "varimax_loadings_no_kaiser")]
)
def test_varimax_matches_r(normalize, key):
    X, r = from_r("usarrests")
    loadings = align(PCA(2, scale=True).fit(X).loadings_, r["rotation_scaled"][:, :2])
    rotated, rotation = diagnostics.varimax(loadings, normalize=normalize)
    assert_allclose(align(rotated, np.array(r[key])), r[key], atol=1e-7)
    assert_allclose(loadings @ rotation, rotated)


def test_varimax_recovers_simple_structure_even_from_a_minimum():
    simple = np.repeat(np.eye(3), 4, axis=0)
    for turn in (
        np.linalg.qr(table(3, 3))[0],
        np.array([[1, 1, 0], [1, -1, 0], [0, 0, 2**0.5]]) / 2**0.5,
    ):
        assert_allclose(
            np.sort(np.abs(diagnostics.varimax(simple @ turn)[0])), [[0, 0, 1]] * 12, atol=1e-9
        )


@pytest.mark.parametrize("method", ["parallel", "mle", "cv"])
@pytest.mark.parametrize("shape", [(400, 20), (50, 200)])
@pytest.mark.parametrize("scale", [False, True])
def test_choose_n_components(method, shape, scale):
    X = factors(*shape, 3, noise=1)[0]
    choice = diagnostics.choose_n_components(X, method, scale=scale)
    # Standardising makes the noise unequal, which the two likelihood methods then model.
    assert choice.n_components == 3 or (scale and method != "parallel" and choice.n_components > 3)
    assert len(choice.counts) == len(choice.curve)


def test_choose_on_noise_and_gaps():
    noise = np.random.default_rng(0).standard_normal((200, 10))
    assert [diagnostics.choose_n_components(noise, m).n_components for m in ("parallel", "cv")] == [
        0,
        0,
    ]
    assert (
        diagnostics.choose_n_components(factors(200, 10, 2, missing=0.2)[0], "cv").n_components == 2
    )


def test_refusals():
    X = table(20, 3)
    with pytest.raises(TypeError, match=r"such as a PCA, not pcakit\.Whitener"):
        diagnostics.spe(Whitener().fit(X), X)
    with pytest.raises(ValueError, match="alpha"):
        diagnostics.control_limits(PCA(1).fit(X), X, alpha=5)


def test_summary_keeps_names_as_text():
    X = pd.DataFrame(table(50, 3) * [9, 1, 1], columns=["<b>$x$", "two\nlines", "c"])
    summary = PCA().fit(X).summary()
    assert "PC1" in str(summary)
    assert "<b>$x$ (+" in str(summary).splitlines()[2]
    assert "100.00%" in str(summary).splitlines()[4]
    assert "&lt;b&gt;$x$" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()


def test_summary_of_many_columns_is_short():
    lines = str(PCA().fit(np.random.default_rng(0).random((60, 40_000))).summary()).splitlines()
    assert "rank 59, solver gram" in lines[0]
    assert len(lines) == 23
    assert max(map(len, lines)) <= 100
    assert lines[-1].startswith("PC60")


def test_limits_count_rows_by_their_weights():
    X, weights = table(60, 5), np.arange(60) % 4
    repeated, weighted = np.repeat(X, weights, axis=0), PCA(2).fit(X, sample_weight=weights)
    assert_allclose(
        diagnostics.control_limits(weighted, X, sample_weight=weights, method="theory"),
        diagnostics.control_limits(PCA(2).fit(repeated), repeated, method="theory"),
    )
    with pytest.raises(ValueError, match="sample_weight"):
        diagnostics.control_limits(weighted, X)


def test_varimax_refuses_transposed_loadings():
    with pytest.raises(ValueError, match="a row per variable"):
        diagnostics.varimax(np.ones((2, 200_000)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nothing_is_left_when_every_column_has_a_component(dtype):
    X = table(50, 6).astype(dtype)
    model = PCA(scale=True).fit(X)
    assert not diagnostics.spe(model, X).any()
    assert not diagnostics.spe_contributions(model, X).any()
    assert diagnostics.control_limits(model, X).spe == 0


@pytest.mark.parametrize("method", ["theory", "empirical"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d", "rank"), [(120, 500, 119), (200, 8, 3)])
def test_rounding_raises_no_alarm_but_a_step_off_the_components_does(n, d, rank, dtype, method):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))).astype(dtype)
    model = PCA(rank).fit(X)
    limit = diagnostics.control_limits(model, X, method=method).spe
    assert (diagnostics.spe(model, X) <= limit).all()
    assert (diagnostics.spe(model, X + 1e-3 * rng.standard_normal(d)) > limit).all()


def test_limits_from_theory_need_the_training_rows():
    X = table(60, 5)
    with pytest.raises(ValueError, match="the 60 training rows"):
        diagnostics.control_limits(PCA(2).fit(X), X[:5], method="theory")


def test_missing_values_point_to_the_way_out():
    X = pd.DataFrame(table(30, 3), columns=list("abc"))
    X.iloc[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 4, column 1 \('b'\).*method='auto'"):
        diagnostics.choose_n_components(X, "mle")


@pytest.mark.parametrize("method", ["auto", "theory", "empirical"])
@pytest.mark.parametrize(
    ("dtype", "size"), [("d", 1e170), ("d", 1e-170), ("f", 1e22), ("f", 1e-26)]
)
def test_squares_out_of_range_warn_and_leave_t2_right(dtype, size, method):
    X = factors(300, 5, 2)[1]
    plain, scaled = PCA(2).fit(X), (X * size).astype(dtype)
    expected = diagnostics.control_limits(plain, X, method=method)
    with pytest.warns(RuntimeWarning, match="outside the range"):
        model = PCA(2).fit(scaled)
    assert_allclose(
        diagnostics.hotelling_t2(model, scaled), diagnostics.hotelling_t2(plain, X), 1e-3
    )
    for function in (diagnostics.spe, diagnostics.spe_contributions):
        with pytest.warns(RuntimeWarning, match="squared residual is outside the range"):
            assert np.median(function(model, scaled)) == (np.inf if size > 1 else 0)
    with pytest.warns(RuntimeWarning, match="SPE limit") if dtype == "d" else nullcontext():
        limits = diagnostics.control_limits(model, scaled, method=method)
    assert_allclose(limits, (expected.t2, expected.spe * size * size), 1e-4)


@pytest.mark.parametrize("method", ["parallel", "cv"])
@pytest.mark.parametrize("size", [1e170, 1e-170])
def test_a_curve_out_of_range_warns_and_leaves_the_count_right(size, method):
    X = factors(200, 8, 2)[1]
    with pytest.warns(RuntimeWarning, match="outside the range"):
        choice = diagnostics.choose_n_components(X * size, method)
    assert choice.n_components == diagnostics.choose_n_components(X, method).n_components
