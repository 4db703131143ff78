"""The state of an `IncrementalPCA`. A stream never changes; a batch makes a new one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from . import _columns, _input, _pcakit, _rows
from ._input import Array


@dataclass(frozen=True)
class Stream:
    #: The weight, the rows, four vectors, and the scatter matrix or None.
    moments: Any
    #: While there is no scatter matrix: blocks of the rows of a matrix F that has FᵀF for one.
    factor: tuple[Array, ...]
    single: bool
    exact: bool

    @property
    def rows(self) -> int:
        return int(self.moments[1])

    @property
    def columns(self) -> int:
        return int(self.moments[2].shape[1])

    def stacked(self) -> Array | None:
        return np.vstack(self.factor) if self.factor else None

    def _full_moments(self) -> Any:
        factor = self.stacked()
        return self.moments if factor is None else _pcakit.stream_complete(self.moments, factor)

    def merged(self, other: Self, count: int | None) -> Self:
        single, exact = self.single and other.single, self.exact and other.exact
        if not (self.factor and other.factor):
            moments = _pcakit.merge_moments(self._full_moments(), other._full_moments())
            return type(self)(moments, (), single, exact)
        link = _pcakit.stream_link(self.moments, other.moments)
        moments = _pcakit.merge_moments(self.moments, other.moments)
        return type(self)(moments, (*self.factor, *other.factor, link), single, exact)._bounded(
            count
        )

    def _bounded(self, count: int | None) -> Self:
        """The same stream within O(min(n, d)·d) memory or, if that is too much, O(count·d)."""
        held = sum(map(len, self.factor))
        if self.exact and self.rows >= self.columns and _has_room(self.columns, self.columns):
            return replace(self, moments=self._full_moments(), factor=())
        if self.exact and _has_room(held, self.columns):
            return self
        if count is None:
            raise MemoryError(
                f"All components of {self.rows} rows by {self.columns} columns need about "
                f"{_need(held, self.columns) / 2**30:.2f} GiB, "
                "more memory than is available; set n_components."
            )
        # Spare rows make the truncation at least as accurate as one to `count` rows.
        kept = 2 * count + 10
        if kept >= min(held, self.columns):
            return self
        return replace(
            self, factor=(_pcakit.stream_truncate(np.vstack(self.factor), kept),), exact=False
        )


def _need(rows: int, columns: int) -> float:
    """The bytes for a factor, its copy while it is decomposed, and the eigensolver."""
    return 24.0 * rows * columns + 40.0 * min(rows, columns) ** 2


def _has_room(rows: int, columns: int) -> bool:
    return _pcakit.fits(_need(rows, columns))


def extended(stream: Stream | None, X: Any, count: int | None) -> Stream:
    """A stream with the rows of `X` added."""
    sparse = _input.is_sparse(X)
    table = _input.compressed(X) if sparse else _input.matrix(X)
    batch: Any = X if sparse else table
    (rows, columns), single = batch.shape, _input.result_type([batch.dtype]) == np.float32
    if rows == 0 and stream is not None:
        return stream
    if (stream is not None and not stream.factor) or (
        rows >= columns and _has_room(columns, columns)
    ):
        added = Stream(
            _columns.call(X, _pcakit.moments, table, None, True, False), (), single, True
        )
        return added if stream is None else stream.merged(added, count)
    height = max(2**24 // columns, 16)
    if rows > height and not sparse:
        # An error then counts rows from the start of the batch.
        _columns.call(X, _pcakit.moments, table, None, False, False)
    blocks = (
        _rows.dense_blocks(X)
        if sparse
        else (batch[i : i + height] for i in range(0, max(rows, 1), height))
    )
    for block in blocks:
        if stream is not None and not stream.factor:
            stream = extended(stream, block, count)
            continue
        moments, deviations = _columns.call(
            X, _pcakit.stream_extend, stream.moments if stream else None, block
        )
        before = stream or Stream(moments, (), True, True)
        stream = Stream(
            moments, (*before.factor, deviations), before.single and single, before.exact
        )._bounded(count)
    assert stream is not None
    return stream
