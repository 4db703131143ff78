"""Control limits."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _pcakit
from .._base.capabilities import Monitored, has_missing, require
from .._base.parameters import FRACTION, check, one_of
from .._data import Source
from .._data.arrays import Array
from .._runtime.warnings import warn_out_of_range
from ._quadratic_form import upper_quantile
from ._refits import Refits, distances
from ._tail import cautious_limit, effective_rows, order_statistic, upper_limit

#: The number of folds, where the components are few beside the rows, and the most.
_FOLDS, _MOST_FOLDS = 10, 100
#: Rows beside a fold are left out of its fit while they explain this much of its rows' variance.
_LEAK = 0.03
#: A margin takes at most this fraction of the rows, and a fold of so many rows needs none.
_WIDEST_MARGIN, _LONG_FOLD = 0.15, 200
#: Fewer rows say too little about the spread of a statistic.
_FEWEST_ROWS = 6
#: With this many rows for each column, new rows lie about as far from a fit as its training rows.
_ROWS_PER_COLUMN = 40
#: A row is an outlier where a sample of normal rows would hold one as far out with this chance.
_OUTLIER_CHANCE = 0.05
#: Rounding leaves this fraction of the scores' standard deviation in the residual of a row that
#: lies within the components, in float64 and in float32.
_RESIDUAL_ROUNDING = (1e-10, 3e-6)
#: A T² this much above another is so by more than float32 rounding.
_CLEAR = 1 + 1e-4
#: A limit from values, their weights and `alpha`.
_Rule = Callable[[Array, Array, float], float]


class Limits(NamedTuple):
    """Control limits for Hotelling's T² and the squared prediction error."""

    t2: float
    spe: float


def _quantiles(roots: Array, weights: Array, alpha: float, *rules: _Rule) -> Array:
    """The roots of the limits, from the roots of each row's T² and SPE. One rule can serve both."""

    def limit(column: Array, rule: _Rule) -> float:
        # A row with too few observed entries has a statistic of 0, and can raise no alarm.
        used = (column > 0) & (weights > 0)
        if not used.any():
            return 0.0
        # Squares are taken in units of the largest root, so that they stay in range.
        unit = float(column[used].max())
        if not math.isfinite(unit):
            raise ValueError("A row of X lies too far from the model for its distance to be held.")
        return unit * math.sqrt(rule((column[used] / unit) ** 2, weights[used], alpha))

    return np.array([limit(roots[:, 0], rules[0]), limit(roots[:, 1], rules[-1])])


def _without_outliers(roots: Array, weights: Array) -> Array:
    """The weights, with zeros for the rows that lie beyond the tails of the others.

    The search starts from the rows near the lower half, and admits every row that the tails fitted
    so far can account for, until no more come in.
    """
    used = (weights > 0) & ~np.isnan(roots).any(axis=1)
    # The cube roots of such statistics are nearly Gaussian, and outliers spare their lower half.
    powers = roots ** (2 / 3)
    low, middle = np.quantile(powers[used], [0.1, 0.5], axis=0)
    inside = used & (powers <= middle + 1.75 * (middle - low)).all(axis=1)
    while inside.sum() >= _FEWEST_ROWS:
        reach = _quantiles(roots, weights * inside, _OUTLIER_CHANCE / used.sum(), upper_limit)
        admitted = inside | (used & (roots <= reach).all(axis=1))
        if (admitted == inside).all():
            return np.where(inside, weights, 0)
        inside = admitted
    return np.where(used, weights, 0)


def _require_rows(weights: Array, least: float, purpose: str) -> float:
    rows = effective_rows(weights) if weights.any() else 0
    if rows * (1 + 1e-9) < least:
        raise ValueError(f"{rows:.6g} rows are too few {purpose}, which needs {least:g} or more.")
    return rows


