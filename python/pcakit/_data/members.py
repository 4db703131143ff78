"""Many data sets, as the core takes them."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _pcakit
from .arrays import Array, as_array, is_a, labels_of, matrix, numbers, result_type
from .errors import Fault, explained, moved
from .labels import check_same_columns, check_same_rows


class Members:
    """Data sets in one of the three forms, as the core takes them."""

    def __init__(self, Xs: Any, groups: Any) -> None:
        self.labels: Array | None = None
        self.order: Array | None = None
        self.frames = [Xs]
        if groups is not None:
            if isinstance(groups, str):
                raise ValueError(
                    "groups must be the labels themselves, not a column's name: pass "
                    f"X.drop(columns={groups!r}) with groups=X[{groups!r}]."
                )
            check_same_rows(Xs, groups, "groups")
            table = matrix(Xs, "Xs")
            self.labels, positions, self.sizes = _group(groups, len(table))
            if (positions[1:] < positions[:-1]).any():
                self.order = np.argsort(positions, kind="stable")
                table = table[self.order]
            self.core: Any = (table, np.r_[0, self.sizes.cumsum()])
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
                    "Xs must be a 3-D array, a list of 2-D arrays, or one 2-D table with groups; "
                    f"got the shape {np.shape(Xs)}."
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

    def call(self, function: Any, *arguments: Any) -> Any:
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
            raise explained(placed, frame, where=where) from None

    def mirror(self, rows: Array) -> Any:
        """Results for all members, one after another, in the form of the input."""
        if isinstance(self.core, np.ndarray):
            return rows.reshape(*self.core.shape[:2], rows.shape[1])
        if self.labels is None:
            return np.split(rows, self.sizes.cumsum()[:-1])
        if self.order is not None:
            rows[self.order] = rows.copy()
        return rows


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
