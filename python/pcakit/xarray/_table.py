"""A field as a table with a row for each time, read in place: in memory, on disk or on Dask."""

import math
import tempfile
from collections.abc import Hashable
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray as xr

from .._data.arrays import Array
from ._grid import point_name

#: A strip of a field on disk, which has all times of some points, has about this many bytes.
_STRIP_BYTES = 8 << 20
#: A wide field whose chunks are whole maps is copied: to memory up to this size, and else to disk.
_MOST_LOADED = 256 << 20
#: Rows in memory are searched for missing values in blocks of this many values.
_SEARCHED = 1 << 18


class Points:
    """Selects the points that have values from blocks of a table, and checks that all do."""

    def __init__(self, grid: xr.DataArray, observed: Array | None, fitting: bool) -> None:
        """With None for `observed`, values may be missing anywhere, and every point is kept."""
        self.grid, self.observed, self.fitting = grid, observed, fitting

    def check(self, block: Array, first: int = 0) -> None:
        """`block` has the points from the `first` one on."""
        if self.observed is None or block.dtype.kind != "f":
            return
        observed, missing = self.observed[first : first + block.shape[1]], ~np.isfinite(block)
        wrong = missing.any(axis=0) & observed
        if self.fitting:
            wrong |= ~(missing.all(axis=0) | observed)
        for point in np.flatnonzero(wrong)[:1].tolist():
            if np.isinf(block[:, point]).any():
                raise ValueError(
                    f"The field is infinite at {point_name(self.grid, first + point)}."
                )
            how = "at some times and not at others" if self.fitting else "and the fit was not"
            raise ValueError(
                f"The field is missing (NaN) at {point_name(self.grid, first + point)} {how}. "
                "Set missing='mean' to let a point's mean stand for its missing values, or leave "
                "such points out of the fit with field.where(field.notnull().all(dim))."
            )

    def select(self, block: Array, first: int = 0) -> Array:
        self.check(block, first)
        if self.observed is None or self.observed.all():
            return block
        return block.compress(self.observed[first : first + block.shape[1]], axis=1)


class OnDisk:
    """The rows of a lazily opened field, as an on-disk array that `PCA` slices along its chunks."""

    def __init__(self, values: xr.Variable, order: list[Hashable], points: Points) -> None:
        self._values, self._order, self._points = values, order, points
        kept = points.grid.size if points.observed is None else int(points.observed.sum())
        self.shape, self.dtype = (values.sizes[order[0]], kept), values.dtype
        self.chunks = _disk_chunks(values).get(order[0], 1), kept

    def __getitem__(self, rows: slice) -> Array:
        block = self._values.isel({self._order[0]: rows}).load().transpose(*self._order).values
        return self._points.select(block.reshape(len(block), self._points.grid.size))

    def copied(self, to_disk: bool) -> Array:
        """All rows from one reading, in memory or else mapped from a temporary file."""
        rows, chunk = self.shape[0], self.chunks[0]
        step = max(_STRIP_BYTES // (self.shape[1] * self.dtype.itemsize * chunk or 1), 1) * chunk
        blocks = [slice(start, start + step) for start in range(0, rows, step)]
        if not to_disk:
            table = np.empty(self.shape, self.dtype)
            for block in blocks:
                table[block] = self[block]
            return table
        # Writing through the mapping would turn a full disk into a signal, and not an exception.
        with tempfile.TemporaryFile() as file:
            for block in blocks:
                file.write(np.ascontiguousarray(self[block], self.dtype).data)
            file.flush()
            return np.memmap(file, self.dtype, "r", shape=self.shape)


def _disk_chunks(values: xr.Variable) -> dict[Hashable, int]:
    chunks = values.encoding.get("preferred_chunks") or {}
    return {name: int(np.ravel(size)[0]) for name, size in chunks.items()}


def _of_dask(values: xr.Variable, order: list[Hashable], points: Points) -> Any:
    """Each block is whole along all but the first dimension of a map, so it has adjacent points."""
    data = values.transpose(*order).data.rechunk(dict.fromkeys(range(2, len(order)), -1))
    inner, observed = math.prod(data.shape[2:]), points.observed
    edges = inner * np.cumsum([0, *data.chunks[1]])
    counts = np.diff(edges if observed is None else np.r_[0, observed.cumsum()][edges])

    def flatten(block: Array, block_id: tuple[int, ...]) -> Array:
        rows = block.reshape(len(block), block.shape[1] * inner)
        return points.select(rows, int(edges[block_id[1]]))

    return data.map_blocks(
        flatten,
        drop_axis=list(range(2, len(order))),
        chunks=(data.chunks[0], tuple(counts.tolist())),
        meta=np.empty((0, 0), data.dtype),
    )


def _of_file(values: xr.Variable, order: list[Hashable], points: Points) -> Any:
    """A tall field is read once by times. A wide one is best read by strips of points."""
    table, size = OnDisk(values, order, points), values.nbytes
    if not points.fitting or table.shape[0] >= table.shape[1]:
        return table
    length, chunk = values.sizes[order[1]], _disk_chunks(values).get(order[1], 1)
    if size > _STRIP_BYTES and 4 * chunk <= length and find_spec("dask"):
        width = max(_STRIP_BYTES * length // size // chunk, 1) * chunk
        return _of_dask(values.chunk(dict.fromkeys(order, -1) | {order[1]: width}), order, points)
    return table.copied(to_disk=size > _MOST_LOADED)


def table_of(field: xr.DataArray, dim: Hashable, points: Points) -> tuple[Any, Any]:
    """A table that `PCA` takes, and which points are its columns.

    A field in memory keeps its empty points, since leaving them out would copy it.
    """
    values, order = field.variable, [dim, *points.grid.dims]
    kept = slice(None) if points.observed is None else points.observed
    if values.chunks is not None:
        return _of_dask(values, order, points), kept
    if not values._in_memory:
        return _of_file(values, order, points), kept
    table = values.transpose(*order).values.reshape(values.sizes[dim], points.grid.size)
    step = max(_SEARCHED // table.shape[1], 16)
    for start in range(0, len(table), step):
        points.check(table[start : start + step])
    return table, slice(None)
