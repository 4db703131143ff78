"""The forms, beside NumPy, SciPy and Dask arrays, that an adapter gives a container's values in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .integers import Rule
from .numeric import Array, real, result_type

#: A block of the first size is still in the cache when it is used. Wide blocks are larger, up to
#: the second size, so that their products outweigh adding up their scatter matrices.
BLOCK_BYTES = (8 << 20, 24 << 20)
#: Copying a frame of fewer entries is quicker than reading its buffers, and costs under 8 MB.
SMALL_FRAME = 1 << 20


@dataclass
class ColumnBuffers:
    """The columns of a data frame, each as the arrays that it lies in."""

    labels: Sequence[Any]
    buffers: list[list[Array]]
    rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.buffers)

    def real(self, name: str, rule: Rule) -> list[list[Array]]:
        """The buffers as real numbers. Only those with nulls or of another type are copied."""
        columns = []
        for j, (label, parts) in enumerate(zip(self.labels, self.buffers, strict=True)):
            what = column_name(label, name)
            if any(part.ndim != 1 for part in parts):
                raise ValueError(
                    f"{what} holds nested values; it must be numeric. If its vectors are the "
                    f"samples, pass that column alone: {name}[{label!r}]."
                )
            try:
                columns.append([real(part, what, True, rule.for_column(j)) for part in parts])
            except TypeError as error:
                raise ValueError(f"{what} must be numeric: {error}") from None
        return columns

    def table(self, columns: list[list[Array]]) -> Array:
        """The result of `real` as one array."""
        table = np.empty(self.shape, result_type(parts[0].dtype for parts in columns), order="F")
        for j, parts in enumerate(columns):
            plain = [real(part, "X") for part in parts] if parts[0].dtype.kind == "V" else parts
            np.concatenate(plain, out=table[:, j])
        return table


@dataclass
class Coded:
    """A column as each row's position among its distinct values. A missing value may be -1."""

    codes: Array
    values: list[Any]
    #: Whether the column's own dtype says that it is categorical.
    declared: bool = False


def column_name(label: Any, name: str) -> str:
    return f"Column {label!r} of {name}"


@dataclass
class OnDiskArray:
    """An array that is read a slice of rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: The rows from a start to an end, as a NumPy array, a masked array or a sparse matrix.
    read: Callable[[int, int], Any]
    #: The first row of each block.
    starts: Array
    #: The number of stored entries, if the blocks are sparse.
    stored: int | None = None
    #: An array of each column's own dtype, if the blocks are widened from those.
    column_likes: Sequence[Array] = ()

    def rows(self, start: int, end: int, name: str = "X") -> Any:
        """The result of `read`, checked. An error gains a note of the rows."""
        try:
            rows = self.read(start, end)
            rows = rows if hasattr(rows, "dtype") else np.asarray(rows, self.dtype)
            if rows.shape[0] != end - start:
                raise ValueError(f"The slice has {rows.shape[0]} rows.")
            return rows
        except Exception as error:
            error.add_note(f"Reading rows {start} to {end - 1} of {name} failed.")
            raise


def dense_starts(shape: tuple[int, ...], dtype: np.dtype[Any], chunks: Any = None) -> Array:
    """Where the blocks of a dense array start. Each block is a whole number of `chunks`."""
    columns = math.prod(shape[1:])
    least, most = (size // max(columns * dtype.itemsize, 1) for size in BLOCK_BYTES)
    chunk = int(chunks[0]) if chunks and isinstance(chunks[0], int | np.integer) else 1
    return np.arange(0, shape[0], max(min(max(least, 4 * columns), most) // chunk, 1) * chunk)


def sparse_starts(row_pointers: Array, dtype: np.dtype[Any]) -> Array:
    """Where the blocks of a sparse matrix start. They are half the size of dense ones, because
    the core copies each."""
    marks = np.arange(0, row_pointers[-1], BLOCK_BYTES[0] // 2 // (dtype.itemsize + 4))
    starts = np.unique(np.r_[0, np.searchsorted(row_pointers, marks[1:])])
    return starts[starts < max(len(row_pointers) - 1, 1)]


def sliced(
    X: Any, chunks: Any = None, read: Callable[[int, int], Any] | None = None
) -> OnDiskArray:
    """Anything with a shape, a NumPy dtype and row slices, such as a zarr array."""

    def by_slice(start: int, end: int) -> Any:
        try:
            return X[start:end]
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"This {type(X).__name__} has a shape and a dtype, but gives no slice of rows "
                f"({error}). Pass numpy.asarray of it, if that fits in memory."
            ) from error

    shape = tuple(map(int, X.shape))
    return OnDiskArray(shape, X.dtype, read or by_slice, dense_starts(shape, X.dtype, chunks))
