"""Tables with categorical columns, as numbers that the core reads.

The core knows a category by its level: the category itself if that is a number, and else its
position among the column's sorted categories. NaN is a missing value.
"""

import datetime
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _of_frame, arrays, source_of, spelling
from .adapters import Adapter, adapter_of, unwrap
from .forms import Coded, ColumnBuffers, column_name
from .integers import CHECKED
from .labels import check_same_rows
from .numeric import Array, check_shape, joined
from .source import Source

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
#: float64 tells whole numbers apart up to this size.
_EXACT = 2**53


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) and not isinstance(value, bool | complex)


def _plain(value: Any) -> Any:
    """A value as a Python object, or None if it is missing. Arrow reads an empty field as ""."""
    if isinstance(value, np.generic) and not isinstance(value, _TIMES):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return value if value.strip() else None
    if value is getattr(sys.modules.get("pandas"), "NA", None) or value != value:
        return None
    return value


def _sorted(values: set[Any]) -> Array:
    """Categories in an order that does not depend on a container's codes."""
    try:
        ordered = sorted(values)
    except TypeError:
        ordered = sorted(values, key=lambda value: (type(value).__name__, str(value)))
    return np.fromiter(ordered, object, len(ordered))


def levels_of(categories: Any) -> Array:
    """The levels of a column's categories. A numeric column has one level, which is NaN."""
    if categories is None:
        return np.array([np.nan])
    categories = np.asarray(categories)
    return categories if categories.dtype.kind in "iuf" else np.arange(len(categories))


def _looked_up(column: Coded, table: Sequence[Any]) -> Array:
    """Each row's entry in `table`, which has one for each distinct value."""
    entries = np.array([*table, np.nan] if column.codes.min(initial=0) < 0 else table, float)
    if np.array_equal(entries, np.arange(len(entries))):
        return column.codes
    # Positions among a few categories are exact in the narrowest types, which are quickest.
    if np.isin(entries[~np.isnan(entries)], np.arange(256)).all():
        entries = entries.astype(np.float16 if np.isnan(entries).any() else np.uint8)
    return entries.take(column.codes)


class Table:
    """The columns of `X`: the buffers of those that hold numbers, and the codes of the others."""

    def __init__(self, X: Any) -> None:
        if hasattr(X, "partitions") and any(t.kind not in "iuf" for t in getattr(X, "dtypes", ())):
            X = X.compute()
        self.given, self.labels, adapter = X, arrays.labels_of(X), adapter_of(X)
        #: The columns that are not plain numbers. If there are none, the core reads `X` itself.
        self.coded: dict[int, Coded] = {}
        self._columns: list[Any] = []
        if self.labels is not None and hasattr(adapter, "columns"):
            self._columns, self._rows = list(adapter.columns(X)), len(X)
        elif isinstance(form := unwrap(X, "X"), np.ndarray) and form.dtype.kind in "OUSTbMm":
            # NumPy turns the numbers in a list into text if it also holds text.
            form = np.array(X, object) if isinstance(X, list | tuple) else form
            check_shape(form.shape)
            adapter, self._columns, self._rows = Adapter(), list(form.T), len(form)
        self._adapter: Any = adapter
        #: The number of columns, if they were looked at one by one.
        self.width = len(self._columns) or None
        for j, column in enumerate(self._columns):
            if (coded := adapter.coded(column, self.name(j))) is not None:
                coded.values = list(map(_plain, coded.values))
                self.coded[j] = coded

    def name(self, j: int) -> str:
        return column_name(self.labels[j] if self.labels else j, "X")

    def _buffers(self, j: int) -> list[Array]:
        column = self._columns[j]
        if isinstance(column, np.ndarray):
            return [column]
        return list(self._adapter.buffers(column, self.name(j)))

    def _source(self, made: dict[int, Array], sample_weight: Any) -> Source:
        """The table, with some of its columns replaced."""
        if not made:
            return source_of(self.given, sample_weight)
        buffers = [[made[j]] if j in made else self._buffers(j) for j in range(len(self._columns))]
        frame = ColumnBuffers(self.labels or range(len(buffers)), buffers, self._rows)
        source = _of_frame(self.given, frame, "X", CHECKED)
        source.labels = self.labels
        if sample_weight is not None:
            check_same_rows(self.given, sample_weight, "sample_weight")
            source.weigh(sample_weight)
        return source

    def for_fit(self, sample_weight: Any, mixed: bool) -> tuple[Source, dict[int, Array]]:
        """The rows, and the possible categories of each column that does not hold plain numbers."""
        made, found = {}, {}
        for j, column in self.coded.items():
            values = {value for value in column.values if value is not None}
            if not column.declared:
                for value in column.values:
                    if isinstance(value, _TIMES) or arrays.is_a(value, "pandas", "Period"):
                        spelling.refuse_dates(self.name(j), value)
                if values and all(map(_is_number, values)):
                    table = arrays.numbers(np.array(column.values, object), self.name(j))
                    made[j] = _looked_up(column, table.tolist())
                    continue
            spelling.review(self.name(j), column, mixed)
            found[j] = _sorted(values)
            places = {value: place for place, value in enumerate(found[j])}
            made[j] = _looked_up(column, [places.get(v, np.nan) for v in column.values])
        return self._source(made, sample_weight), found

    def fitted(self, j: int, levels: Array, possible: Array | None) -> Array | None:
        """The categories of a column, given the levels that the core has found in it."""
        if np.isnan(levels).any():
            return None
        if possible is not None:
            found: Array = possible[levels.astype(int)]
            small = len(found) and all(type(v) in (int, float) and abs(v) < _EXACT for v in found)
            return np.array(found.tolist()) if small else found
        if (abs(levels) >= _EXACT).any():
            raise ValueError(
                f"{self.name(j)} holds numbers past 2**53, which get rounded. Convert it to text."
            )
        return levels.astype(int) if (levels == levels.round()).all() else levels

    def for_model(self, categories: Sequence[Any], sample_weight: Any) -> Source:
        """The rows, with each value matched to a model's `categories`."""
        own = [None if known is None else np.asarray(known) for known in categories]
        texts = [
            j for j, known in enumerate(own) if known is not None and known.dtype.kind in "OUb"
        ]
        if texts and not self._columns:
            whole = arrays.matrix(self.given)
            self._columns, self._rows = list(whole.T), len(whole)
        made = {}
        for j, known in enumerate(own[: len(self._columns)]):
            column = self.coded.get(j)
            if column is None and j in texts:
                values, codes = np.unique(
                    arrays.numbers(joined(self._buffers(j)), self.name(j)), return_inverse=True
                )
                column = Coded(codes, list(map(_plain, values)))
            if column is not None:
                made[j] = _looked_up(column, self._matched(j, column, known))
        return self._source(made, sample_weight)

    def _matched(self, j: int, column: Coded, known: Array | None) -> list[Any]:
        if known is None:
            if wrong := [v for v in column.values if not (v is None or _is_number(v))]:
                spelling.refuse_text(self.name(j), wrong)
            return [np.nan if value is None else value for value in column.values]
        places = dict(zip(known.tolist(), levels_of(known).tolist(), strict=True))
        spelling.review_unseen(self.name(j), column, places)
        return [places.get(value, np.nan) for value in column.values]
