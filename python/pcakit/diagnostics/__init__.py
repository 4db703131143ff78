"""Which rows do not belong, what the components mean, and how many to keep.

A `model` is a fitted `PCA`, `IncrementalPCA`, `RobustPCA` or `PPCA`; the last takes rows with gaps.
A data frame gives labelled results.
"""

from .._choose import Choice, choose_n_components
from ._bootstrap import Intervals, bootstrap
from ._describe import Rows, Variables, describe_rows, describe_variables
from ._limits import Limits, control_limits
from ._monitoring import hotelling_t2, spe, spe_contributions, t2_contributions
from ._rotation import rotate, varimax

__all__ = [
    "Choice",
    "Intervals",
    "Limits",
    "Rows",
    "Variables",
    "bootstrap",
    "choose_n_components",
    "control_limits",
    "describe_rows",
    "describe_variables",
    "hotelling_t2",
    "rotate",
    "spe",
    "spe_contributions",
    "t2_contributions",
    "varimax",
]

# Pickles then name the public module.
Intervals.__module__ = Limits.__module__ = Rows.__module__ = Variables.__module__ = __name__
