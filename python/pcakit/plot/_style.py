"""Colours, markers and text."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

Palette: TypeAlias = "str | Colormap | Sequence[Any] | Mapping[Any, Any] | None"

#: Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
BLUE, RED = COLOURS[0], COLOURS[5]
#: The colour of a missing value, which no group gets.
GREY = "#B0B0B0"
MARKERS = "o^sDvP*X<>ph"
#: Keeps matplotlib from reading a user's text as mathematics.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_LINE = 100


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "pcakit.plot needs matplotlib: install the extra, pcakit[plot]."
        ) from error
    return plt


def printable(name: Any) -> str:
    """A user's name for something, whole. Only one of over 100 characters is broken into lines."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= _LONGEST_LINE else textwrap.fill(text, 60, max_lines=5)


def distinct_colours() -> Iterator[str]:
    """`COLOURS`, and then always the colour farthest from all before it (Glasbey's rule)."""
    yield from COLOURS
    from matplotlib.colors import to_hex, to_rgba_array

    grid = np.array(list(product(np.linspace(0, 0.95, 11), repeat=3)))
    # Luma and two colour differences, in which distance is nearer to what the eye sees.
    opponents = np.array([[0.3, 0.59, 0.11], [0.5, -0.42, -0.08], [-0.13, -0.25, 0.38]]).T
    luma = grid @ opponents[:, 0]
    grid = grid[(luma > 0.2) & (luma < 0.78) & (np.ptp(grid, axis=1) > 0.2)]
    places, taken = grid @ opponents, to_rgba_array([*COLOURS, GREY])[:, :3] @ opponents
    nearest, found = ((places[:, None] - taken) ** 2).sum(axis=2).min(axis=1), []
    for _ in grid:
        best = nearest.argmax()
        nearest = np.minimum(nearest, ((places - places[best]) ** 2).sum(axis=1))
        found.append(to_hex(grid[best]))
        yield found[-1]
    yield from cycle(found)


def colour_map(palette: Palette) -> "Colormap":
    """A `palette` as a scale for numbers."""
    from matplotlib import colormaps, colors

    if isinstance(palette, colors.Colormap):
        return palette
    if isinstance(palette, str) and palette in colormaps:
        return colormaps[palette]
    stops: list[Any] = ["0.9", palette] if colors.is_color_like(palette) else _listed(palette)
    return colors.LinearSegmentedColormap.from_list("palette", stops)


def _listed(palette: Any) -> list[Any]:
    from matplotlib.colors import is_color_like

    if isinstance(palette, str | Mapping) or not all(map(is_color_like, palette)):
        raise ValueError(
            "palette must be a colour, a list of colours, a colour map or its name, or for groups "
            f"a dict from label to colour. Got {palette!r} instead."
        )
    return list(palette)


def group_colours(palette: Palette, labels: Sequence[Any], used: set[str]) -> list[Any]:
    """A colour for each of some new groups. Colours that are `used` already come last."""
    from matplotlib import colormaps, colors

    if isinstance(palette, Mapping):
        if absent := [label for label in labels if label not in palette]:
            raise ValueError(f"palette has no colour for the group {absent[0]!r}.")
        return _listed([palette[label] for label in labels])
    if palette is None:
        fresh = (colour for colour in distinct_colours() if colour.lower() not in used)
        # Hundreds of groups can use up every colour.
        offered = distinct_colours() if len(used) > 500 else fresh
        return [next(offered) for _ in labels]
    if isinstance(palette, colors.Colormap) or (isinstance(palette, str) and palette in colormaps):
        scale = colour_map(palette)
        if scale.N > 32:
            steps = np.linspace(0.1, 0.9, len(labels) + len(used))
            palette = [c for c in scale(steps) if colors.to_hex(c) not in used]
        else:
            palette = list(scale(np.arange(scale.N)))
    listed = [palette] if colors.is_color_like(palette) else _listed(palette)
    if len(listed) < len(labels):
        raise ValueError(f"palette has {len(listed)} colours for {len(labels)} groups.")
    return sorted(listed, key=lambda colour: colors.to_hex(colour) in used)[: len(labels)]


def swatch(colour: Any, marker: Any = "o", area: float = 30) -> Any:
    """A marker for a legend."""
    from matplotlib.collections import PathCollection
    from matplotlib.markers import MarkerStyle
    from matplotlib.transforms import IdentityTransform

    style = MarkerStyle(marker)
    dot = PathCollection([style.get_path().transformed(style.get_transform())], [area])
    dot.set(color=colour, linewidth=edge_width(marker), transform=IdentityTransform())
    return dot


def edge_width(marker: Any) -> float:
    """A marker such as a cross is all edge."""
    from matplotlib.markers import MarkerStyle

    return 0.0 if MarkerStyle(marker).is_filled() else 1.0
