"""Labels of columns and rows: checks them, and puts them on results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .adapters import adapter_of
from .arrays import Array, is_a, labels_of, matrix, row_labels_of

_MOST_NAMES = 12

index_of = row_labels_of


def listing(items: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, items[:_MOST_NAMES]))
    return shown if len(items) <= _MOST_NAMES else f"{shown} and {len(items) - _MOST_NAMES} more"


def named(columns: Sequence[int], X: Any) -> str:
    """Some columns of `X`, by label if it has any."""
    labels = labels_of(X)
    return listing([labels[j] for j in columns] if labels else list(columns))


def as_series(values: Any) -> Any:
    """A labelled vector as a pandas Series. Anything else stays as it is."""
    labelled = is_a(values, "xarray", "DataArray") and values.ndim == 1 and values.indexes
    return values.to_series() if labelled else values


def permutation(found: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Where each `wanted` label is among those `found`, if both hold the same labels as text."""
    ours, theirs = list(map(str, wanted)), list(map(str, found))
    if ours == theirs:
        return list(range(len(ours)))
    places = {label: j for j, label in enumerate(theirs)}
    same = len(places) == len(theirs) == len(ours) and places.keys() == set(ours)
    return [places[label] for label in ours] if same else None


def _only_counts(labels: Sequence[Any]) -> bool:
    """Whether these are the labels 0, 1, … that pandas gives to unlabelled values."""
    return all(type(label) is int and label == i for i, label in enumerate(labels))


def order_of(found: Sequence[Any], wanted: Sequence[Any], name: str) -> list[int] | None:
    """The `permutation`, or None if the labels `found` name no columns, so that positions count.
    Labels that name other columns are refused."""
    if (order := permutation(found, wanted)) is not None or _only_counts(found):
        return order
    overlaps = not set(map(str, found)).isdisjoint(map(str, wanted))
    if overlaps or any(isinstance(label, str) for label in found):
        shown = [listing(list(map(str, labels))) for labels in (found, wanted)]
        raise ValueError(f"{name} is labelled [{shown[0]}], not [{shown[1]}].")
    return None


def aligned(values: Any, labels: Sequence[Any] | None, name: str) -> Any:
    """`values` in the order of `labels`, if it is a Series or DataArray indexed by column."""
    if labels is None or not is_a(values := as_series(values), "pandas", "Series"):
        return values
    order = order_of(values.index.tolist(), labels, name)
    return values if order is None else values.iloc[order]


def square(C: Any, name: str) -> Array:
    """A matrix of columns by columns, with any labelled rows in the order of its columns."""
    values, rows, columns = matrix(C, name), row_labels_of(C), labels_of(C)
    if rows is None or columns is None or _only_counts(rows := rows.tolist()):
        return values
    order = permutation(rows, columns)
    return values if order is None or order == sorted(order) else values[order]


def check_same_rows(X: Any, values: Any, name: str) -> None:
    """Refuse labelled values that could be matched to the rows of `X` by label or by position."""
    theirs = row_labels_of(values)
    ours = None if theirs is None else row_labels_of(X)
    if ours is None or len(ours) != len(theirs) or ours.equals(theirs):
        return
    shared = np.asarray(ours.isin(theirs)) if ours.nlevels == theirs.nlevels else np.array([False])
    remedy = f"or {name}.to_numpy() to match them by position"
    if shared.all():
        raise ValueError(
            f"{name} has the index of the data in another order. Pass {name}.loc[X.index] to "
            f"match rows by label, {remedy}."
        )
    if shared.any() and not _only_counts(theirs.tolist()):
        raise ValueError(
            f"{name} has only part of the index of the data. Pass {name}.reindex(X.index) to "
            f"match rows by label, {remedy}."
        )


def check_same_columns(expected: list[str] | None, X: Any) -> None:
    """Refuse a frame whose labels differ from those, as text, that were seen before."""
    labels = labels_of(X)
    if expected is not None and labels is not None and list(map(str, labels)) != expected:
        remedy = ""
        if set(expected) <= {label for label in labels if isinstance(label, str)}:
            rows = ":, " if is_a(X, "anndata", "AnnData") else ""
            remedy = (
                f" X has all of them: select them, as in X[{rows}list(model.feature_names_in_)]."
            )
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"expected the columns [{listing(expected)}], but got [{listing(labels)}].{remedy}"
        )


def like(X: Any, values: Array, name: str | None = None) -> Any:
    """`values` labelled as `X` is, if that is a data frame. A vector is named `name`."""
    return adapter_of(X).like(X, values, name)


def table(X: Any, values: Array, rows: Any, columns: list[str], key: str = "row") -> Any:
    """`values` as a frame, if `X` is labelled. Where its library has no index, any labels of the
    `rows` are the first column, which is named `key`."""
    if labels_of(X) is None and row_labels_of(X) is None:
        return values
    return adapter_of(X).table(X, values, rows, columns, key)
