"""`pcakit.xarray.EOF` against the eofs package, on the sea temperatures that it ships."""

import pickle

import numpy as np
import pytest
import xarray as xr
from eofs.examples import example_data_path
from eofs.standard import Eof
from numpy.testing import assert_allclose
from sklearn.base import clone

import pcakit
from pcakit.xarray import EOF, _table

SST = xr.load_dataset(example_data_path("sst_ndjfm_anom.nc"))["sst"].astype(float)
COSLAT = np.sqrt(np.cos(np.deg2rad(SST.latitude.astype(float))))


def assert_as_eofs(model, field, values, weights):
    peer = Eof(values, weights=weights)
    maps, scores = peer.eofs(neofs=4), model.transform(field)
    signs = np.sign(np.nansum(maps * model.components_.values, axis=(1, 2)))
    assert (model.components_.dims, scores.dims) == (("mode", *SST.dims[1:]), ("time", "mode"))
    assert_allclose(model.components_, maps * signs[:, None, None], atol=1e-9)
    assert_allclose(scores, peer.pcs(npcs=4) * signs, atol=1e-8)
    assert_allclose(model.explained_variance_, peer.eigenvalues(4))
    assert_allclose(model.explained_variance_ratio_, peer.varianceFraction(4))
    assert_allclose(model.north_error_, peer.northTest(4))
    assert scores.time.equals(field.time)
    return peer


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("weights", [None, "coslat", (COSLAT * (SST.longitude > 150)).T])
def test_it_agrees_with_eofs(weights, scale):
    model = EOF(4, weights=weights, scale=scale).fit(SST + 290)
    grid = xr.ones_like(SST[0]) * (
        1 if weights is None else COSLAT if type(weights) is str else weights
    )
    spread = SST.values.std(axis=0, ddof=1) if scale else 1
    assert_as_eofs(model, (SST + 290).transpose(), SST.values / spread, grid.values)


@pytest.mark.parametrize("rows", [slice(None), slice(7, 9)], ids=["wide", "tall"])
@pytest.mark.parametrize("chunks", [None, (7, 2, 12), (50, 2, 5), "dask"])
def test_a_field_on_disk_or_on_dask(chunks, rows, tmp_path, monkeypatch):
    part = SST[:, rows, : 30 if rows.start is None else 12].drop_encoding()
    encoding = {"chunksizes": chunks, "zlib": True} if type(chunks) is tuple else {}
    part.to_netcdf(tmp_path / "sst.nc", encoding={"sst": encoding}, unlimited_dims=())
    monkeypatch.setattr(_table, "_STRIP_BYTES", 50_000)
    with xr.open_dataarray(tmp_path / "sst.nc") as field:
        field = field.chunk(time=20, latitude=5, longitude=8) if chunks == "dask" else field
        model = EOF(4, weights="coslat").fit(field)
        assert_as_eofs(model, field, part.values, COSLAT.values[rows, None])
        assert not field.variable._in_memory
        assert (model.transform(field).chunks is not None) == (chunks == "dask")


def test_reads_follow_the_chunks_of_the_file(tmp_path, monkeypatch):
    field = xr.DataArray(np.random.default_rng(0).random((3000, 20, 20)), dims=SST.dims, name="x")
    field.to_netcdf(tmp_path / "x.nc", encoding={"x": {"chunksizes": (700, 20, 20)}})
    starts, read = [], _table.OnDisk.__getitem__
    monkeypatch.setattr(
        _table.OnDisk, "__getitem__", lambda s, r: starts.append(r.start) or read(s, r)
    )
    with xr.open_dataarray(tmp_path / "x.nc") as lazy:
        EOF(2).fit(lazy)
    assert starts == [0, 2100]


def test_a_large_wide_field_in_chunks_of_maps_is_read_once(tmp_path, monkeypatch):
    encoding = {"sst": {"chunksizes": (4, 18, 30)}}
    SST.drop_encoding().to_netcdf(tmp_path / "sst.nc", encoding=encoding, unlimited_dims=())
    starts, read = [], _table.OnDisk.__getitem__
    monkeypatch.setattr(_table, "_STRIP_BYTES", 80_000)
    monkeypatch.setattr(_table, "_MOST_LOADED", 80_000)
    monkeypatch.setattr(
        _table.OnDisk, "__getitem__", lambda s, r: starts.append(r.start) or read(s, r)
    )
    with xr.open_dataarray(tmp_path / "sst.nc") as field:
        model = EOF(4).fit(field)
    assert starts == [0, 20, 40]
    assert_as_eofs(model, SST, SST.values, None)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("times", [12, 200])
