"""Frames, and the small matrices of a fitted model. Products go through the core."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _input, _pcakit
from ._input import Array
from ._warnings import check_range


def plain_frame(columns: int) -> Array:
    """The frame that leaves cells as they are. A frame's rows are unit, mean, rest and gain, and
    it maps a cell to ``((x * unit - mean) - rest) * gain``."""
    frame = np.zeros((4, columns))
    frame[0] = frame[3] = 1.0
    return frame


def framed(rows: Array, frame: Array) -> Array:
    """A float64 copy of `rows` in a fitted frame, whose unit is 1."""
    return np.asarray((rows - frame[1] - frame[2]) * frame[3])


def check_cells(table: Any, columns: int) -> None:
    """Refuse a cell that is not finite, or an index out of range, by projecting on no axes."""
    _pcakit.project(table, plain_frame(columns), np.empty((0, columns)))


def in_units_of(frame: Array, size: float) -> Array:
    """A frame that also divides by `size`, which keeps squares in range."""
    return np.vstack([frame[:3], frame[3] / size])


def squares_from(size: float, squares: Array, dtype: Any, what: str) -> Array:
    """Float64 `squares` taken in units of `size`, in the input's units. It overwrites them, and
    warns if `dtype` cannot hold the largest."""
    positive = squares.any()
    with np.errstate(over="ignore", under="ignore"):
        squares *= size
        squares *= size
        if positive:
            check_range(squares.max(), dtype, what)
        return squares.astype(dtype, copy=False)


def product(a: Array, b: Array, offset: Array | None = None) -> Array:
    """``a @ b + offset`` in the precision of `a`. Its bits ignore the thread count."""
    return _pcakit.project(a, plain_frame(a.shape[1]), b.T, offset)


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


def flat_matrix(axes: Array, along: Array, outside: float) -> Array:
    """The symmetric matrix with the values `along` on its axes and `outside` elsewhere."""
    axes = axes.astype(float, copy=False)
    matrix = product(axes.T * (along - outside), axes)
    matrix.flat[:: len(matrix) + 1] += outside
    return _mirrored(matrix)


def rescaled(matrix: Array, scale: Array, dtype: Any) -> Array:
    """A framed covariance or precision matrix, with its rows and columns times `scale`."""
    varying = matrix.diagonal() > 0
    with np.errstate(over="ignore", under="ignore"):
        matrix *= scale
        matrix *= scale[:, None]
        check_range(matrix.diagonal()[varying], dtype, "A diagonal entry")
        return _mirrored(matrix).astype(dtype, copy=False)


def _mirrored(matrix: Array) -> Array:
    """Makes a matrix that is symmetric but for rounding exactly so, in place."""
    for i in range(len(matrix)):
        matrix[i, i + 1 :] = matrix[i + 1 :, i]
    return matrix
