"""PCA of rows that arrive in batches."""

import math
import os
from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.exceptions import NotFittedError

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import BOOL, FRACTION, NONE, Rule, check, count_of, integer, number
from ._data import Source, errors, labels
from ._data.batches import is_iterable_of_batches, weighted_batches
from ._files.archive import Place
from ._files.fields import Count, Flag, fields_of
from ._pca import PCA, Principal, scaling_of
from ._runtime.warnings import warn

#: The attributes that a decomposition gives, and the next batch outdates.
_RESULTS = frozenset(fields_of(Principal).keys() - fields_of(Transformer).keys() - {"_single"})
_COMPONENTS = integer(1) | NONE | FRACTION
_Method = TypeVar("_Method", bound=Callable[..., Any])

#: The lock of each stream. It is kept outside the stream, so that no pickle or clone holds one.
_LOCKS: "WeakKeyDictionary[IncrementalPCA, RLock]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    # The thread that held a lock does not exist in the child, whose streams are all whole.
    os.register_at_fork(after_in_child=_LOCKS.clear)


def _on_one_state(method: _Method) -> _Method:
    """Makes a method read the results of one moment, whatever other threads add meanwhile."""

    @wraps(method)
    def reader(self: "IncrementalPCA", *args: Any, **kwargs: Any) -> Any:
        return method(self._decomposed(), *args, **kwargs)

    return cast(_Method, reader)


