"""Many PCA fits in one call."""

from copy import deepcopy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from . import _pcakit
from ._base.parameters import BOOL, NONE, check, integer, number, one_of
from ._data import arrays, errors, loaded
from ._data.arrays import Array, labels_of
from ._data.data_sets import SPOILED, DataSets, places_of
from ._data.labels import aligned, check_same_columns, index_of
from ._files import model_file
from ._files.archive import Place
from ._files.fields import Flag, Groups, Labels
from ._files.migrations import Pickled
from ._runtime.warnings import review_distances, warn, warn_out_of_range

if TYPE_CHECKING:
    from ._pca import PCA


class PCABatch(Pickled):
    """The fits of `fit_batch` or `fit_rolling`. ``batch[i]`` is data set `i` as a fitted `PCA`.

    B is the number of data sets.

    Attributes
    ----------
    mean_, scale_ : array of shape (B, n_features)
    components_ : array of shape (B, n_components, n_features)
    explained_variance_, explained_variance_ratio_ : array of shape (B, n_components)
    rank_ : int array of shape (B,)
        The number of each fit's components that are not null; 0 for a fit that failed.
    ok_ : bool array of shape (B,)
        False for a fit that failed under ``on_error="nan"``; its results are NaN.
    groups_ : array of shape (B,) or None
        The sorted labels, if the fit had `groups`. For windows, the label of each one's last row.

    Notes
    -----
    Methods read `components_`, `mean_`, `scale_` and `explained_variance_`.
    """

    __module__ = "pcakit"
    _format = "PCABatch"
    _core = _pcakit.PCA_BATCH
    _optional: frozenset[str] = frozenset()

    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    mean_: Array
    ok_: Array
    groups_: Groups
    _mean: Array
    _scale: Array
    _deviations: Array
    _single: bool
    _whiten: bool
    #: The column labels as text, and whether they were text already.
    _labels: Labels
    _named: Flag

    def __init__(
        self, fit: "tuple[dict[str, Any], _pcakit.BatchNotes]", groups: Array | None, columns: Any
    ) -> None:
        """Takes the attributes of the core's `fit`, after any warnings that its notes call for."""
        vars(self).update(fit[0])
        if count := fit[1]["out_of_range"]:
            warn_out_of_range(self.components_.dtype, f"A variance of {count} data sets")
        if constant := fit[1]["constant"]:
            warn(
                f"In {constant} data sets all rows are equal, to within rounding: "
                "they have zero variance and rank 0."
            )
        if self._whiten and (count := fit[1]["deficient"]) > constant:
            warn(f"{count} data sets have null components, which whitening maps to zero.")
        self.mean_, self.groups_ = self._mean.astype(self.components_.dtype, copy=False), groups
        self._labels = columns and list(map(str, columns))
        self._named = columns is not None and columns == self._labels

    @cached_property
    def scale_(self) -> Array:
        scale = self._scale if self._scale.size else np.ones(self._mean.shape)
        return scale.astype("f" if self._single else "d")

    @property
    def rank_(self) -> Array:
        ranks: Array = np.count_nonzero(self._deviations[:, :-1] > 0, axis=1)
        return ranks

    def __len__(self) -> int:
        return len(self.ok_)

    def __repr__(self) -> str:
        size, count, columns = self.components_.shape
        return (
            f"<PCABatch of {size} data sets ({size - self.ok_.sum()} failed): "
            f"{count} components of {columns} columns>"
        )

    def __getitem__(self, position: int) -> "PCA":
        from ._pca import PCA

        if not isinstance(position, int | np.integer):
            raise TypeError(f"A batch is indexed by position, not by {position!r}; see groups_.")
        if not -len(self) <= position < len(self):
            raise IndexError(f"The batch has {len(self)} data sets, and so none at {position}.")
        state = errors.call(_pcakit.batch_single, self, int(position) % len(self))
        scaled = bool(self._scale.size or (state["scale_"] != 1).any())
        model = PCA(state["n_components_"], whiten=self._whiten, scale=scaled)
        names = (
            {"feature_names_in_": np.array(self._labels, object)}
            if self._named
            else {"_labels": self._labels}
        )
        return model._adopt(state | names)

    def _apply(self, sets: DataSets, **method: Any) -> Any:
        fits = None
        if sets.labels is not None:
            known = np.arange(len(self)) if self.groups_ is None else np.asarray(self.groups_)
            fits = places_of(sets.labels, known)
        found = sets.call(partial(_pcakit.batch_apply, **method), self, fits)
        return sets.mirror(review_distances(found[:, 0]) if "ridge" in method else found)

    def transform(self, Xs: Any, *, groups: Any = None, indices: Any = None) -> Any:
        """Each data set's scores under its own fit, in the form and row order of `Xs`.

        With `indices` the scores have the form of `indices`, and are NaN at padding.
        """
        sets = DataSets(Xs, groups, indices)
        sets.check_columns(self._labels)
        return self._apply(sets)

    def inverse_transform(self, Xs: Any, *, groups: Any = None) -> Any:
        """Reconstruct each data set's rows from its scores `Xs`, in the same form."""
        return self._apply(DataSets(Xs, groups), inverse=True)

    def mahalanobis(
        self,
        X: Any,
        *,
        ridge: float = 0.0,
        squared: bool = False,
        groups: Any = None,
        indices: Any = None,
    ) -> Any:
        """Each row's Mahalanobis distance from the mean of its own data set.

        The covariance is ``batch[i].get_covariance()`` with `ridge` added to its diagonal, in the
        data's units. With all components that is the sample covariance. A singular one needs a
        ridge. `X`, `groups` and `indices` are as in `transform`, and so is the form of the result,
        without its last axis.

        Examples
        --------
        >>> batch = fit_batch([[[-1], [0], [1]], [[0], [2], [4]]])
        >>> batch.mahalanobis([[[3]], [[3]]])
        [array([3.]), array([0.5])]
        """
        check("mahalanobis", "ridge", ridge, number(0))
        check("mahalanobis", "squared", squared, BOOL)
        sets = DataSets(X, groups, indices)
        sets.check_columns(self._labels)
        return self._apply(sets, ridge=ridge, squared=squared)

    def align(self, reference: Any = None) -> Self:
        """A new batch in which each component has the sign that agrees with a reference.

        By default the reference is the same component of the previous fit that did not fail.
        `reference` may be a batch, or an array that broadcasts to `components_`. For one direction
        per data set, such as from each point to a camera, pass ``directions[:, None]``.
        """
        axes = np.asarray(self.components_)
        if isinstance(reference, PCABatch):
            reference = reference.components_
        if reference is not None:
            check_same_columns(self._labels, reference)
            given = arrays.numbers(aligned(reference, self._labels, "reference"), "reference")
            try:
                reference = np.broadcast_to(given, axes.shape)
            except ValueError:
                raise ValueError(
                    f"reference has the shape {given.shape}, which does not broadcast to "
                    f"{axes.shape}."
                ) from None
        flipped = _pcakit.batch_align(self, reference, axes.dtype == np.float32)
        return deepcopy(self, {id(self.components_): flipped.reshape(axes.shape)})

    def save(self, path: Place) -> None:
        """Write the batch, with its labels, as a pickle-free ``.npz`` for `pcakit.load`."""
        model_file.write(self, path)


