"""The estimator of empirical orthogonal functions."""

from collections.abc import Hashable
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import xarray as xr

from .. import diagnostics, linalg
from .._base.estimator import Estimator
from .._base.parameters import (
    BOOL,
    FRACTION,
    NONE,
    ROTATION,
    Integer,
    Rule,
    instance,
    integer,
    one_of,
)
from .._data.arrays import Array
from .._files.fields import Count
from .._pca import PCA
from ._grid import check_same_grid, grid_of, weights_on
from ._table import Points, table_of

Labelled: TypeAlias = Annotated[xr.DataArray, lambda value: isinstance(value, xr.DataArray)]
#: A point of weight 0 is fitted with this fraction of the largest weighted standard deviation.
_WEIGHTLESS = 1e-12


def _field(X: Any, name: str = "X") -> xr.DataArray:
    if isinstance(X, xr.Dataset):
        raise TypeError(
            f"{name} is a Dataset. Pass one of its variables, {list(X.data_vars)}, or all of them "
            "as .to_dataarray()."
        )
    if not isinstance(X, xr.DataArray):
        raise TypeError(f"{name} must be a DataArray, not {type(X).__name__}; PCA takes tables.")
    return X


def _coordinates_along(array: xr.DataArray, dims: Any) -> Any:
    """The coordinates of `array` that depend on no dimension but `dims`."""
    others = [name for name, c in array.coords.items() if not set(c.dims) <= set(dims)]
    return array.drop_vars(others).coords


