"""Whether a table's columns are correlated enough for a factor analysis."""

from typing import Any, NamedTuple

from .. import _pcakit
from .._data import arrays, centred_source


class Kmo(NamedTuple):
    """The Kaiser–Meyer–Olkin measure of sampling adequacy, of a table and of each column."""

    overall: float
    per_column: Any


class Sphericity(NamedTuple):
    """Bartlett's χ² test that the columns are uncorrelated."""

    statistic: float
    df: int
    p_value: float


def kmo(X: Any, *, sample_weight: Any = None) -> Kmo:
    """The Kaiser–Meyer–Olkin measure: how much of the correlation of `X` is common to many columns.

    The measure is the sum of the squared correlations, over that sum plus the sum of the squared
    partial correlations. Independent columns give about 0.5, and a factor analysis usually needs
    0.6 or more. With missing values, the correlations are maximum likelihood estimates. For a
    pandas frame, `per_column` is a Series.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((500, 1)) + rng.standard_normal((500, 6))
    >>> round(kmo(X).overall, 1)
    0.9
    """
    source = centred_source(X, sample_weight)
    overall, per_column, _ = source.call(_pcakit.adequacy, source.weights)
    if arrays.is_a(X, "pandas", "DataFrame"):
        import pandas as pd

        per_column = pd.Series(per_column, X.columns)
    return Kmo(overall, per_column)


def sphericity(X: Any, *, sample_weight: Any = None) -> Sphericity:
    """Bartlett's test that the columns of `X` are uncorrelated, and so have no common factor.

    With missing values it is the likelihood ratio test of the observed entries.
    """
    source = centred_source(X, sample_weight)
    statistic, df, p_value = source.call(_pcakit.adequacy, source.weights)[2]
    return Sphericity(statistic, int(df), p_value)
