"""Four whole jobs, each with the library that its users hold their data in."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_exact, table
from scipy import sparse

from pcakit import PCA


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("pcakit._data.forms.BLOCK_BYTES", (1 << 16, 1 << 18))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_single_cells(form, tmp_path):
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.2, 1, (8, 300))[rng.integers(8, size=1500)]
    X = np.log1p(rng.poisson(rates)).astype("f")
    names = [
        pd.DataFrame(index=[f"{kind}{i}" for i in range(n)])
        for kind, n in zip("cg", X.shape, strict=True)
    ]
    anndata.AnnData(form(X), *names).write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    genes, some = X.var(axis=0) > 0.1, rng.permutation(1500)[:900]
    views = [(cells, X), (cells[:, genes], X[:, genes]), (cells[200:, genes], X[200:, genes])]
    for view, rows in [*views, (cells[some], X[some]), (cells.to_memory(), X)]:
        model = PCA(50).set_output(transform="pandas")
        scores = model.fit_transform(view)
        assert_exact(model, rows)
        assert_array_equal(model.feature_names_in_, view.var_names)
        assert_array_equal(scores.index, view.obs_names)
        assert_allclose(scores, (rows - model.mean_) @ model.components_.T, atol=1e-4)
    with pytest.raises(ValueError, match="same order"):
        model.transform(cells[:, rng.permutation(300)])
    cells.file.close()


def test_genotypes(tmp_path):
    rng, groups = np.random.default_rng(0), np.arange(240) % 3
    ancestral = rng.uniform(0.1, 0.9, 3000)
    calls = rng.binomial(2, rng.beta(20 * ancestral, 20 * (1 - ancestral), (3, 3000))[groups])
    calls = np.where(rng.random(calls.shape) < 0.03, -1, calls).astype("i1")
    panel, new = calls[:180], calls[180:].copy()
    new[rng.random(new.shape) < 0.8] = -1
    store = zarr.create_array(tmp_path / "panel", data=panel, chunks=(32, 1000))
    model = PCA(2, scale="binomial", missing="project", missing_values=-1).fit(store)
    p = np.ma.masked_equal(panel, -1).mean(axis=0).data / 2
    standard = np.where(panel < 0, 0, panel - 2 * p) / np.where(p % 1, 2 * p * (1 - p), 1) ** 0.5
    assert_allclose(model.singular_values_, np.linalg.svd(standard, compute_uv=False)[:2], 1e-9)
    centres = np.array([model.transform(store)[groups[:180] == g].mean(axis=0) for g in range(3)])
    scores = model.transform(new)
    nearest = np.linalg.norm(scores[:, None] - centres, axis=2).argmin(axis=1)
    assert_array_equal(nearest, groups[180:])
    # Filling the missing values with means would pull them to a fifth of the way.
    assert np.linalg.norm(scores, axis=1).mean() > 0.7 * np.linalg.norm(centres, axis=1).mean()


def test_climate(tmp_path):
    rng, lat, lon = np.random.default_rng(0), np.linspace(-70, 70, 15), np.arange(0, 360, 20.0)
    pattern = np.outer(np.cos(np.radians(lat)), np.sin(np.radians(lon)))
    values = 15 + rng.normal(size=(400, 1, 1)) * pattern + 0.05 * rng.normal(size=(400, 15, 18))
    land = rng.random((15, 18)) < 0.3
    time = pd.date_range("1990", periods=400, freq="MS")
    coordinates = {"time": time, "lat": lat, "lon": lon}
    field = xr.DataArray(np.where(land, np.nan, values), coordinates).stack(cell=("lat", "lon"))
    model = PCA(2, missing="mean", scale=np.cos(np.radians(field.lat)) ** -0.5)
    series = model.set_output(transform="pandas").fit_transform(field)
    assert_array_equal(series.index, time)
    maps = field[:2].copy(data=model.inverse_transform(np.eye(2)) - model.mean_).unstack()
    assert_array_equal(maps[0].isnull(), land)
    assert abs(np.corrcoef(maps[0].values[~land], pattern[~land])[0, 1]) > 0.999
    weighted = (values * np.cos(np.radians(lat))[:, None] ** 0.5)[:, ~land]
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(weighted.T))[:-3:-1])
    field.reset_index("cell").rename("sst").to_netcdf(tmp_path / "sst.nc", engine="h5netcdf")
    with xr.open_dataarray(tmp_path / "sst.nc", engine="h5netcdf") as lazy:
        assert_allclose(model.fit_transform(lazy), series, atol=1e-9)
        assert not lazy.variable._in_memory


def test_embeddings(tmp_path):
    X = table(4000, 96).astype("e")
    with h5py.File(tmp_path / "embeddings.h5", "w") as file:
        store = file.create_dataset("vectors", data=X, chunks=(256, 96), compression="gzip")
        model = PCA(whiten=True).fit(store).truncate(16)
        scores = model.transform(store)
    assert_exact(model, X)
    assert_allclose(np.cov(scores.T), np.eye(16), atol=1e-5)
    assert_allclose(model.to_sklearn().transform(X.astype(float)), scores, atol=1e-4)
