"""PCA of tables with categorical columns."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.inertia import Inertia, Points
from ._base.parameters import Real
from ._data import Source, arrays
from ._data.arrays import Array
from ._data.categories import Table, levels_of
from ._files.fields import Categories


class _Categorical(Inertia):
    #: Whether a column of numbers is numeric, and not categorical.
    _mixed: ClassVar[bool]

    categories_: Categories

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the categories and the axes of `X`. A weight of 2 counts a row twice."""
        self._check_parameters()
        table = Table(X)
        source, possible = table.for_fit(sample_weight, self._mixed)
        chosen: _pcakit.InertiaOptions = {"categorical": np.array(list(possible), int)}
        state = self._decompose(source, chosen if self._mixed else {})
        levels = np.split(state.pop("_levels"), state.pop("_sizes").cumsum()[:-1])
        found = [table.fitted(j, own, possible.get(j)) for j, own in enumerate(levels)]
        return self._adopt(state | {"categories_": found}, source)

    def transform(self, X: Any) -> Array:
        """The row coordinates. A missing or unseen value counts as its column's average."""
        scores: Array = self._accept(X).map(_pcakit.transform, self)
        return scores

    def _accept(self, X: Any, sample_weight: Any = None) -> Source:
        self._check_fitted()
        table = Table(X)
        if table.width is not None:
            # The columns are checked before their values are matched.
            unread = Source(table.given, np.empty((0, table.width)))
            unread.labels = table.labels
            self._check_columns(unread)
        source = table.for_model(self.categories_, sample_weight)
        return source if table.width is not None else self._check_columns(source)

    @property
    def _levels(self) -> Array:
        return np.concatenate([levels_of(known) for known in self.categories_], dtype=float)

    @property
    def _sizes(self) -> Array:
        return np.array([1 if known is None else len(known) for known in self.categories_])

    def _expanded(self) -> list[tuple[str, Any]]:
        """Each expanded column's name in `X`, and its category or None."""
        pairs = zip(super()._feature_labels(), self.categories_, strict=True)
        return [
            (name, one) for name, known in pairs for one in ([None] if known is None else known)
        ]

    def _expanded_labels(self) -> list[str]:
        return [name if one is None else f"{name}_{one}" for name, one in self._expanded()]

    def _feature_labels(self, count: int | None = None) -> list[str]:
        expanded = count == self.components_.shape[1]
        return self._expanded_labels() if expanded else super()._feature_labels(count)

    @property
    def category_names_(self) -> Array:
        """The name of each category, as ``column_value``."""
        self._check_fitted()
        return np.array(self._expanded_labels(), object)[~np.isnan(self._levels)]

    @property
    def category_coordinates_(self) -> Array:
        """The coordinates of the categories, with a row for each of `category_names_`."""
        loadings, own = self.loadings_, ~np.isnan(self._levels)
        points = (
            loadings[own] * (np.asarray(self.scale_)[own] / np.asarray(self.mean_)[own])[:, None]
        )
        return points * np.sqrt(self.explained_variance_) if self._mixed else points  # type: ignore[no-any-return]

    def _category_points(self) -> Points:
        names = [(name, str(one)) for name, one in self._expanded() if one is not None]
        contributions = np.square(self.components_).T[~np.isnan(self._levels)]
        return Points(self.category_coordinates_, names, contributions)

    def _columns(self, source: Source) -> Iterator[tuple[slice, Array, Array | None]]:
        """Each column's place among the expanded ones, its values, and each row's position among
        its categories, if it has any. An unknown value has the position -1."""
        table, end = arrays.matrix(source.whole()), 0
        for values, known in zip(table.T, self.categories_, strict=True):
            levels = levels_of(known)
            place, end = slice(end, end + len(levels)), end + len(levels)
            if known is None:
                yield place, values, None
            else:
                order = np.argsort(levels)
                at = np.searchsorted(levels, values, sorter=order)
                found = np.append(levels[order], np.nan)[at] == values
                yield place, values, np.where(found, np.append(order, -1)[at], -1)

    def _squared_distances(self, source: Source) -> Array:
        total, means, scales = (
            np.zeros(source.shape[0]),
            *map(np.asarray, (self.mean_, self.scale_)),
        )
        for place, values, codes in self._columns(source):
            mean, scale = means[place], scales[place]
            if codes is None:
                total += np.nan_to_num((values - mean) / scale) ** 2
            else:
                total += np.append(((mean / scale) ** 2).sum() + (1 - 2 * mean) / scale**2, 0)[
                    codes
                ]
        return total

    def _correlations(self, source: Source, scores: Array, whole: bool) -> tuple[Array, list[str]]:
        whole, parts = whole and self._mixed, []
        numeric = source.call(_pcakit.correlations_with, scores, np.nan, True)
        for own, (place, _, codes) in zip(numeric, self._columns(source), strict=True):
            if codes is None:
                parts.append(own[None])
                continue
            known, size = codes[codes >= 0], place.stop - place.start
            centred = scores[codes >= 0] - scores[codes >= 0].sum(axis=0) / max(len(known), 1)
            counts = np.bincount(known, minlength=size)[:, None]
            sums = np.transpose([np.bincount(known, one, size) for one in centred.T])
            others = 1 if whole else 1 - counts / max(len(known), 1)
            lengths = np.sqrt(counts * others * (centred**2).sum(axis=0))
            found = np.divide(sums, lengths, out=np.zeros(sums.shape), where=lengths > 0)
            parts.append(np.sqrt((found**2).sum(axis=0, keepdims=True)) if whole else found)
        return np.vstack(parts), super()._feature_labels() if whole else self._expanded_labels()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.categorical = True, not self._mixed
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


