"""How much a fit would change with another sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._base.capabilities import PrincipalAxes, require
from .._base.parameters import BOOL, FRACTION, SEED, Integer, Seed, check, integer, one_of, seed_of
from .._batch import fit_batch
from .._data.arrays import Array
from .._runtime.warnings import warn
from ._refits import Refits
from ._tail import effective_rows

#: One batch of resamples holds about this many row indices, or entries of axes.
_BATCH_ENTRIES = 1 << 20
#: A component is distinct where its resampled axes agree with it this well, in squared cosine,
#: once the noise that a distinct component would also show is allowed for.
_DISTINCT = 0.9
#: An axis gets intervals up to this mean squared sine of its angle with the true axis.
_MOST_SQUARED_SINE = 0.06
#: Tied variances repel one another, which biases them and narrows their spread. This is a margin
#: on both.
_TIE_MARGIN = 1.6
#: The autocorrelation is measured on this many leading components, and this many last rows.
_SERIES, _SERIES_ROWS = 5, 1 << 16
#: An autocorrelation counts from this many standard errors.
_CHANCE = 2.8
#: A lower autocorrelation of the residuals hardly changes the spread of a variance.
_LEAST_NOISE_CORRELATION = 0.25
#: The residuals' autocorrelation at this lag is taken for the effect of sorting.
_LONG_LAG = 60
#: A block spans this many correlation lengths, as long as the rows give this many blocks.
_BLOCK_SPAN, _FEWEST_BLOCKS = 6, 5
#: Variances, explained variance ratios and axes, each stacked over some resamples.
_Fits = tuple[Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Intervals:
    """The ``(low, high)`` confidence limits of a model's attributes, each in its shape."""

    explained_variance: tuple[Array, Array]
    explained_variance_ratio: tuple[Array, Array]
    components: tuple[Array, Array]
    confidence: float
    n_resamples: int


def _stacked(fit: Any) -> _Fits:
    """The attributes of one fit or of a batch, with a leading dimension for the fits."""
    return (
        np.array(fit.explained_variance_, float, ndmin=2),
        np.array(fit.explained_variance_ratio_, float, ndmin=2),
        np.array(fit.components_, float, ndmin=3),
    )


def _resampled(refits: Refits, draws: Iterator[Array], count: int) -> Iterator[_Fits | ValueError]:
    """The fits of the rows that each draw flags, or the reason why there is none."""
    pca, table = refits.pca, refits.source.core
    plain = pca is not None and BOOL.allows(pca.scale) and pca.center and pca.missing == "error"
    in_place = isinstance(table, np.ndarray) and table.dtype.char not in "eV"
    for draw in draws:
        if pca is not None and plain and in_place and refits.given_weights is None:
            # Blocks differ in length, and -1 pads the resamples that have fewer rows.
            indices = np.argsort(~draw, axis=1, kind="stable")[:, : draw.sum(axis=1).max()]
            indices[~np.take_along_axis(draw, indices, axis=1)] = -1
            yield _stacked(fit_batch(table, count, indices=indices, scale=pca.scale))
            continue
        for chosen in draw:
            try:
                yield _stacked(refits.fit(chosen, count))
            except ValueError as error:
                # Chance can leave a column empty, or most rows equal.
                yield error


class _Summary:
    """What the resamples say of the fit of all rows."""

    def __init__(self, whole: _Fits) -> None:
        self.estimates = [part[0] for part in whole]
        self.unit = self.estimates[0].max() or 1.0
        self.estimates[0] = self.estimates[0] / self.unit
        self.done, self.alignment = 0, np.zeros(len(self.estimates[0]))
        self._sums = [np.zeros((2, *estimate.shape)) for estimate in self.estimates]

    def add(self, fits: _Fits) -> None:
        variances, ratios, axes = fits
        cosines = (axes * self.estimates[2]).sum(axis=2)
        aligned = axes * np.where(cosines < 0, -1, 1)[..., None]
        parts = variances / self.unit, ratios, aligned
        for sums, estimate, part in zip(self._sums, self.estimates, parts, strict=True):
            steps = part - estimate
            sums += steps.sum(axis=0), np.square(steps).sum(axis=0)
        self.done += len(axes)
        self.alignment += np.square(cosines).sum(axis=0)

    def moments(self, attribute: int) -> tuple[Array, Array, Array]:
        """The estimate, the resamples' mean step from it, and their standard deviation."""
        step, square = self._sums[attribute] / self.done
        variance = np.maximum(square - step**2, 0) * self.done / (self.done - 1)
        return self.estimates[attribute], step, np.sqrt(variance)


