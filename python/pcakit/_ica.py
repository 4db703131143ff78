"""Independent component analysis."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from . import _columns, _input, _pcakit, _progress, _rows
from ._estimator import Transformer
from ._input import Array
from ._parameters import (
    BOOL,
    CALLABLE,
    NONE,
    SEED,
    Rule,
    Seed,
    instance,
    integer,
    number,
    one_of,
    seed_of,
)
from ._warnings import warn, warn_unconverged


class FastICA(Transformer):
    """Separates independent, non-Gaussian sources, with scikit-learn's arguments.

    Sources are ordered by the falling norm of their column of `mixing_`, whose largest entry is
    positive, so the seed decides neither order nor sign. Data of lower rank is reduced to it.
    The rank is judged on standardised channels, so their units do not matter.

    Parameters
    ----------
    n_components : int or None
    algorithm : {"parallel", "deflation"}
    whiten : {"unit-variance", "arbitrary-variance"} or False
        False takes the data as white already.
    fun : {"logcosh", "exp", "cube"} or callable
        A callable takes sources and `fun_args`, and returns its value and the mean of its
        derivative along the last axis.
    fun_args : dict or None
        For "logcosh", ``alpha`` in [1, 2].
    max_iter : int
    tol : float
        The largest ``1 - |cos|`` between an unmixing vector and its update.
    w_init : array of shape (n_components, n_components) or None
    random_state : int, RandomState, Generator or None
        The start, without `w_init`. None is a fixed seed.
    verbose : bool
        Show progress.
    whiten_solver
        Accepted for scikit-learn's sake; whitening is always exact.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        From centred rows to sources.
    mixing_ : array of shape (n_features, n_components)
    mean_, whitening_ : array
        Unless `whiten` is False.
    n_iter_ : int
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE,
        "algorithm": one_of("parallel", "deflation"),
        "whiten": one_of("unit-variance", "arbitrary-variance")
        | Rule("False", lambda v: BOOL.allows(v) and not v),
        "fun": one_of("logcosh", "exp", "cube") | CALLABLE,
        "fun_args": instance(dict) | NONE,
        "max_iter": integer(1),
        "tol": number(0),
        "w_init": NONE
        | Rule("an array", lambda v: hasattr(v, "__len__") and not isinstance(v, str | dict)),
        "whiten_solver": one_of("eigh", "svd"),
        "random_state": SEED,
        "verbose": BOOL | integer(0),
    }
    _schema: ClassVar[dict[str, str]] = {
        "components_": "real[k,d]",
        "mixing_": "real[d,k]",
        "mean_": "real[d]!",
        "whitening_": "real[k,d]!",
        "n_iter_": "count",
        "_frame": "real[4,d]",
    }

    mixing_: Array
    mean_: Array
    whitening_: Array
    n_iter_: int
    _frame: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: str | Callable[..., tuple[Array, Array]] = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
        whiten_solver: str = "svd",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state
        self.verbose = verbose

    def _contrast(self) -> Any:
        function, arguments = self.fun, self.fun_args or {}
        alpha = arguments.get("alpha", 1.0)
        if isinstance(function, str):
            if not number(1, 2).allows(alpha):
                raise ValueError(f"alpha must be in [1,2], but fun_args gives {alpha!r}.")
            return function, alpha

        def contrast(sources: Array) -> tuple[Array, Array]:
            values, slopes = function(
                sources[0] if self.algorithm == "deflation" else sources, **arguments
            )
            means = np.asarray(slopes, float).reshape(len(sources), -1).mean(axis=1)
            return np.asarray(values, float).reshape(sources.shape), means

        return contrast

    def _count(self, rows: Array) -> int:
        if not self.whiten:
            if self.n_components is not None:
                warn("Ignoring n_components with whiten=False.")
            return int(rows.shape[1])
        most = int(min(rows.shape))
        if self.n_components is not None and self.n_components > most:
            warn(f"n_components is too large: it will be set to {most}")
        return min(self.n_components or most, most)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the unmixing matrix of `X`."""
        self._check_parameters()
        rows = _input.matrix(X)
        if len(rows) < 2:
            raise ValueError(f"Found {len(rows)} sample(s), while a minimum of 2 is required.")
        count, start = self._count(rows), None
        if self.w_init is not None:
            start = _input.numbers(self.w_init, "w_init")
            if start.shape != (count, count) or not np.isfinite(start).all():
                raise ValueError(
                    f"w_init has invalid shape or values: "
                    f"it must be finite, of shape {(count, count)}."
                )
        method = (count, bool(self.whiten), self.algorithm == "deflation")
        iteration = (self.tol, self.max_iter, seed_of(self.random_state))
        found = _progress.fit(
            self, X, _pcakit.ica_fit, rows, method, self._contrast(), iteration, start
        )
        rank = len(found["components"])
        if rank < count:
            warn(f"The data has rank {rank}, so {rank} sources are found, not {count}.")
        if found["doubtful"]:
            warn(
                f"{found['doubtful']} of the sources are as weak as float32 rounding, and far "
                "below the others. If the data was ever held in single precision, they are not "
                f"real: set n_components={rank - found['doubtful']}."
            )
        if not found["converged"]:
            warn_unconverged(
                "FastICA did not converge. Consider increasing tolerance or the maximum number "
                f"of iterations (tol={self.tol}, max_iter={self.max_iter})."
            )
        root = np.sqrt(len(rows))
        spread = 1 / root if self.whiten == "arbitrary-variance" else 1.0
        arrays = {
            "components_": found["components"] * spread,
            "mixing_": found["mixing"].T / spread,
        }
        if self.whiten:
            arrays |= {"mean_": found["frame"][1], "whitening_": found["whitening"] / root}
        state = {
            "n_iter_": found["steps"],
            "_frame": found["frame"],
            "n_features_in_": rows.shape[1],
        }
        dtype = _input.result_type([rows.dtype])
        return self._adopt(state | {name: array.astype(dtype) for name, array in arrays.items()}, X)

    def transform(self, X: Any, copy: bool = True) -> Any:
        """The sources of the rows of `X`, which is never written to."""
        X = self._accept(X)
        return _columns.call(X, _pcakit.project, _input.matrix(X), self._frame, self.components_)

    def inverse_transform(self, X: Any, copy: bool = True) -> Any:
        """Mix the sources `X`."""
        self._check_scores(X)
        return _rows.restore(X, self.mixing_.T, self._frame[1])
