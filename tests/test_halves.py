"""float16 and bfloat16 input gives float32 results, to float32's accuracy."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from catalogue import ANY_FACTORS, CALLS, sources
from containers import CONTAINERS, files  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from real_data import patches
from reference import assert_exact, layouts

import pcakit
from pcakit import PCA

pytestmark = ANY_FACTORS
HALVES = [np.float16, ml_dtypes.bfloat16]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", HALVES)
def test_every_method_gives_the_result_of_a_float32_copy(name, dtype):
    X = sources(211, 5).astype(dtype)
    assert_allclose(CALLS[name](X), CALLS[name](X.astype("f")), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("shape", [(2000, 7), (60, 9)])
@pytest.mark.parametrize("solver", ["auto", "krylov"])
def test_real_data_is_exact_in_every_layout(dtype, shape, solver):
    X = (patches(*shape) / 255 + 3).astype(dtype)
    model = PCA(5, svd_solver=solver).fit(X)
    assert_exact(model, X.astype("f"))
    for held in layouts(X).values():
        assert_array_equal(PCA(5, svd_solver=solver).fit(held).components_, model.components_)


@pytest.mark.parametrize("dtype", HALVES)
def test_every_value_is_read_as_it_is(dtype):
    values = np.arange(2**16, dtype="u2").view(dtype)
    with np.errstate(invalid="ignore"):
        X = values[np.abs(values.astype("f")) < 1e30][: 37 * 1500].reshape(-1, 37)
    model = PCA()
    model.components_, model.mean_ = np.eye(37, dtype="f"), np.zeros(37, "f")
    assert_array_equal(model.transform(X), X.astype("f"), strict=True)


@pytest.mark.parametrize(
    "kind",
    [
        *("masked array", "masked Dask", "pandas", "polars", "Arrow", "Dask frame", "HDF5", "zarr"),
        *("AnnData", "FixedSizeList", "polars Array", "Series of vectors"),
    ],
)
def test_every_container_gives_float32(kind, files):  # noqa: F811
    X = sources(80, 4).astype("e")
    held = CONTAINERS[kind](X, files)
    for call in (
        PCA(2).fit_transform,
        pcakit.covariance,
        lambda X: pcakit.fit_rolling(X, 40, 1).components_,
    ):
        found, expected = call(held), call(X.astype("f"))
        assert found.dtype == np.float32
        assert_allclose(np.asarray(found), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(("other", "expected"), [("f", "f"), ("d", "d"), ("u1", "d")])
def test_a_mixed_frame_has_the_type_of_its_widest_column(other, expected):
    X = pd.DataFrame(np.abs(sources(80, 2)) * 9).astype({0: "e", 1: other})
    assert PCA().fit(X).components_.dtype == expected
