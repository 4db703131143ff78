"""Principal component analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit, _progress, _rows
from ._parameters import (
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
from ._principal import SCHEMA, Principal, reviewed
from ._warnings import warn_out_of_range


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
    _schema: ClassVar[dict[str, str]] = SCHEMA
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the axes of `X`. A weight of 2 counts a row twice; `y` is ignored."""
        self._check_parameters()
        table, weights = _rows.source(X, sample_weight)
        count, solver, randomized = count_of(self.n_components), self.svd_solver, None
        if solver != "auto":
            count = self._count_for_solver(
                count, min(table[0] if type(table) is tuple else table.shape)
            )
        if solver == "randomized":
            steps = None if isinstance(self.iterated_power, str) else self.iterated_power
            randomized = (self.n_oversamples, steps, seed_of(self.random_state))
        request, route = (
            (count, self.center, self.scale, solver == "arpack" and self.tol == 0),
            "krylov" if solver == "arpack" else solver,
        )
        found = _progress.fit(self, X, _pcakit.pca_fit, table, weights, request, route, randomized)
        if sample_weight is not None:
            _rows.review_weights(table, weights, 1)
            if np.isinf(found[0]["singular_values_"]).any():
                warn_out_of_range(found[0]["mean_"].dtype, "A weighted singular value")
        return self._adopt(reviewed(found, self.whiten), X)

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

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform` the same rows."""
        return self.fit(X, y, sample_weight)._scores(X)
