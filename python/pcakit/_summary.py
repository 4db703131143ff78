"""The table that `PCA.summary` returns."""

from html import escape
from typing import Any

import numpy as np

_MOST_ROWS = 20
_VARIABLES = 3
_LONGEST_NAME = 24
_HEADINGS = ("", "Deviation", "Share", "Cumulative", "Leading variables")


def short_label(name: str) -> str:
    """A column name on one line of bounded length."""
    text = "".join(c if c.isprintable() else " " for c in name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 9]}…{text[-8:]}"


class Summary:
    """Prints as a table, in a terminal or a notebook. Past 20 components, it skips the middle."""

    def __init__(self, model: Any) -> None:
        count, names = model.n_components_, model._feature_labels()
        cumulative = np.cumsum(model.explained_variance_ratio_, dtype=float)
        self._title = (
            f"{type(model).__name__} of {model.n_samples_:,} rows by {len(names):,} columns: "
            f"{count} components, rank {model.rank_}, solver {model.solver_}"
        )
        self._rows: list[tuple[str, ...]] = []
        for i in [*range(min(count, _MOST_ROWS) - 1), count - 1][:count]:
            if i >= _MOST_ROWS:
                self._rows.append(("…", "", "", "", f"{count - _MOST_ROWS} more"))
            axis = model.components_[i]
            leading = np.argsort(-abs(axis), kind="stable")[:_VARIABLES]
            variables = ", ".join(f"{short_label(names[j])} ({axis[j]:+.2f})" for j in leading)
            self._rows.append(
                (
                    f"PC{i + 1}",
                    f"{model._deviations[i]:#.5g}",
                    f"{model.explained_variance_ratio_[i]:.2%}",
                    f"{cumulative[i]:.2%}",
                    "(null)" if model._null[i] else variables,
                )
            )

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._rows]
        widths = [max(len(row[j]) for row in rows) for j in range(4)]
        lines = (
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:4], widths[1:]), row[4]])
            for row in rows
        )
        return "\n".join([self._title, *lines])

    def _repr_html_(self) -> str:
        def line(tag: str, row: tuple[str, ...]) -> str:
            sides = ("left", "right", "right", "right", "left")
            cells = zip(sides, map(escape, row), strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{s}">{text}</{tag}>' for s, text in cells)
                + "</tr>"
            )

        body = "".join(line("td", row) for row in self._rows)
        # The classes keep a notebook from typesetting a name that holds dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(self._title)}</caption>'
            f"<thead>{line('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>"
        )
