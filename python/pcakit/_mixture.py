"""Mixtures of probabilistic PCA."""

from typing import Any, ClassVar, Self

from sklearn.base import DensityMixin

from . import _pcakit
from ._base.latent import RULES, FittedByEm
from ._base.parameters import Integer, Real, Rule, Seed, integer
from ._data.arrays import Array
from ._runtime.warnings import warn


class MixturePPCA(DensityMixin, FittedByEm):  # type: ignore[misc]
    """A mixture of `PPCA` models, for data that lies near several affine subspaces.

    NaN, null and masked entries are missing values, in every method.

    Parameters
    ----------
    n_mixtures : int
        The number of clusters.
    n_latent : int
        The dimension of each cluster's subspace.
    n_init : int
        The number of starts; the most likely result is kept.
    tol : float
        EM stops when the mean log-likelihood per row gains less than this.
    max_iter : int
        The maximum number of EM iterations from each start.
    random_state : int, RandomState, Generator or None
        Seed for the starts. None is a fixed seed.
    verbose : bool
        Show progress.

    Attributes
    ----------
    weights_, noise_variance_ : array of shape (n_mixtures,)
        Each cluster's mixing weight and noise variance. Clusters are ordered by decreasing weight.
    means_ : array of shape (n_mixtures, n_features)
    loadings_ : array of shape (n_mixtures, n_features, n_latent)
    log_likelihood_, log_likelihood_history_, n_iter_, converged_
        These describe the start that was kept. A fit with a collapsed cluster has not converged.

    Notes
    -----
    Methods read `weights_`, `means_`, `loadings_` and `noise_variance_`.
    """

    _core = _pcakit.MIXTURE_PPCA
    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "n_mixtures": integer(1),
        "n_latent": integer(0),
        "n_init": integer(1),
    }

    weights_: Array
    means_: Array
    loadings_: Array
    noise_variance_: Array

    def __init__(
        self,
        n_mixtures: Integer = 2,
        *,
        n_latent: Integer = 1,
        n_init: Integer = 5,
        tol: Real = 1e-4,
        max_iter: Integer = 500,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_mixtures = n_mixtures
        self.n_latent = n_latent
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the observed entries of `X`."""
        source = self._training(X)
        options: _pcakit.MixtureOptions = {
            **self._iteration(),
            "clusters": self.n_mixtures,
            "latent": self.n_latent,
            "starts": self.n_init,
        }
        state, notes = self._solve(_pcakit.MIXTURE_PPCA, source, options)
        self._review_iteration(state, notes)
        if floored := notes["floored"].tolist():
            held = [round(state["weights_"][i] * source.shape[0]) for i in floored]
            warn(
                f"The clusters {floored}, of {held} rows, have collapsed: they fit those exactly, "
                "so their noise_variance_ is a floor. Those rows may be outliers, fill values or "
                "copies; remove them, or use fewer clusters or a lower n_latent."
            )
        return self._adopt(state, source)

    # The mixin comes first, as scikit-learn requires, and its own `score` is an empty one.
    score = FittedByEm.score

    def predict_proba(self, X: Any) -> Array:
        """The probability of each cluster, for each row."""
        probabilities: Array = self._map(X, _pcakit.mixture_probabilities)
        return probabilities

    def predict(self, X: Any) -> Array:
        """The most probable cluster of each row."""
        clusters: Array = self.predict_proba(X).argmax(axis=1)
        return clusters

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `predict` the same rows."""
        return self.fit(X).predict(X)
