"""Control limits."""

from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .._base.parameters import FRACTION, check, one_of
from .._pca import Principal, fitted_pca
from .._runtime.warnings import warn, warn_out_of_range
from ._quadratic_form import upper_quantile

#: A T² this much above another is so by more than float32 rounding.
_CLEAR = 1 + 1e-4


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


def _limits(model: Principal, t2: float, spe: float) -> Limits:
    """From an `spe` in the units of the core's unscaled values."""
    limit, in_range = model._derive(_pcakit.pca_spe_limit, spe)
    if not in_range:
        warn_out_of_range(limit.dtype, "The SPE limit")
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
    source = fitted_pca(model)._accept(X, sample_weight)
    if method == "empirical":
        if sample_weight is not None:
            raise ValueError("sample_weight is for method='theory' only.")
        t2, residual = (
            np.asarray(source.map(_pcakit.pca_unscaled, model, s)) for s in ("t2", "spe")
        )
        if len(t2) == 0:
            raise ValueError("X has no rows to take quantiles of.")
        if len(t2) * alpha < 1:
            warn(
                f"{len(t2)} rows are too few to show a quantile at alpha={alpha}; "
                "the limits are too low."
            )
        return _limits(model, *np.quantile([t2, residual], 1 - alpha, axis=1))
    n, k = getattr(model, "_total_weight", model.n_samples_), model._spectrum()[2].count(False)
    if sample_weight is None and n != model.n_samples_:
        raise ValueError("The model was fitted with weights; pass them here as sample_weight.")
    how = model._options(source)
    inexact = getattr(model, "solver_", "") == "randomized" or not getattr(model, "exact_", True)
    fit = (model.n_samples_, inexact)
    variances = source.call(_pcakit.pca_residual_variances, source.weights, model, how, fit)
    if not 0 < k < n:
        raise ValueError(
            f"The T² limit needs a rank between 1 and the {n:g} training rows, not {k}."
        )
    t2_limit = _t2_limit(n, k, alpha, rows, centred=bool(getattr(model, "center", True)))
    return _limits(model, t2_limit, upper_quantile(variances, alpha))
