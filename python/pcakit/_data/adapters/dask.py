"""Dask arrays, frames and Series. `_data.distributed` runs passes over them."""

from typing import Any

from ..numeric import is_a
from . import Adapter, load, unwrap


class _Dask(Adapter):
    def column_labels(self, X: Any) -> list[Any] | None:
        return list(X.columns) if is_a(X, "dask.dataframe", "DataFrame") else None

    def row_labels(self, X: Any) -> Any:
        indexed = is_a(X, "dask.dataframe", "DataFrame") or is_a(X, "dask.dataframe", "Series")
        return X.index.compute() if indexed else None

    def unwrap(self, X: Any, name: str) -> Any:
        lazy = is_a(X, "dask.array", "Array") or is_a(X, "dask.dataframe", "DataFrame")
        return X if lazy else unwrap(X.compute(), name)

    def load(self, X: Any, name: str) -> Any:
        return load(X.compute(), name)


ADAPTER = _Dask()
