"""netCDF4 variables, whose slices are masked where the file holds its fill value."""

from typing import Any

import numpy as np

from .. import forms
from . import Adapter


class _NetCdf(Adapter):
    def unwrap(self, X: Any, name: str) -> Any:
        if not (isinstance(getattr(X, "dtype", None), np.dtype) and X.shape):
            return np.asanyarray(X[...])
        # A variable of several files has no chunking, and an unchunked one gives a word or None.
        chunks: object = getattr(X, "chunking", list)()
        return forms.sliced(X, chunks if isinstance(chunks, list) else None)


ADAPTER = _NetCdf()
