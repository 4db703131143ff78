"""Plots of rows under a model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import diagnostics
from .._base.summary import short_label
from .._data.arrays import Array, vector
from .._data.labels import check_same_rows
from ._style import AS_TYPED, COLOURS, axes_of, component_name, fitted, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "o^sDv"
_MOST_POINTS = 20_000
_MOST_ARROWS = 12


def _plane(model: Any, X: Any, components: tuple[int, int]) -> Array:
    found = np.asarray(model.transform(X))
    if not all(0 <= i < found.shape[1] for i in components):
        raise ValueError(
            f"components={components} needs more than the model's {found.shape[1]} components."
        )
    return found[:, list(components)]


def _draw_points(ax: "Axes", points: Array, color: Any) -> None:
    count = len(points)
    if color is None and count > _MOST_POINTS:
        cells, across, up = np.histogram2d(points[:, 0], points[:, 1], bins=200)
        image = ax.pcolormesh(
            across, up, np.ma.masked_equal(cells.T, 0), norm="log", cmap="viridis", rasterized=True
        )
        ax.figure.colorbar(image, ax=ax, label="Rows")
        return
    shown = np.arange(count)
    if count > _MOST_POINTS:
        shown = np.random.default_rng(0).choice(count, _MOST_POINTS, replace=False)
        ax.set_title(f"{_MOST_POINTS:,} of {count:,} rows", loc="right", size="small")
    size = float(np.clip(6000 / max(len(shown), 1), 3, 24))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "alpha": 0.8, "rasterized": count > 5000}
    if color is None:
        ax.scatter(*points.T, color=COLOURS[0], **style)
        return
    values, title = np.asarray(color), short_label(str(getattr(color, "name", None) or ""))
    if values.shape != (count,):
        raise ValueError(
            f"color must have one value for each of {count} rows, but has the shape {values.shape}."
        )
    points, values = (
        points[shown],
        values[shown] if values.dtype.kind in "iuf" else values[shown].astype(str),
    )
    labels, groups = np.unique(values, return_inverse=True)
    if values.dtype.kind == "f" or len(labels) > 20:
        numeric = values.dtype.kind in "iuf"
        x, y = points.T
        dots = ax.scatter(x, y, c=values if numeric else groups, cmap="viridis", **style)
        ax.figure.colorbar(dots, ax=ax).set_label(
            title if numeric else f"{title} (in sorted order)", **AS_TYPED
        )
        return
    handles = [
        ax.scatter(
            *points[groups == i].T,
            color=COLOURS[i % 7],
            marker=_MARKERS[i % len(_MARKERS)],
            **style,
        )
        for i in range(len(labels))
    ]
    names = [short_label(str(label)) for label in labels]
    legend(
        ax,
        handles,
        names,
        title=title,
        markerscale=math.sqrt(30 / size),
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )


def scores(
    model: Any,
    X: Any,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    ax: "Axes | None" = None,
) -> "Axes":
    """The rows of `X` on two components of any fitted transformer.

    `color` has a label or number for each row. Past 20,000 rows the plot shows their density or,
    with `color`, a random 20,000 of them.
    """
    check_same_rows(X, color, "color")
    points, ax = _plane(model, X, components), axes_of(ax)
    _draw_points(ax, points, color)
    ax.set(xlabel=component_name(model, components[0]), ylabel=component_name(model, components[1]))
    return ax


def biplot(
    model: Any,
    X: Any,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    ax: "Axes | None" = None,
) -> "Axes":
    """`scores`, with an arrow along the loadings of each of the 12 leading variables.

    Both axes have one scale, so angles between arrows are true.
    """
    values = fitted(model, "loadings_")
    names = model._feature_labels(len(values))
    ax = scores(model, X, color=color, components=components, ax=ax)
    arrows = values[:, list(components)].astype(float)
    leading = np.argsort(-np.hypot(*arrows.T), kind="stable")[:_MOST_ARROWS]
    reach = np.abs([ax.get_xlim(), ax.get_ylim()]).max(axis=1)
    # Labels are stacked, and need some height however flat the scores lie.
    reach = np.maximum(reach, [0.8 * reach[1], 0.6 * reach[0]])
    tips = arrows[leading] * 0.65 / ((np.abs(arrows[leading]) / reach).max() or 1)
    # Long labels need room beyond the tips.
    room = reach[0] * max(1.0, 0.8 + max(len(short_label(names[j])) for j in leading) / 28)
    ax.set(xlim=(-room, room), ylim=(-reach[1], reach[1]), aspect="equal")
    for side in (-1, 1):
        # Labels on one side are stacked upward, each clear of the one below.
        floor = -math.inf
        for i in sorted(
            np.flatnonzero(np.where(tips[:, 0] < 0, -1, 1) == side), key=lambda i: tips[i, 1]
        ):
            floor = max(tips[i, 1], floor + 0.1 * reach[1])
            ax.annotate(
                "",
                tips[i],
                (0, 0),
                arrowprops={"arrowstyle": "-|>", "color": COLOURS[5], "shrinkA": 0, "shrinkB": 0},
            )
            ax.annotate(
                short_label(names[leading[i]]),
                tips[i],
                (tips[i, 0] + side * 0.04 * reach[0], floor),
                ha="left" if side > 0 else "right",
                va="center",
                size="small",
                bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1},
                arrowprops={
                    "arrowstyle": "-",
                    "color": "0.5",
                    "linewidth": 0.5,
                    "relpos": (side < 0, 0.5),
                },
                **AS_TYPED,
            )
    if len(names) > len(leading):
        ax.set_title(
            f"{len(leading)} leading of {len(names):,} variables", loc="left", size="small"
        )
    return ax


def control_chart(
    model: Any, X: Any, limits: Sequence[float], *, ax: "Axes | None" = None
) -> "Axes":
    """T² and SPE of each row, as multiples of their `limits`, so that above 1 is an alarm.

    Past 2,000 rows each point is the largest of a run of rows, so that no alarm is lost.
    """
    bounds = vector(limits, "limits", 2)
    values = [
        np.asarray(statistic(model, X)) for statistic in (diagnostics.hotelling_t2, diagnostics.spe)
    ]
    run, ax = max(math.ceil(len(values[0]) / 2000), 1), axes_of(ax)
    starts = np.arange(0, len(values[0]), run)
    for name, statistic, bound, colour in zip(("T²", "SPE"), values, bounds, COLOURS, strict=False):
        if bound > 0:
            label = f"{name}: {(statistic > bound).sum():,} over {bound:.4g}"
            ax.plot(
                starts,
                np.maximum.reduceat(statistic, starts) / bound,
                color=colour,
                linewidth=0.8,
                label=label,
            )
    ax.axhline(1, color="black", linestyle="--", linewidth=1, label="limit")
    ax.set(
        xlabel="Row" if run == 1 else f"Row (largest of each {run:,})",
        ylabel="Statistic / limit",
        yscale="log",
    )
    # A statistic that is only rounding would squeeze the other into a line.
    ax.set_ylim(bottom=max(ax.get_ylim()[0], 1e-4))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small")
    return ax
