"""Principal component analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.estimator import Transformer, mean_of
from ._base.parameters import (
    BOOL,
    FRACTION,
    NONE,
    SEED,
    Rule,
    Seed,
    count_of,
    integer,
    number,
    one_of,
    seed_of,
)
from ._base.summary import Summary
from ._data import Source
from ._data.arrays import Array
from ._files.fields import Count, Flag, Flags, Matrix, Number, Text, Vector
from ._runtime.progress import reported
from ._runtime.warnings import warn, warn_out_of_range, warn_search_stopped


def review_rank(rank: int, count: int, whiten: bool) -> None:
    if rank == 0 < count:
        warn("All rows are equal, to within rounding: the data has zero variance and rank 0.")
    elif whiten and rank < count:
        warn(
            f"The data has rank {rank}: {count - rank} of {count} components are null, "
            "and whitening maps them to zero."
        )


class Principal(Transformer):
    """What fitted principal axes can do, however they were fitted."""

    whiten: bool
    _takes_sparse = True

    components_: Matrix
    explained_variance_: Vector
    explained_variance_ratio_: Vector
    singular_values_: Vector
    mean_: Vector
    scale_: Vector
    noise_variance_: Number
    n_components_: Count
    n_samples_: Count
    rank_: Count
    solver_: Text
    #: The mean in two float64 terms, and the roots of the variances, which stay in range.
    _mean: Vector
    _mean_low: Vector
    _deviations: Vector
    _noise_deviation: Number
    _total_deviation: Number
    _null: Flags
    _total_weight: Number
    _single: Flag

    def _reviewed(self, state: dict[str, Any], converged: bool, in_range: bool) -> dict[str, Any]:
        """The attributes that the core returned, after any warnings that they call for."""
        if not converged:
            warn_search_stopped()
        if not in_range:
            unharmed = " Singular values, axes, ratios and whitened scores are not affected."
            warn_out_of_range(state["mean_"].dtype, more=unharmed)
        review_rank(state["rank_"], state["n_components_"], self.whiten)
        return state

    @property
    def loadings_(self) -> Any:
        """Each axis times its standard deviation, of shape (n_features, n_components)."""
        return self._derive(_pcakit.pca_loadings)

    def transform(self, X: Any) -> Any:
        """The scores of the rows of `X`, of shape (n_samples, n_components); lazy for Dask."""
        return self._map(X, _pcakit.pca_transform)

    def inverse_transform(self, X: Any) -> Any:
        """The rows, in the input's units, that have the scores `X`."""
        return self._restore(X, _pcakit.pca_inverse_transform)

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic model, in the input's units."""
        return self._square(_pcakit.pca_covariance)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`, which must not be singular."""
        return self._square(_pcakit.pca_precision)

    def score_samples(self, X: Any) -> Any:
        """The log density of each row under the probabilistic model."""
        return self._map(X, _pcakit.pca_log_density)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return mean_of(self.score_samples(X))

    def _spectrum(self) -> tuple[Array, Array, list[bool]]:
        """Each component's deviation, its share of the variance, and whether it is null."""
        deviations, shares, null = self._derive(_pcakit.pca_spectrum)
        return deviations, shares, null

    def summary(self) -> Summary:
        """A table of each component's deviation, share of the variance and leading variables."""
        spectrum, axes = self._spectrum(), np.asarray(self.components_)
        rows = f"{self.n_samples_:,} rows by " if hasattr(self, "n_samples_") else ""
        title = (
            f"{type(self).__name__} of {rows}{axes.shape[1]:,} columns: {len(axes)} components, "
            f"rank {spectrum[2].count(False)}, solver {getattr(self, 'solver_', 'unknown')}"
        )
        return Summary(title, self._feature_labels(axes.shape[1]), axes, spectrum)


def fitted_pca(model: Any) -> Principal:
    if not isinstance(model, Principal):
        raise TypeError(
            f"model must be a pcakit PCA or IncrementalPCA, "
            f"not {type(model).__module__}.{type(model).__name__}. From a Pipeline, pass that "
            "step. For data with gaps, fit a PCA to the result of PPCA.impute."
        )
    model._check_fitted()
    return model


class PCA(Principal):
    """Principal component analysis, exact by default.

    Takes arrays, data frames, SciPy sparse matrices and Dask arrays, and never writes to them.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A count; a share of the variance to exceed; or "mle" for Minka's choice. None keeps
        ``min(n_samples, n_features)``.
    whiten : bool
        Divide each score by its deviation. Null components give zero.
    svd_solver : {"auto", "covariance_eigh", "gram", "full", "krylov", "arpack", "randomized"}
        "auto" picks the cheapest exact route. Only "randomized" is approximate.
    scale : bool
        Divide each column by its standard deviation (divisor n - 1). One that varies only by
        rounding counts as constant, and is divided by 1.
    center : bool
        Subtract the mean. Without it, `scale` uses the root mean square.
    iterated_power, n_oversamples, random_state
        The power iterations, spare vectors and seed of "randomized". None is a fixed seed.
    verbose : bool
        Show the progress of each pass.
    tol : float
        With 0, "arpack" goes on to rounding. Otherwise it stops at the promised accuracy.
    copy, power_iteration_normalizer
        Accepted for scikit-learn's sake; they change nothing.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Orthonormal axes, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : array
        One value per component.
    loadings_ : array of shape (n_features, n_components)
    mean_, scale_ : array of shape (n_features,)
    noise_variance_ : float
        The mean of the other ``min(n_samples, n_features) - n_components`` variances.
    rank_ : int
        How many of the components can be told from rounding.
    solver_ : str
        The route taken.
    n_components_, n_samples_, n_features_in_, feature_names_in_

    Notes
    -----
    Methods read `components_`, `mean_`, `scale_` and `explained_variance_`, and the density also
    `noise_variance_`. Edit those, and results follow. Setting the first two restores a model.

    Examples
    --------
    >>> pca = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_.round(12), pca.explained_variance_.round(12)
    (array([[0.6, 0.8]]), array([25.]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(0) | NONE | FRACTION | one_of("mle"),
        "copy": BOOL,
        "whiten": BOOL,
        "svd_solver": one_of(
            "auto", "covariance_eigh", "gram", "full", "krylov", "arpack", "randomized"
        ),
        "tol": number(0),
        "iterated_power": one_of("auto") | integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
        "random_state": SEED,
        "scale": BOOL,
        "center": BOOL,
        "verbose": BOOL | integer(0),
    }
    # scikit-learn's PCA takes no weights, so a pipeline routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        scale: bool = False,
        center: bool = True,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.scale = scale
        self.center = center
        self.verbose = verbose

    def _check_fitted(self) -> None:
        if "components_" not in self.__dict__ or "mean_" not in self.__dict__:
            super()._check_fitted()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the axes of `X`. A weight of 2 counts a row twice; `y` is ignored."""
        return self._fit(self._training(X, sample_weight))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform` the same rows."""
        source = self._training(X, sample_weight)
        return source.map(_pcakit.pca_transform, self._fit(source))

    def _fit(self, source: Source) -> Self:
        count, name, solver = count_of(self.n_components), self.svd_solver, None
        if name != "auto":
            count = self._count_for_solver(count, min(source.shape))
            steps = None if isinstance(self.iterated_power, str) else self.iterated_power
            seed = seed_of(self.random_state) if name == "randomized" else 0
            solver = (name, name == "arpack" and self.tol == 0, self.n_oversamples, steps, seed)
        request = (count, self.center, self.scale)
        found = reported(self, source.call, _pcakit.pca_fit, source.weights, request, solver)
        if source.weights is not None:
            source.review_weights(1)
            if np.isinf(found[0]["singular_values_"]).any():
                warn_out_of_range(found[0]["mean_"].dtype, "A weighted singular value")
        return self._adopt(self._reviewed(*found), source)

    def _count_for_solver(
        self, count: int | float | str | None, most: int
    ) -> int | float | str | None:
        solver = self.svd_solver
        least = int(solver in ("arpack", "krylov", "randomized"))
        if solver == "randomized" and isinstance(count, str | float):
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
        return max(most - 1, 1) if count is None and solver == "arpack" else count
