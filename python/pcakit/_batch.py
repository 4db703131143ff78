"""Many PCA fits in one call."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _columns, _input, _pcakit
from ._input import Array
from ._parameters import BOOL, NONE, check, integer, one_of
from ._warnings import warn, warn_out_of_range

if TYPE_CHECKING:
    from ._pca import PCA


class _Members:
    """Data sets in one of the three forms, as the core takes them."""

    def __init__(self, Xs: Any, groups: Any) -> None:
        self.labels: Array | None = None
        self.order: Array | None = None
        self.frames = [Xs]
        if groups is not None:
            if isinstance(groups, str):
                raise ValueError(
                    "groups must be the labels themselves, not a column's name: pass "
                    f"X.drop(columns={groups!r}) with groups=X[{groups!r}]."
                )
            _columns.check_same_rows(Xs, groups, "groups")
            table = _input.matrix(Xs, "Xs")
            self.labels, positions, self.sizes = _group(groups, len(table))
            if (positions[1:] < positions[:-1]).any():
                self.order = np.argsort(positions, kind="stable")
                table = table[self.order]
            self.core: Any = (table, np.r_[0, self.sizes.cumsum()])
            arrays = [table]
        elif isinstance(Xs, list | tuple):
            arrays = [_input.matrix(member, f"member {i}") for i, member in enumerate(Xs)]
            self.core, self.sizes = (
                SimpleNamespace(arrays=arrays),
                np.array([len(a) for a in arrays]),
            )
            self.frames = list(Xs)
        elif _input.is_a(Xs, "pandas.core.groupby", "GroupBy"):
            raise TypeError("Xs is a pandas groupby: pass the table, and its labels as groups.")
        else:
            self.core = _input.numbers(Xs, "Xs") if np.ndim(Xs) == 3 else None
            if self.core is None:
                raise ValueError(
                    "Xs must be a 3-D array, a list of 2-D arrays, or one 2-D table with groups; "
                    f"got the shape {np.shape(Xs)}."
                )
            arrays, self.sizes = [self.core], np.broadcast_to(self.core.shape[1], len(self.core))
        if len(self.sizes) == 0:
            raise ValueError("Xs is empty: it has no members.")
        self.columns = int(arrays[0].shape[-1])
        self.single = bool(_input.result_type({a.dtype for a in arrays}) == np.float32)

    def check_columns(self, expected: list[str] | None) -> list[str] | None:
        """Refuse frames whose labels differ from `expected` or each other, and return them."""
        for frame in self.frames:
            labels = None if type(frame) is np.ndarray else _input.labels_of(frame)
            if labels is not None:
                _columns.check_same_columns(expected, frame)
                expected = list(map(str, labels))
        return expected

    def call(self, function: Any, *arguments: Any) -> Any:
        """Call the core, and name the group of a member that it refuses."""
        try:
            return function(self.core, *arguments)
        except ValueError as error:
            member = getattr(error, "details", [None])[-1]
            _columns.explain(error, self.frames[(member or 0) if len(self.frames) > 1 else 0])
            if member is not None and self.labels is not None:
                label = self.labels[member : member + 1].tolist()[0]
                start = self.core[1][member]
                _columns.relocate(error, start if self.order is None else self.order[start:])
                error.args = (f"group {label!r}, {error}",)
            raise

    def mirror(self, rows: Array) -> Any:
        """Results for all members, one after another, in the form of the input."""
        if isinstance(self.core, np.ndarray):
            return rows.reshape(*self.core.shape[:2], rows.shape[1])
        if self.labels is None:
            return np.split(rows, self.sizes.cumsum()[:-1])
        if self.order is not None:
            rows[self.order] = rows.copy()
        return rows


def _group(groups: Any, rows: int) -> tuple[Array, Array, Array]:
    """The sorted labels, each row's position among them, and their counts."""
    labels = _input.as_array(groups)
    if labels.shape != (rows,):
        raise ValueError(
            f"groups must have one label for each of {rows} rows, but has the shape {labels.shape}."
        )
    try:
        if (labels != labels).any() or np.ma.is_masked(groups):
            raise TypeError("a label is missing")
        return np.unique(labels, return_inverse=True, return_counts=True)
    except TypeError as error:
        raise ValueError(
            f"groups must be labels that can be sorted, with none missing: {error}"
        ) from None


