"""What every estimator shares: checked parameters and columns, atomic fits, and model files."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _columns, _input, _model_file
from ._archive import Place
from ._input import Array
from ._parameters import Rule, check


class Estimator(BaseEstimator):  # type: ignore[misc]
    n_features_in_: int
    feature_names_in_: Array
    #: The column labels, as text, of a frame whose labels are not all strings.
    _labels: list[str] | None

    _rules: ClassVar[dict[str, Rule]]
    #: The type and shape of each fitted attribute; see `_model_file`.
    _schema: ClassVar[dict[str, str]]
    #: For each format version after the first, the attributes that it added and their values in
    #: an older model.
    _additions: ClassVar[tuple[dict[str, Any], ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Pickles then name the public class, and outlive any move of its module.
        if cls.__module__.startswith("pcakit._") and "__init__" in vars(cls):
            cls.__module__ = "pcakit"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle names no version, so it gets whatever it lacks.
        fitted = "n_features_in_" in state
        super().__setstate__(_model_file.migrated(type(self), state, 1) if fitted else state)

    def _check_parameters(self) -> None:
        parameters = self.__dict__
        for name, rule in self._rules.items():
            if not rule.allows(parameters[name]):
                check(type(self).__name__, name, parameters[name], rule)

    def _adopt(self, state: dict[str, Any], X: Any = None) -> Self:
        """Take on a finished fit of `X`. Nothing before this changes the estimator."""
        labels = None if type(X) is np.ndarray else _input.labels_of(X)
        state.setdefault("_labels", None)
        if labels is not None and _input.is_frame(X):
            # scikit-learn refuses some mixtures of labels.
            validate_data(BaseEstimator(), X, skip_check_array=True)
        if labels is not None and all(type(label) is str for label in labels):
            state["feature_names_in_"] = np.array(labels, object)
        elif labels is not None:
            state["_labels"] = list(map(str, labels))
        if "n_features_in_" in self.__dict__:
            stale = {*self._schema, "feature_names_in_"}
            state = {k: v for k, v in self.__dict__.items() if k not in stale} | state
            self.__dict__ = state
        else:
            self.__dict__.update(state)
        return self

    def _check_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self, "n_features_in_")

    def _check_columns(self, X: Any) -> Any:
        """Refuse `X` unless it has the columns of the fit."""
        plain = type(X) is np.ndarray and X.shape[1:] == (self.n_features_in_,)
        if not plain or "feature_names_in_" in self.__dict__:
            if not _input.is_frame(X) and _input.labels_of(X) is not None:
                # scikit-learn does not see these labels.
                named = self._labels or "feature_names_in_" in self.__dict__
                _columns.check_same_columns(self._feature_labels() if named else None, X)
                X = _input.matrix(X)
                if X.shape[1] == self.n_features_in_:
                    return X
            if not (_input.is_frame(X) or _input.is_sparse(X) or _input.is_dask(X)):
                X = _input.matrix(X)
            _input.check_shape(X.shape)
            _columns.check_same_columns(self._labels, X)
            if not np.isnan(X.shape[1]):
                validate_data(self, X, skip_check_array=True, reset=False)
        return X

    def _accept(self, X: Any) -> Any:
        """Check that there is a fit, and that `X` suits it."""
        self._check_fitted()
        return self._check_columns(X)

    def _feature_labels(self) -> list[str]:
        names = getattr(self, "feature_names_in_", self._labels)
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)

    def save(self, path: Place) -> None:
        """Write the estimator to exactly `path`, as a pickle-free ``.npz`` for `pcakit.load`.

        A file is replaced atomically: a failed save leaves an older one as it was. `path` can also
        be a binary file object, a pipe or a device.
        """
        _model_file.save(self, path)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    components_: Array

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_scores(self, X: Any) -> None:
        """Refuse a frame that has our output's columns in another order."""
        self._check_fitted()
        if (labels := _input.labels_of(X)) is not None:
            names = list(self.get_feature_names_out())
            if sorted(map(str, labels)) == sorted(names):
                _columns.check_same_columns(names, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def mean_of(scores: Any) -> float:
    if scores.shape[0] == 0:
        raise ValueError("X has no rows to score.")
    return float(scores.mean(dtype=np.float64))
