"""PCA of rows that arrive in batches."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from . import _columns
from ._input import Array
from ._parameters import BOOL, NONE, Rule, integer
from ._principal import SCHEMA, Principal, reviewed
from ._stream import Stream, extended
from ._warnings import warn


class IncrementalPCA(Principal):
    """Exact PCA of a stream: any split of the rows into batches gives `PCA`'s answer.

    A batch only updates the mean and scatter, and small ones wait to do so together. The
    decomposition waits until a result is read, and starts from the last one.

    Parameters
    ----------
    n_components : int or None
        None keeps ``min(n_samples_seen_, n_features)``.
    whiten : bool
        Divide each score by its deviation. Null components give zero.
    batch_size, copy
        Accepted for scikit-learn's sake; no result depends on them.

    Attributes
    ----------
    n_samples_seen_ : int
    var_ : array of shape (n_features,)
        Each column's variance, with divisor n.
    exact_ : bool
        False once the state has had to be truncated for lack of memory.

    The other attributes are those of `PCA`.

    Examples
    --------
    >>> stream = IncrementalPCA(1)
    >>> for row in [[0, 0], [3, 4], [6, 8]]:
    ...     stream = stream.partial_fit([row])
    >>> stream.explained_variance_.round(12)
    array([25.])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE,
        "whiten": BOOL,
        "copy": BOOL,
        "batch_size": integer(1) | NONE,
    }
    _schema: ClassVar[dict[str, str]] = {
        "n_samples_seen_": "count",
        "batch_size_": "count",
        "exact_": "flag",
        "_single": "flag",
        "_count": "count?",
        "_columns": "real[4,d]",
        "_scatter": "real[d,d]?",
        "_factor": "blocks[d]",
        "_waiting": "blocks[d]",
        "_start": "real[k,d]?",
    }
    _additions: ClassVar[tuple[dict[str, Any], ...]] = ({"_waiting": (), "_start": None},)

    n_samples_seen_: int
    batch_size_: int
    exact_: bool
    _single: bool
    _count: int | None
    _columns: Array
    _scatter: Array | None
    _factor: tuple[Array, ...]
    _waiting: tuple[Array, ...]
    _start: Array | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    def _stream(self) -> Stream | None:
        if "n_samples_seen_" not in self.__dict__:
            return None
        rows = int(self.n_samples_seen_) - sum(map(len, self._waiting))
        if rows <= 0 or (self._waiting and self._scatter is None):
            raise ValueError("The stream's state is inconsistent.")
        moments = (float(rows), rows, self._columns, self._scatter)
        return Stream(moments, self._factor, self._single, self.exact_, self._waiting, self._start)

    def _latest(self) -> Stream | None:
        """The stream to go on from, with any work that reading a result has done on it."""
        results, stream = self.__dict__.get("_results", {}), self._stream()
        if stream is None or "moments and axes" not in results:
            return stream
        moments, axes = results["moments and axes"]
        return replace(stream, moments=moments, waiting=results.get("waiting", ()), start=axes)

    def _state(self, stream: Stream, before: Stream | None) -> dict[str, Any]:
        if self.n_components is not None and self.n_components > stream.columns:
            raise ValueError(
                f"n_components={self.n_components} invalid for n_features={stream.columns}: "
                "there cannot be more components than columns."
            )
        if not stream.exact and (before is None or before.exact):
            warn(
                f"An exact stream of {stream.columns} columns does not fit in memory. It goes on "
                "with a truncated low-rank update, and exact_ is now False."
            )
        return {
            "n_features_in_": stream.columns,
            "n_samples_seen_": stream.rows,
            "batch_size_": self.batch_size or 5 * stream.columns,
            "exact_": stream.exact,
            "_single": bool(stream.single),
            "_count": self.n_components,
            "_columns": stream.moments[2],
            "_scatter": stream.moments[3],
            "_factor": stream.factor,
            "_waiting": stream.waiting,
            "_start": stream.start,
            "_results": {},
        }

    def _move_to(self, state: dict[str, Any]) -> Self:
        """Take on a new state. A result that the user assigned would hide the new one."""
        self.__dict__ = {k: v for k, v in self.__dict__.items() if k not in SCHEMA} | state
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start a new stream with the rows of `X`."""
        self._check_parameters()
        stream = extended(None, X, self.n_components)
        state = self._state(stream, None)
        if stream.rows < max(2, self.n_components or 0):
            raise ValueError(
                f"Found {stream.rows} sample(s), but n_components={self.n_components} needs at "
                f"least {max(2, self.n_components or 0)}."
            )
        return self._adopt(state, X)._move_to({})

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch of one row or more. A bad batch is refused, and loses nothing."""
        self._check_parameters()
        before = self._latest()
        if before is None:
            return self._adopt(self._state(extended(None, X, self.n_components), None), X)
        stream = extended(before, self._check_columns(X), self.n_components)
        return self._move_to(self._state(stream, before))

    def merge(self, other: "IncrementalPCA") -> Self:
        """Add the rows that `other` has seen, and return this stream. `other` is left as it is."""
        self._check_parameters()
        if not isinstance(other, IncrementalPCA):
            raise TypeError(f"Only an IncrementalPCA can be merged, not {type(other).__name__}.")
        ours, theirs = self._latest(), other._latest()
        if theirs is None:
            return self
        names = {k: v for k, v in vars(other).items() if k in ("feature_names_in_", "_labels")}
        if ours is None:
            return self._adopt(self._state(theirs, None) | names)
        if ours.columns != theirs.columns:
            raise ValueError(
                f"Cannot merge a stream of {theirs.columns} features into one of {ours.columns}."
            )
        labels = [
            s._feature_labels()
            for s in (self, other)
            if s._labels or hasattr(s, "feature_names_in_")
        ]
        if labels[1:] and labels[0] != labels[1]:
            raise ValueError(
                f"The streams' feature names differ: [{_columns.listing(labels[0])}] "
                f"and [{_columns.listing(labels[1])}]."
            )
        return self._move_to(self._state(ours.merged(theirs, self.n_components), ours))

    def __sklearn_is_fitted__(self) -> bool:
        return bool(
            self.__dict__.get("n_samples_seen_", 0) >= max(2, self.__dict__.get("_count") or 0)
        )

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This IncrementalPCA instance is not fitted yet: it has seen "
                f"{self.__dict__.get('n_samples_seen_', 0)} rows, and needs max(2, n_components)."
            )

    def _result(self, name: str) -> Any:
        self._check_fitted()
        results = self.__dict__.setdefault("_results", {})
        if not results:
            stream = self._stream()
            assert stream is not None
            count = self._count or min(stream.rows, stream.columns)
            stream, found = stream.decomposed(count)
            state = reviewed(found, self.whiten)
            # A search finds no more than half the axes.
            axes = state["components_"].copy() if 2 * count < stream.columns else None
            work = {"moments and axes": (stream.moments, axes), "waiting": stream.waiting}
            results.update(state | work)
        return results[name]

    @property
    def var_(self) -> Array:
        self._check_fitted()
        stream = self._stream()
        assert stream is not None
        unit, _, _, squares = stream.column_moments()
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(
                squares / self.n_samples_seen_ / unit / unit, "f" if self._single else "d"
            )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in SCHEMA:
                return self._result(name)
            # This raises again what brought us here, such as a property's NotFittedError.
            return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(SCHEMA if self.__sklearn_is_fitted__() else ())]
