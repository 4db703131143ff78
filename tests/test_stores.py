"""Data that is read where it lives: stores, half precision and the buffers of frames."""

import ctypes
import signal

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import ANY_FACTORS, ESTIMATORS, sources, use
from numpy.testing import assert_allclose, assert_array_equal
from real_data import KINDS, messy, patches
from reference import assert_exact
from scipy import sparse
from threadpoolctl import threadpool_limits

import pcakit
from pcakit import PCA, diagnostics
from pcakit._data.forms import OnDiskArray

pytestmark = ANY_FACTORS


class Logged:
    """A store that notes its reads."""

    def __init__(self, X, chunks=None, hook=lambda rows: None):
        self._X, self.shape, self.dtype, self.chunks = X, X.shape, X.dtype, chunks
        self.reads, self._hook = [], hook

    def __getitem__(self, rows):
        self.reads.append((rows.start, rows.stop))
        self._hook(rows)
        return self._X[rows].copy()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("pcakit._data.forms.BLOCK_BYTES", (1 << 12, 1 << 15))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_real_data_is_exact_and_read_once_by_its_chunks(kind, dtype):
    X = messy(kind, 3000, 4).astype(dtype)
    store = Logged(X, (70, 5))
    model = PCA(3).fit(store)
    assert_exact(model, X)
    starts, ends = np.array(store.reads).T
    assert not (starts % 70).any()
    steep = model.explained_variance_[-1] < 1e-5 * model.explained_variance_[0]
    assert steep or (ends - starts).sum() == len(X) > len(starts) > 9


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_a_netcdf_variable_is_read_once_by_its_chunks(tmp_path, monkeypatch):
    import netCDF4

    X, starts, read = sources(900, 4), [], OnDiskArray.rows
    monkeypatch.setattr(OnDiskArray, "rows", lambda *a: starts.append(a[1]) or read(*a))
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        names = [file.createDimension(f"d{size}", size).name for size in X.shape]
        variable = file.createVariable("X", "d", names, zlib=True, chunksizes=(350, 2))
        variable[:] = X
        assert_exact(PCA(2).fit(variable), X)
    assert starts == [0, 350, 700]


@pytest.mark.parametrize("shape", [(900, 10), (40, 9)])
@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "gram", "full", "krylov"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_route_takes_weights(shape, solver, form):
    X, weights = patches(*shape) // 100 * 1.0, np.arange(shape[0]) // 20 % 3
    model = PCA(3, svd_solver=solver, scale=True).fit(Logged(form(X)), sample_weight=weights)
    assert solver in ("auto", "krylov", model.solver_)
    assert_exact(model, np.repeat(X, weights, axis=0))


