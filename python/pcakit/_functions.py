"""Functions that need no estimator."""

from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from . import _pcakit
from ._base.parameters import BOOL, check, integer, number, one_of
from ._data import Source, arrays, centred_source, labels
from ._data.arrays import Array
from ._runtime.warnings import review_distances, review_robust_rows, warn_out_of_range


def get_num_threads() -> int:
    """The thread limit, which starts at ``OMP_NUM_THREADS`` or else the number of processors."""
    return int(_pcakit.get_num_threads())


def set_num_threads(n: int) -> None:
    """Limit later computations in this process to `n` threads. No result depends on it."""
    check("set_num_threads", "n", n, integer(1))
    _pcakit.set_num_threads(n)


def covariance(X: Any, *, ddof: float = 1, sample_weight: Any = None) -> Array:
    """The covariance of the columns of `X`, in one pass and without a centred copy.

    Parameters
    ----------
    X : array, data frame, sparse matrix or Dask array of shape (n_samples, n_features)
    ddof : float
        The divisor is ``n - ddof``, or with weights ``sum(w) - ddof * min(1, sum(w**2) / sum(w))``.
    sample_weight : array of shape (n_samples,), optional
        Whole numbers count rows. Small weights, such as those that sum to 1, are NumPy's
        ``aweights``.

    Examples
    --------
    >>> covariance([[1, 2], [3, 6], [5, 10]])
    array([[ 4.,  8.],
           [ 8., 16.]])
    """
    check("covariance", "ddof", ddof, number(0))
    source = centred_source(X, sample_weight)
    matrix, in_range = source.call(_pcakit.scatter, source.weights, ddof)
    if not in_range:
        warn_out_of_range(matrix.dtype)
    return np.asarray(matrix)


def correlation(
    X: Any, method: Literal["pearson", "polychoric"] = "pearson", *, sample_weight: Any = None
) -> Array:
    """The correlations of the columns of `X`. A column that varies only by rounding is an error.

    Parameters
    ----------
    X, sample_weight
        As for `covariance`.
    method : {"pearson", "polychoric"}
        "polychoric" is for ordinal answers of up to 32 levels, such as rating scales. It estimates
        the correlations of the Gaussian variables behind the answers, in two steps as R's psych
        does. It takes missing values, and uses the rows where both columns of a pair are observed.
    """
    check("correlation", "method", method, one_of("pearson", "polychoric"))
    source = centred_source(X, sample_weight)
    if method == "polychoric":
        return np.asarray(source.call(_pcakit.polychoric, source.weights))
    matrix: Array = source.call(_pcakit.scatter, source.weights, None)[0]
    return matrix


def mahalanobis(
    X: Any, reference: Any = None, *, squared: bool = False, robust: bool = False
) -> Any:
    """The Mahalanobis distance of each row of `X`, under the mean and covariance of `reference`.

    The columns' units do not matter. A singular covariance is an error that names its columns.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
    reference : array or data frame, optional
        `X` by default.
    squared : bool
        Return squared distances.
    robust : bool
        Use the mean and covariance of ``Gaussian(robust=True)``, so that outliers cannot mask each
        other.

    Examples
    --------
    >>> mahalanobis([[4.0]], [[0.0], [1.0], [2.0]])
    array([3.])
    """
    check("mahalanobis", "squared", squared, BOOL)
    check("mahalanobis", "robust", robust, BOOL)
    basis = centred_source(X) if reference is None else centred_source(reference, name="reference")
    labels.check_same_columns(basis.labels and list(map(str, basis.labels)), X)
    where = "" if reference is None else "In reference: "
    state, _ = basis.call(_pcakit.GAUSSIAN.fit, None, {"robust": robust}, where=where)
    fitted = SimpleNamespace(**basis.restored(state))
    source = basis if reference is None else centred_source(X, mean=fitted.mean_)
    if robust:
        review_robust_rows(*basis.shape)
    return review_distances(source.map(_pcakit.gaussian_distances, fitted, squared))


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
    labels.check_same_rows(X, y, "y")
    rows = arrays.as_columns(X)
    target = arrays.vector(y, "y", len(rows))
    table = np.empty((len(rows), rows.shape[1] + 1), arrays.result_type([rows.dtype, target.dtype]))
    table[:, :-1], table[:, -1] = rows, target
    coef, intercept = Source(X, table).call(_pcakit.total_least_squares)
    return coef, intercept
