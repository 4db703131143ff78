"""A fitted model's affine map, frozen for serving."""

from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from . import _pcakit
from ._data import arrays, errors, labels, source_of
from ._data.arrays import Array
from ._files import model_file
from ._files.archive import Place
from ._files.fields import Count, Flag, Labels, fields_of
from ._files.migrations import Pickled


def _scores(rows: Any, projection: "Projection", normalize: bool) -> Array:
    return projection._packed.transform(rows, normalize)


def _read_only(values: Array, dtype: Any) -> Array:
    copy = np.array(values, dtype, order="C")
    copy.flags.writeable = False
    return copy


class Projection(Pickled):
    """A snapshot of a model's `transform` for complete rows, made by ``model.projection()``.

    A projection cannot be edited, so it packs its matrix once and serves a few rows quickly.
    Threads can share it. It can be saved and pickled, and it loads without importing scikit-learn.

    Attributes
    ----------
    matrix : array of shape (n_features, n_components)
    offset : array of shape (n_components,)
        ``X @ matrix + offset`` gives the scores, as faiss, torch or a GPU needs them. Both arrays
        are float32 for a float32 fit, unless its values leave that range.
    mean : array of shape (n_features,)
        The float64 row whose scores are zero. ``(X - mean) @ matrix`` gives the scores too, and
        loses no digits to a large mean.

    Examples
    --------
    >>> from pcakit import PCA
    >>> projection = PCA(1).fit([[0, 0], [3, 4], [6, 8]]).projection()
    >>> projection.transform([6, 8]).round(12)
    array([5.])
    """

    __module__ = "pcakit"
    _format = "Projection"
    _core = _pcakit.PROJECTION
    _optional: ClassVar[frozenset[str]] = frozenset()
    _missing_remedy = "A projection takes complete rows: impute this one, or use the model itself"

    n_features_in_: Count
    #: The names of the model's columns, as text.
    _labels: Labels
    #: Whether the model was fitted to float32 data.
    _single: Flag
    _weights: Array
    _mean: Array
    _mean_low: Array
    _inverse_scale: Array

    def __init__(self) -> None:
        raise TypeError("A Projection comes from a fitted model: call model.projection().")

    @classmethod
    def _of(cls, model: Any, state: dict[str, Any]) -> "Projection":
        """The projection with the core's `state`, and with the columns of `model`."""
        names = getattr(model, "feature_names_in_", model._labels)
        marker = float(getattr(model, "missing_values", np.nan))
        projection = cls.__new__(cls)
        vars(projection).update(
            state,
            _labels=None if names is None else list(names),
            _single=bool(getattr(model, "_single", False)),
            _marker=None if np.isnan(marker) else marker,
        )
        return projection

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(
            f"A Projection cannot be changed, so {name} cannot be set or deleted. "
            "Edit the model, and call its projection() again."
        )

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        stored = {*fields_of(type(self)), "_version"}
        return {name: value for name, value in super().__getstate__().items() if name in stored}

    def __repr__(self) -> str:
        count, columns = self._weights.shape
        return f"Projection({columns} features to {count} components)"

    @cached_property
    def _packed(self) -> _pcakit.PackedProjection:
        return _pcakit.PackedProjection(self)

    @cached_property
    def matrix(self) -> Array:
        """The read-only matrix, with a column for each score."""
        weights, limits = self._weights * self._inverse_scale, np.finfo(np.float32)
        sizes = np.abs(weights).max(axis=1, initial=0)
        in_range = (sizes == 0) | ((sizes > limits.tiny / limits.eps) & (sizes < limits.max))
        return _read_only(weights.T, "f" if self._single and in_range.all() else "d")

    @cached_property
    def offset(self) -> Array:
        """The read-only scores of a row of zeros."""
        offset = -(self._mean @ self.matrix + self._mean_low @ self.matrix)
        return _read_only(offset, self.matrix.dtype)

    @cached_property
    def mean(self) -> Array:
        """The read-only row whose scores are zero."""
        return _read_only(self._mean, "d")

    def transform(self, X: Any, *, normalize: bool = False, out: Array | None = None) -> Array:
        """The model's scores of `X`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            One vector, a table of rows, or a stack of any shape whose last axis is the features.
        normalize : bool
            Scale each row of scores to unit length. A row of zeros stays zero.
        out : array, optional
            A float16, float32 or float64 array of the result's shape, which is filled and returned.
        """
        try:
            scores = self._packed.transform_plain(X, normalize)
        except _pcakit.Refusal as refusal:
            raise errors.explained(refusal, X, self) from None
        if scores is None:
            scores = self._of_any(X, bool(normalize))
        return scores if out is None else _filled(out, scores)

    def _of_any(self, X: Any, normalize: bool) -> Array:
        """The scores of any container."""
        X = labels.as_series(arrays.numbers(X, "X") if isinstance(X, list | tuple) else X)
        if arrays.is_a(X, "pandas", "Series") and X.dtype.kind != "O":
            X = labels.aligned(X, self._labels, "X")
        if len(getattr(X, "shape", (0,))) == 1 and not (arrays.is_dask(X) or arrays.is_sparse(X)):
            # This is one vector, or a column of vectors.
            X = arrays.numbers(X, "X")
        elif arrays.is_a(X, "xarray", "DataArray") and X.ndim > 2:
            labels.check_same_columns(self._labels, X)
            X = X.data
        if len(shape := np.shape(X)) == 0:
            raise ValueError(f"X must have the features along its last axis, but is {X!r}.")
        if len(shape) != 2 and hasattr(X, "reshape"):
            rows = self._of_any(X.reshape((int(np.prod(shape[:-1])), shape[-1])), normalize)
            return rows.reshape((*shape[:-1], rows.shape[1]))
        labels.check_same_columns(self._labels, X)
        scores: Array = source_of(X).map(_scores, self, normalize)
        return scores

    def save(self, path: Place) -> None:
        """Write the projection to exactly `path`, as a pickle-free ``.npz`` for `pcakit.load`."""
        model_file.write(self, path)


def _filled(out: Array, scores: Array) -> Array:
    """`out` with the scores in it. An `out` that cannot hold them is left as it was."""
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f":
        raise TypeError("out must be a NumPy array of float16, float32 or float64.")
    if out.shape != scores.shape:
        raise ValueError(f"out has the shape {out.shape}, but the scores have {scores.shape}.")
    if out.itemsize < scores.dtype.itemsize:
        scores = np.asarray(scores)
        if (top := float(np.abs(scores).max(initial=0))) > float(np.finfo(out.dtype).max):
            raise ValueError(f"A score of {top:.3g} is too large for out, which is {out.dtype}.")
    out[...] = scores
    return out
