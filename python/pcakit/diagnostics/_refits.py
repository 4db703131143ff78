"""Fits of a model to parts of its training rows."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _pcakit
from .._base.capabilities import Monitored
from .._data import Source, arrays, source_of
from .._data.arrays import Array
from .._pca import PCA

#: The folds' scatter matrices may always hold this many entries in all.
_SCATTER_ENTRIES = 1 << 25
#: A refit of the training rows gives the model's distances to this relative error.
_SAME_DISTANCES = 1e-3
#: A refit gives the model's mean to these relative errors, in float64 and in float32.
_SAME_MEAN = (1e-9, 1e-5)
#: The autocorrelation is measured on this many rows, and not on a larger table on disk.
_PAIRED_ROWS, _LOADED_ENTRIES = 200, 1 << 25
#: Duplicate rows share a fold where there are at most this many distinct rows for each column.
_DISTINCT_PER_COLUMN = 10
#: The search for duplicates is skipped above this many rows for each column.
_SEARCHED_PER_COLUMN = 500
#: Fewer distinct rows than this, if they outnumber the columns, are the patterns of discrete data.
_MOST_PATTERNS = 20
#: A row that makes up more than this fraction of the table will recur among new rows too.
_RECURRING = 0.1
#: Duplicates that make up less than this fraction of the table hardly change a limit.
_HARMLESS = 0.03
_GENERATORS = (np.random.Generator, np.random.RandomState)


class Distances(NamedTuple):
    """The roots of T² and SPE, each of shape (n_samples, 2)."""

    #: Under the model as it is, edits included.
    own: Array
    #: Under a new fit of all rows.
    refitted: Array
    #: Under the fit of the other folds; NaN where that failed.
    held_out: Array


def distances(model: Monitored, source: Source) -> Array:
    """The roots of each row's T² and SPE."""
    found = [
        source.map(lambda rows, fit, which: fit._distance(rows, which), model, which)
        for which in ("t2", "spe")
    ]
    return np.column_stack([np.asarray(values, float) for values in found])


def _fingerprint(model: Any) -> tuple[Any, Any]:
    """The mean and the standard deviations as they were fitted, whatever was edited since."""
    return getattr(model, "_mean", getattr(model, "mean_", ())), getattr(model, "_deviations", ())


