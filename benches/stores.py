"""Fits of data where it lives, beside plain fits in memory: time and peak extra memory."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import measure

# isort: split
import anndata
import data
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr
import zarr

from pcakit import PCA


def show(name, ours, others, limit, repeats):
    """Prints our time over the longest of the `others`."""
    peak, times = measure.with_peak(ours)[1], measure.seconds({"ours": ours} | others, repeats)
    ratio = times["ours"] / max(times[other] for other in others)
    each = ", ".join(f"{label} {1e3 * time:.0f} ms" for label, time in times.items())
    print(f"{name}: {ratio:.2f}× (limit {limit}), {peak / 1e6:.0f} MB; {each}", flush=True)


def stores(folder, X, k, repeats):
    with h5py.File(folder / "X.h5", "w") as file:
        file["X"] = X
    xr.DataArray(X, name="X").to_netcdf(folder / "X.nc", engine="h5netcdf")
    zarr.create_array(
        folder / "X.zarr", data=X, chunks=((4 << 20) // X[0].nbytes, X.shape[1]), overwrite=True
    )
    with (
        h5py.File(folder / "X.h5") as file,
        xr.open_dataarray(folder / "X.nc", cache=False) as lazy,
    ):
        for name, store in (
            ("HDF5", file["X"]),
            ("netCDF", lazy),
            ("zarr", zarr.open(folder / "X.zarr")),
        ):
            others = {"reading": partial(np.asarray, store), "in memory": partial(PCA(k).fit, X)}
            show(f"{name} {X.shape} {X.dtype}", partial(PCA(k).fit, store), others, 1.3, repeats)


def growth(folder, X):
    for times in (1, 10):
        with h5py.File(folder / "long.h5", "w") as file:
            store = file.create_dataset("X", (times * len(X), X.shape[1]), X.dtype)
            for start in range(0, len(store), len(X)):
                store[start : start + len(X)] = X
            peak = measure.with_peak(partial(PCA(10).fit, store))[1]
        print(f"HDF5 of {times * X.nbytes / 1e6:.0f} MB: {peak / 1e6:.0f} MB", flush=True)


def in_place(X, repeats):
    columns = {str(j): X[:, j].copy() for j in range(X.shape[1])}
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    by_columns = np.asfortranarray(X)
    for name, given, plain, options in [
        ("float16", X.astype("e"), X, {}),
        ("bfloat16", X.astype(ml_dtypes.bfloat16), X, {}),
        ("pandas", pd.DataFrame(columns, copy=False), by_columns, {}),
        ("polars", pl.DataFrame(columns), by_columns, {}),
        ("Arrow", pa.table(columns), by_columns, {}),
        ("missing", gaps, X, {"missing": "mean"}),
    ]:
        ours = partial(PCA(10, **options).fit, given)
        show(name, ours, {"plain": partial(PCA(10).fit, plain)}, 1.5, repeats)


def genotypes(repeats):
    X = data.genotypes(2000, 50_000)
    gaps = np.where(np.random.default_rng(0).random(X.shape, "f") < 0.02, np.int8(-1), X)
    for scale in ("binomial", False):
        ours = partial(PCA(10, scale=scale, missing="mean", missing_values=-1).fit, gaps)
        show(
            f"genotypes, scale={scale}",
            ours,
            {"plain": partial(PCA(10, scale=scale).fit, X)},
            1.5,
            repeats,
        )


def cells(folder, repeats):
    X = data.topics(50_000, 2000, 200).astype("f")
    anndata.AnnData(X).write_h5ad(folder / "cells.h5ad")
    backed = anndata.read_h5ad(folder / "cells.h5ad", backed="r")
    others = {"reading": backed.to_memory, "in memory": partial(PCA(50).fit, X)}
    show("backed AnnData", partial(PCA(50).fit, backed), others, 1.3, repeats)
    try:
        import scanpy
    except ImportError:
        return
    peer = {"scanpy": lambda: scanpy.pp.pca(anndata.read_h5ad(folder / "cells.h5ad"), 50)}
    show("to scores", partial(PCA(50).fit_transform, backed), peer, None, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="of stores, growth, in-place, genotypes and cells")
    parser.add_argument("--repeats", type=int, default=5)
    options, tall = parser.parse_args(), data.table(500_000, 64)
    measure.describe_machine()
    with tempfile.TemporaryDirectory() as name:
        folder, repeats = Path(name), options.repeats
        parts = {
            "stores": lambda: [
                stores(folder, tall, 10, repeats),
                stores(folder, data.patches(80_000, 16), 50, repeats),
            ],
            "growth": partial(growth, folder, tall),
            "in-place": partial(in_place, tall, repeats),
            "genotypes": partial(genotypes, repeats),
            "cells": partial(cells, folder, repeats),
        }
        for part in options.parts or parts:
            parts[part]()
