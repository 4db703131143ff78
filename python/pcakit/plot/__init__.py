"""Plots of a fitted model. They need matplotlib, which the extra ``plot`` installs.

Each function draws on `ax`, or on a new figure, and returns the Axes. Components are numbered from
1 in labels and from 0 in arguments. Column names appear as typed.
"""

from ._components import component_images, loadings, scree
from ._monitoring import control_chart, outlier_map
from ._rows import scores
from ._variables import biplot, correlation_circle

__all__ = [
    "biplot",
    "component_images",
    "control_chart",
    "correlation_circle",
    "loadings",
    "outlier_map",
    "scores",
    "scree",
]
