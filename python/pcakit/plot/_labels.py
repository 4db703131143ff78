"""Puts names beside points, clear of each other, of the points and of the legend."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.arrays import Array
from ._style import AS_TYPED, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

#: The distances from a point at which its label is tried, in points.
_REACHES = (4, 8, 13, 19, 26, 34, 43, 53, 64, 76, 90, 105, 125, 150)
_TURNS = np.radians([0, *(side * angle for angle in range(15, 180, 15) for side in (1, -1)), 180])
_LONGEST_NAME = 40
#: The radius of a marker, in points.
_MARKER = 3
#: A line that crosses a label counts at least as much as this many points of distance.
_CROSSING = 40
#: Where only some rows can be named, no name lies farther than this from its point.
_NEAR = 26


class Names(NamedTuple):
    """Labels that wait for the view to be final. The first ones are placed first."""

    points: Array
    names: Sequence[Any]
    style: dict[str, Any]
    #: Covering any point counts as much as this many points of distance.
    covering: float
    #: How many rows there are, if the plot should say that only some are named.
    rows: int = 0
    #: How much larger than usual the radius of the points' markers is.
    clearance: float = 0


def shortened(name: Any, most: int = _LONGEST_NAME) -> str:
    text = printable(name).replace("\n", " ")
    return text if len(text) <= most else f"{text[: most - 13]}…{text[-12:]}"


def _overlaps(boxes: Array, others: Array) -> Array:
    """For each box, whether it meets one of the `others`. A box is left, bottom, right and top."""
    (left, bottom, right, top), (a, b, c, d) = boxes.T[..., None], others.T
    return np.asarray(((left < c) & (right > a) & (bottom < d) & (top > b)).any(axis=1))


class Placer:
    """The free room of an Axes whose limits and position are final. Lengths are in points."""

    def __init__(self, ax: "Axes", obstacles: Array) -> None:
        self.ax, self.unit = ax, ax.figure.dpi / 72
        self.frame: Array = np.divide(ax.bbox.extents, self.unit)
        written = [*(text for text in ax.texts if text.get_text()), ax.get_legend()]
        self.taken = [
            np.divide(box.get_window_extent().extents, self.unit) for box in written if box
        ]
        #: Points along the lines that lead to labels, as boxes.
        self.lines = np.empty((0, 4))
        # A summed-area table counts the obstacles in any box with four look-ups.
        self.size = np.maximum(np.ceil(self.frame[2:] - self.frame[:2]), 1).astype(int)
        spots = self._in_points(obstacles) - self.frame[:2]
        counts = np.histogramdd(spots, bins=self.size, range=np.c_[[0, 0], self.size])[0]
        self.sums = np.pad(counts.cumsum(axis=0).cumsum(axis=1), (1, 0))

    def _in_points(self, points: Any) -> Array:
        return np.asarray(self.ax.transData.transform(points) / self.unit)

    def _covered(self, boxes: Array) -> Array:
        low = np.floor(boxes[:, :2] - self.frame[:2] - _MARKER)
        high = np.ceil(boxes[:, 2:] - self.frame[:2] + _MARKER)
        (a, b), (c, d) = (np.clip(corner, 0, self.size).astype(int).T for corner in (low, high))
        return np.asarray(self.sums[c, d] - self.sums[a, d] - self.sums[c, b] + self.sums[a, b])

    def place(self, request: Names) -> "list[Annotation]":
        """Labels as many points as there is room for, by preference away from the origin."""
        placed, origin = [], self._in_points((0, 0))
        style: dict[str, Any] = {"size": "x-small", "ha": "center", "va": "center"}
        style |= request.style | AS_TYPED
        leader = {"arrowstyle": "-", "color": "0.45", "lw": 0.4, "shrinkA": 0, "shrinkB": 2}
        reach, turn = np.array(list(itertools.product(_REACHES, _TURNS))).T
        for point, name in zip(request.points, request.names, strict=True):
            label = shortened(name)
            probe = self.ax.text(0, 0, label, **style)
            at = self._in_points(point)
            half = np.divide(probe.get_window_extent().size, 2 * self.unit) + 1
            probe.remove()
            angle = turn + np.arctan2(*(at - origin)[::-1])
            way = np.c_[np.cos(angle), np.sin(angle)]
            offsets = way * (reach[:, None] + request.clearance) + half * np.clip(1.5 * way, -1, 1)
            boxes = np.c_[at + offsets - half, at + offsets + half]
            inside = (boxes[:, :2] >= self.frame[:2]) & (boxes[:, 2:] <= self.frame[2:])
            taken = np.reshape(self.taken, (-1, 4))
            free, covered = inside.all(axis=1) & ~_overlaps(boxes, taken), self._covered(boxes)
            if request.rows > len(request.points):
                free &= (covered == 0) & (reach <= _NEAR)
            if not free.any():
                continue
            cost = reach + 2 * abs(turn) + request.covering * covered**0.25
            lines = at + (way * reach[:, None])[:, None] * np.linspace(0.2, 1, 12)[:, None]
            crossing = _overlaps(np.tile(lines.reshape(-1, 2), 2), taken).reshape(len(boxes), -1)
            crossed = crossing.any(axis=1) | _overlaps(boxes, self.lines)
            cost += max(_CROSSING, request.covering) * crossed
            best = np.argmin(np.where(free, cost, np.inf))
            # A line leads to a distant label, and ends at the side that faces the point.
            facing = {"relpos": tuple(np.clip(0.5 - offsets[best] / (2 * half), 0, 1))}
            placed.append(
                self.ax.annotate(
                    label,
                    point,
                    tuple(offsets[best]),
                    textcoords="offset points",
                    in_layout=False,
                    arrowprops=leader | facing if reach[best] > _REACHES[0] else None,
                    **style,
                )
            )
            self.taken.append(boxes[best])
            if reach[best] > _REACHES[2]:
                self.lines = np.r_[self.lines, np.tile(lines[best], 2)]
        return placed
