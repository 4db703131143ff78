"""Arrow tables, record batches and arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ..forms import Coded
from ..numeric import NO_VECTOR, Array, common_length, joined, rows_of
from .frames import FrameAdapter

_LISTS = (pa.FixedSizeListType, pa.ListType, pa.LargeListType)


class _Arrow(FrameAdapter):
    library = pa

    def column_labels(self, X: Any) -> list[Any] | None:
        # narwhals knows no record batch, and refuses names that repeat.
        return X.schema.names if isinstance(X, pa.Table | pa.RecordBatch) else None

    def columns(self, X: Any) -> Iterable[Any]:
        return X.columns  # type: ignore[no-any-return]

    def buffers(self, column: Any, what: str) -> list[Array]:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            return [np.asarray(column.to_numpy() if isinstance(column, pa.Tensor) else column)]
        if isinstance(column.type, pa.BaseExtensionType):
            column = column.cast(column.type.storage_type)
        if isinstance(column.type, pa.DictionaryType):
            # NumPy would read a null as one of the dictionary's values.
            column = column.cast(column.type.value_type)
        parts = getattr(column, "chunks", [column]) or [pa.array([], column.type)]
        if isinstance(column.type, _LISTS):
            return [self._vectors(parts, what)]
        return [self._values(part) for part in parts]

    def coded(self, column: Any, what: str) -> Coded | None:
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_nested
        if any(test(column.type) for test in numeric):
            return None
        if column.null_count == len(column):
            return Coded(np.full(len(column), -1), [])
        whole = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
        encoded = whole.dictionary_encode().combine_chunks()
        codes = np.asarray(encoded.indices.cast(pa.int32()).fill_null(-1))
        return Coded(codes, encoded.dictionary.to_pylist(), pa.types.is_dictionary(column.type))

    def _values(self, part: Any) -> Array:
        if part.null_count and pa.types.is_integer(part.type):
            # Arrow would round large integers to floats.
            return np.ma.masked_array(np.asarray(part.fill_null(0)), np.asarray(part.is_null()))
        return np.asarray(part)

    def _vectors(self, parts: list[Any], what: str) -> Array:
        lengths = joined([np.asarray(part.value_lengths().fill_null(NO_VECTOR)) for part in parts])
        width = getattr(parts[0].type, "list_size", None) or common_length(lengths, what)
        flat = [buffer for part in parts for buffer in self.buffers(part.flatten(), what)]
        return rows_of(joined(flat), lengths, width)


ADAPTER = _Arrow()
