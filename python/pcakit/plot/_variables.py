"""Plots with an arrow for each variable."""

from collections.abc import Sequence
from functools import partial
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Array
from ..diagnostics._describe import correlations
from ._canvas import Canvas
from ._labels import Names
from ._model import check_components, component_name, loadings_of, variable_names
from ._points import Look
from ._rows import ScorePlot
from ._style import BLUE, RED, Palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ARROWS = 12
#: A biplot of up to this many variables shows them all.
_FEW_VARIABLES = 16
_MOST_IN_CIRCLE = 30
#: No group of rows has this colour by default.
_BROWN = "#7A2E0E"
_ON_WHITE = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}


def _leading(tips: Array, most: int) -> Array:
    return np.argsort(-np.hypot(*tips.T), kind="stable")[:most]


def _draw_arrows(
    canvas: Canvas, tips: Array, names: Sequence[Any], colour: Any, covering: float
) -> None:
    """Arrows that an earlier call has drawn are not drawn again."""
    drawn = canvas.memory.setdefault("arrows", set())
    if not len(tips) or tips.tobytes() in drawn:
        return
    drawn.add(tips.tobytes())
    (colour,), few = canvas.colours([None], first=[colour]), len(tips) <= _FEW_VARIABLES
    style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        canvas.ax.annotate("", tip, (0, 0), arrowprops=style | {"linewidth": 1 if few else 0.6})
    canvas.ax.update_datalim(np.vstack([tips, [0, 0]]))
    canvas.obstacles += [tips * fraction for fraction in np.linspace(0, 1, 30)]
    ink = "black" if colour == BLUE else colour
    text = {"size": "small" if few else "x-small", "color": ink, "bbox": _ON_WHITE}
    canvas.names.append(Names(tips, names, text, covering))


def _note_count(canvas: Canvas, shown: int, count: int) -> None:
    if shown < count:
        canvas.note(f"{shown} leading of {count:,} variables", "left")


def _add_arrow_scale(canvas: Canvas, arrows: Array, scores: Array) -> float:
    """Draws axes for the loadings, and returns the length in scores of a loading of 1."""
    reach = np.abs(scores).max(axis=0, initial=0)
    reach = np.maximum(reach, 0.5 * reach.max() or 1)
    factor = float(0.9 / ((np.abs(arrows) / reach).max() or 1))
    functions = partial(mul, 1 / factor), partial(mul, factor)
    top = canvas.ax.secondary_xaxis("top", functions=functions)
    right = canvas.ax.secondary_yaxis("right", functions=functions)
    for scale, axis in ((top, top.xaxis), (right, right.yaxis)):
        scale.tick_params(colors=_BROWN, labelsize="small")
        scale.ticklabel_format(scilimits=(-3, 4))
        axis.set_label_text("Loading", color=_BROWN, size="small")
    canvas.right_scale = 0.65
    return factor


def biplot(
    model: Any,
    X: Any,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    labels: Any = None,
    ellipses: bool = False,
    palette: Palette = None,
    size: Any = None,
    marker: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """`scores`, with an arrow along each variable's loadings.

    Of more than 16 variables, the 12 with the longest arrows are shown. The top and right axes are
    the arrows' scale. Both directions have one scale, so angles between arrows are true. The
    arguments are those of `scores`.
    """
    values = loadings_of(model)
    plot = ScorePlot(model, X, components, labels, Look(color, palette, size, marker, ellipses))
    arrows, names = values[:, plot.components].astype(float), variable_names(model, len(values))
    leading = _leading(arrows, len(arrows) if len(arrows) <= _FEW_VARIABLES else _MOST_ARROWS)
    canvas = Canvas.of(ax, (7, 5.6))
    if "arrow scale" not in canvas.memory:
        canvas.memory["arrow scale"] = _add_arrow_scale(canvas, arrows[leading], plot.scores)
    canvas.memory["room"] = 1.3
    plot.draw(canvas)
    tips = arrows[leading] * canvas.memory["arrow scale"]
    _draw_arrows(canvas, tips, [names[j] for j in leading], _BROWN, 150)
    _note_count(canvas, len(leading), len(names))
    return canvas.finish(canvas.show_with_one_scale)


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
    chosen, count = check_components(components, table.shape[1]), len(names)
    if supplementary is not None:
        count -= int(np.prod(np.shape(supplementary)[1:]))
    tips, canvas = table[:, chosen].astype(float), Canvas.of(ax)
    ax = canvas.ax
    own = _leading(tips[:count], _MOST_IN_CIRCLE)
    extra = count + _leading(tips[count:], _MOST_ARROWS)
    if not canvas.calls:
        ax.add_patch(Circle((0, 0), 1, fill=False, color="0.4", linewidth=0.8))
        angles = np.linspace(0, 2 * np.pi, 200)
        canvas.obstacles.append(np.c_[np.cos(angles), np.sin(angles)])
        ax.axhline(0, color="0.85", linewidth=0.6, zorder=0)
        ax.axvline(0, color="0.85", linewidth=0.6, zorder=0)
        ax.set(xticks=[-1, -0.5, 0, 0.5, 1], yticks=[-1, -0.5, 0, 0.5, 1])
    if len(own) < count:
        x, y = tips[:count].T
        ax.scatter(x, y, s=4, color="0.6", linewidths=0, rasterized=count > 5000)
    canvas.memory["room"] = 1.25
    canvas.name_axes(*(component_name(model, i) for i in chosen))
    _note_count(canvas, len(own), count)
    for some, colour in ((extra, RED), (own, BLUE)):
        _draw_arrows(canvas, tips[some], [names[j] for j in some], colour, 30)
    return canvas.finish(canvas.show_with_one_scale)
