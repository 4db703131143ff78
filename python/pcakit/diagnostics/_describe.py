"""Tables that say what each component is made of, and how well it shows each variable and row."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .._data import Source, arrays, labels, source_of
from .._data.arrays import Array
from .._pca import PCA, Principal
from .._ppca import PPCA
from .._robust_pca import RobustPCA
from ._models import Model, checked

#: A row within this many deviations of the mean differs from it by rounding, and has no direction.
_AT_THE_MEAN = 1e-14


class Variables(NamedTuple):
    """What `describe_variables` returns: three tables with a row per variable."""

    correlation: Any
    cos2: Any
    contribution: Any


class Rows(NamedTuple):
    """What `describe_rows` returns: three tables with a row per row."""

    scores: Any
    cos2: Any
    contribution: Any


def _projection(model: Model, source: Source) -> tuple[Principal, Source]:
    """A model that gives plain scores along the axes, and the rows for it."""
    if not isinstance(model, PPCA):
        plain = copy(model)
        plain.whiten = False
        return plain, source
    plain = PCA()
    shared = (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "mean_",
        "scale_",
        "_mean",
        "_mean_low",
        "_single",
    )
    plain.__dict__.update({name: getattr(model, name) for name in shared})
    return plain, source_of(source.call(_pcakit.latent_impute, model, False)[0])


def _over(top: Array, bottom: Array) -> Array:
    quotient: Array = np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)
    return quotient


def _names(count: int) -> list[str]:
    return [f"PC{i + 1}" for i in range(count)]


def _training_lengths(model: Model, deviations: Array, scores: Array) -> Any:
    """For each component, the root of the training rows' sum of squared scores."""
    lengths: Any = getattr(model, "_score_lengths", ())
    if isinstance(model, RobustPCA):
        # A component that was moved is known by its variance.
        same = np.isclose(deviations[:, None], model._deviations, 1e-6, 0)
        if (same.sum(axis=1) == 1).all():
            return lengths[same.argmax(axis=1)]
    if np.shape(lengths) == deviations.shape:
        return lengths
    if isinstance(model, PPCA):
        # The model does not know its training rows, so these stand for them.
        return np.hypot.reduce(scores, axis=0, initial=0)
    return deviations * np.sqrt(getattr(model, "_total_weight", model.n_samples_) - 1)


def describe_rows(model: Model, X: Any) -> Rows:
    """Each row's scores, how well each component shows it, and its part in each component.

    Under a `PPCA`, a gap is first replaced by its conditional mean.

    Returns
    -------
    scores : array or data frame of shape (n_samples, n_components)
        Never whitened.
    cos2 : the same
        The squared score over the row's whole squared distance from the mean.
    contribution : the same
        The squared score over the sum of those of the training rows.
    """
    plain, source = _projection(model, checked(model)._accept(X))
    scores = np.asarray(source.map(_pcakit.pca_transform, plain))
    outside = np.asarray(source.map(_pcakit.pca_distances, plain, "spe"))
    deviations, _, null = plain._spectrum()
    real = np.where(null, 0, scores).astype(float)
    lengths = _training_lengths(model, deviations, real)
    distances = np.hypot(np.hypot.reduce(real, axis=1, initial=0), outside)[:, None]
    distances[distances <= _AT_THE_MEAN * deviations.max(initial=0)] = 0
    shares = (_over(real, np.asarray(whole)) ** 2 for whole in (distances, lengths))
    tables = scores, *(share.astype(scores.dtype) for share in shares)
    return Rows(*(labels.table(X, t, labels.index_of(X), _names(len(null))) for t in tables))


def _extra(supplementary: Any, X: Any, rows: int) -> tuple[Source, list[Any]]:
    """Further columns, and their names."""
    labels.check_same_rows(X, supplementary, "supplementary")
    names = arrays.labels_of(supplementary)
    if len(np.shape(supplementary)) == 1:
        name = getattr(supplementary, "name", None)
        names = None if name is None else [name]
        supplementary = arrays.numbers(supplementary, "supplementary")[:, None]
    source = source_of(supplementary, name="supplementary")
    if source.shape[0] != rows:
        raise ValueError(f"supplementary has {source.shape[0]} rows, and X has {rows}.")
    return source, names or [f"supplementary{j}" for j in range(source.columns)]


def correlations(model: Model, X: Any, supplementary: Any) -> tuple[Array, list[Any]]:
    """Those of each column with each score, and the columns' names."""
    given = checked(model)._accept(X)
    plain, source = _projection(model, given)
    scores = np.asarray(source.map(_pcakit.pca_transform, plain))
    scores[:, plain._spectrum().null] = 0
    gaps = plain.missing_values, plain.missing == "project" or isinstance(model, PPCA)
    parts = [given.call(_pcakit.correlations_with, scores, *gaps)]
    names = given.labels or model._feature_labels(given.columns)
    if supplementary is not None:
        extra, more = _extra(supplementary, X, len(scores))
        parts.append(extra.call(_pcakit.correlations_with, scores, np.nan, True))
        names = [*names, *more]
    return np.vstack(parts).astype(scores.dtype), names


def describe_variables(model: Model, X: Any, *, supplementary: Any = None) -> Variables:
    """How each column of `X` goes with each component.

    Parameters
    ----------
    supplementary : array, data frame or Series, optional
        Columns that took no part in the fit, for the same rows. They add rows to the first two
        tables. Rows with a gap in one are left out of its correlations.

    Returns
    -------
    correlation : array or data frame of shape (n_features, n_components)
        Pearson's, between each column and each score. Under a `PPCA` it is over the column's
        observed cells. It is 0 for a constant column or a null component.
    cos2 : the same
        Its square: the share of the column's variance that the component explains.
    contribution : the same
        The squared entries of each axis, which sum to 1.
    """
    correlation, names = correlations(model, X, supplementary)
    tables = correlation, correlation**2, np.asarray(model.components_).T ** 2
    return Variables(
        *(labels.table(X, t, names[: len(t)], _names(t.shape[1]), "variable") for t in tables)
    )
