"""How far rows are from a model, and which of their entries are to blame."""

from typing import Any

from .._base.capabilities import Monitored, Statistic, require
from .._data.arrays import Array
from .._data.labels import like
from .._runtime.warnings import warn_out_of_range


def _squares(rows: Any, model: Monitored, which: Statistic, by_entry: bool) -> Array:
    squares, in_range = (model._contributions if by_entry else model._statistic)(rows, which)
    if not in_range:
        warn_out_of_range(squares.dtype, "T²" if which == "t2" else "A squared residual")
    return squares


def _labelled(model: Monitored, X: Any, which: Statistic, *, by_entry: bool) -> Array:
    source = require(model, Monitored)._accept(X)
    found: Array = like(X, source.map(_squares, model, which, by_entry), which)
    return found


def hotelling_t2(model: Monitored, X: Any) -> Array:
    """Hotelling's T² of each row: the sum of its squared scores over their variances.

    Null components are left out. Under a `PPCA` or a `FactorAnalysis`, a row with missing values
    gets the value of a complete row that is equally rare.
    """
    return _labelled(model, X, "t2", by_entry=False)


def spe(model: Monitored, X: Any) -> Array:
    """The squared prediction error (SPE, or Q) of each row: the sum of its squared residuals.

    Residuals are in scaled units if the model scales, in noise standard deviations for a
    `FactorAnalysis`, and in feature space for a `KernelPCA`. Under a `PPCA` or a `FactorAnalysis`,
    a row with missing values gets the value of a complete row that is equally rare, and 0 if it has
    no more entries than there are components. With as many components as columns, the SPE is 0.
    """
    return _labelled(model, X, "spe", by_entry=False)


def spe_contributions(model: Monitored, X: Any) -> Array:
    """The squared residual of each entry. A row sums to its `spe`."""
    return _labelled(model, X, "spe", by_entry=True)


def t2_contributions(model: Monitored, X: Any) -> Array:
    """The squares of each row's whitened scores, rotated back onto the columns.

    The contributions are never negative, and a row sums to its `hotelling_t2`.
    """
    return _labelled(model, X, "t2", by_entry=True)
