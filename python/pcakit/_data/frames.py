"""Data frames that are read where they lie: by their columns' buffers, or as sparse matrices."""

from typing import Any

import numpy as np

from . import arrays
from .arrays import Array, is_a
from .source import Source, Sparse
from .stores import Store

#: Copying a frame of fewer cells is quicker than reading its buffers, and costs under 8 MB.
_FEW_CELLS = 1 << 20


class Columns(Source):
    """The core takes a list of buffers for each column."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.given), len(self.core)


def _is_one_array(X: Any) -> bool:
    """Whether pandas seems to hold all columns in one block, which it hands out without a copy."""
    some = (X.iloc[:, j] for j in (0, X.shape[1] // 2, -1))
    bases = [c.to_numpy().base if isinstance(c.dtype, np.dtype) else None for c in some]
    return bases[0] is not None and bases[0] is bases[1] is bases[2]


def _sparse_frame(X: Any, welcome: bool) -> Source:
    from scipy import sparse

    columns = [column.array for _, column in X.items()]
    whats = [f"Column {label!r} of X" for label in X.columns]
    values = [arrays.numbers(c.sp_values, what) for c, what in zip(columns, whats, strict=True)]
    dtype = arrays.result_type(part.dtype for part in values)
    fills = arrays.numbers(np.array([c.fill_value for c in columns], object), "X").astype(dtype)
    starts = np.cumsum([0, *map(len, values)])
    indices = np.concatenate([column.sp_index.indices for column in columns])
    stored = sparse.csc_array((np.concatenate(values, dtype=dtype), indices, starts), X.shape)
    if welcome and not fills.any():
        return Sparse(X, stored)
    rows = stored.tocsr()

    def read(start: int, end: int) -> Array:
        block, cells = np.tile(fills, (end - start, 1)), rows[start:end].tocoo()
        block[cells.row, cells.col] = cells.data
        return block

    store = Store(X, rows, read, np.arange(0, len(X), max(_FEW_CELLS // X.shape[1], 1)))
    store.column_likes = values
    return store


def frame_source(X: Any, labels: list[Any], name: str, sparse: bool) -> Source:
    pandas = is_a(X, "pandas", "DataFrame")
    if pandas and labels and all(is_a(dtype, "pandas", "SparseDtype") for dtype in X.dtypes):
        return _sparse_frame(X, sparse)
    few = len(X) * len(labels) < _FEW_CELLS
    if not labels or (arrays.has_one_dtype(X) and (few or _is_one_array(X))):
        return Source(X, arrays.matrix(X, name, in_place=True))
    columns = arrays.buffers(X, labels, name)
    # A marker of gaps is compared in each column's own dtype, so a narrow float is never widened.
    codes = {parts[0].dtype.char for parts in columns}
    if few and (codes == {"f"} or codes.isdisjoint("efV")):
        return Source(X, arrays.joined(columns, len(X)))
    return Columns(X, columns)
