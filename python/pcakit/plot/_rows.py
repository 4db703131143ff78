"""The score plot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import Array
from .._data.row_values import features, row_names
from ._canvas import Canvas
from ._labels import Names
from ._model import check_components, component_name, scores_of
from ._points import Look, Points
from ._style import Palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 80


class ScorePlot:
    """The scores and names of some rows. Making one checks every argument, and draws nothing."""

    def __init__(self, model: Any, X: Any, components: Any, labels: Any, look: Look) -> None:
        found = scores_of(model, features(model, X, look.color, look.size, look.marker, labels))
        self.components = check_components(components, found.shape[1])
        self.scores: Array = found[:, self.components].astype(float)
        self.points = Points(self.scores, X, look)
        self.names = row_names(labels, X, len(found))
        whitened = ", whitened" * (getattr(model, "whiten", False) is True)
        self.axis_names = [component_name(model, i) + whitened for i in self.components]

    def draw(self, canvas: Canvas) -> None:
        self.points.draw(canvas)
        canvas.name_axes(*self.axis_names)
        if self.names is not None:
            outer = np.argsort(-np.hypot(*self.scores.T), kind="stable")[:_MOST_LABELS]
            names = [self.names[i] for i in outer]
            canvas.names.append(Names(self.scores[outer], names, {}, 25, len(self.scores)))
            canvas.memory.setdefault("room", 1.2)


def scores(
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
    """The rows of `X` on two components of any fitted transformer, with one scale for both.

    The scores are those of `transform`. A `PPCA`'s are in the data's units, as `describe_rows`
    gives them. Past 20,000 rows the plot shows their density or, with `color`, a random 20,000.

    `color`, `size`, `marker` and `labels` each take a value for every row, or the name of a column
    of `X`: of a data frame, of an AnnData or its ``obs``, or a coordinate of a DataArray. `X` may
    then have columns that the model was not fitted on.

    Parameters
    ----------
    color : str or array of shape (n_samples,), optional
        Text, categories and up to 20 whole numbers are groups, and get a legend in the categories'
        own order. Other numbers and dates get a colour bar. Missing values are grey.
    labels : True, str or array of shape (n_samples,), optional
        A name for each row, or True for the index. Up to 80 names are shown, the outer rows first,
        where there is room for them.
    ellipses : bool
        Around each colour group of five rows or more, an ellipse that holds 95% of them.
    palette : colour, list of colours, dict or colour map, optional
        A dict gives each group's colour. A colour map may be named.
    size : float, str or array of shape (n_samples,), optional
        One area in points², or a quantity that the areas show.
    marker : str, dict or array of shape (n_samples,), optional
        One of matplotlib's markers; a dict with each colour group's marker; or a second grouping of
        the rows, with up to 12 groups.
    """
    plot = ScorePlot(model, X, components, labels, Look(color, palette, size, marker, ellipses))
    canvas = Canvas.of(ax)
    plot.draw(canvas)
    return canvas.finish(canvas.show_with_one_scale)
