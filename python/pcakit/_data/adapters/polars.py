"""polars frames and Series."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from ..forms import Coded
from ..numeric import NO_VECTOR, Array, common_length, joined, rows_of
from .frames import FrameAdapter


class _Polars(FrameAdapter):
    library = pl

    def columns(self, X: Any) -> Iterable[Any]:
        return X.iter_columns()  # type: ignore[no-any-return]

    def buffers(self, column: Any, what: str) -> list[Array]:
        if isinstance(column, pl.LazyFrame):
            raise TypeError(f"{what} is a polars LazyFrame; pass the result of its .collect().")
        if isinstance(column.dtype, pl.Array | pl.List):
            return [self._vectors(column, what)]
        if column.dtype.is_integer() and column.null_count():
            # polars would make floats of them: float32 of small integers, and rounded large ones.
            return [np.ma.masked_array(column.fill_null(0).to_numpy(), column.is_null().to_numpy())]
        return [np.asarray(part) for part in column.get_chunks() or [column]]

    def coded(self, column: Any, what: str) -> Coded | None:
        if column.dtype.is_numeric() or column.dtype.is_nested():
            return None
        if column.dtype == pl.Boolean:
            return Coded(column.cast(pl.Int8).fill_null(-1).to_numpy(), [False, True])
        declared = isinstance(column.dtype, pl.Categorical | pl.Enum)
        if not declared and column.dtype != pl.String:
            return super().coded(np.array(column.to_list(), object), what)
        values = column.unique().drop_nulls().cast(pl.String)
        codes = column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(-1)
        return Coded(codes.to_numpy(), values.to_list(), declared)

    def _vectors(self, column: Any, what: str) -> Array:
        if isinstance(column.dtype, pl.Array):
            width = column.dtype.size
            lengths = np.where(column.is_null().to_numpy(), NO_VECTOR, width)
        else:
            lengths = column.list.len().cast(pl.Int64).fill_null(NO_VECTOR).to_numpy()
            width = common_length(lengths, what)
        present = column.drop_nulls() if column.null_count() else column
        flat = present.explode() if width and len(present) else pl.Series(dtype=column.dtype.inner)
        return rows_of(joined(self.buffers(flat, what)), lengths, width)


ADAPTER = _Polars()
