"""HDF5 datasets."""

from typing import Any

import h5py
import numpy as np

from .. import forms
from ..numeric import Array
from . import Adapter


def check_open(X: Any, name: str) -> None:
    if isinstance(X, h5py.HLObject) and not X.id.valid:
        raise ValueError(f"{name} is a dataset of a file that has been closed.")


class _Hdf5(Adapter):
    def unwrap(self, X: Any, name: str) -> Any:
        check_open(X, name)
        if not (isinstance(X, h5py.Dataset) and X.dtype.kind in "iuf" and X.ndim and X.size):
            return super().unwrap(X, name)

        def read(start: int, end: int) -> Array:
            # A slice would be cleared first, which takes as long as reading it from the cache.
            block = np.empty((end - start, *X.shape[1:]), X.dtype)
            if block.size:
                X.read_direct(block, np.s_[start:end])
            return block

        return forms.sliced(X, X.chunks, read)


ADAPTER = _Hdf5()