class FAMD(_Categorical):
    """Factor analysis of mixed data: PCA of a table with numeric and categorical columns.

    Text, bool and category columns are categorical, and are matched by value in later tables. A
    missing or unseen value counts as its column's average. Identifiers, dates, numbers that a stray
    word turned into text, and two spellings of one value are refused by name.

    The *expanded* columns are the numeric ones and an indicator for each category, in the order of
    `X`. Conventions are FactoMineR's, and results are float64.

    Parameters
    ----------
    n_components : int, float or None
        The number of components, an explained variance ratio to exceed, or None for all components.

    Attributes
    ----------
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The eigenvalues, which are variances with divisor n, and their ratios to the total inertia.
    categories_ : list
        For each column, an array of its sorted categories, or None if it is numeric.
    category_names_ : array of shape (n_categories,)
    category_coordinates_ : array of shape (n_categories, n_components)
        The mean coordinates of each category's rows.
    components_ : array of shape (n_components, n_expanded)
        Orthonormal axes, each with its largest entry positive.
    mean_, scale_ : array of shape (n_expanded,)
        A numeric column's mean and standard deviation, or a category's proportion and its root.
    loadings_ : array of shape (n_expanded, n_components)
    n_components_, n_samples_, rank_ : int

    Examples
    --------
    >>> rows = [[1.0, "low"], [2.0, "low"], [5.0, "high"], [6.0, "high"]]
    >>> FAMD(1).fit(rows).explained_variance_.round(2)
    array([1.97])
    """

    _core = _pcakit.FAMD
    _mixed = True

    def __init__(self, n_components: Real | None = 2) -> None:
        self.n_components = n_components

    def _patterns(self) -> Array:
        squares = np.split(np.square(self.components_).T, self._sizes.cumsum()[:-1])
        return np.sqrt([part.sum(axis=0) for part in squares])


class MCA(_Categorical):
    """Multiple correspondence analysis: PCA of a table whose columns are all categorical.

    Each distinct value of a column is a category, even if it is a number. Input is checked and
    matched as in `FAMD`. The eigenvalues are those of the indicator matrix, which is never formed,
    and have no Benzécri correction. Conventions are FactoMineR's, and results are float64.

    Parameters
    ----------
    n_components : int, float or None
        The number of components, an explained variance ratio to exceed, or None for all components.

    Attributes
    ----------
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The eigenvalues, and their ratios to the total inertia.
    categories_ : list
        For each column, an array of its sorted categories.
    category_names_ : array of shape (n_categories,)
    category_coordinates_ : array of shape (n_categories, n_components)
        The principal coordinates of the categories.
    components_ : array of shape (n_components, n_categories)
        Orthonormal axes, each with its largest entry positive.
    mean_, scale_ : array of shape (n_categories,)
        Each category's proportion, and the root of that times the number of columns.
    loadings_ : array of shape (n_categories, n_components)
    n_components_, n_samples_, rank_ : int

    Examples
    --------
    >>> rows = [["tea", "milk"], ["tea", "milk"], ["tea", "black"], ["coffee", "black"]]
    >>> MCA(2).fit(rows).explained_variance_.round(2)
    array([0.79, 0.21])
    """

    _core = _pcakit.MCA
    _mixed = False

    def __init__(self, n_components: Real | None = 2) -> None:
        self.n_components = n_components
