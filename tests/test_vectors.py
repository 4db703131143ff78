"""Columns of vectors, tensors and backed CSC matrices are read as they are stored."""

import tracemalloc

import containers
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from catalogue import sources
from containers import files, fixed_size_list  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pcakit import PCA, PPCA, covariance
from pcakit._data import source_of

X = sources(40, 3).astype("f")
LISTS = {
    "Arrow": pa.array,
    "Arrow in chunks": lambda rows: pa.chunked_array([pa.array(rows)[:3], pa.array(rows)[3:]]),
    "polars": pl.Series,
    "pandas": pd.Series,
    "pandas on Arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "objects": lambda rows: pd.Series(rows).to_numpy(),
    "list": list,
}


@pytest.mark.parametrize(
    "hold",
    [
        lambda column: column,
        lambda column: pa.chunked_array([column]),
        lambda column: pa.LargeListArray.from_arrays(np.arange(0, 121, 3), column.values),
        lambda column: pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.float32(), [3]), column
        ),
        lambda column: pd.Series(pd.arrays.ArrowExtensionArray(column)).iloc,
        pl.from_arrow,
        lambda column: pl.from_arrow(
            pa.LargeListArray.from_arrays(np.arange(0, 121, 3), column.values)
        ),
    ],
)
def test_one_buffer_is_read_in_place(hold):
    column = hold(fixed_size_list(X))[5:]
    assert np.shares_memory(source_of(column).core, X)
    assert_array_equal(PCA().fit_transform(column), PCA().fit_transform(X[5:]), strict=True)


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("row", [0, 17])
def test_a_vector_of_the_wrong_length_is_named(kind, row):
    rows = X.tolist()
    rows[row] = rows[row][:2]
    with pytest.raises(ValueError, match=f"row {row} has 2 values, and other rows have 3"):
        PCA().fit(LISTS[kind](rows))


@pytest.mark.parametrize("kind", [*LISTS, "FixedSizeList", "polars Array"])
def test_null_vectors_and_entries_are_missing_values(kind):
    rows, expected = X.tolist(), X.astype(float)
    rows[4], rows[9][1], expected[4], expected[9, 1] = None, None, np.nan, np.nan
    fixed = {
        "FixedSizeList": lambda rows: pa.array(rows, pa.list_(pa.float64(), 3)),
        "polars Array": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float64, 3)),
    }
    column, model = (LISTS | fixed)[kind](rows), PPCA(1).fit(X)
    assert_allclose(model.impute(column), model.impute(expected))
    with pytest.raises(ValueError, match="NaN at row 4, column 0"):
        covariance(column)


def test_a_tensor_that_requires_grad_is_detached():
    class Tensor:
        """PyTorch refuses to export such a tensor."""

        requires_grad, shape = True, X.shape

        def __array__(self, dtype=None, copy=None):
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")

        def detach(self):
            return X

    assert_array_equal(PCA().fit_transform(Tensor()), PCA().fit_transform(X))


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (np.ones((2, 5, 7)), r"X.reshape\(-1, 7\).*activations"),
        (xr.DataArray(np.ones((2, 5, 7)), dims=["time", "y", "x"]), r"xarray.EOF.*dim='time'"),
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "'town'.*FAMD"),
        (pd.DataFrame({"a": [1, 2], "town": pd.Categorical(["x", "y"])}), "'town'.*FAMD"),
        (pl.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "'town'.*FAMD"),
        (pa.table({"id": range(40), "vector": fixed_size_list(X)}), r"alone: X\['vector'\]"),
    ],
)
def test_a_refusal_gives_advice(given, advice):
    with pytest.raises(ValueError, match=advice):
        PCA().fit(given)


def test_a_backed_csc_matrix_is_never_loaded_whole(files, monkeypatch):  # noqa: F811
    monkeypatch.setattr("pcakit._data.forms.BLOCK_BYTES", (1 << 17, 1 << 18))
    monkeypatch.setattr("pcakit._data.adapters.anndata._PIECE", 1 << 13)
    rng = np.random.default_rng(0)
    dense = rng.poisson(np.linspace(0, 1.5, 20_000)[:, None] * rng.random(60)).astype(float)
    data = containers.backed(dense, files, sparse.csc_matrix)
    PCA(3).fit(data[:100])
    tracemalloc.start()
    model = PCA(3).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * np.count_nonzero(dense) / 3
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(dense.T))[:-4:-1])
    rows, columns = rng.permutation(20_000)[:3000], rng.random(60) < 0.5
    assert_allclose(covariance(data[rows, columns]), np.cov(dense[rows][:, columns].T), atol=1e-13)
