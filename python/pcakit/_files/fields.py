"""The fields that a model file holds, and a test for the value of each.

The core's schema gives a model's fields. A class adds any field that only Python holds, such as a
label, by annotating it with one of the kinds below.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeAlias

import numpy as np

from .._data.arrays import Array, is_sparse


def _array(dimensions: int, codes: str = "fd", nan: bool = False) -> Callable[[Any], bool]:
    return lambda value: (
        isinstance(value, np.ndarray)
        and (value.ndim, value.dtype.char in codes) == (dimensions, True)
        and (nan or not np.isnan(value).any())
    )


def _texts(container: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, container) and {*map(type, value)} <= {str}  # type: ignore[call-overload]


_NUMBERS = "?bBhHiIlLqQefd"
Vector: TypeAlias = Annotated[Array, _array(1, _NUMBERS)]
#: NaN marks a column with no observed value.
Means: TypeAlias = Annotated[Array, _array(1, _NUMBERS, nan=True)]
#: A value, or a matrix, for each data set of a batch. NaN marks one whose fit failed.
ByMember: TypeAlias = Annotated[Array, _array(2, _NUMBERS, nan=True)]
MatrixByMember: TypeAlias = Annotated[Array, _array(3, _NUMBERS, nan=True)]
Groups: TypeAlias = Annotated[
    Array | None, lambda value: isinstance(value, np.ndarray) and value.ndim == 1
]
Matrix: TypeAlias = Annotated[Array, _array(2, _NUMBERS)]
Stack: TypeAlias = Annotated[Array, _array(3, _NUMBERS)]
Flags: TypeAlias = Annotated[Array, _array(1, "?")]
Indices: TypeAlias = Annotated[Array, _array(1, "ilq")]
Table: TypeAlias = Annotated[Any, lambda value: is_sparse(value) or _array(2, _NUMBERS)(value)]
Blocks: TypeAlias = Annotated[
    tuple[Array, ...], lambda value: isinstance(value, tuple) and all(map(_array(2), value))
]
#: For each column, its categories, or None if it is numeric.
Categories: TypeAlias = Annotated[
    list[Array | None],
    lambda value: isinstance(value, list) and all(v is None or np.ndim(v) == 1 for v in value),
]
Names: TypeAlias = Annotated[Array, _texts(np.ndarray)]
Labels: TypeAlias = Annotated[list[str] | None, _texts(list)]
Text: TypeAlias = Annotated[str, lambda value: isinstance(value, str)]
Flag: TypeAlias = Annotated[bool, lambda value: isinstance(value, bool | np.bool_)]
Count: TypeAlias = Annotated[
    int, lambda value: isinstance(value, int | np.integer) and 0 <= value < 2**63
]
Number: TypeAlias = Annotated[float, lambda value: _array(0, _NUMBERS)(np.asarray(value))]


_KINDS: dict[str, Any] = {
    "flag": Flag,
    "count": Count,
    "number": Number,
    "text": Text,
    "flags": Flags,
    "indices": Indices,
    "matrices": Blocks,
}
_DIMENSIONS = {"vector": 1, "matrix": 2, "stack": 3}


def _schema_of(cls: type) -> list[tuple[str, str, bool, bool]]:
    """The fields of a class's `_core`, and of any `_state_core` that declares further ones."""
    cores = (getattr(cls, name) for name in ("_core", "_state_core") if hasattr(cls, name))
    return [field for core in cores for field in core.schema()]


def _fields_of(cls: type) -> dict[str, Callable[[Any], bool]]:
    """Each field's name, and the test of its value."""
    declared = {
        name: _array(_DIMENSIONS[kind], _NUMBERS, nan)
        if kind in _DIMENSIONS
        else _KINDS[kind].__metadata__[0]
        for name, kind, _, nan in _schema_of(cls)
    }
    return declared | {
        name: kind.__metadata__[0]
        for base in reversed(cls.__mro__)
        for name, kind in inspect.get_annotations(base).items()
        if hasattr(kind, "__metadata__")
    }


fields_of: Callable[[type], dict[str, Callable[[Any], bool]]] = cache(_fields_of)


def stored_form(cls: type, name: str, value: Any) -> Any:
    """A list or a Series that a user assigned is stored as the array that methods make of it."""
    if value is None or fields_of(cls)[name](value) or not name.endswith("_"):
        return value
    return np.asarray(value, {"feature_names_in_": object, "groups_": None}.get(name, float))


def check(cls: Any, state: dict[str, Any]) -> None:
    """Refuse a field of the wrong kind. Lengths are a matter for the methods that read them."""
    fields = fields_of(cls)
    for name, value in state.items():
        if name not in fields:
            raise ValueError(f"{name} is not an attribute of this class")
        if value is not None and not fields[name](value):
            raise ValueError(f"{name} has the wrong type or shape, or holds NaN")
    # Every fit sets `_labels`. A model that was put together from attributes may lack any.
    if "_labels" in state:
        optional = cls._optional | {name for name, _, may_lack, _ in _schema_of(cls) if may_lack}
        for name in fields.keys() - state.keys() - optional - {"feature_names_in_"}:
            raise ValueError(f"the fit lacks {name}")
