"""Mixtures of probabilistic PCA."""

from typing import Any, ClassVar, Self

from sklearn.base import DensityMixin

from . import _pcakit
from ._base.latent import RULES, FittedByEm
from ._base.parameters import Rule, Seed, integer
from ._files.fields import Matrix, Stack, Vector
from ._runtime.warnings import warn


class MixturePPCA(DensityMixin, FittedByEm):  # type: ignore[misc]
    """A mixture of `PPCA` models, for data that lies on several flat clusters.

    NaN, null and masked cells are missing cells, in every method.

    Parameters
    ----------
    n_mixtures : int
        The number of clusters.
    n_latent : int
        The dimension of each.
    n_init : int
        The number of starts; the most likely result is kept.
    tol : float
        EM stops when the mean log-likelihood per row gains less than this.
    max_iter : int
    random_state : int, RandomState, Generator or None
        None is a fixed seed.
    verbose : bool
        Show progress.

    Attributes
    ----------
    weights_, noise_variance_ : array of shape (n_mixtures,)
        Clusters are ordered by falling weight.
    means_ : array of shape (n_mixtures, n_features)
    loadings_ : array of shape (n_mixtures, n_features, n_latent)
    log_likelihood_, log_likelihood_history_, n_iter_, converged_
        Those of the start that was kept. It has not converged if a cluster has collapsed.

    Notes
    -----
    Methods read `weights_`, `means_`, `loadings_` and `noise_variance_`.
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "n_mixtures": integer(1),
        "n_latent": integer(0),
        "n_init": integer(1),
    }

    weights_: Vector
    means_: Matrix
    loadings_: Stack
    noise_variance_: Vector
    _means: Matrix
    _means_low: Matrix
    _noise_deviations: Vector

    def __init__(
        self,
        n_mixtures: int = 2,
        *,
        n_latent: int = 1,
        n_init: int = 5,
        tol: float = 1e-4,
        max_iter: int = 500,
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
        """Maximise the likelihood of the observed cells of `X`."""
        source, sizes = self._training(X), (self.n_mixtures, self.n_latent, self.n_init)
        state, notes = self._maximise(source, _pcakit.mixture_fit, sizes)
        if floored := notes["floored"]:
            held = [round(state["weights_"][i] * source.shape[0]) for i in floored]
            warn(
                f"The clusters {floored}, of {held} rows, have collapsed: they fit those exactly, "
                "so their noise_variance_ is a floor. Those rows may be outliers, fill values or "
                "copies; remove them, or use fewer clusters or a lower n_latent."
            )
        return self._adopt(state, source)

    # The mixin comes first, as scikit-learn requires, and its own `score` is an empty one.
    score = FittedByEm.score

    def predict_proba(self, X: Any) -> Any:
        """The probability of each cluster, for each row."""
        return self._map(X, _pcakit.mixture_probabilities)

    def predict(self, X: Any) -> Any:
        """The most probable cluster of each row."""
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `predict` the same rows."""
        return self.fit(X).predict(X)
