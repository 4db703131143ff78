"""Eigenvalue and singular value decompositions, whole or of the `k` largest values."""

from typing import Any

from . import _pcakit
from ._base import parameters as _parameters
from ._data import arrays as _arrays
from ._data import errors as _errors
from ._runtime import warnings as _warnings

__all__ = ["eigh", "svd"]

_COUNT = _parameters.NONE | _parameters.integer(1)


def eigh(A: Any, k: int | None = None) -> tuple[_arrays.Array, _arrays.Array]:
    """The eigenvalues, ascending, and eigenvectors, in columns, of a symmetric matrix.

    Parameters
    ----------
    A : array of shape (d, d)
        It must be symmetric but for rounding; the lower triangle is used.
    k : int, optional
        Return only the `k` largest eigenvalues.

    Examples
    --------
    >>> w, V = eigh([[2, 1], [1, 2]])
    >>> w.round(12)
    array([1., 3.])
    """
    _parameters.check("eigh", "k", k, _COUNT)
    values, vectors, converged = _errors.call(_pcakit.eigh, _arrays.matrix(A, "A"), k)
    if not converged:
        _warnings.warn_search_stopped()
    return values, vectors.T


def svd(X: Any, k: int | None = None) -> tuple[_arrays.Array, _arrays.Array, _arrays.Array]:
    """The thin singular value decomposition ``X = (U * s) @ Vt``, with `s` descending.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int, optional
        Return only the `k` largest singular values.

    Examples
    --------
    >>> U, s, Vt = svd([[3, 0], [0, 4], [0, 0]])
    >>> s
    array([4., 3.])
    """
    rows = _arrays.matrix(X)
    _parameters.check("svd", "k", k, _COUNT)
    if k is not None and k > min(rows.shape):
        raise ValueError(f"k={k} must be at most min(X.shape)={min(rows.shape)}.")
    left, values, right, converged = _errors.call(_pcakit.svd, rows, k)
    if not converged:
        _warnings.warn_search_stopped()
    return left.T, values, right
