"""The multivariate Gaussian."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin

from . import _columns, _input, _maps, _pcakit
from ._estimator import Estimator, mean_of
from ._functions import distances_from, squared_distances
from ._input import Array
from ._parameters import NONE, Rule, Seed, check, generator_of, integer, number, one_of


class Gaussian(DensityMixin, Estimator):  # type: ignore[misc]
    """A multivariate Gaussian: density, distances, samples, marginals and conditionals.

    No result depends on the columns' units. A singular covariance is an error that names its
    columns.

    Parameters
    ----------
    ddof : float
        The divisor of the covariance is ``n - ddof``.
    shrinkage : float in [0, 1], "ledoit_wolf" or None
        Multiply the correlations by ``1 - shrinkage``, and keep the variances. A constant column
        gets the variance `shrinkage`.

    Attributes
    ----------
    mean_ : array of shape (n_features,)
    covariance_, precision_ : array of shape (n_features, n_features)
    shrinkage_ : float
        The share that was used.

    Examples
    --------
    >>> joint = Gaussian.from_parameters([0, 0], [[1, 0.5], [0.5, 1]])
    >>> given = joint.condition([0], [2.0])
    >>> given.mean_.round(12), given.covariance_.round(12)
    (array([1.]), array([[0.75]]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "ddof": number(0),
        "shrinkage": NONE | number(0, 1) | one_of("ledoit_wolf"),
    }
    _schema: ClassVar[dict[str, str]] = {
        "mean_": "real[d]",
        "shrinkage_": "number",
        "_frame": "real[4,d]",
        "_log_peak": "number",
        "_root": "real[d,d]",
        "_inverse": "real[d,d]",
    }

    mean_: Array
    shrinkage_: float
    _frame: Array
    _log_peak: float
    #: The upper triangular root of the framed covariance, and its inverse.
    _root: Array
    _inverse: Array

    def __init__(self, *, ddof: float = 1, shrinkage: float | str | None = None) -> None:
        self.ddof = ddof
        self.shrinkage = shrinkage

    def _take(self, state: dict[str, Any], dtype: Any, X: Any = None) -> Self:
        state["mean_"] = state["_frame"][1].astype(_input.result_type([dtype]))
        return self._adopt(state, X)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the mean and covariance of `X`."""
        self._check_parameters()
        rows, share = (
            _input.matrix(X),
            None if isinstance(self.shrinkage, str) else self.shrinkage or 0.0,
        )
        return self._take(
            _columns.call(X, _pcakit.gaussian_fit, rows, self.ddof, share), rows.dtype, X
        )

    @classmethod
    def from_parameters(cls, mean: Any, covariance: Any) -> Self:
        """The Gaussian with this mean and this positive definite covariance."""
        mean = _columns.aligned(mean, _input.labels_of(covariance), "mean")
        centre, matrix = _input.vector(mean, "mean"), _input.matrix(covariance, "covariance")
        state = _columns.call(covariance, _pcakit.gaussian_from, centre, matrix)
        return cls()._take(state, _input.result_type([centre.dtype, matrix.dtype]), covariance)

    def _square(self, root: Array, scale: Array) -> Array:
        return _maps.rescaled(_maps.product(root.T, root), scale, self.mean_.dtype)

    @property
    def covariance_(self) -> Array:
        self._check_fitted()
        return self._square(self._root, 1 / self._frame[3])

    @property
    def precision_(self) -> Array:
        self._check_fitted()
        return self._square(self._inverse.T, self._frame[3])

    def _squares(self, X: Any) -> tuple[Array, Array]:
        rows = _input.matrix(self._accept(X))
        return _columns.call(X, squared_distances, rows, self._frame, self._inverse), rows

    def mahalanobis(self, X: Any, squared: bool = False) -> Array:
        """The distance of each row from the mean, in deviations."""
        return distances_from(*self._squares(X), squared)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row."""
        squares, rows = self._squares(X)
        return np.asarray(self._log_peak - 0.5 * squares, _input.result_type([rows.dtype]))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return mean_of(self.score_samples(X))

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """Draw `n` rows. Without a `random_state` every call differs."""
        self._check_fitted()
        check("sample", "n", n, integer(0))
        white = generator_of(random_state).standard_normal((n, self.n_features_in_))
        rows = _maps.product(white, self._root / self._frame[3], self._frame[1])
        return rows.astype(self.mean_.dtype, copy=False)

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
        state = _pcakit.gaussian_part(self._frame, self._root, chosen, values)
        state["shrinkage_"] = self.shrinkage_
        state["_labels"] = self._labels and [self._labels[j] for j in kept]
        if hasattr(self, "feature_names_in_"):
            state["feature_names_in_"] = self.feature_names_in_[kept]
        return type(self)(**self.get_params())._take(state, self.mean_.dtype)

    def marginal(self, indices: Any) -> Self:
        """The Gaussian of some columns, given by position or name, in the order given."""
        chosen = self._positions(indices)
        return self._part(chosen, None, chosen)

    def condition(self, indices: Any, values: Any) -> Self:
        """The Gaussian of the other columns, when those at `indices` have `values`."""
        chosen = self._positions(indices)
        if self._labels or hasattr(self, "feature_names_in_"):
            labels = self._feature_labels()
            values = _columns.aligned(values, [labels[j] for j in chosen], "values")
        given = _input.vector(np.atleast_1d(values), "values", len(chosen))
        return self._part(
            chosen, given.tolist(), sorted(set(range(self.n_features_in_)) - set(chosen))
        )
