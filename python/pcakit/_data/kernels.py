"""Kernel values that the core cannot compute: those of a callable, and those of sparse rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels
from sklearn.utils.extmath import row_norms

from . import arrays
from .arrays import Array

#: Up to this sum of two squared lengths, times gamma, a dot product gives their distance to 1e-12.
_SHORT = 4096
#: A bound on the rounding of an exponent, as a fraction of that sum.
_ROUNDING = 1e-12
#: Below this exponent, a kernel value is under the rounding of those near 1.
_VANISHING = -40


def _origin(basis: Any) -> Array:
    """The mean of each column that is over half full. Other means are small beside the spread."""
    filled = np.bincount(basis.indices, minlength=basis.shape[1])
    return np.where(2 * filled > basis.shape[0], basis.mean(axis=0), 0.0)


def _moved(rows: Any, origin: Array) -> Any:
    if not arrays.is_sparse(rows):
        return rows - origin
    return rows - sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(origin[None])


def _refine_rbf(values: Array, rows: Any, basis: Any, origin: Array, gamma: float) -> None:
    """Redo from their differences the pairs that are close but far from `origin`, where distances
    from dot products have lost their digits."""
    lengths = [gamma * row_norms(_moved(side, origin), squared=True) for side in (rows, basis)]
    if sum(side.max() for side in lengths) <= _SHORT:
        return
    rows = sparse.csr_array(rows)
    for i, length in enumerate(lengths[0]):
        both = length + lengths[1]
        close = np.flatnonzero(
            (both > _SHORT) & (values[i] >= np.exp(_VANISHING - _ROUNDING * both))
        )
        if len(close):
            steps = basis[close] - rows[np.full(len(close), i)]
            values[i, close] = np.exp(-gamma * row_norms(steps, squared=True))


def kernel_values(rows: Any, basis: Any, kernel: Any, parameters: dict[str, Any]) -> Array:
    """The kernel between `rows` and `basis`, up to terms that centring removes. Without `rows` it
    is that of `basis` with itself."""
    if rows is not None and rows.shape[0] == 0:
        return np.empty((0, basis.shape[0]))
    sides = [side.astype(np.float64, copy=False) for side in (rows, basis) if side is not None]
    origin = _origin(sides[-1]) if kernel in ("linear", "rbf") else np.zeros(1)
    moved = [_moved(side, origin) for side in sides] if origin.any() else sides
    values = arrays.matrix(
        pairwise_kernels(*moved, metric=kernel, filter_params=True, **parameters)
    )
    if kernel == "rbf":
        _refine_rbf(values, sides[0], sides[-1], origin, parameters["gamma"])
    if not np.isfinite(values).all():
        raise ValueError("The kernel is not finite: it gave NaN or infinity for some pair of rows.")
    return values