def _folds(weights: Array, rank: int) -> Array:
    """The fold of each row: contiguous blocks of equal weight.

    The more components there are for the rows, the fewer rows a fit can do without.
    """
    rows, counted = effective_rows(weights), int(np.count_nonzero(weights))
    wanted = _FOLDS * counted / max(counted - rank, 1)
    count = min(round(wanted), round(rows), _MOST_FOLDS)
    if count < counted and wanted > 5 * count:
        raise ValueError(
            f"{rank} components leave too few of the {counted} rows to hold out. Keep fewer "
            "components, or pass other normal rows with method='empirical'."
        )
    middles = (weights.cumsum() - weights / 2) * (count / weights.sum())
    return np.unique(np.minimum(middles.astype(int), count - 1), return_inverse=True)[1]


def _margin(refits: Refits, folds: Array, weights: Array, rank: int) -> int:
    """How many rows on each side of a fold resemble it too much to be fitted."""
    rows = len(folds)
    if rows > _FOLDS * _LONG_FOLD or (correlation := refits.autocorrelations().max()) <= 0:
        return 0
    lag = math.log(_LEAK) / (2 * math.log(min(correlation, 0.999)))
    margin = min(int(lag), int(_WIDEST_MARGIN * (np.count_nonzero(weights) - 2 * rank)))
    # Only the ends of a fold are touched, and they count for little in a long one.
    return max(margin, 0) if 10 * margin > rows / (folds[-1] + 1) else 0


def _calibrated(refits: Refits, alpha: float) -> Array:
    model, weights = refits.model, refits.weights
    rows = _require_rows(weights, _FEWEST_ROWS, "for limits from held-out rows")
    rank = model._spectrum().null.count(False)
    # A row whose duplicate stayed in the fit would not be held out, so distinct rows are dealt.
    distinct = refits.distinct()
    dealt = weights if distinct is None else np.bincount(distinct, weights) / np.bincount(distinct)
    folds = _folds(dealt, rank)
    found = refits.cross_validated(folds, _margin(refits, folds, dealt, rank), distinct)
    if model._robust:
        weights = _without_outliers(found.held_out, weights)
    # The SPE of a new Gaussian row varies by its noise, and by the error in each axis.
    empty = int(np.isnan(getattr(refits.model, "mean_", ())).sum())
    spe_freedom = 1 / (1 / max(refits.source.columns - empty - rank, 1) + rank / rows**2)
    rules = [partial(cautious_limit, freedom=freedom) for freedom in (rank, spe_freedom)]
    own, refitted, held_out = (_quantiles(roots, weights, alpha, *rules) for roots in found)
    # An edited or approximate model differs from its refit. The held-out rows show what the fit
    # gained by seeing its rows, and the ratio carries that over to the model as it is.
    measured = refitted > [0, _rounding(model)]
    ratios = np.divide(own, refitted, out=np.ones(2), where=measured)
    return np.asarray(np.maximum(held_out * ratios, np.where(measured, 0, own)))


def _t2_limit(n: float, k: int, alpha: float, new: bool, centred: bool) -> float:
    from scipy import stats

    if not 0 < k < n:
        raise ValueError(
            f"The T² limit needs a rank between 1 and the {n:g} training rows, not {k}."
        )
    if new:
        return float(k * (n**2 - 1) / (n * (n - k)) * stats.f.isf(alpha, k, n - k))
    # Where the components span the training rows, all have the same T², and none is an alarm.
    spare = n - k - centred
    fraction = stats.beta.isf(alpha, k / 2, spare / 2) if spare > 0 else _CLEAR
    return float((n - 1) * (n - centred) / n * fraction)


def _textbook(refits: Refits, options: Any, alpha: float, new: bool) -> Array:
    model, source = refits.model, refits.source
    deviations, _, null = model._spectrum()
    rows = getattr(model, "n_samples_", int(np.count_nonzero(refits.weights)))
    fit = (rows, not model._is_exact())
    left = source.call(_pcakit.pca_residual_variances, refits.given_weights, model, options, fit)
    n, centred = getattr(model, "_effective_rows", rows), bool(getattr(model, "center", True))
    t2 = _t2_limit(n, null.count(False), alpha, new, centred)
    return np.array(
        [math.sqrt(t2), math.sqrt(upper_quantile(left, alpha)) * float(deviations.max())]
    )


