"""PLSRegression, PLSSVD and CCA against scikit-learn, least squares and R."""

import copy
import io
import json
import pickle
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from containers import CONTAINERS, Sliced, files  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from paired import canonical_correlations, predictions, related, steep
from reference import SHARED
from scipy import sparse
from sklearn import cross_decomposition as theirs
from sklearn.base import clone
from sklearn.cross_decomposition.tests import test_pls
from sklearn.utils.estimator_checks import check_estimator

import pcakit
from pcakit import CCA, PLSSVD, PCRegressionCV, PLSRegression, PLSRegressionCV, diagnostics, plot

ALL = [PLSRegression, PLSSVD, CCA, PLSRegressionCV, PCRegressionCV]
X, Y = related(80, 6, 3)


def assert_close(found, expected, tolerance):
    expected = np.asarray(expected, float)
    assert_allclose(np.asarray(found), expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("cls", "shape"),
    [(cls, (60, 7, 4)) for cls in ALL[:3]]
    + [(cls, shape) for cls in ALL[:2] for shape in [(20, 50, 3), (20, 6, 30), (30, 9000, 40)]],
)
def test_every_attribute_is_scikit_learns_at_convergence(cls, shape, scale):
    X, y = related(*shape)
    tight = {} if cls is PLSSVD else {"tol": 1e-26, "max_iter": 3000}
    expected = getattr(theirs, cls.__name__)(3, scale=scale, **tight).fit(X, y)
    model = cls(3, scale=scale).fit(X, y)
    for name in (name for name in vars(expected) if name[-1] == "_" and name != "n_iter_"):
        assert_close(getattr(model, name), getattr(expected, name), 1e-8)
    scores = expected.transform(X, y)
    pairs = [(model.transform(X, y), scores), ([model.projection().transform(X)], scores[:1])]
    if cls is not PLSSVD:
        pairs.append((model.inverse_transform(*scores), expected.inverse_transform(*scores)))
        pairs.append(
            ([model.predict(X), model.score(X, y)], [expected.predict(X), expected.score(X, y)])
        )
    for ours, reference in pairs:
        for found, wanted in zip(ours, reference, strict=True):
            assert_close(found, wanted, 1e-8)
    assert_close(model.x_variance_, scores[0].var(axis=0, ddof=1), 1e-8)


def scikit_learns_tests():
    """Each of its tests with each set of arguments. `test_copy` expects the input to be written to,
    and the sanity checks hold weights from an iteration that stopped 2e-6 short."""
    for name, test in vars(test_pls).items():
        if (
            not name.startswith("test_")
            or name == "test_copy"
            or "canonical" in name
            or "sanity" in name
        ):
            continue
        cases = [
            {"global_random_seed": 42} if "global_random_seed" in test.__code__.co_varnames else {}
        ]
        for mark in getattr(test, "pytestmark", ()):
            names, values = [part.strip() for part in mark.args[0].split(",")], mark.args[1]
            values = [value if names[1:] else [value] for value in values]
            cases = [case | dict(zip(names, row, strict=True)) for case in cases for row in values]
        yield pytest.param(test, cases, id=name)


@pytest.mark.filterwarnings("ignore:The rows are so few", "ignore:The columns .* constant")
@pytest.mark.parametrize(("test", "cases"), list(scikit_learns_tests()))
def test_scikit_learns_own_tests_pass(test, cases, monkeypatch):
    ours = {getattr(theirs, cls.__name__): cls for cls in ALL[:3]}
    for cls in ours.values():
        monkeypatch.setattr(test_pls, cls.__name__, cls)
    assert cases
    for case in cases:
        test(**{k: ours.get(v, v) if isinstance(v, type) else v for k, v in case.items()})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", ALL)
def test_check_estimator(cls):
    check_estimator(cls(1) if cls in ALL[:3] else cls())


