"""Rotations of loadings, and RotatedPCA, against R."""

import numpy as np
import pandas as pd
import pytest
from real_data import patches
from reference import align, assert_signs, from_r
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from pcakit import PCA, RotatedPCA, diagnostics

METHODS = ["varimax", "quartimax", "promax", "oblimin"]


@pytest.mark.parametrize(
    "key", [*METHODS, "varimax_no_kaiser", "quartimax_no_kaiser", "oblimin_no_kaiser"]
)
def test_rotations_equal_r(key):
    (X, r), (method, *plain) = from_r("mtcars"), key.split("_")
    given = PCA(3, scale=True).fit(X).loadings_
    loadings, rotation, correlation = diagnostics.rotate(given, method, normalize=not plain)
    np.testing.assert_allclose(loadings, r[f"pca_{key}"], atol=1e-5)
    np.testing.assert_allclose(loadings, given @ rotation, atol=1e-12)
    np.testing.assert_allclose(correlation, r.get(f"pca_{key}_correlation", np.eye(3)), atol=1e-5)
    model = RotatedPCA(3, rotation=method, scale=True, normalize=not plain).fit(X)
    np.testing.assert_allclose(model.loadings_, loadings, atol=1e-9)
    np.testing.assert_allclose(model.explained_variance_, r[f"pca_{key}_variance"], atol=1e-4)
    np.testing.assert_allclose(model.explained_variance_ratio_, model.explained_variance_ / 11)


def test_scores_equal_psych():
    X, r = from_r("mtcars")
    scores, expected = RotatedPCA(3, scale=True).fit_transform(X)[:10], r["psych_varimax_scores"]
    np.testing.assert_allclose(align(scores, expected), expected, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1, 1e-120, 1e120])
def test_a_rotation_keeps_the_subspace_of_photographs(method, unit):
    X = patches(1000, 4) / 255 * unit
    model, pca = RotatedPCA(5, rotation=method).fit(X), PCA(5).fit(X)
    scores = model.transform(X)
    np.testing.assert_allclose(np.cov(scores.T), model.factor_correlation_, atol=1e-9)
    back = pca.inverse_transform(pca.transform(X))
    np.testing.assert_allclose(model.inverse_transform(scores), back, atol=1e-9 * unit)
    assert model.explained_variance_.sum() == pytest.approx(pca.explained_variance_.sum())
    assert (np.diff(model.explained_variance_) <= 0).all()
    assert_signs(model.loadings_.T)
    assert "RC5" in repr(model.summary())


@pytest.mark.parametrize("method", METHODS)
def test_labels_null_rows_and_null_columns(method):
    given = PCA(3).fit(patches(300, 2)).loadings_
    padded = pd.DataFrame(np.pad(given, (0, 1)), index=list("abcdefghijklm"))
    loadings, _, _ = diagnostics.rotate(padded, method)
    assert list(loadings.index) == list(padded.index)
    np.testing.assert_allclose(
        loadings, np.pad(diagnostics.rotate(given, method)[0], (0, 1)), atol=1e-4
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_the_result_does_not_depend_on_the_given_orientation(method, seed):
    """Weak structure has several local optima, and a single start ends at the nearest."""
    given = np.random.default_rng(seed).standard_normal((18, 5))
    expected = diagnostics.rotate(given, method)[0]
    for other in stats.ortho_group.rvs(5, 3, random_state=seed):
        np.testing.assert_allclose(
            diagnostics.rotate(given @ other, method)[0], expected, atol=1e-5
        )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [2, 3, 4])
def test_parallel_scales_start_at_a_saddle_and_leave_it(method, k):
    pattern = np.kron(np.eye(k), [[0.8], [0.7], [0.6]])
    among = np.where(np.eye(k), 1, 0.4 * (method in ("promax", "oblimin")))
    vectors = np.linalg.eigh(0.6 * np.eye(k) + 0.4)[1]
    found = diagnostics.rotate(pattern @ np.linalg.cholesky(among) @ vectors, method)[0]
    np.testing.assert_allclose(np.sort(found), np.sort(pattern), atol=0.01)


def test_varimax_is_the_first_two_results_of_rotate():
    given = PCA(4).fit(patches(300, 2)).loadings_
    np.testing.assert_equal(diagnostics.varimax(given), diagnostics.rotate(given)[:2])


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
def test_monitoring_equals_that_of_the_unrotated_pca(method):
    X, weights = load_wine().data, np.arange(178) % 3
    model = RotatedPCA(3, rotation=method, scale=True).fit(X, sample_weight=weights)
    plain = PCA(3, scale=True).fit(X, sample_weight=weights)
    for function in (diagnostics.hotelling_t2, diagnostics.spe, diagnostics.t2_contributions):
        np.testing.assert_allclose(function(model, X), function(plain, X), atol=1e-9)
    np.testing.assert_allclose(
        diagnostics.control_limits(model, X, sample_weight=weights),
        diagnostics.control_limits(plain, X, sample_weight=weights),
        rtol=1e-6,
    )


def test_bad_input():
    with pytest.raises(ValueError, match="'method'"):
        diagnostics.rotate(np.eye(3), "equamax")
    with pytest.raises(ValueError, match="NaN at row 1"):
        diagnostics.rotate([[1, 0], [np.nan, 1]])
    with pytest.raises(ValueError, match="rank 1"):
        RotatedPCA(2).fit(np.outer(np.arange(5), [1, 2, 3]))


@pytest.mark.parametrize(("method", "k"), [("promax", 2), ("promax", 3), ("oblimin", 5)])
def test_factors_that_mixed_units_drive_together_warn_and_stay_consistent(method, k):
    X = load_wine().data if k == 2 else load_breast_cancer().data
    with pytest.warns(ConvergenceWarning, match="standardise the columns"):
        model = RotatedPCA(k, rotation=method).fit(X)
    assert not model.converged_
    assert np.isfinite(model.summary().to_frame()).all(axis=None)
    plain = PCA(k).fit(X)
    rows = plain.inverse_transform(plain.transform(X))
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), rows, atol=1e-5)


def test_promax_refuses_factors_that_coincide():
    with pytest.raises(ValueError, match=r"coincide.*scale=True"):
        RotatedPCA(4, rotation="promax").fit(load_wine().data)
    with pytest.raises(ValueError, match="linearly dependent"):
        diagnostics.rotate(np.arange(1.0, 7)[:, None] * [1, 1], "promax")
