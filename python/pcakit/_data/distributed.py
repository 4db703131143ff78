"""Hands the core's passes out to Dask workers, and adds up their results in a tree.

The array is recut into strips that are whole along the side a pass works in. Only moments, square
matrices of that side, and a few vectors ever leave a worker.
"""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from .. import _pcakit
from . import arrays, numeric
from .arrays import Array
from .errors import explained, moved
from .forms import column_name
from .integers import CHECKED, RoundingError, Rule, is_wide, origin_near
from .source import Source, core_of

_FAN_IN = 4
#: The core counts a weight under this as zero.
_LEAST_WEIGHT = 1e-100
Strip = tuple[Any, slice]


def _measure(
    block: Any, weights: Array | None, full: bool, single: bool, corner: tuple[int, int]
) -> Any:
    block = core_of(block)
    try:
        if weights is not None and weights.max() < _LEAST_WEIGHT:
            return _pcakit.check_entries(block)
        return _pcakit.block_moments(block, weights, full, single)
    except _pcakit.Refusal as refusal:
        raise moved(refusal, lambda row: corner[0] + row, corner[1]) from None


def _merge(*parts: Any) -> Any:
    """The moments of several blocks together. A block of no weight has None."""
    moments = [part for part in parts if part is not None]
    return reduce(_pcakit.merge_moments, moments) if moments else None


def _run(
    block: Any, weights: Array | None, name: str, terms: list[Array], columns: slice, *how: Any
) -> Any:
    standardizer = [term[columns] for term in terms]
    return _pcakit.block_pass(core_of(block), weights, (name, standardizer, *how))


def _add(*parts: Array) -> Array:
    return reduce(np.add, parts)


def _join_factors(*factors: Array) -> Any:
    return _pcakit.block_factor(np.vstack(factors))


