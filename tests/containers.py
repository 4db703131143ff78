"""Every kind of container that a table can come in. Each takes a table and a scratch folder."""

import itertools

import anndata
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from scipy import sparse

#: What lies under a mask.
FILL = -999
_numbers = itertools.count()


class Files:
    """Names new files, and closes those that were opened."""

    def __init__(self, folder):
        self.folder, self.opened = folder, []

    def path(self, suffix):
        return self.folder / f"{next(_numbers)}.{suffix}"

    def keep(self, file):
        self.opened.append(file)
        return file


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    held = Files(tmp_path_factory.mktemp("containers"))
    yield held
    for file in held.opened:
        file.close()


def masked(X):
    X = np.ma.masked_invalid(X)
    return np.ma.masked_array(X.filled(FILL), X.mask)


def frame(X):
    return pd.DataFrame(X, [f"r{i}" for i in range(len(X))], [f"c{j}" for j in range(X.shape[1])])


def netcdf(X, files):
    import netCDF4

    file = files.keep(netCDF4.Dataset(files.path("nc"), "w"))
    dimensions = [file.createDimension(f"d{i}", size).name for i, size in enumerate(X.shape)]
    variable = file.createVariable("X", X.dtype, dimensions, fill_value=FILL)
    variable[:] = masked(X)
    return variable


def masked_dask(X, files=None):
    return da.ma.masked_equal(da.from_array(masked(X).data, chunks=(len(X) + 1) // 2), FILL)


def backed(X, files, form=np.asarray, raw=False):
    data, path = anndata.AnnData(form(X)), files.path("h5ad")
    if raw:
        data.raw = data
    data.write_h5ad(path)
    data = anndata.read_h5ad(path, backed="r")
    files.keep(data.file)
    return data


def with_raw(X, files):
    data = anndata.AnnData(frame(X))
    data.raw = data
    return data[:, :1].copy().raw


def opened_lazily(X, files):
    xr.DataArray(X).to_netcdf(path := files.path("nc"), engine="h5netcdf")
    return files.keep(xr.open_dataarray(path, engine="h5netcdf"))


def fixed_size_list(X, files=None):
    return pa.FixedSizeListArray.from_arrays(pa.array(X.ravel()), X.shape[1])


class Sliced:
    """The least that an on-disk array has."""

    def __init__(self, X):
        self._X, self.shape, self.dtype = X, X.shape, X.dtype

    def __getitem__(self, rows):
        return self._X[rows]


#: Containers of any shape in which a mask marks the missing values.
MASKED = {
    "masked array": lambda X, files: masked(X),
    "netCDF4": netcdf,
    "masked Dask": masked_dask,
    "xarray of masked Dask": lambda X, files: xr.DataArray(masked_dask(X)),
    "masked slices": lambda X, files: Sliced(masked(X)),
}
SPARSE = {
    "CSR": lambda X, files: sparse.csr_array(X),
    "sparse AnnData": lambda X, files: anndata.AnnData(sparse.csc_matrix(X)),
    "backed CSR": lambda X, files: backed(X, files, sparse.csr_matrix),
    "backed CSC": lambda X, files: backed(X, files, sparse.csc_matrix),
    "backed raw": lambda X, files: backed(X, files, sparse.csr_matrix, raw=True).raw,
}
DENSE = MASKED | {
    "list": lambda X, files: X.tolist(),
    "pandas": lambda X, files: frame(X),
    "nullable pandas": lambda X, files: frame(X).convert_dtypes(),
    "polars": lambda X, files: pl.from_pandas(frame(X)),
    "Arrow": lambda X, files: pa.Table.from_pandas(frame(X), preserve_index=False),
    "Dask frame": lambda X, files: dd.from_pandas(frame(X), 2, sort=False),
    "HDF5": lambda X, files: files.keep(h5py.File(files.path("h5"), "w")).create_dataset(
        "X", data=X
    ),
    "zarr": lambda X, files: zarr.array(X, chunks=(40, 2)),
    "lazy xarray": opened_lazily,
    "AnnData": lambda X, files: anndata.AnnData(frame(X)),
    "AnnData.raw": with_raw,
    "backed view": lambda X, files: backed(np.c_[X, X][::-1], files)[::-1, : X.shape[1]],
    "FixedSizeList": fixed_size_list,
    "Arrow lists": lambda X, files: pa.chunked_array([X[:9].tolist(), X[9:].tolist()]),
    "polars Array": lambda X, files: pl.Series(X),
    "polars List": lambda X, files: pl.Series(X.tolist()),
    "Series of vectors": lambda X, files: pd.Series(list(X)),
}
CONTAINERS = DENSE | SPARSE
