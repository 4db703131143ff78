"""Hands the core's passes out to Dask workers, and adds up their results in a tree.

The array is recut into strips that are whole along the side a pass works in. Only moments, square
matrices of that side, and a few vectors ever leave a worker.
"""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import cloudpickle
import dask
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from . import _columns, _input, _pcakit
from ._input import Array
from ._maps import check_cells, plain_frame

_FAN_IN = 4
Strip = tuple[Any, slice]


def _measure(
    block: Any, weights: Array | None, full: bool, single: bool, corner: tuple[int, int]
) -> Any:
    block = _input.matrix(block)
    try:
        if weights is not None and weights.max() < 1e-100:
            check_cells(block, block.shape[1])
            return None
        return _pcakit.moments(block, weights, full, single)
    except ValueError as error:
        _columns.relocate(error, *corner)
        raise


def _merge(*parts: Any) -> Any:
    """The moments of several blocks together. A block of no weight has None."""
    moments = [part for part in parts if part is not None]
    return reduce(_pcakit.merge_moments, moments) if moments else None


def _run(
    block: Any, weights: Array | None, name: str, frame: Array, columns: slice, *how: Any
) -> Array:
    return _pcakit.matrix_pass(_input.matrix(block), weights, (name, frame[:, columns], *how))


def _add(*parts: Array) -> Array:
    return reduce(np.add, parts)


def _join_factors(*factors: Array) -> Array:
    stack = np.vstack(factors)
    return _pcakit.matrix_pass(
        stack, None, ("factor", plain_frame(stack.shape[1]), False, False, None)
    )


def _tree(parts: list[Any], combine: Callable[..., Any]) -> Any:
    while len(parts) > 1:
        parts = [delayed(combine)(*parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _with_known_sizes(X: Any, axes: tuple[int, ...]) -> Any:
    if len(X.shape) == 2 and any(np.isnan(X.shape[axis]) for axis in axes):
        X = X.copy().compute_chunk_sizes()
    _input.check_shape(X.shape)
    _input.numbers(np.empty(0, X.dtype), "X")
    return X


def _whole_along(X: Any, axis: int) -> Any:
    """Recut so that no block is split along `axis`, nor much larger than Dask's chunk size."""
    if X.numblocks[axis] == 1:
        return X
    if np.isnan(X.shape[1 - axis]):
        return X.rechunk({axis: -1})
    most = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    cells = max(X.chunksize[0] * X.chunksize[1], most // 32)
    return X.rechunk(
        {axis: -1, 1 - axis: max(min(cells // X.shape[axis], X.chunksize[1 - axis]), 1)}
    )


class Remote:
    """A Dask array as the core's table."""

    def __init__(self, X: Any, sample_weight: Any) -> None:
        self.array = _with_known_sizes(X, (0, 1))
        self.shape: tuple[int, int] = (int(self.array.shape[0]), int(self.array.shape[1]))
        self.single = _input.result_type([X.dtype]) == np.float32
        self.weights = _input.weights_of(sample_weight, self.shape[0])
        # A column of zeros stands in, to have the core check the rows and the weights.
        _pcakit.moments(
            np.broadcast_to(
                0.0, (min(self.shape[0], 1) if self.weights is None else self.shape[0], 1)
            ),
            self.weights,
            False,
            False,
        )
        self._strips: dict[bool, list[Strip]] = {}

    def strips(self, of_columns: bool) -> list[Strip]:
        if of_columns not in self._strips:
            array = _whole_along(self.array, int(not of_columns))
            edges = pairwise(accumulate(array.chunks[int(of_columns)], initial=0))
            blocks = zip(array.to_delayed().ravel(), edges, strict=True)
            self._strips[of_columns] = [
                (b, slice(*edge)) for b, edge in blocks if edge[0] < edge[1]
            ]
        return self._strips[of_columns]

    def _weights(self, rows: slice) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def moments(self, full: bool, single: bool) -> Any:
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
        return (*found[0][:2], np.hstack([part[2] for part in found]), None)

    def matrix_pass(
        self, name: str, frame: Array, by_rows: bool, single: bool, vectors: Array | None
    ) -> Any:
        shared = [delayed(value) for value in (frame, vectors)]
        parts = []
        for block, span in self.strips(by_rows):
            rows, columns = (slice(None), span) if by_rows else (span, slice(None))
            parts.append(
                delayed(_run)(
                    block, self._weights(rows), name, shared[0], columns, by_rows, single, shared[1]
                )
            )
        if name == "lift":
            return np.hstack(compute(*parts))
        return _tree(parts, _join_factors if name == "factor" else _add)


def map_lazily(X: Any, function: Callable[[Array], Array], width: int | None) -> Any:
    """`function` of each strip of rows, when the result is computed."""
    X = _whole_along(_with_known_sizes(X, (1,)), 1)
    meta = np.empty((0,) if width is None else (0, width), _input.result_type([X.dtype]))
    shape = {"drop_axis": 1} if width is None else {"chunks": (X.chunks[0], (width,))}
    starts = list(accumulate(X.chunks[0], initial=0))
    # The result belongs to the model as it is now, whatever happens to that meanwhile.
    function = cloudpickle.loads(cloudpickle.dumps(function))

    def apply(block: Any, block_id: tuple[int, ...]) -> Array:
        try:
            return _columns.call(None, function, _input.matrix(block))
        except ValueError as error:
            if np.isnan(starts[block_id[0]]):
                error.args = (f"In block {block_id[0]}, {error}",)
            else:
                _columns.relocate(error, starts[block_id[0]])
            raise

    return X.map_blocks(apply, meta=meta, **shape)
