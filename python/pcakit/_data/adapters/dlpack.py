"""Tensors that NumPy cannot convert by itself, through DLPack."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ... import _pcakit
from ..numeric import BFLOAT16, Array


def is_needed(X: Any) -> bool:
    if not hasattr(X, "__dlpack__"):
        return False
    return not hasattr(X, "__array__") or str(getattr(X, "dtype", "")).endswith("bfloat16")


def array_of(tensor: Any) -> Array:
    """A tensor in this process's memory as an array, without a copy."""
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        capsule = tensor.__dlpack__()
        if (layout := _pcakit.bfloat16_layout(capsule)) is None:
            raise
    address, shape, strides = layout
    interface = {
        "version": 3,
        "typestr": np.dtype("u2").str,
        "data": (address, True),
        "shape": tuple(shape),
        "strides": strides and tuple(strides),
    }
    # The array keeps the capsule alive, and the capsule the tensor's memory.
    owner = SimpleNamespace(__array_interface__=interface, capsule=capsule)
    return np.asarray(owner).view(BFLOAT16)
