"""Brings stored attributes up to date. Files and pickles go through the same steps.

A step changes a state in place. The state holds the fitted attributes and the parameters. A step
does its own arithmetic, so that it means the same in every release. Fixtures of each version are in
``tests/model_files``.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _pcakit

State: TypeAlias = dict[str, Any]


def _is_single(values: Any) -> bool:
    return bool(np.asarray(values).dtype == np.float32)


def _name_the_mean(state: State, like: str) -> Any:
    """Before version 3, `_frame` has the rows unit, mean, its low term, and inverse scale. Returns
    the last. The attribute `like` has the dtype of the fit."""
    _, mean, low, inverse_scale = state.pop("_frame")
    state.update(_mean=mean.copy(), _mean_low=low.copy(), _single=_is_single(state[like]))
    return inverse_scale


def _pca_3(state: State) -> None:
    _name_the_mean(state, "explained_variance_ratio_")
    weight = state["_total_weight"] = state.pop("_weight")
    values = min(max(state["n_samples_"], np.ceil(weight)), len(state["_mean"]))
    noise = state["_noise_deviation"] * np.sqrt(max(values - len(state["_deviations"]), 0))
    state["_total_deviation"] = float(np.hypot.reduce([noise, *state["_deviations"]]))


def _pca_5(state: State) -> None:
    """Version 4 spread the discarded variance of wide data over n - k directions, not d - k."""
    if "_deviations" in state:
        state.update(dict.fromkeys(["_fills", "_score_lengths", "_signatures"]) | state)
    if "_total_weight" not in state:
        return
    weight = state["_effective_rows"] = state["_total_weight"]
    columns, count = np.count_nonzero(~np.isnan(state["_mean"])), len(state["_deviations"])
    values, variance = max(state["n_samples_"], np.ceil(weight)), state["noise_variance_"]
    noise = float(state["_noise_deviation"])
    with np.errstate(all="ignore"):
        if count < values < columns and variance == type(variance)(noise * noise):
            noise = state["_noise_deviation"] = (
                noise * ((values - count) / (columns - count)) ** 0.5
            )
            state["noise_variance_"] = type(variance)(noise * noise)


def _stream_2(state: State) -> None:
    state.update({"_waiting": (), "_start": None} | state)


def _stream_3(state: State) -> None:
    names = ("_column_units", "_column_means", "_column_means_low", "_column_squares")
    state.update(zip(names, state.pop("_columns"), strict=True))
    # A pickle holds the results that had been read.
    if results := state.pop("_results", None):
        _pca_3(results)
        state.update({k: v for k, v in results.items() if k.strip("_") != k} | state)


def _stream_4(state: State) -> None:
    state["_column_weight"] = float(state["n_samples_seen_"] - sum(map(len, state["_waiting"])))


def _stream_5(state: State) -> None:
    """Version 4 divided by the total weight less 1, under a half-life too."""
    rows = state["n_samples_seen_"] - sum(map(len, state["_waiting"]))
    weight, typical = state["_column_weight"], 1.0
    if state.get("halflife") and weight < rows:
        decay = 0.5 ** (1 / float(state["halflife"]))
        typical = min((1 + decay**rows) / (1 + decay), weight)
    state.update(_column_rows=rows, _pair_weight=weight - typical, _skipped=0)
    state.update(_center=True, _scaling=False)
    state["_holds_rows"] = bool(state["_factor"] or state["_waiting"])
    _pca_5(state)
    if "_total_weight" in state and typical < min(weight, 1):
        ratio = float((weight - 1) / (weight - typical))
        for name in ("explained_variance_", "noise_variance_"):
            state[name] = np.multiply(state[name], ratio)
        for name in ("_deviations", "_noise_deviation", "_total_deviation"):
            state[name] = state[name] * ratio**0.5
        state["_effective_rows"] = weight / typical


def _whitener_3(state: State) -> None:
    inverse_scale, axes = _name_the_mean(state, "mean_"), np.asarray(state["components_"], float)
    factors, outside = state.pop("_gains")[:, : len(axes)], state["_outside"]
    dtype = "f" if state["_single"] else "d"
    forward, backward = state.pop("_triangle"), state.pop("_triangle_inverse")
    state.update(scale_=(1 / inverse_scale).astype(dtype), deviations_=factors[1].astype(dtype))
    state.update(_outside=float(outside[1]), _inverse=None, _signatures=None)
    if forward is not None:
        backward = backward.T
    elif state["_principal"]:
        forward, backward = axes * factors[:, :, None]
    elif len(axes) == axes.shape[1]:
        forward, backward = axes.T * factors[:, None] @ axes
    else:
        return
    both = np.array([forward * inverse_scale, backward / inverse_scale])
    tops = np.abs(both).max(axis=1)
    both = both.astype(dtype if ((tops == 0) | ((tops > 1e-30) & (tops < 1e30))).all() else "d")
    signatures = _pcakit.column_signatures(both[0])
    state.update(whitening_matrix_=both[0], _inverse=both[1], _signatures=signatures)


def _gaussian_3(state: State) -> None:
    del state["_log_peak"]
    state.update(_scale=1 / _name_the_mean(state, "mean_"), _inverse_root=state.pop("_inverse"))


def _factors_5(state: State) -> None:
    """Version 4 holds the discrepancy alone, which gives all but the Tucker–Lewis index."""
    (d, k), n = np.shape(state["loadings_"]), state.get("n_samples_", 0)
    discrepancy, dof = state.pop("_discrepancy"), ((d - k) ** 2 - d - k) / 2
    state["_fit_test"] = None
    if discrepancy is not None and dof > 0 and n > d:
        statistic = (n - 1 - (2 * d + 5) / 6 - 2 * k / 3) * discrepancy
        rmsea = np.sqrt(max(statistic / dof / n - 1 / (n - 1), 0))
        state["_fit_test"] = np.array([statistic, dof, rmsea, np.nan])
    _unweighted_5(state)


def _ica_3(state: State) -> None:
    _name_the_mean(state, "components_")


def _kernel_2(state: State) -> None:
    state.setdefault("_axes", None)


def _kernel_3(state: State) -> None:
    frame, vectors = state.pop("_frame"), np.asarray(state["eigenvectors_"])
    state["_origin"], state["_origin_low"] = (None, None) if frame is None else frame[1:3]
    if frame is not None and state["_axes"] is None and (frame[3] != 1).any():
        # Only a linear kernel scaled its rows. They are centred, so its offsets are zero.
        rows = (state["X_fit_"] - frame[1] - frame[2]) * frame[3]
        axes = state["_coefficients"].T @ rows * frame[3]
        state.update(_axes=axes, _coefficients=None, _offsets=None)
    state.update(_signatures=_pcakit.column_signatures(vectors), _single=_is_single(vectors))


def _kernel_5(state: State) -> None:
    state.update(dict.fromkeys(("_kernel_mean", "_total", "_restored_mean")) | state)


def _truncated_svd_5(state: State) -> None:
    state["_single"] = _is_single(state["components_"])


def _unweighted_5(state: State) -> None:
    state["_total_weight"] = None


def _ppca_3(state: State) -> None:
    unit = float(_name_the_mean(state, "components_")[0]) * float(state["scale_"][0])
    state["_noise_deviation"] = float(np.sqrt(state.pop("_noises")[0])) / unit
    for name in ("_weights", "_means", "_loadings", "_axes"):
        del state[name]


def _ppca_4(state: State) -> None:
    state["_score_lengths"] = None


def _mixture_3(state: State) -> None:
    _, origin, low, inverse_scale = state.pop("_frame")
    steps = low + state["_means"] / inverse_scale
    means = origin + steps
    taken = means - origin
    state.update(_means=means, _means_low=(origin - (means - taken)) + (steps - taken))
    state["_noise_deviations"] = np.sqrt(state.pop("_noises")) / inverse_scale[0]
    del state["_weights"], state["_loadings"]


def _batch_3(state: State) -> None:
    axes, *others = state.pop("_state")
    state.update(zip(("_mean", "_mean_low", "_scale", "_deviations"), others, strict=True))
    state["_single"] = bool(axes.dtype == "f")


def _batch_5(state: State) -> None:
    """Version 4 spread the discarded variance of wide data over n - k directions, not d - k."""
    deviations, columns = state["_deviations"].copy(), state["_mean"].shape[1]
    if (others := columns - (count := deviations.shape[1] - 1)) > 0:
        deviations[:, count] *= np.sqrt(np.clip(state["_sizes"] - count, 0, others) / others)
    state["_deviations"] = deviations


#: The last version that changed every class.
_COMMON_VERSION = 5

#: For each class, the versions that changed its fields, in order, and the step to each.
_STEPS: dict[str, dict[int, Callable[[State], None]]] = {
    "FactorAnalysis": {5: _factors_5},
    "FastICA": {3: _ica_3},
    "Gaussian": {3: _gaussian_3},
    "IncrementalPCA": {2: _stream_2, 3: _stream_3, 4: _stream_4, 5: _stream_5},
    "KernelPCA": {2: _kernel_2, 3: _kernel_3, 5: _kernel_5},
    "MixturePPCA": {3: _mixture_3},
    "PCA": {3: _pca_3, 5: _pca_5},
    "PCABatch": {3: _batch_3, 5: _batch_5},
    "PPCA": {3: _ppca_3, 4: _ppca_4},
    "RobustPCA": {5: _pca_5},
    "RotatedPCA": {5: _unweighted_5},
    "TruncatedSVD": {5: _truncated_svd_5},
    "Whitener": {3: _whitener_3},
}


def version_of(name: str) -> int:
    """The last version that changed a class."""
    return max([_COMMON_VERSION, *_STEPS.get(name, ())])


def migrated(name: str, state: State, version: int) -> State:
    """The state of a class as it is now. One that no fit has made stays as it is."""
    if version > version_of(name):
        raise ValueError(
            f"This {name} has format version {version}, from a newer pcakit than this one, which "
            f"reads it up to {version_of(name)}."
        )
    state = dict(state)
    for reached, step in _STEPS.get(name, {}).items():
        if reached > version and "_labels" in state:
            step(state)
    return state


class Pickled:
    """Pickles that name their version. One that does not is of version 1."""

    #: The name of our own class that this is, or derives from.
    _format = ""

    def __getstate__(self) -> State:
        return self.__dict__ | {"_version": version_of(self._format)}

    def __setstate__(self, state: State) -> None:
        self.__dict__.update(migrated(self._format, state, state.get("_version", 1)))
        self.__dict__.pop("_version", None)
