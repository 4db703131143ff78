"""Containers give their values and labels as they mean them, and a refusal names the real cause."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import xarray as xr
from catalogue import ANY_FACTORS, ESTIMATORS, sources, use
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_exact
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from pcakit import PCA, PPCA, IncrementalPCA, KernelPCA, Whitener, covariance, diagnostics

pytestmark = ANY_FACTORS
FRAME = pd.DataFrame(sources(60, 3), columns=list("abc"))
LABELLED = {
    "record batch": pa.RecordBatch.from_pandas,
    "dask frame": lambda frame: dd.from_pandas(frame, 2),
    "data array": xr.DataArray,
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("kind", LABELLED)
def test_reordered_labels_are_refused(kind, name):
    hold = LABELLED[kind]
    for fitted_on in (FRAME, hold(FRAME)):
        model = ESTIMATORS[name]().fit(fitted_on)
        assert_allclose(use(model, hold(FRAME)), use(model, FRAME), atol=1e-12)
        with pytest.raises(ValueError, match="order"):
            use(model, hold(FRAME[list("bac")]))


@pytest.mark.parametrize("hold", [pa.table, pa.record_batch])
def test_a_null_in_an_arrow_dictionary_is_a_gap(hold):
    X = sources(60, 3).round()
    X[4, 1] = np.nan
    columns = [pa.array(column, from_pandas=True).dictionary_encode() for column in X.T]
    held = hold(columns, names=list("abc"))
    with pytest.raises(ValueError, match=r"row 4, column 1"):
        PCA().fit(held)
    assert_allclose(PPCA(1).fit(held).loadings_, PPCA(1).fit(X).loadings_)
    with pytest.raises(ValueError, match="sample_weight"):
        covariance(
            FRAME, sample_weight=pa.chunked_array([pa.array([1, None] * 30).dictionary_encode()])
        )


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_duplicate_bool_entries_count_once(form):
    rng = np.random.default_rng(0)
    flags, others = np.ones(400, bool), rng.integers(20, size=400)
    if form == "coo":
        S = sparse.coo_array((flags, (np.arange(400) // 20, others)))
    else:
        S = getattr(sparse, f"{form}_array")((flags, others, np.arange(0, 401, 20)))
    X = S.toarray()
    assert_exact(PCA(3).fit(S), X)
    assert_exact(IncrementalPCA(3).fit(S), X)
    assert_allclose(
        KernelPCA(3, kernel="rbf").fit(S).eigenvalues_,
        KernelPCA(3, kernel="rbf").fit(X).eigenvalues_,
    )


@pytest.mark.parametrize(
    "call", [PCA.transform, diagnostics.spe, diagnostics.hotelling_t2, diagnostics.t2_contributions]
)
def test_a_lazy_result_belongs_to_the_model_as_it_was(call):
    X = sources(60, 4)
    model = PCA(2).fit(X)
    expected, lazy = call(model, X), call(model, da.from_array(X, chunks=(20, 4)))
    model.fit(X[:20] * [1, 5, 2, 9])
    assert_allclose(lazy.compute(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (FRAME.assign(b=np.nan), r"\['b'\] are empty"),
        (FRAME.assign(b=["1.5"] * 59 + ["?"]), r"'b'.*'\?'"),
        (np.array([["1", "2"], ["3", "?"]]), r"'\?' at \[1, 1\]"),
        (np.ones((5, 4, 3)), r"reshape\(len\(X\), -1\)"),
        (np.ones(5), r"reshape\(1, -1\)"),
        (FRAME.to_records(index=False), "record"),
        (pl.from_pandas(FRAME).lazy(), r"collect\(\)"),
        (np.array([[1, 2], [pd.NA, 3], [4, 4]]), "row 1, column 0.*PPCA"),
    ],
)
@pytest.mark.parametrize("call", [PCA().fit, IncrementalPCA().fit, Whitener().fit, covariance])
def test_a_refusal_names_the_cause(call, X, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(X)


def test_a_weighted_pipeline_routes_as_in_scikit_learn():
    X, y, weights = FRAME.to_numpy(), FRAME.c, np.arange(60.0)
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=True)
        plain, asking = PCA(2), PCA(2).set_fit_request(sample_weight=True)
        for pca in (plain, asking):
            make_pipeline(pca, ridge).fit(X, y, sample_weight=weights)
    assert_array_equal(plain.components_, PCA(2).fit(X).components_)
    assert_array_equal(asking.components_, PCA(2).fit(X, sample_weight=weights).components_)


def test_showing_a_wide_whitener_builds_no_square_matrix():
    model = Whitener(ridge=1).fit(np.random.default_rng(0).random((5, 4000)))
    tracemalloc.start()
    shown = [dir(model), repr(model), model._repr_html_()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "components_" in shown[0]
    assert peak < 4000**2


@pytest.mark.parametrize("slices", [True, False])
def test_an_array_like_is_read_by_slices_or_refused(slices):
    class Rows:
        shape, dtype = FRAME.shape, np.dtype(float)

        def __array__(self, dtype=None, copy=None):
            return FRAME.to_numpy()

        def __getitem__(self, at):
            return FRAME.to_numpy()[at if slices else int(at)].tolist()

    if slices:
        assert_allclose(PCA(2).fit_transform(Rows()), PCA(2).fit_transform(FRAME))
    else:
        with pytest.raises(TypeError, match=r"no slice of rows.*numpy.asarray"):
            PCA(2).fit(Rows())


@pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if hasattr(ESTIMATORS[name](), "transform")]
)
@pytest.mark.parametrize(
    "hold", [LABELLED["dask frame"], lambda frame: da.from_array(frame.values, 30)]
)
def test_polars_output_for_dask_input(name, hold):
    expected = ESTIMATORS[name]().fit_transform(FRAME)
    model = ESTIMATORS[name]().set_output(transform="polars")
    found = [model.fit_transform(hold(FRAME))]
    with sklearn.config_context(transform_output="polars"):
        found.append(ESTIMATORS[name]().fit(hold(FRAME)).transform(hold(FRAME)))
    for frame in found:
        assert isinstance(frame, pl.DataFrame)
        assert_allclose(frame.to_numpy(), expected, atol=1e-6)


def test_a_dask_frame_keeps_its_row_labels():
    frame = FRAME.set_axis(FRAME.index + 100)
    model = PCA(2).set_output(transform="pandas")
    assert list(model.fit_transform(dd.from_pandas(frame, 2)).index) == list(frame.index)
