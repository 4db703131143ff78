"""The base classes of probabilistic PCA, its mixtures and factor analysis."""

from typing import Any, Literal, overload

from .. import _pcakit
from .._data import labels
from .._data.arrays import Array
from .._runtime.warnings import warn, warn_out_of_range, warn_unconverged
from .estimator import Estimator, mean_of
from .parameters import (
    BOOL,
    SEED,
    Integer,
    Real,
    Seed,
    check,
    generator_of,
    integer,
    number,
    seed_of,
)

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
    """A distribution of rows, whose `_core` has the trait `Latent`. NaN is a missing value."""

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed entries, in the input's units."""
        densities: Array = self._map(X, _pcakit.log_density)
        return densities

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return mean_of(self.score_samples(X))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`; lower is better."""
        return float(self._accept(X).call(_pcakit.bic, self))

    @overload
    def impute(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def impute(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    @overload
    def impute(self, X: Any, return_std: bool) -> Array | tuple[Array, Array]: ...

    def impute(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Impute each missing value of `X` by its mean, given the observed entries of its row.

        A data frame gives a data frame. With `return_std`, the result is a pair whose second item
        holds the conditional standard deviations, which are 0 for observed entries.
        """
        values, spread = self._accept(X).call(_pcakit.impute, self, bool(return_std))
        filled: Array = labels.like(X, values)
        return (filled, labels.like(X, spread)) if return_std else filled

    def sample(self, n: Integer = 1, random_state: Seed = None) -> Array:
        """Draw `n` random rows from the model. Without a `random_state` every call differs."""
        check("sample", "n", n, integer(0))
        rows: Array = self._derive(_pcakit.sample, n, generator_of(random_state))
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class FittedByEm(Latent):
    """A latent model whose fit is an iteration of EM."""

    tol: Real
    max_iter: Integer
    random_state: Seed

    n_iter_: int
    converged_: bool
    log_likelihood_: float
    log_likelihood_history_: Array

    def _iteration(self) -> "_pcakit.EmOptions":
        return {
            "tolerance": self.tol,
            "most_steps": self.max_iter,
            "seed": seed_of(self.random_state),
        }

    def _review_iteration(self, state: dict[str, Any], notes: "_pcakit.EmNotes") -> None:
        if not notes["settled"]:
            warn_unconverged(
                f"EM did not converge in max_iter={self.max_iter} steps; raise max_iter or tol."
            )
        if not notes["in_range"]:
            warn_out_of_range(state["loadings_"].dtype, "noise_variance_")
