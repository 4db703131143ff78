"""The plot of a regression's cross-validated error."""

from typing import TYPE_CHECKING, Any

from ._canvas import Canvas
from ._model import attribute
from ._style import BLUE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cv_error(model: Any, *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """The held-out error for each number of components, with a ring around the chosen one.

    Parameters
    ----------
    model : fitted PLSRegressionCV or PCRegressionCV
    label : str, optional
        The curve's name in the legend; by default the model's class.
    """
    if (errors := attribute(model, "cv_rmse_")) is None:
        raise TypeError(
            "This plot needs a fitted PLSRegressionCV or PCRegressionCV, not a "
            f"{type(model).__name__}. From a Pipeline, pass that step."
        )
    canvas, count = Canvas.of(ax), model.n_components_
    (colour,) = canvas.colours(range(1), first=[BLUE])
    (line,) = canvas.ax.plot(errors, marker=".", color=colour)
    canvas.ax.scatter([count], errors[[count]], 110, facecolors="none", edgecolors=[colour])
    canvas.add_entry("", f"{label or type(model).__name__}: {count} chosen", line)
    canvas.name_axes("Components", "Cross-validated RMSE")
    canvas.ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    canvas.legend_inside = True
    return canvas.finish()
