"""How many components to keep."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from . import _pcakit
from ._base.parameters import BOOL, SEED, Seed, check, one_of, seed_of
from ._data import Source, loaded, source_of
from ._data.arrays import Array
from ._data.errors import explained
from ._ppca import PPCA
from ._runtime.warnings import warn_out_of_range

_SHUFFLES = 39
_FOLDS = 5
#: Cross-validation stops this many counts after its best.
_PATIENCE = 3
#: Values within this relative error are equal, to the accuracy that a fit promises.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Choice:
    """A number of components, and the curve that it was read from.

    ``curve[i]`` belongs to ``counts[i]`` components. For "auto" and "factors" it is that
    component's variance over the noise variance, and `threshold` is what that must exceed. For
    "parallel" it is the component's variance, and `threshold` is what shuffled data reaches. For
    "mle" it is the log evidence, and for "cv" the mean squared error of held-out entries.
    """

    n_components: int
    method: str
    counts: Array = field(repr=False)
    curve: Array = field(repr=False)
    threshold: Array | None = field(default=None, repr=False)


def _in_units(unit: float, squares: Array, what: str) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        found = squares * unit * unit
    if squares.any() and not np.finfo(float).tiny <= found.max() < np.inf:
        warn_out_of_range(found.dtype, what)
    return found


def _above_noise(source: Source, seed: int) -> Choice:
    count, curve, threshold = source.call(_pcakit.component_count, seed)
    return Choice(
        count, "auto", np.arange(1, len(curve) + 1), curve, np.full(len(curve), threshold)
    )


def _shuffled(rows: Array, missing: Array, generator: np.random.Generator) -> Array:
    if not missing.any():
        return generator.permuted(rows, axis=0)
    mixed = rows.copy(order="F")
    for column, seen in zip(mixed.T, ~missing.T, strict=True):
        column[seen] = generator.permutation(column[seen])
    return mixed


def _parallel(rows: Array, scale: bool, generator: np.random.Generator) -> Choice:
    """Parallel analysis. A missing value counts as its column's mean, and is not shuffled."""
    if (missing := np.isnan(rows)).any():
        rows = np.where(missing, np.nanmean(rows, axis=0, dtype=float).astype(rows.dtype), rows)
    variances, unit, _ = _pcakit.all_variances(rows, scale, False)
    shuffled = []
    for _ in range(_SHUFFLES):
        found, own_unit, _ = _pcakit.all_variances(
            _shuffled(rows, missing, generator), scale, False
        )
        shuffled.append(found * (own_unit / unit) ** 2)
    threshold = np.quantile(shuffled, 0.95, axis=0, method="higher")
    count = int(np.argmin(np.r_[variances > threshold * (1 + _ROUNDING), False]))
    curves = _in_units(unit, np.array([variances, threshold]), "A variance")
    return Choice(count, "parallel", np.arange(1, len(variances) + 1), *curves)


def _evidence(rows: Array, scale: bool) -> Choice:
    curve = _pcakit.all_variances(rows, scale, True)[2]
    return Choice(
        1 + int(curve.argmax()) if len(curve) else 1, "mle", np.arange(1, len(curve) + 1), curve
    )


def _cross_validated(rows: Array, scale: bool, generator: np.random.Generator) -> Choice:
    whole = PPCA(0, scale=scale).fit(rows)
    unit = 1.0 if scale else whole._noise_deviation
    rows = (rows.astype(float) - whole.mean_) / whole.scale_ / unit
    # Each column's observed entries are dealt out in turn, so that no fold empties a column.
    turns = (
        np.where(np.isnan(rows), 2, generator.random(rows.shape)).argsort(axis=0).argsort(axis=0)
    )
    folds = (turns + np.arange(rows.shape[1])) % _FOLDS
    folds[np.isnan(rows) | ((~np.isnan(rows)).sum(axis=0) < 2)] = -1
    errors: list[Array] = []
    for count in range(max(min(len(rows) - 1, rows.shape[1]), 1)):
        by_row = np.zeros(len(rows))
        for held in (folds == fold for fold in range(_FOLDS)):
            known = np.where(held, np.nan, rows)
            with warnings.catch_warnings(action="ignore"):
                filled = PPCA(count, tol=1e-4, max_iter=200).fit(known).impute(known)
            by_row += np.where(held, (filled - rows) ** 2, 0).sum(axis=1)
        errors.append(by_row)
        best = int(np.argmin([error.sum() for error in errors]))
        if count >= best + _PATIENCE:
            break
    # The fewest components within a standard error of the best, or within rounding of it.
    excess = np.array(errors) - errors[best]
    slack = excess.std(axis=1) / np.sqrt(len(rows)) + _ROUNDING * errors[0].mean()
    curve = np.sum(errors, axis=1) / (folds >= 0).sum()
    curve = _in_units(unit, curve, "A squared error")
    return Choice(int(np.argmax(excess.mean(axis=1) <= slack)), "cv", np.arange(len(errors)), curve)


def choose_n_components(
    X: Any,
    method: Literal["auto", "factors", "parallel", "mle", "cv"] = "auto",
    *,
    scale: bool = False,
    random_state: Seed = None,
) -> Choice:
    """Estimate how many components of `X` are more than noise. Empty columns are left out.

    Parameters
    ----------
    method : {"auto", "factors", "parallel", "mle", "cv"}
        "auto" finds the fewest components whose residuals look like independent noise, with a noise
        variance for each column. Independent columns give 0, in any units. It takes wide data, and
        missing values in any pattern. Duplicate rows count once. Rows that are equal by chance, as
        ratings can be, all count, and so do under 10 prototypes that are repeated many times.

        "factors" counts the common factors of a questionnaire, correlated ones too, as
        ``FactorAnalysis("auto")`` does. Unlike "auto", it leaves out minor factors.

        "parallel" is Horn's method: it keeps the leading variances that beat 95% of those of
        column-shuffled copies. "mle" maximises Minka's evidence, and needs complete data with equal
        noise. "cv" predicts held-out entries with `PPCA`.
    scale : bool
        Standardise the columns first. The result of "auto" does not depend on this.
    random_state : int, RandomState, Generator or None
        Seed for the random signs, shuffles or folds. None is a fixed seed.
    """
    check(
        "choose_n_components", "method", method, one_of("auto", "factors", "parallel", "mle", "cv")
    )
    check("choose_n_components", "scale", scale, BOOL)
    check("choose_n_components", "random_state", random_state, SEED)
    seed = seed_of(random_state)
    if method == "factors":
        count, curve, threshold = source_of(X).call(_pcakit.factor_count)
        return Choice(count, method, np.arange(1, len(curve) + 1), curve, threshold)
    if method == "auto":
        return _above_noise(source_of(X), seed)
    rows, generator = loaded(X), np.random.default_rng(seed)
    empty = np.isnan(rows).all(axis=0)
    if len(rows) and empty.all():
        raise ValueError("Every entry of X is missing.")
    try:
        _pcakit.check_entries(np.where(empty if method == "mle" else np.isnan(rows), 0, rows))
    except _pcakit.Refusal as refusal:
        raise explained(refusal, X, remedy="Use method='auto' for missing values") from None
    rows = rows[:, ~empty] if len(rows) and empty.any() else rows
    if method == "mle":
        return _evidence(rows, scale)
    return (_parallel if method == "parallel" else _cross_validated)(rows, scale, generator)
