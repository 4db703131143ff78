"""Classical multidimensional scaling."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from . import _pcakit
from ._base.capabilities import Embedded
from ._base.estimator import Transformer
from ._base.parameters import CALLABLE, NONE, Integer, Rule, instance, integer
from ._base.summary import Spectrum, Summary
from ._data import Source, arrays, labels, source_of
from ._data.arrays import Array
from ._files.fields import Table
from ._gaussian import Gaussian
from ._runtime.warnings import warn, warn_out_of_range, warn_search_stopped


class ClassicalMDS(Transformer, Embedded):
    """Classical multidimensional scaling, or principal coordinates analysis (PCoA).

    It has scikit-learn's arguments, computes only the leading eigenpairs, and places new rows.

    Parameters
    ----------
    n_components : int
        The number of dimensions. A dimension without a positive eigenvalue has coordinates of 0.
    metric : str or callable
        A metric of `sklearn.metrics.pairwise_distances`. With "precomputed", `X` holds each row's
        distances to the training rows. "euclidean" forms no matrix of distances.
    metric_params : dict or None
        Further arguments of the metric.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
        The coordinates of the training rows. Each dimension has its largest one positive.
    eigenvalues_ : array of shape (n_components,)
    explained_variance_ratio_ : array of shape (n_components,)
        Each eigenvalue over the trace, which includes any negative eigenvalues.
    dissimilarity_matrix_ : array of shape (n_samples, n_samples)
        The distances among the training rows. They are computed when they are first read. A model
        file of the Euclidean metric holds no training row, so read them before `save` to keep them.
    X_fit_ : array
        The training rows, which `transform` needs unless the metric is Euclidean or "precomputed".
    components_, mean_ : array
        The principal axes and the mean, if the metric is Euclidean. `transform` then reads these,
        and otherwise `embedding_` and `eigenvalues_`.

    Examples
    --------
    >>> ClassicalMDS(1, metric="precomputed").fit_transform([[0, 1, 5], [1, 0, 4], [5, 4, 0]])
    array([[-2.],
           [-1.],
           [ 3.]])
    """

    _core = _pcakit.CLASSICAL_MDS
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1),
        "metric": instance(str) | CALLABLE,
        "metric_params": instance(dict) | NONE,
    }
    _optional = frozenset({"X_fit_", "dissimilarity_matrix_"})
    _prefix = "Dim"

    embedding_: Array
    eigenvalues_: Array
    explained_variance_ratio_: Array
    components_: Array
    mean_: Array
    X_fit_: Table
    dissimilarity_matrix_: Table
    _roots: Array
    _reaches: Array | None

    def __init__(
        self,
        n_components: Integer = 2,
        *,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.metric_params = metric_params

    if not TYPE_CHECKING:

        @cached_property
        def dissimilarity_matrix_(self):
            self._check_fitted()
            if (rows := vars(self).get("X_fit_", vars(self).get("_points"))) is None:
                raise AttributeError(
                    "This model's file held no training rows, so it has no dissimilarity_matrix_."
                )
            return self._between(None, rows)

    def __dir__(self) -> list[str]:
        """Listing the attributes must not compute the distances."""
        sources = ("X_fit_", "_points", "dissimilarity_matrix_")
        known = any(vars(self).get(name) is not None for name in sources)
        return [name for name in object.__dir__(self) if known or name != "dissimilarity_matrix_"]

    def _between(self, rows: Any, basis: Any) -> Array:
        """The distances of `rows` to the training rows, or of those to each other."""
        options, dense = dict(self.metric_params or {}), not arrays.is_sparse(basis)
        if rows is not None and rows.shape[0] == 0:
            return np.empty((0, basis.shape[0]), arrays.result_type([rows.dtype]))
        # These two metrics take their scales from the training rows alone.
        if self.metric == "seuclidean" and dense and "V" not in options:
            options["V"] = np.var(basis, axis=0, ddof=1, dtype=float)
        if self.metric == "mahalanobis" and dense and "VI" not in options:
            options["VI"] = Gaussian().fit(basis.astype(float)).precision_
        sides = [basis] if rows is None else [rows, basis]
        dtype = arrays.result_type([sides[0].dtype])
        # scikit-learn's metrics need 32-bit indices, which a matrix gets when it is made anew.
        sides = [
            sparse.csr_matrix((s.data, s.indices, s.indptr), s.shape) if sparse.issparse(s) else s
            for s in sides
        ]
        if self.metric in ("euclidean", "l2") and dense:
            # Distances from dot products lose their digits far from the origin.
            sides = [side - basis.mean(axis=0) for side in sides]
        found: Array = pairwise_distances(*sides, metric=self.metric, **options)
        if not np.isfinite(found.sum(dtype=float)):
            i, j = np.argwhere(~np.isfinite(found))[0]
            raise ValueError(
                f"The metric {self.metric!r} gives {found[i, j]} between row {i} and training row "
                f"{j}. Many metrics are undefined for an empty or a constant row."
            )
        return found.astype(dtype, copy=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows of `X`, which for "precomputed" is their matrix of distances."""
        given = source = self._training(X)
        euclidean = self.metric in ("euclidean", "l2") and not self.metric_params
        if self.metric != "precomputed" or given.shape[0] != given.columns:
            given.call(_pcakit.check_entries)
        if self.metric == "precomputed":
            source = Source(X, labels.square(X, "X"))
            kept = {"dissimilarity_matrix_": source.core, "_points": None}
        elif euclidean:
            # `_points` is no declared field, so `save` leaves it out.
            kept = {"_points": given.whole().copy()}
        else:
            kept = {"X_fit_": given.whole().copy(), "_points": None}
            source = source_of(self._between(None, kept["X_fit_"]))
        options: _pcakit.MdsOptions = {"count": self.n_components, "precomputed": not euclidean}
        state, notes = self._solve(_pcakit.CLASSICAL_MDS, source, options)
        if not notes["converged"]:
            warn_search_stopped()
        if not notes["in_range"]:
            warn_out_of_range(state["eigenvalues_"].dtype, "An eigenvalue")
        if not state["_roots"].all():
            warn(
                f"Only {np.count_nonzero(state['_roots'])} of the {len(state['_roots'])} "
                "dimensions have a positive eigenvalue. The others have coordinates of 0."
            )
        return self._adopt(state | kept | {"n_features_in_": given.columns}, given)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, and return the coordinates of the same rows."""
        embedding, rows = self.fit(X).embedding_, arrays.row_labels_of(X)
        if self.metric == "precomputed" and rows is not None:
            # The fit took the rows in the order of the columns.
            order = labels.permutation(rows.tolist(), self._feature_labels())
            return embedding[np.argsort(order or np.arange(len(rows)))]
        return embedding.copy()

    def _measured(self, source: Source) -> Source:
        """The rows as the core takes them: points for the Euclidean metric, and else distances."""
        if self._reaches is None or not hasattr(self, "X_fit_"):
            return source
        return source_of(self._between(source.whole(), self.X_fit_))

    def transform(self, X: Any) -> Array:
        """The coordinates of new rows. For "precomputed", pass their distances to the training
        rows."""
        self._check_fitted()
        if self._reaches is None:
            return self._scores(X)
        source = source_of(X)
        source.call(_pcakit.check_entries)
        scores: Array = self._measured(self._check_columns(source)).map(_pcakit.transform, self)
        return scores

    def summary(self) -> Summary:
        """A table of each dimension's standard deviation and explained variance ratio."""
        spectrum, (rows, count) = self._spectrum(), self.embedding_.shape
        axes = np.asarray(getattr(self, "components_", np.empty((count, 0))))
        title = f"ClassicalMDS of {rows:,} rows: {count} dimensions"
        return Summary(title, self._feature_labels(), axes, spectrum, self._prefix)

    def _plain_scores(self, source: Source) -> Array:
        return super()._plain_scores(self._measured(source))

    def _score_lengths_for(self, deviations: Array) -> Array:
        lengths: Array = deviations * np.sqrt(len(self.embedding_) - 1)
        return lengths

    def _spectrum(self) -> Spectrum:
        self._check_fitted()
        lengths = np.hypot.reduce(self.embedding_, axis=0, dtype=float)
        deviations = lengths / np.sqrt(len(self.embedding_) - 1)
        return Spectrum(deviations, self.explained_variance_ratio_, (deviations == 0).tolist())

    def _coordinates(self, source: Source) -> tuple[Array, Array]:
        source = self._measured(source)
        scores, rows = super()._plain_scores(source), arrays.matrix(source.whole())
        unit = float(self._spectrum().deviations.max()) or 1.0
        if self._reaches is None:
            squares = np.square((rows - self.mean_) / unit, dtype=float).sum(axis=1)
        else:
            squares = np.square(rows / unit, dtype=float).mean(axis=1)
            squares -= np.square(self._reaches / unit).mean() / 2
        outside = squares - np.square(scores / unit, dtype=float).sum(axis=1)
        return scores, unit * np.sqrt(np.maximum(outside, 0))

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
