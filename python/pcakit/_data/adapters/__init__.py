"""One adapter for each outside library, so that a change in that library has one home.

An adapter's module is imported when one of its library's objects is first seen. The base `Adapter`
reads everything else: lists, tensors, and whatever has row slices.
"""

import importlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ... import _pcakit
from .. import forms
from ..numeric import NO_VECTOR, Array, common_length, is_masked, is_sparse, joined, rows_of
from . import dlpack

#: For each library's top-level package, the module of its adapter.
_MODULES = {
    "anndata": "anndata",
    "dask": "dask",
    "dask_expr": "dask",
    "h5py": "h5py",
    "netCDF4": "netcdf",
    "pandas": "pandas",
    "polars": "polars",
    "pyarrow": "arrow",
    "xarray": "xarray",
}
_IN_MEMORY = ("__array_interface__", "__dlpack__", "__array_ufunc__", "tocsr")
_SCALARS = (bool, int, float, str, bytes, np.generic, type(None))


class Adapter:
    def column_labels(self, X: Any) -> list[Any] | None:
        if isinstance(X, list | tuple) and X and _vector_labels(X[0]) is not None:
            shared = _shared_labels(X)
            return shared if shared != list(range(len(X[0]))) else None
        return None

    def row_labels(self, X: Any) -> Any:
        """A pandas Index, if `X` has row labels."""
        return None

    def is_frame(self, X: Any) -> bool:
        """Whether `X` is a data frame whose labels scikit-learn reads."""
        return False

    def check_table(self, X: Any, name: str) -> None:
        """Refuse, with advice that suits the library, a container that cannot be a table."""

    def unwrap(self, X: Any, name: str) -> Any:
        """The values of `X`, copied as little as possible: a NumPy array, which may be masked, a
        SciPy sparse matrix, a Dask array or frame, or one of the `forms`."""
        if isinstance(X, np.ndarray):
            return _from_objects(X, name) if X.dtype == object and X.ndim == 1 else X
        if isinstance(X, list | tuple):
            return _from_list(X, name)
        if is_sparse(X):
            return X
        if isinstance(X, Iterator):
            raise TypeError(
                f"{name} is an iterator, and an array is needed here. IncrementalPCA.fit takes an "
                f"iterable of batches; if they fit in memory, pass numpy.vstack(list({name}))."
            )
        if getattr(X, "requires_grad", False) is True:
            X = X.detach()
        if _is_on_disk(X):
            return forms.sliced(X, getattr(X, "chunks", None))
        return dlpack.array_of(X) if dlpack.is_needed(X) else np.asarray(X)

    def load(self, X: Any, name: str) -> Any:
        """The values of `X` in memory, in their own dtype and with their mask."""
        values = self.unwrap(X, name)
        if isinstance(values, forms.OnDiskArray):
            return values.rows(0, values.shape[0], name)
        return load(values, name) if hasattr(values, "__dask_graph__") else values

    def coded(self, column: Any, what: str) -> "forms.Coded | None":
        """A column of text, flags or objects as codes. A column of numbers gives None."""
        if column.dtype.kind not in "OUSTbMm":
            return None
        objects: Any = (
            np.where(np.ma.getmaskarray(column), None, column) if is_masked(column) else column
        )
        if column.dtype.kind in "Mm":
            # One date or duration is enough to refuse the column.
            return forms.Coded(np.full(len(column), -1), [*column[~np.isnat(column)][:1]])
        try:
            codes, values = _pcakit.factorize(objects.astype(object, copy=False))
        except TypeError as error:
            raise TypeError(
                f"{what} holds nested values ({error}), but each argument must be a string or a "
                "number."
            ) from None
        return forms.Coded(codes.astype(np.min_scalar_type(len(values))), list(values))

    def like(self, X: Any, values: Array, name: str | None) -> Any:
        """`values` with the labels of `X`, if that is a data frame. A vector is named `name`."""
        return values

    def table(self, X: Any, values: Array, rows: Any, columns: list[str], key: str) -> Any:
        """A data frame of results for a labelled `X`. A library that has no index puts any labels
        of the `rows` in the first column, which is named `key`."""
        import pandas

        return pandas.DataFrame(values, index=rows, columns=columns, copy=False)


