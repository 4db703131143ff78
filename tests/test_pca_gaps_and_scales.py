"""PCA's `missing`, `missing_values` and `scale`, against NumPy on filled and divided copies."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from reference import assert_exact, table
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import pcakit
from pcakit import PCA, diagnostics


def with_gaps(X, share=0.2):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X).astype(X.dtype)


def filled(X, weights=None):
    means = np.ma.average(np.ma.masked_invalid(X.astype(float)), axis=0, weights=weights)
    return np.where(np.isnan(X), means.filled(0), X).astype(X.dtype)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]
)
@pytest.mark.parametrize(
    ("shape", "solver"),
    [((3000, 5), "auto"), ((60, 9), "auto"), ((700, 12), "krylov"), ((90, 3), "full")],
)
def test_mean_is_the_fit_of_a_filled_copy(dtype, form, shape, solver):
    X = with_gaps((patches(*shape) // 64 / 7).astype(dtype))
    model = PCA(4, missing="mean", svd_solver=solver).fit(form(X))
    assert solver in ("auto", model.solver_)
    assert_exact(model, filled(X))
    scores = model.transform(form(X))
    assert_allclose(
        scores, model.transform(filled(X)), atol=1e-4 if dtype == "f" else 1e-11, strict=True
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("center", [True, False])
def test_weights_count_in_the_observed_means(form, center):
    X, weights = with_gaps(table(200, 6).clip(0)), np.arange(200) % 3
    model = PCA(3, missing="mean", center=center).fit(form(X), sample_weight=weights)
    plain = PCA(3, center=center).fit(filled(X, weights), sample_weight=weights)
    assert_allclose(model.transform(X), plain.transform(filled(X, weights)), atol=1e-10)


@pytest.mark.parametrize(
    ("dtype", "marker"), [("i1", -1), ("u1", 255), ("e", -999.9), ("f", -999.9), ("d", np.inf)]
)
def test_a_marker_is_compared_in_the_dtype(dtype, marker):
    X = with_gaps(patches(80, 2) // 4 * 1.0)
    marked = np.nan_to_num(X, nan=marker).astype(dtype)
    model = PCA(3, missing="mean", missing_values=marker).fit(marked)
    assert_allclose(model.transform(marked), PCA(3).fit_transform(filled(X)), atol=2e-3)
    row, column = np.argwhere(np.isnan(X))[0]
    for call in (PCA(missing_values=marker).fit, model.set_params(missing="error").transform):
        with pytest.raises(ValueError, match=f"missing value .* row {row}, column {column}"):
            call(marked)


def test_a_marker_that_the_dtype_cannot_hold_matches_nothing():
    X = patches(300, 2).astype("u1")
    assert (X == 255).any()
    assert_exact(PCA(2, missing_values=-1).fit(X), X)


@pytest.mark.parametrize("missing", ["mean", "project"])
@pytest.mark.parametrize("shape", [(60, 8), (7, 12)])
def test_an_empty_column_changes_nothing_else(missing, shape):
    X = with_gaps(table(*shape), 0.05)
    X[:, 3] = 5
    wider = np.insert(X, [0, 5], np.nan, axis=1)
    kept = ~np.isnan(wider).all(axis=0)
    every = PCA(missing=missing, scale=True).fit(wider)
    assert every.n_components_ == min(shape)
    assert not every.components_[:, ~kept].any()
    assert_allclose(every.components_ @ every.components_.T, np.eye(min(shape)), atol=1e-12)
    model, narrow = (PCA(3, missing=missing, scale=True).fit(rows) for rows in (wider, X))
    assert np.isnan(model.mean_[~kept]).all()
    assert (model.scale_[~kept] == 1).all()
    assert_allclose(model.truncate(2).noise_variance_, narrow.truncate(2).noise_variance_)
    later = np.where(kept, wider, 1e6)
    for call in (PCA.transform, PCA.score_samples, diagnostics.spe, diagnostics.hotelling_t2):
        assert_allclose(call(model, later), call(narrow, X), atol=1e-9)
    assert_allclose(diagnostics.control_limits(model, wider), diagnostics.control_limits(narrow, X))
    assert_allclose(model.get_covariance()[kept][:, kept], narrow.get_covariance(), atol=1e-12)
    for count in (2, 9):
        assert (np.isnan(model.inverse_transform(np.ones((count, 3)))) != kept).all()
    with pytest.raises(ValueError, match="n_components"):
        PCA(shape[1] + 1, missing=missing).fit(wider)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
@pytest.mark.parametrize("kind", ["pareto", "binomial", "given"])
def test_each_scale_is_the_fit_of_a_divided_copy(form, shape, kind):
    X = np.random.default_rng(0).binomial(2, np.linspace(0.1, 0.9, shape[1]), shape).astype("i1")
    X[:, 4] = 1
    given, p = np.logspace(-3, 3, shape[1]), X.mean(axis=0) / 2
    divisors = {"pareto": X.std(axis=0, ddof=1) ** 0.5, "binomial": (2 * p * (1 - p)) ** 0.5}
    divisors = np.where(X.std(axis=0) > 0, divisors[kind], 1) if kind in divisors else given
    model = PCA(4, scale=given if kind == "given" else kind).fit(form(X))
    assert_allclose(model.scale_, divisors)
    assert_allclose(model.transform(X), PCA(4).fit_transform(X / divisors), atol=1e-8)
    assert diagnostics.control_limits(model, X).spe > 0


def test_bad_divisors_and_genotypes_are_named():
    frame = pd.DataFrame(table(30, 3), columns=list("abc"))
    divisors = pd.Series([3.0, 1, 2], list("cab"))
    assert_array_equal(PCA(scale=divisors).fit(frame).scale_, [1, 2, 3])
    for scale, message in [
        (divisors * [1, 1, 0], "0.0 for column 'b'"),
        ([1, np.nan, 1], "nan for column 'b'"),
        ([1, 2], "2 divisors for 3 columns"),
        (divisors.rename({"a": "z"}), "labelled"),
        ("unit", "'scale' parameter"),
    ]:
        with pytest.raises(ValueError, match=message):
            PCA(scale=scale).fit(frame)
    genotypes = np.ones((40, 5), "i1")
    genotypes[2, 2], genotypes[31, 1] = -1, 3
    with pytest.raises(ValueError, match=r"-1 at row 2, column 2.*\[0, 2\]"):
        PCA(scale="binomial").fit(genotypes)
    with pytest.raises(ValueError, match="3 at row 31, column 1"):
        PCA(scale="binomial", missing="mean", missing_values=-1).fit(genotypes)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "pareto", "missing": "project"},
        {"scale": pd.Series([3.0, 1, 2, 4], list("cabd")), "missing": "mean", "center": False},
        {"scale": [1, 2, 3, 4], "missing": "mean", "missing_values": np.int8(-1)},
    ],
)
def test_options_survive_storing_and_cloning(options):
    X = pd.DataFrame(with_gaps(table(40, 4)), columns=list("abcd")).assign(d=np.nan)
    model, file = PCA(2, **options).fit(X), io.BytesIO()
    model.save(file)
    loaded = pcakit.load(io.BytesIO(file.getvalue()))
    for copy in (
        loaded,
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(X),
        clone(loaded).fit(X),
    ):
        assert_array_equal(copy.transform(X), model.transform(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("missing", ["mean", "project"])
def test_scikit_learns_checks(missing):
    check_estimator(PCA(2, missing=missing, scale="pareto"))


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f2", ">f4"])
@pytest.mark.parametrize("kind", ["array", "pandas", "polars", "dask"])
def test_a_marker_is_compared_in_each_columns_own_dtype(dtype, kind):
    a, b = np.array([1, 2, -999.9, 4], dtype), np.array([1.0, 3, 2, 5])
    frame = pd.DataFrame({"a": a.astype(dtype[-2:]), "b": b})
    X = {
        "array": lambda: np.c_[a, b].astype(dtype),
        "pandas": lambda: frame,
        "polars": lambda: pl.from_pandas(frame),
        "dask": lambda: dd.from_pandas(frame, 2),
    }[kind]()
    model = PCA(1, missing="mean", missing_values=-999.9).fit(X)
    assert model.mean_[0] == pytest.approx(7 / 3)
    assert abs(model.transform(X)).max() < 5
    with pytest.raises(ValueError, match="at row 2"):
        PCA(1, missing_values=-999.9).fit(X)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
def test_sparse_rows_with_nan_are_projected(kind):
    X = with_gaps(table(30, 5))
    model = PCA(2, missing="project").fit(X)
    assert_allclose(model.transform(kind(X)), model.transform(X))
    assert_allclose(diagnostics.spe(model, kind(X)), diagnostics.spe(model, X), atol=1e-12)


def test_labelled_divisors_are_never_used_by_position():
    X = xr.DataArray(table(30, 3), dims=["t", "x"], coords={"t": range(30), "x": [10, 11, 12]})
    assert_allclose(PCA(scale=X.std("t")[::-1]).fit(X).scale_, X.std("t"))
    with pytest.raises(ValueError, match="scale is labelled"):
        PCA(scale=pd.Series([1, 2, 3], [12, 11, 99])).fit(X)
    with pytest.raises(ValueError, match="another order"):
        PCA().fit(X, sample_weight=pd.Series(np.arange(30.0))[::-1])


def test_an_uncentred_fit_that_kept_no_means_fills_nothing():
    model = PCA(2, center=False).fit(table(30, 3) + 10).set_params(missing="mean")
    with pytest.raises(ValueError, match="fit again"):
        model.transform([[np.nan, 10, 10]])
