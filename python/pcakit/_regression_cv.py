"""Regressions that choose their number of components by cross-validation."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np

from . import _pcakit
from ._base.paired import Regression
from ._base.parameters import BOOL, Integer, Rule, integer, one_of
from ._data import Source, arrays, labels
from ._data.arrays import Array

_SPLITTER = Rule(
    "a scikit-learn splitter or an iterable of splits",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)),
)


def _whole_groups(cv: Any, groups: Array) -> Array:
    """Each row's fold, where consecutive groups share one in the order of their first rows."""
    try:
        _, firsts, of_row = np.unique(groups, return_index=True, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"groups holds a missing label, or labels of two kinds: {error}."
        ) from None
    places, count = firsts.argsort().argsort()[of_row], len(firsts)
    if cv == "loo":
        return np.asarray(places)
    if cv > count:
        raise ValueError(f"cv={cv} folds cannot be made of {count} groups.")
    return np.asarray(np.repeat(np.arange(cv), count // cv + (np.arange(cv) < count % cv))[places])


def _of_splits(splits: Any, rows: int) -> Any:
    """Each row's fold if the splits hold out each row once and train on all others, and else the
    positions of each side of each split."""
    every, folds, count = np.arange(rows), np.full(rows, -1), 0
    others: list[Array] = []
    for split in splits:
        try:
            train, test = (every[np.asarray(side, None if len(side) else int)] for side in split)
        except IndexError as error:
            raise ValueError(f"A split of cv does not suit the {rows} rows: {error}.") from None
        once = (np.bincount(np.r_[train, test], minlength=rows) == 1).all()
        if once and len(test) and (folds[test] < 0).all():
            folds[test], count = count, count + 1
        else:
            others += [train, test]
    if not others and folds.min(initial=0) >= 0:
        return folds
    sides = [every[(folds == fold) == held] for fold in range(count) for held in (False, True)]
    return tuple(side[None] for side in (*sides, *others))


def _folds(cv: Any, X: Source, y: Any, groups: Any) -> Any:
    """`cv` as the core takes it."""
    rows = X.shape[0]
    if groups is not None:
        labels.check_same_rows(X.given, groups, "groups")
        groups = arrays.as_array(groups, "groups")
        if groups.shape != (rows,):
            raise ValueError(f"groups must have the shape ({rows},), but has {groups.shape}.")
    if isinstance(cv, str | int | np.integer):
        return cv if groups is None else _whole_groups(cv, groups)
    if hasattr(cv, "split"):
        # Splitters count the rows of `X`, and a stratified one reads a vector `y`.
        near = isinstance(X.given, np.ndarray) or (arrays.is_frame(X.given) and X.core is not X)
        table = X.given if near else np.empty((rows, 0))
        cv = cv.split(table, None if y is None else arrays.as_array(y, "y"), groups)
    return _of_splits(cv, rows)


class _RegressionCV(Regression):
    _state_core = _pcakit.TWO_TABLES_CV
    _rules: ClassVar[dict[str, Rule]] = {
        "max_components": integer(1),
        "cv": integer(2) | one_of("loo") | _SPLITTER,
        "scale": BOOL,
    }
    _principal: ClassVar[bool]

    max_components: Integer
    cv: Any
    scale: bool
    cv_rmse_: Array

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Measure the held-out error of every count, and refit all rows with the best.

        `groups` labels each row, and goes to a splitter. Where `cv` is a number or "loo", it makes
        the folds hold whole groups.
        """
        tables = self._tables(X, y)
        folds = _folds(self.cv, tables[0], y if tables[2] else None, groups)
        return self._fit_pair(_pcakit.fit_regression_cv, tables, self._options(folds))

    def _options(self, folds: Any) -> dict[str, Any]:
        shared = {"scale": self.scale, "principal": self._principal}
        return shared | {"most": self.max_components, "folds": folds}

    def _refitted(self, rows: Any, weights: Array | None, count: int, *targets: Array) -> Self:
        fresh = type(self)(scale=self.scale)
        options = {"count": count, "scale": self.scale, "principal": self._principal}
        return fresh._fit_pair(_pcakit.fit_pls, fresh._tables(rows, *targets), options)

    def _columns(self) -> dict[str, Array]:
        return super()._columns() | {"cv_rmse": self.cv_rmse_[1 : self._n_features_out + 1]}


class PLSRegressionCV(_RegressionCV):
    """`PLSRegression` with the number of components that has the least cross-validated error.

    One pass over tall tables gives all folds and all counts. Each fold is centred and scaled on its
    own training rows. `fit_transform` gives the scores of `X` alone, so it suits a `Pipeline`.

    Parameters
    ----------
    max_components : int
        The most components to try. No more are tried than `X` has columns, or than the smallest
        training set has rows less one.
    cv : int, "loo", a scikit-learn splitter, or an iterable of (train, test) positions
        A number makes that many folds of consecutive rows. "loo" leaves out one row at a time.
    scale : bool
        Whether to divide each column of `X` and `y` by its standard deviation.

    Attributes
    ----------
    cv_rmse_ : array
        Entry i is the root mean squared held-out error with i components, in the units of `y`,
        pooled over rows and targets. Entry 0 is that of predicting the mean.
    n_components_ : int
        The count with the least error, which is 0 where `X` predicts nothing. The other attributes
        are those of a `PLSRegression` of all rows with that many components.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 3))
    >>> PLSRegressionCV(cv=4).fit(X, X @ [1, 2, 3]).n_components_
    3
    """

    _principal = False

    def __init__(self, max_components: Integer = 10, *, cv: Any = 5, scale: bool = True) -> None:
        self.max_components = max_components
        self.cv = cv
        self.scale = scale


class PCRegressionCV(_RegressionCV):
    """Principal component regression, with the count that has the least cross-validated error.

    The parameters and attributes are those of `PLSRegressionCV`. The weights, rotations and
    loadings of `X` are all its principal axes, which do not depend on `y`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 3))
    >>> PCRegressionCV(cv="loo").fit(X, X @ [1, 2, 3]).coef_.round(9)
    array([[1., 2., 3.]])
    """

    _principal = True
    _prefix = "PC"

    def __init__(self, max_components: Integer = 10, *, cv: Any = 5, scale: bool = True) -> None:
        self.max_components = max_components
        self.cv = cv
        self.scale = scale