class EOF(Estimator):
    """Empirical orthogonal functions: the PCA of a field with any number of dimensions.

    The field is a DataArray in memory, lazily opened or on Dask. Its dimensions are matched by
    name, and a field on another grid is refused. Points that are always missing, such as land in a
    map of the sea, are left out, and are NaN in maps.

    Parameters
    ----------
    n_modes : int, float or None
        The number of modes, or an explained variance ratio to exceed. None keeps every mode.
    dim : str
        The dimension of the samples. All others make up a map.
    weights : "coslat", DataArray or None
        Multiplies the anomalies, after scaling. "coslat" is √cos(latitude), so that each point
        counts by its area. A point of weight 0 is 0 in every mode.
    scale : bool
        Divide each point's anomalies by their standard deviation.
    rotation : {"varimax", "quartimax", "promax", "oblimin"} or None
        Rotate the loadings, as `RotatedPCA` does.
    missing : {"error", "mean"}
        With "mean", a point that is missing only at some times has its mean there.

    Attributes
    ----------
    components_ : DataArray of shape (mode, …)
        The patterns of the weighted anomalies, each of unit length. Modes are labelled from 1.
    explained_variance_, explained_variance_ratio_ : DataArray of shape (mode,)
    north_error_ : DataArray of shape (mode,)
        North's sampling error of each variance, λ·√(2/n), which assumes independent samples. Two
        modes whose variances differ by less than it may be mixed.
    mean_, scale_, weights_ : DataArray
        Maps of the mean, the divisor and the weight.
    n_samples_ : int

    Notes
    -----
    Methods read `components_`, `mean_`, `scale_` and `weights_`. Negating a mode in `components_`
    negates its scores.

    Examples
    --------
    >>> import xarray as xr
    >>> waves = np.sin(np.arange(20))[:, None, None] * [[3, 0], [4, np.nan]]
    >>> field = xr.DataArray(waves, dims=("time", "lat", "lon"))
    >>> EOF(1).fit(field).components_.values.round(9) + 0
    array([[[0.6, 0. ],
            [0.8, nan]]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_modes": integer(1) | FRACTION | NONE,
        "dim": instance(str),
        "weights": NONE | one_of("coslat") | instance(xr.DataArray) | instance(np.ndarray),
        "scale": BOOL,
        "rotation": ROTATION | NONE,
        "missing": one_of("error", "mean"),
    }
    _sound: ClassVar[list[tuple[str, Any]]] = [(name, object()) for name in _rules]
    _format = _prefix = "EOF"

    components_: Labelled
    explained_variance_: Labelled
    explained_variance_ratio_: Labelled
    mean_: Labelled
    scale_: Labelled
    weights_: Labelled
    n_samples_: Count

    def __init__(
        self,
        n_modes: Integer | float | None,
        *,
        dim: str = "time",
        weights: Literal["coslat"] | xr.DataArray | Array | None = None,
        scale: bool = False,
        rotation: Literal["varimax", "quartimax", "promax", "oblimin"] | None = None,
        missing: Literal["error", "mean"] = "error",
    ) -> None:
        self.n_modes = n_modes
        self.dim = dim
        self.weights = weights
        self.scale = scale
        self.rotation = rotation
        self.missing = missing

    def _training_grid(self, field: xr.DataArray) -> xr.DataArray:
        if self.dim not in field.dims or field.ndim < 2:
            raise ValueError(
                f"X needs the dimension dim={self.dim!r} and at least one more, but has "
                f"{list(field.dims)}."
            )
        if "mode" in field.dims or "mode" in field.coords:
            raise ValueError("X has a dimension or coordinate named 'mode'; rename it.")
        if field.sizes[self.dim] < 2 or field.size == 0:
            raise ValueError(f"X needs 2 samples and a point, but has {dict(field.sizes)}.")
        return grid_of(field, self.dim)

    def fit(self, X: xr.DataArray, y: Any = None) -> Self:
        """Find the modes of the field `X`."""
        self._check_parameters()
        grid, observed = self._training_grid(_field(X)), None
        if self.missing == "error":
            observed = X.variable.isel({self.dim: 0}).notnull().values.ravel()
            if not observed.any():
                raise ValueError(
                    f"X is missing (NaN) everywhere at its first {self.dim!r}. Leave out empty "
                    f"maps with X.dropna({self.dim!r}, how='all')."
                )
        table, kept = table_of(X, self.dim, Points(grid, observed, fitting=True))
        complete = observed is not None and observed[kept].all()
        missing: Literal["error", "mean"] = "error" if complete else "mean"
        if observed is None:
            observed = ~np.isnan(PCA(0, missing="mean").fit(table).mean_)
        weights = weights_on(grid, self.weights, observed)
        used = weights > 0
        if isinstance(self.n_modes, Integer) and self.n_modes > min(table.shape[0], used.sum()):
            raise ValueError(
                f"n_modes={self.n_modes} is more than the field has: it has {table.shape[0]} "
                f"samples, and {used.sum()} points with values and a weight."
            )
        scales, divisors = self._divisors(table, missing, weights[kept], observed[kept])
        count = min(table.shape[0], int(used.sum())) if self.n_modes is None else self.n_modes
        pca = PCA(count, scale=divisors, missing=missing).fit(table)
        if X.dtype.kind in "iu" and (np.abs(pca._mean) >= 2**53).any():
            raise ValueError(
                "X has integers past 2**53, whose mean float64 cannot hold. Pass "
                f"X - X.min({self.dim!r})."
            )

        def on_grid(values: Any) -> Array:
            whole = np.full((*np.shape(values)[:-1], grid.size), np.nan, np.asarray(values).dtype)
            whole[..., kept] = values
            whole[..., ~observed] = np.nan
            return whole.reshape(*whole.shape[:-1], *grid.shape)

        axes, variances, ratios = self._modes(pca, used[kept])
        scales = pca.scale_ if scales is None else scales
        modes = xr.DataArray(variances, {"mode": np.arange(1, len(axes) + 1)}, "mode")
        patterns = grid.expand_dims(mode=modes["mode"].values).copy(data=on_grid(axes))
        return self._adopt(
            {
                "components_": patterns.rename("components"),
                "explained_variance_": modes.rename("explained_variance"),
                "explained_variance_ratio_": modes.copy(data=ratios).rename("ratio"),
                # float32 would round a large mean by more than the anomalies' own accuracy.
                "mean_": grid.copy(data=on_grid(pca._mean)),
                "scale_": grid.copy(data=on_grid(scales)).rename("scale"),
                "weights_": grid.copy(data=on_grid(weights[kept])).rename("weights"),
                "n_samples_": table.shape[0],
                "n_features_in_": grid.size,
            }
        )

    def _divisors(
        self, table: Any, missing: Literal["error", "mean"], weights: Array, observed: Array
    ) -> tuple[Array | None, Any]:
        """Each column's scale, unless `PCA` finds it, and the `scale` that weights it too."""
        if self.weights is None:
            return None, self.scale
        scales, weightless = np.ones(len(weights)), observed & (weights == 0)
        weights = np.where(observed, weights, 1)
        if self.scale or weightless.any():
            spreads = PCA(0, scale=True, missing=missing).fit(table).scale_.astype(float)
            scales = spreads if self.scale else scales
            relative = spreads / scales
            least = _WEIGHTLESS * np.median((relative * weights)[observed & ~weightless])
            weights = np.where(weightless, least / relative, weights)
        return scales, scales / weights

    def _modes(self, pca: PCA, used: Array) -> tuple[Array, Array, Array]:
        """The patterns, their variances and their explained variance ratios."""
        axes, variances = np.where(used, pca.components_, 0), pca.explained_variance_
        if self.rotation is None:
            return axes, variances, pca.explained_variance_ratio_
        if pca.rank_ < len(axes):
            raise ValueError(f"Only {pca.rank_} modes have variance, so no more can be rotated.")
        # The loadings are those of the ratios, which stay in range whatever the field's unit.
        loadings = axes[:, used].T * np.sqrt(pca.explained_variance_ratio_)
        rotated, _, correlation = diagnostics.rotate(loadings, self.rotation)
        ratios = (rotated @ correlation * rotated).sum(axis=0).astype(axes.dtype)
        axes[:, used] = (rotated / np.sqrt((rotated**2).sum(axis=0))).T
        return axes, ratios * (variances[0] / pca.explained_variance_ratio_[0]), ratios

    @property
    def north_error_(self) -> xr.DataArray:
        self._check_fitted()
        error: xr.DataArray = self.explained_variance_ * (2 / self.n_samples_) ** 0.5
        return error.rename("north_error")

    def _as_pca(self, patterns: xr.DataArray, kept: Any, dual: bool) -> PCA:
        """The model for some points of a table. Rotated patterns are not orthogonal, so their
        scores come from the `dual` basis, which gives the least-squares fit."""
        dims, model = self.mean_.dims, PCA(missing="mean").set_output(transform="default")
        mean, scale, weights = (
            each.transpose(*dims).values.ravel()[kept]
            for each in (self.mean_, self.scale_, self.weights_)
        )
        used = (weights > 0) & ~np.isnan(mean)
        axes = patterns.transpose("mode", *dims).values.reshape(-1, self.mean_.size)[:, kept]
        axes = np.where(used, axes, 0)
        if dual:
            left, lengths, right = linalg.svd(axes)
            axes = left / lengths @ right
        model.components_, model.mean_ = axes, mean
        model.scale_ = np.divide(scale, weights, out=np.ones(len(mean)), where=used)
        return model  # type: ignore[no-any-return]

    def transform(self, X: xr.DataArray) -> xr.DataArray:
        """The scores of `X`, the principal component time series, as (time, mode); lazy for Dask.

        A single map gives one score for each mode.
        """
        self._check_fitted()
        grid, single = self.mean_, self.dim not in _field(X).dims
        if set(X.dims) - {self.dim} != set(grid.dims):
            raise ValueError(
                f"X has the dimensions {list(X.dims)}, and the fit had {[self.dim, *grid.dims]}."
            )
        check_same_grid(grid, X, "X")
        field = X.expand_dims(self.dim) if single else X
        observed = grid.notnull().values.ravel() if self.missing == "error" else None
        table, kept = table_of(field, self.dim, Points(grid, observed, fitting=False))
        scores = self._as_pca(self.components_, kept, self.rotation is not None).transform(table)
        found = xr.DataArray(scores, _coordinates_along(field, [self.dim]), (self.dim, "mode"))
        found = found.assign_coords(mode=self.components_["mode"].values).rename("scores")
        return found.isel({self.dim: 0}) if single else found

    def fit_transform(self, X: xr.DataArray, y: Any = None) -> xr.DataArray:
        """`fit`, then `transform` the same field."""
        return self.fit(X).transform(X)

    def inverse_transform(self, X: xr.DataArray) -> xr.DataArray:
        """The field, in its own units, that has the scores `X`, which may hold only some modes."""
        self._check_fitted()
        if "mode" not in _field(X).dims and "mode" in X.coords:
            X = X.expand_dims("mode")
        modes, grid = self.components_["mode"].values, self.mean_
        given = X["mode"].values if "mode" in X.coords else modes
        if X.sizes.get("mode") != len(given) or not np.isin(given, modes).all():
            raise ValueError(
                f"X needs the dimension 'mode', with some of the labels {modes.tolist()}, but has "
                f"{dict(X.sizes)}" + (f" and {given.tolist()}." if given is not modes else ".")
            )
        others: list[Hashable] = [name for name in X.dims if name != "mode"]
        scores = X.transpose(*others, "mode").data
        model = self._as_pca(self.components_.sel(mode=given), slice(None), dual=False)
        rows = model.inverse_transform(scores.reshape(-1, len(given)))
        values = rows.reshape(*scores.shape[:-1], *grid.shape)
        found = xr.DataArray(values, grid.coords, (*others, *grid.dims), grid.name)
        return found.assign_coords(_coordinates_along(X, others))
