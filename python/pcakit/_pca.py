"""Principal component analysis."""

import numbers
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from sklearn.exceptions import NotFittedError

from . import _pcakit
from ._base.capabilities import PrincipalAxes, Statistic
from ._base.estimator import Transformer, mean_of
from ._base.parameters import (
    BOOL,
    FRACTION,
    NONE,
    SEED,
    Integer,
    Real,
    Rule,
    Seed,
    check,
    integer,
    literal,
    number,
    one_of,
    seed_of,
)
from ._base.summary import Spectrum, Summary
from ._data import Source, arrays, given_covariance, labels
from ._data.arrays import Array
from ._runtime.warnings import warn, warn_out_of_range, warn_search_stopped

if TYPE_CHECKING:
    from ._pcakit import PcaOptions, RangeNotes

Components: TypeAlias = Real | Literal["mle"] | None
Solver: TypeAlias = Literal[
    "auto", "covariance_eigh", "gram", "full", "krylov", "arpack", "randomized"
]
Normalizer: TypeAlias = Literal["auto", "QR", "LU", "none"]
Missing: TypeAlias = Literal["error", "mean", "project"]

_FROM_SAMPLES = ("n_samples_", "singular_values_", "_total_weight", "_effective_rows")
_NAMED_SCALE = BOOL | one_of("pareto", "binomial")
_SCALE = _NAMED_SCALE | Rule("an array of divisors", lambda v: np.ndim(v) == 1)


def scaling_of(scale: Any, source: Source) -> Any:
    """The `scale` parameter as the core takes it. Divisors are checked, and matched by label."""
    if _NAMED_SCALE.allows(scale):
        return scale
    scale = arrays.numbers(labels.aligned(scale, source.labels, "scale"), "scale")
    if len(scale) != source.columns:
        raise ValueError(f"scale has {len(scale)} divisors for {source.columns} columns.")
    for j in np.flatnonzero(~(np.isfinite(scale) & (scale > 0)))[:1].tolist():
        raise ValueError(
            f"scale has {scale[j]} for column {labels.named([j], source.given)}; "
            "a divisor must be positive and finite."
        )
    return scale


def review_rank(rank: int, count: int, whiten: bool) -> None:
    if rank == 0 < count:
        warn("All rows are equal, to within rounding: the data has zero variance and rank 0.")
    elif whiten and rank < count:
        warn(
            f"The data has rank {rank}: {count - rank} of {count} components are null, "
            "and whitening maps them to zero."
        )


