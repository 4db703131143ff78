"""Plots of the loadings: as a heat map, as lines, and as images."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._base.parameters import check, one_of
from .._data.arrays import Array, vector
from .._data.labels import aligned
from ._canvas import Canvas, make_room
from ._labels import shortened
from ._model import (
    attribute,
    check_components,
    component_name,
    lacking,
    loadings_of,
    variable_names,
)
from ._style import AS_TYPED, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_VARIABLES = 30
_MOST_COLUMNS = 12
_MOST_LINES = 6
_MOST_IMAGES = 16
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline"}
#: Loadings are a curve if those of neighbouring variables are this strongly correlated.
_SMOOTH = 0.85
_NUMBERED = re.compile(r"(\D*?)(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(\D*)")


def _numbers_in(names: list[str]) -> tuple[Array, str] | None:
    """The positions that names such as "1100" or "nm_1100" spell, if they run one way, and the
    text around them."""
    parts = [match.groups() for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(parts) < len(names) or len({(before, after) for before, _, after in parts}) != 1:
        return None
    numbers = np.array([number for _, number, _ in parts], float)
    steps = np.diff(numbers)
    text = f"{parts[0][0]} {parts[0][2]}".strip(" _.")
    return (numbers, text) if (steps > 0).all() or (steps < 0).all() else None


def _is_spectrum(values: Array, numbered: tuple[Array, str] | None) -> bool:
    """Whether the variables are many samples of one curve: by their names, or their loadings."""
    if len(values) <= _MOST_VARIABLES:
        return False
    if numbered is not None and not numbered[1]:
        steps, first = np.abs(np.diff(numbered[0])), numbered[0][0]
        counted = first in (0, 1) and (steps == 1).all()
        if not counted and np.quantile(steps, 0.9) < 5 * np.median(steps):
            return True
    scaled = values[:, :2] / (np.abs(values[:, :2]).max() or 1)
    centred = scaled - scaled.mean(axis=0)
    return bool((centred[1:] * centred[:-1]).sum() > _SMOOTH * (centred**2).sum())


def _draw_lines(
    canvas: Canvas, values: Array, titles: list[str], names: list[str], positions: Any
) -> None:
    ax, numbered = canvas.ax, _numbers_in(names)
    if positions is not None:
        title = str(getattr(positions, "name", None) or "Variable")
        x = vector(aligned(positions, names, "positions"), "positions", len(values))
    elif numbered is not None:
        x, title = numbered[0], "Variable" if numbered[1] in ("", "x") else numbered[1]
    else:
        x, title = np.arange(len(values)), "Variable"
        ticks = np.unique(np.linspace(0, len(x) - 1, 8).astype(int))
        labels = [shortened(names[j]) for j in ticks]
        ax.set_xticks(ticks, labels, rotation=30, ha="right", **AS_TYPED)
    for column, name, colour in zip(values.T, titles, canvas.colours(titles), strict=True):
        (line,) = ax.plot(x, column, color=colour, linewidth=1.1)
        canvas.add_entry("", canvas.numbered(name), line)
    # The line at zero is a grid line, so that the lines of the Axes are the components.
    ax.set_yticks([0], minor=True)
    ax.yaxis.remove_overlapping_locs = False
    ax.grid(axis="y", which="minor", color="0.8", linewidth=0.6)
    ax.margins(x=0)
    ax.xaxis.set_inverted(bool(x[0] > x[-1]))
    canvas.name_axes(title, "Loading")


def _draw_heat_map(
    canvas: Canvas, values: Array, titles: list[str], names: list[str], annotate: bool
) -> None:
    """Draws a heat map of the loadings, in place of any earlier one, which it would hide."""
    # Variables are ranked within each component, so that the first does not take every place.
    ranks = np.argsort(np.argsort(-np.abs(values), axis=0, kind="stable"), axis=0).min(axis=1)
    shown = np.sort(np.argsort(ranks, kind="stable")[:_MOST_VARIABLES])
    ax, top = canvas.ax, np.abs(values).max() or 1.0
    image = ax.imshow(values[shown], cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto")
    if "heat map" in canvas.memory:
        (older := canvas.memory["heat map"]).mappable.remove()
        older.update_normal(image)
        older.mappable = image
    else:
        canvas.memory["heat map"] = canvas.add_bar(image, "Loading")
    for text in canvas.memory.pop("numbers", ()):
        text.remove()
    digits = ".2f" if 0.1 <= top < 100 else ".2g"
    for (i, j), value in np.ndenumerate(values[shown] if annotate else np.empty((0, 0))):
        ink = "white" if abs(value) > 0.6 * top else "black"
        text = ax.text(j, i, f"{value:z{digits}}", color=ink, size="x-small", **_CENTRED)
        canvas.memory.setdefault("numbers", []).append(text)
    few = len(titles) <= 6
    titles = [title.replace(" (", "\n(") if few else title for title in titles]
    ax.set_xticks(range(len(titles)), titles, rotation=0 if few else 90, size="small")
    size = "small" if len(shown) <= 20 else "x-small"
    ax.set_yticks(
        range(len(shown)), [shortened(names[j], 60) for j in shown], size=size, **AS_TYPED
    )
    part = f"{len(shown)} leading of {len(names):,} variables" * (len(shown) < len(names))
    ax.set_title(part, loc="left", size="small")


def loadings(
    model: Any,
    *,
    components: Sequence[int] | None = None,
    kind: Literal["auto", "heatmap", "lines"] = "auto",
    positions: Any = None,
    annotate: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """A model's `loadings_`: as lines for spectra and other curves, and else as a heat map.

    A model without that attribute shows `x_loadings_`, `x_weights_`, `mixing_` or `components_`.

    Parameters
    ----------
    components : sequence of int, optional
        By default the first 6 for lines, and the first 12 for a heat map.
    kind : {"auto", "heatmap", "lines"}
        "auto" draws lines for more than 30 variables whose names are evenly spaced numbers, such as
        wavelengths, or whose loadings vary smoothly. A heat map shows the 30 leading variables.
    positions : array of shape (n_features,), optional
        Where each variable lies along the lines. By default the numbers in their names.
    annotate : bool
        Write each loading on a heat map, as a table in a paper would.
    """
    check("loadings", "kind", kind, one_of("auto", "heatmap", "lines"))
    values = loadings_of(model)
    names, count = variable_names(model, len(values)), values.shape[1]
    if count == 0:
        raise ValueError("The model has no components to draw.")
    lines = kind == "lines"
    if kind == "auto":
        lines = positions is not None or _is_spectrum(values, _numbers_in(names))
    if components is None:
        components = range(min(count, _MOST_LINES if lines else _MOST_COLUMNS))
    chosen = check_components(components, count, None)
    titles, canvas = [component_name(model, i) for i in chosen], Canvas.of(ax)
    if lines:
        _draw_lines(canvas, values[:, chosen], titles, names, positions)
    else:
        _draw_heat_map(canvas, values[:, chosen], titles, names, annotate)
    return canvas.finish()


def component_images(
    model: Any,
    shape: Sequence[int],
    *,
    origin: Literal["upper", "lower"] = "upper",
    colorbar: bool = True,
    ax: Any = None,
) -> "Figure":
    """The first 16 components as images, all on one colour scale. Returns the Figure.

    Parameters
    ----------
    shape : sequence of int
        (height, width), or with one or three colour channels last. In a colour image, 0 is grey.
    origin : {"upper", "lower"}
        Where the first row of an image lies. Maps with rising latitudes need "lower".
    colorbar : bool
    ax : Axes or array of Axes, optional
        The panels to fill, one for each component.
    """
    check("component_images", "origin", origin, one_of("upper", "lower"))
    if (axes := attribute(model, "components_")) is None or axes.ndim != 2 or not len(axes):
        raise lacking(model, "one matrix of components")
    channels = tuple(shape[2:])
    if len(shape) < 2 or math.prod(shape) != axes.shape[1] or channels not in ((), (1,), (3,)):
        raise ValueError(
            f"shape={tuple(shape)} is not that of an image with {axes.shape[1]} values."
        )
    plt = pyplot() if ax is None else None
    from matplotlib import cm, colors

    if plt is not None:
        count = min(len(axes), _MOST_IMAGES)
        across = count if count <= 5 else 3 if count in (6, 9) else 4
        down, height = math.ceil(count / across), 1.7 * np.clip(shape[0] / shape[1], 0.4, 2)
        size = 1.7 * across + 0.9 * colorbar, max((height + 0.3) * down, 1.6)
        ax = plt.subplots(down, across, figsize=size, layout="compressed")[1]
    panels = list(np.ravel(ax))
    top, figure = float(np.abs(axes[: len(panels)]).max()) or 1.0, panels[0].figure
    norm = colors.Normalize(-top, top)
    scale: Any = cm.ScalarMappable(norm, "gray")
    for i, panel in enumerate(panels):
        panel.set(xticks=[], yticks=[], frame_on=i < len(axes))
        panel.spines[:].set(color="0.6", linewidth=0.5)
        if i >= len(axes):
            continue
        if channels == (3,):
            panel.imshow(0.5 + 0.5 * axes[i].reshape(shape) / top, origin=origin)
        else:
            scale = panel.imshow(axes[i].reshape(shape[:2]), "RdBu_r", norm, origin=origin)
        panel.set_title(component_name(model, i), size="small")
    if colorbar:
        label = "Weight in each channel" if channels == (3,) else "Weight"
        bar = figure.colorbar(scale, ax=panels, aspect=12 * len(panels) ** 0.35, pad=0.02)
        bar.set_label(label, size="small")
        bar.ax.tick_params(labelsize="small")
        if figure.figure.get_layout_engine() is None:
            make_room([*panels, bar.ax])
    return figure  # type: ignore[no-any-return]
