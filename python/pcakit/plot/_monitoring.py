"""Plots of how far rows are from a model."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import diagnostics
from .._base.capabilities import Monitored, require
from .._data.arrays import Array, is_a, vector
from .._data.labels import aligned, index_of
from .._data.row_values import features, row_names
from .._runtime.warnings import review_distances
from ._canvas import Canvas
from ._labels import Names, shortened
from ._points import default_area
from ._style import AS_TYPED, BLUE, RED, printable, swatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000
_MOST_NAMED = 15
_NAMES = ("t2", "spe")
_LIMIT: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}


def _statistics(model: Any, X: Any) -> list[Array]:
    return [np.asarray(of(model, X)) for of in (diagnostics.hotelling_t2, diagnostics.spe)]


def _limits(limits: Any, model: Any, X: Any, alpha: float, plot: str) -> Array:
    """The limits of T² and SPE that the user gave, or else those of `X` as the training rows."""
    if limits is None:
        try:
            limits = diagnostics.control_limits(model, X, alpha=alpha, rows="training")
        except ValueError as error:
            raise ValueError(
                f"For new or weighted rows, pass {plot} the limits from control_limits. "
                f"Without them, that function says: {error}"
            ) from None
    names = list(_NAMES)
    if isinstance(limits, Mapping) and set(limits) == set(names):
        limits = [limits[name] for name in names]
    found = vector(aligned(limits, names, "limits"), "limits", 2).astype(float)
    if (found < 0).any():
        raise ValueError(f"limits must not be negative, but are {found.tolist()}.")
    return found


def _positions(canvas: Canvas, index: Any, starts: Array) -> Any:
    """Where rows lie on the x axis: at their labels, if those are ordered dates or numbers.

    Rows with other labels follow those of earlier calls, unless they are the same rows.
    """
    from matplotlib import dates

    ax = canvas.ax
    if index is None:
        return starts
    index = index.to_timestamp() if is_a(index, "pandas", "PeriodIndex") else index
    ordered = index.is_monotonic_increasing or index.is_monotonic_decreasing
    if ordered and index.dtype.kind == "M":
        zone = getattr(index, "tz", None)
        ax.xaxis.axis_date(zone)
        locator = dates.AutoDateLocator(zone)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    if ordered and index.dtype.kind in "Miuf":
        return np.asarray(index[starts])
    earlier = canvas.memory.setdefault("indexes", [])
    place = next((i for i, other in enumerate(earlier) if other.equals(index)), len(earlier))
    earlier[place : place + 1] = [index]
    every = earlier[0].append(earlier[1:]) if earlier[1:] else index
    ticks = np.unique(np.linspace(0, len(every) - 1, min(len(every), 6)).astype(int))
    ax.set_xticks(ticks, [shortened(every[i]) for i in ticks], rotation=30, ha="right", **AS_TYPED)
    return starts + sum(map(len, earlier[:place]))


def control_chart(
    model: Any, X: Any, limits: Sequence[float] | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """T² and SPE of each row, as multiples of their limits, so that above 1 is an alarm.

    Rows lie along their index, dates included. Past 2,000 rows each point is the largest of a run
    of rows, so that no alarm is lost.

    Parameters
    ----------
    limits : pair of floats, optional
        The limits of T² and SPE, as `control_limits` gives them. Without them `X` must be the
        model's training rows, unweighted, and is judged by their limits at 0.01.
    """
    values, index = _statistics(model, X), index_of(X)
    bounds, count = _limits(limits, model, X, 0.01, "control_chart"), len(values[0])
    if count == 0:
        raise ValueError("X has no rows to draw.")
    run, canvas = math.ceil(count / _MOST_POINTS), Canvas.of(ax, (7, 3.6))
    ax, starts, names = canvas.ax, np.arange(0, count, run), ("T²", "SPE")
    positions = _positions(canvas, index, starts)
    style: dict[str, Any] = {"linewidth": 0.8, "marker": "." if count <= 100 else ""}
    for name, value, bound, colour in zip(
        names, values, bounds, canvas.colours(names), strict=True
    ):
        if bound > 0:
            peaks = np.fmax.reduceat(value, starts) / bound
            label = f"{canvas.numbered(name)}: {(value > bound).sum():,} rows over {bound:.4g}"
            canvas.add_entry("", label, ax.plot(positions, peaks, color=colour, **style)[0])
    if not canvas.calls:
        canvas.add_entry("", "limit", ax.axhline(1, **_LIMIT))
    name = printable(getattr(index, "name", None) or "Row")
    canvas.name_axes(name if run == 1 else f"{name} (largest of each {run:,})", "Statistic / limit")
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter("{x:g}")
    # A statistic that is only rounding would squeeze the other into a line.
    ax.set_ylim(bottom=max(ax.get_ylim()[0], 1e-4), auto=None)
    return canvas.finish()


def outlier_map(
    model: Any,
    X: Any,
    *,
    limits: Sequence[float] | None = None,
    labels: Any = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each row's distance within the components, against its distance from them.

    Parameters
    ----------
    limits : pair of floats, optional
        The limits of T² and SPE, as `control_limits` gives them; the lines are their roots. By
        default the lines are the model's `cutoffs_`, if it has any; new rows need `limits` unless
        the training rows were many. Otherwise the lines come from the model's training limits at
        0.025, and `X` must be its training rows, unweighted.
    labels : True, None, str or array of shape (n_samples,)
        The 15 rows that lie farthest beyond the lines are named: for True, by their index.
    """
    rows = features(model, X, labels)
    source = require(model, Monitored)._accept(rows)
    found = [source.map(lambda rows, fit, of: fit._distance(rows, of), model, of) for of in _NAMES]
    # A distance that is out of range is drawn at the end of float32's.
    points = np.column_stack([np.asarray(review_distances(roots), float) for roots in found])
    points = np.nan_to_num(points, posinf=float(np.finfo("f").max))
    if limits is not None or (cutoffs := model._own_cutoffs(points)) is None:
        cutoffs = np.sqrt(_limits(limits, model, rows, 0.025, "outlier_map"))
    excess = (points / np.where(cutoffs > 0, cutoffs, np.inf)).max(axis=1)
    names, canvas = row_names(labels, X, len(points)), Canvas.of(ax)
    _draw_distances(canvas, points, excess > 1, cutoffs)
    count = model._n_features_out
    canvas.name_axes(
        f"Score distance (within {count} component{'s' * (count != 1)})", "Orthogonal distance"
    )
    if names is not None:
        far = np.argsort(-excess, kind="stable")[: min(_MOST_NAMED, (excess > 1).sum())]
        canvas.names.append(Names(points[far], [names[i] for i in far], {}, 12))
    reach = canvas.bounds()[:, 1]
    canvas.show(np.outer(np.where(reach > 0, reach, 1), [-0.02, 1.12]))
    return canvas.finish()


def _draw_distances(canvas: Canvas, points: Array, beyond: Array, cutoffs: Array) -> None:
    from matplotlib.colors import to_rgba_array

    ax, colours = canvas.ax, canvas.colours(range(2), first=[BLUE, RED])
    ax.scatter(
        points[:, 0],
        points[:, 1],
        c=to_rgba_array(colours)[beyond.astype(int)],
        s=default_area(len(points)),
        linewidths=0,
        alpha=0.8,
        rasterized=len(points) > 5000,
    )
    counts = f"{(~beyond).sum():,} within the limits", f"{beyond.sum():,} beyond"
    for colour, text in zip(colours, counts, strict=True):
        canvas.add_entry("", canvas.numbered(text), swatch(colour))
    drawn = canvas.memory.setdefault("cutoffs", [])
    if cutoffs.tolist() not in drawn:
        style = _LIMIT | ({"color": colours[0]} if drawn else {})
        ax.axvline(cutoffs[0], **style)
        ax.axhline(cutoffs[1], **style)
        drawn.append(cutoffs.tolist())
    ax.update_datalim([cutoffs])
    canvas.obstacles.append(points)
