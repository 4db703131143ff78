"""Plots of a fitted model. They need matplotlib, which the extra ``plot`` installs.

Each function draws on `ax`, or on a new figure, and returns the Axes. Components are numbered from
1 in labels and from 0 in arguments. Column names appear as typed.

A second call on the same Axes adds to the first: it takes new colours, and extends the legend and
the view. Legends lie outside the Axes, which shrinks to make room for them.
"""

from ._categories import categories
from ._components import component_images, loadings
from ._monitoring import control_chart, outlier_map
from ._rows import scores
from ._scree import scree
from ._validation import cv_error
from ._variables import biplot, correlation_circle

__all__ = [
    "biplot",
    "categories",
    "component_images",
    "control_chart",
    "correlation_circle",
    "cv_error",
    "loadings",
    "outlier_map",
    "scores",
    "scree",
]
