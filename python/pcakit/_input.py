"""Turns data as users hold it into arrays that the core reads in place."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
P = ParamSpec("P")
R = TypeVar("R")

_READABLE = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))
_MOST_NAMES = 12


def _is(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class whose package is imported already, if the value is one."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: Any) -> bool:
    return _is(X, "scipy.sparse", "sparray") or _is(X, "scipy.sparse", "spmatrix")


def is_dask(X: Any) -> bool:
    return _is(X, "dask.array", "Array")


def labels_of(X: Any) -> list[Any] | None:
    """The column labels of a data frame."""
    if _is(X, "pandas", "DataFrame") or _is(X, "polars", "DataFrame"):
        return list(X.columns)
    return list(X.column_names) if _is(X, "pyarrow", "Table") else None


def result_type(dtypes: Iterable[Any]) -> np.dtype[Any]:
    """float32 if that is all there is, and else float64."""
    return np.dtype("f" if all(np.dtype(dtype).char == "f" for dtype in dtypes) else "d")


def numbers(values: Any, what: str) -> Array:
    """Real numbers of any shape, NaN where masked. Copies only what the core cannot read."""
    if _is(values, "numpy.ma", "MaskedArray"):
        mask = np.ma.getmaskarray(values)
        plain = numbers(values.data, what)
        return (
            np.where(mask, result_type([plain.dtype]).type("nan"), plain) if mask.any() else plain
        )
    if _is(values, "pandas", "Series"):
        return _pandas_column(values, what)
    if is_sparse(values):
        raise TypeError(f"{what} is sparse, and dense data is required here; use .toarray().")
    array = np.asarray(values)
    if array.dtype in _READABLE:
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} has the dtype {array.dtype}.")
    if array.dtype.kind == "O":
        for place, value in np.ndenumerate(array):
            if isinstance(value, str | bytes | complex | np.datetime64 | np.timedelta64):
                raise ValueError(f"{what} holds {value!r} at {list(place)}, not a real number.")
    elif array.dtype.kind not in "biuf":
        kind = {"U": "text", "S": "text", "T": "text", "M": "dates"}.get(array.dtype.kind, "values")
        raise ValueError(f"{what} holds {kind} of dtype {array.dtype}; it must be numeric.")
    return array.astype(result_type([array.dtype]))


def _pandas_column(column: Any, what: str) -> Array:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return numbers(column.to_numpy(), what)
    if dtype.kind in "biuf":
        single = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", None)) == np.float32
        return np.asarray(column.to_numpy(dtype="f" if single else "d", na_value=np.nan))
    if dtype.kind != "O" or dtype.name == "category":
        raise ValueError(f"{what} has the dtype {dtype}; it must be numeric.")
    return _loose_column(column.to_numpy(dtype=object, na_value=np.nan), what)


def _loose_column(values: Any, what: str) -> Array:
    if values.ndim != 1 or (
        values.dtype == object and any(isinstance(v, list | np.ndarray) for v in values)
    ):
        raise ValueError(f"{what} holds nested values; it must be numeric.")
    try:
        column = numbers(values, what)
    except TypeError as error:
        raise ValueError(f"{what} must be numeric: {error}") from None
    return column


def _frame(X: Any, labels: list[Any], name: str) -> Array:
    whats = [f"Column {label!r} of {name}" for label in labels]
    if _is(X, "pandas", "DataFrame"):
        dtypes = set(X.dtypes)
        if len(dtypes) == 1 and dtypes <= _READABLE:
            return np.asarray(X.to_numpy())
        columns = [
            _pandas_column(column, what) for (_, column), what in zip(X.items(), whats, strict=True)
        ]
    else:
        columns = [
            _loose_column(np.asarray(c), what)
            for c, what in zip(
                X.get_columns() if _is(X, "polars", "DataFrame") else X.columns, whats, strict=True
            )
        ]
    table = np.empty((len(X), len(labels)), result_type(c.dtype for c in columns), order="F")
    for j, column in enumerate(columns):
        table[:, j] = column
    return table


def check_shape(shape: tuple[Any, ...], name: str = "X") -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array for {name}, got {len(shape)}D array instead, of shape {shape}. "
            "Reshape your data so that rows are samples and columns are features."
        )
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def matrix(X: Any, name: str = "X") -> Array:
    """A dense table of real numbers in which NaN marks a missing cell."""
    if type(X) is not np.ndarray or X.dtype not in _READABLE:
        if is_dask(X):
            raise TypeError(
                f"{name} is a Dask array, which only covariance, correlation, PCA and Whitener "
                "take; use .compute() if it fits in memory."
            )
        labels = labels_of(X)
        X = numbers(X, name) if labels is None else _frame(X, labels, name)
    if X.ndim != 2 or X.shape[1] == 0:
        check_shape(X.shape, name)
    return X  # type: ignore[no-any-return]


def vector(values: Any, name: str, length: int | None = None) -> Array:
    """Finite numbers in one dimension."""
    array = numbers(values, name)
    if array.ndim != 1 or length not in (None, len(array)):
        wanted = "one dimension" if length is None else f"the shape ({length},)"
        raise ValueError(f"{name} must have {wanted}, but has the shape {array.shape}.")
    for at in np.flatnonzero(~np.isfinite(array))[:1]:
        what = "NaN" if np.isnan(array[at]) else "infinity"
        raise ValueError(f"{name} contains {what} at row {at}.")
    return array


def weights_of(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    return vector(sample_weight, "sample_weight", rows)


def compressed(X: Any) -> tuple[tuple[int, int], bool, tuple[Array, Array, Array]]:
    """A sparse matrix as the core takes it. The core checks every index, which SciPy does not."""
    check_shape(X.shape)
    if X.format in ("csr", "csc"):
        return X.shape, X.format == "csc", (X.indptr, X.indices, numbers(X.data, "X"))
    entries = X if X.format == "coo" else X.tocoo()
    if not len(entries.row) == len(entries.col) == len(entries.data):
        raise ValueError("The sparse matrix's rows, columns and data differ in length.")
    if len(entries.row) and not 0 <= entries.row.min() <= entries.row.max() < X.shape[0]:
        raise ValueError(f"A row index of the sparse matrix is out of range for {X.shape[0]} rows.")
    order = np.argsort(entries.row, kind="stable")
    starts = np.r_[0, np.bincount(entries.row, minlength=X.shape[0]).cumsum()]
    return X.shape, False, (starts, entries.col[order], numbers(entries.data, "X")[order])


def source(X: Any, sample_weight: Any = None) -> tuple[Any, Array | None]:
    """Dense, sparse or Dask data, and its weights, as the core takes them."""
    if type(X) is not np.ndarray:
        if is_sparse(X):
            return compressed(X), weights_of(sample_weight, X.shape[0])
        if is_dask(X):
            from ._dask import Remote

            return Remote(X, sample_weight), None
    X = matrix(X)
    return X, weights_of(sample_weight, len(X))


def listing(items: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, items[:_MOST_NAMES]))
    return shown if len(items) <= _MOST_NAMES else f"{shown} and {len(items) - _MOST_NAMES} more"


def call(X: Any, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call the core, adding the column names of `X`, and a remedy, to an error about its cells."""
    try:
        return function(*args, **kwargs)
    except ValueError as error:
        kind, columns, member = getattr(error, "details", ("invalid", [], None))
        if kind == "invalid":
            raise
        labels = labels_of(X)
        names = listing([labels[j] for j in columns] if labels else columns)
        text = str(error) + (f" ({names})" if labels else "")
        if kind == "singular":
            text = (
                f"The covariance is singular: the columns [{names}] are constant or linearly "
                "dependent. Drop some of them, add rows, or use Gaussian(shrinkage=...)"
            )
        elif kind == "nan":
            text += ". PPCA can fit and impute data with missing or masked cells"
        error.args = (f"{text}.",)
        error.details = ("invalid", columns, member)  # type: ignore[attr-defined]
        raise


def check_same_columns(expected: list[str] | None, X: Any) -> None:
    """Refuse a frame whose labels differ from those, as text, that were seen before."""
    labels = labels_of(X)
    if expected is not None and labels is not None and list(map(str, labels)) != expected:
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"expected the columns [{listing(expected)}], but got [{listing(labels)}]."
        )


def like(X: Any, values: Array, name: str | None = None) -> Any:
    """`values` labelled as `X` is, if that is a data frame. A vector is named `name`."""
    labels = labels_of(X)
    if labels is None:
        return values
    library = sys.modules[
        next(
            m
            for m in ("pandas", "polars", "pyarrow")
            if _is(X, m, "DataFrame") or _is(X, m, "Table")
        )
    ]
    if library.__name__ == "pandas":
        if values.ndim == 1:
            return library.Series(values, index=X.index, name=name, copy=False)
        return library.DataFrame(values, index=X.index, columns=X.columns, copy=False)
    if library.__name__ == "polars":
        if values.ndim == 1:
            return library.Series(name, values)
        return library.DataFrame(values, schema=labels, orient="row")
    return (
        library.array(values) if values.ndim == 1 else library.table(list(values.T), names=labels)
    )
