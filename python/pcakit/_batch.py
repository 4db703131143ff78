"""Many PCA fits in one call."""

from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import _pcakit
from ._base.parameters import BOOL, NONE, check, integer, one_of
from ._data import arrays, loaded
from ._data.arrays import Array, labels_of
from ._data.errors import explained
from ._data.labels import aligned, check_same_columns, index_of
from ._data.members import SPOILED, Members, places_of
from ._files import model_file
from ._files.archive import Place
from ._files.fields import ByMember, Flag, Flags, Groups, Indices, Labels, MatrixByMember
from ._files.migrations import Pickled
from ._runtime.warnings import warn, warn_out_of_range

if TYPE_CHECKING:
    from ._pca import PCA


class PCABatch(Pickled):
    """The fits of `fit_batch` or `fit_rolling`. ``batch[i]`` is member `i` as a fitted `PCA`.

    Attributes
    ----------
    mean_, scale_ : array of shape (B, n_features)
    components_ : array of shape (B, n_components, n_features)
    explained_variance_, explained_variance_ratio_ : array of shape (B, n_components)
    ok_ : bool array of shape (B,)
        False for a member that failed under ``on_error="nan"``; its results are NaN.
    groups_ : array of shape (B,) or None
        The sorted labels, if the fit had `groups`. For windows, the label of each one's last row.

    Notes
    -----
    Methods read `components_`, `mean_`, `scale_` and `explained_variance_`.
    """

    _format = "PCABatch"

    _optional = frozenset({"scale_"})

    components_: MatrixByMember
    explained_variance_: ByMember
    explained_variance_ratio_: ByMember
    mean_: ByMember
    scale_: ByMember
    ok_: Flags
    groups_: Groups
    _mean: ByMember
    _mean_low: ByMember
    #: No columns unless the fit scaled.
    _scale: ByMember
    #: Negated for null components, and ending with that of the noise.
    _deviations: ByMember
    _sizes: Indices
    _single: Flag
    _whiten: Flag
    #: The column labels as text, and whether they were text already.
    _labels: Labels
    _named: Flag

    def __init__(
        self, fit: Any, sizes: Array, groups: Array | None, whiten: bool, columns: Any
    ) -> None:
        """From the core's `fit`, after any warnings that it calls for."""
        results, (equal, null, out_of_range) = fit
        if out_of_range:
            warn_out_of_range(results["components_"].dtype, f"A variance of {out_of_range} members")
        if equal:
            warn(
                f"In {equal} members all rows are equal, to within rounding: "
                "they have zero variance and rank 0."
            )
        if whiten and null > equal:
            warn(f"{null} members have null components, which whitening maps to zero.")
        picked = results.pop("_sizes")
        sizes = picked[:, 0].astype(int) if picked.size else sizes
        vars(self).update(results)
        self.components_ = self.components_.reshape(*self.explained_variance_.shape, -1)
        self.mean_ = self._mean.astype(self.components_.dtype, copy=False)
        self.ok_ = ~np.isnan(self._deviations[:, 0])
        self.groups_, self._sizes, self._whiten = groups, sizes, bool(whiten)
        self._labels = columns and list(map(str, columns))
        self._named = columns is not None and columns == self._labels

    @cached_property  # type: ignore[no-redef]
    def scale_(self) -> Array:
        scale = self._scale if self._scale.size else np.ones(self._mean.shape)
        return scale.astype("f" if self._single else "d")

    def __len__(self) -> int:
        return len(self.ok_)

    def __repr__(self) -> str:
        size, count, columns = self.components_.shape
        return (
            f"<PCABatch of {size} members ({size - self.ok_.sum()} failed): "
            f"{count} components of {columns} columns>"
        )

    def __getitem__(self, position: int) -> "PCA":
        from ._pca import PCA

        if not isinstance(position, int | np.integer):
            raise TypeError(f"A batch is indexed by position, not by {position!r}; see groups_.")
        if not -len(self) <= position < len(self):
            raise IndexError(f"The batch has {len(self)} members, and so none at {position}.")
        i = int(position) % len(self)
        if not self.ok_[i]:
            raise ValueError(
                f"The fit of member {i} failed: it has a cell that is not finite, or too few rows."
            )
        at = self._fitted_place(i)
        exact = [array[at] for array in (self._mean, self._mean_low, self._deviations)]
        state = _pcakit.batch_member(exact, int(self._sizes[at]), self._single)
        for name in ("mean_", "components_", "explained_variance_", "explained_variance_ratio_"):
            state[name] = getattr(self, name)[i].copy()
        if scaled := self._is_scaled():
            state["scale_"] = self.scale_[i].copy()
        state.update(solver_="batch", n_components_=len(state["components_"]))
        state |= (
            {"feature_names_in_": np.array(self._labels, object)}
            if self._named
            else {"_labels": self._labels}
        )
        return PCA(state["n_components_"], whiten=self._whiten, scale=scaled)._adopt(state)

    def _fitted_place(self, i: int) -> int:
        """Where member `i` was before any reordering, which its mean tells."""
        mean, dtype = self.mean_[i], "f" if self._single else "d"
        if i < len(self._mean) and (self._mean[i].astype(dtype) == mean).all():
            return i
        return int(next(iter(np.flatnonzero((self._mean.astype(dtype) == mean).all(axis=1))), i))

    def _is_scaled(self) -> bool:
        return bool(self._scale.size) or bool(np.any(vars(self).get("scale_", 1) != 1))

    def _apply(self, members: Members, inverse: bool) -> Any:
        models = None
        if members.labels is None:
            if len(members.sizes) != len(self):
                raise ValueError(
                    f"Xs has {len(members.sizes)} members, but the batch has {len(self)}."
                )
        else:
            known = np.arange(len(self)) if self.groups_ is None else self.groups_
            models = places_of(members.labels, np.asarray(known))
        how = {"scale": self._is_scaled(), "whiten": self._whiten}
        how.update(inverse=inverse, single=members.single)
        return members.mirror(members.call(_pcakit.batch_apply, self, models, how))

    def transform(self, Xs: Any, *, groups: Any = None, indices: Any = None) -> Any:
        """Each member's scores under its own fit, in the form and row order of `Xs`.

        With `indices` they have its form, and are NaN at padding.
        """
        members = Members(Xs, groups, indices)
        members.check_columns(self._labels)
        return self._apply(members, inverse=False)

    def inverse_transform(self, Xs: Any, *, groups: Any = None) -> Any:
        """The rows that have the scores `Xs`, in the same form."""
        return self._apply(Members(Xs, groups), inverse=True)

    def align(self, reference: Any = None) -> Self:
        """A new batch in which each axis has the sign that points it toward a neighbour's.

        That is the same axis of the previous member that did not fail, or else `reference`: a
        batch, or an array that broadcasts to `components_`. For a direction per member, such as
        from each point to a camera, pass ``directions[:, None]``.
        """
        if isinstance(reference, PCABatch):
            reference = reference.components_
        if reference is not None:
            check_same_columns(self._labels, reference)
            given = arrays.numbers(aligned(reference, self._labels, "reference"), "reference")
            shape = np.shape(self.components_)
            try:
                reference = np.broadcast_to(given, shape)
            except ValueError:
                raise ValueError(
                    f"reference has the shape {given.shape}, which does not broadcast to {shape}."
                ) from None
        axes = _pcakit.batch_align(self, reference).reshape(np.shape(self.components_))
        return deepcopy(self, {id(self.components_): axes})

    def save(self, path: Place) -> None:
        """Write the batch, with its labels, as a pickle-free ``.npz`` for `pcakit.load`."""
        model_file.write(self, path)


