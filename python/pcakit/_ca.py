"""Correspondence analysis."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from . import _pcakit
from ._base.inertia import Inertia, Points
from ._base.parameters import Real
from ._data import Source, labels
from ._data.arrays import Array
from ._runtime.warnings import warn


class CA(Inertia):
    """Correspondence analysis of a table of counts, dense or sparse.

    It is the PCA of the rows' profiles under the χ² distance, with FactoMineR's conventions. A
    negative count or a row without counts is refused. A column without counts takes no part.

    Parameters
    ----------
    n_components : int, float or None
        The number of components, an explained variance ratio to exceed, or None for all components.

    Attributes
    ----------
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The principal inertias, and their ratios to the total inertia, which is χ² over the total.
    column_coordinates_ : array of shape (n_features, n_components)
        The principal coordinates of the columns.
    components_ : array of shape (n_components, n_features)
        Orthonormal axes, each with its largest entry positive.
    mean_, scale_ : array of shape (n_features,)
        The masses of the columns, and their roots.
    loadings_ : array of shape (n_features, n_components)
    n_components_, n_samples_, rank_ : int

    Examples
    --------
    >>> CA(1).fit_transform([[30, 10], [10, 30]])
    array([[ 0.5],
           [-0.5]])
    """

    _core = _pcakit.CA

    def __init__(self, n_components: Real | None = 2) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of the counts `X`."""
        source = self._training(X)
        state = self._decompose(source, {})
        if empty := np.flatnonzero(state["mean_"] == 0).tolist():
            warn(f"The columns [{labels.named(empty, X)}] have no counts, and take no part.")
        return self._adopt(state, source)

    def transform(self, X: Any) -> Array:
        """The principal coordinates of rows of counts."""
        return self._scores(X)

    @property
    def column_coordinates_(self) -> Array:
        """The principal coordinates of the columns."""
        points: Array = self.loadings_ / np.asarray(self.scale_)[:, None]
        return points

    def _category_points(self) -> Points:
        names = [("", name) for name in self._expanded_labels()]
        return Points(self.column_coordinates_, names, np.square(self.components_).T)

    def _profiles(self, source: Source) -> tuple[Any, Array]:
        """The rows over their totals as a sparse matrix, and the totals."""
        active = sparse.diags_array(np.greater(self.mean_, 0), dtype=float)
        counts = sparse.csr_array(source.whole(), dtype=float) @ active
        totals = counts.sum(axis=1)
        return sparse.diags_array(1 / totals) @ counts, totals

    def _row_masses(self, source: Source) -> Array:
        return self._profiles(source)[1]

    def _squared_distances(self, source: Source) -> Array:
        profiles, centre = self._profiles(source)[0], np.divide(self.mean_, self.scale_)
        scaled = profiles @ sparse.diags_array(np.reciprocal(self.scale_))
        distances: Array = scaled.power(2).sum(axis=1) - 2 * (scaled @ centre) + centre @ centre
        return distances

    def _correlations(self, source: Source, scores: Array, whole: bool) -> tuple[Array, list[str]]:
        profiles, totals = self._profiles(source)
        masses = totals / totals.sum()
        centred = scores - masses @ scores
        variances = np.maximum(masses @ profiles.power(2) - (masses @ profiles) ** 2, 0)
        sums = profiles.T @ (centred * masses[:, None])
        lengths = np.sqrt(np.outer(variances, masses @ centred**2))
        found = np.divide(sums, lengths, out=np.zeros(sums.shape), where=lengths > 0)
        return found.clip(-1, 1), self._expanded_labels()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
