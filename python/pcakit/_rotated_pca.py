"""PCA with rotated loadings."""

from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.capabilities import Monitored
from ._base.estimator import Transformer
from ._base.parameters import BOOL, FRACTION, NONE, ROTATION, Real, Rotation, Rule, integer
from ._base.summary import Spectrum, Summary
from ._data import Source
from ._data.arrays import Array
from ._pca import _SCALE, scaling_of
from ._runtime.warnings import warn_out_of_range, warn_rotation_stopped, warn_search_stopped


class RotatedPCA(Transformer, Monitored):
    """A PCA whose loadings are rotated, so that each component depends on few columns.

    The components span the same subspace as those of `PCA`, and their scores have unit variance.

    Parameters
    ----------
    n_components : int, float or None
        The number of components, or an explained variance ratio to exceed. No kept one may be null.
    rotation : {"varimax", "quartimax", "promax", "oblimin"}
        The criterion of simple structure. The result is the best of several deterministic starts.
    scale : bool, "pareto", "binomial" or array of shape (n_features,)
        The scalings of `PCA`. `loadings_` and `components_` are in the scaled units.
    normalize : bool
        Use Kaiser normalisation, so that every column counts equally in the rotation.

    Attributes
    ----------
    loadings_ : array of shape (n_features, n_components)
        The rotated loadings. After an oblique rotation, the pattern matrix.
    components_ : array of shape (n_components, n_features)
        The weights that give the scores of centred and scaled rows.
    factor_correlation_ : array of shape (n_components, n_components)
        The correlations of the scores.
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
    mean_, scale_ : array of shape (n_features,)
    converged_ : bool
    n_components_, n_samples_

    Notes
    -----
    `transform` reads `components_`, `mean_` and `scale_`; `inverse_transform` reads `loadings_` in
    place of the first. T² and SPE, which equal those of `PCA`, read `loadings_` and
    `factor_correlation_`.

    Examples
    --------
    >>> X = [[1, 1, 0], [-1, -1, 0], [0, 0, 1], [0, 0, -1]]
    >>> RotatedPCA(2, scale=True).fit(X).loadings_.round(9) + 0
    array([[1., 0.],
           [1., 0.],
           [0., 1.]])
    """

    _core = _pcakit.ROTATED_PCA
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE | FRACTION,
        "rotation": ROTATION,
        "scale": _SCALE,
        "normalize": BOOL,
    }
    _prefix = "RC"

    loadings_: Array
    components_: Array
    factor_correlation_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    mean_: Array
    scale_: Array
    converged_: bool
    n_components_: int
    n_samples_: int

    def __init__(
        self,
        n_components: Real | None = 2,
        *,
        rotation: Rotation = "varimax",
        scale: Any = False,
        normalize: bool = True,
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.scale = scale
        self.normalize = normalize

    @property
    def _shift_invariant(self) -> bool:
        return not (isinstance(self.scale, str) and self.scale == "binomial")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the leading components of `X`, and rotate them. A weight of 2 counts a row twice."""
        source = self._training(X, sample_weight)
        options: _pcakit.RotatedPcaOptions = {
            "count": self.n_components,
            "scale": scaling_of(self.scale, source),
            "rotation": self.rotation,
            "normalize": self.normalize,
        }
        state, notes = self._solve(_pcakit.ROTATED_PCA, source, options)
        if not notes["settled"]:
            warn_search_stopped()
        if not notes["rotation_settled"]:
            warn_rotation_stopped(self.rotation)
        if not notes["in_range"]:
            warn_out_of_range(state["mean_"].dtype)
        return self._adopt(state, source)

    def transform(self, X: Any) -> Array:
        """The scores of the rows of `X`."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct rows, in the input's units, from their scores `X`."""
        return self._rows(X)

    def _equivalent_pca(self, source: Source) -> dict[str, Any]:
        return {"scale": self.scale}

    def _spectrum(self) -> Spectrum:
        self._check_fitted()
        shares = np.asarray(self.explained_variance_ratio_, float)
        deviations = np.sqrt(np.maximum(self.explained_variance_, 0), dtype=float)
        return Spectrum(deviations, shares, [False] * len(shares))

    def summary(self) -> Summary:
        """Each component's standard deviation, explained variance ratio and leading loadings."""
        spectrum, pattern = self._spectrum(), np.asarray(self.loadings_).T
        title = (
            f"RotatedPCA of {self.n_samples_:,} rows by {pattern.shape[1]:,} columns: "
            f"{len(pattern)} components, rotation {self.rotation}"
        )
        return Summary(
            title, self._feature_labels(pattern.shape[1]), pattern, spectrum, self._prefix
        )
