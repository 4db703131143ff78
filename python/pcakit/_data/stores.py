"""Tables that are read a slice of rows at a time: HDF5, zarr, backed AnnData, lazy xarray."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import arrays
from .arrays import Array, is_a, is_sparse
from .source import Source, core_of

#: A block of this size is still in the cache when it is used. Wide ones are larger, up to the
#: second, so that their products outweigh adding up their scatter matrices.
_BLOCK_BYTES = (8 << 20, 24 << 20)


def is_store(X: Any) -> bool:
    """Whether `X` has a shape, a dtype and slices, and does not lie in this process's memory."""
    held = ("__array_interface__", "__dlpack__", "__array_ufunc__", "tocsr")
    if any(hasattr(type(X), name) for name in held):
        return False
    inner = X.group if is_a(X, "anndata.abc", "CSRDataset") else X
    if is_a(inner, "h5py", "HLObject") and not inner.id.valid:
        raise ValueError("X is a dataset of a file that has been closed.")
    typed = isinstance(getattr(X, "dtype", None), np.dtype)
    return typed and hasattr(X, "shape") and hasattr(X, "__getitem__")


def _height(columns: int, row_bytes: float, chunks: Any = None) -> int:
    """The rows of a block: a whole number of chunks."""
    least, most = (int(size / max(row_bytes, 1)) for size in _BLOCK_BYTES)
    chunk = int(chunks[0]) if chunks and isinstance(chunks[0], int | np.integer) else 1
    return max(min(max(least, 4 * columns), most) // chunk, 1) * chunk


class Store(Source):
    """The core asks for block after block, from the top, at each pass."""

    def __init__(
        self,
        given: Any,
        like: Any,
        read: Callable[[int, int], Any],
        edges: Array,
        stored: int | None = None,
    ) -> None:
        """`like` has the shape and the dtype. Of a dense store, all cells are `stored`."""
        super().__init__(given, self)
        self._shape = tuple(map(int, like.shape))
        arrays.check_shape(self._shape)
        self.like = arrays.numbers(np.empty(0, like.dtype), "X", in_place=True)
        self._read, self._edges = read, np.unique(np.r_[edges, self._shape[0]])
        self.stored = self._shape[0] * self._shape[1] if stored is None else stored

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape[0], self._shape[1]

    def block(self, index: int) -> Any:
        start, end = self._edges[index : index + 2].tolist() if self._shape[0] else (0, 0)
        try:
            rows = self._read(start, end)
            rows = rows if hasattr(rows, "dtype") else np.asarray(rows, self.like.dtype)
            # A file's packed integers may be read as float32.
            if rows.dtype == np.float32 != self.like.dtype:
                rows = rows.astype(float)
            if rows.shape[0] != end - start:
                raise ValueError(f"The slice has {rows.shape[0]} rows.")
            return core_of(rows)
        except Exception as error:
            error.add_note(f"Reading rows {start} to {end - 1} of X failed.")
            raise


def _edges(table: Any, chunks: Any = None) -> tuple[Array, int | None]:
    """Where the blocks of `table` start, and its stored cells if it is sparse."""
    arrays.check_shape(tuple(table.shape))
    (rows, columns), size = table.shape, table.dtype.itemsize
    if getattr(table, "format", None) != "csr" or not hasattr(table, "group"):
        height = _height(columns, columns * size, chunks or getattr(table, "chunks", None))
        return np.arange(0, rows, height), None
    starts = table.group["indptr"][:]
    # The core's own copy of a block is as large again.
    marks = np.arange(0, starts[-1], _BLOCK_BYTES[0] // (size + 4))
    return np.r_[0, np.searchsorted(starts, marks[1:])], int(starts[-1])


def store_of(given: Any, table: Any, chunks: Any = None) -> Store:
    def read(start: int, end: int) -> Any:
        nonlocal table
        if not (is_a(table, "h5py", "Dataset") and table.dtype.kind in "iuf" and end):
            try:
                return table[start:end]
            except (TypeError, NotImplementedError):
                if start:
                    raise
            # It takes no slices, and is left to NumPy.
            table = np.asarray(table)
            return table[start:end]
        # A slice would be cleared first, which takes as long as reading it from the cache.
        block = np.empty((end - start, table.shape[1]), table.dtype)
        table.read_direct(block, np.s_[start:end])
        return block

    return Store(given, table, read, *_edges(table, chunks))


def view_of(view: Any) -> Store:
    """A view of a backed AnnData, whose own `X` would read all that it selects at once."""
    from scipy import sparse

    table, genes = view._adata_ref.X, view._vidx
    (edges, stored), cells = _edges(table), np.arange(table.shape[0])[view._oidx]

    def part(rows: Array) -> Any:
        block = table[int(rows[0]) : int(rows[-1]) + 1]
        whole = len(rows) == block.shape[0] == len(set(rows))
        return (block if whole else block[rows - rows[0]])[:, genes]

    def read(start: int, end: int) -> Any:
        order = np.argsort(cells[start:end], kind="stable")
        rising = cells[start:end][order]
        runs = [run for run in np.split(rising, np.searchsorted(rising, edges)) if len(run)]
        parts = [part(run) for run in runs] or [table[0:0][:, genes]]
        rows = sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.vstack(parts)
        return rows if (order[1:] > order[:-1]).all() else rows[np.argsort(order)]

    if (cells[1:] > cells[:-1]).all():
        own = np.searchsorted(cells, edges)
    else:
        own = np.arange(0, len(cells), max(table.shape[0] // len(edges), 1))
    like = np.broadcast_to(np.zeros((), table.dtype), view.shape)
    share = like.size / max(table.shape[0] * table.shape[1], 1)
    return Store(view, like, read, own, stored and min(int(stored * share), max(like.size - 1, 0)))
