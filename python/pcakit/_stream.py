"""The state of an `IncrementalPCA`. A stream never changes; a batch makes a new one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from . import _columns, _input, _pcakit, _rows
from ._input import Array

#: Touching the scatter matrix costs as much as the products of some hundreds of rows, so small
#: batches wait for more. With fewer columns than this, it costs less than a call.
_BUFFERED_COLUMNS = 64
#: A sparse batch is written out to wait if it has fewer rows than this.
_BUFFERED_SPARSE_ROWS = 256
#: Up to this many rows for each column, products with the waiting rows cost less than adding them.
_WAITING_SHARE = 0.4


@dataclass(frozen=True)
class Stream:
    #: The weight, the rows, four vectors, and the scatter matrix or None.
    moments: Any
    #: While there is no scatter matrix: blocks of the rows of a matrix F that has FᵀF for one.
    factor: tuple[Array, ...]
    single: bool
    exact: bool
    #: Once there is one: copies of batches that the moments do not include yet.
    waiting: tuple[Array, ...] = ()
    #: The axes when they were last read, which the next search starts from.
    start: Array | None = None

    @property
    def rows(self) -> int:
        return int(self.moments[1]) + sum(map(len, self.waiting))

    @property
    def columns(self) -> int:
        return int(self.moments[2].shape[1])

    def stacked(self) -> Array | None:
        return np.vstack(self.factor) if self.factor else None

    def _full_moments(self) -> Any:
        factor = self.stacked()
        return self.moments if factor is None else _pcakit.stream_complete(self.moments, factor)

    def settled(self) -> Self:
        """The same stream with no rows waiting."""
        if not self.waiting:
            return self
        moments = _pcakit.stream_absorb(self.moments, np.vstack(self.waiting))
        return replace(self, moments=moments, waiting=())

    def buffering(self, batches: tuple[Array, ...]) -> Self:
        """The stream with more rows waiting, though always fewer than it has columns."""
        longer = replace(self, waiting=self.waiting + batches)
        return longer if sum(map(len, longer.waiting)) < self.columns else longer.settled()

    def decomposed(self, count: int) -> tuple[Self, Any]:
        """The same stream with any work that this has done on it, and its components."""
        how = (count, self.single, self.start)
        if 0 < sum(map(len, self.waiting)) < _WAITING_SHARE * self.columns:
            weight, rows, vectors, scatter = self.moments
            parts = ((weight, rows, vectors, None), scatter, np.vstack(self.waiting))
            if found := _pcakit.stream_decompose_beside(*parts, *how):
                return self, found
        stream = self.settled()
        return stream, _pcakit.stream_decompose(stream.moments, stream.stacked(), *how)

    def column_moments(self) -> Array:
        """The four vectors for all rows, without work on the scatter matrix."""
        weight, rows, vectors, _ = self.moments
        moments: _pcakit._Moments = (weight, rows, vectors, None)
        if self.waiting:
            added = _pcakit.moments(np.vstack(self.waiting), None, False, False)
            moments = _pcakit.merge_moments(moments, added)
        return np.asarray(moments[2])

    def merged(self, other: Self, count: int | None) -> Self:
        single, exact = self.single and other.single, self.exact and other.exact
        if not (self.factor and other.factor):
            moments = _pcakit.merge_moments(self._full_moments(), other._full_moments())
            joined = type(self)(moments, (), single, exact, start=self.start)
            return joined.buffering(self.waiting + other.waiting)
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


def _with_batch(stream: Stream, X: Any, table: Any) -> Stream:
    """A stream with a scatter matrix, and the rows of `X` added. `table` is `X` for the core."""
    if stream.columns >= _BUFFERED_COLUMNS:
        if _input.is_sparse(X):
            if X.shape[0] < _BUFFERED_SPARSE_ROWS:
                blocks = _rows.dense_blocks(X)
                return stream.buffering(tuple(_copy(block) for block in blocks))
        elif len(table) < stream.columns and np.isfinite(table).all():
            return stream.buffering((_copy(table),))
    return replace(
        stream, moments=_columns.call(X, partial(_pcakit.stream_absorb, stream.moments), table)
    )


def _copy(rows: Array) -> Array:
    return np.array(rows, _input.result_type([rows.dtype]), order="C")


def extended(stream: Stream | None, X: Any, count: int | None) -> Stream:
    """A stream with the rows of `X` added."""
    sparse = _input.is_sparse(X)
    table = _input.compressed(X) if sparse else _input.matrix(X)
    batch: Any = X if sparse else table
    (rows, columns), single = batch.shape, _input.result_type([batch.dtype]) == np.float32
    if rows == 0 and stream is not None:
        return stream
    if stream is not None and not stream.factor:
        return _with_batch(replace(stream, single=stream.single and single), X, table)
    if rows >= columns and _has_room(columns, columns):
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
