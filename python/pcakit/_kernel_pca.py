"""Kernel PCA."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from . import _columns, _input, _maps, _pcakit, _progress, _rows
from ._estimator import Transformer
from ._input import Array
from ._pairwise import kernel_values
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
from ._warnings import check_range, warn, warn_search_stopped

#: The most kernel values that are held at once while rows are transformed.
_BLOCK_CELLS = 1 << 22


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
    _schema: ClassVar[dict[str, str]] = {
        "eigenvalues_": "real[k]",
        "eigenvectors_": "real[n,k]",
        "X_fit_": "table[b,d]",
        "landmark_indices_": "int[b]?",
        "gamma_": "number",
        "dual_coef_": "real[b,d]!",
        "X_transformed_fit_": "real[b,k]!",
        "_restored_mean": "real[d]!",
        "_roots": "real[k]",
        "_coefficients": "real[b,k]?",
        "_offsets": "real[k]?",
        "_axes": "real[k,d]?",
        "_frame": "real[4,d]?",
    }
    _additions: ClassVar[tuple[dict[str, Any], ...]] = ({"_axes": None},)

    eigenvalues_: Array
    eigenvectors_: Array
    X_fit_: Any
    landmark_indices_: Array | None
    gamma_: float
    dual_coef_: Array
    X_transformed_fit_: Array
    _restored_mean: Array
    #: Those of the eigenvalues; they stay in range where the eigenvalues do not.
    _roots: Array
    #: Scores are ``kernel(X, X_fit_) @ _coefficients - _offsets``, unless there are `_axes`.
    _coefficients: Array
    _offsets: Array
    #: The principal axes, where a linear kernel was solved from the rows themselves.
    _axes: Array | None
    #: The origin of the core's kernels; None where kernel values come from outside the core.
    _frame: Array | None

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

    def _decompose(
        self, X: Any, rows: Any, chosen: Array | None, gamma: float
    ) -> tuple[dict[str, Any], bool, bool]:
        solver, (count, columns) = self.eigen_solver, rows.shape
        how = (solver == "dense", solver == "arpack" and self.tol == 0, rows.dtype == np.float32)
        options, basis = (self.n_components, *how), count if chosen is None else len(chosen)
        most = min(self.n_components or basis, basis)
        # The axes of very wide sparse rows could dwarf both the rows and their kernel matrix.
        if self.kernel == "linear" and (
            not _input.is_sparse(rows) or min(most, columns) * columns <= max(basis**2, 10**7)
        ):
            return _columns.call(X, _pcakit.kernel_fit_linear, _rows.source(rows)[0], (most, *how))
        given, foreign = (
            self.kernel == "precomputed",
            callable(self.kernel) or _input.is_sparse(rows),
        )
        if chosen is None:
            if foreign:
                _pcakit.kernel_ensure(rows.shape[0], self.n_components)
                rows = self._pairwise(None, rows, gamma)
            return _columns.call(
                X,
                _pcakit.kernel_fit,
                rows,
                None if given or foreign else self._constants(gamma),
                options,
            )
        values: tuple[Any, ...] = (self._constants(gamma), rows, rows[chosen])
        if given or foreign:

            def against(part: Any) -> Array:
                return np.asarray(
                    part[:, chosen] if given else self._pairwise(part, rows[chosen], gamma)
                )

            values = (
                rows.shape[0],
                against(rows[chosen]),
                lambda start, end: against(rows[start:end]),
            )
        return _progress.fit(self, X, _pcakit.kernel_fit_nystrom, values, options)

    def _read(self, X: Any) -> Any:
        if not _input.is_sparse(X):
            rows = _input.matrix(X)
            # The core would meet these cells late, or only some of them.
            if callable(self.kernel) or (self.kernel == "precomputed" and self.n_landmarks):
                _columns.call(X, _maps.check_cells, rows, rows.shape[1])
            return rows
        return (
            _rows.checked_sparse(X).toarray()
            if self.kernel == "precomputed"
            else _rows.checked_sparse(X)
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose the centred kernel of `X`, which for "precomputed" is the kernel matrix."""
        self._check_parameters()
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        rows = self._read(X)
        (count, columns), dtype = rows.shape, _input.result_type([rows.dtype])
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
        state, converged, indefinite = self._decompose(X, rows, chosen, gamma)
        if not converged:
            warn_search_stopped()
        if indefinite:
            warn(
                "The kernel is indefinite: it has negative eigenvalues, "
                "and only its positive part is kept."
            )
        rank = np.count_nonzero(state["_roots"])
        if rank == 0:
            warn("The centred kernel has no positive eigenvalue: it cannot tell the rows apart.")
        kept = rank if self.remove_zero_eig or self.n_components is None else len(state["_roots"])
        if 0 < rank < kept and state["_axes"] is None and not indefinite:
            warn(
                f"{kept - rank} of the eigenvalues are lost in the kernel's rounding, and are "
                f"given as 0. Either the kernel has rank {rank}, or it loses digits to an outlier, "
                "to rows far from the origin or to a tiny gamma."
            )
        check_range(state["eigenvalues_"][:rank], dtype, "An eigenvalue")
        for name in ("eigenvalues_", "eigenvectors_", "_roots", "_coefficients", "_offsets"):
            if state[name] is not None:
                with np.errstate(over="ignore", under="ignore"):
                    own = dtype if name.endswith("_") else "d"
                    state[name] = np.ascontiguousarray(state[name][..., :kept], own)
        if state["_axes"] is not None:
            state["_axes"] = state["_axes"][:kept].copy()
        basis = rows[chosen] if chosen is not None else rows.copy() if self.copy_X else rows
        state |= {
            "X_fit_": basis,
            "landmark_indices_": chosen,
            "gamma_": gamma,
            "n_features_in_": columns,
        }
        if self.fit_inverse_transform:
            scores = state["eigenvectors_"] * state["_roots"].astype(dtype)
            state |= self._pre_image(basis, scores if chosen is None else scores[chosen], gamma)
        return self._adopt(state, X)

    def _score_kernel(
        self, scores: Array, basis: Array, gamma: float, coefficients: Array | None
    ) -> Array:
        """The kernel between scores, times `coefficients` if there are any."""
        if callable(self.kernel):
            values = self._pairwise(scores, basis, gamma)
            return values if coefficients is None else _maps.product(values, coefficients)
        values = _pcakit.kernel_times(
            self._constants(gamma), _maps.plain_frame(basis.shape[1]), scores, basis, coefficients
        )
        if self.kernel == "rbf":
            # The core leaves out this kernel's constant term.
            values += 1 if coefficients is None else coefficients.sum(axis=0, dtype=float)
        return values

    def _pre_image(self, rows: Any, scores: Array, gamma: float) -> dict[str, Array]:
        _pcakit.kernel_ensure(len(scores), None)
        dense = rows.toarray() if _input.is_sparse(rows) else rows
        mean = dense.mean(axis=0, dtype=float)
        weights = _pcakit.kernel_pre_image(
            self._score_kernel(scores, scores, gamma, None), self.alpha, dense - mean
        )
        return {"dual_coef_": weights, "X_transformed_fit_": scores, "_restored_mean": mean}

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """`fit`, and return the scores of the same rows."""
        self.fit(X, **params)
        return self.eigenvectors_ * self._roots.astype(self.eigenvectors_.dtype)

    def _kernel_product(self, rows: Any) -> Array:
        if self.kernel == "precomputed":
            chosen = slice(None) if self.landmark_indices_ is None else self.landmark_indices_
            return _maps.product(rows[:, chosen].astype(float, copy=False), self._coefficients)
        if self._frame is None:
            height = max(_BLOCK_CELLS // self.X_fit_.shape[0], 1)
            blocks = (
                self._pairwise(rows[i : i + height], self.X_fit_, self.gamma_)
                for i in range(0, max(rows.shape[0], 1), height)
            )
            return np.vstack([_maps.product(block, self._coefficients) for block in blocks])
        kernel, frame = self._constants(self.gamma_), self._frame
        return np.asarray(
            _rows.map_rows(
                rows,
                lambda part: _pcakit.kernel_times(
                    kernel, frame, part, self.X_fit_, self._coefficients
                ),
                None,
            )
        )

    def transform(self, X: Any) -> Any:
        """The scores of the rows of `X`. For "precomputed", pass their kernel with the training
        rows."""
        rows = self._read(self._accept(X))
        if self._axes is not None and self._frame is not None:
            return _rows.project(rows, self._frame, self._axes)
        scores = _columns.call(X, self._kernel_product, rows) - self._offsets
        return scores.astype(_input.result_type([rows.dtype]), copy=False)

    def inverse_transform(self, X: Any) -> Array:
        """The learned pre-image of the scores `X`."""
        self._check_scores(X)
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        scores = _input.matrix(X)
        rows = self._score_kernel(scores, self.X_transformed_fit_, self.gamma_, self.dual_coef_)
        return np.asarray(rows + self._restored_mean, _input.result_type([scores.dtype]))

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
