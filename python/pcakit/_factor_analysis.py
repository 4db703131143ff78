"""Factor analysis."""

from typing import Any, ClassVar, Literal, Self

import numpy as np

from . import _pcakit
from ._base.capabilities import Monitored
from ._base.estimator import Transformer
from ._base.latent import Latent, review_links
from ._base.parameters import (
    BOOL,
    NONE,
    ROTATION,
    SEED,
    Integer,
    Real,
    Rotation,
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
from ._runtime.warnings import warn, warn_out_of_range, warn_rotation_stopped, warn_unconverged


def _freedom(columns: int, count: int) -> int:
    """How many more numbers a covariance has than the model."""
    return ((columns - count) ** 2 - columns - count) // 2


class FactorSummary(Summary):
    """A summary with the χ² test that the factors suffice, and two indices of fit.

    `statistic`, `dof` and `p_value` are those of the test. `rmsea` is the root mean square error of
    approximation, and `tli` the Tucker–Lewis index. Without a test, all but `dof` are NaN.
    """

    def __init__(self, model: "FactorAnalysis") -> None:
        from scipy import stats

        spectrum, pattern = model._spectrum(), np.asarray(model.loadings_).T
        (count, columns), rows = pattern.shape, getattr(model, "n_samples_", None)
        title = (
            f"FactorAnalysis of {f'{rows:,} rows by ' if rows else ''}{columns:,} columns: "
            f"{count} factors, rotation {model.rotation}"
        )
        super().__init__(title, model._feature_labels(columns), pattern, spectrum, model._prefix)
        self.dof, test = _freedom(columns, count), vars(model).get("_fit_test")
        self.statistic = self.p_value = self.rmsea = self.tli = np.nan
        if self.dof <= 0:
            self._footer = f"No test of fit: the model has {self.dof} degrees of freedom."
        elif rows is None:
            self._footer = "No test of fit: it needs n_samples."
        elif test is None:
            self._footer = (
                "No test of fit: the unrestricted covariance is singular, or the table has too "
                "many columns or missing values to estimate it."
            )
        else:
            self.statistic, dof, self.rmsea, self.tli = map(float, test)
            self.dof, self.p_value = int(dof), float(stats.chi2.sf(self.statistic, dof))
            self._footer = (
                f"Test that {count} factors suffice: χ² = {self.statistic:.2f} on {self.dof} "
                f"degrees of freedom, p = {self.p_value:.3g}. RMSEA = {self.rmsea:.3f}, "
                f"TLI = {self.tli:.3f}"
            )


class FactorAnalysis(Transformer, Latent, Monitored):
    """Factor analysis, ``x = mean + W f + noise``, with a noise variance for each column.

    The fit maximises the likelihood, and does not depend on the columns' units. NaN, null and
    masked entries are missing values, in every method.

    Parameters
    ----------
    n_components : int, "auto" or None
        The number of factors. "auto" takes the count of ``choose_n_components(X, "factors")``, and
        None is ``min(n_samples, n_features)``.
    rotation : {"varimax", "quartimax", "promax", "oblimin"} or None
        A rotation changes the loadings and the scores, but not the fitted distribution.
    normalize : bool
        Use Kaiser normalisation, so that every column counts equally in the rotation.
    max_iter : int
        The maximum number of iterations from each start.
    noise_variance_init : array of shape (n_features,), optional
        Noise variances to start from, in addition to the start of R's ``factanal`` and random ones.
    random_state : int, RandomState, Generator or None
        Seed for the random starts. None is a fixed seed.
    tol, copy, svd_method, iterated_power
        Accepted for compatibility with scikit-learn. These parameters change nothing.

    Attributes
    ----------
    loadings_ : array of shape (n_features, n_components)
        The loadings in standardised units. After an oblique rotation, the pattern matrix.
    structure_ : array of shape (n_features, n_components)
        The correlation of each column with each factor.
    uniquenesses_, communalities_ : array of shape (n_features,)
        The fractions of each column's variance that are noise, and that the factors explain.
    factor_correlation_ : array of shape (n_components, n_components)
    components_ : array of shape (n_components, n_features)
        The loadings in the input's units.
    mean_, noise_variance_ : array of shape (n_features,)
    loglike_ : array of shape (n_iter_,)
        The log-likelihood after each step, summed over rows.
    converged_ : bool
        False at `max_iter`, in a Heywood case, or if the rotation did not converge.
    n_components_, n_iter_, n_samples_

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

    _core = _pcakit.FACTOR_ANALYSIS
    _shift_invariant = True
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(0) | NONE | one_of("auto"),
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
    _prefix = "F"
    # scikit-learn's FactorAnalysis takes no weights, so a pipeline routes them only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    mean_: Array
    components_: Array
    noise_variance_: Array
    loadings_: Array
    uniquenesses_: Array
    communalities_: Array
    factor_correlation_: Array
    loglike_: Array
    n_iter_: int
    n_samples_: int
    converged_: bool

    def __init__(
        self,
        n_components: Integer | Literal["auto"] | None = None,
        *,
        tol: Real = 0.01,
        copy: bool = True,
        max_iter: Integer = 1000,
        noise_variance_init: Any = None,
        svd_method: Literal["lapack", "randomized"] = "randomized",
        iterated_power: Integer = 3,
        rotation: Rotation | None = None,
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

    def _options(self, source: Source) -> "_pcakit.FactorOptions":
        count, start = self.n_components, self.noise_variance_init
        if count is None:
            rows, weights = source.shape[0], source.weights
            if weights is not None and np.isfinite(weights).all() and (weights % 1 == 0).all():
                rows = max(int(weights.sum(dtype=float)), 1)
            count = min(rows, source.columns)
        if start is not None:
            name = "noise_variance_init"
            start = arrays.vector(labels.aligned(start, source.labels, name), name)
        return {
            "count": None if isinstance(count, str) else count,
            "rotation": self.rotation,
            "normalize": self.normalize,
            "most_steps": self.max_iter,
            "start": start,
            "seed": seed_of(self.random_state),
        }

    def _reviewed(
        self, source: Source, state: dict[str, Any], notes: "_pcakit.FactorNotes"
    ) -> Self:
        """Give the warnings that a fit calls for, and take it on."""
        count = len(state["components_"])
        if (freedom := _freedom(source.columns, count)) < 0:
            most = next(k for k in range(count, -1, -1) if _freedom(source.columns, k) >= 0)
            warn(
                f"{count} factors are too many for {source.columns} columns: the model has "
                f"{freedom} degrees of freedom, so its loadings are not determined. Use at most "
                f"{most}."
            )
        if heywood := notes["heywood"].tolist():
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
        review_links(source.given, count, notes["unlinked"].tolist())
        if not notes["in_range"]:
            warn_out_of_range(state["components_"].dtype, "noise_variance_")
        return self._adopt(state, source)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Maximise the likelihood of the observed entries. A weight of 2 counts a row twice."""
        source = self._training(X, sample_weight)
        found = self._solve(_pcakit.FACTOR_ANALYSIS, source, self._options(source))
        return self._reviewed(source, *found)

    @classmethod
    def from_covariance(
        cls,
        C: Any,
        n_components: Integer | Literal["auto"] | None = None,
        *,
        n_samples: Integer | None = None,
        mean: Any = None,
        **parameters: Any,
    ) -> Self:
        """Fit a model to a covariance or correlation matrix `C`, whose divisor is n - 1.

        The labels of `C` are kept, and `mean`, which is zero by default, is matched to them. Rows
        are scored in the units of `C`, so a model of correlations takes standardised rows.
        Without `n_samples` there is no test of fit, and `loglike_` is that of one row. Other
        `parameters`, such as `rotation`, are those of the class.
        """
        model = cls(n_components, **parameters)
        model._check_parameters()
        check("from_covariance", "n_samples", n_samples, NONE | integer(2))
        source, mean = given_covariance(C, mean)
        options = model._options(source)
        found = source.call(_pcakit.factor_from_covariance, mean, n_samples, options)
        return model._reviewed(source, *found)

    @property
    def n_components_(self) -> int:
        """The number of factors."""
        return len(self.components_)

    @property
    def structure_(self) -> Array:
        """The correlation of each column with each factor."""
        structure: Array = np.asarray(self.loadings_) @ np.asarray(self.factor_correlation_)
        return structure

    def transform(self, X: Any) -> Array:
        """The regression scores: the mean of the factors, given each row's observed entries."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct rows, in the input's units, from their factor scores `X`."""
        return self._rows(X)

    def get_covariance(self) -> Array:
        """The model's covariance, in the input's units."""
        return self._square(_pcakit.model_covariance, False)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return self._square(_pcakit.model_covariance, True)

    def _spectrum(self) -> Spectrum:
        variances = self._derive(_pcakit.factor_variances)
        deviations = np.sqrt(np.maximum(variances, 0))
        return Spectrum(deviations, variances / len(self.loadings_), (variances == 0).tolist())

    def summary(self) -> FactorSummary:
        """Each factor's explained variance ratio, in standardised units, and the test of fit.

        The result has the test's `statistic`, `dof` and `p_value`, and the `rmsea` and `tli`.
        """
        return FactorSummary(self)
