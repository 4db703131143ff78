"""Labelled values that users assign to a model's attributes, or pass to it as scores."""

from typing import Any

import numpy as np

from . import arrays, labels
from .numeric import is_masked

#: The attributes that have a value for each column, and the axis that those lie along.
_COLUMN_AXES = {
    **dict.fromkeys(("mean_", "means_", "scale_", "var_", "noise_variance_"), -1),
    **dict.fromkeys(("uniquenesses_", "communalities_", "components_", "X_fit_"), -1),
    **dict.fromkeys(("whitening_", "whitening_matrix_"), -1),
    **dict.fromkeys(("loadings_", "mixing_", "structure_"), 0),
}


def _axis_labels(value: Any) -> list[Any]:
    """The labels along each axis of a vector or a matrix. An axis without any has None."""
    rows = arrays.row_labels_of(value)
    both = [None if rows is None else rows.tolist(), arrays.labels_of(value)]
    return both[: len(getattr(value, "shape", ()))] if np.ndim(value) <= 2 else []


def _component_names(model: Any, count: int) -> list[list[str]]:
    """The names that `set_output` gives the components, and those that the diagnostics give."""
    prefix = type(model).__name__.lower()
    return [[f"{prefix}{i}" for i in range(count)], [f"PC{i + 1}" for i in range(count)]]


def _order(model: Any, name: str, found: list[Any], per_column: bool) -> list[int] | None:
    state = vars(model)
    columns = state.get("feature_names_in_", state.get("_labels"))
    if per_column:
        # Another length is one step of a larger edit, such as dropping a column.
        comparable = columns is not None and len(columns) == len(found)
        return labels.order_of(found, list(columns), name) if comparable else None
    if not all(isinstance(label, str) for label in found):
        return None
    known = [*_component_names(model, len(found)), *([] if columns is None else [list(columns)])]
    return next(filter(None, (labels.permutation(found, names) for names in known)), None)


def assigned(model: Any, name: str, value: Any) -> Any:
    """The `value` of a public attribute, in the model's order of columns and components.

    A value whose labels cannot be matched yet keeps them, for `check_assigned`.
    """
    if is_masked(value) and value.dtype.kind in "iuf":
        return arrays.numbers(value, name)
    if isinstance(value, list | tuple | np.ndarray) or not hasattr(value, "shape"):
        return value
    axes = _axis_labels(value)
    matched = value
    for axis, found in enumerate(axes):
        per_column = _COLUMN_AXES.get(name) in (axis, axis - len(axes))
        order = None if found is None else _order(model, name, found, per_column)
        if order and order != sorted(order):
            matched = np.take(arrays.numbers(matched, name), order, axis)
    return matched


def check_assigned(model: Any, columns: list[Any]) -> None:
    """Refuse `columns` unless every attribute that has labels of its own has them in that order."""
    for name in _COLUMN_AXES.keys() & vars(model).keys():
        value = vars(model)[name]
        if isinstance(value, np.ndarray | np.generic) or not hasattr(value, "shape"):
            continue
        axes = _axis_labels(value)
        found = axes[_COLUMN_AXES[name]] if axes else None
        order = None if found is None else labels.order_of(found, columns, name)
        if order and order != sorted(order):
            raise ValueError(
                f"{name} has the columns in another order than X, and the model has no "
                f"feature_names_in_ to match them by: [{labels.listing(found or [])}]."
            )


def ordered_scores(model: Any, X: Any) -> Any:
    """Scores whose labels name the components. One labelled row is put in order, and a table in
    another order is refused."""
    series = labels.as_series(X)
    one_row = arrays.is_a(series, "pandas", "Series")
    found = series.index.tolist() if one_row else arrays.labels_of(X)
    if found is None or not all(isinstance(label, str) for label in found):
        return X
    known = [list(model.get_feature_names_out()), _component_names(model, len(found))[1]]
    for names in known:
        if len(names) == len(found) and not set(found).isdisjoint(names):
            if one_row:
                return labels.aligned(series, names, "X")
            labels.check_same_columns(names, X)
    return X
