"""Probabilistic PCA."""

from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from . import _pcakit
from ._base.capabilities import PrincipalAxes, Statistic, has_missing
from ._base.estimator import Transformer
from ._base.latent import RULES, FittedByEm, review_links
from ._base.parameters import BOOL, NONE, Integer, Real, Rule, Seed, integer, literal, one_of
from ._base.summary import Spectrum, Summary
from ._data import Source
from ._data.arrays import Array
from ._data.labels import named
from ._runtime.warnings import warn, warn_unconverged

Solver: TypeAlias = Literal["auto", "closed_form", "em"]


def _review_support(X: Any, count: int, notes: "_pcakit.PpcaNotes") -> None:
    """Warn where the data cannot support the fit."""
    overfit, floored = notes["overfit"], notes["floored"].tolist()
    if overfit:
        warn(
            f"{count} components overfit: there are too few rows or observed entries for them, so "
            "noise_variance_ is far too low, and imputations are unreliable. Use fewer components, "
            "or n_components='auto'."
        )
    elif scarce := notes["scarce"].tolist():
        warn(
            f"The columns [{named(scarce, X)}] have too few observed entries for {count} "
            "components, which overfit them. Drop them, or use fewer components."
        )
    if floored:
        warn(
            f"{count} components leave no measurable noise, so the likelihood has no maximum and "
            "noise_variance_ is a floor. Use fewer components, or scale=True if units differ."
        )
    review_links(X, count, notes["unlinked"].tolist())
    if notes["unconfirmed"] and not (overfit or floored):
        warn_unconverged(
            "The likelihood has several local maxima, and only one of the starts reached this one, "
            "so a higher one may exist. Use fewer components, or compare another random_state."
        )


class PPCA(Transformer, FittedByEm, PrincipalAxes):
    """Probabilistic PCA, ``x = mean + W z + noise``, by maximum likelihood.

    NaN, null and masked entries are missing values, in every method. The fit integrates them out,
    and `impute` estimates them. A row with no observed value gets scores of 0, and a column with
    none is an error. Values that are missing in blocks or bands make the fit try several starts.
    A fit that the data cannot support gives a warning.

    Parameters
    ----------
    n_components : int, "auto" or None
        On complete data, "auto" chooses by Minka's evidence, and None keeps
        ``min(n_samples - 1, n_features) - 1``. With missing values both take the count of
        `choose_n_components`. A chosen count is at least 1, and is lowered if it would overfit.
    solver : {"auto", "closed_form", "em"}
        "auto" uses the closed form unless a value is missing.
    scale : bool
        Fit the standardised columns, as is needed when their units differ. `loadings_` and
        `noise_variance_` are then in standardised units. Other results keep the input's units.
    tol : float
        EM stops when the mean log-likelihood per row gains less than this.
    max_iter : int
        The maximum number of EM iterations from each start.
    random_state : int, RandomState, Generator or None
        Seed for the start of EM on complete data, and for the further starts that missing values
        may need. None is a fixed seed.
    verbose : bool
        Show progress.

    Attributes
    ----------
    mean_, scale_ : array of shape (n_features,)
    loadings_ : array of shape (n_features, n_components)
        The matrix W: each axis times ``sqrt(variance - noise_variance_)``.
    components_ : array of shape (n_components, n_features)
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The model's variance along each axis, and its ratio to the model's total variance.
    noise_variance_, log_likelihood_ : float
        The log-likelihood is summed over rows.
    log_likelihood_history_ : array of shape (n_iter_,)
    converged_ : bool
        False if EM reached `max_iter`, or `noise_variance_` reached its lower bound.
    n_components_, n_iter_

    Notes
    -----
    Methods read `mean_`, `scale_`, `loadings_` and `noise_variance_`. Tables of the fit also read
    `components_`.

    Examples
    --------
    >>> X = [[0, 0.1], [1, 0.9], [2, 2.1], [3, 2.9], [4, np.nan]]
    >>> PPCA(1).fit(X).impute(X)[-1].round(1)
    array([4. , 3.9])
    """

    _core = _pcakit.PPCA
    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "n_components": integer(0) | NONE | one_of("auto"),
        "solver": literal(Solver),
        "scale": BOOL,
    }

    mean_: Array
    scale_: Array
    loadings_: Array
    components_: Array
    noise_variance_: float
    n_components_: int

    def __init__(
        self,
        n_components: Integer | Literal["auto"] | None = None,
        *,
        solver: Solver = "auto",
        scale: bool = False,
        tol: Real = 1e-6,
        max_iter: Integer = 1000,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the observed entries of `X`."""
        source = self._training(X)
        options: _pcakit.PpcaOptions = {
            **self._iteration(),
            "count": "mle" if isinstance(self.n_components, str) else self.n_components,
            "solver": self.solver,
            "scale": self.scale,
        }
        state, notes = self._solve(_pcakit.PPCA, source, options)
        self._review_iteration(state, notes)
        _review_support(X, state["n_components_"], notes)
        return self._adopt(state, source)

    @property
    def _n_features_out(self) -> int:
        return int(np.shape(self.loadings_)[1])

    def _rounded(self, values: Array) -> Array:
        return values.astype(np.float32 if getattr(self, "_single", False) else float)

    @property
    def explained_variance_(self) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            return self._rounded(self._spectrum()[0] ** 2)

    @property
    def explained_variance_ratio_(self) -> Array:
        return self._rounded(self._spectrum()[1])

    def _spectrum(self) -> Spectrum:
        return Spectrum(*self._derive(_pcakit.ppca_spectrum))

    def _distance(self, rows: Any, which: Statistic) -> Array:
        return _pcakit.ppca_distances(rows, self, which)

    def _coordinates(self, source: Source) -> tuple[Array, Array]:
        axes = np.asarray(self.components_, float)
        found = np.asarray(source.map(_pcakit.ppca_coordinates, self, axes))
        return np.ascontiguousarray(found[:, :-1]), found[:, -1]

    def _plain_scores(self, source: Source) -> Array:
        return self._coordinates(source)[0]

    def _score_lengths_for(self, deviations: Array) -> Array:
        lengths: Any = getattr(self, "_score_lengths", None)
        if np.shape(lengths) != deviations.shape:
            return np.full(deviations.shape, np.nan)
        # Components that were reordered are known by the order of their variances.
        return np.asarray(lengths)[np.argsort(np.argsort(-deviations, kind="stable"))]

    def _equivalent_pca(self, source: Source) -> dict[str, Any] | None:
        return None if has_missing(source) else {"scale": self.scale}

    def summary(self) -> Summary:
        """A table of each component's standard deviation, explained variance and top variables."""
        spectrum, axes = self._spectrum(), np.asarray(self.components_)
        title = (
            f"PPCA of {axes.shape[1]:,} columns: {len(axes)} components, noise variance "
            f"{self.noise_variance_:.5g}, log-likelihood {self.log_likelihood_:.7g}"
        )
        return Summary(title, self._feature_labels(axes.shape[1]), axes, spectrum)

    def transform(self, X: Any) -> Array:
        """The scores, which are each row's posterior mean of `z`. An empty row gets 0."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct rows from their scores `z`, as ``mean + W z`` in the input's units."""
        return self._rows(X)

    def get_covariance(self) -> Array:
        """The model's covariance, ``W @ W.T + noise_variance_ * I``, in the input's units."""
        return self._square(_pcakit.model_covariance, False)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return self._square(_pcakit.model_covariance, True)
