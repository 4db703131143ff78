"""Independent component analysis."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import (
    BOOL,
    CALLABLE,
    FRACTION,
    NONE,
    SEED,
    Integer,
    Real,
    Rule,
    Seed,
    instance,
    integer,
    literal,
    number,
    seed_of,
)
from ._data import arrays
from ._data.arrays import Array
from ._runtime.warnings import warn, warn_unconverged

Algorithm: TypeAlias = Literal["parallel", "deflation"]
Variance: TypeAlias = Literal["unit-variance", "arbitrary-variance"]
Contrast: TypeAlias = Literal["logcosh", "exp", "cube"]
WhitenSolver: TypeAlias = Literal["eigh", "svd"]


class FastICA(Transformer):
    """Independent component analysis, which unmixes independent, non-Gaussian sources.

    The arguments are scikit-learn's. Sources are ordered by the decreasing norm of their column of
    `mixing_`, whose largest entry is positive, so the seed decides neither order nor sign. The
    number of sources is at most the rank of the standardised columns, whatever their units.

    Parameters
    ----------
    n_components : int, float or None
        The number of sources, or an explained variance ratio for the whitening step to exceed.
    algorithm : {"parallel", "deflation"}
    whiten : {"unit-variance", "arbitrary-variance"} or False
        False means that the data is already whitened.
    fun : {"logcosh", "exp", "cube"} or callable
        A callable takes sources and `fun_args`, and returns its value and the mean of its
        derivative along the last axis.
    fun_args : dict or None
        For "logcosh", ``alpha`` in [1, 2].
    max_iter : int
    tol : float
        The iteration stops when ``1 - |cos|`` between each vector and its update is below this.
    w_init : array of shape (n_components, n_components) or None
    random_state : int, RandomState, Generator or None
        Seed for the initial unmixing matrix, unless `w_init` gives it. None is a fixed seed.
    verbose : bool
        Show progress.
    whiten_solver
        Accepted for compatibility with scikit-learn. Whitening is always exact.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The unmixing matrix, which maps centred rows to sources.
    mixing_ : array of shape (n_features, n_components)
    mean_, whitening_ : array
        The mean and the whitening matrix. A fit with ``whiten=False`` has neither.
    n_iter_ : int

    Notes
    -----
    `transform` reads `components_` and `mean_`, and `inverse_transform` reads `mixing_` and
    `mean_`.
    """

    _core = _pcakit.FAST_ICA
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE | FRACTION,
        "algorithm": literal(Algorithm),
        "whiten": literal(Variance) | Rule("False", lambda v: BOOL.allows(v) and not v),
        "fun": literal(Contrast) | CALLABLE,
        "fun_args": instance(dict) | NONE,
        "max_iter": integer(1),
        "tol": number(0),
        "w_init": NONE
        | Rule("an array", lambda v: hasattr(v, "__len__") and not isinstance(v, str | dict)),
        "whiten_solver": literal(WhitenSolver),
        "random_state": SEED,
        "verbose": BOOL | integer(0),
    }

    components_: Array
    mixing_: Array
    mean_: Array
    whitening_: Array
    n_iter_: int

    def __init__(
        self,
        n_components: Real | None = None,
        *,
        algorithm: Algorithm = "parallel",
        whiten: Variance | Literal[False] = "unit-variance",
        fun: Contrast | Callable[..., tuple[Array, Array]] = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: Integer = 200,
        tol: Real = 1e-4,
        w_init: Any = None,
        whiten_solver: WhitenSolver = "svd",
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

    def _contrast(self) -> "_pcakit.IcaOptions":
        function, arguments = self.fun, self.fun_args or {}
        alpha = arguments.get("alpha", 1.0)
        if isinstance(function, str):
            if not number(1, 2).allows(alpha):
                raise ValueError(f"alpha must be in [1,2], but fun_args gives {alpha!r}.")
            return {"contrast": function, "alpha": alpha}

        def contrast(sources: Array) -> tuple[Array, Array]:
            values, slopes = function(
                sources[0] if self.algorithm == "deflation" else sources, **arguments
            )
            means = np.asarray(slopes, float).reshape(len(sources), -1).mean(axis=1)
            return np.asarray(values, float).reshape(sources.shape), means

        return {"custom": contrast}

    def _count(self, shape: tuple[int, int]) -> int | float:
        if not self.whiten:
            if self.n_components is not None:
                warn("Ignoring n_components with whiten=False.")
            return shape[1]
        if FRACTION.allows(self.n_components):
            return float(self.n_components or 0)
        most = min(shape)
        if self.n_components is not None and self.n_components > most:
            warn(f"n_components is too large: it will be set to {most}")
        return min(int(self.n_components or most), most)

    @property
    def _shift_invariant(self) -> bool:
        """Without whitening, the columns are not centred."""
        return bool(self.whiten)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the unmixing matrix of `X`."""
        source = self._training(X)
        if (rows := source.shape[0]) < 2:
            raise ValueError(f"Found {rows} sample(s), while a minimum of 2 is required.")
        count, start = self._count(source.shape), None
        if self.w_init is not None:
            start = arrays.numbers(self.w_init, "w_init")
            size = len(start) if isinstance(count, float) and start.ndim else count
            if start.shape != (size, size) or not np.isfinite(start).all():
                raise ValueError(
                    f"w_init has invalid shape or values: "
                    f"it must be finite, of shape {(size, size)}."
                )
        options: _pcakit.IcaOptions = {
            **self._contrast(),
            "count": count,
            "whitening": self.whiten or "none",
            "start": start,
            "deflation": self.algorithm == "deflation",
            "tolerance": self.tol,
            "most_steps": self.max_iter,
            "seed": seed_of(self.random_state),
        }
        state, notes = self._solve(_pcakit.FAST_ICA, source, options)
        rank = len(state["components_"])
        if rank < count:
            warn(f"The data has rank {rank}, so {rank} sources are found, not {count}.")
        if doubtful := notes["doubtful"]:
            warn(
                f"{doubtful} of the sources are as weak as float32 rounding, and far "
                "below the others. If the data was ever held in single precision, they are not "
                f"real: set n_components={rank - doubtful}."
            )
        if not notes["converged"]:
            warn_unconverged(
                "FastICA did not converge. Consider increasing tolerance or the maximum number "
                f"of iterations (tol={self.tol}, max_iter={self.max_iter})."
            )
        return self._adopt(state, source)

    def transform(self, X: Any, copy: bool = True) -> Array:
        """The sources of the rows of `X`, which is never written to."""
        return self._scores(X)

    def inverse_transform(self, X: Any, copy: bool = True) -> Array:
        """Reconstruct rows by mixing the sources `X`."""
        return self._rows(X)
