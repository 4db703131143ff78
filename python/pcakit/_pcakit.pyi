"""The Rust core. It is private, and ``src/python`` documents each function."""

from collections.abc import Callable
from types import GenericAlias
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar, final, type_check_only

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Integer: TypeAlias = int | np.integer
_Real: TypeAlias = float | np.floating | _Integer
#: A count of components, an explained variance ratio, "mle", or None for all.
_Count: TypeAlias = _Real | Literal["mle"] | None
_Scaling: TypeAlias = bool | Literal["pareto", "binomial"] | _Array
#: What a `Source` holds as its `core`.
_Rows: TypeAlias = object
_Attributes: TypeAlias = dict[str, Any]
_Progress: TypeAlias = Callable[[int, str, int, int], None] | None
_Options = TypeVar("_Options")
_Notes = TypeVar("_Notes")

version: str

class Refusal(ValueError): ...

@final
class Core(Generic[_Options, _Notes]):
    def fit(
        self, rows: _Rows, weights: _Array | None, options: _Options, progress: _Progress = None, /
    ) -> tuple[_Attributes, _Notes]: ...
    def schema(self) -> list[tuple[str, str, bool, bool]]: ...
    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...

# The methods of the traits, for any estimator whose `_core` has them.

def transform(rows: _Rows, model: object) -> _Array: ...
def inverse_transform(scores: _Rows, model: object) -> _Array: ...
def projection(model: object) -> tuple[_Attributes, object]: ...
def log_density(rows: _Rows, model: object) -> _Array: ...
def model_covariance(model: object, inverse: bool) -> tuple[_Array, bool]: ...
def statistic(rows: _Rows, model: object, which: Literal["t2", "spe"]) -> tuple[_Array, bool]: ...
def contributions(
    rows: _Rows, model: object, which: Literal["t2", "spe"]
) -> tuple[_Array, bool]: ...

@type_check_only
class Notes(TypedDict):
    converged: bool

@type_check_only
class RangeNotes(Notes):
    in_range: bool

# Reading input

def check_entries(rows: _Rows) -> None: ...
def load(rows: _Rows) -> _Array: ...
def bfloat16_layout(capsule: object) -> tuple[int, list[int], list[int] | None] | None: ...

# The passes over one block of a Dask collection. Moments are opaque to Python.

def block_moments(block: _Rows, weights: _Array | None, full: bool, single: bool) -> object: ...
def merge_moments(a: object, b: object) -> object: ...
def block_pass(block: _Rows, weights: _Array | None, task: tuple[Any, ...]) -> _Array: ...
def block_factor(stack: _Array) -> _Array: ...

# pcakit.linalg. The last result says whether the solver converged.

def eigh(matrix: _Array, count: _Integer | None) -> tuple[_Array, _Array, bool]: ...
def svd(rows: _Rows, count: _Integer | None) -> tuple[_Array, _Array, _Array, bool]: ...
def singular_values(rows: _Rows, count: _Integer | None) -> tuple[_Array, bool]: ...

# PCA

@type_check_only
class PcaOptions(TypedDict, total=False):
    count: _Count
    solver: Literal["auto", "covariance_eigh", "gram", "full", "krylov", "arpack", "randomized"]
    to_rounding: bool
    oversamples: _Integer
    iterations: _Integer | None
    seed: int
    center: bool
    scale: _Scaling
    whiten: bool
    missing: Literal["error", "mean", "project"]
    marker: float

PCA: Core[PcaOptions, RangeNotes]

def pca_from_covariance(
    covariance: _Array, mean: _Array | None, rows: _Integer | None, options: PcaOptions
) -> tuple[_Attributes, RangeNotes]: ...
def pca_truncated(model: object, count: _Integer) -> tuple[_Attributes, RangeNotes]: ...
def pca_loadings(model: object) -> _Array: ...
def pca_spectrum(model: object) -> tuple[_Array, _Array, list[bool]]: ...
def pca_distances(rows: _Rows, model: object, which: Literal["t2", "spe"]) -> _Array: ...
def pca_residual_lengths(rows: _Rows, model: object) -> _Array: ...