@pytest.mark.parametrize("shape", [(300, 12), (13, 40), (13, 21_000)])
@pytest.mark.parametrize("condition", [10, 1e6, 1e10])
@pytest.mark.parametrize("noise", [0, 1])
def test_every_component_gives_least_squares_on_a_steep_spectrum(shape, condition, noise):
    X, left, right = steep(*shape, condition)
    rng = np.random.default_rng(1)
    y = X @ (slopes := right.sum(axis=1)) + noise * rng.standard_normal(len(X))
    model = PLSRegression(left.shape[1], scale=False).fit(X, y)
    assert_close(model.predict(X), left @ (left.T @ y) + y.mean(), 1e-14 * condition)
    if not noise:
        assert_close(model.coef_[0], slopes, 1e-13 * condition)


@pytest.mark.parametrize("condition", [1e3, 1e7])
def test_each_count_is_accurate_on_a_steep_spectrum(condition):
    X, left, _ = steep(400, 20, condition)
    y = left @ np.random.default_rng(1).standard_normal((20, 2))
    expected = predictions(X, y, X, 20, False)
    for count in (3, 10, 17):
        assert_close(PLSRegression(count, scale=False).fit(X, y).predict(X), expected[count], 1e-8)
    y += 0.01 * np.random.default_rng(2).standard_normal(y.shape)
    assert_close(CCA().fit(X, y).correlations_, canonical_correlations(X, y), 1e-9)


@pytest.mark.parametrize("cls", ALL)
@pytest.mark.parametrize("shape", [(80, 6, 3), (20, 30, 3)])
@pytest.mark.parametrize("scale", [True, False])
def test_no_mean_and_no_unit_changes_the_fit(cls, shape, scale):
    X, y = (np.round(Z * 64) / 64 for Z in related(*shape))
    model = cls(scale=scale, **({"ridge": 0.1} if cls is CCA and shape[1] > 20 else {}))
    expected = clone(model).fit(X, y)
    assert_close(model.fit(X + 1e8, y - 1e8).transform(X + 1e8), expected.transform(X), 1e-11)
    stamps = (X * 64).astype(int) + 2**62
    assert_close(
        model.fit(stamps, y).transform(stamps), clone(model).fit(X * 64, y).transform(X * 64), 1e-11
    )
    for unit in (1e-170, 1e160) if scale or not getattr(model, "ridge", 0) else ():
        model.fit(X * unit, y * unit)
        assert_close(
            model.transform(X * unit) / (1 if scale else unit), expected.transform(X), 1e-11
        )
        if cls is not PLSSVD:
            assert_close(model.predict(X * unit) / unit, expected.predict(X), 1e-11)


def test_canonical_correlations_depend_on_no_unit_and_no_dependent_column():
    expected, units = canonical_correlations(X, Y), 10.0 ** np.arange(-90, 90, 30)
    for table in (X * units, np.c_[X, X[:, :2] @ [1, 2], np.full(80, 1e20), X[:, 0]]):
        for scale in (True, False):
            model = CCA(3, scale=scale).fit(table, Y)
            assert_close(model.correlations_, expected, 1e-12)
            t, u = (Z / np.abs(Z).max(axis=0) for Z in model.transform(table, Y))
            assert_close(np.corrcoef(t.T, u.T)[:3, 3:], np.diag(expected), 1e-10)


@pytest.mark.parametrize("shape", [(50, 6, 4), (20, 40, 30), (12, 30_000, 5)])
def test_a_ridge_is_added_to_both_covariances(shape):
    X, y = related(*shape)
    bases = []
    for Z in (X, y):
        left, values, _ = np.linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
        bases.append(left * values / np.sqrt(values**2 + 3.0 * (len(X) - 1)))
    expected = np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)[:3]
    assert_close(CCA(3, ridge=3.0, scale=False).fit(X, y).correlations_, expected, 1e-10)


@pytest.mark.parametrize("cls", ALL[:3])
@pytest.mark.parametrize("shape", [(200, 8), (30, 60), (30, 10_000)])
@pytest.mark.parametrize(("dtype", "mean"), [("d", 0), ("d", 1e8), ("f", 3)])
def test_components_past_the_rank_are_null(cls, shape, dtype, mean):
    rng = np.random.default_rng(0)
    factors, y = rng.standard_normal((shape[0], 3)), rng.standard_normal((shape[0], 5))
    X = (factors @ rng.standard_normal((3, shape[1])) + mean).astype(dtype)
    model = cls(5).fit(X, y)
    assert model.rank_ == 3
    assert not model.transform(X + 1)[:, 3:].any()
    assert "(null)" in repr(model.summary())
    if cls is PLSRegression:
        centred = factors - factors.mean(axis=0)
        assert_close(model.predict(X), centred @ np.linalg.lstsq(centred, y)[0] + y.mean(0), 1e-5)


