"""How far rows are from a PCA, and which of their cells are to blame."""

from typing import Any

from .._data.labels import like
from .._runtime.warnings import warn_out_of_range
from ._models import Model, checked, core


def _squares(rows: Any, model: Model, kind: str, statistic: str) -> Any:
    squares, in_range = core(model, kind)(rows, model, statistic)
    if not in_range:
        warn_out_of_range(squares.dtype, "T²" if statistic == "t2" else "A squared residual")
    return squares


def _labelled(kind: str, model: Any, X: Any, statistic: str) -> Any:
    return like(X, checked(model)._accept(X).map(_squares, model, kind, statistic), statistic)


def hotelling_t2(model: Model, X: Any) -> Any:
    """Each row's sum of squared scores over their variances. Null components are left out.

    Under a `PPCA`, a row with gaps gets the value of a complete row that is as rare.
    """
    return _labelled("statistic", model, X, "t2")


def spe(model: Model, X: Any) -> Any:
    """Each row's sum of squared residuals, in scaled units if the model scales.

    Under a `PPCA`, a row with gaps gets the value of a complete row that is as rare, and 0 if it
    has no more cells than there are components. With as many components as columns, SPE and its
    limit are 0; otherwise the limit is never below what rounding leaves.
    """
    return _labelled("statistic", model, X, "spe")


def spe_contributions(model: Model, X: Any) -> Any:
    """The squared residual of each cell. A row sums to its `spe`, and a gap has 0."""
    return _labelled("contributions", model, X, "spe")


def t2_contributions(model: Model, X: Any) -> Any:
    """The squares of each row's whitened scores, turned back onto the columns.

    They are never negative, and a row sums to its `hotelling_t2`.
    """
    return _labelled("contributions", model, X, "t2")
