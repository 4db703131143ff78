"""Plots of a model alone."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.summary import short_label
from ._style import AS_TYPED, COLOURS, axes_of, component_name, fitted, pyplot, spectrum_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_VARIABLES = 30
_MOST_COMPONENTS = 12


def scree(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Each component's share of the variance, and their running total."""
    shares, ax = spectrum_of(model).shares, axes_of(ax)
    numbers, few = np.arange(1, len(shares) + 1), len(shares) <= 50
    if few:
        ax.bar(numbers, shares, color=COLOURS[0], label="each")
    else:
        ax.fill_between(numbers, shares, step="mid", color=COLOURS[0], label="each")
    ax.plot(
        numbers, shares.cumsum(), color=COLOURS[5], marker="." if few else "", label="cumulative"
    )
    ax.set(xlabel="Component", ylabel="Share of variance", ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend(loc="center right")
    return ax


def loadings(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """A heat map of `loadings_`, for up to 12 components and the 30 variables that lead in them."""
    values = fitted(model, "loadings_")[:, :_MOST_COMPONENTS]
    names, ax = model._feature_labels(len(values)), axes_of(ax)
    # Variables are ranked within each component, so that the first does not take every place.
    ranks = np.argsort(np.argsort(-np.abs(values), axis=0, kind="stable"), axis=0).min(axis=1)
    shown = np.sort(np.argsort(ranks, kind="stable")[:_MOST_VARIABLES])
    top, count = np.abs(values).max() or 1.0, values.shape[1]
    image = ax.imshow(values[shown], cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto")
    ax.set_xticks(
        range(count),
        [component_name(model, i, "\n" if count <= 6 else " ") for i in range(count)],
        rotation=90 * (count > 6),
    )
    size = "small" if len(shown) <= 20 else "x-small"
    ax.set_yticks(range(len(shown)), [short_label(names[j]) for j in shown], size=size, **AS_TYPED)
    ax.figure.colorbar(image, ax=ax, label="Loading")
    if len(names) > len(shown):
        ax.set_title(f"{len(shown)} leading of {len(names):,} variables", loc="left", size="small")
    return ax


def component_images(model: Any, shape: Sequence[int], *, ax: Any = None) -> "Figure":
    """The first 16 components as images of `shape`: (height, width), or with colour channels last.

    `ax` may be some Axes to fill. Returns the Figure.
    """
    axes = fitted(model, "components_")
    if (
        len(shape) not in (2, 3)
        or math.prod(shape) != axes.shape[1]
        or tuple(shape[2:]) not in ((), (1,), (3,))
    ):
        raise ValueError(
            f"shape={tuple(shape)} is not that of an image with {axes.shape[1]} values."
        )
    if ax is None:
        count = min(len(axes), 16)
        across = count if count <= 6 else 4
        down = math.ceil(count / across)
        ax = pyplot().subplots(
            down, across, figsize=(1.7 * across, 1.85 * down), layout="constrained"
        )[1]
    panels = np.ravel(ax)
    for i, panel in enumerate(panels):
        panel.set_axis_off()
        if i < len(axes):
            image = 0.5 + 0.5 * axes[i].reshape(*shape[:2], -1) / np.abs(axes[i]).max()
            panel.imshow(image, cmap="RdBu_r", vmin=0, vmax=1)
            panel.set_title(component_name(model, i), size="small")
    return panels[0].figure  # type: ignore[no-any-return]
