"""Turns data as users hold it into arrays that the core reads in place."""

import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._runtime.warnings import warn_unconverged
from .tensors import BFLOAT16, from_dlpack, needs_dlpack

Array: TypeAlias = NDArray[Any]

_READABLE = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))
FLOATS = frozenset(map(np.dtype, "fd"))
#: Of the readable ones, those that float64 holds exactly.
_EXACT = _READABLE - {np.dtype("i8"), np.dtype("u8")}
#: In a column whose range is under this share of its size, rounding passes the promised accuracy.
_CLOSE = 1e-5


def is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class whose package is imported already, if the value is one."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: Any) -> bool:
    return is_a(X, "scipy.sparse", "sparray") or is_a(X, "scipy.sparse", "spmatrix")


def is_dask(X: Any) -> bool:
    return is_a(X, "dask.array", "Array")


def is_frame(X: Any) -> bool:
    """Whether `X` is a data frame of a kind that results are given back in."""
    return (
        is_a(X, "pandas", "DataFrame")
        or is_a(X, "polars", "DataFrame")
        or is_a(X, "pyarrow", "Table")
    )


def labels_of(X: Any) -> list[Any] | None:
    """The column labels of a labelled container."""
    if is_a(X, "pyarrow", "Table") or is_a(X, "pyarrow", "RecordBatch"):
        return list(X.schema.names)
    if is_frame(X) or is_a(X, "dask.dataframe", "DataFrame"):
        return list(X.columns)
    if is_a(X, "xarray", "DataArray") and X.ndim > 1 and X.dims[-1] in X.coords:
        return list(X.get_index(X.dims[-1]))
    return list(X.var_names) if is_a(X, "anndata", "AnnData") else None


def row_labels_of(X: Any) -> Any:
    """The row labels of a container that scikit-learn does not know."""
    if is_a(X, "xarray", "DataArray") and X.ndim == 2:
        return X.indexes.get(X.dims[0])
    if is_a(X, "dask.dataframe", "DataFrame"):
        return X.index.compute()
    return X.obs_names if is_a(X, "anndata", "AnnData") else None


def as_array(values: Any) -> Array:
    """`np.asarray`, which would read a null in an Arrow dictionary column as one of its values."""
    if is_a(getattr(values, "type", None), "pyarrow", "DictionaryType"):
        values = values.cast(values.type.value_type)
    return np.asarray(values)


def result_type(dtypes: Iterable[Any]) -> np.dtype[Any]:
    """float32 if that is all there is, and else float64."""
    return np.dtype("f" if all(np.dtype(dtype).char == "f" for dtype in dtypes) else "d")


def _check_rounding(array: Array, what: str) -> None:
    """Warn of integers whose differences float64 loses, such as close nanosecond time stamps."""
    table = array.reshape(-1, 1) if array.ndim < 2 else array
    # Such a column is huge throughout, so its first row gives it away.
    if (np.abs(table[..., :1, :].astype(float)) > 2.0**52).any():
        low, high = table.min(axis=-2), table.max(axis=-2)
        size = np.abs(high.astype(float))
        if ((low < high) & (size > 2.0**53) & (high.astype(float) - low < _CLOSE * size)).any():
            warn_unconverged(
                f"{what} holds integers past 2**53 that lie close together. float64 rounds their "
                "differences, so results are not exact; subtract an offset first."
            )


def _refuse_text(array: Array, what: str) -> None:
    """Refuse cells that are no real numbers. One such as '?' turns a whole column of a file into
    text, so it is named before any text that spells a number."""
    spelled = None
    for place, value in np.ndenumerate(array):
        if isinstance(value, str | bytes | complex | np.datetime64 | np.timedelta64):
            shown = value.item() if isinstance(value, np.character) else value
            kind = "the text " * isinstance(value, str | bytes)
            cell = f"{what} holds {kind}{shown!r} at {list(place)}"
            try:
                float(value if isinstance(value, str | bytes) else "")
            except ValueError:
                raise ValueError(f"{cell}, not a real number; it must be numeric.") from None
            spelled = spelled or cell
    if spelled:
        raise ValueError(f"{spelled}, not a real number; convert it with .astype(float).")


def _with_nan_for_missing(objects: Array) -> Array:
    pandas = sys.modules.get("pandas")
    return objects if pandas is None else np.where(pandas.isna(objects), np.nan, objects)


def numbers(values: Any, what: str, *, in_place: bool = False) -> Array:
    """Real numbers of any shape, NaN where masked. Copies only what the core cannot read, and half
    precision unless that may stay `in_place`, in a form that only the core can use."""
    if isinstance(values, list | tuple) and any(is_a(v, "numpy.ma", "MaskedArray") for v in values):
        values = np.ma.stack(values)
    if is_a(values, "numpy.ma", "MaskedArray"):
        mask = np.ma.getmaskarray(values)
        plain = numbers(values.data, what)
        return (
            np.where(mask, result_type([plain.dtype]).type("nan"), plain) if mask.any() else plain
        )
    if is_a(values, "pandas", "Series"):
        return numbers(_pandas_column(values, what), what, in_place=in_place)
    if is_sparse(values):
        raise TypeError(f"{what} is sparse, and dense data is required here; use .toarray().")
    if is_a(values, "polars", "LazyFrame"):
        raise TypeError(f"{what} is a polars LazyFrame; pass the result of its .collect().")
    if is_a(values, "anndata", "AnnData"):
        raise TypeError(f"{what} is an AnnData, and an array is required here; pass its X.")
    array = from_dlpack(values) if needs_dlpack(values) else as_array(values)
    if array.dtype.name == "bfloat16" or array.dtype == BFLOAT16:
        bits: Array = array.view(BFLOAT16)
        return bits if in_place else (bits.view("u2").astype("u4") << 16).view("f").astype(float)
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        _check_rounding(array, what)
    if array.dtype in _READABLE:
        return array
    if in_place and array.dtype.char == "e":
        return array.astype(np.float16, copy=False)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} has the dtype {array.dtype}.")
    if array.dtype.names:
        raise ValueError(
            f"{what} is a structured (record) array. Pass pandas.DataFrame of it, or "
            "numpy.lib.recfunctions.structured_to_unstructured of it."
        )
    if array.dtype.kind in "OUST":
        _refuse_text(array, what)
    if array.dtype.kind == "O":
        array = _with_nan_for_missing(array)
    elif not np.can_cast(array.dtype, float, "same_kind"):
        kind = {"U": "text", "S": "text", "T": "text", "M": "dates"}.get(array.dtype.kind, "values")
        raise ValueError(f"{what} holds {kind} of dtype {array.dtype}; it must be numeric.")
    return array.astype(result_type([array.dtype]))


