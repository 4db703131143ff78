"""Factor analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.estimator import Transformer
from ._base.latent import Latent, review_links
from ._base.parameters import (
    BOOL,
    NONE,
    ROTATION,
    SEED,
    Rule,
    Seed,
    check,
    integer,
    number,
    one_of,
    seed_of,
)
from ._base.summary import Spectrum, Summary
from ._data import Source, arrays, given_covariance, labels
from ._data.arrays import Array
from ._files.fields import Count, Flag, Matrix, Number, Vector
from ._runtime.warnings import warn, warn_out_of_range, warn_rotation_stopped, warn_unconverged


def _freedom(columns: int, count: int) -> int:
    """How many more numbers a covariance has than the model."""
    return ((columns - count) ** 2 - columns - count) // 2


class FactorSummary(Summary):
    """Adds the χ² test that the factors suffice. Where there is none, its figures are NaN."""

    def __init__(self, model: "FactorAnalysis") -> None:
        from scipy import stats

        spectrum, pattern = model._spectrum(), np.asarray(model.loadings_).T
        (count, columns), rows = pattern.shape, getattr(model, "n_samples_", None)
        title = (
            f"FactorAnalysis of {f'{rows:,} rows by ' if rows else ''}{columns:,} columns: "
            f"{count} factors, rotation {model.rotation}"
        )
        super().__init__(title, model._feature_labels(columns), pattern, spectrum, model._prefix)
        self.dof, self.statistic, self.p_value = _freedom(columns, count), np.nan, np.nan
        if self.dof <= 0:
            self._footer = f"No test of fit: the model has {self.dof} degrees of freedom."
        elif rows is None:
            self._footer = "No test of fit: it needs n_samples."
        elif model._discrepancy is None:
            self._footer = (
                "No test of fit: it needs complete data whose covariance is not singular."
            )
        else:
            # With Bartlett's correction, as in R's factanal.
            self.statistic = (rows - 1 - (2 * columns + 5) / 6 - 2 * count / 3) * model._discrepancy
            self.p_value = float(stats.chi2.sf(self.statistic, self.dof))
            self._footer = (
                f"Test that {count} factors suffice: χ² = {self.statistic:.2f} on {self.dof} "
                f"degrees of freedom, p = {self.p_value:.3g}"
            )


class FactorAnalysis(Transformer, Latent):
    """Factor analysis, ``x = mean + W f + noise``, with a noise variance for each column.

    It goes to the maximum of the likelihood, which does not depend on the columns' units. NaN, null
    and masked cells are missing cells, in every method.

    Parameters
    ----------
    n_components : int or None
        The number of factors. None is ``min(n_samples, n_features)``.
    rotation : {"varimax", "quartimax", "promax", "oblimin"} or None
        It changes the loadings and the scores, and never the distribution.
    normalize : bool
        Let every column count equally in the rotation (Kaiser).
    max_iter : int
        The most steps from each start.
    noise_variance_init : array of shape (n_features,), optional
        One more start, beside that of R's ``factanal`` and random ones.
    random_state : int, RandomState, Generator or None
        That of the random starts. None is a fixed seed.
    tol, copy, svd_method, iterated_power
        Accepted for scikit-learn's sake; they change nothing.

    Attributes
    ----------
    loadings_ : array of shape (n_features, n_components)
        In standardised units. Oblique ones are the pattern.
    uniquenesses_, communalities_ : array of shape (n_features,)
        The shares of each column's variance that are noise, and that the factors explain.
    factor_correlation_ : array of shape (n_components, n_components)
    components_ : array of shape (n_components, n_features)
        The loadings in the input's units.
    mean_, noise_variance_ : array of shape (n_features,)
    loglike_ : array of shape (n_iter_,)
        The log-likelihood after each step, summed over rows.
    converged_ : bool
        False at `max_iter`, in a Heywood case, or if the rotation did not converge.
    n_iter_, n_samples_

    Notes
    -----
    With too few factors for the data the likelihood has many maxima, and another `random_state`
    may find a higher one. Methods read `mean_`, `components_`, `noise_variance_` and
    `factor_correlation_`.

    Examples
    --------
    >>> C = [[1, 0.72, 0.63], [0.72, 1, 0.56], [0.63, 0.56, 1]]
    >>> FactorAnalysis.from_covariance(C, 1).loadings_.T.round(4)
    array([[0.9, 0.8, 0.7]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(0) | NONE,
        "tol": number(0),
        "copy": BOOL,
        "max_iter": integer(1),
        "noise_variance_init": NONE | Rule("an array", lambda v: len(np.shape(v)) == 1),
        "svd_method": one_of("lapack", "randomized"),
        "iterated_power": integer(0),
        "rotation": ROTATION | NONE,
        "random_state": SEED,
        "normalize": BOOL,
    }
    _optional = frozenset({"n_samples_"})
    _prefix = "F"

    mean_: Vector
    components_: Matrix
    noise_variance_: Vector
    loadings_: Matrix
    uniquenesses_: Vector
    communalities_: Vector
    factor_correlation_: Matrix
    loglike_: Vector
    n_iter_: Count
    n_samples_: Count
    converged_: Flag
    _mean: Vector
    _mean_low: Vector
    _noise_deviations: Vector
    _single: Flag
    #: Minus twice the log of the likelihood ratio to the best of all Gaussians, per row, or None.
    _discrepancy: Number

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tol: float = 0.01,
        copy: bool = True,
        max_iter: int = 1000,
        noise_variance_init: Any = None,
        svd_method: str = "randomized",
        iterated_power: int = 3,
        rotation: str | None = None,
        random_state: Seed = 0,
        normalize: bool = True,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.copy = copy
        self.max_iter = max_iter
        self.noise_variance_init = noise_variance_init
        self.svd_method = svd_method
        self.iterated_power = iterated_power
        self.rotation = rotation
        self.random_state = random_state
        self.normalize = normalize

    def _maximise(self, source: Source, function: Any, *arguments: Any) -> dict[str, Any]:
        count, start = self.n_components, self.noise_variance_init
        count = min(source.shape) if count is None else count
        if start is not None:
            name = "noise_variance_init"
            start = arrays.vector(labels.aligned(start, source.labels, name), name)
        seed = seed_of(self.random_state)
        options = count, self.rotation, self.normalize, self.max_iter, start, seed
        state, notes = source.call(function, *arguments, options)
        self._review(source, count, notes)
        if not notes["in_range"]:
            warn_out_of_range(state["components_"].dtype, "noise_variance_")
        return dict(state)

    def _review(self, source: Source, count: int, notes: dict[str, Any]) -> None:
        if (freedom := _freedom(source.columns, count)) < 0:
            most = next(k for k in range(count, -1, -1) if _freedom(source.columns, k) >= 0)
            warn(
                f"{count} factors are too many for {source.columns} columns: the model has "
                f"{freedom} degrees of freedom, so its loadings are not determined. Use at most "
                f"{most}."
            )
        if heywood := notes["heywood"]:
            warn_unconverged(
                f"A Heywood case: the columns [{labels.named(heywood, source.given)}] have a "
                "uniqueness of 0.005 or less, so the factors reproduce them almost exactly. Use "
                "fewer factors or more rows, or drop columns that repeat others."
            )
        elif not notes["settled"]:
            warn_unconverged(
                f"FactorAnalysis did not converge in max_iter={self.max_iter} steps; raise it."
            )
        if not notes["rotation_settled"]:
            warn_rotation_stopped(str(self.rotation))
        review_links(source.given, count, notes["unlinked"])

    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the observed cells of `X`."""
        source = self._training(X)
        state = self._maximise(source, _pcakit.factor_fit)
        return self._adopt(state | {"n_samples_": source.shape[0]}, source)

    @classmethod
    def from_covariance(
        cls,
        C: Any,
        n_components: int | None = None,
        *,
        n_samples: int | None = None,
        mean: Any = None,
        **parameters: Any,
    ) -> Self:
        """The fitted model of data with the covariance or correlation `C`, whose divisor is n - 1.

        The labels of `C` are kept, and align `mean`, which is zero by default. Without `n_samples`
        there is no test of fit, and `loglike_` is that of one row. Other `parameters`, such as
        `rotation`, are those of the class.
        """
        model = cls(n_components, **parameters)
        model._check_parameters()
        check("from_covariance", "n_samples", n_samples, NONE | integer(2))
        source, mean = given_covariance(C, mean)
        state = model._maximise(source, _pcakit.factor_from_covariance, mean, n_samples)
        return model._adopt(state | ({"n_samples_": n_samples} if n_samples else {}), source)

    def transform(self, X: Any) -> Any:
        """The regression scores: the mean of the factors, given each row's observed cells."""
        return self._map(X, _pcakit.factor_transform)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed entries, in the input's units."""
        densities: Array = self._map(X, _pcakit.factor_log_density)
        return densities

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`; lower is better."""
        return float(self._accept(X).call(_pcakit.factor_bic, self))

    def get_covariance(self) -> Array:
        """The model's covariance, in the input's units."""
        return self._square(_pcakit.factor_matrix, False)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return self._square(_pcakit.factor_matrix, True)

    def _spectrum(self) -> Spectrum:
        deviations, shares = self._derive(_pcakit.factor_spectrum)
        return Spectrum(deviations, shares, [bool(share == 0) for share in shares])

    def summary(self) -> FactorSummary:
        """Each factor's share of the standardised variance, and the χ² test of fit.

        The result has the test's `statistic`, `dof` and `p_value`.
        """
        return FactorSummary(self)