def _options(
    owner: str, n_components: int | None, scale: bool, whiten: bool, on_error: str
) -> "_pcakit.BatchOptions":
    check(owner, "n_components", n_components, NONE | integer(1))
    check(owner, "scale", scale, BOOL)
    check(owner, "whiten", whiten, BOOL)
    check(owner, "on_error", on_error, one_of("raise", "nan"))
    return {"count": n_components, "scale": scale, "whiten": whiten, "tolerant": on_error == "nan"}


def fit_batch(
    Xs: Any,
    n_components: int | None = None,
    *,
    groups: Any = None,
    indices: Any = None,
    scale: bool = False,
    whiten: bool = False,
    on_error: Literal["raise", "nan"] = "raise",
) -> PCABatch:
    """Fit a PCA to each of many data sets, in parallel and as exactly as `PCA`.

    Parameters
    ----------
    Xs : 3-D array, list of 2-D arrays, or one 2-D table
        The data sets of a list may differ in their number of rows.
    n_components : int, optional
        By default the number of columns or of the longest data set's rows, whichever is less. A
        shorter data set of a list or of `groups` then gets null components; see `rank_`. With
        `indices`, or a given count, a data set with fewer rows than components fails.
    groups : array of shape (n_rows,), optional
        The label of each row of a table.
    indices : integer array of shape (B, m), or B lists, optional
        Data set `b` is the rows ``indices[b]`` of a table, which are never gathered into a copy.
        The values -1 and ``len(Xs)`` are padding, as nearest-neighbour searches return them.
    scale, whiten : bool
        As in `PCA`.
    on_error : {"raise", "nan"}
        With "nan", a data set that cannot be fitted gets NaN and ``ok_[i] == False``, and the
        others are unaffected.

    Examples
    --------
    >>> batch = fit_batch([[[0, 0], [2, 0]], [[0, 0], [0, 1], [0, 2]]], 1)
    >>> batch.components_[:, 0]
    array([[1., 0.],
           [0., 1.]])
    """
    options = _options("fit_batch", n_components, scale, whiten, on_error)
    sets = DataSets(Xs, groups, indices)
    labels = sets.check_columns(None)
    fit = sets.call(_pcakit.batch_fit, options, remedy=SPOILED)
    return PCABatch(fit, sets.labels, labels_of(sets.frames[0]) or labels)


def fit_rolling(
    X: Any,
    window: int,
    n_components: int | None = None,
    *,
    step: int = 1,
    scale: bool = False,
    whiten: bool = False,
    on_error: Literal["raise", "nan"] = "raise",
) -> PCABatch:
    """Fit a PCA to each sliding window of a series, as exactly as `PCA`.

    Windows share partial sums, and no sum is ever subtracted, so a spike or a missing value affects
    only the windows that hold it. The cost of a window does not grow with its length.

    Parameters
    ----------
    window, step : int
        Window `b` is the `window` rows from row ``b * step``. Its label in `groups_` is that of its
        last row, or for an array its position.
    n_components : int, optional
        By default the number of columns or `window`, whichever is less.
    scale, whiten, on_error
        As in `fit_batch`.

    Examples
    --------
    >>> batch = fit_rolling([[0], [2], [4], [10]], 3)
    >>> batch.groups_, batch.mean_.round(2).ravel()
    (array([2, 3]), array([2.  , 5.33]))
    """
    options = _options("fit_rolling", n_components, scale, whiten, on_error)
    check("fit_rolling", "window", window, integer(2))
    check("fit_rolling", "step", step, integer(1))
    table = loaded(X, in_place=True)
    try:
        fit = _pcakit.batch_fit_rolling(table, window, step, options)
    except _pcakit.Refusal as refusal:
        raise errors.explained(refusal, X, remedy=SPOILED) from None
    ends, index = np.arange(window - 1, len(table), step), index_of(X)
    return PCABatch(fit, ends if index is None else np.asarray(index[ends]), labels_of(X))
