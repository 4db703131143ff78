"""Which rows do not belong, what the components mean, and how many to keep.

A `model` is a fitted `PCA`, `IncrementalPCA` or `PPCA`; the last takes rows with gaps. A data
frame gives labelled results.
"""

from .._choose import Choice, choose_n_components
from ._limits import Limits, control_limits
from ._monitoring import hotelling_t2, spe, spe_contributions, t2_contributions
from ._rotation import rotate, varimax

__all__ = [
    "Choice",
    "Limits",
    "choose_n_components",
    "control_limits",
    "hotelling_t2",
    "rotate",
    "spe",
    "spe_contributions",
    "t2_contributions",
    "varimax",
]

# Pickles then name the public module.
Limits.__module__ = __name__
