"""What the plots have put on an Axes, so that a later call adds to it, and nothing is cropped."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._data.arrays import Array
from ._labels import Names, Placer
from ._style import AS_TYPED, Palette, group_colours, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Inches that are kept free at the edge of a figure, and between neighbours.
_MARGIN = 0.04
#: A legend's type is made smaller, down to this many points, before a user's figure is widened.
_SMALLEST_TYPE = 6
#: The most lines of a legend under the Axes that has a column for each section.
_MOST_UNDER = 8


class Canvas:
    """An Axes, with the legend, colour bars and labels of all calls that have drawn on it."""

    def __init__(self, ax: "Axes", own_figure: bool) -> None:
        self.ax, self.figure = ax, ax.figure.figure
        #: The width without a legend, in inches, of a figure that a plot made and may resize.
        self.width = self.figure.get_figwidth() if own_figure else None
        self.calls = 0
        #: Under each heading of the legend, the text and the handle of each entry.
        self.sections: dict[str, dict[Any, tuple[str, Any]]] = {}
        self.legend_inside = False
        #: Inches beside the Axes that a second scale takes.
        self.right_scale = 0.0
        self.bars: list[Any] = []
        self.names: list[Names] = []
        self.obstacles: list[Array] = [np.empty((0, 2))]
        self.reserved: set[str] = set()
        #: Whatever else a kind of plot needs again in its next call.
        self.memory: dict[Any, Any] = {}
        self._legend: Any = None
        self._placed: list[Any] = []
        self._notes: dict[str, list[str]] = {"left": [], "right": []}
        self._axis_names: tuple[list[str], list[str]] = [], []

    @classmethod
    def of(cls, ax: "Axes | None", size: tuple[float, float] | None = None) -> "Canvas":
        """The canvas of `ax`, or of a new figure."""
        own_figure = ax is None
        if ax is None:
            ax = pyplot().subplots(figsize=size, layout="compressed")[1]
        # The background is replaced when an Axes is cleared, and this record goes with it.
        canvas: Canvas = vars(ax.patch).setdefault("_pcakit", cls(ax, own_figure))
        canvas._adopt_legend()
        return canvas

    def _adopt_legend(self) -> None:
        """Keeps the entries of a legend that the user made."""
        if (box := self.ax.get_legend()) is not None and box is not self._legend:
            known = {text for entries in self.sections.values() for text, _ in entries.values()}
            for text, handle in zip(box.get_texts(), box.legend_handles, strict=True):
                if text.get_text() not in known:
                    self.add_entry(box.get_title().get_text(), text.get_text(), handle)

    def add_entry(self, heading: str, text: str, handle: Any, key: Any = None) -> None:
        self.sections.setdefault(heading, {}).setdefault(key or text, (text, handle))

    def numbered(self, text: str) -> str:
        """The name of a series, which says which call drew it after the first."""
        return f"{text} ({self.calls + 1})" if self.calls else text

    def colours(self, labels: Sequence[Any], palette: Palette = None, first: Any = ()) -> list[Any]:
        """A colour for each label that nothing here has yet, by preference the `first` ones."""
        from matplotlib.colors import to_hex

        drawn: list[Any] = [
            dots.get_facecolor() for dots in self.ax.collections if dots.get_array() is None
        ]
        used = self.reserved | {to_hex(faces[0]) for faces in drawn if len(faces)}
        if palette is None and first and used.isdisjoint(map(to_hex, first)):
            palette = first
        found = group_colours(palette, labels, used)
        self.reserved.update(map(to_hex, found))
        return found

    def add_bar(self, mappable: Any, title: str, **options: Any) -> Any:
        if self.right_scale and self.figure.get_layout_engine() is None:
            options["pad"] = 0.04 + self.right_scale * self.figure.dpi / self.ax.bbox.width
        bar = self.ax.figure.colorbar(mappable, ax=self.ax, aspect=30, **options)
        bar.set_label(title, **AS_TYPED)
        if bar.solids is not None:
            bar.solids.set_alpha(1)
        self.bars.append(bar)
        return bar

    def note(self, text: str, side: Literal["left", "right"]) -> None:
        """Says above the plot what it leaves out."""
        if text not in self._notes[side]:
            self._notes[side].append(text)

    def name_axes(self, *names: str) -> None:
        """An axis that shows different things in different calls is named for all of them."""
        for axis, known, name in zip(
            (self.ax.xaxis, self.ax.yaxis), self._axis_names, names, strict=True
        ):
            if name not in known:
                known.append(name)
                axis.set_label_text(" / ".join(known), **AS_TYPED)

    def bounds(self) -> Array:
        """The least and the largest x and y of all that is drawn here, or on a shared axis."""
        ax, found = self.ax, []
        for i, shared in enumerate((ax.get_shared_x_axes(), ax.get_shared_y_axes())):
            ends = np.array([other.dataLim.get_points()[:, i] for other in shared.get_siblings(ax)])
            ends = ends[np.isfinite(ends)]
            found.append([ends.min(), ends.max()] if len(ends) else [0, 0])
        return np.array(found, float)

    def _inches(self) -> Array:
        """The width and height of the place that the Axes may fill."""
        fractions = self.ax.get_position(original=True).size
        return np.asarray(np.multiply(fractions, self.ax.figure.bbox.size) / self.figure.dpi)

    def show(self, limits: Array) -> None:
        """Sets the view, but for a limit that the user has fixed."""
        if self.ax.get_autoscalex_on():
            self.ax.set_xlim(*limits[0], auto=None)
        if self.ax.get_autoscaley_on():
            self.ax.set_ylim(*limits[1], auto=None)

    def show_with_one_scale(self) -> None:
        """Shows everything, and widens the view in one direction so that it fills the Axes."""
        bounds, box = self.bounds(), self._inches()
        unit = (np.diff(bounds)[:, 0] / box).max() or 1 / box.min()
        spans = unit * box * self.memory.get("room", 1.1)
        self.show(bounds.mean(axis=1, keepdims=True) + np.outer(spans, [-0.5, 0.5]))
        self.ax.set_aspect("equal")

    def finish(self, view: Callable[[], None] | None = None) -> "Axes":
        """Draws the legend, makes room for it, sets the `view`, and places all labels anew."""
        for text in self._placed:
            if text.axes is not None:
                text.remove()
        self._placed, self.calls = [], self.calls + 1
        if view is not None:
            # The layout is found for an Axes that fills its place, as it will in the end.
            view()
            self.ax.set_aspect("auto")
        self._draw_legend()
        self._write_notes([])
        self._arrange()
        if view is not None:
            view()
            self._arrange()
        if self.names:
            self._write_notes(self._place_names())
        return self.ax

    def _place_names(self) -> list[str]:
        """Returns a note for each set of rows of which only some are named."""
        # A note that comes later must not move the Axes under the labels.
        if any(request.rows for request in self.names):
            self._write_notes(["rows"])
            self._arrange()
        placer, notes = Placer(self.ax, np.vstack(self.obstacles)), []
        for request in sorted(self.names, key=lambda request: -request.covering):
            self._placed += (placed := placer.place(request))
            if len(placed) < request.rows:
                notes.append(f"{len(placed)} outer rows named")
        return notes or [" "] * any(request.rows for request in self.names)

    def _write_notes(self, more: list[str]) -> None:
        notes = self._notes["left"], self._notes["right"] + more
        if notes[0]:
            self.ax.set_title("; ".join(notes[0]), loc="left", size="small")
        if notes[1]:
            self.ax.set_title("; ".join(notes[1]), loc="right", size="small")

    def _draw_legend(self) -> None:
        from matplotlib import rcParams
        from matplotlib.font_manager import FontProperties

        if not self.sections:
            return
        size = FontProperties(size=rcParams["font.size"] * 0.85).get_size_in_points()
        beside = not (self.legend_inside or self.bars)
        width = self._legend_of(size)
        if self.width is not None and beside:
            self.figure.set_figwidth(self.width + max(width - 0.6, 0))
            return
        place = self.ax.get_subplotspec()
        across = place.get_gridspec().ncols / len(place.colspan) if place and not self.bars else 1
        room = self.ax.figure.bbox.width / self.figure.dpi / across * (0.45 if beside else 0.7)
        if width > room and self.width is None:
            width = self._legend_of(max(size * room / width, _SMALLEST_TYPE))
        if width > 1.1 * room:
            self.figure.set_figwidth(self.figure.get_figwidth() + (width - room) * across * 1.4)

    def _legend_of(self, size: float) -> float:
        """Draws the legend in type of `size`: beside the Axes, or under it if a colour bar is
        there. Returns its width in inches."""
        from matplotlib.lines import Line2D
        from matplotlib.transforms import ScaledTranslation

        headed = len(self.sections) > 1
        parts = [
            [(heading, None)] * (headed and bool(heading)) + list(entries.values())
            for heading, entries in self.sections.items()
        ]
        rows, inches = [row for part in parts for row in part], self._inches()
        columns = math.ceil(len(rows) / max(int(inches[1] * 72 / (1.5 * size)) - 1, 4))
        anchor, shift = (1, 1), (0.06 + self.right_scale, 0.0)
        if self.bars:
            anchor, shift = (0, 0), (0.0, -0.55)
            longest = max(len(text) for text, _ in rows)
            columns = min(max(int(inches[0] * 72 / (size * (0.6 * longest + 3))), 1), len(rows))
        if self.bars and headed and (height := max(map(len, parts))) <= _MOST_UNDER:
            # Each section is a column.
            rows = [row for part in parts for row in (part + [("", None)] * height)[:height]]
            columns = len(parts)
        moved = self.ax.transAxes + ScaledTranslation(*shift, self.figure.dpi_scale_trans)
        place: dict[str, Any] = {"loc": "best", "borderaxespad": 0.5}
        if not self.legend_inside:
            place = {"loc": "upper left", "borderaxespad": 0}
            place |= {"bbox_to_anchor": anchor, "bbox_transform": moved}
        box = self._legend = self.ax.legend(
            [handle or Line2D([], [], linestyle="none") for _, handle in rows],
            # The texts are set afterwards, since matplotlib drops those with a leading underscore.
            ["-"] * len(rows),
            title=None if headed else next(iter(self.sections)),
            **place,
            ncols=columns,
            fontsize=size,
            title_fontproperties={"size": size, "weight": "bold"},
            alignment="left",
            frameon=False,
            handlelength=1.5,
            handletextpad=0.4,
            columnspacing=1,
            labelspacing=0.4,
            scatteryoffsets=[0.5],
        )
        for text, (label, handle) in zip(box.get_texts(), rows, strict=True):
            text.set(text=label, weight="normal" if handle else "bold", **AS_TYPED)
            if not handle:
                # A heading starts where the markers do.
                left = ScaledTranslation(-1.5 * size / 72, 0, self.figure.dpi_scale_trans)
                text.set_transform(text.get_transform() + left)
        box.get_title().set(**AS_TYPED)
        return float(box.get_window_extent().width / self.figure.dpi)

    def _arrange(self) -> None:
        engine = self.figure.get_layout_engine()
        if engine is None or type(engine).__name__ == "PlaceHolderLayoutEngine":
            make_room([self.ax, *(bar.ax for bar in self.bars)])
        else:
            engine.execute(self.figure)
        self.ax.apply_aspect()


def make_room(panels: "Sequence[Axes]") -> None:
    """In a figure without a layout engine, shrinks some Axes together until all that belongs to
    them lies inside the figure, and clear of the Axes to their right."""
    from matplotlib.transforms import Bbox

    figure: Any = panels[0].figure
    margin, page = _MARGIN * figure.dpi, figure.bbox
    plots = (panel for panel in panels if not hasattr(panel, "_colorbar"))
    if any(panel.get_axes_locator() is not None for panel in plots):
        return
    for _ in range(3):
        boxes = [p.get_position(original=True).transformed(figure.transSubfigure) for p in panels]
        outer, room = Bbox.union(boxes), page.padded(-margin).extents.copy()
        for other in figure.axes:
            beside = other.bbox.x0 >= outer.x1 and other.bbox.fully_overlaps(
                Bbox([[outer.x1, outer.y0], [page.x1, outer.y1]])
            )
            if beside and other not in panels:
                # An empty neighbour has yet to get its labels.
                wanted = other.bbox.x0 - 0.65 * figure.dpi
                room[2] = min(room[2], other.get_tightbbox().x0 - margin, max(wanted, outer.x1))
        used = Bbox.union([box for panel in panels if (box := panel.get_tightbbox())]).extents
        excess = np.maximum((used - room) * [-1, -1, 1, 1], 0)
        left = outer.size - excess[:2] - excess[2:]
        if excess.max() < 1 or (left < np.multiply(0.2, outer.size)).any():
            return
        for panel, box in zip(panels, boxes, strict=True):
            corners = (box.get_points() - outer.p0) * left / outer.size + outer.p0 + excess[:2]
            panel.set_position(Bbox(corners).transformed(figure.transSubfigure.inverted()))
            panel.set_in_layout(True)
