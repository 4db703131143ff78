"""What every estimator shares: checked parameters and columns, atomic fits, and model files."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _pcakit
from .._data import Source, arrays, attributes, centred_source, errors, labels, source_of
from .._data.arrays import Array
from .._files import model_file
from .._files.archive import Place
from .._files.fields import Count, Labels, Names, fields_of
from .._files.migrations import Pickled
from .._projection import Projection
from .._runtime.progress import reported
from .._runtime.warnings import warn_out_of_range
from .parameters import Rule, check

_Options = TypeVar("_Options")
_Notes = TypeVar("_Notes")


class Estimator(Pickled, BaseEstimator):  # type: ignore[misc]
    """A subclass names its `_core`, which declares the fitted attributes and computes with them."""

    n_features_in_: Count
    feature_names_in_: Names
    #: The column labels, as text, of a frame whose labels are not all strings.
    _labels: Labels = None

    _core: ClassVar["_pcakit.Core[Any, Any]"]
    _rules: ClassVar[dict[str, Rule]]
    #: The fields, among those that Python declares, that a fit may leave out.
    _optional: ClassVar[frozenset[str]] = frozenset()
    #: Whether adding a constant to a column changes the model's mean and nothing else. Such a model
    #: reads 64-bit integers past 2**53 exactly.
    _shift_invariant: Any = False
    _defaults: ClassVar[dict[str, Any]] = {}
    #: Each parameter's name, and its keyword default or else a value that it cannot have.
    _sound: ClassVar[list[tuple[str, Any]]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Pickles then name the public class, and outlive any move of its module.
        if cls.__module__.startswith("pcakit._") and "__init__" in vars(cls):
            cls.__module__, cls._format = "pcakit", cls.__name__
            cls._defaults = cls.__init__.__kwdefaults__ or {}
            cls._sound = [(name, cls._defaults.get(name, object())) for name in cls._rules]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that is newer than the pickle gets its default."""
        super().__setstate__(self._defaults | state)

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            """A labelled value of a fitted attribute is matched to the model by its labels."""
            if name[-1:] == "_" and type(value) is not np.ndarray:
                value = attributes.assigned(self, name, value)
            object.__setattr__(self, name, value)

    def __dir__(self) -> list[str]:
        """The attributes that can be read. An edit can leave a derived one without a value."""
        names = []
        for name in object.__dir__(self):
            with suppress(AttributeError, ValueError):
                getattr(self, name)
                names.append(name)
        return names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._fits_sparse()
        return tags

    @classmethod
    def _fits_sparse(cls) -> bool:
        """scikit-learn's checks let only a classifier give probabilities after a sparse fit."""
        return not hasattr(cls, "predict_proba")

    def _check_parameters(self) -> None:
        parameters = self.__dict__
        for name, default in self._sound:
            # Checking the defaults too would take a fifth of a small fit.
            if parameters[name] is not default:
                check(type(self).__name__, name, parameters[name], self._rules[name])

    def _training(self, X: Any, sample_weight: Any = None) -> Source:
        """Check the parameters, and return the source of the training rows."""
        self._check_parameters()
        if type(X) is np.ndarray and X.dtype in arrays.FLOATS:
            plain = sample_weight is None and X.ndim == 2 and X.size
            return Source(X, X) if plain else source_of(X, sample_weight)
        if arrays.is_sparse(X) and not self._fits_sparse():
            raise TypeError("X is sparse, and this fit needs dense data; use .toarray().")
        read = centred_source if self._shift_invariant else source_of
        return read(X, sample_weight)

    def _solve(
        self, core: "_pcakit.Core[_Options, _Notes]", source: Source, options: _Options
    ) -> tuple[dict[str, Any], _Notes]:
        """The attributes of a fit to `source`, and the notes that its warnings come from."""
        call = partial(reported, self, source.call) if self.__dict__.get("verbose") else source.call
        found: tuple[dict[str, Any], _Notes] = call(core.fit, source.weights, options)
        return found

    def _adopt(self, state: dict[str, Any], source: Source | None = None) -> Self:
        """Take on a finished fit. Nothing before this changes the estimator."""
        state = state if source is None or source.origin is None else source.restored(state)
        state.setdefault("_labels", None)
        if source is not None and source.labels is not None:
            if arrays.is_frame(source.given):
                # scikit-learn refuses some mixtures of labels.
                validate_data(BaseEstimator(), source.given, skip_check_array=True)
            if all(type(label) is str for label in source.labels):
                state["feature_names_in_"] = np.array(source.labels, object)
            else:
                state["_labels"] = list(map(str, source.labels))
        own = self.__dict__
        if len(own) == len(self._sound):
            # A new estimator holds only its parameters.
            own.update(state)
        else:
            stale = fields_of(type(self))
            self.__dict__ = {k: v for k, v in own.items() if k not in stale} | state
        return self

    def _check_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self, "n_features_in_")

    def _check_columns(self, source: Source) -> Source:
        """Refuse rows unless they have the columns of the fit."""
        own, X = self.__dict__, source.given
        named = "feature_names_in_" in own
        if source.labels is not None:
            # scikit-learn sees only some containers' labels, and only if they are strings.
            seen = arrays.is_frame(X)
            expected = self._feature_labels() if named and not seen else self._labels
            labels.check_same_columns(expected, X)
            attributes.check_assigned(self, source.labels)
            if seen:
                validate_data(self, X, skip_check_array=True, reset=False)
                return source
        unlabelled = named and source.labels is None
        if unlabelled or source.columns != own.get("n_features_in_", source.columns):
            stand_in = np.empty((0, source.columns))
            validate_data(self, stand_in, skip_check_array=True, reset=False)
        return source

    def _accept(self, X: Any, sample_weight: Any = None) -> Source:
        """Check that there is a fit, and that `X` suits it."""
        self._check_fitted()
        return self._check_columns(source_of(X, sample_weight))

    def _map(self, X: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        """The core's `function` of the rows of `X` and this model."""
        own = self.__dict__
        # For one row, making a source of a plain array would cost more than the product.
        if (
            type(X) is np.ndarray
            and X.dtype in arrays.FLOATS
            and X.ndim == 2
            and X.shape[1] == own.get("n_features_in_")
            and "feature_names_in_" not in own
        ):
            self._check_fitted()
            try:
                return function(X, self, *arguments)
            except _pcakit.Refusal as refusal:
                raise errors.explained(refusal, X, self) from None
        if not self._shift_invariant:
            return self._accept(X).map(function, self, *arguments)
        self._check_fitted()
        source = centred_source(X, mean=own.get("mean_"))
        return self._check_columns(source).map(function, self, *arguments)

    def _derive(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A function of the core on the fitted model alone."""
        self._check_fitted()
        return errors.call(function, self, *arguments, model=self)

    def _square(self, function: Callable[..., Any], *arguments: Any) -> Array:
        """A covariance or its inverse from the core, with a warning if it is out of range."""
        matrix, in_range = self._derive(function, *arguments)
        if not in_range:
            warn_out_of_range(matrix.dtype, "A diagonal entry")
        return np.asarray(matrix)

    def _feature_labels(self, count: int | None = None) -> list[str]:
        """The columns' names, if there are `count` of those, and else x0, x1, …."""
        names = getattr(self, "feature_names_in_", self._labels)
        if names is not None and count in (None, len(names)):
            return list(names)
        return [f"x{j}" for j in range(self.n_features_in_ if count is None else count)]

    def save(self, path: Place) -> None:
        """Write the estimator to exactly `path`, as a pickle-free ``.npz`` for `pcakit.load`.

        A file is replaced atomically: a failed save leaves an older one as it was. `path` can also
        be a binary file object, a pipe or a device.
        """
        model_file.write(self, path)


def _output_of(model: Any) -> Any:
    """The container that `set_output`, or else scikit-learn's configuration, asks for."""
    own = model.__dict__.get("_sklearn_output_config")
    return (own and own.get("transform")) or get_config()["transform_output"]


def _computing(plain: Any) -> Any:
    """Computes a lazy result that `set_output` is about to put into a data frame."""

    @wraps(plain)
    def method(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        result = plain(self, X, *args, **kwargs)
        return (
            result.compute() if arrays.is_dask(result) and _output_of(self) != "default" else result
        )

    return method


def _with_output(wrapped: Any, plain: Any = None) -> Any:
    """Adds to scikit-learn's `set_output` the row labels of containers that it does not know. Where
    no container is asked for, it calls the `plain` method: the wrapper costs as much as one row."""

    @wraps(wrapped)
    def method(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if plain and _output_of(self) == "default":
            return plain(self, X, *args, **kwargs) if args or kwargs else plain(self, X)
        result = wrapped(self, X, *args, **kwargs)
        framed = arrays.is_a(result, "pandas", "DataFrame")
        if framed and (rows := arrays.row_labels_of(X)) is not None:
            result.index = rows
        return result

    return method


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    def __init_subclass__(cls, **kwargs: Any) -> None:
        plain = vars(cls).get("transform")
        for name in vars(cls).keys() & {"transform", "fit_transform"}:
            setattr(cls, name, _computing(vars(cls)[name]))
        super().__init_subclass__(**kwargs)
        if plain is not None:
            cls.transform = _with_output(cls.transform, plain)
        if "fit_transform" in vars(cls):
            cls.fit_transform = _with_output(cls.fit_transform)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def projection(self) -> Projection:
        """A frozen copy of `transform` for complete rows, which serves a few rows quickly."""
        return Projection._of(self, self._derive(_pcakit.projection)[0])

    def _scores(self, X: Any) -> Array:
        """The core's `transform`."""
        scores: Array = self._map(X, _pcakit.transform)
        return scores

    def _rows(self, X: Any) -> Array:
        """The core's `inverse_transform`."""
        rows: Array = self._restore(X, _pcakit.inverse_transform)
        return rows

    def _restore(self, X: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        """The core's `function` of scores, as a user passes them to `inverse_transform`."""
        self._check_fitted()
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype in arrays.FLOATS:
            try:
                return function(X, self, *arguments)
            except _pcakit.Refusal as refusal:
                raise errors.explained(refusal, X, self) from None
        X = attributes.ordered_scores(self, X)
        if len(getattr(X, "shape", ())) != 2:
            X = arrays.numbers(X, "X")
        if len(X.shape) == 1:
            return self._restore(X[None], function, *arguments)[0]
        if len(X.shape) == 2 and X.shape[1] == 0:
            # A model of no components has scores of no columns.
            empty = np.empty(X.shape, arrays.result_type([getattr(X, "dtype", "d")]))
            return self._restore(empty, function, *arguments)
        return source_of(X).map(function, self, *arguments)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def mean_of(scores: Any) -> float:
    if scores.shape[0] == 0:
        raise ValueError("X has no rows to score.")
    return float(scores.mean(dtype=np.float64))