def _pandas_column(column: Any, what: str) -> Array:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return numbers(column.to_numpy(), what, in_place=True)
    if dtype.kind in "biuf":
        single = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", None)) == np.float32
        return np.asarray(column.to_numpy(dtype="f" if single else "d", na_value=np.nan))
    if dtype.kind != "O" or dtype.name == "category":
        raise ValueError(
            f"{what} has the dtype {dtype}; it must be numeric. "
            'select_dtypes("number") keeps the numeric columns of a frame.'
        )
    return _loose_column(column.to_numpy(dtype=object, na_value=np.nan), what)


def _loose_column(values: Any, what: str) -> Array:
    if values.ndim != 1 or (
        values.dtype == object and any(isinstance(v, list | np.ndarray) for v in values)
    ):
        raise ValueError(f"{what} holds nested values; it must be numeric.")
    try:
        column = numbers(values, what, in_place=True)
    except TypeError as error:
        raise ValueError(f"{what} must be numeric: {error}") from None
    return column


def _buffers_of(column: Any, what: str) -> list[Array]:
    if is_a(column, "pandas", "Series"):
        if not (is_a(column.dtype, "pandas", "ArrowDtype") and column.dtype.kind in "iuf"):
            return [_pandas_column(column, what)]
        column = sys.modules["pyarrow"].array(column)
    if is_a(column, "polars", "Series"):
        # With nulls, polars would make float32 of small integers.
        column = column.cast(float) if column.dtype.is_integer() and column.null_count() else column
        parts = column.get_chunks()
    else:
        parts = getattr(column, "chunks", None)
    return [_loose_column(as_array(part), what) for part in parts or [column]]


def buffers(X: Any, labels: list[Any], name: str) -> list[list[Array]]:
    """The buffers of each column of a frame. Only one with nulls or of another type is copied."""
    if is_a(X, "pandas", "DataFrame"):
        columns = [column for _, column in X.items()]
    else:
        columns = X.get_columns() if is_a(X, "polars", "DataFrame") else X.columns
    pairs = zip(columns, labels, strict=True)
    return [_buffers_of(column, f"Column {label!r} of {name}") for column, label in pairs]


def has_one_dtype(X: Any) -> bool:
    """Whether `X` is a pandas frame that NumPy gives in the dtype of all its columns."""
    dtypes = set(X.dtypes) if is_a(X, "pandas", "DataFrame") else set()
    return len(dtypes) == 1 and dtypes <= _READABLE | {np.dtype(np.float16)}


def joined(columns: list[list[Array]], rows: int) -> Array:
    """The `buffers` of a frame as one table."""
    dtype = result_type(parts[0].dtype for parts in columns)
    table = np.empty((rows, len(columns)), dtype, order="F")
    for j, parts in enumerate(columns):
        plain = [numbers(part, "X") for part in parts] if parts[0].dtype == BFLOAT16 else parts
        np.concatenate(plain, out=table[:, j])
    return table


def _frame(X: Any, labels: list[Any], name: str, in_place: bool) -> Array:
    X = X.compute() if is_a(X, "dask.dataframe", "DataFrame") else X
    if has_one_dtype(X):
        return numbers(X.to_numpy(), name, in_place=in_place)
    return joined(buffers(X, labels, name), len(X))


def check_shape(shape: tuple[Any, ...], name: str = "X") -> None:
    if len(shape) != 2:
        how = {
            0: "as a table",
            1: f"with {name}.reshape(1, -1) for one sample, or {name}.reshape(-1, 1) for one "
            "feature (for a Series, .to_frame().T or .to_frame())",
        }.get(len(shape), f"with {name}.reshape(len({name}), -1) to make each sample one row")
        raise ValueError(
            f"Expected 2D array for {name}, got {len(shape)}D array instead, of shape {shape}. "
            f"Rows are samples and columns are features. Reshape your data {how}."
        )
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def matrix(X: Any, name: str = "X", *, in_place: bool = False) -> Array:
    """A dense table of real numbers in which NaN marks a missing cell."""
    if type(X) is not np.ndarray or X.dtype not in _EXACT:
        if is_dask(X):
            raise TypeError(
                f"{name} is a Dask array, and this needs all of it at once; "
                "use .compute() if it fits in memory."
            )
        labels = labels_of(X)
        if labels is None or is_a(X, "xarray", "DataArray") or is_a(X, "anndata", "AnnData"):
            X = numbers(X, name, in_place=in_place)
        else:
            X = _frame(X, labels, name, in_place)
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
