"""What the estimators of two tables share."""

from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .. import _pcakit
from .._data import Source, arrays, labels, pairs, source_of
from .._data.arrays import Array
from .._files.fields import Flag, Labels
from .._runtime.warnings import warn
from .capabilities import Monitored, Scored
from .estimator import Estimator, Transformer
from .summary import Spectrum, Summary

#: A fit keeps the scores of its training rows up to this many entries.
_KEPT_SCORES = 1 << 17


class _Slopes(SimpleNamespace):
    """Some attributes, as a model that the core can apply to `X`."""

    _core = _pcakit.TWO_TABLES


class _Targets(SimpleNamespace):
    _core = _pcakit.TWO_TABLES_TARGETS


def _second_half(model: Any) -> _Targets:
    """The attributes that belong to `y`, as a model that the core can apply to it."""
    return _Targets(**{k: v for k, v in vars(model).items() if k.startswith(("y_", "_y_"))})


class Paired(Scored, Transformer):
    """A model of `X` and `y`. A subclass names the `_state_core` that has its own attributes."""

    _core = _pcakit.TWO_TABLES
    _shift_invariant = True
    _y_labels: Labels = None
    _predict_1d: Flag = False

    x_weights_: Array
    y_weights_: Array
    mean_: Array
    scale_: Array
    y_mean_: Array
    y_scale_: Array
    x_variance_: Array
    x_variance_ratio_: Array
    y_variance_ratio_: Array
    n_components_: int
    n_samples_: int
    rank_: int
    # Much published code reads these private attributes of scikit-learn's.
    _x_mean, _x_std, _y_std = (
        property(attrgetter(name)) for name in ("mean_", "scale_", "y_scale_")
    )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return int(np.shape(self.x_weights_)[1])

    def _tables(self, X: Any, y: Any) -> tuple[Source, Source, bool]:
        """The sources of the training `X` and `y`, and whether `y` is a vector."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        return self._training(X), *pairs.targets_of(y, X)

    def _fit_pair(self, function: Any, tables: tuple[Source, Source, bool], options: Any) -> Self:
        X, y, vector = tables
        state, notes = pairs.fitted(function, X, y, options)
        if len(constant := notes["constant_targets"]) == y.columns:
            warn(
                "The target y is constant, so X can explain nothing of it (the y residual is "
                "constant at iteration 0)."
            )
        elif len(constant):
            warn(f"The columns [{labels.named(constant.tolist(), y.given)}] of y are constant.")
        if notes.get("forced"):
            warn("The rows are so few that a canonical correlation must be 1. Set ridge above 0.")
        names = y.labels and not vector and list(map(str, y.labels))
        return self._adopt(state | {"_predict_1d": vector, "_y_labels": names or None}, X)

    def _targets(self, X: Any, y: Any) -> Source:
        """The source of a `y` that goes with `X`, and has the columns of the fit."""
        self._check_fitted()
        source, vector = pairs.targets_of(y, X)
        labels.check_same_columns(None if vector else self._y_labels, y)
        if source.columns != (fitted := len(self.y_mean_)):
            raise ValueError(f"y has {source.columns} columns, but the model has {fitted} targets.")
        return source

    def _both_scores(self, X: Any, y: Any) -> Any:
        scores = self._scores(X)
        if y is None:
            return scores
        return scores, self._targets(X, y).map(_pcakit.transform, _second_half(self))

    def _spectrum(self) -> Spectrum:
        self._check_fitted()
        variances = np.asarray(self.x_variance_, float)
        fitted = getattr(self, "_deviations", np.sqrt(variances))
        with np.errstate(all="ignore"):
            deviations = fitted if np.array_equal(fitted**2, variances) else np.sqrt(variances)
        return Spectrum(deviations, self.x_variance_ratio_, (deviations == 0).tolist())

    def _columns(self) -> dict[str, Array]:
        """The summary's columns beside those of `X`."""
        return {"y_variance_ratio": self.y_variance_ratio_}

    def summary(self) -> Summary:
        """A table of each component's part in the variance of `X` and of `y`, and its weights."""
        spectrum = self._spectrum()
        title = (
            f"{type(self).__name__} of {self.n_samples_} samples, {len(self.x_weights_)} features "
            f"and {len(self.y_weights_)} target(s)"
        )
        axes = np.transpose(self.x_weights_)
        names = self._feature_labels(axes.shape[1])
        return Summary(title, names, axes, spectrum, self._prefix, self._columns())


class _Regressor(RegressorMixin, MultiOutputMixin, Estimator):  # type: ignore[misc]
    """Puts the mixins in scikit-learn's order, so that a stand-in can derive from both classes."""


