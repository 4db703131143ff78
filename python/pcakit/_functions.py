"""Statistics that need no estimator."""

from typing import Any

import numpy as np

from . import _columns, _input, _pcakit, _rows
from ._input import Array
from ._parameters import BOOL, check, number
from ._warnings import warn_out_of_range

__all__ = ["correlation", "covariance", "mahalanobis", "total_least_squares"]


def covariance(X: Any, *, ddof: float = 1, sample_weight: Any = None) -> Array:
    """The covariance of the columns of `X`, in one pass and without a centred copy.

    Parameters
    ----------
    X : array, data frame, sparse matrix or Dask array of shape (n_samples, n_features)
    ddof : float
        The divisor is ``sum(sample_weight) - ddof``.
    sample_weight : array of shape (n_samples,), optional
        How many times each row counts.

    Examples
    --------
    >>> covariance([[1, 2], [3, 6], [5, 10]])
    array([[ 4.,  8.],
           [ 8., 16.]])
    """
    check("covariance", "ddof", ddof, number(0))
    table, weights = _rows.source(X, sample_weight)
    matrix, in_range = _columns.call(X, _pcakit.scatter, table, weights, ddof)
    _rows.review_weights(table, weights, ddof)
    if not in_range:
        warn_out_of_range(matrix.dtype)
    return matrix


def correlation(X: Any, *, sample_weight: Any = None) -> Array:
    """The correlations of the columns of `X`. One that varies only by rounding is an error.

    The arguments are those of `covariance`.
    """
    return _columns.call(X, _pcakit.scatter, *_rows.source(X, sample_weight), None)[0]


def squared_distances(rows: Array, frame: Array, inverse_root: Array) -> Array:
    return _pcakit.distances(rows, frame, inverse_root.T, np.ones(len(inverse_root)), False)[0]


def distances_from(squares: Array, rows: Array, squared: bool) -> Array:
    check("mahalanobis", "squared", squared, BOOL)
    return np.asarray(
        squares if squared else np.sqrt(squares, out=squares), _input.result_type([rows.dtype])
    )


def mahalanobis(X: Any, reference: Any = None, *, squared: bool = False) -> Array:
    """The distance of each row of `X` from the mean and covariance of `reference`.

    The columns' units do not matter. A singular covariance is an error that names its columns.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
    reference : array or data frame, optional
        `X` by default.
    squared : bool
        Return squared distances.

    Examples
    --------
    >>> mahalanobis([[4.0]], [[0.0], [1.0], [2.0]])
    array([3.])
    """
    rows = _input.matrix(X)
    basis = rows if reference is None else _input.matrix(reference, "reference")
    labels = _input.labels_of(reference)
    _columns.check_same_columns(labels and list(map(str, labels)), X)
    try:
        fitted = _columns.call(
            X if reference is None else reference, _pcakit.gaussian_fit, basis, 1.0, 0.0
        )
    except ValueError as error:
        if reference is not None:
            error.args = (f"In reference: {error}",)
        raise
    squares = _columns.call(X, squared_distances, rows, fitted["_frame"], fitted["_inverse"])
    return distances_from(squares, rows, squared)


def total_least_squares(X: Any, y: Any) -> tuple[Array, float]:
    """The hyperplane ``y = X @ coef + intercept`` with the least perpendicular distance.

    Use it when `X` is measured with errors as large as those of `y`. A hyperplane that is vertical
    or not unique is an error.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features) or (n_samples,)
    y : array of shape (n_samples,)

    Returns
    -------
    coef : array of shape (n_features,)
    intercept : float

    Examples
    --------
    >>> coef, intercept = total_least_squares([0, 1, 2], [1, 3, 5])
    >>> coef.round(9), round(intercept, 9)
    (array([2.]), 1.0)
    """
    _columns.check_same_rows(X, y, "y")
    rows = _input.matrix(_input.numbers(X, "X")[:, None] if np.ndim(X) == 1 else X)
    target = _input.vector(y, "y", len(rows))
    table = np.empty((len(rows), rows.shape[1] + 1), _input.result_type([rows.dtype, target.dtype]))
    table[:, :-1], table[:, -1] = rows, target
    return _columns.call(X, _pcakit.total_least_squares, table)
