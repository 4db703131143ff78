"""Eigenvalue and singular value decompositions, whole or of the `k` largest values."""

from typing import Any, Literal, overload

import numpy as _np

from . import _pcakit
from ._base import parameters as _parameters
from ._data import arrays as _arrays
from ._data import errors as _errors
from ._data import labels as _labels
from ._data import source_of as _source_of
from ._runtime import warnings as _warnings

__all__ = ["eigh", "svd"]

_Count = int | _np.integer | None
_COUNT = _parameters.NONE | _parameters.integer(1)


def eigh(A: Any, k: _Count = None) -> tuple[_arrays.Array, _arrays.Array]:
    """The eigenvalues of a symmetric matrix in ascending order, and its eigenvectors as columns.

    Parameters
    ----------
    A : array of shape (d, d)
        The matrix, which must be symmetric up to rounding error. Its lower triangle is used.
    k : int, optional
        Return only the `k` largest eigenvalues.

    Examples
    --------
    >>> w, V = eigh([[2, 1], [1, 2]])
    >>> w.round(12)
    array([1., 3.])
    """
    _parameters.check("eigh", "k", k, _COUNT)
    values, vectors, converged = _errors.call(_pcakit.eigh, _labels.square(A, "A"), k)
    if not converged:
        _warnings.warn_search_stopped()
    return values, vectors.T


_Factors = tuple[_arrays.Array, _arrays.Array, _arrays.Array]


@overload
def svd(X: Any, k: _Count = None, *, compute_uv: Literal[True] = True) -> _Factors: ...
@overload
def svd(X: Any, k: _Count = None, *, compute_uv: Literal[False]) -> _arrays.Array: ...
@overload
def svd(X: Any, k: _Count = None, *, compute_uv: bool) -> _Factors | _arrays.Array: ...
def svd(X: Any, k: _Count = None, *, compute_uv: bool = True) -> _Factors | _arrays.Array:
    """The thin singular value decomposition ``X = (U * s) @ Vt``, with `s` descending.

    Every returned array is C-contiguous.

    Parameters
    ----------
    X : array, sparse matrix or any other table of shape (n, d)
        A sparse matrix stays sparse.
    k : int, optional
        Return only the `k` largest singular values.
    compute_uv : bool
        With False, return `s` alone.

    Examples
    --------
    >>> U, s, Vt = svd([[3, 0], [0, 4], [0, 0]])
    >>> s
    array([4., 3.])
    >>> svd([[3, 0], [0, 4], [0, 0]], 1, compute_uv=False)
    array([4.])
    """
    _parameters.check("svd", "k", k, _COUNT)
    _parameters.check("svd", "compute_uv", compute_uv, _parameters.BOOL)
    source = _source_of(X)
    if k is not None and k > min(source.shape):
        raise ValueError(f"k={k} must be at most min(X.shape)={min(source.shape)}.")
    *found, converged = source.call(_pcakit.svd if compute_uv else _pcakit.singular_values, k)
    if not converged:
        _warnings.warn_search_stopped()
    if not compute_uv:
        return _np.asarray(found[0])
    left, values, right = found
    return left, values, _np.ascontiguousarray(right)
