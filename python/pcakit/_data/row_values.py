"""A value for each row, as `groups` and a plot's `color` take it, from any container."""

import datetime
import re
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from .arrays import Array, is_a, is_sparse, labels_of
from .labels import check_same_rows, index_of, listing


class Values(NamedTuple):
    """One value for each row."""

    title: str
    kind: Literal["labels", "integers", "floats", "dates"]
    values: Array
    missing: Array
    #: The categories in their own order, where the container has one.
    order: list[Any] | None = None

    def groups(self) -> tuple[list[Any], Array]:
        """The labels that occur, in order, and each row's place among them: -1 where missing."""
        present, codes = self.values[~self.missing].tolist(), np.full(len(self.values), -1)
        seen = dict.fromkeys(present)
        labels = [x for x in self.order if x in seen] if self.order else _sorted(list(seen))
        places = {label: i for i, label in enumerate(labels)}
        codes[~self.missing] = [places[label] for label in present]
        return labels, codes


def _sorted(labels: list[Any]) -> list[Any]:
    """Text is sorted with its digits read as numbers, so that "c2" comes before "c10"."""

    def natural(label: Any) -> list[Any]:
        parts = re.split(r"(\d{1,18})", str(label))
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    try:
        return sorted(labels, key=natural if any(isinstance(x, str) for x in labels) else None)
    except TypeError:
        return sorted(labels, key=natural)


def _named_columns(X: Any) -> list[Any]:
    """Every name that `_column` knows."""
    names = list(labels_of(X) or ())
    if is_a(X, "anndata", "AnnData"):
        return [*X.obs.columns, *names]
    if is_a(X, "xarray", "DataArray"):
        return [*(name for name, c in X.coords.items() if c.dims == X.dims[:1]), *names]
    if is_a(X, "pandas", "DataFrame"):
        names += [name for name in X.index.names if name is not None]
    return names


def names_column(X: Any, value: Any) -> bool:
    return isinstance(value, str) and value in _named_columns(X)


def _column(X: Any, name: str) -> Any:
    if is_a(X, "anndata", "AnnData") and name in X.obs:
        return X.obs[name]
    if is_a(X, "xarray", "DataArray"):
        return X[name] if name in X.coords else X.sel({X.dims[-1]: name})
    if is_a(X, "pandas", "DataFrame") and name not in X.columns:
        return X.index.get_level_values(name)
    if hasattr(X, "var_names"):
        gene = X[:, name].X
        return np.ravel(gene.toarray() if is_sparse(gene) else gene)
    return X[name]


def features(model: Any, X: Any, *arguments: Any) -> Any:
    """`X` without the columns that only describe its rows, if one of the `arguments` names one."""
    named, columns = [a for a in arguments if names_column(X, a)], labels_of(X)
    if not named or not columns or len(columns) <= getattr(model, "n_features_in_", np.inf):
        return X
    fitted = getattr(model, "feature_names_in_", getattr(model, "_labels", None))
    wanted = set(map(str, columns)) - set(named) if fitted is None else set(fitted)
    kept = [column for column in columns if str(column) in wanted]
    if is_a(X, "xarray", "DataArray"):
        return X.sel({X.dims[-1]: kept})
    if hasattr(X, "var_names"):
        return X[:, kept]
    return X.select(kept) if hasattr(X, "select") else X[kept]


def _unpacked(values: Any) -> tuple[Array, list[Any] | None]:
    """An array that keeps the values' own types, and the order of any categories."""
    dtype = getattr(values, "dtype", None)
    if is_a(dtype, "pandas", "CategoricalDtype"):
        return np.asarray(values.astype(object)), list(values.dtype.categories)
    if is_a(values, "polars", "Series"):
        ordered = is_a(dtype, "polars", "Enum")
        return _objects(values.to_list()), list(values.dtype.categories) if ordered else None
    if hasattr(values, "to_pylist"):
        if not getattr(values.type, "ordered", False):
            return _objects(values.to_pylist()), None
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return _objects(whole.to_pylist()), whole.dictionary.to_pylist()
    if isinstance(values, list | tuple):
        return _objects(values), None
    if is_a(dtype, "pandas.api.extensions", "ExtensionDtype"):
        return np.asarray(values.astype(object)), None
    return np.asarray(values), None


