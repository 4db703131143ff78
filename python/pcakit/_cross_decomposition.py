"""Partial least squares and canonical correlation analysis."""

from typing import Any, ClassVar, Self

from . import _pcakit
from ._base.paired import Paired, Predicting, Regression
from ._base.parameters import BOOL, Integer, Real, Rule, integer, number
from ._data.arrays import Array

_RULES = {"n_components": integer(1), "scale": BOOL, "copy": BOOL}
_ITERATION = {"max_iter": integer(1), "tol": number(0)}


def _one_step_each(model: Paired) -> list[int]:
    """One step for each component that is not null, since each is solved directly."""
    model._check_fitted()
    return [1] * model.rank_


class PLSRegression(Regression):
    """Partial least squares regression (PLS1 and PLS2).

    `X` and `y` can each be any container that `PCA` takes. Tall tables are read once, and wide
    tables form no matrix of features by features. With every component, the fit is least squares.

    Parameters
    ----------
    n_components : int
        The number of components, at most the number of rows and of columns of `X`.
    scale : bool
        Whether to divide each column of `X` and `y` by its standard deviation.
    max_iter, tol, copy
        Accepted for compatibility with scikit-learn. These parameters change nothing: every
        component is solved to full precision, and input is never written to.

    Attributes
    ----------
    coef_ : array of shape (n_targets, n_features)
    intercept_ : array of shape (n_targets,)
        The slopes of the centred columns, and the mean of `y`. `predict` reads these and `mean_`.
    x_weights_, x_loadings_, x_rotations_ : array of shape (n_features, n_components)
    y_weights_, y_loadings_, y_rotations_ : array of shape (n_targets, n_components)
        `transform` multiplies standardised rows by the rotations, and `inverse_transform`
        multiplies scores by the loadings.
    mean_, scale_, y_mean_, y_scale_ : array
        Each column's mean and divisor.
    vip_ : array of shape (n_features,)
        Variable importance in projection. The mean of the squares is 1.
    x_variance_, x_variance_ratio_, y_variance_ratio_ : array of shape (n_components,)
        The variance of each score, and the explained variance ratio of each standardised table.
    x_scores_, y_scores_ : array of shape (n_samples, n_components)
        The training scores. For a large or on-disk table, the model refers to the training tables
        and computes the scores when they are first read. A model file does not hold them.
    rank_ : int
        The number of components that are not null. A component is null, and all zeros, once only
        rounding error is left of `X` or of `y`.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 5]], [-1, 2, 2, 1]
    >>> PLSRegression(2).fit(X, y).predict([[4, 1]]).round(9)
    array([7.])
    """

    deflation_mode, mode, algorithm = "regression", "A", "nipals"
    _state_core = _pcakit.TWO_TABLES_PLS
    _rules: ClassVar[dict[str, Rule]] = _RULES | _ITERATION
    n_iter_ = property(_one_step_each)

    def __init__(
        self,
        n_components: Integer = 2,
        *,
        scale: bool = True,
        max_iter: Integer = 500,
        tol: Real = 1e-06,
        copy: bool = True,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.max_iter = max_iter
        self.tol = tol
        self.copy = copy

    def fit(self, X: Any, y: Any) -> Self:
        """Regress `y`, a vector or a table, on the components of `X`."""
        options = {"count": self.n_components, "scale": self.scale}
        return self._fit_pair(_pcakit.fit_pls, self._tables(X, y), options)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the scores of `X` and of `y`."""
        return self.fit(X, y).transform(X, y)


class PLSSVD(Paired):
    """The singular vectors of the cross-covariance of two tables: maximum covariance analysis.

    `X` and `y` can each be any container that `PCA` takes, and both can be wide.

    Parameters
    ----------
    n_components : int
        The number of components, at most the number of rows and of columns of either table.
    scale : bool
        Whether to divide each column of `X` and `y` by its standard deviation.
    copy : bool
        Accepted for compatibility with scikit-learn. Input is never written to.

    Attributes
    ----------
    x_weights_ : array of shape (n_features, n_components)
    y_weights_ : array of shape (n_targets, n_components)
        Orthonormal columns. Those of a null component are zeros.
    covariances_ : array of shape (n_components,)
        The covariance of each pair of scores, which is a singular value of the cross-covariance.
    mean_, scale_, y_mean_, y_scale_, x_variance_, x_variance_ratio_, y_variance_ratio_, rank_
        As in `PLSRegression`. A ratio is the variance of a score over that of its table.

    Examples
    --------
    >>> PLSSVD(1, scale=False).fit([[0, 0], [3, 4], [6, 8]], [0, 1, 2]).x_weights_.round(9)
    array([[0.6],
           [0.8]])
    """

    _state_core = _pcakit.TWO_TABLES_SVD
    _rules: ClassVar[dict[str, Rule]] = _RULES
    _prefix = "LV"

    covariances_: Array

    def __init__(self, n_components: Integer = 2, *, scale: bool = True, copy: bool = True) -> None:
        self.n_components = n_components
        self.scale = scale
        self.copy = copy

    def fit(self, X: Any, y: Any) -> Self:
        """Find the pairs of directions of `X` and `y` with the greatest covariance."""
        options = {"count": self.n_components, "scale": self.scale}
        return self._fit_pair(_pcakit.fit_pls_svd, self._tables(X, y), options)

    def transform(self, X: Any, y: Any = None) -> Any:
        """The scores of `X`, or the pair of those and the scores of `y`; lazy for Dask."""
        return self._both_scores(X, y)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the scores of `X` and of `y`."""
        return self.fit(X, y).transform(X, y)

    def _columns(self) -> dict[str, Array]:
        return super()._columns() | {"covariance": self.covariances_}


class CCA(Predicting):
    """Canonical correlation analysis.

    `X` and `y` can each be any container that `PCA` takes. Constant and linearly dependent columns
    are allowed. Where the ranks of the two tables add up to the number of rows, correlations would
    be 1 whatever the data, so the fit is refused unless `ridge` is set.

    Parameters
    ----------
    n_components : int
        The number of components, at most the number of rows and of columns of either table.
    scale : bool
        Whether to divide each column of `X` and `y` by its standard deviation.
    ridge : float
        Added to the diagonal of each table's covariance, after any scaling.
    max_iter, tol, copy
        Accepted for compatibility with scikit-learn. These parameters change nothing.

    Attributes
    ----------
    correlations_ : array of shape (n_components,)
        The canonical correlations, largest first. They do not depend on units. With a `ridge`
        they are those under the regularised covariances, and lower than those of the scores.
    x_weights_, x_loadings_, x_rotations_, y_weights_, y_loadings_, y_rotations_, coef_, intercept_
        As in scikit-learn. Those of a null component are zeros.
    mean_, scale_, y_mean_, y_scale_, x_variance_, x_variance_ratio_, y_variance_ratio_, rank_
        As in `PLSRegression`. A ratio is the part of a table that its own variate explains.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 5], [4, 4]], [0, 2, 1, 4, 3]
    >>> CCA(1).fit(X, y).correlations_.round(3)
    array([0.817])
    """

    deflation_mode, mode, algorithm = "canonical", "B", "nipals"
    _state_core = _pcakit.TWO_TABLES_CCA
    _rules: ClassVar[dict[str, Rule]] = _RULES | _ITERATION | {"ridge": number(0)}
    _prefix = "CV"
    n_iter_ = property(_one_step_each)

    correlations_: Array

    def __init__(
        self,
        n_components: Integer = 2,
        *,
        scale: bool = True,
        ridge: Real = 0.0,
        max_iter: Integer = 500,
        tol: Real = 1e-06,
        copy: bool = True,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.ridge = ridge
        self.max_iter = max_iter
        self.tol = tol
        self.copy = copy

    def fit(self, X: Any, y: Any) -> Self:
        """Find the pairs of directions of `X` and `y` with the greatest correlation."""
        options = {"count": self.n_components, "scale": self.scale, "ridge": self.ridge}
        return self._fit_pair(_pcakit.fit_cca, self._tables(X, y), options)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the scores of `X` and of `y`."""
        return self.fit(X, y).transform(X, y)

    def _columns(self) -> dict[str, Array]:
        return super()._columns() | {"correlation": self.correlations_}
