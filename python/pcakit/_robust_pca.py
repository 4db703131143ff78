"""PCA that outliers cannot steer."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.parameters import SEED, Integer, Real, Rule, Seed, integer, number, seed_of
from ._data.arrays import Array
from ._pca import _SCALE, Principal, scaling_of
from ._runtime.warnings import review_distances


class RobustPCA(Principal):
    """PCA that resists outliers, for tall and wide data.

    The method is ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005). The components and explained
    variances describe the majority of the rows, whatever the others hold. All rows are loaded into
    memory, and must have no missing value.

    Parameters
    ----------
    n_components : int
        The number of components, k. There must be at least ``2k + 4`` rows.
    scale : bool, "pareto", "binomial" or array of shape (n_features,)
        The scalings of `PCA`, with a robust standard deviation: the median absolute deviation times
        1.4826, or more where tied values shrink that.
    support_fraction : float in [0.5, 1]
        The fit resists outliers as long as they are fewer than ``1 - support_fraction`` of the
        rows.
    random_state : int, RandomState, Generator or None
        Seed for the random directions and starting subsets. None is a fixed seed.

    Attributes
    ----------
    cutoffs_ : array of shape (2,)
        The `distances` that about 97.5% of clean rows stay within. With under 100 training rows,
        set the limits for new rows with `control_limits`.
    outliers_ : bool array of shape (n_samples,)
        The training rows beyond either cutoff. That includes about 5% of clean rows.

    Notes
    -----
    The other attributes are those of `PCA`, and methods read the same ones. The explained variance
    ratios are fractions of a robust total variance. There is no `truncate`, because the components
    depend on how many there are.

    Examples
    --------
    >>> X = np.c_[np.arange(20.0), np.arange(20) % 2 / 10]
    >>> X[3, 1] = 500
    >>> model = RobustPCA(1).fit(X)
    >>> model.components_.round(1) + 0, np.flatnonzero(model.outliers_)
    (array([[1., 0.]]), array([3]))
    """

    _core = _pcakit.ROBUST_PCA
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1),
        "scale": _SCALE,
        "support_fraction": number(0.5, 1),
        "random_state": SEED,
    }
    whiten = False
    _robust = True

    cutoffs_: Array
    outliers_: Array

    def __init__(
        self,
        n_components: Integer = 2,
        *,
        scale: Any = False,
        support_fraction: Real = 0.75,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.support_fraction = support_fraction
        self.random_state = random_state

    @property
    def _shift_invariant(self) -> bool:
        return not (isinstance(self.scale, str) and self.scale == "binomial")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal components of the majority of the rows of `X`, and the outliers."""
        source = self._training(X)
        options: _pcakit.RobustPcaOptions = {
            "count": self.n_components,
            "scale": scaling_of(self.scale, source),
            "support_fraction": self.support_fraction,
            "seed": seed_of(self.random_state),
        }
        found = self._solve(_pcakit.ROBUST_PCA, source, options)
        return self._adopt(self._reviewed(*found), source)

    def _own_cutoffs(self, distances: Array) -> Array:
        """`cutoffs_` are for the training rows, which lie nearer to the fit than new ones do.

        A new row's SPE is larger by about 2(k + 1) / n of itself. That must be small beside the
        SPE's relative standard deviation, √(2 / d).
        """
        count, columns = np.shape(self.components_)
        beyond = (distances > self.cutoffs_).any(axis=1)
        training = len(distances) == self.n_samples_ and (beyond == self.outliers_).mean() > 0.95
        if not training and self.n_samples_ < 7 * (count + 1) * math.sqrt(columns):
            raise ValueError(
                f"The cutoffs of a fit to {self.n_samples_} rows hold only for those rows. For new "
                "rows, pass outlier_map the limits from control_limits."
            )
        return np.asarray(self.cutoffs_, float)

    def distances(self, X: Any) -> tuple[Array, Array]:
        """Each row's `score` distance and its `orthogonal` distance, both unsquared.

        The score distance lies within the components, in their standard deviations. The orthogonal
        distance is from them, in scaled units if the model scales.
        """
        score, orthogonal = (self._map(X, _pcakit.pca_distances, of) for of in ("t2", "spe"))
        return review_distances(score), review_distances(orthogonal)
