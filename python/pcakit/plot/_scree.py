"""The scree plot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Array
from ..diagnostics import Choice
from ._canvas import Canvas
from ._model import attribute, lacking, variance_ratios
from ._style import BLUE, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 50
_CURVES = {
    "auto": "Variance / noise variance",
    "factors": "Variance / noise variance",
    "parallel": "Variance",
    "mle": "Log evidence",
    "cv": "Held-out squared error",
}


def _draw_bars(canvas: Canvas, heights: Array, colour: str) -> None:
    """The bars of several calls stand side by side."""
    numbers, name = np.arange(1, len(heights) + 1), canvas.numbered("per component")
    if len(heights) > _MOST_BARS:
        shade: dict[str, Any] = {
            "color": colour,
            "alpha": 0.6 if canvas.calls else 1,
            "linewidth": 0,
        }
        canvas.add_entry("", name, canvas.ax.fill_between(numbers, heights, step="mid", **shade))
        return
    series = canvas.memory.setdefault("bars", [])
    series.append(canvas.ax.bar(numbers, heights, color=colour))
    width = 0.8 / len(series)
    for i, bars in enumerate(series):
        for number, bar in enumerate(bars, 1):
            bar.set(x=number - 0.4 + i * width, width=width)
    canvas.add_entry("", name, series[-1])


def _draw_line(canvas: Canvas, x: Array, y: Array, name: str, **style: Any) -> None:
    marker = "." if len(x) <= _MOST_BARS else ""
    style.setdefault("marker", marker)
    (line,) = canvas.ax.plot(x, y, **style)
    canvas.add_entry("", canvas.numbered(name), line)


def _draw_model(canvas: Canvas, heights: Array, are_ratios: bool, choice: Choice | None) -> None:
    each, total = canvas.colours(range(2), first=[BLUE, RED])
    numbers = np.arange(1, len(heights) + 1)
    _draw_bars(canvas, heights, each)
    if are_ratios:
        _draw_line(canvas, numbers, heights.cumsum(), "cumulative", color=total)
        canvas.ax.set_ylim(0, 1.03)
        canvas.ax.yaxis.set_major_formatter("{x:.0%}")
    canvas.name_axes("Component", "Explained variance ratio" if are_ratios else "Eigenvalue")
    if choice is not None and choice.threshold is not None:
        # A component passes its threshold here by the factor that it did in the choice.
        known = np.isin(choice.counts, numbers) & (choice.curve > 0)
        counts = choice.counts[known]
        threshold = heights[counts - 1] * (choice.threshold[known] / choice.curve[known])
        _draw_line(canvas, counts, threshold, "threshold", color="black", linestyle="--")


def _draw_curve(canvas: Canvas, choice: Choice) -> None:
    # The far tail of a long curve would squeeze the part that decides.
    shown = slice(max(30, 3 * choice.n_components))
    counts, name = choice.counts[shown], _CURVES[choice.method]
    own, other = canvas.colours(range(2), first=[BLUE, RED])
    _draw_line(canvas, counts, choice.curve[shown], "data", color=own)
    if choice.threshold is not None:
        threshold = choice.threshold[shown]
        _draw_line(canvas, counts, threshold, "threshold", color=other, linestyle="--", marker="")
    if choice.method == "auto" and (choice.curve[shown] > 0).all():
        canvas.ax.set_yscale("log")
    canvas.name_axes("Components" if choice.threshold is None else "Component", name)


def scree(model: Any, *, choice: Choice | None = None, ax: "Axes | None" = None) -> "Axes":
    """Each component's explained variance ratio, and their running total.

    Parameters
    ----------
    model : fitted model or Choice
        A model without ratios shows its eigenvalues. The result of `choose_n_components` shows its
        own curve, with its threshold and its count.
    choice : Choice, optional
        The result of `choose_n_components` for the model's data and scaling. Its count and any
        threshold are drawn over the model's bars.
    """
    if not isinstance(choice, Choice | None):
        raise TypeError(f"choice must be the result of choose_n_components, not {choice!r}.")
    if isinstance(model, Choice):
        canvas, choice = Canvas.of(ax), model
        _draw_curve(canvas, choice)
    else:
        ratios = variance_ratios(model)
        heights = attribute(model, "eigenvalues_") if ratios is None else ratios
        if heights is None or heights.ndim != 1:
            raise lacking(model, "explained variance ratios or eigenvalues")
        canvas = Canvas.of(ax)
        _draw_model(canvas, heights, ratios is not None, choice)
    if choice is not None:
        # A threshold separates two components, and any other curve has its best at a count.
        between = choice.threshold is not None or choice is not model
        line = canvas.ax.axvline(choice.n_components + between / 2, color="0.4", linestyle=":")
        canvas.add_entry("", canvas.numbered(f"{choice.n_components} chosen"), line)
    canvas.ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    canvas.ax.margins(x=0.02)
    canvas.legend_inside = True
    return canvas.finish()
