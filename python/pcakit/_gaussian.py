"""The multivariate Gaussian."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import DensityMixin

from . import _pcakit
from ._base.estimator import Estimator, mean_of
from ._base.parameters import (
    BOOL,
    NONE,
    Integer,
    Real,
    Rule,
    Seed,
    check,
    generator_of,
    integer,
    number,
    one_of,
)
from ._data import Source, arrays, labels, source_of
from ._data.arrays import Array
from ._runtime.warnings import review_distances, review_robust_rows


class Gaussian(DensityMixin, Estimator):  # type: ignore[misc]
    """A multivariate Gaussian: density, distances, samples, marginals and conditionals.

    Without a `ridge`, no result depends on the columns' units. A singular covariance is an error
    that names its columns.

    Parameters
    ----------
    ddof : float
        The divisor of the covariance is ``n - ddof``.
    shrinkage : float in [0, 1], "ledoit_wolf" or None
        Multiply the correlations by ``1 - shrinkage``, and keep the variances. A constant column
        gets the variance `shrinkage`.
    ridge : float
        Add this to the covariance's diagonal, in the data's units. It suits features that share a
        unit, such as embeddings, and unlike the other options it depends on that unit.
    robust : bool
        Fit the majority of the rows, by the reweighted minimum covariance determinant (MCD). With
        20 rows per column, the fit resists up to 40% of distant outliers. It needs at least 2 rows
        per column, and loads all rows into memory.
    support_fraction : float in [0.5, 1] or None
        The fraction of rows that a robust fit trusts. The fit resists outliers as long as they are
        fewer than ``1 - support_fraction`` of the rows. None trusts half of the rows, and takes in
        more where tied values need it, as in rating scales, counts and columns with many zeros.

    Attributes
    ----------
    mean_ : array of shape (n_features,)
    covariance_, precision_ : array of shape (n_features, n_features)
    shrinkage_ : float
        The shrinkage that was used.
    support_ : bool array of shape (n_samples,)
        The rows that a robust fit kept, whose mean is `mean_`.

    Notes
    -----
    Methods read `mean_`, and a factor of the covariance. `covariance_` and `precision_` are fresh
    copies that are formed from it, and assigning to either replaces the factor.

    Examples
    --------
    >>> joint = Gaussian.from_parameters([0, 0], [[1, 0.5], [0.5, 1]])
    >>> given = joint.condition([0], [2.0])
    >>> given.mean_.round(12), given.covariance_.round(12)
    (array([1.]), array([[0.75]]))
    """

    _core = _pcakit.GAUSSIAN
    _shift_invariant = True
    _rules: ClassVar[dict[str, Rule]] = {
        "ddof": number(0),
        "shrinkage": NONE | number(0, 1) | one_of("ledoit_wolf"),
        "ridge": number(0),
        "robust": BOOL,
        "support_fraction": NONE | number(0.5, 1),
    }

    mean_: Array
    shrinkage_: float
    support_: Array

    def __init__(
        self,
        *,
        ddof: Real = 1,
        shrinkage: Real | Literal["ledoit_wolf"] | None = None,
        ridge: Real = 0.0,
        robust: bool = False,
        support_fraction: Real | None = None,
    ) -> None:
        self.ddof = ddof
        self.shrinkage = shrinkage
        self.ridge = ridge
        self.robust = robust
        self.support_fraction = support_fraction

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the mean and covariance of `X`."""
        source = self._training(X)
        options: _pcakit.GaussianOptions = {
            "ddof": self.ddof,
            "shrinkage": self.shrinkage,
            "ridge": self.ridge,
            "robust": self.robust,
            "support_fraction": self.support_fraction,
        }
        state, _ = self._solve(_pcakit.GAUSSIAN, source, options)
        if self.robust:
            review_robust_rows(*source.shape)
        return self._adopt(state, source)

    @classmethod
    def from_parameters(cls, mean: Any, covariance: Any, *, allow_singular: bool = False) -> Self:
        """The Gaussian with this mean and this covariance.

        The covariance must be positive definite, unless `allow_singular`. A singular one can be
        sampled, and has marginals, but no density. A Series as `mean` is matched by label.
        """
        check("from_parameters", "allow_singular", allow_singular, BOOL)
        source = Source(covariance, arrays.matrix(covariance, "covariance"))
        source.labels = arrays.labels_of(covariance)
        centre = arrays.vector(labels.aligned(mean, source.labels, "mean"), "mean")
        single = arrays.result_type([centre.dtype, source.core.dtype]) == np.float32
        return cls()._adopt(
            source.call(_pcakit.gaussian_from, centre, single, allow_singular), source
        )

    def _about_zero(self, matrix: Any) -> "Gaussian":
        """The Gaussian with this covariance, which is about to be assigned."""
        self._check_fitted()
        if self._labels or hasattr(self, "feature_names_in_"):
            labels.check_same_columns(self._feature_labels(), matrix)
        return Gaussian.from_parameters(np.zeros(len(matrix)), matrix)

    @property
    def covariance_(self) -> Array:
        return self._square(_pcakit.model_covariance, False)

    @covariance_.setter
    def covariance_(self, matrix: Any) -> None:
        factored = vars(self._about_zero(matrix))
        self.__dict__.update(
            {name: factored[name] for name in ("_scale", "_root", "_inverse_root")}
        )

    @property
    def precision_(self) -> Array:
        return self._square(_pcakit.model_covariance, True)

    @precision_.setter
    def precision_(self, matrix: Any) -> None:
        self.covariance_ = self._about_zero(matrix).precision_

    def mahalanobis(self, X: Any, squared: bool = False) -> Any:
        """The Mahalanobis distance of each row from the mean, in standard deviations."""
        check("mahalanobis", "squared", squared, BOOL)
        return review_distances(self._map(X, _pcakit.gaussian_distances, squared))

    def score_samples(self, X: Any) -> Any:
        """The log density of each row."""
        return self._map(X, _pcakit.log_density)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return mean_of(self.score_samples(X))

    def sample(self, n: Integer = 1, random_state: Seed = None) -> Array:
        """Draw `n` random rows. Without a `random_state` every call differs."""
        self._check_fitted()
        check("sample", "n", n, integer(0))
        white = generator_of(random_state).standard_normal((n, self.n_features_in_))
        rows: Array = source_of(white).map(_pcakit.gaussian_sample, self)
        return rows

    def _positions(self, indices: Any) -> list[int]:
        self._check_fitted()
        chosen, count = np.atleast_1d(indices), self.n_features_in_
        if chosen.dtype == bool and chosen.shape == (count,):
            chosen = np.flatnonzero(chosen)
        names = {name: j for j, name in enumerate(getattr(self, "feature_names_in_", ()))}
        positions: list[Any] = [
            names.get(i, i) if isinstance(i, str) else i for i in chosen.tolist()
        ]
        for i in positions:
            if type(i) is not int or not -count <= i < count:
                raise ValueError(
                    f"The index {i!r} is out of range: it is not one of the {count} columns."
                )
        return [i % count for i in positions]

    def _part(self, chosen: list[int], values: list[float] | None, kept: list[int]) -> Self:
        state = self._derive(_pcakit.gaussian_part, chosen, values)
        state["_labels"] = self._labels and [self._labels[j] for j in kept]
        if hasattr(self, "feature_names_in_"):
            state["feature_names_in_"] = self.feature_names_in_[kept]
        return type(self)(**self.get_params())._adopt(state)

    def marginal(self, indices: Any) -> Self:
        """The Gaussian of some columns, given by position or name, in the order given."""
        chosen = self._positions(indices)
        return self._part(chosen, None, chosen)

    def condition(self, indices: Any, values: Any) -> Self:
        """The Gaussian of the other columns, when those at `indices` have `values`.

        Indices are positions or names, and a Series of values is matched by label.
        """
        chosen = self._positions(indices)
        if self._labels or hasattr(self, "feature_names_in_"):
            names = self._feature_labels()
            values = labels.aligned(values, [names[j] for j in chosen], "values")
        given = arrays.vector(np.atleast_1d(values), "values", len(chosen))
        return self._part(
            chosen, given.tolist(), sorted(set(range(self.n_features_in_)) - set(chosen))
        )