# Functions that need no estimator

def get_num_threads() -> int: ...
def set_num_threads(count: _Integer) -> None: ...
def set_processors(processors: list[int]) -> None: ...
def check_weights(weights: _Array, rows: int) -> None: ...
def has_missing(rows: _Rows, marker: float) -> bool: ...
def scatter(rows: _Rows, weights: _Array | None, ddof: _Real | None) -> tuple[_Array, bool]: ...
def all_variances(
    rows: _Rows, scale: bool, with_evidence: bool
) -> tuple[_Array, float, _Array]: ...
def correlations_with(rows: _Rows, scores: _Array, marker: float, pairwise: bool) -> _Array: ...
def total_least_squares(table: _Array) -> tuple[_Array, float]: ...
def column_signatures(matrix: _Array) -> _Array: ...

# The diagnostics of a PCA

def pca_held_out(
    rows: _Rows, weights: _Array | None, options: PcaOptions, folds: _Array, count: int
) -> list[_Array] | None: ...
def pca_residual_variances(
    rows: _Rows, weights: _Array | None, model: object, options: PcaOptions, fit: tuple[int, bool]
) -> _Array: ...

# Batches

@type_check_only
class BatchOptions(TypedDict):
    count: _Integer | None
    scale: bool
    whiten: bool
    tolerant: bool

@type_check_only
class BatchNotes(TypedDict):
    constant: int
    deficient: int
    out_of_range: int

#: The arrays, the starts of any runs in them, any table that they index, and whether it is float32.
_DataSets: TypeAlias = tuple[list[_Array], _Array | None, _Array | None, bool]

PCA_BATCH: Core[BatchOptions, BatchNotes]

def batch_fit(sets: _DataSets, options: BatchOptions) -> tuple[_Attributes, BatchNotes]: ...
def batch_fit_rolling(
    table: _Array, window: _Integer, step: _Integer, options: BatchOptions
) -> tuple[_Attributes, BatchNotes]: ...
def batch_align(model: object, reference: _Array | None, single: bool) -> _Array: ...
def batch_apply(
    sets: _DataSets,
    model: object,
    fits: _Array | None,
    /,
    *,
    inverse: bool = False,
    ridge: _Real | None = None,
    squared: bool = False,
) -> _Array: ...
def batch_single(model: object, index: int) -> _Attributes: ...

# IncrementalPCA. `before` is an estimator, or the number of columns of a new stream.

@type_check_only
class IncrementalOptions(TypedDict, total=False):
    count: _Count
    center: bool
    scale: _Scaling
    halflife: _Real | None
    memory: float

STREAM: Core[IncrementalOptions, Notes]

def stream_extend(
    batch: _Rows, weights: _Array | None, before: object, options: IncrementalOptions
) -> _Attributes: ...
def stream_merge(newer: object, before: object, options: IncrementalOptions) -> _Attributes: ...
def stream_decompose(
    model: object, options: IncrementalOptions
) -> tuple[_Attributes, tuple[_Attributes, RangeNotes]]: ...
def stream_condense(model: object) -> _Attributes: ...
def stream_variances(model: object) -> _Array: ...

# Categories, counts and distances

@type_check_only
class InertiaOptions(TypedDict, total=False):
    count: _Count
    categorical: _Array

@type_check_only
class MdsOptions(TypedDict):
    count: _Integer
    precomputed: bool

CA: Core[InertiaOptions, Notes]
CLASSICAL_MDS: Core[MdsOptions, RangeNotes]
FAMD: Core[InertiaOptions, Notes]
MCA: Core[InertiaOptions, Notes]

def factorize(objects: _Array) -> tuple[_Array, dict[Any, int]]: ...

# FactorAnalysis, rotations and questionnaires

_Rotation: TypeAlias = Literal["varimax", "quartimax", "promax", "oblimin"]

