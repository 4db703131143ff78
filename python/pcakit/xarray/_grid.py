"""The points of a field: their coordinates, and their weights."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from .._data.arrays import Array

_LATITUDES = ("lat", "latitude")
#: Coordinates are the same if they differ by less than this fraction of their largest value,
#: which allows for a file that holds them in float32.
_SAME = 1e-6


def grid_of(field: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """A map of zeros, with the coordinates of `field` that do not depend on `dim`."""
    dims = [name for name in field.dims if name != dim]
    coords = field.isel({dim: 0}, drop=True).coords.to_dataset().compute().coords
    return xr.DataArray(np.zeros([field.sizes[name] for name in dims]), coords, dims, field.name)


def _equal(ours: Array, theirs: Array) -> bool:
    if ours.dtype.kind not in "iuf" or theirs.dtype.kind not in "iuf":
        return bool(np.array_equal(ours, theirs))
    if "f" not in (ours.dtype.kind, theirs.dtype.kind):
        return bool((ours == theirs).all())
    # Large coordinates that lie close together, such as metres north, need more than float32.
    least_step = np.nanmin(np.diff(np.unique(ours.astype(float))), initial=np.inf)
    slack = _SAME * np.nanmax(np.abs(ours.astype(float)), initial=0)
    slack = min(slack, 0.1 * least_step) if ours.ndim == 1 else slack
    return bool(np.allclose(ours, theirs, rtol=0, atol=slack, equal_nan=True))


def check_same_grid(grid: xr.DataArray, other: xr.DataArray, what: str) -> None:
    """Refuse `other` unless it agrees with `grid` along each dimension that they share."""
    for name, coordinate in grid.coords.items():
        if name not in other.coords or not coordinate.dims:
            continue
        ours, theirs = coordinate.variable, other.coords[name].variable
        same_shape = dict(ours.sizes) == dict(theirs.sizes)
        if not (same_shape and _equal(ours.values, theirs.transpose(*ours.dims).values)):
            raise ValueError(
                f"{what} is on another grid: its coordinate {name!r} has {_span(theirs)}, where "
                f"{_span(ours)} are expected. Use reindex_like for the same points in another "
                "order, or regrid it."
            )
    for name, size in grid.sizes.items():
        if other.sizes.get(name, size) != size:
            raise ValueError(
                f"{what} is on another grid: it has {other.sizes[name]} points along {name!r}, "
                f"where {size} are expected."
            )


def _span(coordinate: xr.Variable) -> str:
    values = coordinate.values.ravel()
    return f"{len(values)} values" + (f" from {values[0]} to {values[-1]}" if len(values) else "")


def point_name(grid: xr.DataArray, point: int) -> str:
    places = zip(grid.dims, np.unravel_index(point, grid.shape), strict=True)
    return ", ".join(f"{name}={grid[name].values[i]}" for name, i in places)


def _latitude(grid: xr.DataArray) -> xr.DataArray:
    for name, coordinate in grid.coords.items():
        described = coordinate.attrs.get("standard_name"), coordinate.attrs.get("units")
        if (
            str(name).lower() in _LATITUDES
            or "latitude" in described
            or "degrees_north" in described
        ):
            if (abs(coordinate) > 90).any():
                raise ValueError(f"The latitude {name!r} must be in degrees, from -90 to 90.")
            latitude: xr.DataArray = coordinate.astype(float)
            return latitude
    raise ValueError(
        "weights='coslat' needs a coordinate named 'lat' or 'latitude', or with that "
        f"standard_name, but the field has {list(grid.coords)}. Pass a DataArray of weights."
    )


def weights_on(grid: xr.DataArray, weights: Any, observed: Array | bool) -> Array:
    """A weight for each point. Only those of `observed` points have to be valid."""
    if isinstance(weights, str):
        weights = xr.DataArray(np.sqrt(np.cos(np.deg2rad(_latitude(grid)))))
    if isinstance(weights, xr.DataArray):
        if extra := [name for name in weights.dims if name not in grid.dims]:
            raise ValueError(
                f"weights has the dimension {extra[0]!r}, which a map of the field does not have."
            )
        check_same_grid(grid, weights, "weights")
        variable: Any = weights.variable
        weights = variable.set_dims(dict(grid.sizes)).values
    values: Any = np.ma.filled(np.ma.asarray(1.0 if weights is None else weights, float), np.nan)
    pairs = zip(values.shape, grid.shape, strict=False)
    if values.ndim not in (0, grid.ndim) or any(ours not in (1, size) for ours, size in pairs):
        raise ValueError(
            f"weights has the shape {values.shape}, and maps have {dict(grid.sizes)}. Pass a "
            "DataArray, whose dimensions are matched by name."
        )
    values = np.broadcast_to(values, grid.shape).ravel()
    valid = np.isfinite(values) & (values >= 0)
    for point in np.flatnonzero(~valid & observed)[:1].tolist():
        raise ValueError(
            f"weights has {values[point]} at {point_name(grid, point)}; a weight must be finite "
            "and not negative."
        )
    if not (values[valid & observed] > 0).any():
        raise ValueError("weights is zero at every point that has values.")
    return np.where(valid & observed, values, 0)
