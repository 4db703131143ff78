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

# TruncatedSVD

@type_check_only
class TruncatedSvdOptions(TypedDict):
    count: _Integer

TRUNCATED_SVD: Core[TruncatedSvdOptions, RangeNotes]

# Whitener

@type_check_only
class WhitenerOptions(TypedDict):
    method: Literal["zca", "pca", "cholesky", "zca_cor", "pca_cor"]
    count: _Count
    ridge: _Real

WHITENER: Core[WhitenerOptions, Notes]

def whitener_matrix(model: object) -> _Array: ...
def __getattr__(name: str) -> Any: ...
