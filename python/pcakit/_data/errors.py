"""Puts the core's refusals into words, with the user's labels and a remedy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .arrays import is_dask, is_sparse, labels_of, matrix
from .labels import named

_IMPUTE = "PPCA can fit and impute data with missing or masked cells"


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


def _advice_on_gaps(X: Any, remedy: str) -> str:
    """`remedy`, unless some columns of `X` are empty, which no method can fit."""
    if X is None or is_sparse(X) or np.ndim(X) != 2 or np.shape(X)[0] == 1:
        return remedy
    table = X if is_dask(X) else matrix(X)
    # Only a column that starts with a gap can be empty.
    suspects = np.flatnonzero(np.isnan(table[:1]).all(axis=0))
    empty = [int(j) for j in np.compress(np.isnan(table[:, suspects]).all(axis=0), suspects)]
    if not empty:
        return remedy
    return f"The columns [{named(empty, X)}] are empty, with no observed value: drop or fill them"


def explained(
    refusal: Exception, X: Any, model: Any = None, *, where: str = "", remedy: str = _IMPUTE
) -> ValueError:
    """The error for a refusal of `X`, or of an attribute of `model` that holds NaN."""
    kind, text, row, columns, member = Fault(*refusal.args)
    for name, value in getattr(model, "__dict__", {}).items():
        floats = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        if name.endswith("_") and floats and np.isnan(value).any():
            return ValueError(f"The model's {name} contains NaN.")
    if row is not None:
        text = f"input contains {kind} at row {row}, column {columns[0]}"
    if kind == "singular":
        text = (
            f"The covariance is singular: the columns [{named(columns, X)}] are constant or "
            "linearly dependent. Drop some of them, add rows, or use Gaussian(shrinkage=...)"
        )
    elif columns and labels_of(X):
        text += f" ({named(columns, X)})"
    if kind == "NaN":
        text += f". {_advice_on_gaps(X, remedy)}"
    return ValueError(f"{where}{'' if member is None else f'member {member}: '}{text}.")


def call(function: Callable[..., Any], *arguments: Any, model: Any = None) -> Any:
    """A function of the core on arrays that have no labels."""
    try:
        return function(*arguments)
    except _pcakit.Refusal as refusal:
        raise explained(refusal, None, model) from None
