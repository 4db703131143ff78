"""Many data sets, as the core takes them."""

import datetime
import operator
from itertools import chain
from typing import Any

import numpy as np

from .. import _pcakit
from . import loaded
from .arrays import Array, as_array, is_a, labels_of, matrix, numbers, result_type
from .errors import Fault, explained, moved
from .integers import STRICT
from .labels import check_same_columns, check_same_rows, listing

SPOILED = "With on_error='nan', a missing value spoils only the data sets that hold it"
_SHARED, _UNKNOWN = -2, -1
_PROBLEMS = {
    _SHARED: "Group labels that several data sets share",
    _UNKNOWN: "Unknown group labels, not seen in the fit",
}


class DataSets:
    """Data sets as a stack, as a list, or as runs of the rows of one array.

    With `indices`, each data set is a column of positions in a table.
    """

    def __init__(self, Xs: Any, groups: Any, indices: Any = None) -> None:
        #: The label of each group, and the order of the rows that brings groups together.
        self.labels: Array | None = None
        self.order: Array | None = None
        #: Where each run starts, and where the last one ends.
        self.starts: Array | None = None
        self.frames, table = [Xs], None
        if indices is not None:
            if groups is not None:
                raise ValueError("Pass groups or indices, not both.")
            table = loaded(Xs, "Xs", in_place=True)
            positions, self.starts = _picked(indices)
            self.arrays = [positions[..., None]]
        elif groups is not None:
            if isinstance(groups, str):
                raise ValueError(
                    "groups must be the labels themselves, not a column's name: pass "
                    f"X.drop(columns={groups!r}) with groups=X[{groups!r}]."
                )
            check_same_rows(Xs, groups, "groups")
            rows = loaded(Xs, "Xs")
            self.labels, self.order, self.starts = _group(groups, len(rows))
            self.arrays = [rows if self.order is None else rows[self.order]]
        elif isinstance(Xs, list | tuple):
            self.arrays = [matrix(rows, f"data set {i}", rule=STRICT) for i, rows in enumerate(Xs)]
            self.frames = list(Xs)
        elif is_a(Xs, "pandas.core.groupby", "GroupBy"):
            raise TypeError("Xs is a pandas groupby: pass the table, and its labels as groups.")
        elif len(np.shape(Xs)) == 3:
            self.arrays = [numbers(Xs, "Xs", rule=STRICT)]
        else:
            raise ValueError(
                "Xs must be a 3-D array, a list of 2-D arrays, or one 2-D table with groups "
                f"or indices; got the shape {np.shape(Xs)}."
            )
        dtypes = {rows.dtype for rows in (self.arrays if table is None else [table])}
        self.core = (self.arrays, self.starts, table, bool(result_type(dtypes) == np.float32))

    def check_columns(self, expected: list[str] | None) -> list[str] | None:
        """Refuse frames whose labels differ from `expected` or each other, and return them."""
        for frame in self.frames:
            labels = None if type(frame) is np.ndarray else labels_of(frame)
            if labels is not None:
                check_same_columns(expected, frame)
                expected = list(map(str, labels))
        return expected

    def call(
        self, function: Any, *arguments: Any, remedy: str = "Leave out such rows, and any padding"
    ) -> Any:
        """Call the core, and name the group of a data set that it refuses."""
        try:
            return function(self.core, *arguments)
        except _pcakit.Refusal as refusal:
            at, where, placed = Fault(*refusal.args).data_set, "", Exception(*refusal.args)
            if at is not None and self.labels is not None and self.starts is not None:
                where = f"group {self.labels[at : at + 1].tolist()[0]!r}, "
                rows = np.arange(self.starts[-1]) if self.order is None else self.order
                own = rows[self.starts[at] :]
                placed = moved(refusal, lambda row: int(own[row]))
            frame = self.frames[(at or 0) if len(self.frames) > 1 else 0]
            raise explained(placed, frame, where=where, remedy=remedy) from None

    def mirror(self, rows: Array) -> Any:
        """Results for all data sets, one after another, in the form of the input."""
        if self.labels is not None:
            if self.order is not None:
                rows[self.order] = rows.copy()
            return rows
        if self.arrays[0].ndim == 3:
            return rows.reshape(*self.arrays[0].shape[:2], *rows.shape[1:])
        starts = np.cumsum([0, *map(len, self.arrays)]) if self.starts is None else self.starts
        return np.split(rows, starts[1:-1])


