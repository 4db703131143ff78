"""PCA of an AnnData, in the place of ``scanpy.pp.pca``. It needs the extra ``anndata``."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._base.parameters import Integer
from ._data.labels import aligned, listing
from ._pca import PCA
from ._runtime.extras import needs_extra

with needs_extra("anndata"):
    from anndata import AnnData

__all__ = ["pca"]

_DEFAULT_MASK = "highly_variable"
_DEFAULT_COUNT = 50


def _mask_of(adata: AnnData, mask_var: Any) -> Any:
    """Which variables take part, or None for all."""
    if isinstance(mask_var, str) and mask_var not in adata.var:
        raise ValueError(
            f"mask_var={mask_var!r} is not a column of adata.var, which has "
            f"[{listing(list(adata.var))}]."
        )
    if mask_var is None:
        return None
    named = isinstance(mask_var, str)
    values = adata.var[mask_var] if named else aligned(mask_var, list(adata.var_names), "mask_var")
    if (mask := np.asarray(values)).dtype != bool or mask.shape != (adata.n_vars,):
        raise ValueError(
            f"mask_var must hold True or False for each of {adata.n_vars} variables, but has the "
            f"dtype {mask.dtype} and the shape {mask.shape}."
        )
    if not mask.any():
        raise ValueError("mask_var selects no variable.")
    return mask


def _selected(adata: AnnData, layer: str | None, mask: Any) -> AnnData:
    """The values to fit, as the `X` of an AnnData. Those on disk stay there."""
    if layer is not None:
        if layer not in adata.layers:
            raise ValueError(
                f"layer={layer!r} is not in adata.layers, [{listing(list(adata.layers))}]."
            )
        values = adata.layers[layer]
    else:
        values = None if adata.isbacked else adata.X
    names = adata.var[[]]
    if mask is None or mask.all():
        mask = slice(None)
    if values is None:
        return adata if isinstance(mask, slice) else adata[:, mask]
    # A view would select the values anew for each pass, and all of `obs` and `raw` with them.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return AnnData(values if isinstance(mask, slice) else values[:, mask], var=names[mask])


def pca(
    adata: AnnData,
    n_comps: Integer | None = _DEFAULT_COUNT,
    *,
    layer: str | None = None,
    mask_var: Any = _DEFAULT_MASK,
    scale: bool = False,
    key_added: str | None = None,
    dtype: DTypeLike = "float32",
) -> PCA:
    """Fit a PCA, write to `adata` what ``scanpy.pp.pca`` writes, and return the model.

    The scores go to ``obsm["X_pca"]``, the axes to ``varm["PCs"]``, with zeros outside the mask,
    and the explained variances and their ratios to ``uns["pca"]``. Sparse data stays sparse, and
    backed data stays on disk. ``model.transform(other[:, model.feature_names_in_])`` projects
    other cells.

    Parameters
    ----------
    n_comps : int
        With 50 or fewer cells or variables, the default is one less than their number.
    layer : str, optional
        The layer to use in place of ``X``.
    mask_var : str, bool array of shape (n_vars,) or None
        The variables to use, or the column of ``var`` that marks them. The default column is used
        if it exists.
    scale : bool
        Standardise each variable, as ``scanpy.pp.scale`` does, without changing `adata`.
    key_added : str, optional
        One key for all three results.
    dtype : dtype
        The dtype of the scores.
    """
    if not isinstance(adata, AnnData):
        raise TypeError(f"adata must be an AnnData, not {type(adata).__name__}. Use pcakit.PCA.")
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "Results cannot be written to a view of a backed AnnData. Select variables with "
            "mask_var, or fit pcakit.PCA on the view."
        )
    default_mask = isinstance(mask_var, str) and mask_var == _DEFAULT_MASK
    if default_mask and _DEFAULT_MASK not in adata.var:
        mask_var, default_mask = None, False
    mask = _mask_of(adata, mask_var)
    rows = _selected(adata, layer, mask)
    if n_comps is None or n_comps == _DEFAULT_COUNT:
        n_comps = min(_DEFAULT_COUNT, min(rows.shape) - 1)
    model = PCA(n_comps, scale=scale).set_output(transform="default")
    scores = np.asarray(model.fit_transform(rows)).astype(dtype, copy=False)
    axes = np.zeros((adata.n_vars, model.n_components_), model.components_.dtype)
    axes[slice(None) if mask is None else mask] = model.components_.T
    params: dict[str, Any] = {"zero_center": True, "use_highly_variable": default_mask}
    params |= {"mask_var": mask_var if isinstance(mask_var, str) else mask}
    keys = ("X_pca", "PCs", "pca") if key_added is None else (key_added,) * 3
    adata.obsm[keys[0]], adata.varm[keys[1]] = scores, axes
    adata.uns[keys[2]] = {
        "params": params | ({} if layer is None else {"layer": layer}),
        "variance": model.explained_variance_.copy(),
        "variance_ratio": model.explained_variance_ratio_.copy(),
    }
    return model  # type: ignore[no-any-return]
