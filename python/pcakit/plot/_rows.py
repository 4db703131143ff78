"""Plots of rows under a model."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.summary import short_label
from .._data.arrays import Array
from .._data.labels import check_same_rows, index_of
from ..linalg import svd
from ._labels import MOST_LABELS, place
from ._style import AS_TYPED, COLOURS, axes_of, legend, name_axes, note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "o^sDv"
_MOST_POINTS = 20_000
_LEAST_GROUP = 5
#: More get a colour bar in place of a legend.
_MOST_GROUPS = 20
#: A group that is thinner than this share of its length is a line, and gets no ellipse.
_FLAT = 1e-6


def check_components(components: tuple[int, int], count: int) -> None:
    if len(components) != 2 or not all(0 <= i < count for i in components):
        raise ValueError(f"components={components} must be two of the model's {count} components.")


def _members(groups: Array) -> list[Array]:
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def _draw_points(ax: "Axes", points: Array, color: Any, grouped: bool) -> list[Any]:
    """Returns the rows of each colour group, or all as one. If `grouped`, floats can be labels."""
    count, together = len(points), [slice(None)]
    if color is None and count > _MOST_POINTS:
        cells, across, up = np.histogram2d(points[:, 0], points[:, 1], bins=200)
        image = ax.pcolormesh(
            across, up, np.ma.masked_equal(cells.T, 0), norm="log", cmap="viridis", rasterized=True
        )
        ax.figure.colorbar(image, ax=ax, label="Rows")
        return together
    shown = np.arange(count)
    if count > _MOST_POINTS:
        shown = np.random.default_rng(0).choice(count, _MOST_POINTS, replace=False)
        note(ax, f"{_MOST_POINTS:,} of {count:,} rows", "right")
    size = float(np.clip(6000 / max(len(shown), 1), 3, 24))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "alpha": 0.8, "rasterized": count > 5000}
    if color is None:
        ax.scatter(*points.T, color=COLOURS[0], **style)
        return together
    values, title = np.asarray(color), short_label(str(getattr(color, "name", None) or ""))
    if values.shape != (count,):
        raise ValueError(
            f"color must have one value for each of {count} rows, but has the shape {values.shape}."
        )
    values = values if values.dtype.kind in "iuf" else values.astype(str)
    labels, every = np.unique(values, return_inverse=True)
    points, values, groups = points[shown], values[shown], every[shown]
    if len(labels) > _MOST_GROUPS or (values.dtype.kind == "f" and not grouped):
        numeric = values.dtype.kind in "iuf"
        x, y = points.T
        dots = ax.scatter(x, y, c=values if numeric else groups, cmap="viridis", **style)
        ax.figure.colorbar(dots, ax=ax).set_label(
            title if numeric else f"{title} (in sorted order)", **AS_TYPED
        )
        return together if values.dtype.kind == "f" or not grouped else _members(every)
    handles = [
        ax.scatter(
            *points[groups == i].T,
            color=COLOURS[i % 7],
            marker=_MARKERS[i % len(_MARKERS)],
            **style,
        )
        for i in range(len(labels))
    ]
    names = [short_label(f"{x:.12g}" if labels.dtype.kind == "f" else str(x)) for x in labels]
    legend(
        ax,
        handles,
        names,
        title=title,
        markerscale=math.sqrt(30 / size),
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    return _members(every)


def _draw_ellipse(ax: "Axes", points: Array, colour: str) -> None:
    """One of the shape of the points' covariance, and just large enough to hold 95% of them."""
    from matplotlib.patches import Ellipse

    if len(points) < _LEAST_GROUP:
        return
    centre = points.mean(axis=0, dtype=float)
    turned, lengths, axes = svd(points - centre)
    if lengths[1] > _FLAT * lengths[0]:
        reach = np.quantile(np.hypot(*turned.T), 0.95, method="inverted_cdf") * (1 + _FLAT)
        angle = math.degrees(math.atan2(axes[0, 1], axes[0, 0]))
        width, height = 2 * reach * lengths
        shade = {"edgecolor": colour, "facecolor": (colour, 0.08), "linewidth": 0.8}
        ax.add_patch(Ellipse(tuple(centre), width, height, angle=angle, **shade))


def draw_scores(
    model: Any, X: Any, color: Any, components: tuple[int, int], ellipses: bool, ax: "Axes | None"
) -> tuple["Axes", Array]:
    check_same_rows(X, color, "color")
    found = np.asarray(model.transform(X))
    check_components(components, found.shape[1])
    points, ax = found[:, list(components)], axes_of(ax)
    groups = _draw_points(ax, points, color, ellipses)
    for i, rows in enumerate(groups if ellipses else ()):
        _draw_ellipse(ax, points[rows], COLOURS[i % 7] if len(groups) <= _MOST_GROUPS else "grey")
    name_axes(ax, model, components)
    ax.autoscale_view()
    # With one scale for both axes, flat scores would leave a sliver.
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    spans = np.maximum(np.diff(limits), np.diff(limits)[::-1] * [[0.9], [0.5]])
    limits = limits.mean(axis=1, keepdims=True) + spans * [-0.5, 0.5]
    ax.set(xlim=limits[0], ylim=limits[1], aspect="equal")
    return ax, points


def row_names(labels: Any, X: Any, count: int) -> Any:
    """A name for each row: None, the index for True, or the `labels` themselves."""
    if labels is None or labels is False:
        return None
    if labels is True:
        return range(count) if (index := index_of(X)) is None else index
    check_same_rows(X, labels, "labels")
    if isinstance(labels, str) or len(labels) != count:
        raise ValueError(f"labels must be True, or have one name for each of {count} rows.")
    return list(labels)


def label_rows(ax: "Axes", points: Array, labels: Any, X: Any) -> None:
    if (names := row_names(labels, X, len(points))) is not None:
        order = np.argsort(-np.hypot(*points.T), kind="stable")[:MOST_LABELS]
        shown = place(ax, points[order], [names[i] for i in order], points)
        if shown < len(points):
            note(ax, f"{shown} outer rows named", "right")


def scores(
    model: Any,
    X: Any,
    *,
    color: Any = None,
    components: tuple[int, int] = (0, 1),
    labels: Any = None,
    ellipses: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """The rows of `X` on two components of any fitted transformer, with one scale for both.

    Past 20,000 rows the plot shows their density or, with `color`, a random 20,000 of them.

    Parameters
    ----------
    color : array of shape (n_samples,), optional
        A label or a number for each row.
    labels : True or array of shape (n_samples,), optional
        A name for each row, or True for the index. Up to 80 are shown, the outer ones first, where
        they cover no other.
    ellipses : bool
        Around each colour group of five rows or more, an ellipse that holds 95% of them.
    """
    ax, points = draw_scores(model, X, color, components, ellipses, ax)
    label_rows(ax, points, labels, X)
    return ax