class IncrementalPCA(Principal):
    """Exact PCA of a stream: any split of the rows into batches gives the result of `PCA`.

    A batch only updates the mean and the scatter matrix, and small batches are buffered. After
    `partial_fit`, the eigendecomposition runs when a result is read, starting from the last one.
    Threads may share a stream: they take turns to add rows.

    Parameters
    ----------
    n_components : int, float or None
        The number of components, or an explained variance ratio to exceed. None keeps
        ``min(n_samples_seen_, n_features)``.
    whiten : bool
        Divide each score by its standard deviation. Null components give zero.
    center, scale
        As in `PCA`. The mean and the scale are those of all rows so far.
    halflife : float or None
        Multiply each row's weight by ``0.5 ** (age / halflife)``, with its age in rows and 0 for
        the newest. The result is that of `PCA` with those weights, and of pandas' ``ewm``.
    batch_size, copy
        Accepted for compatibility with scikit-learn. These parameters change nothing.

    Attributes
    ----------
    n_samples_seen_ : int
        The number of rows of positive weight.
    var_ : array of shape (n_features,)
        Each column's variance, with the total weight as divisor.
    exact_ : bool
        False if the scatter matrix did not fit in memory, and was replaced by a low-rank one.

    The other attributes are those of `PCA`. Methods read the same ones, and edits last until the
    next batch.

    Examples
    --------
    >>> stream = IncrementalPCA(1)
    >>> for row in [[0, 0], [3, 4], [6, 8]]:
    ...     stream = stream.partial_fit([row])
    >>> stream.explained_variance_.round(12)
    array([25.])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": _COMPONENTS,
        "whiten": BOOL,
        "copy": BOOL,
        "batch_size": integer(1) | NONE,
        "halflife": number(0.1) | NONE,
        "center": BOOL,
        "scale": PCA._rules["scale"],
    }
    _state_core = _pcakit.STREAM
    _optional = _RESULTS
    #: The most bytes that an exact stream may need, if as many are free.
    _memory_limit = math.inf
    # scikit-learn's IncrementalPCA takes no weights, so a pipeline routes them only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    n_samples_seen_: int
    batch_size_: Count
    exact_: bool
    _skipped: int
    #: `n_components`, `center` and `scale` at the last batch, which the results follow.
    _count: Annotated[int | float | None, _COMPONENTS.allows]
    _center: Flag
    _scaling: Annotated[Any, PCA._rules["scale"].allows]

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        halflife: float | None = None,
        center: bool = True,
        scale: Any = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.halflife = halflife
        self.center = center
        self.scale = scale

    def _turn(self) -> RLock:
        """The lock that a thread holds while it changes the stream."""
        return _LOCKS.get(self) or _LOCKS.setdefault(self, RLock())

    def _snapshot(self) -> Self:
        """The stream as it is now. No step writes to an array, so none is copied."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def _has_begun(self) -> bool:
        return "n_samples_seen_" in self.__dict__

    def _step(self, columns: Source, step: Callable[..., dict[str, Any]]) -> dict[str, Any]:
        """The attributes that `step` makes of the stream (or of its width) and the options."""
        count, center = count_of(self.n_components), self.center
        scale = scaling_of(self.scale, columns)
        options = {"count": count, "center": center, "scale": scale}
        options |= {"halflife": self.halflife, "memory": self._memory_limit}
        state = step(self if self._has_begun() else columns.columns, options)
        if not state["exact_"] and self.__dict__.get("exact_", True):
            warn(
                f"An exact stream of {columns.columns} columns does not fit in memory. It goes on "
                "with a truncated low-rank update, and exact_ is now False."
            )
        scale = scale.copy() if isinstance(scale, np.ndarray) else scale
        size = self.batch_size or 5 * columns.columns
        return state | {"batch_size_": size, "_count": count, "_center": center, "_scaling": scale}

    def _move_to(self, state: dict[str, Any]) -> Self:
        kept = self.__dict__.copy().items()
        self.__dict__ = {k: v for k, v in kept if k not in _RESULTS} | state
        return self

    def _add(self, X: Any, sample_weight: Any) -> Self:
        source = self._training(X, sample_weight)
        if begun := self._has_begun():
            self._check_columns(source)
        extend = _pcakit.stream_extend
        state = self._step(source, lambda *how: source.call(extend, source.weights, *how))
        return self._move_to(state) if begun else self._adopt(state, source)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start a new stream with the rows of `X`.

        `X` is a table, or an iterable of tables such as a generator or a ``DataLoader``, which is
        read once. Of an item ``(rows, targets)`` only the rows are used. With an iterable,
        `sample_weight` is one vector for all rows, or an iterable with the weights of each batch.
        """
        self._check_parameters()
        stream, fields = self._snapshot(), fields_of(type(self))
        stream.__dict__ = {k: v for k, v in vars(stream).items() if k not in fields}
        if is_iterable_of_batches(X):
            for at, batch in enumerate(weighted_batches(X, sample_weight)):
                try:
                    stream._add(*batch)
                except (TypeError, ValueError) as error:
                    error.add_note(f"The error is in batch {at} of X.")
                    raise
        else:
            stream._add(X, sample_weight)
        if not stream._has_begun():
            raise ValueError("X yielded no batches. A generator can be read only once.")
        if (rows := stream.n_samples_seen_) < (least := stream._least_rows()):
            raise ValueError(
                f"Found {rows} sample(s){' of non-zero weight' * (stream._skipped > 0)}, but "
                f"n_components={self.n_components} needs at least {least}."
            )
        stream._check_fitted()
        with self._turn():
            return self._adopt({k: v for k, v in vars(stream).items() if k in fields})

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform` the same rows, which must be one table."""
        if is_iterable_of_batches(X):
            raise TypeError(
                "fit_transform takes one table, since an iterable of batches may not give the same "
                "rows twice. Call fit(X), and then transform each batch."
            )
        return self.fit(X, y, sample_weight)._scores(X)

    def partial_fit(
        self, X: Any, y: Any = None, check_input: bool = True, sample_weight: Any = None
    ) -> Self:
        """Add a batch of rows. A batch that is refused leaves the stream as it was.

        A weight of 2 counts a row twice, and a weight of 0 leaves it out, so a padding mask can be
        passed as it is. All weights of a batch may be 0.
        """
        with self._turn():
            return self._add(X, sample_weight)

    def merge(self, other: "IncrementalPCA") -> Self:
        """Add the rows that `other` has seen, and return this stream. `other` is left as it is.

        Its rows count as the newer ones, and it must have the same `halflife`.
        """
        self._check_parameters()
        if not isinstance(other, IncrementalPCA):
            raise TypeError(f"Only an IncrementalPCA can be merged, not {type(other).__name__}.")
        # Only this stream is locked, so two that merge each other at once cannot deadlock.
        other = other._snapshot()
        if other.halflife != self.halflife:
            raise ValueError(
                f"The streams differ in their half-life: halflife={self.halflife} and "
                f"{other.halflife}."
            )
        if not other._has_begun():
            return self
        with self._turn():
            named = (s for s in (self, other) if s._labels or hasattr(s, "feature_names_in_"))
            both = [stream._feature_labels() for stream in named]
            if both[1:] and both[0] != both[1]:
                raise ValueError(
                    f"The streams' feature names differ: [{labels.listing(both[0])}] "
                    f"and [{labels.listing(both[1])}]."
                )
            columns = Source(None, np.empty((0, other.n_features_in_)))
            columns.labels = both[0] if both else None
            state = self._step(columns, lambda *how: errors.call(_pcakit.stream_merge, other, *how))
            if self._has_begun():
                return self._move_to(state)
            names = {k: v for k, v in vars(other).items() if k in ("feature_names_in_", "_labels")}
            return self._adopt(state | names)

    def truncate(self, k: int) -> Self:
        """A new stream with only the first `k` components, which can take more rows."""
        check("truncate", "k", k, integer(1))
        stream: Self = PCA.truncate(self._decomposed(), k)
        stream._count = k
        return stream

    def _is_exact(self) -> bool:
        return self.exact_

    def _least_rows(self) -> int:
        count = self.__dict__.get("_count")
        return max(2, int(count)) if isinstance(count, int | np.integer) else 2

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.__dict__.get("n_samples_seen_", 0) >= self._least_rows())

    def _check_rows(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This IncrementalPCA instance is not fitted yet: it has seen "
                f"{self.__dict__.get('n_samples_seen_', 0)} rows, and needs max(2, n_components)."
            )

    def _check_fitted(self) -> None:
        """Check that the stream has rows, and decompose it if its results are out of date."""
        if "_deviations" not in self.__dict__:
            self._decomposed()

    def _decomposed(self) -> Self:
        """A snapshot that has results. Any that a user has assigned since the last batch stay."""
        if "_deviations" in vars(snapshot := self._snapshot()):
            return snapshot
        with self._turn():
            if "_deviations" not in (own := self.__dict__):
                self._check_rows()
                options = {"count": self._count, "center": self._center, "scale": self._scaling}
                state, found = errors.call(_pcakit.stream_decompose, self, options)
                assigned = {name: own[name] for name in _RESULTS if name in own}
                own.update(state | self._reviewed(*found) | assigned)
            return self._snapshot()

    def _condensed(self) -> Self:
        """A snapshot that holds no row of the data. The stream itself takes on the same state, so
        that it and a stored copy go on with the same bits."""
        if not vars(snapshot := self._snapshot()).get("_holds_rows"):
            return snapshot
        with self._turn():
            self.__dict__.update(errors.call(_pcakit.stream_condense, self))
            return self._snapshot()

    def __getstate__(self) -> dict[str, Any]:
        return Principal.__getstate__(self._condensed())

    @wraps(Principal.save)
    def save(self, path: Place) -> None:
        Principal.save(self._condensed(), path)

    _map = _on_one_state(Principal._map)
    _restore = _on_one_state(Principal._restore)
    _derive = _on_one_state(Principal._derive)
    summary = _on_one_state(Principal.summary)
    to_sklearn = _on_one_state(Principal.to_sklearn)

    @property
    def var_(self) -> Any:
        self._check_rows()
        return _pcakit.stream_variances(self._snapshot())

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # This raises again what brought us here, such as a property's NotFittedError.
            return object.__getattribute__(self._decomposed() if name in _RESULTS else self, name)

    def __dir__(self) -> list[str]:
        return [*{*super().__dir__(), *(_RESULTS if self.__sklearn_is_fitted__() else ())}]