def test_all_modes_restore_the_field_at_the_pole_too(times, dtype):
    values = (280 + np.random.default_rng(0).standard_normal((times, 2, 4, 5))).astype(dtype)
    values[:, :, 1, 1] = np.nan
    values[:, :, -1] = values[:, :, 0] - 1
    field = xr.DataArray(values, {"lat": [0, 30, 60, 90]}, ("t", "level", "lat", "lon"), "air")
    model = EOF(min(times - 1, 28), dim="t", weights="coslat", scale=True)
    restored = model.inverse_transform(model.fit_transform(field))
    xr.testing.assert_allclose(restored, field, rtol=0, atol=1e-3 if dtype == "f" else 1e-6)
    assert (restored.dtype, restored.name) == (dtype, "air")


@pytest.mark.parametrize("rotation", ["varimax", "promax"])
def test_a_rotation_is_that_of_rotated_pca(rotation):
    sea = SST[0].notnull().values
    model = EOF(3, rotation=rotation).fit(SST)
    peer = pcakit.RotatedPCA(3, rotation=rotation).fit(SST.values[:, sea])
    lengths, scores = np.linalg.norm(peer.loadings_, axis=0), model.transform(SST)
    assert_allclose(model.components_.values[:, sea].T * lengths, peer.loadings_, atol=1e-6)
    assert_allclose(scores / lengths, peer.transform(SST.values[:, sea]), atol=1e-5)
    assert_allclose(model.explained_variance_, peer.explained_variance_, rtol=1e-5)
    assert_allclose(
        model.inverse_transform(scores),
        Eof(SST.values).reconstructedField(3) + model.mean_.values,
        atol=1e-9,
    )


def test_modes_are_matched_by_label_and_can_be_edited():
    model = EOF(3).fit(SST)
    scores = model.transform(SST)
    second = model.inverse_transform(scores.sel(mode=2)) - model.mean_
    assert_allclose(second, scores.sel(mode=2) * model.components_.sel(mode=2), atol=1e-12)
    assert_allclose(model.transform(SST[5]), scores[5])
    model.components_[0] *= -1
    assert_allclose(model.transform(SST), scores * [-1, 1, 1])


def test_refusals():
    model, holed = EOF(2).fit(SST), SST.copy()
    holed[3, 8, 9] = np.nan
    for call, field, message in [
        (model.transform, SST.assign_coords(longitude=SST.longitude + 1), "coordinate 'longitude'"),
        (model.transform, SST[:, ::-1], "coordinate 'latitude'"),
        (model.transform, SST[:, 1:].drop_vars("latitude"), "17 points along 'latitude'"),
        (model.transform, SST.rename(latitude="y"), "dimensions"),
        (model.transform, holed, "missing .* at latitude=17.5, longitude=162.5"),
        (model.fit, holed.chunk(latitude=5), "latitude=17.5, longitude=162.5 at some times"),
        (model.fit, holed[3:], "latitude=17.5, longitude=162.5 at some times"),
        (EOF(2, weights=COSLAT[::-1]).fit, SST, "weights is on another grid"),
        (EOF(2, weights=-COSLAT).fit, SST, "not negative"),
        (EOF(2, weights=COSLAT.values).fit, SST, "matched by name"),
        (
            model.fit,
            holed.where(holed.notnull() | SST.isnull(), np.inf),
            "infinite at latitude=17.5",
        ),
        (model.fit, (SST.fillna(0) * 100).astype("i8") + 2**60, r"past 2\*\*53"),
        (model.fit, SST.shift(time=1), r"dropna\('time', how='all'\)"),
        (EOF(51).fit, SST, "n_modes=51"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(field)
    filled = holed.fillna(holed.mean("time"))
    wanted = EOF(2, weights="coslat").fit_transform(filled)
    assert_allclose(EOF(2, weights="coslat", missing="mean").fit_transform(holed), wanted)


@pytest.mark.parametrize("field", [SST, SST.stack(point=SST.dims[1:])], ids=["grid", "stacked"])
def test_files_and_pickles(field, tmp_path):
    model = EOF(3, weights=abs(field[0]).drop_vars("time"), rotation="varimax").fit(field)
    model.save(tmp_path / "eof")
    for found in (pcakit.load(tmp_path / "eof"), pickle.loads(pickle.dumps(model))):
        xr.testing.assert_equal(found.components_, model.components_)
        xr.testing.assert_equal(found.transform(field), model.transform(field))
    xr.testing.assert_equal(clone(found).fit(field).components_, model.components_)
