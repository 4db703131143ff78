"""Which rows do not belong, what the components mean, and how many to keep.

A `model` is a fitted `PCA` or `IncrementalPCA`. A data frame gives labelled results.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _columns, _input, _maps, _pcakit, _rows
from ._choose import Choice, choose_n_components
from ._input import Array
from ._parameters import BOOL, FRACTION, check, one_of
from ._principal import Principal, fitted_pca
from ._quadratic_form import upper_quantile
from ._warnings import warn, warn_unconverged

__all__ = [
    "Choice",
    "Limits",
    "choose_n_components",
    "control_limits",
    "hotelling_t2",
    "spe",
    "spe_contributions",
    "t2_contributions",
    "varimax",
]


class Limits(NamedTuple):
    """Control limits for Hotelling's T² and the squared prediction error."""

    t2: float
    spe: float


def _leaves_residual(model: Principal) -> bool:
    """Whether any direction lies outside the components. If none does, residuals are exactly 0."""
    return model.n_components_ < model.n_features_in_


def _size(model: Principal) -> float:
    """The unit of residuals that keeps their squares in range."""
    return float(model._deviations.max(initial=0.0) or 1.0)


def _distance(model: Principal, residual: bool) -> Callable[[Array], Array]:
    """T², or SPE in units of the model's size, in float64."""
    size = _size(model)
    frame, factors = _maps.in_units_of(model._frame, size), model._inverse_deviations() * size

    def distance(rows: Array) -> Array:
        within, outside = _pcakit.distances(rows, frame, model.components_, factors, residual)
        if not _leaves_residual(model):
            outside.fill(0)
        return outside if residual else within

    return distance


def _reported(model: Principal, squares: Array, rows: Array, residual: bool) -> Array:
    size, what = (_size(model), "A squared residual") if residual else (1.0, "T²")
    return _maps.squares_from(size, squares, _input.result_type([rows.dtype]), what)


def _statistic(model: Any, X: Any, residual: bool) -> Any:
    X = fitted_pca(model)._accept(X)
    distance = _distance(model, residual)
    return _rows.map_rows(X, lambda rows: _reported(model, distance(rows), rows, residual), None)


def hotelling_t2(model: Principal, X: Any) -> Any:
    """Each row's sum of squared scores over their variances. Null components are left out."""
    return _columns.like(X, _statistic(model, X, residual=False), "t2")


def spe(model: Principal, X: Any) -> Any:
    """Each row's sum of squared residuals, in scaled units if the model scales."""
    return _columns.like(X, _statistic(model, X, residual=True), "spe")


def _contributions(model: Any, X: Any, residual: bool) -> Any:
    checked = fitted_pca(model)._accept(X)
    frame, axes = model._frame, model.components_
    inner = axes if residual else axes * model._inverse_deviations()[:, None]

    def squares(rows: Array) -> Array:
        parts = _maps.product(_pcakit.project(rows, frame, inner).astype(float, copy=False), axes)
        if residual:
            parts -= _maps.framed(rows, frame) if _leaves_residual(model) else parts
        with np.errstate(over="ignore", under="ignore"):
            parts /= _size(model) if residual else 1.0
            return _reported(model, np.square(parts, out=parts), rows, residual)

    return _columns.like(X, _rows.map_rows(checked, squares, axes.shape[1]))


def spe_contributions(model: Principal, X: Any) -> Any:
    """The squared residual of each cell. A row sums to its `spe`."""
    return _contributions(model, X, residual=True)


def t2_contributions(model: Principal, X: Any) -> Any:
    """The squares of each row's whitened scores, turned back onto the columns.

    They are never negative, and a row sums to its `hotelling_t2`.
    """
    return _contributions(model, X, residual=False)


def _check_training_rows(model: Principal, variances: Array, unit: float, columns: Array) -> None:
    """Refuse rows whose moments differ from the model's by more than a change of dtype explains."""
    ours, size = model._deviations, _size(model)
    theirs, (mean, rest, scale) = np.sqrt(variances) * unit, columns
    slack, shift = 1e-3 * ours + 1e-5 * size, (mean - model._frame[1]) + (rest - model._frame[2])
    storage = 2e-7 * np.abs(model._frame[1])
    excess = theirs[: len(ours)] - ours
    # An inexact fit finds too little variance along its axes, but knows the total.
    inexact = model.solver_ == "randomized" or not getattr(model, "exact_", True)
    share = float(model.explained_variance_ratio_[:1].sum())
    differences = {
        "mean differs": ((np.abs(shift) - storage) * model._frame[3] > 1e-3 * size).any(),
        "column deviations differ": getattr(model, "scale", False)
        and (np.abs(scale * model._frame[3] - 1) > 1e-3).any(),
        "leading variances differ": (excess < -slack).any()
        or (not inexact and (excess > slack).any()),
        "total variance differs": share > 0
        and abs(np.square(theirs / size).sum() * share - 1) > 3e-3,
    }
    for what in (what for what, differs in differences.items() if differs):
        raise ValueError(
            f"method='theory' needs the training rows, but X has other rows: its {what} from the "
            "model's. For new rows that are known to be normal, use method='empirical'."
        )


