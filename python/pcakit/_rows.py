"""Hands rows to the core, whether they are dense, sparse or on a cluster."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _columns, _input, _pcakit
from ._input import Array
from ._maps import check_cells, plain_frame
from ._warnings import warn

#: The most cells of a sparse matrix that are written out at once.
_BLOCK_CELLS = 1 << 21


def source(X: Any, sample_weight: Any = None) -> tuple[Any, Array | None]:
    """Dense, sparse or Dask data, and its weights, as the core takes them."""
    if type(X) is not np.ndarray:
        _columns.check_same_rows(X, sample_weight, "sample_weight")
        if _input.is_sparse(X):
            return _input.compressed(X), _input.weights_of(sample_weight, X.shape[0])
        if _input.is_dask(X):
            from ._dask import Remote

            return Remote(X, sample_weight), None
    X = _input.matrix(X)
    return X, _input.weights_of(sample_weight, len(X))


def review_weights(table: Any, weights: Array | None, ddof: float) -> None:
    """Warn if the weights of a `source` leave a divisor of nearly zero."""
    weights = getattr(table, "weights", weights)
    if weights is not None and (total := weights.sum(dtype=float)) < 1.1 * ddof:
        warn(
            f"sample_weight sums to {total:.6g}. Weights count rows, so variances are divided by "
            f"{total - ddof:.3g} and come out far too large. Rescale the weights to sum to the "
            "number of rows."
        )


def checked_sparse(X: Any) -> Any:
    """A sparse matrix in compressed rows, which SciPy can be trusted with."""
    from scipy import sparse

    _columns.call(X, check_cells, _input.compressed(X), X.shape[1])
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
    return _columns.call(X, function, _input.matrix(X))


def project(X: Any, frame: Array, axes: Array, offset: Array | None = None) -> Any:
    """``frame(X) @ axes.T + offset``."""
    if offset is None and _input.is_sparse(X):
        return _columns.call(X, _pcakit.project, _input.compressed(X), frame, axes)
    return map_rows(X, lambda rows: _pcakit.project(rows, frame, axes, offset), len(axes))


def restore(scores: Any, axes: Array, mean: Array | None) -> Any:
    """``scores @ axes + mean``, for scores as a user passes them to `inverse_transform`."""
    shape = np.shape(scores)
    if len(shape) == 1 and not _input.is_dask(scores):
        return restore(_input.numbers(scores, "X")[None], axes, mean)[0]
    if len(shape) == 2 and shape[1] != len(axes):
        raise ValueError(f"X has {shape[1]} columns, but the model has {len(axes)} components.")
    if len(shape) == 2 and len(axes) == 0:
        scores, axes = (
            np.zeros((shape[0], 1), _input.numbers(scores, "X").dtype),
            np.zeros((1, axes.shape[1])),
        )
    return project(scores, plain_frame(len(axes)), axes.T, mean)