def _objects(items: Any) -> Array:
    return np.fromiter(items, object, len(items))


def _is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked or is_a(value, "pandas.api.typing", "NAType"):
        return True
    return bool(value != value)


def _typed(objects: Array, missing: Array) -> Array:
    """Objects as numbers, dates or durations, if they all are."""
    present = objects[~missing]
    if len(present) and is_a(present[0], "pandas", "Period"):
        present = _objects([period.start_time for period in present])
    kinds = set(map(type, present))
    if not kinds or not kinds.isdisjoint({bool, np.bool_}):
        return objects
    for wanted, dtype in (
        ((datetime.timedelta, np.timedelta64), "m8[us]"),
        ((datetime.date, np.datetime64), "M8[us]"),
        ((Integral,), "i8"),
        ((Real,), "f8"),
    ):
        if all(issubclass(kind, wanted) for kind in kinds):
            typed = np.zeros(len(objects), dtype)
            # A date with a time zone is shown in its local time.
            local = [x.replace(tzinfo=None) if hasattr(x, "tzinfo") else x for x in present]
            try:
                typed[~missing] = local
            except OverflowError:
                return objects
            return typed
    return objects


def _classified(title: str, array: Array, missing: Array, order: list[Any] | None) -> Values:
    if array.dtype.kind in "OT":
        array = array.astype(object, copy=False)
        missing = missing | np.fromiter(map(_is_missing, array), bool, len(array))
        array = array if order else _typed(array, missing)
    if array.dtype.kind in "fmM":
        missing = missing | ~np.isfinite(array)
    if array.dtype.kind == "m":
        seconds = array / np.timedelta64(1, "s")
        days = np.abs(seconds[~missing]).max(initial=0) >= 86_400
        title = f"{title} ({'days' if days else 's'})".strip()
        return Values(title, "floats", seconds / (86_400 if days else 1), missing)
    if array.dtype.kind == "M":
        return Values(title, "dates", array, missing)
    if array.dtype.kind in "iuf":
        return Values(title, "floats" if array.dtype.kind == "f" else "integers", array, missing)
    return Values(title, "labels", array, missing, order)


def _one_per_row(given: Any, X: Any, name: str, count: int) -> Any:
    """The user's container, or the column that it names, once it is known to suit the rows."""
    if isinstance(given, str):
        if not names_column(X, given):
            known = _named_columns(X)
            raise ValueError(
                f"{name}={given!r} is not a column of X, which has "
                + (f"[{listing(known)}]." if known else "no names. Pass a value for each row.")
                + " For one colour, pass it as palette." * (name == "color")
            )
        given = _column(X, given)
    given = given.compute() if hasattr(given, "compute") else given
    if is_a(given, "pandas", "DataFrame") and given.shape[1] == 1:
        given = given.iloc[:, 0]
    shape = getattr(given, "shape", (len(given),) if hasattr(given, "__len__") else ())
    if tuple(shape) != (count,) or isinstance(given, dict | set):
        raise ValueError(
            f"{name} must have one value for each of {count} rows, in their order, but is a "
            f"{type(given).__name__} of shape {tuple(shape)}."
        )
    check_same_rows(X, given, name)
    return given


def row_values(given: Any, X: Any, name: str, count: int) -> Values:
    values = _one_per_row(given, X, name, count)
    title = given if isinstance(given, str) else getattr(values, "name", None)
    if is_a(values, "xarray", "DataArray"):
        values = values.data
    elif is_a(values, "netCDF4", "Variable"):
        # Only a slice has the mask.
        values = values[:]
    masked = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else np.zeros(count, bool)
    array, order = _unpacked(values)
    return _classified("" if title is None else str(title), array, masked, order)


def row_names(labels: Any, X: Any, count: int) -> Any:
    """A name for each row: None, the index for True, or the `labels` themselves."""
    if labels is None or labels is False:
        return None
    if labels is True:
        index = index_of(X)
        if index is None:
            return range(count)
        return index.astype(str) if index.dtype.kind == "M" else index
    return _unpacked(_one_per_row(labels, X, "labels", count))[0]
