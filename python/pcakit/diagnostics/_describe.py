"""Tables that say what each component is made of, and how well it shows each variable and row."""

from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .._base.capabilities import Embedded, Scored, require
from .._data import Source, arrays, labels, source_of
from .._data.arrays import Array

#: A row within this many standard deviations of the mean differs from it by rounding alone.
_AT_THE_MEAN = 1e-14


class Variables(NamedTuple):
    """The result of `describe_variables`: three tables with one row for each variable."""

    correlation: Array
    cos2: Array
    contribution: Array


class Rows(NamedTuple):
    """The result of `describe_rows`: three tables with one row for each sample."""

    scores: Array
    cos2: Array
    contribution: Array


def over(top: Array, bottom: Array) -> Array:
    quotient: Array = np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)
    return quotient


def component_names(model: Scored, count: int) -> list[str]:
    return [f"{model._prefix}{i + 1}" for i in range(count)]


def describe_rows(model: Embedded, X: Any) -> Rows:
    """Each row's scores, its squared cosines with the components, and its contributions to them.

    Under a `PPCA`, each missing value is first replaced by its conditional mean.

    Returns
    -------
    scores : array or data frame of shape (n_samples, n_components)
        The scores, which are never whitened.
    cos2 : array or data frame of shape (n_samples, n_components)
        The quality of representation: the squared score over the squared distance from the mean.
    contribution : array or data frame of shape (n_samples, n_components)
        The squared score over the sum of those of the training rows. It is NaN for a model that
        does not know that sum, such as one made from a covariance without `n_samples`.
    """
    source = require(model, Embedded)._accept(X)
    scores, outside = model._coordinates(source)
    deviations, _, null = model._spectrum()
    real = np.where(null, 0, scores).astype(float)
    distances = np.hypot(np.hypot.reduce(real, axis=1, initial=0), outside)[:, None]
    distances[distances <= _AT_THE_MEAN * deviations.max(initial=0)] = 0
    parts = [over(real, whole) ** 2 for whole in (distances, model._score_lengths_for(deviations))]
    if (masses := model._row_masses(source)) is not None:
        parts[1] *= masses[:, None]
    tables = scores, *(part.astype(scores.dtype) for part in parts)
    return Rows(
        *(labels.table(X, t, labels.index_of(X), component_names(model, len(null))) for t in tables)
    )


def _extra(supplementary: Any, X: Any, rows: int) -> tuple[Source, list[Any]]:
    """Further columns, and their names."""
    labels.check_same_rows(X, supplementary, "supplementary")
    names = arrays.labels_of(supplementary)
    if len(np.shape(supplementary)) == 1:
        name = getattr(supplementary, "name", None)
        names = None if name is None else [name]
        supplementary = arrays.numbers(supplementary, "supplementary")[:, None]
    source = source_of(supplementary, name="supplementary")
    if source.shape[0] != rows:
        raise ValueError(f"supplementary has {source.shape[0]} rows, and X has {rows}.")
    return source, names or [f"supplementary{j}" for j in range(source.columns)]


def correlations(
    model: Scored, X: Any, supplementary: Any, whole: bool = False
) -> tuple[Array, list[Any]]:
    """The correlation of each column with each score, and the columns' names."""
    given = require(model, Scored)._accept(X)
    scores = model._plain_scores(given)
    scores[:, model._spectrum()[2]] = 0
    table, names = model._correlations(given, scores, whole)
    parts = [table]
    if supplementary is not None:
        extra, more = _extra(supplementary, X, len(scores))
        parts.append(extra.call(_pcakit.correlations_with, scores, np.nan, True))
        names = [*names, *more]
    return np.vstack(parts).astype(scores.dtype), names


def describe_variables(model: Scored, X: Any, *, supplementary: Any = None) -> Variables:
    """Each column's correlations with the components, their squares, and its contributions.

    Under an `MCA` each category is a variable. Under a `FAMD` a categorical column's `cos2` is its
    correlation ratio η², and its `correlation` is the root of that. A `CA` correlates the columns
    of the profiles, with each row weighted by its total.

    Parameters
    ----------
    supplementary : array, data frame or Series, optional
        Columns that took no part in the fit, for the same rows. They add rows to the first two
        tables. A row with a missing value in such a column is left out of its correlations.

    Returns
    -------
    correlation : array or data frame of shape (n_features, n_components)
        Pearson's correlation of each column with each score, over the column's observed entries.
        It is 0 for a constant column or a null component.
    cos2 : array or data frame of shape (n_features, n_components)
        The squared correlation: the fraction of the column's variance that the component explains.
    contribution : array or data frame of shape (n_features, n_components)
        The squared loadings of each component, scaled to sum to 1. A model without loadings uses
        the correlations.
    """
    correlation, names = correlations(model, X, supplementary, whole=True)
    if (patterns := model._patterns()) is None:
        patterns = correlation[: model.n_features_in_]
    parts = over(patterns, np.hypot.reduce(patterns, axis=0, dtype=float)) ** 2
    tables = correlation, correlation**2, parts.astype(patterns.dtype)
    return Variables(
        *(
            labels.table(X, t, names[: len(t)], component_names(model, t.shape[1]), "variable")
            for t in tables
        )
    )
