"""A second table with the rows of the first, and the two side by side."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from .. import _pcakit
from . import adapters, arrays, forms, labels, source_of
from .errors import Fault
from .integers import CHECKED
from .numeric import Array
from .source import Columns, OnDisk, Source, Sparse


def targets_of(y: Any, X: Any) -> tuple[Source, bool]:
    """The source of `y`, which must have any row labels of `X`, and whether it is a vector."""
    labels.check_same_rows(X, y, "y")
    if len(getattr(y, "shape", ())) == 2:
        return source_of(y, name="y"), False
    form = adapters.unwrap(y, "y")
    if isinstance(form, forms.ColumnBuffers) or len(form.shape) != 1:
        return source_of(y, name="y"), False
    if isinstance(form, forms.OnDiskArray):
        column = replace(form, shape=(*form.shape, 1), read=lambda *ends: form.read(*ends)[:, None])
        return OnDisk(None, column, "y", CHECKED), True
    return source_of(
        form.to_frame() if hasattr(form, "to_frame") else form[:, None], name="y"
    ), True


def _cut(parts: list[Array], start: int, end: int) -> list[Array]:
    """Some rows of a column that lies in several buffers."""
    firsts = np.cumsum([0, *map(len, parts[:-1])])
    return [p[max(start - at, 0) : max(end - at, 0)] for p, at in zip(parts, firsts, strict=True)]


def _reader(source: Any) -> Callable[[int, int], Any]:
    """A function that gives the rows from a start to an end."""
    if isinstance(source, OnDisk):
        return source.core.rows  # type: ignore[no-any-return]
    if isinstance(source, Columns):

        def read(start: int, end: int) -> Array:
            columns = [_cut(parts, start, end) for parts in source.core]
            return forms.ColumnBuffers((), columns, end - start).table(columns)

        return read
    if isinstance(source, Sparse):
        whole = cache(source.whole)
        return lambda start, end: whole()[start:end]
    if isinstance(source.core, np.ndarray):
        return lambda start, end: source.core[start:end]
    return lambda start, end: source.core.array[start:end].compute()


def beside(left: Any, right: Any) -> Any:
    """Two blocks as one of float64, which is sparse if the left one is."""
    right = arrays.matrix(right, "y")
    if not arrays.is_sparse(left):
        return np.concatenate([arrays.matrix(left), right], axis=1, dtype=float)
    from scipy import sparse

    return sparse.hstack([left, sparse.csr_array(right)], "csr", float)


def _joined(X: Any, y: Source) -> Any:
    """Both tables as one for the core, unless the core can read them in step by itself."""
    if hasattr(X.core, "strips"):
        return X.core.joined(y, beside)
    rows, shape = X.shape[0], (X.shape[0], X.columns + y.columns)
    stored = X.core[2][2].size if isinstance(X, Sparse) else getattr(X, "stored", rows * X.columns)
    if isinstance(y.core, np.ndarray) and not isinstance(X, Sparse) and stored >= rows * X.columns:
        return None
    stored += rows * y.columns
    left, right, dtype = _reader(X), _reader(y), np.dtype(float)
    starts = forms.dense_starts((rows, stored // max(rows, 1) + 1), dtype)
    if isinstance(X, OnDisk) and y.columns <= X.columns:
        starts = X.edges[:-1]
    table = forms.OnDiskArray(shape, dtype, lambda *e: beside(left(*e), right(*e)), starts, stored)
    return OnDisk(None, table, "X and y", CHECKED)


def fitted(function: Callable[..., Any], X: Source, y: Source, options: Any) -> Any:
    """A fit of the core to both tables. An entry that it refuses is named in its own table."""
    if X.shape[0] != y.shape[0]:
        raise ValueError(
            f"X has {X.shape[0]} rows and y has {y.shape[0]}. Rows pair by position, and these are "
            "inconsistent numbers of samples."
        )

    def fit(core: Any) -> Any:
        try:
            return function((core, y.core, _joined(X, y)), options)
        except _pcakit.Refusal as refusal:
            fault = Fault(*refusal.args)
            if fault.row is None or fault.columns[0] < X.columns:
                raise
            column = labels.named([fault.columns[0] - X.columns], y.given)
            raise ValueError(
                f"The target y contains {fault.text} at row {fault.row}, column {column}. Drop the "
                "rows with missing or infinite targets from X and y, or fill them."
            ) from None

    return X.call(fit)