class Predicting(Paired, _Regressor):
    """A model with rotations and loadings, which predicts `y` from `X`."""

    x_rotations_: Array
    y_rotations_: Array
    x_loadings_: Array
    y_loadings_: Array
    coef_: Array
    intercept_: Array
    _single_targets: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags

    def __getattr__(self, name: str) -> Any:
        """Coefficients that would outweigh both tables are multiplied out when first read."""
        if name != "coef_" or "x_rotations_" not in vars(self):
            return object.__getattribute__(self, name)
        self.coef_ = (self.y_loadings_ * self.y_scale_[:, None]) @ (
            self.x_rotations_.T / self.scale_
        )
        return self.coef_

    def _predicted(self, rows: Any) -> Array:
        own = vars(self)
        if "coef_" in own:
            mean = {name: own.get(name) for name in ("mean_", "_mean", "_mean_low")}
            slopes = _Slopes(**mean, x_rotations_=np.transpose(self.coef_))
            centred = _pcakit.transform(rows, slopes)
        else:
            targets = _second_half(self)
            targets.y_mean_ = None
            centred = _pcakit.inverse_transform(_pcakit.transform(rows, self), targets)
        predicted: Array = centred if self._single_targets else centred.astype(float, copy=False)
        predicted += self.intercept_
        return predicted[:, 0] if self._predict_1d else predicted

    def predict(self, X: Any, copy: bool = True) -> Array:
        """``(X - mean_) @ coef_.T + intercept_``; a vector if `y` was one, and lazy for Dask."""
        predicted: Array = self._map(X, lambda rows, model: model._predicted(rows))
        return predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R² of the predictions, averaged over the targets."""
        labels.check_same_rows(X, sample_weight, "sample_weight")
        targets = arrays.matrix(self._targets(X, y).whole(), "y")
        return float(super().score(X, targets, sample_weight))

    def transform(self, X: Any, y: Any = None, copy: bool = True) -> Any:
        """The scores of `X`, or the pair of those and the scores of `y`; lazy for Dask."""
        return self._both_scores(X, y)

    def inverse_transform(self, X: Any, y: Any = None) -> Any:
        """The rows with the scores `X`, or the pair of those and the targets with scores `y`."""
        rows = self._rows(X)
        if y is None:
            return rows
        return rows, source_of(y, name="y").map(_pcakit.inverse_transform, _second_half(self))


class Regression(Predicting, Monitored):
    """A regression on orthogonal scores, which can be monitored."""

    _prefix: ClassVar[str] = "LV"
    #: The training tables, or for small ones a copy of the targets, and any scores of them.
    _kept_tables: tuple[Source, Source] | None = None
    _kept_targets: Array | None = None
    _kept_scores: tuple[Array, Array] | None = None

    vip_: Array

    def _fit_pair(self, function: Any, tables: tuple[Source, Source, bool], options: Any) -> Self:
        X, y, _ = tables
        super()._fit_pair(function, tables, options)
        self._kept_tables, self._kept_targets, self._kept_scores = (X, y), None, None
        near = X.core is not X and y.core is not y and X.origin is None
        if near and X.shape[0] * max(self.n_components_, y.columns) <= _KEPT_SCORES:
            self._kept_tables, self._kept_targets = None, np.array(arrays.matrix(y.whole()), float)
            self._kept_scores = self._training_scores(X, source_of(self._kept_targets))
        return self

    def __getstate__(self) -> dict[str, Any]:
        """No pickle or copy takes a user's table along."""
        return {k: v for k, v in super().__getstate__().items() if k != "_kept_tables"}

    def _training_scores(self, X: Source, y: Source) -> tuple[Array, Array]:
        """The scores of `X`, and those of what the earlier components left of `y`."""
        scores = np.asarray(X.map(_pcakit.transform, self), float)
        targets = _second_half(self)
        size = np.abs(self.y_loadings_).max(axis=0)
        size[size == 0] = 1
        targets.y_rotations_ = unit = self.y_loadings_ / size
        overlaps = unit.T @ unit
        left = np.asarray(y.map(_pcakit.transform, targets)) - (scores * size) @ np.triu(
            overlaps, 1
        )
        return scores, left / np.maximum(overlaps.diagonal(), 1) / size

    def __getattr__(self, name: str) -> Any:
        if name not in ("x_scores_", "y_scores_") or "x_rotations_" not in vars(self):
            return super().__getattr__(name)
        if self._kept_scores is None and self._kept_tables:
            scores, (deviations, _, null) = (
                self._training_scores(*self._kept_tables),
                self._spectrum(),
            )
            variances = (scores[0] / np.where(null, 1, deviations)).var(axis=0, ddof=1)
            self._kept_scores = (
                scores if np.allclose(variances, np.logical_not(null), 1e-3) else None
            )
        if self._kept_scores is None:
            raise AttributeError(
                f"{name} needs the training rows, which a model file or a large model's pickle "
                "does not hold, or which have changed since the fit. Use transform."
            )
        return self._kept_scores[name == "y_scores_"]

    def _training_targets(self, source: Source, y: Any) -> Array:
        if y is not None:
            targets = self._targets(source.given, y).whole()
        else:
            targets = self._kept_tables[1].whole() if self._kept_tables else self._kept_targets
        if targets is None:
            raise ValueError(
                "These limits come from refits, and this model no longer holds its training "
                "targets. Pass them to control_limits as y."
            )
        if targets.shape[0] != source.shape[0]:
            raise ValueError(
                f"These limits need the {targets.shape[0]} training rows, but X has "
                f"{source.shape[0]}. For other normal rows, use method='empirical'."
            )
        return arrays.matrix(targets, "y")
