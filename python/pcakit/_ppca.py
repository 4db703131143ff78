"""Probabilistic PCA."""

from typing import Any, ClassVar, Self

import numpy as np

from . import _columns, _input, _maps, _pcakit, _progress, _rows
from ._estimator import Transformer
from ._input import Array
from ._latent import RULES, SCHEMA, Latent, in_dtype, variances_of
from ._parameters import BOOL, NONE, Rule, Seed, integer, one_of
from ._warnings import warn, warn_unconverged


def _review_support(
    X: Any,
    count: int,
    floored: bool,
    *,
    overfit: bool,
    unconfirmed: bool,
    scarce: list[int],
    unlinked: list[int],
) -> None:
    """Warn where the data cannot support the fit."""
    if overfit:
        warn(
            f"{count} components overfit: there are too few rows or observed cells for them, so "
            "noise_variance_ is far too low, and imputations are unreliable. Use fewer components, "
            "or n_components='auto'."
        )
    elif scarce:
        warn(
            f"The columns [{_columns.named(scarce, X)}] have too few observed cells for {count} "
            "components, which overfit them. Drop them, or use fewer components."
        )
    if floored:
        warn(
            f"{count} components leave no measurable noise, so the likelihood has no maximum and "
            "noise_variance_ is a floor. Use fewer components, or scale=True if units differ."
        )
    if unlinked:
        warn(
            f"The columns [{_columns.named(unlinked, X)}] are never seen together with enough of "
            f"the others: {count} components need {count} shared columns. Their covariances with "
            "the others, and imputations across them, are arbitrary. Fit them apart, add rows that "
            "have both, or use fewer components."
        )
    if unconfirmed and not (overfit or floored):
        warn_unconverged(
            "The likelihood has several local maxima, and only one of the starts reached this one, "
            "so a higher one may exist. Use fewer components, or compare another random_state."
        )


class PPCA(Transformer, Latent):
    """Probabilistic PCA, ``x = mean + W z + noise``, by maximum likelihood.

    NaN, null and masked cells are missing cells, in every method. They are integrated out, never
    filled in.

    Parameters
    ----------
    n_components : int, "auto" or None
        "auto" chooses by Minka's evidence, or by BIC where cells are missing, among counts that
        do not overfit. None keeps ``min(n_samples - 1, n_features) - 1``.
    solver : {"auto", "closed_form", "em"}
        "auto" uses the closed form unless a cell is missing.
    scale : bool
        Fit the standardised columns, as is needed when their units differ. `loadings_` and
        `noise_variance_` are then in those units, and all else stays in the input's.
    tol : float
        EM stops when the mean log-likelihood per row gains less than this.
    max_iter : int
    random_state : int, RandomState, Generator or None
        The start of EM on complete data, and further starts where gaps need them. None is a
        fixed seed.
    verbose : bool
        Show progress.

    Attributes
    ----------
    mean_, scale_ : array of shape (n_features,)
    loadings_ : array of shape (n_features, n_components)
        W: each axis times ``sqrt(variance - noise_variance_)``.
    components_ : array of shape (n_components, n_features)
    noise_variance_, log_likelihood_ : float
        The log-likelihood is summed over rows.
    log_likelihood_history_ : array of shape (n_iter_,)
    converged_ : bool
        False if EM reached `max_iter`, or `noise_variance_` is only a floor.
    n_components_, n_iter_

    Examples
    --------
    >>> X = [[0, 0.1], [1, 0.9], [2, 2.1], [3, 2.9], [4, np.nan]]
    >>> PPCA(1).fit(X).impute(X)[-1].round(1)
    array([4. , 3.9])
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "n_components": integer(0) | NONE | one_of("auto"),
        "solver": one_of("auto", "closed_form", "em"),
        "scale": BOOL,
    }
    _schema: ClassVar[dict[str, str]] = SCHEMA | {
        "mean_": "real[d]",
        "scale_": "real[d]",
        "loadings_": "real[d,k]",
        "components_": "real[k,d]",
        "noise_variance_": "number",
        "n_components_": "k",
        "_axes": "real[k,d]",
    }

    mean_: Array
    scale_: Array
    loadings_: Array
    noise_variance_: float
    n_components_: int
    _axes: Array

    def __init__(
        self,
        n_components: int | str | None = None,
        *,
        solver: str = "auto",
        scale: bool = False,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the observed cells of `X`."""
        self._check_parameters()
        rows = _input.matrix(X)
        how = (self.n_components, self.solver, self.scale, self._iteration())
        state, axes, doubts = _progress.fit(self, X, _pcakit.ppca_fit, rows, *how)
        state = self._reviewed(state, rows) | {"_axes": axes, "n_components_": len(axes)}
        _review_support(X, len(axes), bool(state.pop("floored")), **doubts)
        gains = state["_frame"][3]
        common = 1.0 if self.scale else gains[0]
        state = in_dtype(
            state,
            mean_=state["_frame"][1].copy(),
            scale_=common / gains,
            loadings_=state["_loadings"][0].T / common,
            components_=axes,
            noise_variance_=variances_of(state, common)[0],
        )
        return self._adopt(state, X)

    def _variances(self) -> Array:
        return np.asarray(np.square(self._loadings[0]).sum(axis=1) + self._noises[0])

    def transform(self, X: Any) -> Any:
        """The posterior mean of `z` for each row. A row with no observed cell gets 0."""
        rows = _input.matrix(self._accept(X))
        try:
            return _pcakit.project(
                rows, self._frame, self._loadings[0] / self._variances()[:, None]
            )
        except ValueError:
            # Rows with missing cells each need a system of their own.
            return self._infer(X, latent=True)[1]

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, in the input's units."""
        rows = _input.matrix(self._accept(X))
        deviations, noise = np.sqrt(self._variances()), float(np.sqrt(self._noises[0]))
        try:
            return _maps.flat_log_density(self._frame, self._axes, deviations, noise)(rows)
        except ValueError:
            return super().score_samples(X)

    def inverse_transform(self, X: Any) -> Any:
        """``mean + W z`` for each row `z` of `X`, in the input's units."""
        self._check_scores(X)
        return _rows.restore(X, self._loadings[0] / self._frame[3], self._frame[1])

    def get_covariance(self) -> Array:
        """``W @ W.T + noise_variance_ * I``, in the input's units."""
        self._check_fitted()
        matrix = _maps.flat_matrix(self._axes, self._variances(), self._noises[0])
        return _maps.rescaled(matrix, 1 / self._frame[3], self.mean_.dtype)
