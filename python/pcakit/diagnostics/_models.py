"""The models that diagnostics take, and the core's functions for each."""

from typing import Any, TypeAlias

from .._pca import Principal
from .._ppca import PPCA

Model: TypeAlias = Principal | PPCA


def checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a pcakit PCA, RobustPCA, IncrementalPCA or PPCA, "
            f"not {type(model).__module__}.{type(model).__name__}. From a Pipeline, pass that step."
        )
    model._check_fitted()
    return model
