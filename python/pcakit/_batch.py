"""Many PCA fits in one call."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _pcakit
from ._base.parameters import BOOL, NONE, check, integer, one_of
from ._data.arrays import Array, labels_of
from ._data.labels import listing
from ._data.members import Members
from ._files.migrations import Pickled
from ._runtime.warnings import warn, warn_out_of_range

if TYPE_CHECKING:
    from ._pca import PCA


class PCABatch(Pickled):
    """The fits that `fit_batch` returns, stacked. ``batch[i]`` is member `i` as a fitted `PCA`.

    Attributes
    ----------
    mean_, scale_ : array of shape (B, n_features)
    components_ : array of shape (B, n_components, n_features)
    explained_variance_, explained_variance_ratio_ : array of shape (B, n_components)
    ok_ : bool array of shape (B,)
        False for a member that failed under ``on_error="nan"``; its results are NaN.
    groups_ : array of shape (B,) or None
        The sorted labels, if the fit had `groups`.

    Notes
    -----
    Methods read `components_`, `mean_`, `scale_` and `explained_variance_`.
    """

    _format = "PCABatch"

    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    _mean: Array
    _mean_low: Array
    #: No columns unless the fit scaled.
    _scale: Array
    #: Negated for null components, and ending with that of the noise.
    _deviations: Array
    _single: bool

    def __init__(
        self, members: Members, results: dict[str, Any], whiten: bool, labels: list[str] | None
    ) -> None:
        vars(self).update(results)
        self.components_ = self.components_.reshape(*self.explained_variance_.shape, -1)
        self.mean_: Array = self._mean.astype(self.components_.dtype, copy=False)
        self.ok_: Array = ~np.isnan(self._deviations[:, 0])
        self.groups_: Array | None = members.labels
        self._sizes, self._whiten, self._labels = members.sizes, whiten, labels
        self._named = labels is not None and labels_of(members.frames[0]) == labels

    @cached_property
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
        i = range(len(self))[position]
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
            labels = members.labels
            if known.dtype.kind == labels.dtype.kind and known.dtype.kind in "mM":
                known, labels = np.split(np.concatenate([known, labels]), [len(known)])
            places = {label: i for i, label in enumerate(known.tolist())}
            unknown = [label for label in labels.tolist() if label not in places]
            if unknown:
                raise ValueError(f"Unknown group labels, not seen in the fit: {listing(unknown)}.")
            models = np.array([places[label] for label in labels.tolist()])
        how = {"scale": self._is_scaled(), "whiten": self._whiten}
        how.update(inverse=inverse, single=members.single)
        return members.mirror(members.call(_pcakit.batch_apply, self, models, how))

    def transform(self, Xs: Any, *, groups: Any = None) -> Any:
        """Each member's scores under its own fit, in the form and row order of `Xs`."""
        members = Members(Xs, groups)
        members.check_columns(self._labels)
        return self._apply(members, inverse=False)

    def inverse_transform(self, Xs: Any, *, groups: Any = None) -> Any:
        """The rows that have the scores `Xs`, in the same form."""
        return self._apply(Members(Xs, groups), inverse=True)


def fit_batch(
    Xs: Any,
    n_components: int | None = None,
    *,
    groups: Any = None,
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
    groups : array of shape (n_rows,), optional
        The label of each row of a table.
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
    check("fit_batch", "n_components", n_components, NONE | integer(1))
    check("fit_batch", "scale", scale, BOOL)
    check("fit_batch", "whiten", whiten, BOOL)
    check("fit_batch", "on_error", on_error, one_of("raise", "nan"))
    members = Members(Xs, groups)
    labels = members.check_columns(None)
    # A member too short to fit at all does not decide how much the others keep.
    count = n_components or int(members.sizes.min(where=members.sizes > 1, initial=members.columns))
    results, (equal, null, out_of_range) = members.call(
        _pcakit.batch_fit, count, (scale, on_error == "nan", members.single)
    )
    if out_of_range:
        warn_out_of_range(results["components_"].dtype, f"A variance of {out_of_range} members")
    if equal:
        warn(
            f"In {equal} members all rows are equal, to within rounding: "
            "they have zero variance and rank 0."
        )
    if whiten and null > equal:
        warn(f"{null} members have null components, which whitening maps to zero.")
    return PCABatch(members, results, bool(whiten), labels)