def _from_training_rows(refits: Refits, alpha: float, new: bool) -> Array:
    model, source, pca = refits.model, refits.source, refits.pca
    if model._textbook_limits and pca is not None:
        complete = pca.missing == "error" or not has_missing(source, float(pca.missing_values))
        if complete:
            return _textbook(refits, pca._options(source), alpha, new)
    own = refits.in_sample()[0]
    rows = _require_rows(refits.weights, _FEWEST_ROWS, "for limits")
    if new and rows < (least := _ROWS_PER_COLUMN * max(source.columns, refits.count)):
        raise ValueError(
            f"method='theory' needs {least} rows for this model, and X has {rows:.6g}: new rows "
            "would lie farther from the fit than its training rows do. Use method='auto'."
        )
    return _quantiles(
        own, _without_outliers(own, refits.weights), alpha, partial(upper_limit, new=new)
    )


def _empirical(model: Monitored, source: Source, alpha: float) -> Array:
    roots, weights = distances(model, source), np.ones(source.shape[0])
    if source.weights is not None:
        _pcakit.check_weights(source.weights, len(weights))
        weights = source.weights.astype(float)
    for column in roots.T:
        _require_rows(
            weights * (column > 0) if column.any() else weights,
            max(math.ceil(1 / alpha - 1 - 1e-9), 1),
            f"for an empirical limit at alpha={alpha}",
        )
    return _quantiles(roots, weights, alpha, order_statistic)


def _rounding(model: Monitored) -> float:
    """The most that rounding leaves of a row that lies within the components, as a distance."""
    deviations, mean = model._spectrum()[0], np.asarray(getattr(model, "mean_", ()))
    if len(deviations) >= np.count_nonzero(~np.isnan(mean)):
        return 0.0
    single = bool(getattr(model, "_single", mean.dtype == np.float32))
    return _RESIDUAL_ROUNDING[single] * math.hypot(*deviations)


def control_limits(
    model: Monitored,
    X: Any,
    *,
    alpha: float = 0.01,
    method: Literal["auto", "theory", "empirical"] = "auto",
    sample_weight: Any = None,
    rows: Literal["new", "training"] = "new",
    y: Any = None,
) -> Limits:
    """Control limits: the values of T² and SPE that a normal row exceeds with probability `alpha`.

    Parameters
    ----------
    X : array or data frame
        The training rows, in their order in time if they have one; other rows are refused. For
        "empirical", normal rows that the model has not seen.
    method : {"auto", "theory", "empirical"}
        "auto" refits the model without each of about ten contiguous blocks of `X`, and takes the
        limits from the rows that were held out. That allows for wide data, unequal noise,
        autocorrelation, duplicate rows and missing values. The outliers of a `RobustPCA` are left
        out.

        "theory" is for independent Gaussian rows. For a `PCA` of complete rows it is the textbook:
        an F limit for T², and Jackson and Mudholkar's for SPE. Other models get a distribution
        fitted to the statistics of the training rows, and for new rows need 40 rows per column.

        "empirical" is an unbiased quantile, and needs ``1 / alpha - 1`` rows.
    sample_weight : array of shape (n_samples,), optional
        The weights of the fit, if it had any. A half-life's own weights need not be passed.
    rows : {"new", "training"}
        Which rows will be judged. Training rows lie nearer to the fit, so their limits are lower.
        For them "auto" is "theory".
    y : array, optional
        The training targets of a regression that was loaded from a file, which does not hold them.
    """
    check("control_limits", "rows", rows, one_of("new", "training"))
    check("control_limits", "alpha", alpha, FRACTION)
    check("control_limits", "method", method, one_of("auto", "theory", "empirical"))
    source = require(model, Monitored)._accept(X, sample_weight)
    if method == "empirical":
        roots = _empirical(model, source, alpha)
    elif method == "auto" and rows == "new":
        roots = _calibrated(Refits(model, source, y), alpha)
    else:
        roots = _from_training_rows(Refits(model, source, y), alpha, rows == "new")
    t2, residual = float(roots[0]), max(float(roots[1]), _rounding(model))
    if residual and not np.finfo(float).tiny <= residual * residual < math.inf:
        warn_out_of_range("float64", "The SPE limit")
    return Limits(t2 * t2, residual * residual)
