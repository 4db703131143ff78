"""Exact, multithreaded principal component analysis and its relatives.

The public names are listed in ``__init__.pyi``, and each is imported when it is first used. The
functions therefore run without importing scikit-learn.
"""

import lazy_loader as _lazy_loader

from . import _pcakit
from ._runtime import threads as _threads

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__version__ = _pcakit.version
_threads.connect()