@type_check_only
class FactorOptions(TypedDict, total=False):
    count: _Integer | None
    rotation: _Rotation | None
    normalize: bool
    most_steps: _Integer
    start: _Array | None
    seed: int

@type_check_only
class RotationNotes(RangeNotes):
    settled: bool
    rotation_settled: bool

@type_check_only
class FactorNotes(RotationNotes):
    heywood: _Array
    unlinked: _Array

FACTOR_ANALYSIS: Core[FactorOptions, FactorNotes]

def factor_from_covariance(
    covariance: _Array, mean: _Array, rows: _Integer | None, options: FactorOptions
) -> tuple[_Attributes, FactorNotes]: ...
def factor_variances(model: object) -> _Array: ...
def factor_count(rows: _Rows) -> tuple[int, _Array, _Array]: ...
def adequacy(rows: _Rows, weights: _Array | None) -> tuple[float, _Array, list[float]]: ...
def polychoric(rows: _Rows, weights: _Array | None) -> _Array: ...
def rotate(loadings: _Array, options: FactorOptions) -> tuple[list[_Array], bool]: ...

@type_check_only
class RotatedPcaOptions(TypedDict):
    count: _Count
    scale: _Scaling
    rotation: _Rotation
    normalize: bool

ROTATED_PCA: Core[RotatedPcaOptions, RotationNotes]

# RobustPCA

@type_check_only
class RobustPcaOptions(TypedDict):
    count: _Integer
    scale: _Scaling
    support_fraction: _Real
    seed: int

ROBUST_PCA: Core[RobustPcaOptions, RangeNotes]

# Gaussian

@type_check_only
class GaussianOptions(TypedDict, total=False):
    ddof: _Real
    shrinkage: _Real | Literal["ledoit_wolf"] | None
    ridge: _Real
    robust: bool
    support_fraction: _Real | None

GAUSSIAN: Core[GaussianOptions, Notes]

def gaussian_from(
    covariance: _Array, mean: _Array, single: bool, allow_singular: bool
) -> _Attributes: ...
def gaussian_part(model: object, columns: list[int], values: list[float] | None) -> _Attributes: ...
def gaussian_distances(rows: _Rows, model: object, squared: bool) -> _Array: ...
def gaussian_sample(white: _Rows, model: object) -> _Array: ...

# FastICA

@type_check_only
class IcaOptions(TypedDict, total=False):
    count: _Count
    whitening: Literal["unit-variance", "arbitrary-variance", "none"]
    deflation: bool
    contrast: Literal["logcosh", "exp", "cube"]
    alpha: _Real
    custom: Callable[[_Array], tuple[_Array, _Array]]
    tolerance: _Real
    most_steps: _Integer
    start: _Array | None
    seed: int

@type_check_only
class IcaNotes(Notes):
    doubtful: int

FAST_ICA: Core[IcaOptions, IcaNotes]

# KernelPCA. Python keeps the `basis`, which is the training rows or the landmarks.

@type_check_only
class KernelOptions(TypedDict, total=False):
    kernel: Literal["linear", "poly", "rbf", "sigmoid", "cosine"]
    gamma: _Real
    degree: _Real
    offset: _Real
    precomputed: bool
    count: _Integer | None
    drop_null: bool
    landmark_indices: _Array | None
    inverse_ridge: _Real | None
    direct: bool
    to_rounding: bool
    basis_is_kept: bool
    row_values: Callable[[int, int], tuple[_Array]]
    basis_values: Callable[[int, int], tuple[_Array]]
    between: Callable[[_Array, _Array], tuple[_Array]]

@type_check_only
class KernelNotes(RangeNotes):
    rank: int
    indefinite: bool

KERNEL_PCA: Core[KernelOptions, KernelNotes]

