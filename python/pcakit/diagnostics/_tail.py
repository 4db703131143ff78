"""Upper quantiles of a distribution, from a sample that may be too small to reach them."""

import math

import numpy as np

from .._data.arrays import Array

#: An order statistic is used where at least this many rows are expected above it.
_AMPLE_RANK = 10
#: Otherwise the tail is fitted to this many of the largest values, but at most this fraction.
_TAIL_ROWS, _TAIL_FRACTION = 20, 0.3
#: The most skewed gamma distribution that is fitted: that of χ² with one degree of freedom.
_LEAST_SHAPE = 0.5
#: Past this minus log probability, a gamma tail is continued as an exponential one.
_DEEPEST = 600.0
#: Once this many rows are expected above the limit, the sample's own tail is trusted alone.
_TRUSTED_RANK = 3


def effective_rows(weights: Array) -> float:
    """Kish's effective sample size."""
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / np.square(relative).sum())


def _ranked(values: Array, weights: Array) -> tuple[Array, Array, float]:
    """The values in falling order, their ranks from 1 among the effective rows, and those rows."""
    order, rows = np.argsort(values)[::-1], effective_rows(weights)
    counts = weights[order] * (rows / weights.sum())
    return values[order], counts.cumsum() - counts / 2 + 0.5, rows


def order_statistic(values: Array, weights: Array, alpha: float) -> float:
    """The quantile that a new value exceeds with probability `alpha`, whatever the distribution."""
    falling, ranks, rows = _ranked(values, weights)
    return float(np.interp((rows + 1) * alpha, ranks, falling))


def upper_limit(values: Array, weights: Array, alpha: float, *, new: bool = True) -> float:
    """The value that a `new` row, or else a row of the sample, exceeds with probability `alpha`.

    A shifted gamma distribution with the sample's first three moments makes the tail nearly
    exponential. The mean excess of the largest values then gives the quantile, with the exact
    allowance for its own error that an exponential tail has.
    """
    from scipy import special

    falling, ranks, rows = _ranked(values, weights)
    wanted = (rows + 1) * alpha
    top = max(min(_TAIL_ROWS, math.floor(_TAIL_FRACTION * rows)), 2)
    if wanted >= min(_AMPLE_RANK, top + 1) or falling[0] == falling[-1]:
        return float(np.interp(wanted, ranks, falling))
    mean = float(np.average(values, weights=weights))
    spread = math.sqrt(np.average(np.square(values - mean), weights=weights))
    skewness = float(np.average(((values - mean) / spread) ** 3, weights=weights))
    shape = max((2 / max(skewness, 2 * spread / mean)) ** 2, _LEAST_SHAPE)
    scale, tail = spread / math.sqrt(shape), np.interp(np.arange(1, top + 2), ranks, falling)
    origin = min(mean - shape * scale, tail[-1] - 0.01 * scale)
    deepest = special.gammainccinv(shape, math.exp(-_DEEPEST))
    standard = (tail - origin) / scale
    depths = -np.log(special.gammaincc(shape, np.minimum(standard, deepest)))
    depths += np.maximum(standard - deepest, 0)
    reach = math.log((top + 1) / wanted)
    reach = top * math.expm1(reach / top) if new else reach
    depth = depths[-1] + reach * (depths[:-1] - depths[-1]).mean()
    quantile = special.gammainccinv(shape, math.exp(-min(depth, _DEEPEST)))
    return float(origin + scale * (quantile + max(depth - _DEEPEST, 0)))


def cautious_limit(values: Array, weights: Array, alpha: float, freedom: float) -> float:
    """`upper_limit` for new rows, raised where a small sample's tail is short by chance.

    The other estimate is a t limit of the cube roots, which are nearly Gaussian. Their spread is
    raised toward that of χ²(`freedom`), as far as its own sampling error allows.
    """
    from scipy import special

    limit, rows = upper_limit(values, weights, alpha), effective_rows(weights)
    doubt = 1 - (rows + 1) * alpha / _TRUSTED_RANK
    if doubt <= 0 or rows < 3:
        return limit
    roots, variance = np.cbrt(values), 2 / (9 * max(freedom, 1))
    mean = float(np.average(roots, weights=weights))
    spread = math.sqrt(np.average(np.square(roots - mean), weights=weights) * rows / (rows - 1))
    expected = mean * math.sqrt(variance) / (1 - variance)
    spread = min(max(spread, expected), spread * (1 + math.sqrt(2 / rows)))
    second = (mean - special.stdtrit(rows - 1, alpha) * spread * math.sqrt(1 + 1 / rows)) ** 3
    return float(limit + doubt * max(second - limit, 0))
