"""Rotations of loadings."""

from typing import Any

from .. import _pcakit
from .._base.parameters import BOOL, ROTATION, Rotation, check
from .._data import Source, arrays
from .._data.arrays import Array
from .._data.labels import like
from .._runtime.warnings import warn_rotation_stopped


def rotate(
    loadings: Any, method: Rotation = "varimax", *, normalize: bool = True
) -> tuple[Any, Array, Array]:
    """Rotate loadings, of shape (n_features, n_components), toward a simple structure.

    The result is the best of several deterministic starts.

    Parameters
    ----------
    method : {"varimax", "quartimax", "promax", "oblimin"}
        The last two are oblique: promax with power 4, and oblimin with γ = 0.
    normalize : bool
        Use Kaiser normalisation, so that every variable counts equally.

    Returns
    -------
    loadings : array or data frame
        The input times `rotation`; for an oblique method, the pattern matrix. Columns are in
        decreasing order of explained variance, and each has its largest entry positive.
    rotation, correlation : array of shape (n_components, n_components)
        The second holds the correlations of the factors.
    """
    check("rotate", "method", method, ROTATION)
    check("rotate", "normalize", normalize, BOOL)
    source = Source(loadings, arrays.matrix(loadings, "loadings"))
    options = {"rotation": method, "normalize": normalize}
    (rotated, rotation, correlation), converged = source.call(_pcakit.rotate, options)
    if not converged:
        warn_rotation_stopped(method)
    return like(loadings, rotated), rotation, correlation


def varimax(loadings: Any, *, normalize: bool = True) -> tuple[Any, Array]:
    """Rotate loadings, of shape (n_features, n_components), by the varimax criterion.

    Returns the first two results of ``rotate(loadings, "varimax")``: the rotated loadings, and the
    rotation.
    """
    check("varimax", "normalize", normalize, BOOL)
    return rotate(loadings, "varimax", normalize=normalize)[:2]
