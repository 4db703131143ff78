"""What probabilistic PCA and its mixtures share. NaN is a missing cell in every method."""

import math
from typing import Any

import numpy as np

from . import _columns, _input, _maps, _pcakit
from ._estimator import Estimator, mean_of
from ._input import Array
from ._parameters import BOOL, SEED, Seed, check, generator_of, integer, number, seed_of
from ._warnings import check_range, warn_unconverged

RULES = {
    "tol": number(0),
    "max_iter": integer(1),
    "random_state": SEED,
    "verbose": BOOL | integer(0),
}
SCHEMA = {
    "n_iter_": "t",
    "converged_": "flag",
    "log_likelihood_": "number",
    "log_likelihood_history_": "real[t]",
    "_frame": "real[4,d]",
    "_weights": "real[m]",
    "_noises": "real[m]",
    "_means": "real[m,d]",
    "_loadings": "real[m,k,d]",
    "_single": "flag",
}


class Latent(Estimator):
    tol: float
    max_iter: int
    random_state: Seed

    n_iter_: int
    converged_: bool
    log_likelihood_: float
    log_likelihood_history_: Array
    #: The pieces live in this frame, where their variances are near 1.
    _frame: Array
    _weights: Array
    _noises: Array
    _means: Array
    _loadings: Array
    _single: bool

    def _iteration(self) -> tuple[float, int, int]:
        return self.tol, self.max_iter, seed_of(self.random_state)

    def _reviewed(self, state: dict[str, Any], rows: Array) -> dict[str, Any]:
        if not state.pop("settled"):
            warn_unconverged(
                f"EM did not converge in max_iter={self.max_iter} steps; raise max_iter or tol."
            )
        pieces, columns = state["_means"].shape
        state["_loadings"] = state["_loadings"].reshape(
            pieces, len(state["_loadings"]) // pieces, columns
        )
        state["_single"] = bool(rows.dtype == np.float32)
        return state

    def _infer(
        self, X: Any, latent: bool = False, filled: bool = False, spread: bool = False
    ) -> list[Array]:
        rows = _input.matrix(self._accept(X))
        loadings = self._loadings.reshape(-1, self.n_features_in_)
        state = (self._frame, self._weights, self._noises, self._means, loadings)
        scores, *others = _columns.call(
            X, _pcakit.latent_infer, rows, state, (latent, filled, spread)
        )
        return [scores.astype(others[0].dtype, copy=False), *others]

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, in the input's units."""
        return self._infer(X)[0][:, 0].copy()

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return mean_of(self.score_samples(X))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`; lower is better."""
        scores, (pieces, latent, columns) = self.score_samples(X), self._loadings.shape
        each = columns * (latent + 1) - latent * (latent - 1) // 2 + 2
        parameters = int(pieces * each - 1)
        return -2 * len(scores) * mean_of(scores) + parameters * math.log(len(scores))

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """`X` with each missing cell replaced by its mean, given the observed cells of its row.

        A data frame gives a data frame. With `return_std`, the conditional deviations follow, which
        are 0 for observed cells.
        """
        _, _, filled, spread = self._infer(X, filled=True, spread=bool(return_std))
        return (
            (_columns.like(X, filled), _columns.like(X, spread))
            if return_std
            else _columns.like(X, filled)
        )

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """Draw `n` rows. Without a `random_state` every call differs."""
        self._check_fitted()
        check("sample", "n", n, integer(0))
        generator, (pieces, latent, columns) = generator_of(random_state), self._loadings.shape
        chosen = generator.choice(pieces, n, p=self._weights / self._weights.sum())
        rows = generator.standard_normal((n, columns)) * np.sqrt(self._noises)[chosen, None]
        factors = generator.standard_normal((n, latent))
        for m in range(pieces):
            rows[chosen == m] += _maps.product(
                factors[chosen == m], self._loadings[m], self._means[m]
            )
        return np.asarray(rows / self._frame[3] + self._frame[1], "f" if self._single else "d")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def in_dtype(state: dict[str, Any], **values: Any) -> dict[str, Any]:
    """`state` with `values` added in the data's dtype."""
    dtype = np.float32 if state["_single"] else np.float64
    with np.errstate(over="ignore", under="ignore"):
        return state | {name: np.asarray(value, dtype)[()] for name, value in values.items()}


def variances_of(state: dict[str, Any], gain: float) -> Array:
    """The noise variances without the frame's `gain`."""
    with np.errstate(over="ignore", under="ignore"):
        variances: Array = state["_noises"] / gain / gain
    check_range(variances, "f" if state["_single"] else "d", "noise_variance_")
    return variances
