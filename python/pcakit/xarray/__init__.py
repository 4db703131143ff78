"""Empirical orthogonal functions of gridded fields. It needs the extra ``xarray``."""

from .._runtime.extras import needs_extra

with needs_extra("xarray"):
    import xarray  # noqa: F401

from ._eof import EOF

__all__ = ["EOF"]

# Pickles then name the public module.
EOF.__module__ = __name__
