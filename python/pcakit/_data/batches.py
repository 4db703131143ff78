"""Rows that come as an iterable of batches, such as a generator or a data loader."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from . import arrays

_TABLE_MARKS = ("__array__", "__array_interface__", "__dlpack__", "shape")
_ENDED = object()


def _dimensions(value: Any) -> int:
    """The dimensions of an array or of nested lists, found without converting them."""
    if isinstance(value, list | tuple):
        return 1 + (_dimensions(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))


def is_iterable_of_batches(X: Any) -> bool:
    """Whether `X` yields tables, and is not itself a table."""
    if isinstance(X, str | bytes | Mapping) or any(hasattr(X, mark) for mark in _TABLE_MARKS):
        return False
    if isinstance(X, Sequence):
        return len(X) > 0 and _dimensions(X[0]) > 1
    return isinstance(X, Iterable)


def _rows_of(item: Any) -> Any:
    """The table in one item. A data loader puts it first in a list, before any targets."""
    if isinstance(item, Mapping):
        raise TypeError(
            f"A batch must be a table, not a mapping with the keys {list(item)}. "
            "Pass a generator that picks one: (batch[key] for batch in X)."
        )
    return item[0] if isinstance(item, list | tuple) and _dimensions(item) > 2 else item


def _with_slices(tables: Iterator[Any], weights: Any) -> Iterator[tuple[Any, Any]]:
    weights, end = arrays.vector(weights, "sample_weight"), 0
    for table in tables:
        start, end = end, end + (table.shape[0] if hasattr(table, "shape") else len(table))
        if end > len(weights):
            raise ValueError(f"sample_weight has {len(weights)} values, and X has more rows.")
        yield table, weights[start:end]
    if end < len(weights):
        raise ValueError(f"sample_weight has {len(weights)} values for {end} rows.")


def weighted_batches(X: Iterable[Any], sample_weight: Any) -> Iterator[tuple[Any, Any]]:
    """Each batch with its weights. These are one vector for all rows, or an item for each batch."""
    tables = map(_rows_of, X)
    if sample_weight is None or np.isscalar(sample_weight):
        yield from zip(tables, repeat(sample_weight))
    elif _dimensions(sample_weight) == 1:
        yield from _with_slices(tables, sample_weight)
    else:
        items = iter(sample_weight)
        for table in tables:
            if (weights := next(items, _ENDED)) is _ENDED:
                raise ValueError("sample_weight has fewer items than X has batches.")
            yield table, weights
        if next(items, _ENDED) is not _ENDED:
            raise ValueError("sample_weight has more items than X has batches.")
