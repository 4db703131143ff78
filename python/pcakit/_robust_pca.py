"""PCA that outliers cannot steer."""

from typing import Any, ClassVar, Self

from . import _pcakit
from ._base.parameters import BOOL, SEED, Rule, Seed, integer, number, seed_of
from ._files.fields import Flags, Vector
from ._pca import Principal
from ._runtime.warnings import review_distances


class RobustPCA(Principal):
    """ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005), for tall and wide data.

    The axes and variances are those of the bulk of the rows, whatever the others hold. All rows are
    loaded, and must be complete.

    Parameters
    ----------
    n_components : int
        There must be over four times as many rows.
    scale : bool
        Divide each column by a robust deviation: its median absolute deviation times 1.4826 or,
        where that is 0, the median of the distances that are not.
    support_fraction : float in [0.5, 1]
        The share of rows that is trusted. The fit withstands fewer outliers than the rest.
    random_state : int, RandomState, Generator or None
        That of the directions and starts. None is a fixed seed.

    Attributes
    ----------
    cutoffs_ : array of shape (2,)
        The `distances` that 97.5% of clean rows stay within.
    outliers_ : bool array of shape (n_samples,)
        The training rows beyond either cutoff. That includes about 5% of clean rows.

    Notes
    -----
    The other attributes are those of `PCA`, and methods read the same ones. Ratios are over a
    robust total variance. There is no `truncate`, since the axes depend on their number.

    Examples
    --------
    >>> X = np.c_[np.arange(20.0), np.arange(20) % 2 / 10]
    >>> X[3, 1] = 500
    >>> model = RobustPCA(1).fit(X)
    >>> model.components_.round(1) + 0, np.flatnonzero(model.outliers_)
    (array([[1., 0.]]), array([3]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1),
        "scale": BOOL,
        "support_fraction": number(0.5, 1),
        "random_state": SEED,
    }
    whiten = False

    cutoffs_: Vector
    outliers_: Flags

    def __init__(
        self,
        n_components: int = 2,
        *,
        scale: bool = False,
        support_fraction: float = 0.75,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.support_fraction = support_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of the bulk of `X`, and its outliers."""
        source = self._training(X)
        how = self.n_components, self.scale, self.support_fraction, seed_of(self.random_state)
        return self._adopt(self._reviewed(*source.call(_pcakit.robust_pca_fit, *how)), source)

    def distances(self, X: Any) -> tuple[Any, Any]:
        """Each row's `score` distance and its `orthogonal` distance, both unsquared.

        The first lies within the components, in their deviations. The second is from them, in
        scaled units if the model scales.
        """
        score, orthogonal = (self._map(X, _pcakit.pca_distances, of) for of in ("t2", "spe"))
        return review_distances(score), review_distances(orthogonal)
