"""Mixtures of probabilistic PCA."""

from typing import Any, ClassVar, Self

from sklearn.base import DensityMixin

from . import _input, _pcakit, _progress
from ._input import Array
from ._latent import RULES, SCHEMA, Latent, in_dtype, variances_of
from ._parameters import Rule, Seed, integer
from ._warnings import warn


class MixturePPCA(DensityMixin, Latent):  # type: ignore[misc]
    """A mixture of `PPCA` models, for data that lies on several flat pieces.

    NaN, null and masked cells are missing cells, in every method.

    Parameters
    ----------
    n_mixtures : int
        The number of pieces.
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
        Pieces are ordered by falling weight.
    means_ : array of shape (n_mixtures, n_features)
    loadings_ : array of shape (n_mixtures, n_features, n_latent)
    log_likelihood_, log_likelihood_history_, n_iter_, converged_
        Those of the start that was kept. It has not converged if a piece has collapsed.
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "n_mixtures": integer(1),
        "n_latent": integer(0),
        "n_init": integer(1),
    }
    _schema: ClassVar[dict[str, str]] = SCHEMA | {
        "weights_": "real[m]",
        "means_": "real[m,d]",
        "loadings_": "real[m,d,k]",
        "noise_variance_": "real[m]",
    }

    weights_: Array
    means_: Array
    loadings_: Array
    noise_variance_: Array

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
        self._check_parameters()
        rows, sizes = _input.matrix(X), (self.n_mixtures, self.n_latent, self.n_init)
        state = self._reviewed(
            _progress.fit(self, X, _pcakit.mixture_fit, rows, sizes, self._iteration()), rows
        )
        if floored := state.pop("floored"):
            held = [round(state["_weights"][i] * len(rows)) for i in floored]
            warn(
                f"The pieces {floored}, of {held} rows, have collapsed: they fit those exactly, "
                "so their noise_variance_ is a floor. Those rows may be outliers, fill values or "
                "copies; remove them, or use fewer pieces or a lower n_latent."
            )
        _, mean, rest, gains = state["_frame"]
        state = in_dtype(
            state,
            weights_=state["_weights"].copy(),
            means_=mean + (rest + state["_means"] / gains),
            loadings_=state["_loadings"].transpose(0, 2, 1) / gains[0],
            noise_variance_=variances_of(state, gains[0]),
        )
        return self._adopt(state, X)

    # The mixin comes first, as scikit-learn requires, and its own `score` is an empty one.
    score = Latent.score

    def predict_proba(self, X: Any) -> Array:
        """The probability of each piece, for each row."""
        return self._infer(X)[0][:, 1:].copy()

    def predict(self, X: Any) -> Array:
        """The most probable piece of each row."""
        return self.predict_proba(X).argmax(axis=1)  # type: ignore[no-any-return]

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `predict` the same rows."""
        return self.fit(X).predict(X)
