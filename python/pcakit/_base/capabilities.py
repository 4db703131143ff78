"""What diagnostics and plots may ask of a model. They test for these classes, never for a model's.

A model gains a family of diagnostics by inheriting a capability, and overrides the defaults that do
not suit it.
"""

from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .. import _pcakit
from .._data import Source
from .._data.arrays import Array
from .estimator import Estimator
from .summary import Spectrum

#: Hotelling's T², or the squared prediction error.
Statistic: TypeAlias = Literal["t2", "spe"]


class Scored(Estimator):
    """A model with components, along which rows have scores.

    It gets `describe_variables`, `describe_groups`, and the plots of scores and variances.
    """

    _description: ClassVar[str] = "components and scores"
    #: The start of each component's name in tables and plots.
    _prefix: ClassVar[str] = "PC"

    def _spectrum(self) -> Spectrum:
        """Each component's standard deviation, explained variance ratio, and null flag."""
        raise NotImplementedError

    def _plain_scores(self, source: Source) -> Array:
        """The scores of rows for tables and plots. An option such as `whiten` does not apply."""
        return np.asarray(source.map(_pcakit.transform, self))

    def _row_masses(self, source: Source) -> Array | None:
        """The weight that each row has by its own values, as the total of a row of counts does."""
        return None

    def _correlations(self, source: Source, scores: Array, whole: bool) -> tuple[Array, list[Any]]:
        """Each variable's correlation with each score, and the variables' names. With `whole`, the
        variables are those of `_patterns`; otherwise each category may be one."""
        pairwise = getattr(self, "missing", None) != "mean"
        marker = getattr(self, "missing_values", np.nan)
        table = source.call(_pcakit.correlations_with, scores, marker, pairwise)
        return table, source.labels or self._feature_labels(source.columns)

    def _patterns(self) -> Array | None:
        """A column for each component, with the part that each variable has in it, in any scale."""
        loadings = getattr(self, "loadings_", None)
        return None if loadings is None else np.asarray(loadings)


class Monitored(Scored):
    """A model that measures how far a row lies along its components, and how far from them.

    It gets `hotelling_t2`, `spe`, their contributions, `control_limits` and the monitoring plots.
    The defaults call the core's `Monitor` trait, and calibrate limits by refitting clones.
    """

    _description = "Hotelling's T² and a squared prediction error"
    #: Whether the formulas of Hotelling, Jackson and Mudholkar are the model's "theory" limits.
    _textbook_limits: ClassVar[bool] = False
    #: Whether the training rows may hold outliers, which the fit and its limits ignore.
    _robust: ClassVar[bool] = False

    def _is_exact(self) -> bool:
        """Whether the components are those of an exact solver."""
        return True

    def _own_cutoffs(self, distances: Array) -> Array | None:
        """The model's own limits for rows with these two distances, if it has any."""
        return None

    def _statistic(self, rows: Any, which: Statistic) -> tuple[Array, bool]:
        """The statistic of each row of a `Source.core`, and whether it is in its dtype's range."""
        return _pcakit.statistic(rows, self, which)

    def _contributions(self, rows: Any, which: Statistic) -> tuple[Array, bool]:
        """Each entry's part in its row's statistic, and whether it is in its dtype's range."""
        return _pcakit.contributions(rows, self, which)

    def _distance(self, rows: Any, which: Statistic) -> Array:
        """The root of each row's statistic, which can be in range where the square is not."""
        root: Array = np.sqrt(self._statistic(rows, which)[0])
        return root

    def _equivalent_pca(self, source: Source) -> dict[str, Any] | None:
        """The parameters of a `PCA` whose fit of `source` has this model's statistics, if any has.

        Limits then need no copy of the rows, and only a few passes over tall data.
        """
        return None

    def _training_weights(self, source: Source) -> Array | None:
        """The weights that the training rows had in the fit. By default the caller gives them."""
        if (halflife := getattr(self, "halflife", None)) is not None:
            fading: Array = 0.5 ** (np.arange(source.shape[0])[::-1] / halflife)
            if source.weights is None:
                return fading
            # The caller's weights may include the fading already.
            options = source.weights, source.weights * fading
            return np.asarray(min(options, key=lambda w: abs(w.sum() - self._total_weight)))
        if source.weights is not None and not has_fit_parameter(self, "sample_weight"):
            raise ValueError(f"A {type(self).__name__} is fitted without sample_weight.")
        total = getattr(self, "_total_weight", None)
        if source.weights is None and total not in (None, getattr(self, "n_samples_", total)):
            raise ValueError("The model was fitted with weights; pass them here as sample_weight.")
        return source.weights

    def _training_targets(self, source: Source, y: Any) -> Array | None:
        """The targets that a refit needs, if any. The caller may have given them as `y`."""
        return None

    def _refitted(self, rows: Any, weights: Array | None, count: int, *targets: Array) -> Self:
        """A model with the same options and `count` components, fitted to other rows."""
        fresh: Self = clone(self).set_params(n_components=count)
        if "verbose" in fresh.get_params():
            fresh.set_params(verbose=False)
        fresh.fit(rows, *targets, **({} if weights is None else {"sample_weight": weights}))
        return fresh


class Embedded(Scored):
    """A model whose scores are coordinates along orthonormal axes. It gets `describe_rows`."""

    _description = "orthonormal axes"

    def _coordinates(self, source: Source) -> tuple[Array, Array]:
        """Each row's plain scores, and its distance from the span of the axes."""
        raise NotImplementedError

    def _score_lengths_for(self, deviations: Array) -> Array:
        """The root of each component's sum of squared training scores; NaN if it is unknown."""
        raise NotImplementedError


class Orthogonal(Embedded, Monitored):
    """An `Embedded` model whose squared prediction error is the squared distance from its axes."""

    def _coordinates(self, source: Source) -> tuple[Array, Array]:
        outside = source.map(lambda rows, model: model._distance(rows, "spe"), self)
        return self._plain_scores(source), np.asarray(outside)

    def _score_lengths_for(self, deviations: Array) -> Array:
        if (stored := getattr(self, "_score_lengths", None)) is not None:
            # A component that was moved is known by its variance.
            same = np.isclose(deviations[:, None], getattr(self, "_deviations", ()), 1e-6, 0)
            if (same.sum(axis=1) == 1).all():
                return np.asarray(stored[same.argmax(axis=1)])
            if stored.shape == deviations.shape:
                return np.asarray(stored)
        rows = getattr(self, "_effective_rows", getattr(self, "n_samples_", np.nan))
        lengths: Array = deviations * np.sqrt(getattr(self, "_total_weight", rows) * (1 - 1 / rows))
        return lengths


class PrincipalAxes(Orthogonal):
    """A model whose `components_` are its axes, by falling variance. It gets `bootstrap`."""

    _description = "principal axes among the columns"

    components_: Any

    def _patterns(self) -> Array | None:
        return np.asarray(self.components_).T


def has_missing(source: Source, marker: float = np.nan) -> bool:
    """Whether some entry is NaN, masked, null or equal to `marker`."""
    return bool(source.call(_pcakit.has_missing, marker))


_Capability = TypeVar("_Capability", bound=Scored)


def require(model: object, capability: type[_Capability]) -> _Capability:
    """`model`, which must be fitted and have the capability."""
    if not isinstance(model, capability):
        raise TypeError(
            f"model must be a pcakit model with {capability._description}, such as a PCA, not "
            f"{type(model).__module__}.{type(model).__name__}. From a Pipeline, pass that step."
        )
    model._check_fitted()
    return model
