"""`pcakit.anndata.pca` beside scanpy, and `pcakit.xarray.EOF` beside xeofs and eofs."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import measure

# isort: split
import data
import numpy as np

import pcakit


def show(name, ours, peers, target, repeats):
    """Prints the fastest peer's time over ours, and our peak extra memory."""
    peak, times = measure.with_peak(ours)[1], measure.seconds({"ours": ours} | peers, repeats)
    each = ", ".join(f"{label} {1e3 * time:.0f} ms" for label, time in times.items())
    ratio = min((times[peer] for peer in peers), default=np.nan) / times["ours"]
    print(f"{name}: {ratio:.1f}× (target {target}), {peak / 1e6:.0f} MB; {each}", flush=True)


def cells(folder, repeats):
    """50,000 cells by 4000 genes, of which half are used; sparse, in float32."""
    import anndata
    import scanpy

    adata = anndata.AnnData(data.topics(50_000, 4000, 400).astype("f"))
    adata.var["highly_variable"] = np.arange(adata.n_vars) % 2 == 0
    peers = {"scanpy": partial(scanpy.pp.pca, adata, 50)}
    show("in memory", partial(pcakit.anndata.pca, adata), peers, 3, repeats)
    for form in ("csr", "csc"):
        anndata.AnnData(adata.X.asformat(form), var=adata.var).write_h5ad(folder / f"{form}.h5ad")
        backed = anndata.read_h5ad(folder / f"{form}.h5ad", backed="r")
        show(f"backed {form}", partial(pcakit.anndata.pca, backed), {}, "100 MB", repeats)


def fields(folder, repeats):
    """50 years of months on a 2° grid with 30% land, in float32: 10 modes and their scores."""
    import eofs.xarray
    import xarray as xr
    import xeofs

    values = data.table(600, 90 * 180).astype("f").reshape(600, 90, 180)
    values[:, 20:74, :90] = np.nan
    coords = {"time": np.arange(600), "lat": np.arange(-89.0, 90, 2), "lon": np.arange(0, 360, 2)}
    field = xr.DataArray(values, coords, name="field")
    field.time.attrs["axis"] = "T"
    field.to_netcdf(folder / "plain.nc")
    field.to_netcdf(folder / "maps.nc", encoding={"field": {"chunksizes": (1, 90, 180)}})
    weights = np.sqrt(np.cos(np.deg2rad(field.lat.values, dtype="f")))[:, None]

    def with_pcakit(get):
        return pcakit.xarray.EOF(10, weights="coslat").fit_transform(get()).compute()

    def with_xeofs(get):
        model = xeofs.single.EOF(10, use_coslat=True).fit(get(), "time")
        return model.components().compute(), model.scores().compute()

    def with_eofs(get):
        model = eofs.xarray.Eof(get().compute(), weights=weights)
        return model.eofs(neofs=10), model.pcs(npcs=10)

    for name, get in {
        "in memory": lambda: field,
        "netCDF": partial(xr.open_dataarray, folder / "plain.nc"),
        "netCDF in chunks of one map": partial(xr.open_dataarray, folder / "maps.nc"),
        "Dask": partial(field.chunk, time=150),
    }.items():
        peers = {"xeofs": partial(with_xeofs, get), "eofs": partial(with_eofs, get)}
        show(name, partial(with_pcakit, get), peers, 2, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="of cells and fields")
    parser.add_argument("--repeats", type=int, default=3)
    options, parts = parser.parse_args(), {"cells": cells, "fields": fields}
    measure.describe_machine()
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        for part in options.parts or parts:
            parts[part](Path(name), options.repeats)
