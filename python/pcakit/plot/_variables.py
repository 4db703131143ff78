"""Plots with an arrow for each variable."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Array
from ..diagnostics._describe import correlations
from ._labels import place
from ._rows import check_components, draw_scores, label_rows
from ._style import COLOURS, axes_of, fitted, name_axes, note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ARROWS = 12
_MOST_IN_CIRCLE = 30
_BROWN = "#8F3F00"
_ON_WHITE: dict[str, Any] = {
    "bbox": {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
}


def _leading(tips: Array, most: int) -> Array:
    return np.argsort(-np.hypot(*tips.T), kind="stable")[:most]


def _draw_arrows(ax: "Axes", tips: Array, colour: str) -> Array:
    """Returns points along their shafts."""
    for tip in tips:
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip, (0, 0), arrowprops=style | {"alpha": min(1, _MOST_ARROWS / len(tips))})
    return np.vstack([tips * share for share in np.linspace(0, 1, 20)])


def _note_count(ax: "Axes", shown: int, count: int) -> None:
    if shown < count:
        note(ax, f"{shown} leading of {count:,} variables", "left")


def biplot(
    model: Any,
    X: Any,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    labels: Any = None,
    ellipses: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """`scores`, with an arrow along the loadings of each of the 12 leading variables.

    Both axes have one scale, so angles between arrows are true.
    """
    values = fitted(model, "loadings_")
    names = model._feature_labels(len(values))
    ax, points = draw_scores(model, X, color, components, ellipses, ax)
    arrows = values[:, list(components)].astype(float)
    leading = _leading(arrows, _MOST_ARROWS)
    reach = np.abs([ax.get_xlim(), ax.get_ylim()]).max(axis=1)
    reach = np.maximum(reach, [1.1 * reach[1], 0.6 * reach[0]])
    tips = arrows[leading] * 0.65 / ((np.abs(arrows[leading]) / reach).max() or 1)
    ax.set(xlim=(-reach[0], reach[0]), ylim=(-reach[1], reach[1]))
    shafts = _draw_arrows(ax, tips, COLOURS[5])
    _note_count(ax, len(leading), len(names))
    place(ax, tips, [names[j] for j in leading], shafts, size="small", color=_BROWN, **_ON_WHITE)
    label_rows(ax, points, labels, X)
    return ax


def correlation_circle(
    model: Any,
    X: Any,
    *,
    components: tuple[int, int] = (0, 1),
    supplementary: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each variable's correlations with two components, as an arrow in the unit circle.

    An arrow that reaches the circle is shown in full by the plane. Past 30 variables, those with
    shorter arrows are dots. `supplementary` columns are drawn in another colour.
    """
    from matplotlib.patches import Circle

    table, names = correlations(model, X, supplementary)
    check_components(components, table.shape[1])
    tips, count, ax = table[:, list(components)], np.shape(model.components_)[1], axes_of(ax)
    own = _leading(tips[:count], _MOST_IN_CIRCLE)
    extra = count + _leading(tips[count:], _MOST_ARROWS)
    ax.add_patch(Circle((0, 0), 1, fill=False, color="0.4", linewidth=0.8))
    ax.axhline(0, color="0.85", linewidth=0.6, zorder=0)
    ax.axvline(0, color="0.85", linewidth=0.6, zorder=0)
    if len(own) < count:
        ax.scatter(
            tips[:count, 0],
            tips[:count, 1],
            s=4,
            color="0.6",
            linewidths=0,
            rasterized=count > 5000,
        )
    ax.set(
        xlim=(-1.7, 1.7), ylim=(-1.25, 1.25), aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1]
    )
    name_axes(ax, model, components)
    _note_count(ax, len(own), count)
    for chosen, colour, ink in ((extra, COLOURS[5], _BROWN), (own, COLOURS[0], "black")):
        shafts = _draw_arrows(ax, tips[chosen], colour)
        size = "small" if len(own) <= _MOST_ARROWS else "x-small"
        place(
            ax, tips[chosen], [names[j] for j in chosen], shafts, size=size, color=ink, **_ON_WHITE
        )
    return ax
