"""Many data sets, as the core takes them."""

import datetime
import operator
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _pcakit
from . import loaded
from .arrays import Array, as_array, is_a, labels_of, matrix, numbers, result_type
from .errors import Fault, explained, moved
from .labels import check_same_columns, check_same_rows, listing

SPOILED = "With on_error='nan', a gap spoils only the members that hold it"


class Members:
    """Data sets in one of their forms, as the core takes them."""

    def __init__(self, Xs: Any, groups: Any, indices: Any = None) -> None:
        self.labels: Array | None = None
        self.order: Array | None = None
        self.frames = [Xs]
        if indices is not None:
            if groups is not None:
                raise ValueError("Pass groups or indices, not both.")
            arrays = [loaded(Xs, "Xs", in_place=True)]
            self.core: Any = _picked(arrays[0], indices)
            # Only the core tells padding from rows.
            self.sizes: Array = np.broadcast_to(0, len(indices))
        elif groups is not None:
            if isinstance(groups, str):
                raise ValueError(
                    "groups must be the labels themselves, not a column's name: pass "
                    f"X.drop(columns={groups!r}) with groups=X[{groups!r}]."
                )
            check_same_rows(Xs, groups, "groups")
            table = loaded(Xs, "Xs")
            self.labels, positions, self.sizes = _group(groups, len(table))
            if (positions[1:] < positions[:-1]).any():
                self.order = np.argsort(positions, kind="stable")
                table = table[self.order]
            self.core = (table, np.r_[0, self.sizes.cumsum()])
            arrays = [table]
        elif isinstance(Xs, list | tuple):
            arrays = [matrix(member, f"member {i}") for i, member in enumerate(Xs)]
            self.core, self.sizes = (
                SimpleNamespace(arrays=arrays),
                np.array([len(a) for a in arrays]),
            )
            self.frames = list(Xs)
        elif is_a(Xs, "pandas.core.groupby", "GroupBy"):
            raise TypeError("Xs is a pandas groupby: pass the table, and its labels as groups.")
        else:
            self.core = numbers(Xs, "Xs") if len(np.shape(Xs)) == 3 else None
            if self.core is None:
                raise ValueError(
                    "Xs must be a 3-D array, a list of 2-D arrays, or one 2-D table with groups "
                    f"or indices; got the shape {np.shape(Xs)}."
                )
            arrays, self.sizes = [self.core], np.broadcast_to(self.core.shape[1], len(self.core))
        if len(self.sizes) == 0:
            raise ValueError("Xs is empty: it has no members.")
        self.columns = int(arrays[0].shape[-1])
        self.single = bool(result_type({a.dtype for a in arrays}) == np.float32)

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
        """Call the core, and name the group of a member that it refuses."""
        try:
            return function(self.core, *arguments)
        except _pcakit.Refusal as refusal:
            member, where, placed = Fault(*refusal.args).member, "", Exception(*refusal.args)
            if member is not None and self.labels is not None:
                where = f"group {self.labels[member : member + 1].tolist()[0]!r}, "
                rows = np.arange(len(self.core[0])) if self.order is None else self.order
                placed = moved(refusal, lambda row: int(rows[self.core[1][member] + row]))
            frame = self.frames[(member or 0) if len(self.frames) > 1 else 0]
            raise explained(placed, frame, where=where, remedy=remedy) from None

    def mirror(self, rows: Array) -> Any:
        """Results for all members, one after another, in the form of the input."""
        if isinstance(self.core, np.ndarray):
            return rows.reshape(*self.core.shape[:2], rows.shape[1])
        if hasattr(self.core, "positions"):
            positions, starts = self.core.positions, self.core.starts
            shape = (*positions.shape, rows.shape[1])
            return rows.reshape(shape) if starts is None else np.split(rows, starts[1:-1])
        if self.labels is None:
            return np.split(rows, self.sizes.cumsum()[:-1])
        if self.order is not None:
            rows[self.order] = rows.copy()
        return rows


def _picked(table: Array, indices: Any) -> SimpleNamespace:
    """Positions in `table`: a row for each member, or lists of any lengths in one row."""
    starts = None
    if isinstance(indices, list | tuple) or getattr(indices, "dtype", None) == np.dtype(object):
        try:
            starts = np.cumsum([0, *map(len, indices)])
            every = map(operator.index, chain.from_iterable(indices))
            if isinstance(next(chain.from_iterable(indices), 0), bool):
                raise TypeError("one is a mask")
            positions = np.fromiter(every, np.intp, starts[-1])[None]
        except (TypeError, OverflowError) as error:
            raise ValueError(
                f"indices must have a list of row numbers, as integers, for each member: {error}."
            ) from None
    else:
        positions = np.ma.filled(indices, -1) if np.ma.isMA(indices) else np.asarray(indices)
        if positions.ndim != 2 or positions.dtype.kind not in "iu":
            raise ValueError(
                "indices must be a 2-D array of integers with a row for each member, or a list of "
                f"lists; got the shape {positions.shape} and the dtype {positions.dtype}."
            )
        positions = positions.astype(positions.dtype.newbyteorder("="), copy=False)
    if len(indices) == 0:
        raise ValueError("indices is empty: it has no members.")
    return SimpleNamespace(table=table, positions=positions, starts=starts)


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
        known, asked = np.split(np.concatenate([known, asked]), [len(known)])
    places: dict[Any, int] = {}
    for i, label in enumerate(known.tolist()):
        places[label] = -2 if label in places else i
    found = np.array([places.get(label, -1) for label in asked.tolist()])
    for code, problem in enumerate(
        ("Group labels that several members share", "Unknown group labels, not seen in the fit"), -2
    ):
        if (bad := labels[found == code]).size:
            shown = bad.astype(str) if bad.dtype.kind in "mM" else bad
            raise ValueError(f"{problem}: {listing(shown.tolist())}.")
    return found


def _group(groups: Any, rows: int) -> tuple[Array, Array, Array]:
    """The sorted labels, each row's position among them, and their counts."""
    labels = as_array(groups)
    if labels.shape != (rows,):
        raise ValueError(
            f"groups must have one label for each of {rows} rows, but has the shape {labels.shape}."
        )
    try:
        if (labels != labels).any() or np.ma.is_masked(groups):
            raise TypeError("a label is missing")
        return np.unique(labels, return_inverse=True, return_counts=True)
    except TypeError as error:
        raise ValueError(
            f"groups must be labels that can be sorted, with none missing: {error}"
        ) from None
