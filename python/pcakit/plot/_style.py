"""What all plots share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._base.estimator import Estimator
from .._base.summary import Spectrum
from .._data.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "pcakit.plot needs matplotlib: install the extra, pcakit[plot]."
        ) from error
    return plt


def axes_of(ax: "Axes | None") -> "Axes":
    return ax or pyplot().subplots(layout="constrained")[1]


def spectrum_of(model: Any) -> Spectrum:
    if not hasattr(model, "_spectrum"):
        raise TypeError(
            f"model must be a pcakit PCA, or a relative that has a summary, not "
            f"{type(model).__module__}.{type(model).__name__}. From a Pipeline, pass that step."
        )
    return Spectrum(*model._spectrum())


def component_name(model: Any, i: int, between: str = " ") -> str:
    own, prefix = hasattr(model, "_spectrum"), getattr(model, "_prefix", "PC")
    shares = model._spectrum().shares if own else getattr(model, "explained_variance_ratio_", None)
    return f"Component {i + 1}" if shares is None else f"{prefix}{i + 1}{between}({shares[i]:.1%})"


def name_axes(ax: "Axes", model: Any, components: tuple[int, int]) -> None:
    ax.set(xlabel=component_name(model, components[0]), ylabel=component_name(model, components[1]))


def note(ax: "Axes", text: str, side: Literal["left", "right"]) -> None:
    """Says above the plot what it leaves out."""
    ax.set_title("; ".join(filter(None, [ax.get_title(side), text])), loc=side, size="small")


def legend(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    # Labels are set afterwards, since matplotlib drops those with a leading underscore.
    box = ax.legend(handles, ["-"] * len(handles), **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)
    box.get_title().set(**AS_TYPED)


def fitted(model: Any, name: str) -> Array:
    """A fitted matrix of one of our estimators."""
    if isinstance(model, Estimator):
        model._check_fitted()
    if np.ndim(getattr(model, name, 0)) != 2:
        raise TypeError(
            f"This plot needs a fitted estimator with one matrix {name}, such as PCA, not a "
            f"{type(model).__name__}. From a Pipeline, pass that step."
        )
    return np.asarray(getattr(model, name))
