"""Applies a fitted map to rows, whether they are dense, sparse or on a cluster."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _input, _pcakit
from ._input import Array

#: The most cells of a sparse matrix that are written out at once.
_BLOCK_CELLS = 1 << 21


def plain_frame(columns: int) -> Array:
    """The frame that leaves cells as they are. A frame's rows are unit, mean, rest and gain, and
    it maps a cell to ``((x * unit - mean) - rest) * gain``."""
    frame = np.zeros((4, columns))
    frame[0] = frame[3] = 1.0
    return frame


def in_units_of(frame: Array, size: float) -> Array:
    """A frame that also divides by `size`, which keeps squares in range."""
    return np.vstack([frame[:3], frame[3] / size])


def product(a: Array, b: Array, offset: Array | None = None) -> Array:
    """``a @ b + offset`` in the precision of `a`. Its bits ignore the thread count."""
    return _pcakit.project(a, plain_frame(a.shape[1]), b.T, offset)


def checked_sparse(X: Any) -> Any:
    """A sparse matrix in compressed rows, which SciPy can be trusted with."""
    from scipy import sparse

    # Projecting on no axes checks every index and cell.
    table = _input.compressed(X)
    _input.call(X, _pcakit.project, table, plain_frame(X.shape[1]), np.empty((0, X.shape[1])))
    rows = sparse.csr_array(X, copy=True)
    rows.sum_duplicates()
    return rows


def dense_blocks(X: Any) -> Iterator[Array]:
    """A sparse matrix, a few rows at a time."""
    X, height = checked_sparse(X), max(_BLOCK_CELLS // X.shape[1], 1)
    for start in range(0, max(X.shape[0], 1), height):
        yield _input.matrix(X[start : start + height].toarray())


def map_rows(X: Any, function: Callable[[Array], Array], width: int | None) -> Any:
    """`function` of dense blocks of rows; lazily for a Dask array. Without a `width` it gives one
    value per row."""
    if _input.is_dask(X):
        from ._dask import map_lazily

        return map_lazily(X, function, width)
    if _input.is_sparse(X):
        return np.concatenate([function(block) for block in dense_blocks(X)])
    return _input.call(X, function, _input.matrix(X))


def project(X: Any, frame: Array, axes: Array, offset: Array | None = None) -> Any:
    """``frame(X) @ axes.T + offset``."""
    if offset is None and _input.is_sparse(X):
        return _input.call(X, _pcakit.project, _input.compressed(X), frame, axes)
    return map_rows(X, lambda rows: _pcakit.project(rows, frame, axes, offset), len(axes))


def restore(scores: Any, axes: Array, mean: Array | None) -> Any:
    """``scores @ axes + mean``, for scores as a user passes them to `inverse_transform`."""
    shape = np.shape(scores)
    if len(shape) == 1 and not _input.is_dask(scores):
        return restore(_input.numbers(scores, "X")[None], axes, mean)[0]
    if len(shape) == 2 and shape[1] != len(axes):
        raise ValueError(f"X has {shape[1]} columns, but the model has {len(axes)} components.")
    if len(shape) == 2 and len(axes) == 0:
        scores, axes = np.zeros((shape[0], 1), scores.dtype), np.zeros((1, axes.shape[1]))
    return project(scores, plain_frame(len(axes)), axes.T, mean)


def flat_log_density(
    frame: Array, axes: Array, deviations: Array, noise: float
) -> Callable[[Array], Array]:
    """The log density of a Gaussian that has, in `frame`, these deviations along its axes and
    `noise` in every other direction."""
    others = frame.shape[1] - len(axes)
    size = noise if others else deviations[0]
    peak = np.log(frame[3]).sum() - np.log(deviations).sum() - others * np.log(size)
    peak -= 0.5 * frame.shape[1] * np.log(2 * np.pi)
    frame, factors = in_units_of(frame, size), size / deviations

    def log_density(rows: Array) -> Array:
        within, outside = _pcakit.distances(rows, frame, axes, factors, others > 0)
        squares = within + outside if others else within
        return np.asarray(peak - 0.5 * squares, _input.result_type([rows.dtype]))

    return log_density


def flat_matrix(axes: Array, along: Array, outside: float, scale: Array) -> Array:
    """The symmetric matrix with the values `along` on its axes and `outside` elsewhere, with rows
    and columns then multiplied by `scale`."""
    scaled = axes * scale
    matrix = product(scaled.T * (along - outside), scaled)
    matrix.flat[:: len(matrix) + 1] += outside * scale**2
    return mirrored(matrix)


def mirrored(matrix: Array) -> Array:
    """Makes a matrix that is symmetric but for rounding exactly so, in place."""
    for i in range(len(matrix)):
        matrix[i, i + 1 :] = matrix[i + 1 :, i]
    return matrix
