"""PCA of rows that arrive in batches."""

import math
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sklearn.exceptions import NotFittedError

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import BOOL, NONE, Rule, integer, number
from ._data import errors, labels
from ._files.fields import Blocks, Count, Flag, Matrix, Number, Vector, fields_of
from ._pca import Principal
from ._runtime.warnings import warn

#: The attributes that a decomposition gives, and the next batch outdates.
_RESULTS = frozenset(fields_of(Principal).keys() - fields_of(Transformer).keys() - {"_single"})
#: Under this, all weights sum to less than 1.1, and the divisor is nearly zero.
_LEAST_HALFLIFE = 0.3


class IncrementalPCA(Principal):
    """Exact PCA of a stream: any split of the rows into batches gives `PCA`'s answer.

    A batch only updates the mean and scatter, and small ones wait to do so together. After
    `partial_fit`, the decomposition waits until a result is read, and starts from the last one.

    Parameters
    ----------
    n_components : int or None
        None keeps ``min(n_samples_seen_, n_features)``.
    whiten : bool
        Divide each score by its deviation. Null components give zero.
    halflife : float or None
        Weigh each row by ``0.5 ** (age / halflife)``, with its age in rows and 0 for the newest.
        The result is that of `PCA` with those weights, so the divisor is their sum less 1.
    batch_size, copy
        Accepted for scikit-learn's sake; no result depends on them.

    Attributes
    ----------
    n_samples_seen_ : int
    var_ : array of shape (n_features,)
        Each column's variance, with divisor n.
    exact_ : bool
        False once the state has had to be truncated for lack of memory.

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
        "n_components": integer(1) | NONE,
        "whiten": BOOL,
        "copy": BOOL,
        "batch_size": integer(1) | NONE,
        "halflife": number(_LEAST_HALFLIFE) | NONE,
    }
    _optional = _RESULTS
    #: The most bytes that an exact stream may need, if as many are free.
    _memory_limit = math.inf

    n_samples_seen_: Count
    batch_size_: Count
    exact_: Flag
    #: `n_components` at the last batch.
    _count: Count
    #: The moments of all rows but the waiting ones; see `Stream` in the core.
    _column_weight: Number
    _column_units: Vector
    _column_means: Vector
    _column_means_low: Vector
    _column_squares: Vector
    _scatter: Matrix
    _factor: Blocks
    _waiting: Blocks
    _start: Matrix

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        halflife: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.halflife = halflife

    def _step(self, call: Any, function: Any, *streams: Any) -> dict[str, Any]:
        """The attributes of the stream that a function of the core makes of `streams`."""
        seen = [s if "n_samples_seen_" in getattr(s, "__dict__", ()) else None for s in streams]
        state: dict[str, Any] = call(
            function, *seen, (self.n_components, self._memory_limit, self.halflife)
        )
        columns = state["n_features_in_"]
        if not state["exact_"] and (seen[0] is None or self.exact_):
            warn(
                f"An exact stream of {columns} columns does not fit in memory. It goes on "
                "with a truncated low-rank update, and exact_ is now False."
            )
        return state | {"batch_size_": self.batch_size or 5 * columns, "_count": self.n_components}

    def _move_to(self, state: dict[str, Any]) -> Self:
        self.__dict__ = {k: v for k, v in self.__dict__.items() if k not in _RESULTS} | state
        return self

    def _decomposed(self, stream: Any) -> dict[str, Any]:
        state, found = _pcakit.stream_decompose(stream, stream._count)
        return {**state, **self._reviewed(*found)}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start a new stream with the rows of `X`."""
        source = self._training(X)
        state = self._step(source.call, _pcakit.stream_extend, None)
        if (rows := state["n_samples_seen_"]) < (least := max(2, self.n_components or 0)):
            raise ValueError(
                f"Found {rows} sample(s), but n_components={self.n_components} needs at "
                f"least {least}."
            )
        return self._adopt(state | self._decomposed(SimpleNamespace(**state)), source)

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch of one row or more. A bad batch is refused, and loses nothing."""
        source = self._training(X)
        if "n_samples_seen_" not in self.__dict__:
            return self._adopt(self._step(source.call, _pcakit.stream_extend, None), source)
        self._check_columns(source)
        return self._move_to(self._step(source.call, _pcakit.stream_extend, self))

    def merge(self, other: "IncrementalPCA") -> Self:
        """Add the rows that `other` has seen, and return this stream. `other` is left as it is.

        Its rows count as the newer ones, and it must have the same `halflife`.
        """
        self._check_parameters()
        if not isinstance(other, IncrementalPCA):
            raise TypeError(f"Only an IncrementalPCA can be merged, not {type(other).__name__}.")
        if other.halflife != self.halflife:
            raise ValueError(
                f"The streams differ in their half-life: halflife={self.halflife} and "
                f"{other.halflife}."
            )
        if "n_samples_seen_" not in vars(other):
            return self
        state = self._step(errors.call, _pcakit.stream_merge, self, other)
        if "n_samples_seen_" not in self.__dict__:
            names = {k: v for k, v in vars(other).items() if k in ("feature_names_in_", "_labels")}
            return self._adopt(state | names)
        named = (s for s in (self, other) if s._labels or hasattr(s, "feature_names_in_"))
        both = [stream._feature_labels() for stream in named]
        if both[1:] and both[0] != both[1]:
            raise ValueError(
                f"The streams' feature names differ: [{labels.listing(both[0])}] "
                f"and [{labels.listing(both[1])}]."
            )
        return self._move_to(state)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(
            self.__dict__.get("n_samples_seen_", 0) >= max(2, self.__dict__.get("_count") or 0)
        )

    def _check_rows(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This IncrementalPCA instance is not fitted yet: it has seen "
                f"{self.__dict__.get('n_samples_seen_', 0)} rows, and needs max(2, n_components)."
            )

    def _check_fitted(self) -> None:
        """Also decomposes the stream. Results that a user has assigned meanwhile stay."""
        if "_deviations" not in self.__dict__:
            self._check_rows()
            own = self.__dict__
            assigned = {name: own[name] for name in _RESULTS if name in own}
            state = self._decomposed(SimpleNamespace(**own)) | assigned
            # It goes in last, since other threads take it to mean that all results are there.
            state["_deviations"] = state.pop("_deviations")
            own.update(state)

    @property
    def var_(self) -> Any:
        self._check_rows()
        return _pcakit.stream_variances(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _RESULTS:
                self._check_fitted()
            # This raises again what brought us here, such as a property's NotFittedError.
            return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return [*{*super().__dir__(), *(_RESULTS if self.__sklearn_is_fitted__() else ())}]