def _t2_limit(n: float, k: int, alpha: float, rows: str, centred: bool) -> float:
    from scipy import stats

    if rows == "new":
        return float(k * (n**2 - 1) / (n * (n - k)) * stats.f.isf(alpha, k, n - k))
    # Where the components span the training rows, all have the same T², and none is an alarm.
    spare = n - k - centred
    share = stats.beta.isf(alpha, k / 2, spare / 2) if spare > 0 else 1 + 1e-4
    return float((n - 1) * (n - centred) / n * share)


def _limits(model: Principal, t2: float, spe: float) -> Limits:
    """Limits from an `spe` in units of the model's size. That is raised to more than rounding
    leaves of a row that lies within the components."""
    size, share = _size(model), 3e-6 if model.components_.dtype == np.float32 else 1e-10
    floor = (share * math.hypot(*model._deviations / size)) ** 2 if _leaves_residual(model) else 0.0
    limit = _maps.squares_from(size, np.array([max(spe, floor)]), float, "The SPE limit")
    return Limits(float(t2), limit.item())


def control_limits(
    model: Principal,
    X: Any,
    *,
    alpha: float = 0.01,
    method: str = "theory",
    sample_weight: Any = None,
    rows: str = "new",
) -> Limits:
    """The values of T² and SPE that a normal row exceeds with probability `alpha`.

    Parameters
    ----------
    X : array or data frame
        For "theory", the training rows. For "empirical", held-out normal rows.
    method : {"theory", "empirical"}
        "theory" assumes independent Gaussian rows. "empirical" gives quantiles.
    sample_weight : array of shape (n_samples,), optional
        For "theory": the weights of the fit, if it had any.
    rows : {"new", "training"}
        For "theory": which rows will be judged. The T² of a new row has an F limit, and that of a
        training row a lower, Beta one. The SPE limit is the same.
    """
    check("control_limits", "rows", rows, one_of("new", "training"))
    check("control_limits", "alpha", alpha, FRACTION)
    check("control_limits", "method", method, one_of("theory", "empirical"))
    X = fitted_pca(model)._accept(X)
    if method == "empirical":
        if sample_weight is not None:
            raise ValueError("sample_weight is for method='theory' only.")
        t2, residual = (
            np.asarray(_rows.map_rows(X, _distance(model, flag), None), float)
            for flag in (False, True)
        )
        if len(t2) == 0:
            raise ValueError("X has no rows to take quantiles of.")
        if len(t2) * alpha < 1:
            warn(
                f"{len(t2)} rows are too few to show a quantile at alpha={alpha}; "
                "the limits are too low."
            )
        return _limits(model, *np.quantile([t2, residual], 1 - alpha, axis=1))
    n, k = model._weight, model.rank_
    if sample_weight is None and n != model.n_samples_:
        raise ValueError("The model was fitted with weights; pass them here as sample_weight.")
    how = (getattr(model, "center", True), getattr(model, "scale", False), False)
    table, weights = _rows.source(X, sample_weight)
    variances, unit, _, columns = _columns.call(X, _pcakit.all_variances, table, weights, *how)
    count = (table[0] if type(table) is tuple else table.shape)[0]
    if sample_weight is not None:
        count = np.count_nonzero(np.broadcast_to(sample_weight, count))
    if count != model.n_samples_:
        raise ValueError(
            f"method='theory' needs the {model.n_samples_} training rows, but X has other rows. "
            "For new rows that are known to be normal, use method='empirical'."
        )
    _check_training_rows(model, variances, unit, columns)
    if not 0 < k < n:
        raise ValueError(
            f"The T² limit needs a rank between 1 and the {n:g} training rows, not {k}."
        )
    t2_limit = _t2_limit(n, k, alpha, rows, centred=bool(how[0]))
    spe_limit = upper_quantile(variances[model.n_components_ :], alpha)
    return _limits(model, t2_limit, spe_limit * (unit / _size(model)) ** 2)


def varimax(loadings: Any, *, normalize: bool = True) -> tuple[Any, Array]:
    """Rotate loadings, of shape (n_features, n_components), so that each leans on few variables.

    With `normalize`, every variable counts equally (Kaiser), but for those whose loadings are only
    rounding. Returns ``(rotated, rotation)``, with ``rotated = loadings @ rotation``.
    """
    check("varimax", "normalize", normalize, BOOL)
    matrix = _input.matrix(loadings, "loadings")
    rotation, converged = _columns.call(loadings, _pcakit.varimax, matrix, normalize)
    if not converged:
        warn_unconverged("varimax did not converge.")
    rotated = _maps.product(matrix, rotation)
    return _columns.like(loadings, rotated), rotation.astype(rotated.dtype, copy=False)
