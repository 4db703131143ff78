"""Whatever users hold, as arrays in memory, and the labels that it has."""

from typing import Any

import numpy as np

from .. import _pcakit
from . import adapters
from .adapters import adapter_of
from .forms import ColumnBuffers, OnDiskArray
from .integers import CHECKED, Rule
from .numeric import (
    FLOATS,
    PLAIN,
    Array,
    check_shape,
    compressed,
    is_a,
    is_masked,
    is_sparse,
    real,
    result_type,
)

__all__ = [
    "FLOATS",
    "Array",
    "as_array",
    "as_columns",
    "is_a",
    "is_dask",
    "is_frame",
    "is_sparse",
    "labels_of",
    "matrix",
    "numbers",
    "result_type",
    "row_labels_of",
    "vector",
]


def is_dask(X: Any) -> bool:
    return is_a(X, "dask.array", "Array")


def is_frame(X: Any) -> bool:
    """Whether `X` is a data frame of a kind that results are given back in."""
    return adapter_of(X).is_frame(X)


def labels_of(X: Any) -> list[Any] | None:
    """The column labels of a labelled container."""
    return adapter_of(X).column_labels(X)


def row_labels_of(X: Any) -> Any:
    """The row labels of a labelled container, as a pandas Index."""
    return adapter_of(X).row_labels(X)


def as_array(values: Any, name: str) -> Array:
    """Values of any dtype, such as labels, in memory. Unlike `np.asarray`, this keeps a mask."""
    array = values if isinstance(values, np.ndarray) else adapters.load(values, name)
    if is_masked(array) and not np.ma.is_masked(array):
        return np.asarray(array)
    return array if isinstance(array, np.ndarray) else np.asarray(values)


def numbers(values: Any, what: str, *, in_place: bool = False, rule: Rule = CHECKED) -> Array:
    """Real numbers of any shape in memory, with NaN for missing values. Half precision becomes
    float32, unless it may stay `in_place`, in a form that only the core can use."""
    return from_form(adapters.unwrap(values, what), what, in_place, rule)


def from_form(form: Any, what: str, in_place: bool = False, rule: Rule = CHECKED) -> Array:
    """`numbers` of the values that an adapter has unwrapped."""
    if isinstance(form, np.ndarray):
        return np.asarray(real(form, what, in_place, rule))
    if isinstance(form, ColumnBuffers):
        return form.table(form.real(what, rule))
    if is_sparse(form):
        dense: Array = _pcakit.load(compressed(form))
        return dense
    if isinstance(form, OnDiskArray):
        return from_form(form.rows(0, form.shape[0], what), what, in_place, rule)
    return numbers(form.compute(), what, in_place=in_place, rule=rule)


def table_form(X: Any, name: str) -> Any:
    """The values of `X` as its adapter unwraps them, which must have two dimensions."""
    adapter = adapter_of(X)
    adapter.check_table(X, name)
    form = adapter.unwrap(X, name)
    if not isinstance(form, np.ndarray):
        # A Dask frame's row count is unknown, and it cannot be other than a table.
        check_shape((0, len(form.columns)) if hasattr(form, "columns") else form.shape, name)
    return form


def matrix(X: Any, name: str = "X", *, in_place: bool = False, rule: Rule = CHECKED) -> Array:
    """A dense table of real numbers in memory, in which NaN marks a missing value."""
    if type(X) is not np.ndarray or X.dtype not in PLAIN or rule.origin is not None:
        X = from_form(table_form(X, name), name, in_place, rule)
    if X.ndim != 2 or X.shape[1] == 0:
        check_shape(X.shape, name)
    return X  # type: ignore[no-any-return]


def as_columns(X: Any, name: str = "X", *, rule: Rule = CHECKED) -> Array:
    """`matrix`, for an argument that may also be a single column in one dimension."""
    array = numbers(X, name, rule=rule)
    return matrix(array[:, None] if array.ndim == 1 else array, name)


def vector(values: Any, name: str, length: int | None = None) -> Array:
    """Finite numbers in one dimension."""
    array = numbers(values, name)
    if array.ndim != 1 or length not in (None, len(array)):
        wanted = "one dimension" if length is None else f"the shape ({length},)"
        remedy = f" Pass {name}.reshape(-1)." if array.size == length else ""
        raise ValueError(f"{name} must have {wanted}, but has the shape {array.shape}.{remedy}")
    for at in np.flatnonzero(~np.isfinite(array))[:1]:
        what = "NaN" if np.isnan(array[at]) else "infinity"
        raise ValueError(f"{name} contains {what} at row {at}.")
    return array
