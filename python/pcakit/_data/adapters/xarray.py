"""xarray's DataArray and Variable: in memory, opened lazily, or on Dask."""

from typing import Any

import xarray as xr

from .. import forms
from . import Adapter, unwrap


class _Xarray(Adapter):
    def column_labels(self, X: Any) -> list[Any] | None:
        labelled = isinstance(X, xr.DataArray) and X.ndim > 1 and X.dims[-1] in X.coords
        return list(X.get_index(X.dims[-1])) if labelled else None

    def row_labels(self, X: Any) -> Any:
        return (
            X.indexes.get(X.dims[0]) if isinstance(X, xr.DataArray) and X.ndim in (1, 2) else None
        )

    def check_table(self, X: Any, name: str) -> None:
        if getattr(X, "ndim", 0) > 2:
            raise ValueError(
                f"Expected 2D array for {name}, got a {X.ndim}D field with dimensions {X.dims}. "
                f"Use pcakit.xarray.EOF(n_modes, dim={X.dims[0]!r}), or make a table with "
                f"{name}.stack(point={X.dims[1:]})."
            )

    def unwrap(self, X: Any, name: str) -> Any:
        if isinstance(X, xr.Dataset):
            raise TypeError(f"{name} is an xarray Dataset; pass one of {list(X.data_vars)}.")
        variable = getattr(X, "variable", X)
        if variable._in_memory or variable.chunks is not None or variable.ndim == 0:
            return unwrap(variable.data, name)
        chunk = variable.encoding.get("preferred_chunks", {}).get(variable.dims[0])
        return forms.sliced(variable, (chunk,), lambda start, end: variable[start:end].values)


ADAPTER = _Xarray()
