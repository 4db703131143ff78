"""Kernel PCA."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import (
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
from ._data import Source, arrays, source_of
from ._data.arrays import Array
from ._data.kernels import kernel_values
from ._files.fields import Flag, Indices, Matrix, Number, Table, Vector
from ._runtime.progress import reported
from ._runtime.warnings import warn, warn_out_of_range, warn_search_stopped

#: A linear kernel's axes may always take this many cells.
_AXIS_CELLS = 10**7


def _review(notes: dict[str, Any], state: dict[str, Any]) -> None:
    rank, kept = notes["rank"], len(state["eigenvalues_"])
    if not notes["converged"]:
        warn_search_stopped()
    if notes["indefinite"]:
        warn(
            "The kernel is indefinite: it has negative eigenvalues, "
            "and only its positive part is kept."
        )
    if rank == 0:
        warn("The centred kernel has no positive eigenvalue: it cannot tell the rows apart.")
    elif rank < kept and state["_axes"] is None and not notes["indefinite"]:
        warn(
            f"{kept - rank} of the eigenvalues are lost in the kernel's rounding, and are "
            f"given as 0. Either the kernel has rank {rank}, or it loses digits to an outlier, "
            "to rows far from the origin or to a tiny gamma."
        )
    if not notes["in_range"]:
        warn_out_of_range(state["eigenvalues_"].dtype, "An eigenvalue")


class KernelPCA(Transformer):
    """PCA in the feature space of a kernel, with scikit-learn's arguments.

    Parameters
    ----------
    n_components : int or None
        None keeps every component with a positive eigenvalue.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"} or callable
        A callable takes two rows and `kernel_params`.
    gamma, degree, coef0 : float
        The kernel's constants. `gamma` is ``1 / n_features`` by default.
    n_landmarks : int or None
        Approximate the kernel through this many rows, drawn by `random_state` (Nyström). Memory
        then does not grow with the rows, and eigenvalues stay on the full kernel's scale.
    fit_inverse_transform : bool
        Learn the map back to rows, by kernel ridge regression with the penalty `alpha`.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}
        All four are exact. "dense" rules out a Krylov search in the kernel matrix, and "arpack"
        with ``tol=0`` takes one on to rounding.
    remove_zero_eig : bool
        Drop components whose eigenvalue is zero.
    copy_X : bool
        Keep a copy of the rows in `X_fit_`, not a reference.
    n_jobs : int or None
        For callable kernels and sparse rows only.
    verbose : bool
        Show the progress of a Nyström fit.
    max_iter, iterated_power
        Accepted for scikit-learn's sake; they change nothing.

    Attributes
    ----------
    eigenvalues_ : array of shape (n_components,)
    eigenvectors_ : array of shape (n_samples, n_components)
    X_fit_ : array
        The training rows, or the landmarks.
    landmark_indices_ : array of shape (n_landmarks,) or None
    gamma_ : float
    dual_coef_, X_transformed_fit_ : array
        With `fit_inverse_transform`.

    Notes
    -----
    An exact fit's `transform` reads `eigenvectors_` and `eigenvalues_`. One with landmarks has
    coefficients of its own. `inverse_transform` reads `dual_coef_` and `X_transformed_fit_`.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE,
        "kernel": one_of("linear", "poly", "rbf", "sigmoid", "cosine", "precomputed") | CALLABLE,
        "gamma": number(0) | NONE,
        "degree": number(0),
        "coef0": number(),
        "kernel_params": instance(dict) | NONE,
        "alpha": number(0),
        "fit_inverse_transform": BOOL,
        "eigen_solver": one_of("auto", "dense", "arpack", "randomized"),
        "tol": number(0),
        "max_iter": integer(1) | NONE,
        "iterated_power": integer(0) | one_of("auto"),
        "remove_zero_eig": BOOL,
        "random_state": SEED,
        "copy_X": BOOL,
        "n_jobs": NONE | integer(-(2**31)),
        "n_landmarks": NONE | integer(1),
        "verbose": BOOL | integer(0),
    }
    _optional = frozenset({"dual_coef_", "X_transformed_fit_", "_restored_mean"})
    _takes_sparse = True

    eigenvalues_: Vector
    eigenvectors_: Matrix
    X_fit_: Table
    landmark_indices_: Indices
    gamma_: Number
    dual_coef_: Matrix
    X_transformed_fit_: Matrix
    _restored_mean: Vector
    _single: Flag
    #: Of the fitted components: the eigenvalues' roots, and the eigenvectors' signatures.
    _roots: Vector
    _signatures: Vector
    #: Their scores are ``kernel(X, X_fit_) @ _coefficients - _offsets``, unless there are `_axes`.
    _coefficients: Matrix
    _offsets: Vector
    #: The principal axes, where a linear kernel was solved from the rows themselves.
    _axes: Matrix
    #: That of the core's kernels, in two terms; None where kernel values come from outside it.
    _origin: Vector
    _origin_low: Vector

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        n_landmarks: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.n_landmarks = n_landmarks
        self.verbose = verbose

    def _constants(self, gamma: float) -> tuple[Any, float, float, float]:
        return self.kernel, gamma, self.degree, self.coef0

    def _pairwise(self, rows: Any, basis: Any, gamma: float) -> Array:
        own = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        parameters = (self.kernel_params or {}) if callable(self.kernel) else own
        return kernel_values(rows, basis, self.kernel, parameters | {"n_jobs": self.n_jobs})

    def _values(self, rows: Any, basis: Any, gamma: float, chosen: Any, own: bool) -> Any:
        """The kernel between `rows` and `basis`, as the core takes it: one of its `own`, or a
        function of a range of rows."""
        if self.kernel == "precomputed":
            columns = slice(None) if chosen is None else chosen
            return lambda start, end: rows[start:end, columns]
        if own:
            return self._constants(gamma), basis
        return lambda start, end: self._pairwise(rows[start:end], basis, gamma)

    def _whole(self, source: Source) -> Any:
        rows = source.whole()
        if arrays.is_sparse(rows):
            return rows.toarray() if self.kernel == "precomputed" else rows
        if callable(self.kernel) or self.kernel == "precomputed":
            # The core would meet these cells late, or only some of them.
            source.call(_pcakit.check_entries)
        return rows

    def _decompose(self, source: Source, rows: Any, chosen: Array | None, gamma: float) -> Any:
        sparse, columns = arrays.is_sparse(rows), rows.shape[1]
        options = {
            "count": self.n_components,
            "direct": self.eigen_solver == "dense",
            "to_rounding": self.eigen_solver == "arpack" and self.tol == 0,
            "single": rows.dtype == np.float32,
            "keep_null": not self.remove_zero_eig and self.n_components is not None,
        }
        size = rows.shape[0] if chosen is None else len(chosen)
        most, call = min(self.n_components or size, size), Source(source.given, rows).call
        # The axes of very wide sparse rows could dwarf both the rows and their kernel matrix.
        small = min(most, columns) * columns <= max(size**2, _AXIS_CELLS)
        if self.kernel == "linear" and (small or not sparse):
            return source.call(_pcakit.kernel_fit_linear, options | {"count": most})
        own = not (sparse or callable(self.kernel) or self.kernel == "precomputed")
        if chosen is not None:
            basis = rows[chosen]
            values = self._values(rows, basis, gamma, chosen, own)
            if own:
                return reported(self, call, _pcakit.kernel_fit_landmarks, values, options)
            given = (self._values(basis, basis, gamma, chosen, own)(0, size), values)
            return reported(self, source.call, _pcakit.kernel_fit_given_landmarks, given, options)
        if own or self.kernel == "precomputed":
            return call(_pcakit.kernel_fit, self._constants(gamma) if own else None, options)
        _pcakit.kernel_ensure(size, self.n_components)
        return Source(None, self._pairwise(None, rows, gamma)).call(
            _pcakit.kernel_fit, None, options
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose the centred kernel of `X`, which for "precomputed" is the kernel matrix."""
        source = self._training(X)
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        rows, (count, columns) = self._whole(source), source.shape
        if count < 2:
            raise ValueError(f"Found {count} sample(s) (n_samples = {count}), and 2 are needed.")
        if self.kernel == "precomputed" and count != columns:
            raise ValueError(
                f"A precomputed kernel must be a square matrix, but is {count} by {columns}."
            )
        gamma, chosen = 1 / columns if self.gamma is None else self.gamma, None
        if self.n_landmarks is not None and self.n_landmarks < count:
            generator = np.random.default_rng(seed_of(self.random_state))
            chosen = np.sort(generator.choice(count, self.n_landmarks, replace=False))
        state, notes = self._decompose(source, rows, chosen, gamma)
        _review(notes, state)
        basis = rows[chosen] if chosen is not None else rows.copy() if self.copy_X else rows
        state.update(X_fit_=basis, landmark_indices_=chosen, gamma_=gamma, n_features_in_=columns)
        if self.fit_inverse_transform:
            vectors = state["eigenvectors_"] if chosen is None else state["eigenvectors_"][chosen]
            scores = _pcakit.kernel_training_scores(vectors, state["_roots"])
            values = self._values(scores, scores, gamma, None, not callable(self.kernel))
            weights, mean = source_of(basis).call(
                _pcakit.kernel_fit_inverse, scores, values, self.alpha
            )
            state.update(dual_coef_=weights, X_transformed_fit_=scores, _restored_mean=mean)
        return self._adopt(state, source)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """`fit`, and return the scores of the same rows."""
        self.fit(X, **params)
        return _pcakit.kernel_training_scores(self.eigenvectors_, self._roots)

    def _scores(self, core: Any, rows: Any) -> Any:
        """`rows` are those of `core` again, for a kernel that the core cannot compute."""
        chosen, training = self.landmark_indices_, None
        own = self._origin is not None and not arrays.is_sparse(self.X_fit_)
        how = (self.X_fit_, self.gamma_, chosen, own)
        if chosen is None:
            training = (source_of(self.X_fit_).core, self._values(self.X_fit_, *how))
        return _pcakit.kernel_transform(core, self, self._values(rows, *how), training)

    def transform(self, X: Any) -> Any:
        """The scores of the rows of `X`. For "precomputed", pass their kernel with the training
        rows."""
        source = self._accept(X)
        if self._origin is not None:
            return source.map(lambda core, model: model._scores(core, None), self)
        return source.call(self._scores, self._whole(source))

    def _pre_image(self, scores: Any) -> Any:
        basis = arrays.matrix(self.X_transformed_fit_, "X_transformed_fit_")
        rows = _pcakit.load(scores) if callable(self.kernel) else None
        values = self._values(rows, basis, self.gamma_, None, not callable(self.kernel))
        return _pcakit.kernel_inverse_transform(scores, self, values)

    def inverse_transform(self, X: Any) -> Any:
        """The learned pre-image of the scores `X`."""
        self._check_fitted()
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        return self._restore(X, lambda scores, model: model._pre_image(scores))

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_ if self.landmark_indices_ is None else self._roots)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
