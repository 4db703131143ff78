"""Quantiles of ``Σ variance·χ²(1)``, the squared length of a Gaussian vector."""

import cmath
import math

import numpy as np

from .._data.arrays import Array

#: The path of integration leaves the real axis at 60°, where the integrand falls off quickly and
#: stays clear of the branch points.
_DIRECTION = cmath.exp(1j * math.pi / 3)
#: Distances along it, in widths of the saddle. Their logarithms are even, for the trapezoid rule.
_STEP = 0.125
_DISTANCES = np.exp(np.arange(-28, 9, _STEP))
#: Jackson and Mudholkar's power must be positive, and near zero its inverse magnifies rounding.
_LEAST_POWER = 1e-3


def _log_tail(variances: Array, x: float) -> float:
    """The log probability of exceeding `x`, by inverting the moment generating function along a ray
    from the saddle point. The largest variance must be 1."""
    from scipy import optimize

    def slope(s: float) -> float:
        return float((variances / (1 - 2 * s * variances)).sum() - x - 1 / s)

    def exponent(s: complex) -> complex:
        return complex(-0.5 * np.log(1 - 2 * s * variances).sum() - s * x - cmath.log(s))

    # Below the mean, the saddle lies beyond the pole at zero, and gives the other tail.
    below = x < variances.sum()
    ends = (-(len(variances) + 4) / x, -1e-15) if below else (1e-15, 0.5 - 1e-15)
    saddle = optimize.brentq(slope, *ends, maxiter=500)
    width = (2 * ((variances / (1 - 2 * saddle * variances)) ** 2).sum() + saddle**-2) ** -0.5
    peak, steps = exponent(saddle).real, _DISTANCES * width * _DIRECTION
    integral = sum(cmath.exp(exponent(saddle + step) - peak) * step for step in steps)
    share = integral.imag * _STEP / math.pi
    return math.log1p(math.exp(peak) * share) if below else peak + math.log(share)


def upper_quantile(variances: Array, alpha: float) -> float:
    """The value exceeded with probability `alpha`: Jackson and Mudholkar's approximation where that
    applies, and else the exact one."""
    from scipy import optimize, stats

    top = float(variances.max(initial=0.0))
    if top == 0:
        return 0.0
    shares = variances / top
    first, second, third = (float((shares**power).sum()) for power in (1, 2, 3))
    h = 1 - 2 * first * third / (3 * second**2)
    base = (
        1
        + h * stats.norm.isf(alpha) * math.sqrt(2 * second) / first
        + second * h * (h - 1) / first**2
    )
    if h >= _LEAST_POWER and base > 0:
        return float(top * first * base ** (1 / h))
    # The largest term alone gives a lower bound, and Laurent and Massart's inequality an upper one.
    low, rarity = 0.5 * stats.chi2.isf(alpha, 1), -math.log(alpha)
    high = first + 2 * math.sqrt(second * rarity) + 2 * rarity
    return top * float(optimize.brentq(lambda x: _log_tail(shares, x) + rarity, low, high))
