"""The models that diagnostics take, and the core's functions for each."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .. import _pcakit
from .._data import Source
from .._pca import Principal
from .._ppca import PPCA
from .._robust_pca import RobustPCA

Model: TypeAlias = Principal | PPCA


def checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a pcakit PCA, RobustPCA, IncrementalPCA or PPCA, "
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


def check_weights(model: Model, source: Source) -> None:
    """Training rows must come with the weights of the fit, if it had any."""
    if isinstance(model, PPCA | RobustPCA):
        if source.weights is not None:
            raise ValueError(f"A {type(model).__name__} is fitted without sample_weight.")
    elif source.weights is None and getattr(model, "_total_weight", 0) not in (
        0,
        getattr(model, "n_samples_", 0),
    ):
        advice = "pass them here as sample_weight"
        if getattr(model, "halflife", None) is not None:
            advice += (
                ". Under halflife they are 0.5 ** (age / halflife), with the newest row's age 0"
            )
        raise ValueError(f"The model was fitted with weights; {advice}.")
