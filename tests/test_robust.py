"""Robust fits, against R's robustbase and rrcov, and on planted outliers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from reference import DTYPES, assert_signs, factors, from_r
from scipy import linalg, stats

from pcakit import PCA, Gaussian, RobustPCA, diagnostics, mahalanobis


@pytest.mark.parametrize("units", [1, [1e-100, 1, 1e100], [-3, 1e4, 0.01]])
def test_the_outliers_of_hbk_are_unmasked_in_any_units(units):
    X, r = from_r("hbk")
    X = (X + 7) * units
    assert (mahalanobis(X) > r["mcd_cutoff"]).sum() == 2
    assert_allclose(mahalanobis(X, robust=True), r["mcd_distance"], rtol=0.01)
    assert_array_equal(np.flatnonzero(mahalanobis(X, robust=True) > r["mcd_cutoff"]), range(14))
    model = Gaussian(robust=True).fit(X)
    assert_array_equal(np.flatnonzero(~model.support_), range(14))
    assert_allclose(model.mean_, X[14:].mean(axis=0))
    assert_array_equal(np.flatnonzero(RobustPCA(scale=True).fit(X).outliers_)[:14], range(14))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["hbk", "octane"])
def test_robust_pca_agrees_with_rrcov(name, seed):
    X, r = from_r(name)
    model = RobustPCA(random_state=seed).fit(X)
    assert model.outliers_[r["robpca_clear_outliers"]].all()
    assert not model.outliers_[r["robpca_clear_inliers"]].any()
    assert model.outliers_.sum() <= len(r["robpca_flagged"]) + 1
    assert_allclose(model.explained_variance_, r["robpca_eigenvalues"], rtol=0.15)
    assert linalg.subspace_angles(model.components_.T, r["robpca_loadings"]).max() < 0.1
    assert_allclose(model.cutoffs_, r["robpca_cutoffs"], rtol=0.3)


def contaminated(kind, d, share, seed):
    """20 rows for each column, of which the first are far from the others."""
    rng, n = np.random.default_rng(seed), 20 * d
    Z, bad, far = rng.standard_normal((n, d)), int(share * n), 5 * stats.chi2.ppf(0.975, d) ** 0.5
    # The last direction is the thinnest, and shows in no column.
    mixing = np.logspace(0, -3, d)[:, None] * np.linalg.qr(rng.standard_normal((d, d)))[0]
    match kind:
        case "along":
            Z[:bad, 0] += far
        case "across":
            Z[:bad, -1] += far
        case "two groups":
            Z[: bad // 2, -1] += far
            Z[bad // 2 : bad, -2] += far
        case "all round":
            Z[:bad] += far * Z[:bad] / np.linalg.norm(Z[:bad], axis=1, keepdims=True)
    X = Z @ mixing
    if kind == "fill values":
        X[np.arange(bad), rng.integers(d, size=bad)] = rng.choice([9999, 1e36, -1e300], bad)
    return X, bad


@pytest.mark.parametrize("kind", ["along", "across", "two groups", "all round", "fill values"])
@pytest.mark.parametrize("d", [2, 7, 20])
@pytest.mark.parametrize("share", [0.2, 0.4])
def test_it_withstands_forty_percent(kind, d, share):
    X, bad = contaminated(kind, d, share, seed=d)
    support = Gaussian(robust=True).fit(X).support_
    assert not support[:bad].any()
    assert support[bad:].mean() > 0.9


@pytest.mark.parametrize("d", [1, 3, 12])
def test_clean_rows_are_flagged_at_the_nominal_share(d):
    X = factors(30_000, d, 1, noise=1)[1]
    model = Gaussian(robust=True).fit(X)
    assert 0.021 < (model.mahalanobis(X, squared=True) > stats.chi2.ppf(0.975, d)).mean() < 0.029
    assert_allclose(model.covariance_, np.atleast_2d(np.cov(X.T)), rtol=0.04, atol=0.02)
    robust = RobustPCA(1).fit(X)
    assert robust.outliers_.mean() == pytest.approx(0.025 if d == 1 else 0.049, abs=0.012)
    assert_allclose(
        robust.explained_variance_ratio_, PCA(1).fit(X).explained_variance_ratio_, rtol=0.03
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3000, 12), (80, 3000)])
@pytest.mark.parametrize("kind", ["off", "within", "fill values"])
def test_outliers_cannot_steer_the_axes(kind, shape, dtype):
    X, bad = factors(*shape, 2)[1].astype(dtype), int(0.24 * shape[0])
    clean, rng = PCA(2).fit(X[bad:]), np.random.default_rng(1)
    match kind:
        case "off":
            X[:bad] = 0.1 * X[:bad] + 4 * rng.standard_normal(shape[1])
        case "within":
            X[:bad] += 30 * clean.loadings_[:, 1]
        case "fill values":
            X[np.arange(bad), rng.integers(shape[1], size=bad)] = 9.97e36
    model = RobustPCA().fit(X)
    assert model.components_.dtype == dtype
    assert model.outliers_[:bad].all()
    assert model.outliers_[bad:].mean() < 0.12
    assert linalg.subspace_angles(model.components_.T, clean.components_.T).max() < 0.1
    assert_allclose(model.explained_variance_, clean.explained_variance_, rtol=0.35)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("unit", [1, 1e-100])
def test_distances_and_diagnostics_agree_on_photographs(scale, unit):
    X = np.c_[patches(800, 3), np.full(800, 3)] * unit
    model = RobustPCA(3, scale=scale).fit(X)
    Z, axes = (X - model.mean_) / model.scale_, model.components_
    score, orthogonal = model.distances(X)
    assert_signs(axes)
    assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
    assert_allclose(score**2, ((Z @ axes.T) ** 2 / model.explained_variance_).sum(axis=1))
    assert_allclose(orthogonal, np.linalg.norm(Z - Z @ axes.T @ axes, axis=1))
    assert_array_equal(model.outliers_, (np.c_[score, orthogonal] > model.cutoffs_).any(axis=1))
    assert_allclose(diagnostics.spe(model, X), orthogonal**2)
    assert_allclose(diagnostics.describe_rows(model, X).contribution.sum(axis=0), 1)
    assert 0.9 < model.explained_variance_ratio_.sum() <= 1
    with pytest.raises(ValueError, match="training rows"):
        diagnostics.control_limits(model, X * 1.5)


def test_rows_within_the_components_are_judged_by_their_scores():
    X = factors(500, 6, 2, noise=0)[1]
    for rows in (X, X[:, :2]):
        model = RobustPCA().fit(rows)
        assert_array_equal(model.outliers_, model.distances(rows)[0] > model.cutoffs_[0])


def test_messages_name_the_cause():
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 4)), columns=list("abcd"))
    with pytest.raises(ValueError, match=r"hyperplane.*\['c'\] are constant"):
        Gaussian(robust=True).fit(X.assign(c=3.0))
    for dtype in DTYPES:
        flat = X.assign(d=np.where(X.index < 140, X.a - 2 * X.b, X.d)).astype(dtype)
        with pytest.raises(ValueError, match=r"hyperplane.*\['a', 'b', 'd'\]"):
            mahalanobis(flat, robust=True)
    with pytest.raises(ValueError, match="too few rows"):
        Gaussian(robust=True).fit(X[:7])
    with pytest.warns(UserWarning, match="12 rows are few"):
        Gaussian(robust=True).fit(X[:12])
    with pytest.raises(ValueError, match="too few rows"):
        RobustPCA().fit(X[:5])
    line = np.outer(X.a, [1, 2, 3, 4])
    line[:20] += X[:20]
    with pytest.raises(ValueError, match="hyperplane of fewer than n_components=2"):
        RobustPCA().fit(line)


def test_a_fill_value_too_far_for_float32_warns():
    X = np.random.default_rng(0).standard_normal((400, 6), "f")
    X[7] = np.finfo("f").min
    with pytest.warns(RuntimeWarning, match="A distance is outside the range of float32"):
        assert np.isinf(mahalanobis(X, robust=True)[7])
    with pytest.warns(RuntimeWarning, match="A distance is outside the range of float32"):
        assert np.isinf(RobustPCA().fit(X).distances(X)[1][7])


@pytest.mark.parametrize("kind", ["ratings", "counts", "zeros", "mostly zeros", "flags"])
def test_tied_values_keep_their_variance_and_hide_no_outlier(kind):
    rng = np.random.default_rng(0)
    X = 0.7 * rng.standard_normal((600, 1)) + 0.7 * rng.standard_normal((600, 6))
    match kind:
        case "ratings":
            X = np.digitize(X, stats.norm.ppf([0.03, 0.12, 0.27, 0.82])) + 1.0
        case "counts":
            X = rng.poisson(0.8, X.shape) / 1.0
        case "zeros" | "mostly zeros":
            X[rng.random(600) < (0.37 if kind == "zeros" else 0.65), 2] = 0
        case "flags":
            X[:, 2] = X[:, 2] > 0.6
    X[:30] += 8 * X.std(axis=0) * rng.choice([-1, 1], (30, 6))
    model = Gaussian(robust=True).fit(X)
    assert not model.support_[:30].any()
    assert model.support_[30:].mean() > 0.85
    assert (np.diag(model.covariance_) > 0.45 * X[30:].var(axis=0)).all()
    robust = RobustPCA(2, scale=True).fit(X)
    assert robust.outliers_[:30].all()
    assert robust.outliers_[30:].mean() < 0.15


@pytest.mark.parametrize("d", [3, 5, 10])
def test_outliers_are_found_at_eight_rows_for_each_column(d):
    rng, limit, found, flagged = np.random.default_rng(0), stats.chi2.ppf(0.975, d), [], []
    for _ in range(15):
        X = rng.standard_normal((8 * d, d))
        X[:d, 0] += 2.2 * limit**0.5
        far = mahalanobis(X, robust=True, squared=True) > limit
        found.append(far[:d].mean())
        flagged.append(far[d:].mean())
    assert np.mean(found) > 0.9
    assert np.mean(flagged) < 0.1


@pytest.mark.parametrize("dominant", [30, 1e3, 1e6])
@pytest.mark.parametrize("d", [10, 300])
def test_small_outliers_beside_a_dominant_axis_claim_no_axis(dominant, d):
    rng = np.random.default_rng(d)
    X = rng.standard_normal((300, d)) * np.r_[dominant, 10, 3, np.full(d - 3, 0.3)]
    X[:30, 3] += 30
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    model = RobustPCA(3).fit(X @ rotation)
    assert model.outliers_[:30].all()
    assert linalg.subspace_angles(model.components_.T, rotation[:3].T).max() < 0.2


@pytest.mark.parametrize("k", [1, 2, 4])
def test_robust_pca_fits_from_2k_plus_4_rows(k):
    X = factors(2 * k + 4, 300, k)[1]
    X[0] += np.random.default_rng(1).normal(0, 4, 300)
    assert RobustPCA(k).fit(X).outliers_[0]
    with pytest.raises(ValueError, match=f"at least {2 * k + 4}"):
        RobustPCA(k).fit(X[1:])


@pytest.mark.parametrize("shape", [(40, 400), (60, 8)])
def test_the_cutoff_of_the_orthogonal_distance_holds_for_new_rows(shape):
    rates = []
    for seed in range(12):
        X = factors(shape[0] + 300, shape[1], 2, seed=seed)[1]
        model = RobustPCA(2).fit(X[:-300])
        rates.append((model.distances(X[-300:])[1] > model.cutoffs_[1]).mean())
    assert 0.005 < np.mean(rates) < 0.06


def test_a_given_support_fraction_is_the_least_that_is_kept():
    X = np.random.default_rng(0).standard_normal((200, 3))
    X[:60] += 12
    assert not Gaussian(robust=True).fit(X).support_[:60].any()
    assert Gaussian(robust=True, support_fraction=0.9).fit(X).support_[:60].any()


@pytest.mark.parametrize("order", [[2, 0, 1], [1]])
def test_contributions_follow_moved_components(order):
    X, _ = from_r("octane")
    model = RobustPCA(3).fit(X)
    whole = diagnostics.describe_rows(model, X).contribution
    model.components_ = model.components_[order]
    model.explained_variance_ = model.explained_variance_[order]
    model.explained_variance_ratio_ = model.explained_variance_ratio_[order]
    assert_allclose(diagnostics.describe_rows(model, X).contribution, whole[:, order])


@pytest.mark.parametrize("times", [3, 10])
def test_duplicate_wide_rows_do_not_tighten_the_cutoff(times):
    rates = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(540, 3)) @ rng.normal(size=(3, 200)) + rng.normal(size=(540, 200))
        model = RobustPCA(3).fit(np.tile(X[:40], (times, 1)))
        rates.append((model.distances(X[40:])[1] > model.cutoffs_[1]).mean())
    assert np.mean(rates) < 0.08
