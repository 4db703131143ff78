"""Exact, multithreaded principal component analysis and its relatives.

The public names are listed in ``__init__.pyi``, and each is imported when it is first used. The
functions therefore run without importing scikit-learn.
"""

import sys as _sys

import lazy_loader as _lazy_loader

from . import _pcakit
from ._runtime import threads as _threads

__getattr__, _, __all__ = _lazy_loader.attach_stub(__name__, __file__)
# These modules need an extra, and ``import *`` would let them hide the libraries of their names.
__all__ = [name for name in __all__ if name not in ("anndata", "onnx", "xarray")]
__version__ = _pcakit.version
_threads.connect()
# A summary that 0.1.0 pickled names this module.
_sys.modules[f"{__name__}._summary"] = _sys.modules[__name__]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
