"""AnnData and its `raw`, in memory or backed by a file, and their sparse datasets."""

import tempfile
import threading
import weakref
from typing import IO, Any

import anndata
import numpy as np
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from .. import forms
from ..numeric import Array, is_sparse
from . import Adapter, unwrap
from .h5py import check_open

_ANNOTATED = (anndata.AnnData, anndata.Raw)
#: The stored entries of a CSC file that are sorted into blocks at a time.
_PIECE = 1 << 19


class _RowsOfCsc:
    """Blocks of rows of a CSC dataset, whose every column holds a part of each block.

    At the first read, one pass sorts the entries by block into a temporary file.
    """

    def __init__(self, dataset: Any, name: str) -> None:
        self._group, self.shape, self.dtype = dataset.group, dataset.shape, dataset.dtype
        self._column_pointers = self._group["indptr"][:]
        self.stored = int(self._column_pointers[-1])
        counts = np.zeros(self.shape[0], np.int64)
        for first in range(0, self.stored, _PIECE):
            rows = self._group["indices"][first : min(first + _PIECE, self.stored)]
            if not 0 <= rows.min() <= rows.max() < len(counts):
                raise ValueError(f"A row index of {name} is out of range for {len(counts)} rows.")
            np.add.at(counts, rows, 1)
        row_pointers = np.r_[0, counts.cumsum()]
        self.starts = forms.sparse_starts(row_pointers, self.dtype)
        self._offsets = np.r_[row_pointers[self.starts], self.stored]
        index = np.int32 if max(self.shape) < 2**31 else np.int64
        self._entry = np.dtype([("row", index), ("column", index), ("value", self.dtype)])
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def _sorted(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed with this object
        weakref.finalize(self, file.close)
        ends = self._offsets[:-1].copy()
        for first in range(0, self.stored, _PIECE):
            last = min(first + _PIECE, self.stored)
            piece = np.empty(last - first, self._entry)
            piece["row"], piece["value"] = (
                self._group[key][first:last] for key in ("indices", "data")
            )
            lengths = np.diff(self._column_pointers.clip(first, last))
            piece["column"] = np.repeat(np.arange(len(lengths)), lengths)
            blocks = np.searchsorted(self.starts, piece["row"], "right") - 1
            # NumPy sorts small integers in linear time.
            order = np.argsort(blocks.astype(np.min_scalar_type(len(ends))), kind="stable")
            counts = np.bincount(blocks, minlength=len(ends))
            for block, part in enumerate(np.split(piece.take(order), counts.cumsum()[:-1])):
                file.seek(int(ends[block]) * piece.itemsize)
                file.write(part.tobytes())
            ends += counts
        return file

    def read(self, start: int, end: int) -> Any:
        first = np.searchsorted(self.starts, start, "right") - 1
        last = max(np.searchsorted(self.starts, end), first)
        with self._lock:
            self._file = self._file or self._sorted()
            self._file.seek(int(self._offsets[first]) * self._entry.itemsize)
            size = int(self._offsets[last] - self._offsets[first]) * self._entry.itemsize
            entries = np.frombuffer(self._file.read(size), self._entry)
        wanted = (entries["row"] >= start) & (entries["row"] < end)
        entries = entries if wanted.all() else entries[wanted]
        places = (entries["row"] - start, entries["column"])
        return sparse.csr_array((entries["value"], places), (end - start, self.shape[1]))


def _sparse_dataset(X: Any, name: str) -> forms.OnDiskArray:
    check_open(X.group, name)
    if isinstance(X, CSCDataset):
        rows = _RowsOfCsc(X, name)
        return forms.OnDiskArray(rows.shape, rows.dtype, rows.read, rows.starts, rows.stored)
    pointers = X.group["indptr"][:]
    starts = forms.sparse_starts(pointers, X.dtype)
    return forms.OnDiskArray(X.shape, X.dtype, lambda a, b: X[a:b], starts, int(pointers[-1]))


def _selection(table: forms.OnDiskArray, rows: Any, columns: Any) -> forms.OnDiskArray:
    """Some rows and columns of a backed table. A view's own `X` would read them all at once."""
    picked = np.arange(table.shape[0])[rows]
    shape = (len(picked), len(np.arange(table.shape[1])[columns]))

    def part(run: Array) -> Any:
        block = table.read(int(run[0]), int(run[-1]) + 1)
        whole = len(run) == block.shape[0] and (run[1:] > run[:-1]).all()
        return (block if whole else block[run - run[0]])[:, columns]

    def read(start: int, end: int) -> Any:
        order = np.argsort(picked[start:end], kind="stable")
        rising = picked[start:end][order]
        runs = [run for run in np.split(rising, np.searchsorted(rising, table.starts)) if len(run)]
        parts = [part(run) for run in runs] or [table.read(0, 0)[:, columns]]
        block = sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.vstack(parts)
        return block if (order[1:] > order[:-1]).all() else block[np.argsort(order)]

    if (picked[1:] > picked[:-1]).all():
        starts = np.searchsorted(picked, table.starts)
    else:
        starts = np.arange(0, len(picked), max(table.shape[0] // len(table.starts), 1))
    size, stored = shape[0] * shape[1], table.stored
    if stored:
        stored = min(stored * size // (table.shape[0] * table.shape[1]), max(size - 1, 0))
    return forms.OnDiskArray(shape, table.dtype, read, starts, stored)


class _AnnData(Adapter):
    def column_labels(self, X: Any) -> list[Any] | None:
        return X.var_names.tolist() if isinstance(X, _ANNOTATED) else None

    def row_labels(self, X: Any) -> Any:
        return X.obs_names if isinstance(X, _ANNOTATED) else None

    def unwrap(self, X: Any, name: str) -> Any:
        if isinstance(X, CSCDataset | CSRDataset):
            return _sparse_dataset(X, name)
        if not isinstance(X, _ANNOTATED):
            return super().unwrap(X, name)
        if isinstance(X, anndata.AnnData) and X.isbacked and X.is_view:
            return _selection(unwrap(X._adata_ref, name), X._oidx, X._vidx)
        if (table := X.X) is None:
            raise ValueError(f"{name} is an AnnData without an X; pass one of its layers.")
        return unwrap(table, name)


ADAPTER = _AnnData()