CALLS = {name: lambda X, make=make: use(make().fit(X), X) for name, make in ESTIMATORS.items()} | {
    "covariance": pcakit.covariance,
    "mahalanobis": pcakit.mahalanobis,
    "shrunk": lambda X: pcakit.Gaussian(shrinkage="ledoit_wolf").fit(X).score_samples(X),
    "spe": lambda X: diagnostics.spe_contributions(PCA(2).fit(X), X),
    "limits": lambda X: diagnostics.control_limits(PCA(2).fit(X), X),
    "gaps": lambda X: PCA(2, missing="project", missing_values=0.5).fit_transform(X),
    "svd": lambda X: pcakit.linalg.svd(X)[1],
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", ["e", "d"])
def test_every_method_gives_the_result_of_an_array(name, dtype, tmp_path):
    X = sources(500, 4).astype(dtype)
    with h5py.File(tmp_path / "X", "w") as file:
        found = np.asarray(CALLS[name](file.create_dataset("X", data=X, chunks=(9, 2))))
    tolerances = (1e-6, 1e-9) if dtype == "d" else (2e-3, 2e-4)
    assert_allclose(found, np.asarray(CALLS[name](X)), *tolerances, strict=True)


def test_a_bfloat16_tensor_is_read_through_dlpack():
    X = sources(50, 8).astype(ml_dtypes.bfloat16)[3:, ::2]

    class Tensor:
        __dlpack_device__ = X.__dlpack_device__

        def __dlpack__(self):
            capsule, kind = X.view("u2").__dlpack__(), ctypes.PYFUNCTYPE
            pointer_of = kind(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_uint8.from_address(address + 20).value = 4
            return capsule

    assert_array_equal(PCA().fit_transform(Tensor()), PCA().fit_transform(X.astype("f")))


def in_pieces(frame):
    table = pa.Table.from_pandas(frame)
    return pa.concat_tables([table[:7], table[7:7], table[7:300], table[300:]])


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        in_pieces,
        lambda frame: pl.from_arrow(in_pieces(frame), rechunk=False),
        lambda frame: in_pieces(frame).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_a_frame_is_read_by_its_buffers(form, monkeypatch):
    monkeypatch.setattr("pcakit._data.forms.SMALL_FRAME", 1)
    frame = pd.DataFrame(patches(30_000, 4)).rename(columns=str)
    frame = frame.astype({"1": "f", "2": "u1", "30": "d", "40": "i8"})
    frame.loc[29_000, "1"] = np.float32(-999.9)
    given, X = form(frame), frame.to_numpy(float)
    assert isinstance(pcakit._data.source_of(given).core, list)
    assert_exact(PCA(5).fit(given), X)
    X[29_000, 1] = np.nan
    found = PCA(5, missing="mean", missing_values=-999.9).fit_transform(given)
    assert_allclose(found, PCA(5, missing="mean").fit_transform(X), atol=1e-8)
    with pytest.raises(ValueError, match=r"row 29000, column 1 \('1'\)"):
        PCA(missing_values=-999.9).fit(given)


@pytest.mark.parametrize("fills", [[0, 0, 0], [0, 2, -1], [np.nan, 0, 1]])
def test_a_sparse_frame_honours_its_fill_values(fills):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((200, 3)) < 0.6, fills, rng.integers(4, size=(200, 3))).astype(float)
    frame = pd.DataFrame({j: pd.arrays.SparseArray(X[:, j], fill_value=fills[j]) for j in range(3)})
    for model in (PCA(2, missing="mean"), pcakit.PPCA(1)):
        assert_allclose(model.fit_transform(frame), model.fit_transform(X), atol=1e-9)


def failing(rows):
    if rows.stop > 700:
        raise OSError("the disk is gone")


def test_bad_stores_are_named_and_leave_the_model(tmp_path):
    X = sources(1000, 4)
    model, late = PCA(2).fit(X), np.where(np.arange(1000)[:, None] == 937, np.nan, X)
    before = model.transform(X)
    with h5py.File(tmp_path / "X", "w") as file:
        closed = file.create_dataset("X", data=X)
    cube, text = Logged(X.reshape(10, 100, 4)), Logged(X.astype(str))
    for store, kind, message in [
        (closed, ValueError, "closed"),
        (Logged(X, hook=failing), OSError, r"disk is gone\nReading rows 640 to 767"),
        (cube, ValueError, "3D"),
        (text, ValueError, "text"),
        (Logged(late), ValueError, "NaN at row 937, column 0"),
    ]:
        for call in (model.fit, model.transform, pcakit.IncrementalPCA().fit):
            with pytest.raises(kind, match=message):
                call(store)
    assert cube.reads == text.reads == []
    assert_array_equal(model.transform(X), before)


def test_ctrl_c_stops_the_reading():
    def interrupt(rows):
        if rows.start > 1000:
            signal.raise_signal(signal.SIGINT)

    store = Logged(sources(9000, 4), hook=interrupt)
    # A shell starts a background job with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            PCA().fit(store)
    finally:
        signal.signal(signal.SIGINT, before)
    assert store.reads[-1][0] < 1300


def test_the_bits_ignore_the_thread_count_and_progress_shows(capsys):
    store, found = Logged(patches(9000, 5), (3000, 9)), []
    for threads in (1, 3):
        with threadpool_limits(threads, "pcakit"):
            found.append(PCA(5, verbose=True).fit_transform(store))
    assert_array_equal(*found)
    assert "PCA: reading: 100%" in capsys.readouterr().err
