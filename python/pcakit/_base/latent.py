"""What probabilistic PCA, its mixtures and factor analysis share. NaN is a missing cell."""

from collections.abc import Callable
from typing import Any

from .. import _pcakit
from .._data import Source, labels
from .._data.arrays import Array
from .._files.fields import Count, Flag, Number, Vector
from .._runtime.progress import reported
from .._runtime.warnings import warn, warn_out_of_range, warn_unconverged
from .estimator import Estimator, mean_of
from .parameters import BOOL, SEED, Seed, check, generator_of, integer, number, seed_of

RULES = {
    "tol": number(0),
    "max_iter": integer(1),
    "random_state": SEED,
    "verbose": BOOL | integer(0),
}


def review_links(X: Any, count: int, unlinked: list[int]) -> None:
    if unlinked:
        warn(
            f"The columns [{labels.named(unlinked, X)}] are never seen together with enough of "
            f"the others: {count} components need {count} shared columns. Their covariances with "
            "the others, and imputations across them, are arbitrary. Fit them apart, add rows that "
            "have both, or use fewer components."
        )


class Latent(Estimator):
    """A distribution over rows that may have gaps."""

    def score_samples(self, X: Any) -> Any:
        """The log density of each row's observed cells, in the input's units."""
        return self._map(X, _pcakit.latent_log_density)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return mean_of(self.score_samples(X))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`; lower is better."""
        return float(self._accept(X).call(_pcakit.latent_bic, self))

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """`X` with each missing cell replaced by its mean, given the observed cells of its row.

        A data frame gives a data frame. With `return_std`, the conditional deviations follow, which
        are 0 for observed cells.
        """
        filled, spread = self._accept(X).call(_pcakit.latent_impute, self, bool(return_std))
        filled = labels.like(X, filled)
        return (filled, labels.like(X, spread)) if return_std else filled

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """Draw `n` rows. Without a `random_state` every call differs."""
        weights, latent, columns = self._derive(_pcakit.latent_shape)
        check("sample", "n", n, integer(0))
        generator = generator_of(random_state)
        clusters = generator.choice(len(weights), n, p=weights)
        noise, factors = (generator.standard_normal((n, width)) for width in (columns, latent))
        rows: Array = self._derive(_pcakit.latent_sample, clusters, noise, factors)
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class FittedByEm(Latent):
    tol: float
    max_iter: int
    random_state: Seed

    n_iter_: Count
    converged_: Flag
    log_likelihood_: Number
    log_likelihood_history_: Vector
    _single: Flag

    def _maximise(self, source: Source, function: Callable[..., Any], method: Any) -> Any:
        """The attributes of a fit, and its notes."""
        iteration = self.tol, self.max_iter, seed_of(self.random_state)
        state, notes = reported(self, source.call, function, method, iteration)
        if not notes["settled"]:
            warn_unconverged(
                f"EM did not converge in max_iter={self.max_iter} steps; raise max_iter or tol."
            )
        if not notes["in_range"]:
            warn_out_of_range(state["loadings_"].dtype, "noise_variance_")
        return state, notes