class Principal(Transformer, PrincipalAxes):
    """The methods that every fitted PCA has, however it was fitted."""

    _core: ClassVar["_pcakit.Core[Any, Any]"] = _pcakit.PCA
    whiten: bool
    missing: Missing = "error"
    missing_values: Real = np.nan
    _textbook_limits = True

    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    singular_values_: Array
    mean_: Array
    scale_: Array
    noise_variance_: float
    n_components_: int
    n_samples_: int
    rank_: int
    solver_: str

    def _reviewed(self, state: dict[str, Any], notes: "RangeNotes") -> dict[str, Any]:
        """The attributes that the core returned, after any warnings that its notes call for."""
        if not notes["converged"]:
            warn_search_stopped()
        if not notes["in_range"]:
            unharmed = " Singular values, components, ratios and whitened scores are not affected."
            warn_out_of_range(state["mean_"].dtype, more=unharmed)
        if state["rank_"] < state["n_components_"]:
            review_rank(state["rank_"], state["n_components_"], self.whiten)
        return state

    @property
    def loadings_(self) -> Array:
        """Each component times its standard deviation, of shape (n_features, n_components)."""
        loadings: Array = self._derive(_pcakit.pca_loadings)
        return loadings

    def transform(self, X: Any) -> Array:
        """The scores of the rows of `X`, of shape (n_samples, n_components); lazy for Dask."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct rows, in the input's units, from their scores `X`."""
        return self._rows(X)

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic model, in the input's units."""
        return self._square(_pcakit.model_covariance, False)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`, which must not be singular."""
        return self._square(_pcakit.model_covariance, True)

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row under the probabilistic PCA model."""
        densities: Array = self._map(X, _pcakit.log_density)
        return densities

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return mean_of(self.score_samples(X))

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn `PCA` with the same scores, for export and serving without pcakit.

        With `scale` or ``missing="mean"`` the result is a `Pipeline` that starts with a scaler or a
        `SimpleImputer`. That imputer treats only `missing_values` as missing. A whitened model of
        data that is too small or too large for scikit-learn's arithmetic gets a scaler too, and a
        null whitened component becomes zeros. ``missing="project"`` has no counterpart.
        """
        from ._base import exchange

        self._check_fitted()
        deviations, _, null = self._spectrum() if self.whiten else (None, None, [])
        return exchange.to_sklearn(self, deviations, null)

    def _options(self, source: Source) -> "PcaOptions":
        """The options that say how a fit centres, scales and fills the columns of `source`."""
        options: PcaOptions = {}
        # Reading the options that have their defaults would show in the time of a small fit.
        if (scale := getattr(self, "scale", False)) is not False:
            options["scale"] = scaling_of(scale, source)
        if not getattr(self, "center", True):
            options["center"] = False
        if self.missing != "error":
            options["missing"] = self.missing
        marker = float(self.missing_values)
        if marker == marker:
            options["marker"] = marker
        return options

    def _spectrum(self) -> Spectrum:
        return Spectrum(*self._derive(_pcakit.pca_spectrum))

    def _is_exact(self) -> bool:
        return vars(self).get("solver_") != "randomized"

    def _distance(self, rows: Any, which: Statistic) -> Array:
        return _pcakit.pca_distances(rows, self, which)

    def _plain_scores(self, source: Source) -> Array:
        plain = copy(self)
        plain.whiten = False
        return np.asarray(source.map(_pcakit.transform, plain))

    def _coordinates(self, source: Source) -> tuple[Array, Array]:
        outside = source.map(_pcakit.pca_residual_lengths, self)
        return self._plain_scores(source), np.asarray(outside)

    def _equivalent_pca(self, source: Source) -> dict[str, Any] | None:
        names = ("scale", "center", "missing", "missing_values")
        return None if self._robust else {n: v for n, v in self.get_params().items() if n in names}

    def summary(self) -> Summary:
        """A table of each component's standard deviation, explained variance and top variables."""
        spectrum, axes = self._spectrum(), np.asarray(self.components_)
        rows = f"{self.n_samples_:,} rows by " if hasattr(self, "n_samples_") else ""
        title = (
            f"{type(self).__name__} of {rows}{axes.shape[1]:,} columns: {len(axes)} components, "
            f"rank {spectrum.null.count(False)}, solver {getattr(self, 'solver_', 'unknown')}"
        )
        return Summary(title, self._feature_labels(axes.shape[1]), axes, spectrum)


class _FromSamples:
    """An attribute that a model lacks if it was made from a covariance alone."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        raise NotFittedError(f"{self.name} needs a fit, or else from_covariance needs n_samples.")


class PCA(Principal):
    """Principal component analysis, exact by default.

    `PCA` takes arrays, data frames, SciPy sparse matrices, Dask arrays, AnnData, and on-disk arrays
    such as HDF5 and zarr. It never writes to its input. Rows are samples.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        The number of components. A fraction keeps the fewest whose explained variance ratios sum
        to more than it, and "mle" uses Minka's estimate. None keeps ``min(n_samples, n_features)``.
    whiten : bool
        Divide each score by its standard deviation. A null component, whose variance cannot be told
        from rounding error, gives zero.
    svd_solver : {"auto", "covariance_eigh", "gram", "full", "krylov", "arpack", "randomized"}
        "auto" picks the cheapest exact solver. Only "randomized" is approximate.
    scale : bool, "pareto", "binomial" or array of shape (n_features,)
        True divides each column by its standard deviation (divisor n - 1), and "pareto" by the
        square root of that. "binomial" is for genotypes in [0, 2], and divides by
        ``sqrt(2p(1 - p))``, where p is half the column's mean. A column that varies only by
        rounding error counts as constant, and is divided by 1. An array gives the positive
        divisors themselves, and a Series of them is matched by label.
    missing : {"error", "mean", "project"}
        "error" refuses missing values, and "mean" imputes each column's observed mean. "project"
        fits as "mean" does, but scores a row with its missing values at their conditional means
        under the model's covariance. A column with no observed value is 0 in every component, and
        NaN in `mean_` and in reconstructions. For many missing values, use `PPCA`.
    missing_values : float
        A number, such as -1, that marks a missing value in addition to NaN. It is compared in the
        data's dtype. With 0, the unstored zeros of a sparse matrix are missing too.
    center : bool
        Subtract the mean. Without it, `scale` uses the root mean square.
    iterated_power, n_oversamples, random_state
        The number of power iterations, the number of extra vectors, and the seed of the
        "randomized" solver. ``random_state=None`` is a fixed seed.
    verbose : bool
        Show a progress bar for each pass over the data.
    tol : float
        With 0, the "arpack" solver iterates until only rounding error is left. With any other
        value it stops at the guaranteed accuracy.
    copy, power_iteration_normalizer
        Accepted for compatibility with scikit-learn. These parameters change nothing.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The principal axes, which are orthonormal. The largest entry of each is positive.
    explained_variance_ : array of shape (n_components,)
        The variance of each component's scores: an eigenvalue of the covariance matrix.
    explained_variance_ratio_ : array of shape (n_components,)
        Each explained variance as a fraction of the total variance.
    singular_values_ : array of shape (n_components,)
        The singular values of the centred and scaled data.
    loadings_ : array of shape (n_features, n_components)
        Each component times its standard deviation. With ``scale=True``, these are the
        correlations between the columns and the scores.
    mean_, scale_ : array of shape (n_features,)
        What was subtracted from each column, and what it was then divided by.
    noise_variance_ : float
        The discarded variance divided by ``n_features - n_components``, so that the model's total
        variance equals the data's.
    rank_ : int
        The number of components that are not null.
    solver_ : str
        The solver that ran.
    n_components_, n_samples_, n_features_in_, feature_names_in_

    Notes
    -----
    Methods read `components_`, `mean_`, `scale_` and `explained_variance_`; the likelihood and the
    covariance also read `noise_variance_`. Editing these attributes changes the results. Setting
    `components_` and `mean_` on a new `PCA` is enough for `transform`.

    Examples
    --------
    >>> pca = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_.round(12), pca.explained_variance_.round(12)
    (array([[0.6, 0.8]]), array([25.]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        # The brackets let a count pass at the first test, which shows in the time of a small fit.
        "n_components": integer(0) | (NONE | FRACTION | one_of("mle")),
        "copy": BOOL,
        "whiten": BOOL,
        "svd_solver": literal(Solver),
        "tol": number(0),
        "iterated_power": one_of("auto") | integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": literal(Normalizer),
        "random_state": SEED,
        "scale": _SCALE,
        "missing": literal(Missing),
        "missing_values": Rule("a number", lambda v: isinstance(v, numbers.Real)),
        "center": BOOL,
        "verbose": BOOL | integer(0),
    }
    n_components: Components
    svd_solver: Solver
    tol: Real
    iterated_power: Integer | Literal["auto"]
    n_oversamples: Integer
    random_state: Seed
    scale: Any
    center: bool

    if not TYPE_CHECKING:
        n_samples_, singular_values_ = _FromSamples(), _FromSamples()
    # scikit-learn's PCA takes no weights, so a pipeline routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def __init__(
        self,
        n_components: Components = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: Solver = "auto",
        tol: Real = 0.0,
        iterated_power: Integer | Literal["auto"] = "auto",
        n_oversamples: Integer = 10,
        power_iteration_normalizer: Normalizer = "auto",
        random_state: Seed = None,
        scale: Any = False,
        center: bool = True,
        verbose: bool = False,
        missing: Missing = "error",
        missing_values: Real = np.nan,
    ) -> None:
        # Assigning through `__setattr__` would take a tenth of a small fit.
        own = self.__dict__
        own["n_components"] = n_components
        own["copy"] = copy
        own["whiten"] = whiten
        own["svd_solver"] = svd_solver
        own["tol"] = tol
        own["iterated_power"] = iterated_power
        own["n_oversamples"] = n_oversamples
        own["power_iteration_normalizer"] = power_iteration_normalizer
        own["random_state"] = random_state
        own["scale"] = scale
        own["center"] = center
        own["verbose"] = verbose
        own["missing"] = missing
        own["missing_values"] = missing_values

    @property
    def _shift_invariant(self) -> bool:
        binomial = isinstance(self.scale, str) and self.scale == "binomial"
        return bool(self.center and not binomial and self.missing_values != self.missing_values)

    def _check_fitted(self) -> None:
        if "components_" not in self.__dict__ or "mean_" not in self.__dict__:
            super()._check_fitted()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the principal components of `X`; `y` is ignored.

        A weight of 2 counts a row twice. Small weights, such as those that sum to 1, act as NumPy's
        ``aweights``: variances have the divisor ``sum(w) - min(1, sum(w**2) / sum(w))``.
        """
        source = self._training(X, sample_weight)
        options = self._options(source)
        options["count"] = self.n_components
        if self.svd_solver != "auto":
            options |= self._solver_options(min(source.shape))
        state, notes = self._solve(_pcakit.PCA, source, options)
        if source.weights is not None and np.isinf(state["singular_values_"]).any():
            warn_out_of_range(state["mean_"].dtype, "A weighted singular value")
        return self._adopt(self._reviewed(state, notes), source)

    def _solver_options(self, most: int) -> "PcaOptions":
        """The options of a solver that is asked for by name, with scikit-learn's limits."""
        solver, count = self.svd_solver, self.n_components
        least = int(solver in ("arpack", "krylov", "randomized"))
        if solver == "randomized" and isinstance(count, str | float | np.floating):
            raise ValueError(
                f"n_components={count!r} cannot be a "
                f"{'string' if isinstance(count, str) else 'fraction'} with "
                "svd_solver='randomized'; it needs an exact solver."
            )
        if isinstance(count, int | np.integer) and not least <= count <= most:
            raise ValueError(
                f"n_components={count} must be between {least} and "
                f"min(n_samples, n_features)={most} with svd_solver={solver!r}"
            )
        return {
            "count": max(most - 1, 1) if count is None and solver == "arpack" else count,
            "solver": solver,
            "to_rounding": bool(solver == "arpack" and self.tol == 0),
            "oversamples": self.n_oversamples,
            "iterations": None if isinstance(self.iterated_power, str) else self.iterated_power,
            "seed": seed_of(self.random_state) if solver == "randomized" else 0,
        }

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `transform` the same rows."""
        return self.fit(X, y, sample_weight)._scores(X)

    @classmethod
    def from_covariance(
        cls,
        C: Any,
        n_components: Components = None,
        *,
        n_samples: Integer | None = None,
        mean: Any = None,
        scale: Any = False,
    ) -> Self:
        """Fit a model to a covariance or correlation matrix `C`, whose divisor is n - 1.

        The labels of `C` are kept, and `mean`, which is zero by default, is matched to them.
        Without `n_samples` the model has no `singular_values_`, and "mle" is refused.

        A matrix that rounding or pairwise deletion made slightly indefinite gives its positive
        part. It is refused only where a negative eigenvalue rivals one that is kept.
        """
        model = cls(n_components, scale=scale)
        model._check_parameters()
        check("from_covariance", "n_samples", n_samples, NONE | integer(2))
        source, mean = given_covariance(C, mean)
        options = model._options(source)
        options["count"] = n_components
        state = model._reviewed(*source.call(_pcakit.pca_from_covariance, mean, n_samples, options))
        lacking = _FROM_SAMPLES if n_samples is None else ()
        return model._adopt({k: v for k, v in state.items() if k not in lacking}, source)

    def truncate(self, k: Integer) -> Self:
        """A new model with only the first `k` components, equal to a fit with that many."""
        check("truncate", "k", k, integer(0))
        own, found = vars(self), self._derive(_pcakit.pca_truncated, k)[0]
        model = type(self).__new__(type(self))
        model.__dict__ = {n: found[n] if n in found else deepcopy(own[n]) for n in own}
        model.n_components = k
        return model

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """Convert scikit-learn's fitted `PCA`, or a `Pipeline` of a scaler and a `PCA`.

        The scores keep their signs. The scaler may be a standard, robust, min-max or max-abs one.
        """
        from ._base import exchange

        parameters, state = exchange.from_sklearn(model)
        return cls(**parameters)._adopt(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags
