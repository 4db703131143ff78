"""How many components to keep."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _columns, _input, _maps, _pcakit
from ._input import Array
from ._parameters import BOOL, SEED, Seed, check, one_of, seed_of
from ._ppca import PPCA

_SHUFFLES = 39
_FOLDS = 5
#: Cross-validation stops this many counts after its best.
_PATIENCE = 3


@dataclass(frozen=True, eq=False)
class Choice:
    """A number of components, and the curve that it was read from.

    ``curve[i]`` belongs to ``counts[i]`` components. It is the variance of that component for
    "parallel", where `threshold` is what shuffled data reaches; the log evidence for "mle"; and the
    mean squared error of held-out cells for "cv".
    """

    n_components: int
    method: str
    counts: Array = field(repr=False)
    curve: Array = field(repr=False)
    threshold: Array | None = field(default=None, repr=False)


def _parallel(rows: Array, scale: bool, generator: np.random.Generator) -> Choice:
    variances, unit, _, _ = _pcakit.all_variances(rows, None, True, scale, False)
    shuffled = []
    for _ in range(_SHUFFLES):
        found, own_unit, _, _ = _pcakit.all_variances(
            generator.permuted(rows, axis=0), None, True, scale, False
        )
        shuffled.append(found * (own_unit / unit) ** 2)
    threshold = np.quantile(shuffled, 0.95, axis=0, method="higher")
    count = int(np.argmin(np.r_[variances > threshold * (1 + 1e-9), False]))
    curves = _maps.squares_from(unit, np.array([variances, threshold]), float, "A variance")
    return Choice(count, "parallel", np.arange(1, len(variances) + 1), *curves)


def _evidence(rows: Array, scale: bool) -> Choice:
    curve = _pcakit.all_variances(rows, None, True, scale, True)[2]
    return Choice(
        1 + int(curve.argmax()) if len(curve) else 1, "mle", np.arange(1, len(curve) + 1), curve
    )


def _cross_validated(rows: Array, scale: bool, generator: np.random.Generator) -> Choice:
    whole = PPCA(0, scale=scale).fit(rows)
    rows, gains = _maps.framed(rows, whole._frame), whole._frame[3]
    # Each column's observed cells are dealt out in turn, so that no fold empties a column.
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
    slack = excess.std(axis=1) / np.sqrt(len(rows)) + 1e-9 * errors[0].mean()
    curve = np.sum(errors, axis=1) / (folds >= 0).sum()
    curve = _maps.squares_from(1 if scale else 1 / gains[0], curve, float, "A squared error")
    return Choice(int(np.argmax(excess.mean(axis=1) <= slack)), "cv", np.arange(len(errors)), curve)


def choose_n_components(
    X: Any, method: str = "parallel", *, scale: bool = False, random_state: Seed = None
) -> Choice:
    """Estimate how many components of `X` are more than noise.

    Parameters
    ----------
    method : {"parallel", "mle", "cv"}
        "parallel" keeps the leading variances that beat 95% of those of column-shuffled copies.
        "mle" maximises Minka's evidence. "cv" predicts held-out cells with `PPCA`, and is the one
        that takes missing cells.
    scale : bool
        Standardise the columns first.
    random_state : int, RandomState, Generator or None
        None is a fixed seed.
    """
    check("choose_n_components", "method", method, one_of("parallel", "mle", "cv"))
    check("choose_n_components", "scale", scale, BOOL)
    check("choose_n_components", "random_state", random_state, SEED)
    rows, generator = _input.matrix(X), np.random.default_rng(seed_of(random_state))
    if method != "cv" and np.isnan(rows).any():
        row, column = np.argwhere(np.isnan(rows))[0]
        labels = _input.labels_of(X)
        advice = _columns.advice_on_gaps(X, "Use method='cv' for missing cells")
        raise ValueError(
            f"X contains NaN at row {row}, column {column}"
            f"{f' ({labels[column]!r})' if labels else ''}. {advice}."
        )
    if method == "mle":
        return _columns.call(X, _evidence, rows, scale)
    return _columns.call(
        X, _parallel if method == "parallel" else _cross_validated, rows, scale, generator
    )
