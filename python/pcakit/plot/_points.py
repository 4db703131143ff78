"""Draws rows as points, with a colour, a size and a marker for each."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Array
from .._data.row_values import Values, names_column, row_values
from ..linalg import svd
from ._canvas import Canvas
from ._style import GREY, MARKERS, Palette, colour_map, edge_width, printable, swatch

_MOST_POINTS = 20_000
#: A sample of the rows keeps at least this many of each group.
_LEAST_SAMPLED = 20
#: Whole numbers with more values than this are a quantity, and get a colour bar.
_MOST_CODES = 20
#: A legend lists this many groups, the largest ones.
_MOST_LISTED = 60
_LEAST_FOR_ELLIPSE = 5
#: A group that is thinner than this fraction of its length is a line, and gets no ellipse.
_THIN = 1e-6
#: The areas, in points², of the least and the largest `size`.
_AREAS = (8, 140)
_COLOUR_MAPS = ("viridis", "plasma", "winter", "copper")


class Look(NamedTuple):
    """The arguments of a plot that say how its rows are drawn."""

    color: Any = None
    palette: Palette = None
    size: Any = None
    marker: Any = None
    ellipses: bool = False


def _text(label: Any) -> str:
    return printable(f"{label:.12g}" if isinstance(label, float) else label)


def _members(codes: Array, count: int) -> list[Array]:
    """The rows of each group. Those of the code -1 are in none."""
    ends = np.bincount(codes + 1, minlength=count + 1).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])[1:]


def _is_symbol(marker: Any) -> bool:
    from matplotlib.markers import MarkerStyle

    text = isinstance(marker, str) and (marker in MarkerStyle.markers or marker.startswith("$"))
    return text or isinstance(marker, MarkerStyle)


def _drawn_values(given: Any, X: Any, name: str, count: int) -> Values:
    """`row_values` with a title that can be printed, and with dates as matplotlib counts them."""
    from matplotlib.dates import date2num

    found = row_values(given, X, name, count)
    values = date2num(found.values) if found.kind == "dates" else found.values  # type: ignore[no-untyped-call]
    return found._replace(title=printable(found.title), values=values)


class Points:
    """Rows and their look. Making one checks every argument, and draws nothing."""

    def __init__(self, points: Array, X: Any, look: Look) -> None:
        self.points, self.look, count = points, look, len(points)
        self.color = None if look.color is None else _drawn_values(look.color, X, "color", count)
        self.groups = self._groups(self.color) if self.color else None
        self.size = None
        if not (look.size is None or isinstance(look.size, Real)):
            self.size = _drawn_values(look.size, X, "size", count)
            if self.size.kind not in ("integers", "floats"):
                raise ValueError(f"size must hold numbers, but holds {self.size.kind}.")
        elif look.size is not None and not 0 < float(look.size) < math.inf:
            raise ValueError(f"size={look.size} must be a positive area, in points².")
        self.marker = self._marker_values(X)
        self.shown = np.ones(count, bool)

    def _groups(self, color: Values) -> tuple[list[Any], Array] | None:
        """The labels and each row's group, unless the colour is a quantity."""
        if color.kind == "labels" or color.missing.all():
            return color.groups()
        most = {"integers": _MOST_CODES, "floats": 0, "dates": 0}[color.kind]
        if color.kind != "dates" and (self.look.ellipses or isinstance(self.look.palette, Mapping)):
            most = len(color.values) if color.kind == "integers" else _MOST_LISTED
        return color.groups() if len(np.unique(color.values[~color.missing])) <= most else None

    def _marker_values(self, X: Any) -> Values | None:
        marker = self.look.marker
        if marker is None or isinstance(marker, Mapping):
            return None
        if _is_symbol(marker) and not names_column(X, marker):
            return None
        values = _drawn_values(marker, X, "marker", len(self.points))
        if (count := len(values.groups()[0])) <= len(MARKERS):
            return values
        if _is_symbol(marker):
            # It is also the name of a column, such as "x", that cannot be meant.
            return None
        raise ValueError(f"marker has {count} values, and only {len(MARKERS)} can be told apart.")

    def draw(self, canvas: Canvas) -> None:
        self.canvas, count = canvas, len(self.points)
        canvas.ax.update_datalim(self.points)
        plain = all(value is None for value in (self.color, self.size, self.look.marker))
        if count > _MOST_POINTS and plain and not canvas.calls:
            return self._draw_density()
        if count > _MOST_POINTS:
            self._sample()
        canvas.obstacles.append(self.points[self.shown])
        # The section of the colours comes first in the legend.
        heading = self._heading(self.color.title) if self.color else ""
        if self.color and (self.groups or self.color.missing.any()):
            canvas.sections.setdefault(heading, {})
        self.areas, self.symbols = self._areas(), self._symbols()
        if self.color is None:
            (colour,) = canvas.colours([None], self.look.palette)
            self._scatter(np.arange(count), self._symbol(None, "o"), color=colour)
            return self._outline(np.arange(count), colour)
        if self.groups is None:
            self._draw_quantity(self.color)
        else:
            self._draw_groups(heading, *self.groups)
        if self.color.missing.any():
            symbol = self._symbol(None, "o")
            self._scatter(np.flatnonzero(self.color.missing), symbol, color=GREY, zorder=0.9)
            canvas.add_entry(heading, "missing", swatch(GREY, symbol), key=GREY)
        if GREY in (entries := canvas.sections.get(heading, {})):
            entries[GREY] = entries.pop(GREY)

    def _heading(self, title: str) -> str:
        """Colours with no title continue those of the last call, and the other way round."""
        memory, sections = self.canvas.memory, self.canvas.sections
        if title and memory.get("heading") == "" and title not in sections:
            if "" in sections:
                sections[title] = sections.pop("")
            memory["styles", title] = memory.pop(("styles", ""), {})
        memory["heading"] = title or memory.get("heading", "")
        return str(memory["heading"])

    def _sample(self) -> None:
        count = len(self.points)
        turns = np.random.default_rng(0).random(count)
        if self.groups and len(self.groups[0]) <= _MOST_LISTED:
            for rows in _members(self.groups[1], len(self.groups[0])):
                turns[rows[np.argsort(turns[rows])[:_LEAST_SAMPLED]]] = 0
        self.shown[np.argpartition(turns, _MOST_POINTS)[_MOST_POINTS:]] = False
        self.canvas.note(f"{_MOST_POINTS:,} of {count:,} rows", "right")

    def _draw_density(self) -> None:
        counts, across, up = np.histogram2d(self.points[:, 0], self.points[:, 1], bins=200)
        (colour,) = self.canvas.colours([None])
        scale = colour_map(self.look.palette or ["#C6DBEF", colour, "#041E42"])
        image = self.canvas.ax.pcolormesh(
            across, up, np.ma.masked_equal(counts.T, 0), norm="log", cmap=scale, rasterized=True
        )
        self.canvas.add_bar(image, "Rows")
        self.canvas.obstacles.append(self.points[:: len(self.points) // _MOST_POINTS])
        self._outline(np.arange(len(self.points)), "black")

    def _areas(self) -> Any:
        """One area or one for each row. A later call keeps the scale of the first."""
        from matplotlib.ticker import MaxNLocator

        if self.size is None:
            return self.look.size or default_area(int(self.shown.sum()))
        values, known = self.size.values.astype(float), ~self.size.missing
        heading = self.size.title or "size"
        heading += " (size)" * (heading == self.canvas.memory.get("heading"))
        ends = (values[known].min(), values[known].max()) if known.any() else (0, 0)
        low, high = self.canvas.memory.setdefault(("sizes", heading), ends)

        def area(value: Any) -> Any:
            fraction = (value - low) / (high - low) if high > low else 0.25 + 0 * value
            return np.maximum(_AREAS[0] + fraction * (_AREAS[1] - _AREAS[0]), _AREAS[0] / 2)

        ticks = [t for t in MaxNLocator(4).tick_values(*ends) if ends[0] <= t <= ends[1]]
        for tick in (ticks if ends[1] > ends[0] else ends[:1]) if known.any() else ():
            self.canvas.add_entry(heading, f"{tick:.6g}", swatch("0.3", "o", area(tick)))
        if not known.all():
            self.canvas.add_entry(heading, "missing", swatch("0.3", "o", _AREAS[0] / 4))
        return np.where(known, area(values), _AREAS[0] / 4)

    def _symbols(self) -> tuple[list[str], Array] | None:
        """The markers and each row's place among them, if they differ within a colour."""
        if self.marker is None:
            return None
        labels, codes = self.marker.groups()
        if self.groups and self.groups[0] == labels and np.array_equal(self.groups[1], codes):
            # Groups differ in their markers anyway.
            return None
        heading = self.marker.title or "marker"
        known = self.canvas.memory.setdefault(("markers", heading), {})
        for label in labels:
            symbol = known.setdefault(label, MARKERS[len(known) % len(MARKERS)])
            self.canvas.add_entry(heading, _text(label), swatch("0.3", symbol))
        if self.marker.missing.any():
            self.canvas.add_entry(heading, "missing", swatch("0.3", "x"), key=GREY)
        return [*(known[label] for label in labels), "x"], codes % (len(labels) + 1)

    def _symbol(self, label: Any, default: str) -> Any:
        marker = self.look.marker
        if isinstance(marker, Mapping):
            return marker.get(label, "o")
        if self.symbols is not None:
            return "o"
        return marker if self.marker is None and marker is not None else default

    def _scatter(self, rows: Array, symbol: Any, c: Array | None = None, **style: Any) -> list[Any]:
        rows, drawn = rows[self.shown[rows]], []
        parts = [(symbol, rows)]
        if self.symbols is not None:
            codes = self.symbols[1][rows]
            parts = [(self.symbols[0][i], rows[codes == i]) for i in np.unique(codes)]
        for marker, some in parts:
            drawn.append(
                self.canvas.ax.scatter(
                    self.points[some, 0],
                    self.points[some, 1],
                    s=self.areas[some] if self.size else self.areas,
                    marker=marker,
                    linewidths=edge_width(marker),
                    alpha=0.8,
                    rasterized=len(self.points) > 5000,
                    **(style if c is None else style | {"c": c[some]}),
                )
            )
        return drawn

    def _draw_groups(self, heading: str, labels: list[Any], codes: Array) -> None:
        """A label that an earlier call has drawn keeps its colour and its marker."""
        from matplotlib.colors import to_rgba_array

        canvas, palette = self.canvas, self.look.palette
        styles = canvas.memory.setdefault(("styles", heading), {})
        new = [label for label in labels if label not in styles]
        for label, colour in zip(new, canvas.colours(new, palette), strict=True):
            styles[label] = colour, self._symbol(label, MARKERS[len(styles) % 6])
        members = _members(codes, len(labels))
        listed = np.argsort([-len(rows) for rows in members], kind="stable")[:_MOST_LISTED]
        for i in np.sort(listed):
            (colour, symbol), text = styles[labels[i]], _text(labels[i])
            symbol = symbol if self.look.marker is None else self._symbol(labels[i], symbol)
            for dots in self._scatter(members[i], symbol, color=colour)[:1]:
                dots.set_label(text.replace("$", r"\$"))
            canvas.add_entry(heading, text, swatch(colour, symbol), key=(labels[i],))
        if len(listed) < len(labels):
            colours = to_rgba_array([styles[label][0] for label in labels])[codes]
            others = np.flatnonzero((codes >= 0) & ~np.isin(codes, listed))
            self._scatter(others, self._symbol(None, "o"), colours)
            canvas.note(
                f"the legend has the {len(listed)} largest of {len(labels):,} groups", "left"
            )
        for label, rows in zip(labels, members, strict=True):
            self._outline(rows, styles[label][0])

    def _draw_quantity(self, color: Values) -> None:
        """Calls that show one quantity share a colour bar, which grows to hold them all."""
        from matplotlib import colors, dates

        canvas, rows = self.canvas, np.flatnonzero(~color.missing)
        values, dated = color.values.astype(float), color.kind == "dates"
        bars = canvas.memory.setdefault("quantities", {})
        same = (
            key
            for key in bars
            if key[1] == dated and (key[0] == color.title or "" in (key[0], color.title))
        )
        key = next(same, (color.title, dated))
        low, high = values[rows].min(), values[rows].max()
        if key in bars:
            norm, scale = bars[key].norm, bars[key].cmap
            norm.vmin, norm.vmax = min(norm.vmin, low), max(norm.vmax, high)
        else:
            spread = 0.0 if high > low else 1.0 if dated else 0.1 * abs(low) or 1.0
            norm = colors.Normalize(low - spread, high + spread)
            palette = self.look.palette
            scale = colour_map(_COLOUR_MAPS[len(bars) % 4] if palette is None else palette)
        dots = self._scatter(rows, self._symbol(None, "o"), values, norm=norm, cmap=scale)
        if key not in bars:
            bars[key] = canvas.add_bar(dots[0], color.title)
        bars[key].solids.set_alpha(1)
        if dated:
            bars[key].locator = locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
            bars[key].formatter = dates.AutoDateFormatter(locator)  # type: ignore[no-untyped-call]
        self._outline(rows, "0.3")

    def _outline(self, rows: Array, colour: Any) -> None:
        """An ellipse shaped as the rows' covariance, just large enough to hold 95% of them."""
        from matplotlib.patches import Ellipse

        if not self.look.ellipses or len(rows) < _LEAST_FOR_ELLIPSE:
            return
        centre = self.points[rows].mean(axis=0)
        rotated, lengths, axes = svd(self.points[rows] - centre)
        if lengths[1] > _THIN * lengths[0]:
            reach = np.quantile(np.hypot(*rotated.T), 0.95, method="inverted_cdf") * (1 + _THIN)
            angle = math.degrees(math.atan2(axes[0, 1], axes[0, 0]))
            width, height = 2 * reach * lengths
            # Many overlapping fills would hide the points' colours.
            tint = 0.08 if self.groups is None or len(self.groups[0]) <= 5 else 0.02
            shade = {"edgecolor": colour, "facecolor": (colour, tint), "linewidth": 0.8}
            self.canvas.ax.add_patch(Ellipse(tuple(centre), width, height, angle=angle, **shade))


def default_area(count: int) -> float:
    """The area of a marker, in points², among `count` of them."""
    return float(np.clip(400 / math.sqrt(max(count, 1)), 3, 24))
