"""Tensors that NumPy cannot convert by itself, through DLPack."""

import ctypes
from typing import Any

import numpy as np

#: The bits of a bfloat16, which NumPy has no dtype for, as the core knows them.
BFLOAT16 = np.dtype([("bfloat16", "u2")])
#: In a DLTensor, the type code follows a pointer, a device of 8 bytes and a 32-bit count.
_CODE_OFFSET = ctypes.sizeof(ctypes.c_void_p) + 12
_UNSIGNED, _BFLOAT = 1, 4


def needs_dlpack(X: Any) -> bool:
    if isinstance(X, np.ndarray) or not hasattr(X, "__dlpack__"):
        return False
    return not hasattr(X, "__array__") or str(getattr(X, "dtype", "")).endswith("bfloat16")


class _Relabelled:
    """Exports a tensor, with bfloat16 cells called unsigned integers."""

    is_bfloat = False

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__

    def __dlpack__(self, **_: Any) -> Any:
        capsule = self.tensor.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        code = ctypes.c_uint8.from_address(address + _CODE_OFFSET)
        if code.value == _BFLOAT:
            self.is_bfloat, code.value = True, _UNSIGNED
        return capsule


def from_dlpack(tensor: Any) -> Any:
    """A tensor in this process's memory as an array, without a copy."""
    exporter: Any = _Relabelled(tensor)
    array = np.from_dlpack(exporter)
    return array.view(BFLOAT16) if exporter.is_bfloat else array
