"""Whitening."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

from sklearn.base import OneToOneFeatureMixin

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import FRACTION, NONE, Real, Rule, integer, literal, number
from ._data.arrays import Array
from ._pca import review_rank
from ._runtime.warnings import warn_search_stopped

Method: TypeAlias = Literal["zca", "pca", "cholesky", "zca_cor", "pca_cor"]


class Whitener(Transformer):
    """Makes columns uncorrelated with unit variance: ``z = whitening_matrix_ @ (x - mean_)``.

    Parameters
    ----------
    method : {"zca", "pca", "cholesky", "zca_cor", "pca_cor"}
        "zca" stays closest to the data, and "pca" gives the standardised principal components. The
        "_cor" methods do the same after standardising the columns. "cholesky" uses the upper
        triangular factor of the precision matrix.
    n_components : int, float or None
        Whiten only this many components. The others map to zero; "pca" and "pca_cor" drop them.
    ridge : float
        Added to every variance (of the standardised data, for the "_cor" methods). Without a ridge,
        directions with no variance map to zero, with a warning.

    Attributes
    ----------
    whitening_matrix_ : array of shape (n_outputs, n_features)
    mean_ : array of shape (n_features,)
    components_, scale_, n_components_, rank_
        The attributes of the PCA behind the whitening.
    deviations_ : array of shape (n_components,)
        The standard deviation along each axis, with the ridge; 0 for an axis that maps to zero.

    Notes
    -----
    Methods read `whitening_matrix_` and `mean_`. ZCA of wide data stores no matrix, unless one is
    assigned: it reads `components_`, `deviations_` and `scale_`, and forms one on request.

    Examples
    --------
    >>> Whitener().fit_transform([[0.0], [2.0], [4.0]]).ravel()
    array([-1.,  0.,  1.])
    """

    _core = _pcakit.WHITENER
    _rules: ClassVar[dict[str, Rule]] = {
        "method": literal(Method),
        "n_components": NONE | integer(1) | FRACTION,
        "ridge": number(0),
    }
    _shift_invariant = True

    whitening_matrix_: Array
    mean_: Array
    components_: Array
    scale_: Array
    deviations_: Array
    n_components_: int
    rank_: int
    _principal: bool

    def __init__(
        self, method: Method = "zca", *, n_components: Real | None = None, ridge: Real = 0.0
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.ridge = ridge

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the mean and the whitening matrix of `X`."""
        source = self._training(X)
        options: _pcakit.WhitenerOptions = {
            "method": self.method,
            "count": self.n_components,
            "ridge": self.ridge,
        }
        state, notes = self._solve(_pcakit.WHITENER, source, options)
        if not notes["converged"]:
            warn_search_stopped()
        review_rank(state["rank_"], state["n_components_"], whiten=bool(self.ridge == 0))
        return self._adopt(state, source)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == "whitening_matrix_":
                return self._derive(_pcakit.whitener_matrix)
            return object.__getattribute__(self, name)

    def transform(self, X: Any) -> Array:
        """Whiten the rows of `X`; lazily for a Dask array."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Undo `transform`, except for the directions that it maps to zero."""
        return self._rows(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.__dict__.get("whitening_matrix_", self.mean_))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The input's column names, or numbered names for "pca" and "pca_cor"."""
        self._check_fitted()
        if self._principal or self._n_features_out != self.n_features_in_:
            return super().get_feature_names_out(input_features)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