class PCABatch:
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
    """

    def __init__(
        self, members: _Members, results: list[Array], whiten: bool, labels: list[str] | None
    ) -> None:
        axes, variances, ratios, mean, rest, scale, deviations = results
        self.mean_: Array = mean.astype(axes.dtype, copy=False)
        self.components_: Array = axes.reshape(*variances.shape, members.columns)
        self.explained_variance_: Array = variances
        self.explained_variance_ratio_: Array = ratios
        self.ok_: Array = ~np.isnan(deviations[:, 0])
        self.groups_: Array | None = members.labels
        # The deviations are negated for null components, and end with that of the noise.
        self._state = (axes, mean, rest, scale, deviations)
        self._sizes, self._whiten, self._labels = members.sizes, whiten, labels
        self._named = labels is not None and _input.labels_of(members.frames[0]) == labels

    @property
    def scale_(self) -> Array:
        scale = self._state[3]
        return scale.astype(self.mean_.dtype) if scale.size else np.ones_like(self.mean_)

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
        _, mean, rest, scale, deviations = (array[i] for array in self._state)
        ones, null, dtype = np.ones(len(mean)), np.signbit(deviations[:-1]), self.mean_.dtype
        rows, spreads = int(self._sizes[i]), abs(deviations[:-1])
        with np.errstate(over="ignore", under="ignore"):
            noise = dtype.type(deviations[-1] ** 2)
        state = {
            name: getattr(self, name)[i].copy()
            for name in ("mean_", "components_", "explained_variance_", "explained_variance_ratio_")
        } | {
            "singular_values_": (spreads * np.sqrt(rows - 1)).astype(dtype),
            "scale_": (scale if scale.size else ones).astype(dtype),
            "noise_variance_": noise,
            "n_components_": len(null),
            "n_samples_": rows,
            "n_features_in_": len(mean),
            "rank_": int((~null).sum()),
            "solver_": "batch",
            "_frame": np.stack([ones, mean, rest, 1 / scale if scale.size else ones]),
            "_weight": float(rows),
            "_deviations": spreads,
            "_noise_deviation": float(deviations[-1]),
            "_null": null,
        }
        state |= (
            {"feature_names_in_": np.array(self._labels, object)}
            if self._named
            else {"_labels": self._labels}
        )
        return PCA(len(null), whiten=self._whiten, scale=bool(scale.size))._adopt(state)

    def _apply(self, members: _Members, inverse: bool) -> Any:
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
                raise ValueError(
                    f"Unknown group labels, not seen in the fit: {_columns.listing(unknown)}."
                )
            models = np.array([places[label] for label in labels.tolist()])
        how = (self._whiten, inverse, members.single)
        return members.mirror(members.call(_pcakit.batch_apply, self._state, models, how))

    def transform(self, Xs: Any, *, groups: Any = None) -> Any:
        """Each member's scores under its own fit, in the form and row order of `Xs`."""
        members = _Members(Xs, groups)
        members.check_columns(self._labels)
        return self._apply(members, inverse=False)

    def inverse_transform(self, Xs: Any, *, groups: Any = None) -> Any:
        """The rows that have the scores `Xs`, in the same form."""
        return self._apply(_Members(Xs, groups), inverse=True)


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
    members = _Members(Xs, groups)
    labels = members.check_columns(None)
    # A member too short to fit at all does not decide how much the others keep.
    count = n_components or int(members.sizes.min(where=members.sizes > 1, initial=members.columns))
    results, (equal, null, out_of_range) = members.call(
        _pcakit.batch_fit, count, scale, on_error == "nan", members.single
    )
    if out_of_range:
        warn_out_of_range(results[0].dtype, f"A variance of {out_of_range} members")
    if equal:
        warn(
            f"In {equal} members all rows are equal, to within rounding: "
            "they have zero variance and rank 0."
        )
    if whiten and null > equal:
        warn(f"{null} members have null components, which whitening maps to zero.")
    return PCABatch(members, results, bool(whiten), labels)
