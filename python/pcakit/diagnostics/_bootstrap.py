"""How much a fit would change with another sample."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.parameters import BOOL, FRACTION, SEED, Seed, check, integer, seed_of
from .._batch import fit_batch
from .._data import Source
from .._data.arrays import Array
from .._pca import PCA
from .._ppca import PPCA
from .._robust_pca import RobustPCA
from .._runtime.warnings import warn
from ._models import Model, check_weights, checked

#: A resample's last axis may trade places with one of this many after it.
_SPARE = 2
#: The indices of one batch of resamples.
_INDICES = 1 << 20
#: The axes, variances and shares of a resample.
Fit = tuple[Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Intervals:
    """The ``(low, high)`` percentiles of a model's attributes, each in the attribute's shape."""

    explained_variance: tuple[Array, Array]
    explained_variance_ratio: tuple[Array, Array]
    components: tuple[Array, Array]
    confidence: float
    n_resamples: int


def _parts(fit: Any) -> Fit:
    return fit.components_, fit.explained_variance_, fit.explained_variance_ratio_


def _refits(
    model: Model, source: Source, draws: Iterator[Array], count: int
) -> Iterator[Fit | ValueError]:
    """The fit of each resample, with `count` components or a few more, or why it has none."""
    if isinstance(model, PPCA | RobustPCA):
        rows, fresh = source.whole(), clone(model).set_params(n_components=count)
        for picks in (picks for draw in draws for picks in draw):
            try:
                yield _parts(fresh.fit(rows[picks]))
            except ValueError as error:
                # Chance can leave a column empty, or most rows equal.
                yield error
        return
    known = int(np.count_nonzero(~np.isnan(model.mean_)))
    count = max(min(count + _SPARE, source.shape[0] - 1, known), count)
    names = ("scale", "center", "missing", "missing_values")
    how = {name: value for name, value in model.get_params().items() if name in names}
    fresh, table = PCA(count, **how), source.core
    plain = BOOL.allows(fresh.scale) and fresh.center and np.isnan(fresh.missing_values)
    in_place = isinstance(table, np.ndarray) and table.dtype.char not in "eV"
    if plain and in_place and fresh.missing == "error" and source.weights is None:
        for draw in draws:
            batch = fit_batch(table, count, indices=draw, scale=fresh.scale)
            yield from zip(*_parts(batch), strict=True)
        return
    weights = 1 if source.weights is None else source.weights
    for picks in (picks for draw in draws for picks in draw):
        counts = np.bincount(picks, minlength=len(picks))
        yield _parts(fresh.fit(source.given, sample_weight=counts * weights))


def _matched(fit: Fit, own: Array) -> Fit:
    """The axes of a resample that lie nearest to the model's `own`, in their order and signs."""
    from scipy.optimize import linear_sum_assignment

    cosines = own @ fit[0].T
    ours, theirs = linear_sum_assignment(np.abs(cosines), maximize=True)
    turned = np.where(cosines[ours, theirs, None] < 0, -fit[0][theirs], fit[0][theirs])
    return turned, fit[1][theirs], fit[2][theirs]


def bootstrap(
    model: Model,
    X: Any,
    *,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    random_state: Seed = None,
    sample_weight: Any = None,
) -> Intervals:
    """Percentile intervals for a model's variances, shares and axes, from resampled rows.

    Each resample is fitted afresh, scaling included, and its axes are matched to the model's in
    order and sign. Rows must be independent. Axes whose variances nearly tie get wide intervals,
    and with few rows for each column the leading variances come out too high.

    Parameters
    ----------
    X : array or data frame
        The training rows.
    random_state : int, RandomState, Generator or None
        None is a fixed seed.
    sample_weight : array of shape (n_samples,), optional
        The weights of the fit, if it had any. A row is drawn with its weight, as one row; to
        resample counts, repeat the rows instead.
    """
    check("bootstrap", "n_resamples", n_resamples, integer(1))
    check("bootstrap", "confidence", confidence, FRACTION)
    check("bootstrap", "random_state", random_state, SEED)
    source = checked(model)._accept(X, sample_weight)
    check_weights(model, source)
    own, rows = np.asarray(model.components_), source.shape[0]
    if rows < 2 or len(own) == 0:
        raise ValueError(f"A bootstrap needs 2 rows and a component, not {rows} and {len(own)}.")
    # Bad cells are refused here, by their names.
    model.transform(X)
    generator, step = np.random.default_rng(seed_of(random_state)), max(_INDICES // rows, 1)
    draws = (
        generator.integers(rows, size=(min(step, n_resamples - done), rows))
        for done in range(0, n_resamples, step)
    )
    found = [
        np.empty((n_resamples, *shape), own.dtype) for shape in (own.shape, *[(len(own),)] * 2)
    ]
    done, failure = 0, None
    with warnings.catch_warnings(action="ignore"):
        for fit in _refits(model, source, draws, len(own)):
            if isinstance(fit, ValueError):
                failure = fit
                continue
            for stack, part in zip(found, _matched(fit, own), strict=True):
                stack[done] = part
            done += 1
    if failure is not None:
        message = f"{n_resamples - done} of {n_resamples} resamples could not be fitted"
        if done == 0:
            raise ValueError(f"{message}. In the last: {failure}")
        warn(f"{message}, and were left out. In the last: {failure}")
    ends = [0.5 - confidence / 2, 0.5 + confidence / 2]
    axes, variances, shares = (
        np.quantile(stack[:done], ends, axis=0, overwrite_input=True).astype(own.dtype)
        for stack in found
    )
    return Intervals(
        (variances[0], variances[1]), (shares[0], shares[1]), (axes[0], axes[1]), confidence, done
    )
