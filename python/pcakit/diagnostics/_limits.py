"""Control limits."""

from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .._base.parameters import FRACTION, check, one_of
from .._data import Source
from .._data.arrays import Array
from .._pca import Principal
from .._ppca import PPCA
from .._robust_pca import RobustPCA
from .._runtime.warnings import warn, warn_out_of_range
from ._models import Model, check_weights, checked, core
from ._quadratic_form import upper_quantile

#: A T² this much above another is so by more than float32 rounding.
_CLEAR = 1 + 1e-4
#: Training rows give a PPCA's log-likelihood to this much per cell, even after a change of dtype.
_SAME_LIKELIHOOD = 1e-5


class Limits(NamedTuple):
    """Control limits for Hotelling's T² and the squared prediction error."""

    t2: float
    spe: float


def _t2_limit(n: float, k: int, alpha: float, rows: str, centred: bool) -> float:
    from scipy import stats

    if rows == "new":
        return float(k * (n**2 - 1) / (n * (n - k)) * stats.f.isf(alpha, k, n - k))
    # Where the components span the training rows, all have the same T², and none is an alarm.
    spare = n - k - centred
    share = stats.beta.isf(alpha, k / 2, spare / 2) if spare > 0 else _CLEAR
    return float((n - 1) * (n - centred) / n * share)


def _limits(model: Model, t2: float, spe: float) -> Limits:
    """From an `spe` in the units of the core's unscaled values."""
    limit, in_range = model._derive(core(model, "spe_limit"), spe)
    if not in_range:
        warn_out_of_range(limit.dtype, "The SPE limit")
    return Limits(float(t2), limit.item())


def _residual_variances(model: Principal, source: Source) -> Array:
    inexact = getattr(model, "solver_", "") == "randomized" or not getattr(model, "exact_", True)
    how, fit = model._options(source), (model.n_samples_, inexact)
    return np.asarray(source.call(_pcakit.pca_residual_variances, source.weights, model, how, fit))


def _other_rows(what: str) -> ValueError:
    return ValueError(
        f"method='theory' needs the training rows, but X has other rows: its {what} differs from "
        "the model's. For new rows that are known to be normal, use method='empirical'."
    )


def _robust_limits(model: RobustPCA, source: Source, alpha: float) -> Limits:
    """The squares of `cutoffs_`, at any `alpha`. The cube root of an SPE is nearly Gaussian."""
    from scipy import stats

    roots = np.cbrt(np.asarray(source.map(_pcakit.pca_unscaled, model, "spe")))
    if len(roots) != model.n_samples_:
        raise _other_rows("length")
    centre, spread = np.median(roots), stats.median_abs_deviation(roots, scale="normal")
    own, asked = (max(centre + spread * stats.norm.isf(a), 0) ** 3 for a in (0.025, alpha))
    cutoff, in_range = model._derive(_pcakit.pca_spe_limit, own)
    if in_range and not np.isclose(np.sqrt(cutoff.item()), model.cutoffs_[1], 1e-3, 0):
        raise _other_rows("cutoff")
    return _limits(model, stats.chi2.isf(alpha, len(model.components_)), asked)


def _training_rows(model: PPCA, source: Source) -> float:
    """How many rows have a cell. Others than the training rows have another likelihood."""
    densities = np.asarray(source.map(_pcakit.latent_log_density, model), float)
    slack = _SAME_LIKELIHOOD * (len(densities) * source.columns + np.abs(densities).sum())
    if not abs(densities.sum() - model.log_likelihood_) <= slack:
        raise _other_rows("likelihood")
    return float(np.count_nonzero(densities))


def control_limits(
    model: Model,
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
        For "theory", the training rows; others are refused. For "empirical", held-out normal rows.
    method : {"theory", "empirical"}
        "theory" assumes independent Gaussian rows. "empirical" gives quantiles.
    sample_weight : array of shape (n_samples,), optional
        For "theory": the weights of the fit, if it had any.
    rows : {"new", "training"}
        For "theory": which rows will be judged. The T² of a new row has an F limit, and that of a
        training row a lower, Beta one. The SPE limit is the same. A `RobustPCA` has one χ² limit
        for both.
    """
    check("control_limits", "rows", rows, one_of("new", "training"))
    check("control_limits", "alpha", alpha, FRACTION)
    check("control_limits", "method", method, one_of("theory", "empirical"))
    source = checked(model)._accept(X, sample_weight)
    if method == "empirical":
        if sample_weight is not None:
            raise ValueError("sample_weight is for method='theory' only.")
        t2, residual = (
            np.asarray(source.map(core(model, "unscaled"), model, s)) for s in ("t2", "spe")
        )
        if len(t2) == 0:
            raise ValueError("X has no rows to take quantiles of.")
        if len(t2) * alpha < 1:
            warn(
                f"{len(t2)} rows are too few to show a quantile at alpha={alpha}; "
                "the limits are too low."
            )
        if isinstance(model, PPCA):
            # A row with too few cells for a statistic has 0 for it, and can raise no alarm.
            t2, residual = (each[each > 0] if each.any() else each for each in (t2, residual))
        return _limits(model, *(np.quantile(each, 1 - alpha) for each in (t2, residual)))
    check_weights(model, source)
    if isinstance(model, RobustPCA):
        return _robust_limits(model, source, alpha)
    k = model._spectrum().null.count(False)
    if isinstance(model, PPCA):
        from scipy import stats

        n = _training_rows(model, source)
        # The model's variances have the divisor n, and its noise is alike in all directions.
        spread, spe = n / (n - 1), stats.chi2.isf(alpha, source.columns - k)
    else:
        n, spread = getattr(model, "_total_weight", model.n_samples_), 1.0
        spe = upper_quantile(_residual_variances(model, source), alpha)
    if not 0 < k < n:
        raise ValueError(
            f"The T² limit needs a rank between 1 and the {n:g} training rows, not {k}."
        )
    t2_limit = _t2_limit(n, k, alpha, rows, centred=bool(getattr(model, "center", True)))
    return _limits(model, spread * t2_limit, spe)
