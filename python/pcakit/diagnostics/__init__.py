"""Tools that interpret components, choose their number, and find outliers.

A function takes any fitted model that has what it measures: scores, T² and SPE, or principal
axes. A data frame gives labelled results.
"""

from .._choose import Choice, choose_n_components
from ._adequacy import Kmo, Sphericity, kmo, sphericity
from ._bootstrap import Intervals, bootstrap
from ._describe import Rows, Variables, describe_rows, describe_variables
from ._groups import Groups, describe_groups
from ._limits import Limits, control_limits
from ._monitoring import hotelling_t2, spe, spe_contributions, t2_contributions
from ._rotation import rotate, varimax

__all__ = [
    "Choice",
    "Groups",
    "Intervals",
    "Kmo",
    "Limits",
    "Rows",
    "Sphericity",
    "Variables",
    "bootstrap",
    "choose_n_components",
    "control_limits",
    "describe_groups",
    "describe_rows",
    "describe_variables",
    "hotelling_t2",
    "kmo",
    "rotate",
    "spe",
    "spe_contributions",
    "sphericity",
    "t2_contributions",
    "varimax",
]

# Pickles then name the public module.
for _result in (Choice, Groups, Intervals, Kmo, Limits, Rows, Sphericity, Variables):
    _result.__module__ = __name__
