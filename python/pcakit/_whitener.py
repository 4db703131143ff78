"""Whitening."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from . import _columns, _maps, _pcakit, _rows
from ._estimator import Transformer
from ._input import Array
from ._parameters import FRACTION, NONE, Rule, count_of, integer, number, one_of
from ._principal import SCHEMA, reviewed

_FROM_PCA = ("components_", "mean_", "n_components_", "rank_", "_frame")


class Whitener(Transformer):
    """Makes columns uncorrelated with unit variance: ``z = whitening_matrix_ @ (x - mean_)``.

    Parameters
    ----------
    method : {"zca", "pca", "cholesky", "zca_cor", "pca_cor"}
        "zca" stays closest to the data, and "pca" puts the most of it in the first columns. The
        "_cor" methods do the same after standardising. "cholesky" is the upper triangular factor
        of the precision matrix.
    n_components : int, float or None
        Whiten only the leading axes, and map the others to zero. "pca" and "pca_cor" drop them.
    ridge : float
        Added to every variance (of the standardised data, for the "_cor" methods). Without it,
        null directions map to zero, with a warning.

    Attributes
    ----------
    whitening_matrix_ : array of shape (n_outputs, n_features)
        Formed when it is read.
    mean_ : array of shape (n_features,)
    components_, n_components_, rank_
        Those of the PCA behind the whitening.

    Examples
    --------
    >>> Whitener().fit_transform([[0.0], [2.0], [4.0]]).ravel()
    array([-1.,  0.,  1.])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "method": one_of("zca", "pca", "cholesky", "zca_cor", "pca_cor"),
        "n_components": NONE | integer(1) | FRACTION,
        "ridge": number(0),
    }
    _schema: ClassVar[dict[str, str]] = {name: SCHEMA[name] for name in _FROM_PCA} | {
        "_principal": "flag",
        "_gains": "real[2,k]",
        "_outside": "real[2]",
        "_triangle": "real[d,d]?",
        "_triangle_inverse": "real[d,d]?",
    }

    mean_: Array
    n_components_: int
    rank_: int
    _frame: Array
    #: Whether the result stays on the principal axes.
    _principal: bool
    #: The factors along the axes and outside them: forward, then backward.
    _gains: Array
    _outside: Array
    _triangle: Array | None
    _triangle_inverse: Array | None

    def __init__(
        self, method: str = "zca", *, n_components: int | float | None = None, ridge: float = 0.0
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.ridge = ridge

    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure `X`: an array, data frame, sparse matrix or Dask array."""
        self._check_parameters()
        table, count = _rows.source(X)[0], count_of(self.n_components)
        state, converged, _ = _columns.call(
            X, _pcakit.whitener_fit, table, self.method, count, self.ridge
        )
        state = reviewed((state, converged, True), whiten=self.ridge == 0)
        state["_principal"] = self.method.startswith("pca")
        return self._adopt({name: state[name] for name in (*self._schema, "n_features_in_")}, X)

    def _matrix(self, backward: bool) -> Array:
        """The map between framed rows and whitened ones, with a row per output."""
        triangle = self._triangle_inverse if backward else self._triangle
        gains, axes = self._gains[int(backward)], self.components_
        if triangle is not None:
            return triangle
        if self._principal:
            return np.asarray(axes.T * gains if backward else axes * gains[:, None])
        return _maps.flat_matrix(axes, gains, self._outside[int(backward)])

    @property
    def whitening_matrix_(self) -> Array:
        self._check_fitted()
        return np.asarray(self._matrix(backward=False) * self._frame[3], self.mean_.dtype)

    def __dir__(self) -> list[str]:
        # Displays read every attribute that is listed, and this one would dwarf a wide model.
        wide = "n_features_in_" in self.__dict__ and self._is_wide_zca()
        names = [
            name for name in object.__dir__(self) if not (wide and name == "whitening_matrix_")
        ]
        return [name for name in names if hasattr(self, name)]

    def _is_wide_zca(self) -> bool:
        return (
            self._triangle is None
            and not self._principal
            and self.n_components_ < self.n_features_in_
        )

    def _through_axes(self, backward: bool) -> Callable[[Array], Array]:
        """ZCA in two thin products, without a matrix of columns by columns."""
        frame, axes, outside = self._frame, self.components_, self._outside[int(backward)]
        inner = axes * (self._gains[int(backward)] - outside)[:, None]
        source = _maps.plain_frame(axes.shape[1]) if backward else frame
        outer, offset = (axes / frame[3], frame[1]) if backward else (axes, None)

        def apply(rows: Array) -> Array:
            result = _maps.product(_pcakit.project(rows, source, inner), outer, offset)
            if outside:
                result += (
                    rows * (outside / frame[3]) if backward else outside * _maps.framed(rows, frame)
                )
            return result

        return apply

    def transform(self, X: Any) -> Any:
        """Whiten the rows of `X`; lazily for a Dask array."""
        X = self._accept(X)
        if self._is_wide_zca():
            return _rows.map_rows(X, self._through_axes(backward=False), self.n_features_in_)
        return _rows.project(X, self._frame, self._matrix(backward=False))

    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`, but for the directions that it maps to zero."""
        self._check_scores(X)
        if self._is_wide_zca():
            return _rows.map_rows(X, self._through_axes(backward=True), self.n_features_in_)
        return _rows.restore(X, self._matrix(backward=True).T / self._frame[3], self._frame[1])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Numbered names for "pca" and "pca_cor"; the other methods keep the input's."""
        self._check_fitted()
        if self._principal:
            return super().get_feature_names_out(input_features)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
