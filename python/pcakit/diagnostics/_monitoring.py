"""How far rows are from a PCA, and which of their cells are to blame."""

from typing import Any

from .. import _pcakit
from .._data.labels import like
from .._pca import Principal, fitted_pca
from .._runtime.warnings import warn_out_of_range


def _squares(rows: Any, model: Principal, function: Any, statistic: str) -> Any:
    squares, in_range = function(rows, model, statistic)
    if not in_range:
        warn_out_of_range(squares.dtype, "T²" if statistic == "t2" else "A squared residual")
    return squares


def _labelled(function: Any, model: Any, X: Any, statistic: str) -> Any:
    return like(
        X, fitted_pca(model)._accept(X).map(_squares, model, function, statistic), statistic
    )


def hotelling_t2(model: Principal, X: Any) -> Any:
    """Each row's sum of squared scores over their variances. Null components are left out."""
    return _labelled(_pcakit.pca_statistic, model, X, "t2")


def spe(model: Principal, X: Any) -> Any:
    """Each row's sum of squared residuals, in scaled units if the model scales."""
    return _labelled(_pcakit.pca_statistic, model, X, "spe")


def spe_contributions(model: Principal, X: Any) -> Any:
    """The squared residual of each cell. A row sums to its `spe`."""
    return _labelled(_pcakit.pca_contributions, model, X, "spe")


def t2_contributions(model: Principal, X: Any) -> Any:
    """The squares of each row's whitened scores, turned back onto the columns.

    They are never negative, and a row sums to its `hotelling_t2`.
    """
    return _labelled(_pcakit.pca_contributions, model, X, "t2")