def _picked(indices: Any) -> tuple[Array, Array | None]:
    """Positions with a row for each data set, or else in one vector with the start of each list."""
    starts = None
    if isinstance(indices, list | tuple) or getattr(indices, "dtype", None) == np.dtype(object):
        try:
            starts = np.cumsum([0, *map(len, indices)])
            every = map(operator.index, chain.from_iterable(indices))
            if isinstance(next(chain.from_iterable(indices), 0), bool):
                raise TypeError("one is a mask")
            positions = np.fromiter(every, np.intp, starts[-1])
        except (TypeError, OverflowError) as error:
            raise ValueError(
                f"indices must have a list of row numbers, as integers, for each data set: {error}."
            ) from None
    else:
        positions = np.ma.filled(as_array(indices, "indices"), -1)
        if positions.ndim != 2 or positions.dtype.kind not in "iu":
            raise ValueError(
                "indices must be a 2-D array of integers with a row for each data set, or a list "
                f"of lists; got the shape {positions.shape} and the dtype {positions.dtype}."
            )
        positions = positions.astype(positions.dtype.newbyteorder("="), copy=False)
    if len(indices) == 0:
        raise ValueError("indices is empty: it has no data sets.")
    return positions, starts


def _as_dates(labels: Array) -> Array:
    """Text, or objects that are dates without a zone, as NumPy's dates. Others stay as they are."""
    plain = (
        isinstance(label, str)
        or (isinstance(label, datetime.date) and not getattr(label, "tzinfo", None))
        for label in labels.tolist()
    )
    if not all(plain):
        return labels
    return np.array([np.datetime64(getattr(label, "asm8", label)) for label in labels.tolist()])


def places_of(labels: Array, known: Array) -> Array:
    """Where each of the `labels` is among the `known` ones."""
    asked = _as_dates(labels) if known.dtype.kind == "M" and labels.dtype.kind in "OU" else labels
    if known.dtype.kind == asked.dtype.kind and known.dtype.kind in "mM":
        unit = np.promote_types(known.dtype, asked.dtype)
        known, asked = known.astype(unit, copy=False), asked.astype(unit, copy=False)
    if known.dtype.kind == asked.dtype.kind in "iufmMU" and (known[1:] > known[:-1]).all():
        found = known.searchsorted(asked)
        found[known.take(found, mode="clip") != asked] = _UNKNOWN
    else:
        places: dict[Any, int] = {}
        for i, label in enumerate(known.tolist()):
            places[label] = _SHARED if label in places else i
        found = np.array([places.get(label, _UNKNOWN) for label in asked.tolist()], int)
    for code, problem in _PROBLEMS.items() if found.min(initial=0) < 0 else ():
        if (bad := labels[found == code]).size:
            shown = bad.astype(str) if bad.dtype.kind in "mM" else bad
            raise ValueError(f"{problem}: {listing(shown.tolist())}.")
    return found


def _group(groups: Any, rows: int) -> tuple[Array, Array | None, Array]:
    """The sorted labels, any order that the rows need, and where each group's rows then start."""
    labels = as_array(groups, "groups")
    if labels.shape != (rows,):
        raise ValueError(
            f"groups must have one label for each of {rows} rows, but has the shape {labels.shape}."
        )
    try:
        if np.ma.isMA(labels) or (labels != labels).any():
            raise TypeError("a label is missing")
        # Records can be sorted, but not compared.
        in_order = labels.dtype.names is None and not (labels[1:] < labels[:-1]).any()
        order = None if in_order else np.argsort(labels, kind="stable")
    except TypeError as error:
        raise ValueError(
            f"groups must be labels that can be sorted, with none missing: {error}"
        ) from None
    labels = labels if order is None else labels[order]
    edges = np.ones(rows + 1, bool)
    edges[1:-1] = labels[1:] != labels[:-1]
    starts = edges.nonzero()[0]
    return labels[starts[:-1]], order, starts
