"""Labels of columns and rows: checks them, and puts them on results."""

import sys
from collections.abc import Sequence
from typing import Any

from .arrays import Array, is_a, is_frame, labels_of

_MOST_NAMES = 12


def listing(items: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, items[:_MOST_NAMES]))
    return shown if len(items) <= _MOST_NAMES else f"{shown} and {len(items) - _MOST_NAMES} more"


def named(columns: Sequence[int], X: Any) -> str:
    """Some columns of `X`, by label if it has any."""
    labels = labels_of(X)
    return listing([labels[j] for j in columns] if labels else list(columns))


def aligned(values: Any, labels: Sequence[Any] | None, name: str) -> Any:
    """`values` in the order of `labels`, if it is a Series that is indexed by column."""
    if labels is None or not is_a(values, "pandas", "Series"):
        return values
    wanted, found = list(map(str, labels)), list(map(str, values.index))
    if found != wanted and sorted(found) == sorted(set(wanted)):
        return values.iloc[[found.index(label) for label in wanted]]
    if found != wanted and any(isinstance(label, str) for label in values.index):
        raise ValueError(f"{name} is labelled [{listing(found)}], not [{listing(wanted)}].")
    return values


def check_same_rows(X: Any, values: Any, name: str) -> None:
    """Refuse a Series that could be matched to the rows of `X` by label or by position."""
    if is_a(values, "pandas", "Series") and (
        is_a(X, "pandas", "DataFrame") or is_a(X, "pandas", "Series")
    ):
        ours, theirs = X.index, values.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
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
