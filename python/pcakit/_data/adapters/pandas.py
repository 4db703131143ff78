"""pandas frames and Series."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .. import forms
from ..integers import STRICT
from ..numeric import CATEGORIES_REMEDY, READABLE, Array, real, result_type
from . import Adapter, unwrap
from .frames import FrameAdapter


def _is_one_array(X: Any) -> bool:
    """Whether pandas seems to hold all columns in one block, which it hands out without a copy."""
    bases = [X.iloc[:, j].to_numpy().base for j in (0, X.shape[1] // 2, -1)]
    return bases[0] is not None and bases[0] is bases[1] is bases[2]


def _sparse_frame(X: Any, name: str) -> Any:
    """A sparse matrix if every fill value is zero, and otherwise dense blocks made on demand."""
    from scipy import sparse

    columns = [column.array for _, column in X.items()]
    values = [
        real(column.sp_values, forms.column_name(label, name), True, STRICT)
        for label, column in zip(X.columns, columns, strict=True)
    ]
    dtype = result_type(part.dtype for part in values)
    fills = real(np.array([c.fill_value for c in columns], object), name, rule=STRICT).astype(dtype)
    starts = np.cumsum([0, *map(len, values)])
    indices = np.concatenate([column.sp_index.indices for column in columns])
    stored = sparse.csc_array((np.concatenate(values, dtype=dtype), indices, starts), X.shape)
    if not fills.any():
        return stored
    rows = stored.tocsr()

    def read(start: int, end: int) -> Array:
        block, entries = np.tile(fills, (end - start, 1)), rows[start:end].tocoo()
        block[entries.row, entries.col] = entries.data
        return block

    return forms.OnDiskArray(
        X.shape, dtype, read, forms.dense_starts(X.shape, dtype), column_likes=values
    )


class _Pandas(FrameAdapter):
    """Labels go past narwhals here, because pandas allows labels that repeat or are not text."""

    table = Adapter.table

    def is_frame(self, X: Any) -> bool:
        return isinstance(X, pd.DataFrame)

    def column_labels(self, X: Any) -> list[Any] | None:
        return X.columns.tolist() if self.is_frame(X) else None

    def row_labels(self, X: Any) -> Any:
        return X.index if isinstance(X, pd.DataFrame | pd.Series) else None

    def columns(self, X: Any) -> Iterable[Any]:
        return (column for _, column in X.items())

    def buffers(self, column: Any, what: str) -> list[Array]:
        dtype = column.dtype
        if isinstance(dtype, np.dtype):
            return [unwrap(column.to_numpy(), what)]
        if isinstance(dtype, pd.ArrowDtype):
            from .arrow import ADAPTER as ARROW

            return ARROW.buffers(column.array.__arrow_array__(), what)
        if dtype.kind in "iu" and not isinstance(dtype, pd.SparseDtype):
            values = column.to_numpy(dtype.numpy_dtype, na_value=0)
            return [np.ma.masked_array(values, np.asarray(column.isna()))]
        if dtype.kind in "biuf":
            own = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", float))
            if isinstance(dtype, pd.SparseDtype) and not column.isna().any():
                return [np.asarray(column)]
            return [np.asarray(column.to_numpy(result_type([own]), na_value=np.nan))]
        if dtype.kind != "O" or dtype.name == "category":
            remedy = CATEGORIES_REMEDY if dtype.name == "category" else "Drop it"
            raise ValueError(
                f"{what} has the dtype {dtype}; it must be numeric. {remedy}. "
                'select_dtypes("number") keeps the numeric columns of a frame.'
            )
        return [column.to_numpy(dtype=object, na_value=np.nan)]

    def coded(self, column: Any, what: str) -> forms.Coded | None:
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return forms.Coded(column.array.codes, dtype.categories.tolist(), declared=True)
        if isinstance(dtype, pd.ArrowDtype):
            from .arrow import ADAPTER as ARROW

            return ARROW.coded(column.array.__arrow_array__(), what)
        if isinstance(dtype, np.dtype):
            return super().coded(column.to_numpy(), what)
        if dtype.kind in "iuf":
            return None
        codes, values = column.factorize()
        return forms.Coded(codes, values.tolist())

    def unwrap(self, X: Any, name: str) -> Any:
        if self.is_frame(X):
            dtypes = set(X.dtypes)
            if dtypes and all(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
                return _sparse_frame(X, name)
            uniform = len(dtypes) == 1 and dtypes <= READABLE
            if uniform and (X.size < forms.SMALL_FRAME or _is_one_array(X)):
                return X.to_numpy()
        elif not isinstance(X, pd.Series):
            return (
                super().unwrap(pd.Series(X), name) if getattr(X, "ndim", 0) == 1 else np.asarray(X)
            )
        return super().unwrap(X, name)

    def load(self, X: Any, name: str) -> Any:
        return super().load(X, name) if self.is_frame(X) else np.asarray(X)

    def like(self, X: Any, values: Array, name: str | None) -> Any:
        if not self.is_frame(X):
            return values
        if values.ndim == 1:
            return pd.Series(values, index=X.index, name=name, copy=False)
        return pd.DataFrame(values, index=X.index, columns=X.columns, copy=False)


ADAPTER = _Pandas()
