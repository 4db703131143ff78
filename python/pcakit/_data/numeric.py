"""NumPy arrays of any dtype as real numbers that the core reads in place."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .integers import CHECKED, STRICT, Rule

Array: TypeAlias = NDArray[Any]

#: The bits of a bfloat16, which NumPy has no dtype for, as the core knows them.
BFLOAT16 = np.dtype([("bfloat16", "u2")])
FLOATS = frozenset(map(np.dtype, "fd"))
READABLE = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
#: The readable dtypes that need no check and no conversion.
PLAIN = READABLE - {*map(np.dtype, ("i8", "u8", "e"))}
CATEGORIES_REMEDY = (
    "Drop or encode it, or use pcakit.FAMD, which is PCA for numeric and categorical columns"
)
#: The length of a vector that is missing as a whole.
NO_VECTOR = -1


def is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing the class: it has no instance before it is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: Any) -> bool:
    return is_a(X, "scipy.sparse", "sparray") or is_a(X, "scipy.sparse", "spmatrix")


def is_masked(X: Any) -> bool:
    return is_a(X, "numpy.ma", "MaskedArray")


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and (dtype == BFLOAT16 or dtype.name == "bfloat16")


def result_type(dtypes: Iterable[Any]) -> np.dtype[Any]:
    """float32 if all dtypes are floats of at most 32 bits, and otherwise float64."""
    single = all(dtype.char in "ef" or is_bfloat16(dtype) for dtype in map(np.dtype, dtypes))
    return np.dtype("f" if single else "d")


def _refuse_text(array: Array, what: str) -> None:
    """Refuse entries that are no real numbers. An entry such as '?' turns a whole column of a file
    into text, so it is named before any text that spells a number."""
    spelled = None
    for place, value in np.ndenumerate(array):
        if isinstance(value, str | bytes | complex | np.datetime64 | np.timedelta64):
            is_text = isinstance(value, str | bytes)
            shown = value.item() if isinstance(value, np.character) else value
            entry = f"{what} holds {'the text ' * is_text}{shown!r} at {list(place)}"
            try:
                float(value if isinstance(value, str | bytes) else "")
            except ValueError:
                remedy = f" If it marks a missing value, make it NaN. {CATEGORIES_REMEDY}."
                raise ValueError(
                    f"{entry}, not a real number; it must be numeric.{remedy * is_text}"
                ) from None
            spelled = spelled or entry
    if spelled:
        raise ValueError(f"{spelled}, not a real number; convert it with .astype(float).")


def _refuse_other_dtypes(array: Array, what: str) -> None:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} has the dtype {array.dtype}.")
    if array.dtype.names:
        raise ValueError(
            f"{what} is a structured (record) array. Pass pandas.DataFrame of it, or "
            "numpy.lib.recfunctions.structured_to_unstructured of it."
        )
    if array.dtype.kind in "OUST":
        _refuse_text(array, what)
    if array.dtype.kind != "O" and not np.can_cast(array.dtype, float, "same_kind"):
        kind = {"U": "text", "S": "text", "T": "text", "M": "dates"}.get(array.dtype.kind, "values")
        raise ValueError(
            f"{what} holds {kind} of dtype {array.dtype}; it must be numeric. Drop it, or convert "
            "it to numbers."
        )


def real(array: Array, what: str, in_place: bool = False, rule: Rule = CHECKED) -> Array:
    """`array` as real numbers, with NaN where masked. Only what the core cannot read is copied.
    Half precision becomes float32, unless it may stay `in_place`, in a form for the core alone."""
    if is_masked(array):
        mask, data = np.ma.getmaskarray(array), np.ma.getdata(array)
        if mask.dtype.names or not mask.any():
            return real(data, what, in_place, rule)
        # What lies under the mask is no data, so it must not be judged as an integer or as text.
        data = np.ma.filled(array, 0) if data.dtype.kind in "iuO" else data
        plain = real(data, what, rule=rule)
        return np.where(mask, result_type([plain.dtype]).type("nan"), plain)
    if is_bfloat16(array.dtype):
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        if in_place and rule.origin is None:
            return array.view(BFLOAT16)
        array = (array.view("u2").astype("u4") << 16).view("f")
    if array.dtype not in READABLE:
        _refuse_other_dtypes(array, what)
        if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
            array = np.where(pandas.isna(array), np.nan, array)
    array = rule.apply(array, what)
    if array.dtype.char == "e":
        return array.astype("e" if in_place else "f", copy=False)
    return array if array.dtype in READABLE else array.astype(result_type([array.dtype]))


def common_length(lengths: Array, what: str) -> int:
    """The length of most vectors in a column. A vector of another length is refused by its row."""
    present = lengths[lengths != NO_VECTOR]
    if len(present) == 0 or present.min() == present.max():
        return int(present.max(initial=0))
    values, firsts, counts = np.unique(present, return_index=True, return_counts=True)
    width = int(values[np.lexsort((firsts, -counts))[0]])
    row = np.flatnonzero((lengths != width) & (lengths != NO_VECTOR))[0]
    raise ValueError(
        f"The vectors of {what} differ in length: row {row} has {lengths[row]} values, and other "
        f"rows have {width}."
    )


def rows_of(flat: Array, lengths: Array, width: int) -> Array:
    """The vectors that lie end to end in `flat`, as rows. A missing vector is a masked row."""
    present = lengths != NO_VECTOR
    rows = flat.reshape(int(present.sum()), width, *flat.shape[1:])
    if len(rows) == len(lengths):
        return rows
    table: Array = np.ma.masked_all((len(lengths), *rows.shape[1:]), rows.dtype)  # type: ignore[no-untyped-call]
    table[present] = rows
    return table


def joined(parts: Sequence[Array]) -> Array:
    """`np.concatenate`, which keeps masks, and copies nothing if there is one part."""
    if len(parts) == 1:
        return parts[0]
    library: Any = np.ma if any(map(is_masked, parts)) else np
    whole: Array = library.concatenate(parts)
    return whole


def check_shape(shape: tuple[Any, ...], name: str = "X") -> None:
    if len(shape) != 2:
        how = {
            0: "as a table",
            1: f"with {name}.reshape(1, -1) for one sample, or {name}.reshape(-1, 1) for one "
            "feature (for a Series, .to_frame().T or .to_frame())",
        }.get(len(shape)) or (
            f"with {name}.reshape(-1, {shape[-1]}) if the last axis holds the features, as for the "
            f"activations of tokens, or with {name}.reshape(len({name}), -1) to make each sample, "
            "such as an image, one row"
        )
        raise ValueError(
            f"Expected 2D array for {name}, got {len(shape)}D array instead, of shape {shape}. "
            f"Rows are samples and columns are features. Reshape your data {how}."
        )
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def compressed(X: Any) -> tuple[tuple[int, int], bool, tuple[Array, Array, Array]]:
    """A sparse matrix as the core takes it. The core checks every index, which SciPy does not."""
    check_shape(X.shape)
    entries = X if X.format in ("csr", "csc", "coo") else X.tocoo()
    # The stored values of all columns lie together, so no column's spread can be judged.
    values = real(entries.data, "X", rule=STRICT)
    if entries.format != "coo":
        return X.shape, X.format == "csc", (X.indptr, X.indices, values)
    if not len(entries.row) == len(entries.col) == len(values):
        raise ValueError("The sparse matrix's rows, columns and data differ in length.")
    if len(entries.row) and not 0 <= entries.row.min() <= entries.row.max() < X.shape[0]:
        raise ValueError(f"A row index of the sparse matrix is out of range for {X.shape[0]} rows.")
    order = np.argsort(entries.row, kind="stable")
    starts = np.r_[0, np.bincount(entries.row, minlength=X.shape[0]).cumsum()]
    return X.shape, False, (starts, entries.col[order], values[order])
