"""Plots of a fitted model. They need matplotlib, which the extra ``plot`` installs.

Each function draws on `ax`, or on a new figure, and returns the Axes. Components are numbered from
1 in labels and from 0 in arguments. Column names appear as typed.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _columns, _input, diagnostics
from ._estimator import Estimator
from ._input import Array
from ._principal import fitted_pca
from ._summary import short_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["biplot", "component_images", "control_chart", "loadings", "scores", "scree"]

#: Okabe and Ito's colours, which stay apart under every common colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
_MARKERS = "o^sDv"
_MOST_POINTS = 20_000
_MOST_ARROWS = 12
_MOST_VARIABLES = 30
_MOST_COMPONENTS = 12
_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def _pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "pcakit.plot needs matplotlib: install the extra, pcakit[plot]."
        ) from error
    return plt


def _axes(ax: "Axes | None") -> "Axes":
    return ax or _pyplot().subplots(layout="constrained")[1]


def _name(model: Any, i: int, between: str = " ") -> str:
    shares = getattr(model, "explained_variance_ratio_", None)
    return f"Component {i + 1}" if shares is None else f"PC{i + 1}{between}({shares[i]:.1%})"


def _legend(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    # Labels are set afterwards, since matplotlib drops those with a leading underscore.
    legend = ax.legend(handles, ["-"] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_AS_TYPED)
    legend.get_title().set(**_AS_TYPED)


def scree(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Each component's share of the variance, and their running total."""
    shares, ax = fitted_pca(model).explained_variance_ratio_, _axes(ax)
    numbers, few = np.arange(1, len(shares) + 1), len(shares) <= 50
    if few:
        ax.bar(numbers, shares, color=_COLOURS[0], label="each")
    else:
        ax.fill_between(numbers, shares, step="mid", color=_COLOURS[0], label="each")
    ax.plot(
        numbers, shares.cumsum(), color=_COLOURS[5], marker="." if few else "", label="cumulative"
    )
    ax.set(xlabel="Component", ylabel="Share of variance", ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend(loc="center right")
    return ax


def _plane(model: Any, X: Any, components: tuple[int, int]) -> Array:
    found = np.asarray(model.transform(X))
    if not all(0 <= i < found.shape[1] for i in components):
        raise ValueError(
            f"components={components} needs more than the model's {found.shape[1]} components."
        )
    return found[:, list(components)]


def _fitted(model: Any, name: str) -> Array:
    """A fitted matrix of one of our estimators."""
    if isinstance(model, Estimator):
        model._check_fitted()
    if np.ndim(getattr(model, name, 0)) != 2:
        raise TypeError(
            f"This plot needs a fitted estimator with one matrix {name}, such as PCA, not a "
            f"{type(model).__name__}. From a Pipeline, pass that step."
        )
    return np.asarray(getattr(model, name))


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
        ax.scatter(*points.T, color=_COLOURS[0], **style)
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
            title if numeric else f"{title} (in sorted order)", **_AS_TYPED
        )
        return
    handles = [
        ax.scatter(
            *points[groups == i].T,
            color=_COLOURS[i % 7],
            marker=_MARKERS[i % len(_MARKERS)],
            **style,
        )
        for i in range(len(labels))
    ]
    names = [short_label(str(label)) for label in labels]
    _legend(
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
    _columns.check_same_rows(X, color, "color")
    points, ax = _plane(model, X, components), _axes(ax)
    _draw_points(ax, points, color)
    ax.set(xlabel=_name(model, components[0]), ylabel=_name(model, components[1]))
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
    values, names = _fitted(model, "loadings_"), model._feature_labels()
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
                arrowprops={"arrowstyle": "-|>", "color": _COLOURS[5], "shrinkA": 0, "shrinkB": 0},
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
                **_AS_TYPED,
            )
    if len(names) > len(leading):
        ax.set_title(
            f"{len(leading)} leading of {len(names):,} variables", loc="left", size="small"
        )
    return ax


def loadings(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """A heat map of `loadings_`, for up to 12 components and the 30 variables that lead in them."""
    values = _fitted(model, "loadings_")[:, :_MOST_COMPONENTS]
    names, ax = model._feature_labels(), _axes(ax)
    # Variables are ranked within each component, so that the first does not take every place.
    ranks = np.argsort(np.argsort(-np.abs(values), axis=0, kind="stable"), axis=0).min(axis=1)
    shown = np.sort(np.argsort(ranks, kind="stable")[:_MOST_VARIABLES])
    top, count = np.abs(values).max() or 1.0, values.shape[1]
    image = ax.imshow(values[shown], cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto")
    ax.set_xticks(
        range(count),
        [_name(model, i, "\n" if count <= 6 else " ") for i in range(count)],
        rotation=90 * (count > 6),
    )
    size = "small" if len(shown) <= 20 else "x-small"
    ax.set_yticks(range(len(shown)), [short_label(names[j]) for j in shown], size=size, **_AS_TYPED)
    ax.figure.colorbar(image, ax=ax, label="Loading")
    if len(names) > len(shown):
        ax.set_title(f"{len(shown)} leading of {len(names):,} variables", loc="left", size="small")
    return ax


def control_chart(
    model: Any, X: Any, limits: Sequence[float], *, ax: "Axes | None" = None
) -> "Axes":
    """T² and SPE of each row, as multiples of their `limits`, so that above 1 is an alarm.

    Past 2,000 rows each point is the largest of a run of rows, so that no alarm is lost.
    """
    bounds = _input.vector(limits, "limits", 2)
    values = [
        np.asarray(statistic(model, X)) for statistic in (diagnostics.hotelling_t2, diagnostics.spe)
    ]
    run, ax = max(math.ceil(len(values[0]) / 2000), 1), _axes(ax)
    starts = np.arange(0, len(values[0]), run)
    for name, statistic, bound, colour in zip(
        ("T²", "SPE"), values, bounds, _COLOURS, strict=False
    ):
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


def component_images(model: Any, shape: Sequence[int], *, ax: Any = None) -> "Figure":
    """The first 16 components as images of `shape`: (height, width), or with colour channels last.

    `ax` may be some Axes to fill. Returns the Figure.
    """
    axes = _fitted(model, "components_")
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
        ax = _pyplot().subplots(
            down, across, figsize=(1.7 * across, 1.85 * down), layout="constrained"
        )[1]
    panels = np.ravel(ax)
    for i, panel in enumerate(panels):
        panel.set_axis_off()
        if i < len(axes):
            image = 0.5 + 0.5 * axes[i].reshape(*shape[:2], -1) / np.abs(axes[i]).max()
            panel.imshow(image, cmap="RdBu_r", vmin=0, vmax=1)
            panel.set_title(_name(model, i), size="small")
    return panels[0].figure  # type: ignore[no-any-return]
