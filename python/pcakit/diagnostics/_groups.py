"""Where groups of rows lie along the components."""

from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .._base.capabilities import Scored, require
from .._data import arrays, labels
from .._data.arrays import Array
from .._data.row_values import Values, features, names_column, row_values
from ._describe import component_names, over


class Groups(NamedTuple):
    """The result of `describe_groups`."""

    coordinates: Array
    v_test: Array
    eta2: Array


def _groupings(groups: Any, X: Any) -> tuple[list[Any], list[Any] | None]:
    """Each grouping's values or column name, and the groupings' names if there can be several."""
    if isinstance(groups, list | tuple) and groups and all(names_column(X, g) for g in groups):
        return list(groups), list(groups)
    if arrays.is_frame(groups):
        names = arrays.labels_of(groups) or []
        return [groups[name] for name in names], names
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T), [f"groups{j}" for j in range(groups.shape[1])]
    return [groups], None


def _levels(values: Values) -> tuple[list[Any], Array]:
    """The labels in their categories' order, or else in `numpy.unique`'s, and each row's place."""
    levels, codes = values.groups()
    if values.order or not all(isinstance(level, str) for level in levels):
        return levels, codes
    order = sorted(range(len(levels)), key=levels.__getitem__)
    return [levels[i] for i in order], np.append(np.argsort(order), -1)[codes]


def _statistics(scores: Array, weights: Array, codes: Array, count: int) -> Groups:
    """The tables of one grouping, from the rows that have a group."""
    from scipy import sparse

    used = np.flatnonzero((codes >= 0) & (weights > 0))
    if len(used) == 0:
        raise ValueError("groups has no label for any row of X that has a weight.")
    scores, weights, codes = scores[used], weights[used], codes[used]
    # Squares are taken in units of the largest score, so that they stay in range.
    unit = np.abs(scores).max(axis=0)
    scores, total = over(scores, np.broadcast_to(unit, scores.shape)), weights.sum()
    centre = weights @ scores / total
    scores -= centre
    variance, sizes = weights @ scores**2 / total, np.bincount(codes, weights, count)
    members = sparse.csc_array((weights, codes, np.arange(len(used) + 1)), (count, len(used)))
    steps = over(members @ scores, sizes[:, None])
    # Weights count rows, unless they are small: then a mean varies with the squares of its weights.
    spreads = sizes if weights @ weights >= total else np.bincount(codes, weights**2, count)
    rows, others = total**2 / spreads.sum(), np.maximum(spreads.sum() - spreads, 0)
    chance = (spreads * over(total - sizes, sizes) ** 2 + others) / total**2
    errors = np.sqrt(np.outer(chance * (others > 0), variance) * rows / max(rows - 1, 1e-300))
    coordinates = np.where(sizes[:, None] > 0, (centre + steps) * unit, np.nan)
    return Groups(coordinates, over(steps, errors), over(sizes @ steps**2 / total, variance))


def describe_groups(model: Scored, X: Any, groups: Any, *, sample_weight: Any = None) -> Groups:
    """Where each group of rows lies along the components, and which components separate the groups.

    Parameters
    ----------
    groups : array, Series, data frame, column name or list of column names
        A label for each row of `X`. A data frame or a list of names holds several groupings. A
        named column that took no part in the fit is not passed to the model. A row whose label is
        missing is left out of that grouping.
    sample_weight : array of shape (n_samples,), optional
        The weight of each row. Whole numbers count rows.

    Returns
    -------
    coordinates : array or data frame of shape (n_groups, n_components)
        Each group's mean scores, which are never whitened. The groups of a grouping are in the
        order of their categories, or else sorted.
    v_test : array or data frame of shape (n_groups, n_components)
        The distance of each mean from that of all rows, in standard errors of as many rows drawn at
        random. It is about standard normal for a grouping that took no part in the fit and has
        nothing to do with the component.
    eta2 : array or Series of shape (n_components,)
        The correlation ratio: the fraction of each component's variance that lies between the
        groups. Several groupings give a table with a row for each.
    """
    groupings, names = _groupings(groups, X)
    if not groupings:
        raise ValueError("groups has no columns.")
    source = require(model, Scored)._accept(features(model, X, *groupings), sample_weight)
    plain = model._plain_scores(source)
    scores, weights = np.where(model._spectrum()[2], 0, plain).astype(float), np.ones(len(plain))
    if source.weights is not None:
        _pcakit.check_weights(source.weights, len(weights))
        weights *= source.weights
    if (masses := model._row_masses(source)) is not None:
        weights *= masses
    coded = [_levels(row_values(given, X, "groups", len(scores))) for given in groupings]
    found = [_statistics(scores, weights, codes, len(levels)) for levels, codes in coded]
    coordinates, v_test, eta2 = (
        np.vstack(part).astype(plain.dtype) for part in zip(*found, strict=True)
    )
    index = [level for levels, _ in coded for level in levels]
    if names is not None and (len(set(index)) < len(index) or len({*map(type, index)}) > 1):
        pairs = zip(names, coded, strict=True)
        index = [f"{name}_{level}" for name, (levels, _) in pairs for level in levels]
    like = groups if arrays.labels_of(X) is None and arrays.row_labels_of(X) is None else X
    columns = component_names(model, scores.shape[1])
    means, tests = (labels.table(like, t, index, columns, "group") for t in (coordinates, v_test))
    ratios = labels.table(like, eta2, names, columns, "grouping")
    if names is None:
        ratios = ratios.iloc[0].rename("eta2") if hasattr(ratios, "iloc") else eta2[0]
    return Groups(means, tests, ratios)