def kernel_training_scores(model: object) -> _Array: ...
def kernel_transform(
    rows: _Rows, model: object, basis: _Rows, options: KernelOptions
) -> _Array: ...
def kernel_inverse_transform(scores: _Rows, model: object, options: KernelOptions) -> _Array: ...
def kernel_projection(
    basis: _Rows, model: object, options: KernelOptions
) -> tuple[_Attributes, object]: ...
def kernel_statistic(
    rows: _Rows, model: object, basis: _Rows, options: KernelOptions, which: Literal["t2", "spe"]
) -> tuple[_Array, bool]: ...
def kernel_spectrum(model: object) -> tuple[_Array, _Array]: ...

# Projection

PROJECTION: Core[None, Notes]

@final
class PackedProjection:
    def __new__(cls, projection: object) -> PackedProjection: ...
    def transform_plain(self, value: object, normalize: object) -> _Array | None: ...
    def transform(self, rows: _Rows, normalize: bool) -> _Array: ...

# Latent models

def impute(rows: _Rows, model: object, spread: bool) -> tuple[_Array, _Array]: ...
def bic(rows: _Rows, model: object) -> float: ...
def sample(model: object, count: _Integer, generator: np.random.Generator) -> _Array: ...
def component_count(rows: _Rows, seed: int) -> tuple[int, _Array, float]: ...

@type_check_only
class EmOptions(TypedDict):
    tolerance: _Real
    most_steps: _Integer
    seed: int

@type_check_only
class EmNotes(RangeNotes):
    settled: bool
    floored: _Array

@type_check_only
class PpcaOptions(EmOptions):
    count: _Count
    solver: Literal["auto", "closed_form", "em"]
    scale: bool

@type_check_only
class PpcaNotes(EmNotes):
    overfit: bool
    unconfirmed: bool
    scarce: _Array
    unlinked: _Array

PPCA: Core[PpcaOptions, PpcaNotes]

def ppca_spectrum(model: object) -> tuple[_Array, _Array, list[bool]]: ...
def ppca_distances(rows: _Rows, model: object, which: Literal["t2", "spe"]) -> _Array: ...
def ppca_coordinates(rows: _Rows, model: object, axes: _Array) -> _Array: ...

@type_check_only
class MixtureOptions(EmOptions):
    clusters: _Integer
    latent: _Integer
    starts: _Integer

MIXTURE_PPCA: Core[MixtureOptions, EmNotes]

def mixture_probabilities(rows: _Rows, model: object) -> _Array: ...

# TruncatedSVD

@type_check_only
class TruncatedSvdOptions(TypedDict):
    count: _Integer

TRUNCATED_SVD: Core[TruncatedSvdOptions, RangeNotes]

# Two tables

@type_check_only
class PairOptions(TypedDict, total=False):
    count: _Integer
    most: _Integer
    scale: bool
    principal: bool
    ridge: _Real
    folds: _Integer | Literal["loo"] | _Array | tuple[_Array, ...]

#: X, y, and both side by side where the core cannot read them in step.
_Pair: TypeAlias = tuple[_Rows, _Rows, _Rows | None]

TWO_TABLES: Core[PairOptions, Notes]
TWO_TABLES_CCA: Core[PairOptions, Notes]
TWO_TABLES_CV: Core[PairOptions, Notes]
TWO_TABLES_PLS: Core[PairOptions, Notes]
TWO_TABLES_SVD: Core[PairOptions, Notes]
TWO_TABLES_TARGETS: Core[PairOptions, Notes]

def fit_cca(tables: _Pair, options: PairOptions) -> tuple[_Attributes, _Attributes]: ...
def fit_pls(tables: _Pair, options: PairOptions) -> tuple[_Attributes, _Attributes]: ...
def fit_pls_svd(tables: _Pair, options: PairOptions) -> tuple[_Attributes, _Attributes]: ...
def fit_regression_cv(tables: _Pair, options: PairOptions) -> tuple[_Attributes, _Attributes]: ...

# Whitener

@type_check_only
class WhitenerOptions(TypedDict):
    method: Literal["zca", "pca", "cholesky", "zca_cor", "pca_cor"]
    count: _Count
    ridge: _Real

WHITENER: Core[WhitenerOptions, Notes]

def whitener_matrix(model: object) -> _Array: ...
