"""Exact, multithreaded principal component analysis and its relatives.

The functions need NumPy only. scikit-learn is imported when an estimator is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from . import _pcakit, linalg
from ._batch import PCABatch, fit_batch, fit_rolling
from ._functions import (
    correlation,
    covariance,
    get_num_threads,
    mahalanobis,
    set_num_threads,
    total_least_squares,
)
from ._runtime import threads as _threads

if TYPE_CHECKING:
    from . import diagnostics, plot
    from ._factor_analysis import FactorAnalysis
    from ._gaussian import Gaussian
    from ._ica import FastICA
    from ._incremental import IncrementalPCA
    from ._kernel_pca import KernelPCA
    from ._load import load
    from ._mixture import MixturePPCA
    from ._pca import PCA
    from ._ppca import PPCA
    from ._robust_pca import RobustPCA
    from ._rotated_pca import RotatedPCA
    from ._truncated_svd import TruncatedSVD
    from ._whitener import Whitener

__version__: str = _pcakit.version
_threads.tie_in()

__all__ = [
    "PCA",
    "PPCA",
    "FactorAnalysis",
    "FastICA",
    "Gaussian",
    "IncrementalPCA",
    "KernelPCA",
    "MixturePPCA",
    "PCABatch",
    "RobustPCA",
    "RotatedPCA",
    "TruncatedSVD",
    "Whitener",
    "correlation",
    "covariance",
    "diagnostics",
    "fit_batch",
    "fit_rolling",
    "get_num_threads",
    "linalg",
    "load",
    "mahalanobis",
    "plot",
    "set_num_threads",
    "total_least_squares",
]

_HOMES = {
    "FactorAnalysis": "_factor_analysis",
    "FastICA": "_ica",
    "Gaussian": "_gaussian",
    "IncrementalPCA": "_incremental",
    "KernelPCA": "_kernel_pca",
    "MixturePPCA": "_mixture",
    "PCA": "_pca",
    "PPCA": "_ppca",
    "RobustPCA": "_robust_pca",
    "RotatedPCA": "_rotated_pca",
    "TruncatedSVD": "_truncated_svd",
    "Whitener": "_whitener",
    "load": "_load",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'pcakit' has no attribute {name!r}")
        module = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
        found = globals()[name] = getattr(module, name) if name in _HOMES else module
        return found
