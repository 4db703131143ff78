"""The table that a model's `summary` returns."""

from collections.abc import Mapping
from html import escape
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Array

_MOST_ROWS = 20
_VARIABLES = 3
_LONGEST_NAME = 24
_HEADINGS = ("", "Std. deviation", "Explained variance", "Cumulative", "Leading variables")
_MORE = {
    "y_variance_ratio": "Of y",
    "covariance": "Covariance",
    "correlation": "Correlation",
    "cv_rmse": "CV RMSE",
}


def short_label(name: str) -> str:
    """A column name on one line of bounded length."""
    text = "".join(c if c.isprintable() else " " for c in name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 9]}…{text[-8:]}"


class Spectrum(NamedTuple):
    """Each component's standard deviation and explained variance ratio, and whether it is null."""

    deviations: Array
    shares: Array
    null: list[bool]


class Summary:
    """The table of components that a model's `summary` method returns.

    It prints in a terminal or a notebook. Past 20 components, the printed table skips the middle.
    """

    # Pickles name the public module, and so outlive any move of this one.
    __module__ = "pcakit"
    _prefix = "PC"
    _footer = ""
    _headings: tuple[str, ...] = _HEADINGS
    _more: Mapping[str, Array] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("pcakit._"):
            cls.__module__ = "pcakit"

    def __init__(
        self,
        title: str,
        names: list[str],
        axes: Array,
        spectrum: Spectrum,
        prefix: str = "PC",
        more: dict[str, Array] | None = None,
    ) -> None:
        """`more` holds further columns by name, each with a value for every component."""
        self._prefix, self._more = prefix, (more := more or {})
        self._headings = (*_HEADINGS[:-1], *(_MORE.get(name, name) for name in more), _HEADINGS[-1])
        self._spectrum: tuple[Any, ...] = tuple(spectrum)
        (deviations, shares, null), count = spectrum, len(axes)
        self._title, cumulative = title, np.cumsum(shares)
        self._rows: list[tuple[str, ...]] = []
        for i in [*range(min(count, _MOST_ROWS) - 1), count - 1][:count]:
            if i >= _MOST_ROWS:
                self._rows.append(("…", *[""] * (3 + len(more)), f"{count - _MOST_ROWS} more"))
            axis = axes[i]
            leading = np.argsort(-abs(axis), kind="stable")[:_VARIABLES]
            variables = ", ".join(f"{short_label(names[j])} ({axis[j]:+.2f})" for j in leading)
            self._rows.append(
                (
                    f"{prefix}{i + 1}",
                    f"{deviations[i]:#.5g}",
                    f"{shares[i]:.2%}",
                    f"{cumulative[i]:.2%}",
                    *(format(v[i], ".2%" if "ratio" in k else "#.5g") for k, v in more.items()),
                    "(null)" if null[i] else variables,
                )
            )

    def to_frame(self) -> Any:
        """A pandas frame with a row for every component.

        Its columns are `deviation` (the standard deviation), `variance`, `share` (the explained
        variance ratio) and `cumulative`.
        """
        import pandas

        deviations, shares, _ = self._spectrum
        with np.errstate(over="ignore", under="ignore"):
            columns = {"deviation": deviations, "variance": deviations**2}
        return pandas.DataFrame(
            columns | {"share": shares, "cumulative": np.cumsum(shares)} | dict(self._more),
            index=[f"{self._prefix}{i + 1}" for i in range(len(shares))],
        )

    def __repr__(self) -> str:
        rows = [self._headings, *self._rows]
        widths = [max(len(row[j]) for row in rows) for j in range(len(rows[0]) - 1)]
        lines = (
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]])
            for row in rows
        )
        return "\n".join([self._title, *lines, self._footer]).rstrip("\n")

    def _repr_html_(self) -> str:
        def line(tag: str, row: tuple[str, ...]) -> str:
            sides = ("left", *["right"] * (len(row) - 2), "left")
            cells = zip(sides, map(escape, row), strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{s}">{text}</{tag}>' for s, text in cells)
                + "</tr>"
            )

        body = "".join(line("td", row) for row in self._rows)
        foot = (
            self._footer and f'<tfoot><tr><td colspan="5">{escape(self._footer)}</td></tr></tfoot>'
        )
        # The classes keep a notebook from typesetting a name that holds dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(self._title)}</caption>'
            f"<thead>{line('th', self._headings)}</thead><tbody>{body}</tbody>{foot}</table>"
        )
