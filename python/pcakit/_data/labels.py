"""Labels of columns and rows: checks them, and puts them on results."""

import sys
from collections.abc import Sequence
from typing import Any

from .arrays import Array, is_a, is_frame, labels_of, row_labels_of

_MOST_NAMES = 12


def listing(items: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, items[:_MOST_NAMES]))
    return shown if len(items) <= _MOST_NAMES else f"{shown} and {len(items) - _MOST_NAMES} more"


def named(columns: Sequence[int], X: Any) -> str:
    """Some columns of `X`, by label if it has any."""
    labels = labels_of(X)
    return listing([labels[j] for j in columns] if labels else list(columns))


def as_series(values: Any) -> Any:
    labelled = is_a(values, "xarray", "DataArray") and values.ndim == 1 and values.indexes
    return values.to_series() if labelled else values


def aligned(values: Any, labels: Sequence[Any] | None, name: str) -> Any:
    """`values` in the order of `labels`, if it is a Series or DataArray indexed by column."""
    if labels is None or not is_a(values := as_series(values), "pandas", "Series"):
        return values
    wanted, found = list(map(str, labels)), list(map(str, values.index))
    if found == wanted:
        return values
    if sorted(found) == sorted(set(wanted)):
        places = {label: j for j, label in enumerate(found)}
        return values.iloc[[places[label] for label in wanted]]
    overlaps = not set(found).isdisjoint(wanted) and list(values.index) != list(range(len(found)))
    if overlaps or any(isinstance(label, str) for label in values.index):
        raise ValueError(f"{name} is labelled [{listing(found)}], not [{listing(wanted)}].")
    return values


def index_of(X: Any) -> Any:
    """The row labels of any container that has some."""
    pandas = is_a(X, "pandas", "DataFrame") or is_a(X, "pandas", "Series")
    return X.index if pandas else row_labels_of(X)


def check_same_rows(X: Any, values: Any, name: str) -> None:
    """Refuse labelled values that could be matched to the rows of `X` by label or by position."""
    theirs = index_of(as_series(values))
    ours = None if theirs is None else index_of(X)
    if ours is None or len(ours) != len(theirs):
        return
    if not ours.equals(theirs) and ours.isin(theirs).all():
        raise ValueError(
            f"{name} has the index of the data in another order. Pass {name}.loc[X.index] to "
            f"match rows by label, or {name}.to_numpy() to match them by position."
        )


def check_same_columns(expected: list[str] | None, X: Any) -> None:
    """Refuse a frame whose labels differ from those, as text, that were seen before."""
    labels = labels_of(X)
    if expected is not None and labels is not None and list(map(str, labels)) != expected:
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"expected the columns [{listing(expected)}], but got [{listing(labels)}]."
        )


def like(X: Any, values: Array, name: str | None = None) -> Any:
    """`values` labelled as `X` is, if that is a data frame. A vector is named `name`."""
    if not is_frame(X):
        return values
    labels = labels_of(X)
    library = sys.modules[
        next(
            m
            for m in ("pandas", "polars", "pyarrow")
            if is_a(X, m, "DataFrame") or is_a(X, m, "Table")
        )
    ]
    if library.__name__ == "pandas":
        if values.ndim == 1:
            return library.Series(values, index=X.index, name=name, copy=False)
        return library.DataFrame(values, index=X.index, columns=X.columns, copy=False)
    if library.__name__ == "polars":
        if values.ndim == 1:
            return library.Series(name, values)
        return library.DataFrame(values, schema=labels, orient="row")
    return (
        library.array(values) if values.ndim == 1 else library.table(list(values.T), names=labels)
    )


def table(X: Any, values: Array, rows: Any, columns: list[str], key: str = "row") -> Any:
    """`values` as a frame, if `X` is labelled. Where its library has no index, any labels of the
    `rows` are the first column, which is named `key`."""
    if labels_of(X) is None and index_of(X) is None:
        return values
    named = ({} if rows is None else {key: list(rows)}) | dict(zip(columns, values.T, strict=True))
    if is_a(X, "polars", "DataFrame"):
        return sys.modules["polars"].DataFrame(named)
    if is_a(X, "pyarrow", "Table") or is_a(X, "pyarrow", "RecordBatch"):
        return sys.modules["pyarrow"].table(named)
    return sys.modules["pandas"].DataFrame(values, index=rows, columns=columns, copy=False)
