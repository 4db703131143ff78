"""The models that diagnostics take, and the core's functions for each."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .. import _pcakit
from .._pca import Principal
from .._ppca import PPCA

Model: TypeAlias = Principal | PPCA


def checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a pcakit PCA, IncrementalPCA or PPCA, "
            f"not {type(model).__module__}.{type(model).__name__}. From a Pipeline, pass that step."
        )
    model._check_fitted()
    return model


def core(model: Model, name: str) -> Callable[..., Any]:
    """The core has each diagnostic under the names ``pca_name`` and ``ppca_name``."""
    function: Callable[..., Any] = getattr(
        _pcakit, f"ppca_{name}" if isinstance(model, PPCA) else f"pca_{name}"
    )
    return function