class Refits:
    """A model, and the rows that are said to be its training rows."""

    def __init__(self, model: Monitored, source: Source, y: Any = None) -> None:
        self.model, self.source = model, source
        self.targets = [] if (y := model._training_targets(source, y)) is None else [y]
        self.given_weights = model._training_weights(source)
        self.count = len(model._spectrum().null)
        parameters = model._equivalent_pca(source)
        self.pca = None if parameters is None else PCA(**parameters)

    @cached_property
    def weights(self) -> Array:
        if self.given_weights is None:
            return np.broadcast_to(1.0, self.source.shape[0])
        _pcakit.check_weights(self.given_weights, self.source.shape[0])
        return np.asarray(self.given_weights, float)

    @cached_property
    def rows(self) -> Any:
        return self.source.whole()

    @cached_property
    def own(self) -> Array:
        """The roots of each row's T² and SPE under the given model."""
        return distances(self.model, self.source)

    def distinct(self) -> Array | None:
        """The number of each row among the distinct ones, in the order of their first occurrence.

        Duplicates are known by their equal distances. The result is None where a fit lies no
        nearer to a row for having seen its duplicate, as among many distinct rows per column.
        """
        rows, columns = self.source.shape
        if rows > _SEARCHED_PER_COLUMN * columns:
            return None
        _, first, kinds, counts = np.unique(self.own, True, True, True, axis=0)
        if len(first) > _DISTINCT_PER_COLUMN * columns or columns < len(first) < _MOST_PATTERNS:
            return None
        kinds = kinds.reshape(-1)
        originals = np.where(counts[kinds] > _RECURRING * rows, np.arange(rows), first[kinds])
        numbers = np.unique(originals, return_inverse=True)[1]
        return numbers if numbers.max() + 1 < (1 - _HARMLESS) * rows else None

    def fit(self, chosen: Array | None, count: int) -> Any:
        """A fit of the rows that are flagged as `chosen`, or of all."""
        weights = self.given_weights
        with warnings.catch_warnings(action="ignore"):
            if self.pca is not None:
                # Rows of weight zero are absent, and no container has to be copied.
                weights = weights if chosen is None else self.weights * chosen
                return self.pca._refitted(self.source.given, weights, count)
            if chosen is None:
                return self.model._refitted(self.rows, weights, count, *self.targets)
            weights = None if weights is None else weights[chosen]
            targets = (y[chosen] for y in self.targets)
            return self.model._refitted(self.rows[np.flatnonzero(chosen)], weights, count, *targets)

    def _check_training(self, own: Array, refitted: Array, fingerprint: tuple[Any, Any]) -> None:
        """Refuses rows that give neither the model's distances nor its fitted mean."""
        counted, model = self.weights > 0, self.model
        with np.errstate(all="ignore"):
            errors = np.abs(own / refitted - 1)[counted]
        if any(2 * (error < _SAME_DISTANCES).sum() > (error >= 0).sum() for error in errors.T):
            return
        rows = int(counted.sum())
        if (expected := getattr(model, "n_samples_", rows)) != rows:
            problem = f"the {expected} training rows, but X has {rows}"
        elif self.pca is None and isinstance(getattr(model, "random_state", None), _GENERATORS):
            # A fit that drew from a random generator cannot be repeated.
            return
        else:
            problem = "the training rows, but X has other rows: a fit of them gives another model"
            pairs = zip(_fingerprint(model), fingerprint, strict=True)
            ours, theirs = next((pair for pair in pairs if np.any(pair[0])), ((), ()))
            count = min(len(ours), len(theirs))
            ours, theirs = np.nan_to_num(np.array([ours[:count], theirs[:count]], float))
            single = getattr(model, "_single", False) or self._single
            if count and np.abs(ours - theirs).max() <= _SAME_MEAN[single] * np.abs(ours).max():
                return
        raise ValueError(
            f"These limits need {problem}. For other rows that are known to be normal, use "
            "method='empirical'."
        )

    @property
    def _single(self) -> bool:
        return getattr(self.source.given, "dtype", None) == np.float32

    def in_sample(self) -> tuple[Array, Array]:
        """The distances under the model, and under a new fit of all rows."""
        own, fresh = self.own, self.fit(None, self.count)
        refitted = distances(fresh, self.source)
        self._check_training(own, refitted, _fingerprint(fresh))
        return own, refitted

    def _by_merged_moments(self, folds: Array) -> Distances | None:
        (rows, columns), source = self.source.shape, self.source
        room = (
            _SCATTER_ENTRIES
            if arrays.is_sparse(source.given)
            else max(_SCATTER_ENTRIES, rows * columns)
        )
        if self.pca is None or rows < columns or (folds[-1] + 1) * columns**2 > room:
            return None
        own, options = self.own, self.pca._options(source)
        found = source.call(_pcakit.pca_held_out, self.given_weights, options, folds, self.count)
        if found is None:
            return None
        self._check_training(own, found[0][:, 2:], found[1:])
        return Distances(own, found[0][:, 2:], found[0][:, :2])

    def autocorrelations(self, lag: int = 1) -> Array:
        """The correlation of rows `lag` apart, within the components and outside them.

        Midpoints of such rows have ``(1 + correlation) / 2`` of the rows' mean statistic.
        A result is 0 unless it is more than chance.
        """
        (rows, columns), marker = self.source.shape, getattr(self.model, "missing_values", np.nan)
        if rows * columns > _LOADED_ENTRIES and self.source.core is self.source:
            return np.zeros(2)
        table = self.rows[-_PAIRED_ROWS - 1 :].astype(float)
        if not np.isnan(marker):
            table = table.toarray() if arrays.is_sparse(table) else table
            table[table == self.rows.dtype.type(marker)] = np.nan
        unnamed = (source_of(part) for part in (table, table[lag:] / 2 + table[:-lag] / 2))
        whole, middles = (distances(self.model, part) for part in unnamed)
        with np.errstate(all="ignore"):
            unit = whole.max(axis=0)
            ratios = np.square(middles / unit).mean(axis=0) / np.square(whole / unit).mean(axis=0)
        directions = np.maximum([self.count, columns - self.count], 1)
        correlations = 2 * ratios - 1
        return np.where(correlations > 3 / np.sqrt(len(middles) * directions), correlations, 0)

    def cross_validated(self, folds: Array, margin: int, distinct: Array | None) -> Distances:
        """Each row's distances. A fold's fit also leaves out a `margin` of rows on each side.

        With `distinct` numbers for the rows, `folds` and `margin` refer to the distinct rows.
        """
        places = slice(None) if distinct is None else distinct
        contiguous = not margin and (np.diff(folds[places]) >= 0).all()
        if contiguous and (found := self._by_merged_moments(folds[places])) is not None:
            return found
        own, refitted = self.in_sample()
        held_out, lost = np.full(own.shape, np.nan), 0.0
        for fold in range(folds[-1] + 1):
            first, last = np.flatnonzero(folds == fold)[[0, -1]]
            training = np.ones(len(folds), bool)
            training[max(first - margin, 0) : last + margin + 1] = False
            held, training = folds[places] == fold, training[places]
            # A PCA takes null components where rows are lacking, and other models need some noise.
            most = self.count if self.pca is not None else max(training.sum() - 2, 1)
            try:
                fit = self.fit(training, min(self.count, most))
            except ValueError as error:
                # A fold can hold all observed entries of a column.
                lost += self.weights[held].sum()
                if 2 * lost > self.weights.sum():
                    raise ValueError(
                        "Limits for new rows come from fits that each leave out a block of rows, "
                        f"and most of those failed. The last one said: {error}"
                    ) from None
                continue
            if self.pca is None:
                held_out[held] = distances(fit, source_of(self.rows[np.flatnonzero(held)]))
            else:
                held_out[held] = distances(fit, self.source)[held]
        return Distances(own, refitted, held_out)
