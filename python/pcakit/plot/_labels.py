"""Puts names beside points, clear of each other."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.summary import short_label
from .._data.arrays import Array
from ._style import AS_TYPED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The distances from a point at which its label is tried, in points.
_REACHES = (3, 8, 15, 23, 32, 42, 54, 68, 84)
_TURNS = np.radians([0, *(side * angle for angle in range(20, 180, 20) for side in (1, -1)), 180])
MOST_LABELS = 80
_MOST_AVOIDED = 1000
#: Covering another point counts as much as this many points of distance.
_COVERING = 6


def _overlaps(boxes: Array, others: Array) -> Array:
    """For each box, how many of the `others` it meets. A box is left, bottom, right and top."""
    apart = (boxes[:, None, :2] >= others[:, 2:]) | (boxes[:, None, 2:] <= others[:, :2])
    return np.asarray((~apart.any(axis=2)).sum(axis=1))


def place(ax: "Axes", points: Array, names: Sequence[Any], avoid: Array, **style: Any) -> int:
    """Labels as many `points` as there is room for, the first ones first, and returns how many.

    The limits of `ax` must be final. A label prefers the side that faces away from the origin, and
    one where it covers few of the points to `avoid`.
    """
    figure: Any = ax.figure.figure
    figure.draw_without_rendering()
    unit = figure.dpi / 72
    some = avoid[:: len(avoid) // _MOST_AVOIDED + 1]
    places, others, origin = (ax.transData.transform(p) / unit for p in (points, some, (0, 0)))
    frame, dots = ax.bbox.extents / unit, np.c_[others - 2, others + 2]
    taken = [t.get_window_extent().extents / unit for t in ax.texts if t.get_text()]
    before, style = len(taken), {"size": "x-small"} | style | AS_TYPED
    reach, turn = np.array(list(itertools.product(_REACHES, _TURNS))).T
    for point, at, name in zip(points, places, names, strict=False):
        text = ax.annotate(
            short_label(str(name)),
            point,
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            in_layout=False,
            arrowprops={"arrowstyle": "-", "color": "0.55", "lw": 0.4, "shrinkA": 0, "shrinkB": 2},
            **style,
        )
        assert text.arrow_patch is not None
        text.arrow_patch.set_visible(False)
        half = text.get_window_extent().size / unit / 2 + 1
        angle = turn + np.arctan2(*(at - origin)[::-1])
        way = np.c_[np.cos(angle), np.sin(angle)]
        offsets = way * reach[:, None] + half * np.clip(1.5 * way, -1, 1)
        boxes = np.c_[at + offsets - half, at + offsets + half]
        inside = ((boxes[:, :2] >= frame[:2]) & (boxes[:, 2:] <= frame[2:])).all(axis=1)
        free = inside & (_overlaps(boxes, np.reshape(taken, (-1, 4))) == 0)
        if not free.any():
            text.remove()
            continue
        best = np.argmin(
            np.where(free, reach + abs(turn) + _COVERING * np.sqrt(_overlaps(boxes, dots)), np.inf)
        )
        text.set_position(tuple(offsets[best]))
        text.arrow_patch.set_visible(reach[best] > _REACHES[0])
        taken.append(boxes[best])
    return len(taken) - before
