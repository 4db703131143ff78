"""What `FAMD`, `MCA` and `CA` share: the principal axes of a weighted, standardized table."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import _pcakit
from .._data import Source
from .._data.arrays import Array
from .._runtime.warnings import warn, warn_search_stopped
from .capabilities import Embedded
from .estimator import Transformer
from .parameters import FRACTION, NONE, Real, Rule, count_of, integer
from .summary import Spectrum, Summary


class Points(NamedTuple):
    """Categories as points among the rows."""

    coordinates: Array
    #: The name of each point's column, and that of its category.
    names: list[tuple[str, str]]
    #: Each point's part in each component.
    contributions: Array


class Inertia(Transformer, Embedded):
    """A model whose categories have coordinates. It gets `plot.categories`."""

    _description = "coordinates for its categories"
    _rules: ClassVar[dict[str, Rule]] = {"n_components": integer(1) | FRACTION | NONE}
    _prefix = "Dim"

    n_components: Real | None
    components_: Array
    mean_: Array
    scale_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    n_components_: int
    n_samples_: int
    rank_: int
    _total_weight: float

    def _decompose(self, source: Source, options: "_pcakit.InertiaOptions") -> dict[str, Any]:
        count: Any = count_of(self.n_components)
        state, notes = self._solve(self._core, source, {"count": count, **options})
        if not notes["converged"]:
            warn_search_stopped()
        if state["rank_"] < state["n_components_"]:
            warn(
                f"The table has rank {state['rank_']}, so the other components of the "
                f"{state['n_components_']} have an eigenvalue of 0."
            )
        return state | {"n_features_in_": source.columns}

    def _expanded_labels(self) -> list[str]:
        """The name of each column of `components_`."""
        return self._feature_labels(self.components_.shape[1])

    @property
    def loadings_(self) -> Array:
        """Each axis times the root of its eigenvalue, with a column for each component."""
        self._check_fitted()
        loadings: Array = np.transpose(self.components_) * np.sqrt(self.explained_variance_)
        return loadings

    def summary(self) -> Summary:
        """A table of each component's explained variance and leading columns."""
        spectrum, axes = self._spectrum(), np.asarray(self.components_)
        title = (
            f"{type(self).__name__} of {self.n_samples_:,} rows by {self.n_features_in_:,} "
            f"columns: {len(axes)} components"
        )
        return Summary(title, self._expanded_labels(), axes, spectrum, self._prefix)

    def _spectrum(self) -> Spectrum:
        self._check_fitted()
        deviations, ratios = np.sqrt(self.explained_variance_), self.explained_variance_ratio_
        return Spectrum(deviations, np.asarray(ratios), (deviations == 0).tolist())

    def _category_points(self) -> Points:
        raise NotImplementedError

    def _squared_distances(self, source: Source) -> Array:
        """Each row's squared distance from the mean, in the standardized columns."""
        raise NotImplementedError

    def _coordinates(self, source: Source) -> tuple[Array, Array]:
        scores = self._plain_scores(source)
        outside = self._squared_distances(source) - np.square(scores, dtype=float).sum(axis=1)
        return scores, np.sqrt(np.maximum(outside, 0))

    def _score_lengths_for(self, deviations: Array) -> Array:
        lengths: Array = deviations * np.sqrt(self._total_weight)
        return lengths

    def _patterns(self) -> Array:
        return np.transpose(self.components_)
