"""Puts the core's refusals into words, with the user's labels and a remedy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .arrays import is_a, is_dask, is_frame, is_sparse, labels_of, matrix
from .labels import named

_IMPUTE = "PPCA can fit and impute data with missing or masked cells, and PCA takes missing='mean'"
#: The matrices that the core multiplies by without looking at them.
_UNCHECKED = ("components_", "mixing_", "whitening_matrix_")


class Fault(NamedTuple):
    """The arguments of a `Refusal`."""

    kind: str
    text: str
    row: int | None
    columns: list[int]
    member: int | None


def moved(refusal: Exception, place: Callable[[int], int], column: int = 0) -> Exception:
    """A refusal of a block as one of the whole table, where the block's row `i` is ``place(i)``."""
    fault = Fault(*refusal.args)
    row, columns = fault.row, [j + column for j in fault.columns]
    return _pcakit.Refusal(*fault._replace(row=row if row is None else place(row), columns=columns))


def _dense(rows: Any) -> Any:
    rows = rows.compute() if is_dask(rows) else rows
    return matrix(rows.toarray() if is_sparse(rows) else rows)


def _advice_on_gaps(X: Any, remedy: str) -> str:
    """`remedy`, unless some columns of `X` are empty. No store is read again to tell."""
    table = X.variable._data if is_a(X, "xarray", "DataArray") else X
    if not (isinstance(table, np.ndarray | list) or is_dask(table) or is_frame(table)):
        return remedy
    if len(np.shape(table)) != 2 or not np.shape(table)[0] > 1:
        return remedy
    table = matrix(table) if isinstance(table, list) else table
    # Only a column that starts with a gap can be empty.
    suspects = np.flatnonzero(np.isnan(_dense(table[:1])).all(axis=0))
    if len(suspects):
        table = matrix(table) if is_frame(table) else table
        suspects = suspects[np.isnan(_dense(table[:, suspects])).all(axis=0)]
    if not len(suspects):
        return remedy
    return (
        f"The columns [{named(suspects.tolist(), X)}] are empty, with no observed value: drop or "
        "fill them, or use PCA(missing='mean')"
    )


def explained(
    refusal: Exception, X: Any, model: Any = None, *, where: str = "", remedy: str = _IMPUTE
) -> ValueError:
    """The error for a refusal of `X` by `model`."""
    kind, text, row, columns, member = Fault(*refusal.args)
    for name in _UNCHECKED if kind == "overflow" else ():
        if not np.isfinite(getattr(model, "__dict__", {}).get(name, 0)).all():
            return ValueError(f"The model's {name} contains NaN or infinity.")
    if row is not None:
        value = f"the missing value {text}" if kind == "marked" else text
        text = f"input contains {value} at row {row}, column {columns[0]}"
    if kind == "singular":
        text = (
            f"The covariance is singular: the columns [{named(columns, X)}] are constant or "
            "linearly dependent. Drop some of them, add rows, or use Gaussian(shrinkage=...)"
        )
    elif kind == "hyperplane":
        text = (
            "Most rows lie on a hyperplane, so their covariance is singular: in them, the columns "
            f"[{named(columns, X)}] are constant or linearly dependent. Drop some of those, or "
            "use RobustPCA"
        )
    elif columns and labels_of(X):
        text += f" ({named(columns, X)})"
    if kind == "NaN":
        text += f". {_advice_on_gaps(X, remedy)}"
    elif kind == "marked":
        text += ". Set missing='mean' or 'project' to allow gaps"
    elif kind == "mostly constant":
        text += ". Drop it, as any column of flags, or use RobustPCA"
    elif kind == "genotype":
        text += ". With scale='binomial', cells must lie in [0, 2]; name a gap by missing_values"
    return ValueError(f"{where}{'' if member is None else f'member {member}: '}{text}.")


def call(function: Callable[..., Any], *arguments: Any, model: Any = None) -> Any:
    """A function of the core on arrays that have no labels."""
    try:
        return function(*arguments)
    except _pcakit.Refusal as refusal:
        raise explained(refusal, None, model) from None