def _variance_interval(
    moments: tuple[Array, Array, Array], odds: float, width: float, distinct: Array, most: float
) -> Array:
    """Limits for values between 0 and `most`. `odds` is a resample's rows over those left out."""
    estimate, step, spread = moments

    def around(centre: Array, spread: Array) -> Array:
        # The interval is symmetric in the logarithm, or in the log odds of a ratio.
        centre = np.clip(centre, 0, most)
        rest = 1 - centre / most
        with np.errstate(all="ignore"):
            factors = np.exp(np.multiply.outer([-1, 1], width * spread / (centre * rest)))
            ends = centre / (rest / factors + centre / most)
        # Where the spread dwarfs the centre, that would stretch the interval without bound.
        reach = 3 * width * spread
        return np.asarray(np.fmin(np.fmax(ends, centre - reach), centre + reach))

    # The bias of a distinct component grows like the inverse of the rows.
    low, high = around(estimate - odds * step, spread)
    # That of a tied component grows like the inverse root of the rows.
    root = np.sqrt(estimate)
    tie_bias = (np.sqrt(np.maximum(estimate + step, 0)) - root) / (math.sqrt(1 + 1 / odds) - 1)
    tied = np.maximum(root - _TIE_MARGIN * tie_bias, 0) ** 2
    lowest = np.where(distinct, np.nan, np.minimum(low, around(tied, _TIE_MARGIN * spread)[0]))
    # A tied component cannot be told from its tied neighbours, and may be as low as they are.
    padded = np.pad(lowest, 1, constant_values=np.nan)
    lowest = np.fmin.reduce([padded[:-2], lowest, padded[2:]])
    widest = lowest, np.maximum(high, around(tied, spread)[1])
    return np.clip(np.where(distinct, (low, high), widest), 0, most)


