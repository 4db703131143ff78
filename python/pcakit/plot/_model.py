"""What plots ask of a model. They ask for a capability or an attribute, never for a class."""

from typing import Any

import numpy as np

from .._base.capabilities import PrincipalAxes
from .._data.arrays import Array


def lacking(model: Any, what: str) -> TypeError:
    advice = " From a Pipeline, pass that step." if hasattr(model, "steps") else ""
    return TypeError(
        f"This plot needs a fitted model with {what}, such as PCA, and a "
        f"{type(model).__name__} has none.{advice}"
    )


def attribute(model: Any, name: str) -> Array | None:
    """A fitted attribute, if the model has it. A model that is not fitted is refused."""
    if hasattr(model, "_check_fitted"):
        model._check_fitted()
    value = getattr(model, name, None)
    return None if value is None else np.asarray(value)


def variance_ratios(model: Any) -> Array | None:
    """Each component's explained variance ratio, where the model defines one."""
    if hasattr(model, "_spectrum"):
        return np.asarray(model._spectrum()[1])
    return attribute(model, "explained_variance_ratio_")


def loadings_of(model: Any) -> Array:
    """How each variable goes with each component, of shape (n_features, n_components)."""
    for name in ("loadings_", "x_loadings_", "x_weights_", "mixing_", "components_"):
        if (values := attribute(model, name)) is not None and values.ndim == 2:
            return values.T if name == "components_" else values
    raise lacking(model, "one matrix of loadings")


def variable_names(model: Any, count: int) -> list[str]:
    if hasattr(model, "_feature_labels"):
        return list(model._feature_labels(count))
    return list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(count)]))


def scores_of(model: Any, X: Any) -> Array:
    """The scores of the rows of `X`, whitened only if the user asked the model for that."""
    if not hasattr(model, "transform"):
        raise lacking(model, "scores")
    if isinstance(model, PrincipalAxes) and not getattr(model, "whiten", False):
        return model._plain_scores(model._accept(X))
    return np.asarray(model.transform(X))


def component_name(model: Any, i: int, between: str = " ") -> str:
    ratios, prefix = variance_ratios(model), getattr(model, "_prefix", "PC")
    return f"Component {i + 1}" if ratios is None else f"{prefix}{i + 1}{between}({ratios[i]:.1%})"


def check_components(components: Any, count: int, length: int | None = 2) -> list[int]:
    chosen = np.asarray(components)
    fits = chosen.ndim == 1 and chosen.dtype.kind in "iu" and length in (None, len(chosen))
    if not (fits and ((chosen >= 0) & (chosen < count)).all()):
        raise ValueError(
            f"components={components} must be {'two' if length else 'some'} of the model's "
            f"{count} components, numbered from 0."
        )
    return list(chosen.tolist())
