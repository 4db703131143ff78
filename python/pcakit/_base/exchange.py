"""A fitted PCA as scikit-learn's classes, and back."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from .. import _pcakit
from .._data.arrays import Array

_SHARED = ("explained_variance_ratio_", "singular_values_", "noise_variance_", "n_samples_")
#: A mean within this many divisors of zero costs no digit if it is subtracted after the product.
_NEAR = 4


def _their_pca() -> Any:
    """scikit-learn's own class, also while `patch_sklearn` has put ours in its place."""
    return getattr(decomposition.PCA, "_namesake", decomposition.PCA)


def to_sklearn(model: Any, deviations: Array | None, null: list[bool]) -> Any:
    """The model as scikit-learn's. `deviations` are its standard deviations, if it whitens."""
    if model.missing == "project":
        raise ValueError("scikit-learn has no counterpart of missing='project'; use 'mean'.")
    axes = np.array(model.components_)
    mean = np.nan_to_num(np.asarray(model.mean_, axes.dtype))
    scale = np.array(getattr(model, "scale_", np.ones_like(mean)), axes.dtype)
    pca = _their_pca()(len(axes), whiten=bool(model.whiten))
    kept = (*_SHARED, "explained_variance_")
    vars(pca).update(
        {name: deepcopy(getattr(model, name)) for name in kept if hasattr(model, name)}
    )
    if deviations is not None:
        # scikit-learn divides by no less than eps, and only by the root of a finite variance. So
        # the scaler brings data of extreme size to a unit of its own.
        variances, real = np.array(pca.explained_variance_), ~np.array(null, bool)
        if (deviations[real] <= np.finfo(axes.dtype).eps).any() or np.isinf(variances).any():
            unit = 2.0 ** (int(np.frexp(deviations.max())[1]) - 1)
            variances[:], scale = (deviations / unit) ** 2, scale * unit
            if hasattr(pca, "singular_values_"):
                pca.singular_values_ = pca.singular_values_ / unit
            if hasattr(pca, "noise_variance_"):
                pca.noise_variance_ = pca.noise_variance_ / unit / unit
        axes[~real], variances[~real] = 0, 1
        pca.explained_variance_ = variances
    pca.components_, pca.mean_, pca.n_components_, steps = axes, mean, len(axes), []
    if model.missing == "mean":
        imputer = SimpleImputer(missing_values=float(model.missing_values))
        imputer.fit(np.full((1, len(mean)), imputer.missing_values == 0, axes.dtype))
        fills = getattr(model, "_fills", None)
        imputer.statistics_ = np.array(mean if fills is None else fills, axes.dtype)
        steps.append(imputer)
    if getattr(model, "scale", False) is not False or (scale != 1).any():
        # A scaler that centres refuses sparse rows, so small means are left to the PCA.
        far = bool((np.abs(mean) > _NEAR * scale).any())
        scaler = preprocessing.StandardScaler(with_mean=far)
        with np.errstate(over="ignore", under="ignore"):
            scaler.mean_, scaler.scale_, scaler.var_ = mean, scale, scale.astype(float) ** 2
        scaler.n_samples_seen_ = getattr(model, "n_samples_", 0)
        pca.mean_ = np.zeros_like(mean) if far else mean / scale
        steps.append(scaler)
    for step in (steps := [*steps, pca]):
        step.n_features_in_ = len(mean)
    if hasattr(model, "feature_names_in_"):
        steps[0].feature_names_in_ = model.feature_names_in_.copy()
    return make_pipeline(*steps) if steps[1:] else pca


def _affine(scaler: Any) -> tuple[Any, Any]:
    """The centre and the divisors of a scaler; None for none."""
    match scaler:
        case preprocessing.StandardScaler():
            return scaler.mean_ if scaler.with_mean else None, scaler.scale_
        case preprocessing.RobustScaler():
            return scaler.center_, scaler.scale_
        case preprocessing.MaxAbsScaler() if not getattr(scaler, "clip", False):
            return None, scaler.scale_
        case preprocessing.MinMaxScaler(clip=False):
            return -scaler.min_ / scaler.scale_, 1 / scaler.scale_
    raise TypeError(f"Only a scaler that does not clip can come before the PCA, not {scaler!r}.")


def _noise_variance(pca: Any) -> Any:
    """The discarded variance over d - k. On wide data, scikit-learn's own fit divides by n - k."""
    (count, columns), noise = pca.components_.shape, getattr(pca, "noise_variance_", 0.0)
    rows = getattr(pca, "n_samples_", columns)
    if not count < rows < columns or noise == 0:
        return noise
    # The ratios tell the discarded variance, which shows whether `to_sklearn` made this model.
    ratios = np.asarray(pca.explained_variance_ratio_, float)
    if count and ratios[0] > 0:
        discarded = float(pca.explained_variance_[0]) / ratios[0] * (1 - ratios.sum())
        if discarded > float(noise) * ((rows + columns) / 2 - count):
            return noise
    return noise * ((rows - count) / (columns - count))


def from_sklearn(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and the attributes of our PCA."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    *before, pca = (step for step in steps if step not in (None, "passthrough"))
    if not isinstance(pca, _their_pca()) or before[1:]:
        raise TypeError(
            f"model must be scikit-learn's PCA, or a Pipeline of a scaler and one, not {model!r}."
        )
    for step in (*before, pca):
        check_is_fitted(step)
    centre, scale = _affine(before[0]) if before else (None, None)
    (count, columns), kept = pca.components_.shape, (*_SHARED, "components_", "explained_variance_")
    divisors = np.ones(columns) if scale is None else np.array(scale, float)
    given = {name: getattr(pca, name) for name in kept if hasattr(pca, name)}
    given.update(mean_=pca.mean_ * divisors + (0 if centre is None else centre), scale_=divisors)
    given.update(noise_variance_=_noise_variance(pca), solver_="scikit-learn", whiten=False)
    given.update(dict.fromkeys(["_total_weight", "_effective_rows"], given.get("n_samples_")))
    state = _pcakit.pca_truncated(given | {"_single": pca.components_.dtype == "f"}, count)[0]
    if hasattr(first := (*before, pca)[0], "feature_names_in_"):
        state["feature_names_in_"] = first.feature_names_in_.copy()
    scaling = False if scale is None else divisors
    return {"n_components": count, "whiten": bool(pca.whiten), "scale": scaling}, state