def _correlation_length(refits: Refits, count: int) -> float:
    """How many consecutive rows say as much as one independent row."""
    from scipy import fft

    scores = refits.model._plain_scores(refits.source)[refits.weights > 0, :_SERIES]
    real = ~np.array(refits.model._spectrum().null[:_SERIES])
    # Signs about the median ignore outliers, and give a Gaussian's correlation through a sine.
    scores = scores[-_SERIES_ROWS:, real]
    signs = np.sign(scores - np.median(scores, axis=0))
    noise = refits.autocorrelations()[1] if count < refits.source.columns else 0
    if noise > _LEAST_NOISE_CORRELATION:
        # What lasts over many rows comes from the order of a sorted table.
        lasting = refits.autocorrelations(max(min(len(signs) // 3, _LONG_LAG), 1))[1]
        noise = min(noise - lasting, 0.999)
    length = (1 + noise) / (1 - noise) if noise > _LEAST_NOISE_CORRELATION else 1
    sums = fft.irfft(np.abs(fft.rfft(signs, 2 * len(signs), axis=0)) ** 2, axis=0)
    for series in sums[: max(len(signs) // 10, 4) + 1].T:
        if len(signs) < 2 * _FEWEST_BLOCKS or series[1] <= _CHANCE * math.sqrt(len(signs)):
            continue
        correlations = np.sin(np.pi / 2 * series / series[0])
        faded = np.flatnonzero(correlations < correlations[1] / 2)
        if len(faded) and (correlations[faded[0] :].mean() < correlations[1] / 2):
            length = max(length, 2 * correlations[: faded[0]].sum() - 1)
    return float(length)


def _draws(
    refits: Refits, block_size: int, count: int, resamples: int, seed: int
) -> tuple[Iterator[Array], float, float]:
    """Batches of flags for the rows of each resample, the odds of being drawn, and the number of
    independent units."""
    rows = np.flatnonzero(refits.weights)
    blocks = len(rows) // block_size
    # A fit needs some rows beyond its components, and a robust one as many again.
    needed = math.ceil((2 * count + 4 if refits.model._robust else count + 2) / block_size)
    taken = min(max(blocks // 2, needed), blocks - 1)
    if blocks < 4 or taken * block_size < count:
        raise ValueError(
            f"{len(rows)} rows in blocks of {block_size} are too few to resample for {count} "
            "components. It takes 4 blocks, and more rows than components."
        )
    block_of = np.full(len(refits.weights), blocks)
    block_of[rows] = np.arange(len(rows)) * blocks // len(rows)
    generator = np.random.default_rng(seed)
    step = max(_BATCH_ENTRIES // max(len(block_of), count * refits.source.columns), 1)

    def draw(size: int) -> Array:
        flags = np.tile(np.arange(blocks + 1) < taken, (size, 1))
        generator.permuted(flags[:, :-1], axis=1, out=flags[:, :-1])
        return flags[:, block_of]

    batches = (draw(min(step, resamples - done)) for done in range(0, resamples, step))
    return batches, taken / (blocks - taken), effective_rows(np.bincount(block_of, refits.weights))


def bootstrap(
    model: PrincipalAxes,
    X: Any,
    *,
    n_resamples: Integer = 1000,
    confidence: float = 0.95,
    random_state: Seed = None,
    sample_weight: Any = None,
    block_size: Integer | Literal["auto"] = "auto",
) -> Intervals:
    """Confidence intervals for a model's variances, explained variance ratios and axes.

    Each resample is a random half of the rows, fitted afresh with the model's options. Halves vary
    as much as independent samples of all rows would, and have twice the bias, so the intervals
    allow for the bias on wide data. There they can lie below the model's own values.

    An axis that the data does not determine gets NaN: one whose variance nearly ties with another,
    or that noise turns by more than about 14 degrees.

    Parameters
    ----------
    X : array or data frame
        The training rows.
    random_state : int, RandomState, Generator or None
        Seed for the resamples. None is a fixed seed.
    sample_weight : array of shape (n_samples,), optional
        The weights of the fit, if it had any. A row is drawn with its weight, as one row; to
        resample counts, repeat the rows instead.
    block_size : int or "auto"
        Draw runs of this many consecutive rows. "auto" draws single rows, unless the scores or the
        residuals have an autocorrelation that dies out. A lasting one is taken for the order of a
        sorted table, so give a number for a time series that drifts.
    """
    from scipy import optimize, stats

    check("bootstrap", "n_resamples", n_resamples, integer(2))
    check("bootstrap", "confidence", confidence, FRACTION)
    check("bootstrap", "random_state", random_state, SEED)
    check("bootstrap", "block_size", block_size, integer(1) | one_of("auto"))
    refits = Refits(model, require(model, PrincipalAxes)._accept(X, sample_weight))
    if not model._textbook_limits:
        # A PCA with the same distances can still have other variances.
        refits.pca = None
    own = np.asarray(model.components_)
    if len(own) == 0:
        raise ValueError("A bootstrap needs a model with a component, and this one has none.")
    # Components that were dropped or reordered after the fit are found again among those fitted.
    count = max(len(own), len(getattr(model, "_deviations", ())))
    length, rows = _correlation_length(refits, count), int(np.count_nonzero(refits.weights))
    if isinstance(block_size, str):
        longest = min(rows // _FEWEST_BLOCKS, (rows - count - 2) // 2)
        size = max(min(math.ceil(_BLOCK_SPAN * length), longest), 1) if length > 1 else 1
    else:
        size = int(block_size)
    n_resamples = int(n_resamples)
    draws, odds, units = _draws(refits, size, count, n_resamples, seed_of(random_state))
    summary, failure = _Summary(_stacked(refits.fit(None, count))), None
    for fits in _resampled(refits, draws, count):
        if isinstance(fits, ValueError):
            failure = fits
        else:
            summary.add(fits)
    if failure is not None:
        message = f"{n_resamples - summary.done} of {n_resamples} resamples could not be fitted"
        if summary.done < max(n_resamples / 10, 2):
            raise ValueError(f"{message}. The last one said: {failure}")
        warn(f"{message}, and were left out. The last one said: {failure}")

    freedom = 1 / (1 / max(units - 1, 1) + 1 / (summary.done - 1))
    width = float(stats.t.isf((1 - confidence) / 2, freedom)) * math.sqrt(odds)
    if size > 1:
        # Blocks miss the correlation across their ends.
        width *= math.sqrt(1 + min((length - 1 / length) / size, 1))
    alignment, (estimate, step, _) = summary.alignment / summary.done, summary.moments(0)
    least = 1 - (1 - _DISTINCT) / odds
    distinct = alignment * (estimate + np.maximum(step, 0)) > least * estimate
    variances = _variance_interval(summary.moments(0), odds, width, distinct, math.inf)
    ratios = _variance_interval(summary.moments(1), odds, width, distinct, 1)
    estimate, step, spread = summary.moments(2)
    axes = np.clip(estimate - odds * step + np.multiply.outer([-1, 1], width * spread), -1, 1)
    axes[:, odds * (1 - alignment) > _MOST_SQUARED_SINE] = np.nan

    cosines = own @ estimate.T
    ours, order = optimize.linear_sum_assignment(np.abs(cosines), maximize=True)
    axes = np.sort(axes[:, order] * np.where(cosines[ours, order, None] < 0, -1, 1), axis=0)
    found = (
        ends.astype(own.dtype)
        for ends in (variances[:, order] * summary.unit, ratios[:, order], axes)
    )
    first, second, third = ((ends[0], ends[1]) for ends in found)
    return Intervals(first, second, third, confidence, summary.done)