@lru_cache(256)
def _adapter_for(cls: type) -> Adapter:
    # A class that derives from another library's, as AnnData's views do, is read as its base.
    for base in reversed(cls.__mro__):
        if module := _MODULES.get(base.__module__.partition(".")[0]):
            adapter: Adapter = importlib.import_module(f".{module}", __name__).ADAPTER
            return adapter
    return Adapter()


def adapter_of(X: Any) -> Adapter:
    return _adapter_for(X.__class__)


def unwrap(X: Any, name: str) -> Any:
    return adapter_of(X).unwrap(X, name)


def load(X: Any, name: str) -> Any:
    return adapter_of(X).load(X, name)


def _is_on_disk(X: Any) -> bool:
    """Whether `X` has a shape, a dtype and slices, and does not lie in this process's memory."""
    if any(hasattr(type(X), name) for name in _IN_MEMORY):
        return False
    typed = isinstance(getattr(X, "dtype", None), np.dtype)
    return typed and bool(getattr(X, "shape", ())) and hasattr(X, "__getitem__")


def _vector_labels(row: Any) -> list[Any] | None:
    labels = adapter_of(row).row_labels(row) if getattr(row, "ndim", 0) == 1 else None
    return None if labels is None else list(labels)


def _shared_labels(rows: Any) -> list[Any] | None:
    """The labels that all the labelled vectors in `rows` have. Vectors whose labels name the same
    columns in different ways are refused; pieces of one time series are not."""
    labelled = [(i, labels) for i, row in enumerate(rows) if (labels := _vector_labels(row))]
    for i, labels in labelled[1:]:
        first, expected = labelled[0]
        if labels != expected:
            if set(labels) == set(expected) or isinstance(labels[0], str):
                raise ValueError(
                    f"Rows {first} and {i} have different labels, or have them in another order. "
                    "Pass pandas.DataFrame of the rows, which matches them by label."
                )
            return None
    return labelled[0][1] if labelled else None


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _from_objects(values: Any, name: str) -> Any:
    """A table, if the objects are vectors, among which None or NaN is a missing vector."""
    kinds = dict(zip(map(type, values), values, strict=True))
    if not any(map(_is_vector, kinds.values())):
        return values
    lengths = np.array([len(row) if _is_vector(row) else NO_VECTOR for row in values])
    for i in np.flatnonzero(lengths == NO_VECTOR).tolist():
        if isinstance(values[i], _SCALARS[:-1]) and values[i] == values[i]:
            raise ValueError(f"{name} holds vectors, but row {i} is the value {values[i]!r}.")
    width = common_length(lengths, name)
    rows = [row for row, length in zip(values, lengths, strict=True) if length != NO_VECTOR]
    _shared_labels(rows if kinds.keys() - {list, tuple, np.ndarray} else ())
    flat = joined([row if type(row) is np.ndarray else load(row, name) for row in rows])
    return rows_of(flat, lengths, width)


def _from_list(values: Any, name: str) -> Any:
    plain = (list, tuple, *_SCALARS)
    containers = {*map(type, values)} - {np.ndarray}
    if not all(issubclass(kind, plain) for kind in containers) and any(map(_is_vector, values)):
        return _from_objects(values, name)
    try:
        array = np.asarray(values)
    except ValueError:
        return _from_objects(values, name)
    # Beside floats, NumPy rounds large integers before they can be checked.
    if array.dtype == float and (np.abs(array) >= 2**53).any():
        objects = np.array(values, object)
        return objects if any(isinstance(v, int | np.integer) for v in objects.flat) else array
    return array