def test_components_after_least_squares_is_reached_reconstruct_the_table():
    table = np.random.default_rng(0).standard_normal((2000, 31))
    X, y = table[:, 1:], table[:, :2].sum(axis=1)
    model = PLSRegression(30).fit(X, y)
    assert_close(model.inverse_transform(model.transform(X)), X, 1e-12)
    assert_close(model.coef_[0], np.linalg.lstsq(X - X.mean(axis=0), y)[0], 1e-12)


def test_importances_follow_their_formula():
    model, reference = PLSRegression(3).fit(X, Y), theirs.PLSRegression(3, tol=1e-26).fit(X, Y)
    explained = (reference.x_scores_**2).sum(axis=0) * (reference.y_loadings_**2).sum(axis=0)
    assert_close(model.vip_**2, 6 * reference.x_weights_**2 @ explained / explained.sum(), 1e-9)
    assert_close(model.y_variance_ratio_, explained / (79 * 3), 1e-9)


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize("kind", CONTAINERS)
def test_either_table_can_be_any_container(kind, files):  # noqa: F811
    hold = lambda Z: CONTAINERS[kind](Z, files)  # noqa: E731
    wide = X[:12].T @ X[:12] @ X[:14].T
    cases = [
        (PLSRegression(), X, Y),
        (PLSRegressionCV(2, cv=2), X, Y),
        (PLSSVD(), X[:12, :6] @ wide, Y[:12]),
    ]
    for model, left, right in cases:
        expected, held = (
            clone(model).fit(left, right).transform(left, right),
            (hold(left), hold(right)),
        )
        for tables in [held, (held[0], right), (left, held[1])][: 3 if model is cases[0][0] else 1]:
            for found, wanted in zip(model.fit(*tables).transform(*tables), expected, strict=True):
                assert_close(found, wanted, 1e-9)


