"""Puts the core's refusals into words, with the user's labels and a remedy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .adapters import unwrap
from .arrays import from_form, is_dask, labels_of, matrix, row_labels_of
from .forms import ColumnBuffers
from .integers import ROUNDED
from .labels import named

_IMPUTE = "PPCA can fit and impute data with missing or masked values, and PCA takes missing='mean'"
#: The matrices that the core multiplies by without looking at them.
_UNCHECKED = ("components_", "mixing_", "whitening_matrix_")


class Fault(NamedTuple):
    """The arguments of a `Refusal`."""

    kind: str
    text: str
    row: int | None
    columns: list[int]
    #: The position of the data set in a batch.
    data_set: int | None


def moved(refusal: Exception, place: Callable[[int], int], column: int = 0) -> Exception:
    """A refusal of a block as one of the whole table, where the block's row `i` is ``place(i)``."""
    fault = Fault(*refusal.args)
    row, columns = fault.row, [j + column for j in fault.columns]
    return _pcakit.Refusal(*fault._replace(row=row if row is None else place(row), columns=columns))


def _advice_on_missing(X: Any, remedy: str) -> str:
    """`remedy`, unless some columns of `X` are empty. No on-disk array is read again to tell."""
    table = unwrap(X, "X")
    if isinstance(table, ColumnBuffers):
        table = from_form(table, "X", rule=ROUNDED)
    if not (isinstance(table, np.ndarray) or is_dask(table)):
        return remedy
    if table.ndim != 2 or not table.shape[0] > 1:
        return remedy
    # Only a column that starts with a missing value can be empty.
    suspects = np.flatnonzero(np.isnan(matrix(table[:1], rule=ROUNDED)).all(axis=0))
    if len(suspects):
        suspects = suspects[np.isnan(matrix(table[:, suspects], rule=ROUNDED)).all(axis=0)]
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
    kind, text, row, columns, data_set = Fault(*refusal.args)
    for name in _UNCHECKED if kind == "overflow" else ():
        if not np.isfinite(getattr(model, "__dict__", {}).get(name, 0)).all():
            return ValueError(f"The model's {name} contains NaN or infinity.")
    if kind == "empty row":
        index = None if row is None else row_labels_of(X)
        label = "" if index is None else f" ({index[[row]].tolist()[0]!r})"
        text = f"Row {row}{label} is empty: it has no counts, and so no profile. Drop it"
    elif row is not None:
        value = {"marked": "the missing value ", "negative": "the negative value "}.get(kind, "")
        value += text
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
        text += f". {_advice_on_missing(X, getattr(model, '_missing_remedy', remedy))}"
    elif kind == "marked":
        allow = "Set missing='mean' or 'project' to allow missing values"
        text += f". {getattr(model, '_missing_remedy', allow)}"
    elif kind == "negative":
        text += ". Negative values in data cannot be counts or distances"
    elif kind == "identifier":
        text += (
            ". It looks like an identifier, free text or a measurement, and not like categories. "
            "Drop it, or make it the index"
        )
    elif kind == "genotype":
        text += ". With scale='binomial', values must lie in [0, 2]; set missing_values to a marker"
    return ValueError(f"{where}{'' if data_set is None else f'data set {data_set}: '}{text}.")


def call(function: Callable[..., Any], *arguments: Any, model: Any = None) -> Any:
    """A function of the core on arrays that have no labels."""
    try:
        return function(*arguments)
    except _pcakit.Refusal as refusal:
        raise explained(refusal, None, model) from None
