"""PCA with rotated loadings."""

from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import BOOL, FRACTION, NONE, ROTATION, Rule, count_of, integer
from ._base.summary import Spectrum, Summary
from ._files.fields import Count, Flag, Matrix, Vector
from ._runtime.warnings import warn_out_of_range, warn_rotation_stopped, warn_search_stopped


class RotatedPCA(Transformer):
    """A PCA whose loadings are rotated, so that each component leans on few columns.

    The components span what those of `PCA` do, and their scores have unit variance.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the variance to exceed. None of them may be null.
    rotation : {"varimax", "quartimax", "promax", "oblimin"}
    scale : bool
        Standardise the columns first. `loadings_` and `components_` are then in those units.
    normalize : bool
        Let every column count equally in the rotation (Kaiser).

    Attributes
    ----------
    loadings_ : array of shape (n_features, n_components)
        Oblique ones are the pattern.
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
    place of the first.

    Examples
    --------
    >>> X = [[1, 1, 0], [-1, -1, 0], [0, 0, 1], [0, 0, -1]]
    >>> RotatedPCA(2, scale=True).fit(X).loadings_.round(9) + 0
    array([[1., 0.],
           [1., 0.],
           [0., 1.]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1) | NONE | FRACTION,
        "rotation": ROTATION,
        "scale": BOOL,
        "normalize": BOOL,
    }
    _prefix = "RC"

    loadings_: Matrix
    components_: Matrix
    factor_correlation_: Matrix
    explained_variance_: Vector
    explained_variance_ratio_: Vector
    mean_: Vector
    scale_: Vector
    converged_: Flag
    n_components_: Count
    n_samples_: Count
    _mean: Vector
    _mean_low: Vector
    _single: Flag

    def __init__(
        self,
        n_components: int | float | None = 2,
        *,
        rotation: str = "varimax",
        scale: bool = False,
        normalize: bool = True,
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.scale = scale
        self.normalize = normalize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the leading components of `X`, and rotate them."""
        source = self._training(X)
        how = count_of(self.n_components), self.scale, self.rotation, self.normalize
        state, found, turned = source.call(_pcakit.rotated_pca_fit, *how)
        if not found:
            warn_search_stopped()
        if not turned:
            warn_rotation_stopped(self.rotation)
        variances = state["explained_variance_"]
        if not (np.isfinite(variances) & (variances != 0)).all():
            warn_out_of_range(variances.dtype)
        return self._adopt(state | {"converged_": found and turned}, source)

    def transform(self, X: Any) -> Any:
        """The scores of the rows of `X`."""
        return self._map(X, _pcakit.rotated_pca_map, False)

    def inverse_transform(self, X: Any) -> Any:
        """The rows, in the input's units, that have the scores `X`."""
        return self._restore(X, _pcakit.rotated_pca_map, True)

    def _spectrum(self) -> Spectrum:
        self._check_fitted()
        shares = np.asarray(self.explained_variance_ratio_, float)
        deviations = np.sqrt(np.maximum(self.explained_variance_, 0), dtype=float)
        return Spectrum(deviations, shares, [False] * len(shares))

    def summary(self) -> Summary:
        """A table of each component's deviation, share of the variance and leading loadings."""
        spectrum, pattern = self._spectrum(), np.asarray(self.loadings_).T
        title = (
            f"RotatedPCA of {self.n_samples_:,} rows by {pattern.shape[1]:,} columns: "
            f"{len(pattern)} components, rotation {self.rotation}"
        )
        return Summary(
            title, self._feature_labels(pattern.shape[1]), pattern, spectrum, self._prefix
        )