def _check_options(owner: str, n_components: Any, scale: Any, whiten: Any, on_error: Any) -> None:
    check(owner, "n_components", n_components, NONE | integer(1))
    check(owner, "scale", scale, BOOL)
    check(owner, "whiten", whiten, BOOL)
    check(owner, "on_error", on_error, one_of("raise", "nan"))


def fit_batch(
    Xs: Any,
    n_components: int | None = None,
    *,
    groups: Any = None,
    indices: Any = None,
    scale: bool = False,
    whiten: bool = False,
    on_error: str = "raise",
) -> PCABatch:
    """Fit a PCA to each of many data sets, in parallel and as exactly as `PCA`.

    Parameters
    ----------
    Xs : 3-D array, list of 2-D arrays, or one 2-D table
        The members of a list may differ in their number of rows.
    n_components : int, optional
        By default the number of columns or of the smallest member's rows, whichever is less.
        With `indices` it is the longest member's rows, and a shorter member fails.
    groups : array of shape (n_rows,), optional
        The label of each row of a table.
    indices : integer array of shape (B, m), or B lists, optional
        Member `b` is the rows ``indices[b]`` of a table, which are never gathered into a copy. -1
        and ``len(Xs)`` are padding, as neighbour searches give it.
    scale, whiten : bool
        As in `PCA`.
    on_error : {"raise", "nan"}
        With "nan", a bad member gets NaN and ``ok_[i] == False``, and the others go on.

    Examples
    --------
    >>> batch = fit_batch([[[0, 0], [2, 0]], [[0, 0], [0, 1], [0, 2]]], 1)
    >>> batch.components_[:, 0]
    array([[1., 0.],
           [0., 1.]])
    """
    _check_options("fit_batch", n_components, scale, whiten, on_error)
    members = Members(Xs, groups, indices)
    labels, sizes, count = members.check_columns(None), members.sizes, n_components
    if count is None and indices is not None:
        count = max(members.call(_pcakit.batch_longest), 1)
    # A member too short to fit at all does not decide how much the others keep.
    count = count or int(sizes.min(where=sizes > 1, initial=members.columns))
    fit = members.call(
        _pcakit.batch_fit, count, (scale, on_error == "nan", members.single), remedy=SPOILED
    )
    return PCABatch(fit, sizes, members.labels, whiten, labels_of(members.frames[0]) or labels)


def fit_rolling(
    X: Any,
    window: int,
    n_components: int | None = None,
    *,
    step: int = 1,
    scale: bool = False,
    whiten: bool = False,
    on_error: str = "raise",
) -> PCABatch:
    """Fit a PCA to each sliding window of a series, as exactly as `PCA`.

    Windows share their sums, and none is ever subtracted, so a spike or a gap leaves no trace once
    it has passed. The cost does not grow with `window`, unless a kept variance is under 1e-5 of the
    largest.

    Parameters
    ----------
    window, step : int
        Member `b` is the `window` rows from row ``b * step``. Its label in `groups_` is that of its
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
    _check_options("fit_rolling", n_components, scale, whiten, on_error)
    check("fit_rolling", "window", window, integer(2))
    check("fit_rolling", "step", step, integer(1))
    table = loaded(X, in_place=True)
    count, how = n_components or min(window, table.shape[1]), (scale, on_error == "nan")
    try:
        fit = _pcakit.batch_fit_rolling(table, (window, step), count, how)
    except _pcakit.Refusal as refusal:
        raise explained(refusal, X, remedy=SPOILED) from None
    ends, index = np.arange(window - 1, len(table), step), index_of(X)
    groups = ends if index is None else np.asarray(index[ends])
    return PCABatch(fit, np.broadcast_to(window, len(ends)), groups, whiten, labels_of(X))
