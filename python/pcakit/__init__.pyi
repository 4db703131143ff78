# The public names. lazy_loader reads this file at run time, so it is the only list of them.
from . import anndata as anndata
from . import diagnostics as diagnostics
from . import linalg as linalg
from . import plot as plot
from . import xarray as xarray
from ._base.summary import Summary as Summary
from ._batch import PCABatch as PCABatch
from ._batch import fit_batch as fit_batch
from ._batch import fit_rolling as fit_rolling
from ._factor_analysis import FactorAnalysis as FactorAnalysis
from ._factor_analysis import FactorSummary as FactorSummary
from ._functions import correlation as correlation
from ._functions import covariance as covariance
from ._functions import get_num_threads as get_num_threads
from ._functions import mahalanobis as mahalanobis
from ._functions import set_num_threads as set_num_threads
from ._functions import total_least_squares as total_least_squares
from ._gaussian import Gaussian as Gaussian
from ._ica import FastICA as FastICA
from ._incremental import IncrementalPCA as IncrementalPCA
from ._kernel_pca import KernelPCA as KernelPCA
from ._load import load as load
from ._mixture import MixturePPCA as MixturePPCA
from ._pca import PCA as PCA
from ._ppca import PPCA as PPCA
from ._projection import Projection as Projection
from ._robust_pca import RobustPCA as RobustPCA
from ._rotated_pca import RotatedPCA as RotatedPCA
from ._truncated_svd import TruncatedSVD as TruncatedSVD
from ._whitener import Whitener as Whitener
from .patch import patch_sklearn as patch_sklearn
from .patch import unpatch_sklearn as unpatch_sklearn

__version__: str
