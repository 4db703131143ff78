"""Plots of how far rows are from a model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import diagnostics
from .._base.summary import short_label
from .._data.arrays import Array, is_a, vector
from .._data.labels import index_of
from .._robust_pca import RobustPCA
from ._labels import place
from ._rows import row_names
from ._style import AS_TYPED, COLOURS, axes_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000
_MOST_NAMED = 15


def _statistics(model: Any, X: Any) -> list[Array]:
    return [np.asarray(of(model, X)) for of in (diagnostics.hotelling_t2, diagnostics.spe)]


def _positions(ax: "Axes", index: Any, starts: Array) -> Any:
    """Where rows lie on the x axis: at their labels, if those are ordered dates or numbers."""
    from matplotlib import dates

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
        return np.asarray(index[starts])
    if ordered and index.dtype.kind in "iuf":
        return np.asarray(index[starts])
    ticks = np.unique(np.linspace(0, len(index) - 1, min(len(index), 6)).astype(int))
    ax.set_xticks(
        ticks, [short_label(str(index[i])) for i in ticks], rotation=30, ha="right", **AS_TYPED
    )
    return starts


def control_chart(
    model: Any, X: Any, limits: Sequence[float], *, ax: "Axes | None" = None
) -> "Axes":
    """T² and SPE of each row, as multiples of their `limits`, so that above 1 is an alarm.

    Rows lie along their index, dates included. Past 2,000 rows each point is the largest of a run
    of rows, so that no alarm is lost.
    """
    bounds, values, index = vector(limits, "limits", 2), _statistics(model, X), index_of(X)
    run, ax = max(math.ceil(len(values[0]) / _MOST_POINTS), 1), axes_of(ax)
    starts = np.arange(0, len(values[0]), run)
    positions = _positions(ax, index, starts)
    for name, statistic, bound, colour in zip(("T²", "SPE"), values, bounds, COLOURS, strict=False):
        if bound > 0:
            label = f"{name}: {(statistic > bound).sum():,} over {bound:.4g}"
            peaks = np.maximum.reduceat(statistic, starts) / bound
            ax.plot(positions, peaks, color=colour, linewidth=0.8, label=label)
    ax.axhline(1, color="black", linestyle="--", linewidth=1, label="limit")
    name = short_label(str(getattr(index, "name", None) or "Row"))
    ax.set_xlabel(name if run == 1 else f"{name} (largest of each {run:,})", **AS_TYPED)
    ax.set(ylabel="Statistic / limit", yscale="log")
    # A statistic that is only rounding would squeeze the other into a line.
    ax.set_ylim(bottom=max(ax.get_ylim()[0], 1e-4))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small")
    return ax


def _training_cutoffs(model: Any, X: Any) -> Array:
    try:
        return np.sqrt(diagnostics.control_limits(model, X, alpha=0.025, rows="training"))
    except ValueError as error:
        raise ValueError(
            "For new or weighted rows, pass outlier_map the limits from control_limits. "
            f"Without them, that function says: {error}"
        ) from None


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
        Those of T² and SPE, as `control_limits` gives them; the lines are their roots. By default
        the lines are a `RobustPCA`'s `cutoffs_`. For another model they come from its training
        limits at 0.025, and `X` must be its training rows, unweighted.
    labels : True, None or array of shape (n_samples,)
        The 15 rows that lie farthest beyond the lines are named: for True, by their index.
    """
    from matplotlib.colors import to_rgba_array

    robust = isinstance(model, RobustPCA)
    points = np.transpose(model.distances(X) if robust else np.sqrt(_statistics(model, X)))
    # A distance that is out of range is drawn at the end of float32's.
    points = np.nan_to_num(points.astype(float), posinf=float(np.finfo("f").max))
    if limits is not None:
        cutoffs = np.sqrt(vector(limits, "limits", 2))
    else:
        cutoffs = np.asarray(model.cutoffs_) if robust else _training_cutoffs(model, X)
    excess, ax = (points / np.where(cutoffs > 0, cutoffs, np.inf)).max(axis=1), axes_of(ax)
    names, size = (
        row_names(labels, X, len(points)),
        float(np.clip(6000 / max(len(points), 1), 3, 24)),
    )
    x, y = points.T
    colours = to_rgba_array([COLOURS[0], COLOURS[5]])[(excess > 1).astype(int)]
    ax.scatter(x, y, c=colours, s=size, linewidths=0, alpha=0.8, rasterized=len(points) > 5000)
    ax.axvline(cutoffs[0], color="black", linestyle="--", linewidth=0.8)
    ax.axhline(cutoffs[1], color="black", linestyle="--", linewidth=0.8)
    reach = np.maximum(points.max(axis=0, initial=0), cutoffs)
    reach[reach == 0] = 1
    ax.set(
        xlabel=f"Score distance (within {len(model.components_)} components)",
        ylabel="Orthogonal distance",
        xlim=(-0.02 * reach[0], 1.12 * reach[0]),
        ylim=(-0.02 * reach[1], 1.12 * reach[1]),
    )
    if names is not None:
        far = np.argsort(-excess, kind="stable")[: min(_MOST_NAMED, (excess > 1).sum())]
        place(ax, points[far], [names[i] for i in far], points)
    return ax
