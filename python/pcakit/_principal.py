"""What a fitted set of principal axes can do, however it was fitted."""

import math
from typing import Any

import numpy as np

from . import _maps, _pcakit, _rows
from ._estimator import Transformer, mean_of
from ._input import Array
from ._summary import Summary
from ._warnings import warn, warn_out_of_range, warn_search_stopped

#: The fitted state that the core returns for a PCA.
SCHEMA = {
    "components_": "real[k,d]",
    "explained_variance_": "real[k]",
    "explained_variance_ratio_": "real[k]",
    "singular_values_": "real[k]",
    "mean_": "real[d]",
    "scale_": "real[d]",
    "noise_variance_": "number",
    "n_components_": "k",
    "n_samples_": "count",
    "rank_": "count",
    "solver_": "text",
    "_frame": "real[4,d]",
    "_weight": "number",
    "_deviations": "real[k]",
    "_noise_deviation": "number",
    "_null": "bool[k]",
}


def reviewed(found: tuple[dict[str, Any], bool, bool], whiten: bool) -> dict[str, Any]:
    """The state that the core returned, after any warnings that it calls for."""
    state, converged, in_range = found
    count, rank = state["n_components_"], state["rank_"]
    if not converged:
        warn_search_stopped()
    if not in_range:
        unharmed = " Singular values, axes, ratios and whitened scores are not affected."
        warn_out_of_range(state["mean_"].dtype, more=unharmed)
    if rank == 0 < count:
        warn("All rows are equal, to within rounding: the data has zero variance and rank 0.")
    elif whiten and rank < count:
        warn(
            f"The data has rank {rank}: {count - rank} of {count} components are null, "
            "and whitening maps them to zero."
        )
    return state


class Principal(Transformer):
    whiten: bool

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
    #: Centres on a mean in two float64 terms, and scales.
    _frame: Array
    #: The sum of the weights.
    _weight: float
    #: Roots of the variances, in float64; they stay in range where the variances do not.
    _deviations: Array
    _noise_deviation: float
    _null: Array

    @property
    def loadings_(self) -> Array:
        """Each axis times its standard deviation, of shape (n_features, n_components)."""
        self._check_fitted()
        return np.asarray(self.components_.T * self._deviations, self.components_.dtype)

    def _inverse_deviations(self) -> Array:
        return np.divide(1.0, self._deviations, out=np.zeros(len(self._null)), where=~self._null)

    def _scores(self, X: Any) -> Any:
        X, axes = self._accept(X), self.components_
        if self.whiten:
            axes = axes * self._inverse_deviations()[:, None]
        return _rows.project(X, self._frame, axes)

    def transform(self, X: Any) -> Any:
        """The scores of the rows of `X`, of shape (n_samples, n_components); lazy for Dask."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Any:
        """The rows, in the input's units, that have the scores `X`."""
        self._check_scores(X)
        axes = self.components_ / self._frame[3]
        if self.whiten:
            axes *= self._deviations[:, None]
        return _rows.restore(X, axes, self._frame[1])

    def _model_deviations(self, invertible: bool) -> tuple[Array, float]:
        """The deviations of the Gaussian model along the axes, and off them."""
        self._check_fitted()
        count, columns = self.components_.shape
        noise, single = self._noise_deviation, self.components_.dtype == np.float32
        if invertible:
            # Rounding reaches the noise from a column's part outside the axes. A constant column,
            # which has no part in them, is exact.
            inside = np.square(self.components_, dtype=float).sum(axis=0)
            outside = np.sqrt((1 - inside).clip(0) / max(columns - count, 1)) * (inside > 1e-28)
            offsets = math.hypot(*(self._frame[1] * outside * self._frame[3]))
            shares = _pcakit.null_shares(single, max(self._weight, self.n_samples_), columns)
            floor = (np.sqrt(shares) * (self._deviations.max(initial=0), offsets)).max()
            if self._null.any() or (count < columns and noise <= floor):
                raise ValueError(
                    f"The model's covariance is singular: the data has rank {self.rank_} in "
                    f"{columns} columns. Keep fewer components than that, "
                    "so that some noise remains."
                )
        return np.maximum(self._deviations, noise), noise

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic model, in the input's units."""
        along, noise = self._model_deviations(invertible=False)
        size = along.max(initial=noise) or 1.0
        matrix = _maps.flat_matrix(self.components_, (along / size) ** 2, (noise / size) ** 2)
        return _maps.rescaled(matrix, size / self._frame[3], self.components_.dtype)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`, which must not be singular."""
        along, noise = self._model_deviations(invertible=True)
        noisy = len(along) < self.n_features_in_
        size = noise if noisy else along[-1]
        matrix = _maps.flat_matrix(self.components_, (size / along) ** 2, float(noisy))
        return _maps.rescaled(matrix, self._frame[3] / size, self.components_.dtype)

    def score_samples(self, X: Any) -> Any:
        """The log density of each row under the probabilistic model."""
        X, (along, noise) = self._accept(X), self._model_deviations(invertible=True)
        return _rows.map_rows(
            X, _maps.flat_log_density(self._frame, self.components_, along, noise), None
        )

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return mean_of(self.score_samples(X))

    def summary(self) -> Summary:
        """A table of each component's deviation, share of the variance and leading variables."""
        self._check_fitted()
        return Summary(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def fitted_pca(model: Any) -> Principal:
    if not isinstance(model, Principal):
        raise TypeError(
            f"model must be a pcakit PCA or IncrementalPCA, "
            f"not {type(model).__module__}.{type(model).__name__}. From a Pipeline, pass that "
            "step. For data with gaps, fit a PCA to the result of PPCA.impute."
        )
    model._check_fitted()
    return model