def _tree(parts: list[Any], combine: Callable[..., Any]) -> Any:
    while len(parts) > 1:
        parts = [delayed(combine)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _with_known_sizes(X: Any, axes: tuple[int, ...]) -> Any:
    if len(X.shape) == 2 and any(np.isnan(X.shape[axis]) for axis in axes):
        X = X.copy().compute_chunk_sizes()
    numeric.check_shape(X.shape)
    return X


def _whole_along(X: Any, axis: int) -> Any:
    """Recut so that no block is split along `axis`, nor much larger than Dask's chunk size."""
    if X.numblocks[axis] == 1:
        return X
    if np.isnan(X.shape[1 - axis]):
        return X.rechunk({axis: -1})
    most = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    entries = max(X.chunksize[0] * X.chunksize[1], most // 32)
    return X.rechunk(
        {axis: -1, 1 - axis: max(min(entries // X.shape[axis], X.chunksize[1 - axis]), 1)}
    )


def _partition(frame: Any, dtype: Any, rule: Rule) -> Array:
    return arrays.matrix(frame, rule=rule).astype(dtype, copy=False)


def _widen_marker(block: Array, marker: float, column_likes: Sequence[Array]) -> Array:
    """`block`, with `marker` wherever a column held it in a narrower float."""
    narrow = [(j, like.dtype.type) for j, like in enumerate(column_likes) if like.dtype.kind == "f"]
    block = block.copy()
    with np.errstate(over="ignore"):
        for j, rounded in narrow:
            block[block[:, j] == rounded(marker), j] = marker
    return block


class Distributed(Source):
    """A Dask array or frame. The core calls back for each pass, and for blocks of rows."""

    def __init__(self, given: Any, table: Any, rule: Rule) -> None:
        super().__init__(given, self)
        #: The results of a container that only holds a Dask array are computed.
        self.lazy = given is table
        if arrays.is_dask(table):
            table = _with_known_sizes(table, (1,))
            self.like = numeric.real(np.empty(0, table.dtype), "X", in_place=True)
            self._wide = is_wide(table.dtype)
            if self._wide and rule is not CHECKED:
                table = _whole_along(table, 1).map_blocks(
                    partial(_partition, dtype=float, rule=rule), meta=np.empty((0, 0))
                )
        else:
            dtypes = table._meta.dtypes
            self._wide = any(
                getattr(dtype, "itemsize", 8) >= 8 and dtype.kind in "iuO" for dtype in dtypes
            )
            self.column_likes = [
                arrays.numbers(column, column_name(label, "X"), in_place=True)
                for label, column in table._meta.items()
            ]
            self.like = np.empty(
                (0, len(dtypes)), arrays.result_type(c.dtype for c in self.column_likes)
            )
            table = table.map_partitions(
                partial(_partition, dtype=self.like.dtype, rule=rule), meta=self.like
            )
        self._rows = _with_known_sizes(table, (1,))
        self._strips: dict[bool, list[Strip]] = {}

    @cached_property
    def array(self) -> Any:
        return _with_known_sizes(self._rows, (0,))

    @property
    def shape(self) -> tuple[int, int]:
        if self.core is not self:
            return int(self.core.shape[0]), self.columns
        try:
            return int(self.array.shape[0]), self.columns
        except RoundingError:
            # Counting a frame's rows reads them, and so can be the first to meet large integers.
            if self.shifted is None:
                raise
            return int(self.shifted().shape[0]), self.columns

    @property
    def columns(self) -> int:
        return int(self._rows.shape[1])

    def block(self, index: int) -> Any:
        strips = self.strips(False)
        return core_of(strips[index][0].compute()) if strips else np.empty((0, self.columns))

    def strips(self, of_columns: bool) -> list[Strip]:
        if of_columns not in self._strips:
            array = _whole_along(self.array, int(not of_columns))
            edges = pairwise(accumulate(array.chunks[int(of_columns)], initial=0))
            blocks = zip(array.to_delayed().ravel(), edges, strict=True)
            self._strips[of_columns] = [
                (b, slice(*edge)) for b, edge in blocks if edge[0] < edge[1]
            ]
        return self._strips[of_columns]

    def under(self, weights: Array) -> "Distributed":
        """The same rows under other weights."""
        other = copy(self)
        other.core, other.weights = other, weights
        return other

    def joined(self, right: Source, beside: Callable[[Any, Any], Any]) -> "Distributed":
        """The columns of this table and of `right`, which workers put `beside` each other."""
        left: Any = _whole_along(self.array, 1)
        chunks = (left.chunks[0], right.columns)
        if isinstance(right, Distributed):
            other = right.array.rechunk(chunks)
        else:
            other = dask.array.from_array(arrays.matrix(right.whole(), "y"), chunks, name=False)
        chunks = (left.chunks[0], self.columns + right.columns)
        both = dask.array.map_blocks(beside, left, other, chunks=chunks, meta=np.empty((0, 0)))
        return _Joined(None, both, CHECKED)

    def _weights(self, rows: slice) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def moments(self, full: bool, single: bool) -> Any:
        # A column of zeros stands in, to have the core check the rows and the weights.
        count = min(self.shape[0], 1) if self.weights is None else self.shape[0]
        _pcakit.block_moments(np.broadcast_to(0.0, (count, 1)), self.weights, False, False)
        measure = delayed(_measure)
        if full or self.shape[1] <= self.shape[0]:
            parts = [
                measure(block, self._weights(rows), full, single, (rows.start, 0))
                for block, rows in self.strips(False)
            ]
            return _tree(parts, _merge)
        parts = [
            measure(block, self.weights, False, single, (0, columns.start))
            for block, columns in self.strips(True)
        ]
        found = compute(*parts)
        return (*found[0][:2], list(np.hstack([part[2] for part in found])), None)

    def run_pass(
        self, name: str, terms: list[Array], by_rows: bool, single: bool, vectors: Array | None
    ) -> Any:
        shared = [delayed(value) for value in (terms, vectors)]
        parts = []
        for block, span in self.strips(by_rows):
            rows, columns = (slice(None), span) if by_rows else (span, slice(None))
            parts.append(
                delayed(_run)(
                    block, self._weights(rows), name, shared[0], columns, by_rows, single, shared[1]
                )
            )
        if name == "back_project":
            return np.hstack(compute(*parts))
        return _tree(parts, _join_factors if name == "factor" else _add)

    def map(self, function: Callable[..., Any], model: Any, *arguments: Any) -> Any:
        """`function` of each strip of rows, on the workers."""
        # A lazy result cannot be tried again, so large integers are shifted from the start.
        if self._wide and self.shifted and origin_near([model.mean_]).any():
            return self.shifted().map(function, model, *arguments)
        # The result belongs to the model as it is now, whatever happens to that meanwhile.
        X = _whole_along(self._rows if self.lazy else self.array, 1)
        model, marker = deepcopy(self.moved(model)), getattr(model, "missing_values", np.nan)
        if self.column_likes and not np.isnan(marker):
            X = X.map_blocks(
                partial(_widen_marker, marker=marker, column_likes=self.column_likes), meta=X._meta
            )
        none = np.empty((0, self.columns), arrays.result_type([self.like.dtype]))
        meta = Source(None, none).map(function, model, *arguments)
        shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], meta.shape[1:])}
        starts = list(accumulate(X.chunks[0], initial=0))

        def apply(block: Any, block_id: tuple[int, ...]) -> Any:
            start = starts[block_id[0]]
            try:
                return function(core_of(block), model, *arguments)
            except _pcakit.Refusal as refusal:
                if np.isnan(start):
                    raise explained(refusal, None, where=f"In block {block_id[0]}, ") from None
                raise explained(moved(refusal, lambda row: start + row), None, model) from None

        result = X.map_blocks(apply, meta=meta, **shape)
        return result if self.lazy else result.compute()


class _Joined(Distributed):
    """Two tables side by side. A pass over one fold leaves out the strips of the other folds."""

    def strips(self, of_columns: bool) -> list[Strip]:
        strips, weights = super().strips(of_columns), self.weights
        return strips if weights is None else [one for one in strips if weights[one[1]].any()]
