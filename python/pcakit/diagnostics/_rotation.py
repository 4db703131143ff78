"""Rotations of loadings."""

from typing import Any

from .. import _pcakit
from .._base.parameters import BOOL, check
from .._data import Source, arrays
from .._data.arrays import Array
from .._data.labels import like
from .._runtime.warnings import warn_unconverged


def varimax(loadings: Any, *, normalize: bool = True) -> tuple[Any, Array]:
    """Rotate loadings, of shape (n_features, n_components), so that each leans on few variables.

    With `normalize`, every variable counts equally (Kaiser), but for those whose loadings are only
    rounding. Returns ``(rotated, rotation)``, with ``rotated = loadings @ rotation``.
    """
    check("varimax", "normalize", normalize, BOOL)
    source = Source(loadings, arrays.matrix(loadings, "loadings"))
    (rotated, rotation), converged = source.call(_pcakit.varimax, normalize)
    if not converged:
        warn_unconverged("varimax did not converge.")
    return like(loadings, rotated), rotation