@pytest.mark.parametrize("hold", [sparse.csr_array, sparse.csc_array, Sliced, da.from_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [("d", 1e-9), ("f", 1e-5)])
def test_wide_containers_are_fitted_by_passes(hold, dtype, tolerance):
    X, y = related(24, 12_000, 2)
    X = np.where(X > 2, X, 0).astype(dtype)
    model = PLSRegression(4).fit(hold(X), y)
    assert_close(model.predict(X), predictions(X, y, X, 4, True)[4], tolerance)
    assert model.transform(X).dtype == dtype


def test_two_wide_tables_form_no_matrix_of_columns_by_columns():
    X, y = related(10, 200_000, 2)[0], related(10, 150_000, 2, seed=1)[0]
    left, right = (Z - Z.mean(axis=0) for Z in (X, y))
    expected = np.sqrt(np.sort(np.linalg.eigvals(left @ left.T @ (right @ right.T)).real)[::-1][:2])
    assert_close(PLSSVD(scale=False).fit(X, y).covariances_, expected / 9, 1e-10)
    assert_close(PLSRegression(9).fit(X, y).predict(X), y, 1e-10)
    assert CCA(ridge=1e5).fit(X, y).predict(X).shape == y.shape


def test_coefficients_that_outweigh_the_tables_are_made_when_read():
    X, y = related(8, 1100, 1000)
    model = PLSRegression().fit(X, y)
    assert "coef_" not in vars(model)
    assert_close(model.predict(X), (X - X.mean(axis=0)) @ model.coef_.T + model.intercept_, 1e-12)


def test_vectors_of_targets_can_lie_anywhere():
    expected, y = PLSRegression().fit(X, Y[:, 0]).predict(X), Y[:, 0]
    for held in (y.tolist(), pd.Series(y), Sliced(y), da.from_array(y, 30)):
        assert_close(PLSRegression().fit(X, held).predict(X), expected, 1e-12)


@pytest.mark.parametrize("cls", ALL)
def test_bad_input_is_named_and_changes_nothing(cls):
    model, frame = cls().fit(X, Y), pd.DataFrame(Y, columns=list("abc"))
    before = model.transform(X)
    gap = frame.mask(frame == Y[41, 1])
    for left, right, message in [
        (X, Y[:79], "X has 80 rows and y has 79"),
        (X, None, "the target y is None"),
        (X, gap, "y contains NaN at row 41, column 'b'"),
        (np.tile(X, 20), gap, "y contains NaN at row 41, column 'b'"),
        (da.from_array(X, 30), gap, "y contains NaN at row 41, column 'b'"),
        (gap, Y, r"NaN at row 41, column 1 \('b'\)"),
        (Sliced(gap.to_numpy()), Sliced(Y), "NaN at row 41, column 1"),
        (pd.DataFrame(X), frame[::-1], "y has the index of the data in another order"),
        (X[:1], Y[:1], "1 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(left, right)
    assert_array_equal(model.transform(X), before)
    with pytest.raises(ValueError, match="feature names should match"):
        model.fit(X, frame).transform(X, frame[list("bac")])
    with pytest.warns(UserWarning, match="target y is constant"):
        assert not cls().fit(X, np.full((80, 2), 0.1)).transform(X).any()
    with pytest.warns(UserWarning, match=r"columns \['b'\] of y are constant"):
        cls().fit(X, frame.assign(b=1))


@pytest.mark.parametrize("shape", [(20, 50, 3), (20, 19, 2), (20, 12, 10), (4, 4, 2)])
def test_correlations_that_would_be_1_are_refused(shape):
    with pytest.raises(ValueError, match=r"too few .* ridge"):
        CCA().fit(*related(*shape))


@pytest.mark.parametrize("cls", ALL)
def test_a_saved_model_is_whole_and_holds_no_training_row(cls):
    model, file = cls().fit(pd.DataFrame(X).add_prefix("x"), Y), io.BytesIO()
    model.save(file)
    loaded = pcakit.load(io.BytesIO(file.getvalue()))
    assert all(80 not in array.shape for array in np.load(io.BytesIO(file.getvalue())).values())
    for other in (loaded, pickle.loads(pickle.dumps(model))):
        with warnings.catch_warnings(action="ignore"):
            assert_array_equal(other.transform(X, Y), model.transform(X, Y))
        assert repr(other.summary()) == repr(model.summary())
    assert not hasattr(loaded, "x_scores_")


def test_the_public_attributes_are_the_model():
    model = PLSRegression().fit(X, Y)
    scores, predicted = model.transform(X), model.predict(X)
    model.x_rotations_[:, 0] *= 2
    model.coef_ *= 3
    model.intercept_ = model.intercept_ + 1
    assert_close(model.transform(X), scores * [2, 1], 1e-14)
    assert_close(model.predict(X), 3 * (predicted - Y.mean(axis=0)) + Y.mean(axis=0) + 1, 1e-14)


def test_a_large_fit_computes_its_scores_when_they_are_read():
    X, y = related(70_000, 3, 2)
    model, changed = PLSRegression().fit(X, y), PLSRegression().fit(other := X.copy(), y)
    assert len(pickle.dumps(model)) < 10_000
    assert b"pcakit._" not in pickle.dumps(model)
    assert not hasattr(copy.deepcopy(model), "x_scores_")
    assert_close(model.y_scores_, theirs.PLSRegression(tol=1e-26).fit(X, y).y_scores_, 1e-8)
    other *= 2
    with pytest.raises(AttributeError, match="changed since the fit"):
        _ = changed.x_scores_


def test_the_statistics_follow_their_formulas():
    model = PLSRegression().fit(X, Y)
    scores = model.transform(X)
    residuals = (X - model.inverse_transform(scores)) / model.scale_
    t2 = (scores**2 / scores.var(axis=0, ddof=1)).sum(axis=1)
    assert_close(diagnostics.hotelling_t2(model, X), t2, 1e-12)
    assert_close(diagnostics.t2_contributions(model, X).sum(axis=1), t2, 1e-12)
    assert_close(diagnostics.spe_contributions(model, X), residuals**2, 1e-12)
    assert_close(diagnostics.spe(model, X), (residuals**2).sum(axis=1), 1e-12)


@pytest.mark.parametrize(
    ("cls", "n", "d"),
    [(PLSRegression, 300, 10), (PLSRegression, 60, 200), (PLSRegressionCV, 100, 40)],
)
def test_limits_keep_their_rate_on_new_rows(cls, n, d):
    rates = []
    for seed in range(10):
        X, y = related(n + 1000, d, 1, seed)
        model = cls(3).fit(X[:n], y[:n])
        limits = diagnostics.control_limits(model, X[:n], alpha=0.05)
        found = diagnostics.hotelling_t2(model, X[n:]), diagnostics.spe(model, X[n:])
        rates.append([np.mean(values > limit) for values, limit in zip(found, limits, strict=True)])
    assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.025)


def test_a_loaded_model_needs_its_targets_for_limits(tmp_path):
    model = PLSRegression().fit(X, Y)
    model.save(tmp_path / "model")
    loaded = pcakit.load(tmp_path / "model")
    with pytest.raises(ValueError, match="Pass them to control_limits as y"):
        diagnostics.control_limits(loaded, X)
    assert diagnostics.control_limits(loaded, X, y=Y) == diagnostics.control_limits(model, X)


@pytest.mark.skipif(not SHARED.exists(), reason="R's results are not here")
def test_canonical_correlations_and_coefficients_are_those_of_r():
    table = pd.read_csv(SHARED / "lifecyclesavings.csv")
    r = json.loads((SHARED / "lifecyclesavings.expected.json").read_text())
    model = CCA(scale=False).fit(table[r["xcoef"]["rows"]], table[r["ycoef"]["rows"]])
    assert_close(model.correlations_, r["cor"], 1e-13)
    assert_close(
        abs(model.x_rotations_) / np.sqrt(49 * model.x_variance_),
        np.abs(r["xcoef"]["values"]),
        1e-12,
    )


@pytest.mark.parametrize("d", [7, 8, 21])
@pytest.mark.parametrize("trait", ["plain", "rare", "tiny and rare", "zeros", "spike"])
def test_columns_that_a_sample_of_rows_misjudges_are_measured(d, trait):
    X, y = related(700, d, 3)
    if trait != "plain":
        for Z in (X, y):
            Z[:, 1] *= trait == "spike"
            Z[[101, 433], 1] = {"tiny and rare": 1e-200, "spike": 1e200, "zeros": 0}.get(trait, 1)
    expected = predictions(X, y, X, 3, True)[3]
    for table in (X, np.asfortranarray(X)):
        with warnings.catch_warnings(action="ignore"):
            model = PLSRegression(3).fit(table, y)
        assert_close(model.predict(X)[:, ::2], expected[:, ::2], 1e-11)


def test_the_plots_show_the_model(drawing):
    model = PLSRegressionCV(4).fit(X, Y)
    assert_array_equal(plot.cv_error(model).lines[0].get_ydata(), model.cv_rmse_)
    ax = plot.scores(model, X)
    assert_close(ax.collections[0].get_offsets(), model.transform(X)[:, :2], 1e-12)
    assert ax.get_xlabel().startswith("LV1")
    for ax in (
        plot.loadings(model),
        plot.biplot(model, X),
        plot.scree(model),
        plot.control_chart(model, X, limits=diagnostics.control_limits(model, X)),
    ):
        assert np.ravel(ax)[0].has_data()


def test_patched_scikit_learn_fits_with_pcakit():
    expected = theirs.PLSRegression(tol=1e-26).fit(X, Y).predict(X.astype("f"))
    pcakit.patch_sklearn()
    try:
        model = theirs.PLSRegression().fit(X, Y)
    finally:
        pcakit.unpatch_sklearn()
    assert isinstance(model, PLSRegression)
    assert_close(model.predict(X.astype("f")), expected, 1e-6)
    assert model.transform(X.astype("f")).dtype == float
