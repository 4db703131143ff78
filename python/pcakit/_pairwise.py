"""Kernel values that the core cannot compute: those of a callable, and those of sparse rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_kernels

from . import _input
from ._input import Array


def _origin(basis: Any) -> Array:
    """The mean of each column that is more than half full. No other can dwarf its deviation."""
    filled = np.bincount(basis.indices, minlength=basis.shape[1])
    return np.where(2 * filled > basis.shape[0], basis.mean(axis=0), 0.0)


def _moved(rows: Any, origin: Array) -> Any:
    if not _input.is_sparse(rows):
        return rows - origin
    return rows - sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(origin[None])


def kernel_values(rows: Any, basis: Any, kernel: Any, parameters: dict[str, Any]) -> Array:
    """The kernel between `rows` and `basis`, up to terms that centring removes. Without `rows` it
    is that of `basis` with itself."""
    if rows is not None and rows.shape[0] == 0:
        return np.empty((0, basis.shape[0]))
    sides = [side.astype(np.float64, copy=False) for side in (rows, basis) if side is not None]
    if kernel in ("linear", "rbf") and (origin := _origin(sides[-1])).any():
        sides = [_moved(side, origin) for side in sides]
    values = _input.matrix(
        pairwise_kernels(*sides, metric=kernel, filter_params=True, **parameters)
    )
    if not np.isfinite(values).all():
        raise ValueError("The kernel is not finite: it gave NaN or infinity for some pair of rows.")
    return values
