"""Kernel PCA."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from . import _pcakit
from ._base.capabilities import Monitored, Statistic
from ._base.estimator import Transformer
from ._base.parameters import (
    BOOL,
    CALLABLE,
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
    one_of,
    seed_of,
)
from ._base.summary import Spectrum
from ._data import Source, arrays, source_of
from ._data.arrays import Array
from ._data.kernels import kernel_values
from ._files.fields import Number, Table
from ._projection import Projection
from ._runtime.warnings import warn, warn_out_of_range, warn_search_stopped

Kernel: TypeAlias = Literal["linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"]
EigenSolver: TypeAlias = Literal["auto", "dense", "arpack", "randomized"]
_Result = TypeVar("_Result")


def _table(rows: Any) -> Any:
    """The array or the sparse matrix behind a `Source.core`, with every entry checked."""
    _pcakit.check_entries(rows)
    if not isinstance(rows, tuple):
        return _pcakit.load(rows)
    shape, by_columns, parts = rows
    kind = sparse.csc_array if by_columns else sparse.csr_array
    table = sparse.csr_array(kind(parts[::-1], shape, copy=True))
    table.sum_duplicates()
    return table


def _loaded(source: Source, rows: Any) -> Source:
    """The loaded `rows` of `source`, whose errors still name its columns."""
    loaded = source_of(rows)
    loaded.given = source.given
    return loaded


def _kernel_scores(rows: Any, model: "KernelPCA") -> Array:
    return model._with_basis(_pcakit.kernel_transform, rows)


def _review(notes: "_pcakit.KernelNotes", state: dict[str, Any]) -> None:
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


class KernelPCA(Transformer, Monitored):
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
        All four solvers are exact. "dense" rules out the Lanczos solver, and "arpack" with
        ``tol=0`` continues that solver until only rounding error is left.
    remove_zero_eig : bool
        Drop components whose eigenvalue is zero.
    copy_X : bool
        Keep a copy of the rows in `X_fit_`, not a reference.
    n_jobs : int or None
        The number of jobs for a callable kernel, or for sparse rows.
    verbose : bool
        Show the progress of a Nyström fit.
    max_iter, iterated_power
        Accepted for compatibility with scikit-learn. These parameters change nothing.

    Attributes
    ----------
    eigenvalues_ : array of shape (n_components,)
    eigenvectors_ : array of shape (n_samples, n_components)
    X_fit_ : array
        The training rows, or the landmarks.
    landmark_indices_ : array of shape (n_landmarks,) or None
    gamma_ : float
    dual_coef_, X_transformed_fit_ : array
        The map back to rows, which only a fit with `fit_inverse_transform` has.

    Notes
    -----
    An exact fit's `transform` reads `eigenvectors_` and `eigenvalues_`. A fit with landmarks has
    coefficients of its own. `inverse_transform` reads `dual_coef_` and `X_transformed_fit_`.
    """

    _core = _pcakit.KERNEL_PCA
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE,
        "kernel": literal(Kernel) | CALLABLE,
        "gamma": number(0) | NONE,
        "degree": number(0),
        "coef0": number(),
        "kernel_params": instance(dict) | NONE,
        "alpha": number(0),
        "fit_inverse_transform": BOOL,
        "eigen_solver": literal(EigenSolver),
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
    _prefix = "KPC"

    eigenvalues_: Array
    eigenvectors_: Array
    X_fit_: Table
    landmark_indices_: Array | None
    gamma_: Number
    dual_coef_: Array
    X_transformed_fit_: Array
    _roots: Array
    #: None where kernel values come from outside the core.
    _origin: Array | None

    def __init__(
        self,
        n_components: Integer | None = None,
        *,
        kernel: Kernel | Callable[..., float] = "linear",
        gamma: Real | None = None,
        degree: Real = 3,
        coef0: Real = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: Real = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: EigenSolver = "auto",
        tol: Real = 0,
        max_iter: Integer | None = None,
        iterated_power: Integer | Literal["auto"] = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_jobs: Integer | None = None,
        n_landmarks: Integer | None = None,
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

    def _kernel(self, gamma: Real, rows: Any = None, basis: Any = None) -> "_pcakit.KernelOptions":
        """The options that tell the core the kernel. With a `basis`, Python computes its values
        for `rows` and for the basis itself."""
        if self.kernel == "precomputed":
            return {"precomputed": True}
        constants = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        parameters = (self.kernel_params or {}) if callable(self.kernel) else constants

        def between(left: Any, right: Any) -> tuple[Array]:
            return (kernel_values(left, right, self.kernel, parameters | {"n_jobs": self.n_jobs}),)

        options: _pcakit.KernelOptions = (
            {"between": between}
            if callable(self.kernel)
            else {
                "kernel": self.kernel,
                "gamma": gamma,
                "degree": self.degree,
                "offset": self.coef0,
            }
        )
        if basis is not None:
            options["row_values"] = lambda start, end: between(rows[start:end], basis)
            # The whole kernel of the basis is symmetric, which halves the calls of a callable.
            options["basis_values"] = lambda start, end: between(
                None if end - start == basis.shape[0] else basis[start:end], basis
            )
        return options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose the centred kernel of `X`, which for "precomputed" is the kernel matrix."""
        source = self._training(X)
        if callable(self.kernel):
            source.call(_pcakit.check_entries)
        rows, (count, columns) = source.whole(), source.shape
        if self.kernel == "precomputed" and arrays.is_sparse(rows):
            rows = rows.toarray()
        gamma, chosen = 1 / columns if self.gamma is None else self.gamma, None
        if self.n_landmarks is not None and self.n_landmarks < count:
            generator = np.random.default_rng(seed_of(self.random_state))
            chosen = np.sort(generator.choice(count, int(self.n_landmarks), replace=False))
        basis = rows if chosen is None else rows[chosen]
        computed_here = arrays.is_sparse(rows) or callable(self.kernel)
        options: _pcakit.KernelOptions = {
            **self._kernel(gamma, rows, basis if computed_here else None),
            "count": self.n_components,
            "drop_null": self.remove_zero_eig,
            "landmark_indices": chosen,
            "inverse_ridge": self.alpha if self.fit_inverse_transform else None,
            "direct": self.eigen_solver == "dense",
            "to_rounding": bool(self.eigen_solver == "arpack" and self.tol == 0),
            "basis_is_kept": True,
        }
        state, notes = self._solve(_pcakit.KERNEL_PCA, _loaded(source, rows), options)
        _review(notes, state)
        basis = rows.copy() if chosen is None and self.copy_X else basis
        state.update(X_fit_=basis, landmark_indices_=chosen, gamma_=gamma, n_features_in_=columns)
        return self._adopt(state, source)

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Array:
        """`fit`, and return the scores of the same rows."""
        return _pcakit.kernel_training_scores(self.fit(X, **params))

    def _with_basis(self, function: Callable[..., _Result], rows: Any, *more: Any) -> _Result:
        """A function of the core on the `rows` of a `Source.core`, this model and its basis."""
        options = self._kernel(self.gamma_)
        if self._origin is None and self.kernel != "precomputed":
            options = self._kernel(self.gamma_, _table(rows), self.X_fit_)
        return function(rows, self, source_of(self.X_fit_).core, options, *more)

    def transform(self, X: Any) -> Array:
        """The scores of the rows of `X`. For "precomputed", pass their kernel with the training
        rows."""
        source = self._accept(X)
        if self._origin is None:
            source = _loaded(source, source.whole())
        scores: Array = source.map(_kernel_scores, self)
        return scores

    def _plain_scores(self, source: Source) -> Array:
        return np.asarray(source.map(_kernel_scores, self))

    def _spectrum(self) -> Spectrum:
        deviations, ratios = self._derive(_pcakit.kernel_spectrum)
        return Spectrum(deviations, ratios, (deviations == 0).tolist())

    def _statistic(self, rows: Any, which: Statistic) -> tuple[Array, bool]:
        return self._with_basis(_pcakit.kernel_statistic, rows, which)

    def _contributions(self, rows: Any, which: Statistic) -> tuple[Array, bool]:
        raise TypeError(
            "A KernelPCA has no contributions: its statistics lie in the kernel's feature space, "
            "and do not split among the columns."
        )

    def inverse_transform(self, X: Any) -> Array:
        """Approximate rows for the scores `X`: their pre-images under the learned map."""
        self._check_fitted()
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        rows: Array = self._restore(X, _pcakit.kernel_inverse_transform, self._kernel(self.gamma_))
        return rows

    def projection(self) -> Projection:
        """A frozen copy of `transform` for serving. Only a linear kernel has one."""
        self._check_fitted()
        options = self._kernel(self.gamma_)
        state, _ = source_of(self.X_fit_).call(_pcakit.kernel_projection, self, options)
        return Projection._of(self, state)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_ if self.landmark_indices_ is None else self._roots)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
