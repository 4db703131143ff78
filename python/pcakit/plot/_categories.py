"""The map of the categories."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.capabilities import require
from .._base.inertia import Inertia
from ._canvas import Canvas
from ._labels import Names
from ._model import check_components, component_name
from ._style import BLUE, RED, Palette, swatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 30
#: Up to this many columns each get a colour.
_MOST_COLOURS = 10


def categories(
    model: Any,
    *,
    components: tuple[int, int] = (0, 1),
    palette: Palette = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The categories of a `FAMD` or an `MCA`, or the columns of a `CA`, on two components.

    Categories that lie close together tend to occur in the same rows. The 30 categories that
    contribute most to the plane are named, and up to 10 columns each get a colour. To show the rows
    too, draw `scores` first, and pass its Axes.

    Parameters
    ----------
    palette : colour, list of colours, dict or colour map, optional
        A dict gives each column's colour.
    """
    points, names, contributions = require(model, Inertia)._category_points()
    if not names:
        raise ValueError("The model has no categorical column. Use plot.correlation_circle.")
    chosen = check_components(components, points.shape[1])
    points, (columns, values) = points[:, chosen], zip(*names, strict=True)
    distinct = list(dict.fromkeys(columns))
    canvas, coloured = Canvas.of(ax, (7, 5.6)), 1 < len(distinct) <= _MOST_COLOURS
    groups = distinct if coloured else [None]
    # Over the rows of an earlier call, the categories must not pass for more rows.
    over = bool(canvas.calls)
    first = [] if coloured else [RED if over else BLUE]
    style: dict[str, Any] = {
        "marker": "^",
        "zorder": 3,
        "edgecolors": "black",
        "linewidths": 0.6 * over,
    }
    for group, colour in zip(groups, canvas.colours(groups, palette, first), strict=True):
        own = [group in (None, column) for column in columns]
        canvas.ax.scatter(
            points[own, 0], points[own, 1], s=70 if over else 36, color=colour, **style
        )
        if group is not None:
            canvas.add_entry("Categories" * over, group, swatch(colour, "^"))
    if not over:
        canvas.ax.axhline(0, color="0.85", linewidth=0.6, zorder=0)
        canvas.ax.axvline(0, color="0.85", linewidth=0.6, zorder=0)
    # A value that needs its column's name to be understood gets it.
    alone = len(set(values)) == len(values) and not any(value[:1].isdigit() for value in values)
    texts = [value if alone or not column else f"{column}: {value}" for column, value in names]
    inertias = contributions[:, chosen] @ np.asarray(model.explained_variance_)[chosen]
    leading = np.argsort(-inertias, kind="stable")[:_MOST_NAMES]
    ink = {"size": "small", "weight": "bold"} if over else {}
    canvas.obstacles.append(points)
    canvas.names.append(Names(points[leading], [texts[i] for i in leading], ink, 30, clearance=3))
    if len(leading) < len(names):
        canvas.note(f"{len(leading)} leading of {len(names):,} categories named", "left")
    canvas.memory.setdefault("room", 1.2)
    canvas.name_axes(*(component_name(model, i) for i in chosen))
    return canvas.finish(canvas.show_with_one_scale)
