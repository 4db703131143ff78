"""The truncated singular value decomposition."""

from typing import Any, ClassVar, Literal, Self, TypeAlias

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import SEED, Integer, Real, Rule, Seed, integer, literal, number
from ._data.arrays import Array
from ._runtime.warnings import warn_out_of_range, warn_search_stopped

Algorithm: TypeAlias = Literal["arpack", "randomized"]
Normalizer: TypeAlias = Literal["auto", "OR", "QR", "LU", "none"]


class TruncatedSVD(Transformer):
    """The leading singular vectors of data that is not centred, as in latent semantic analysis.

    `TruncatedSVD` takes every kind of input that `PCA` takes, and is as exact.

    Parameters
    ----------
    n_components : int
        The number of components, at most the number of columns. A table with fewer rows gets one
        component for each row.
    algorithm, n_iter, n_oversamples, power_iteration_normalizer, random_state, tol
        Accepted for compatibility with scikit-learn. These parameters change nothing.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The right singular vectors, each with its largest entry positive. Methods read only this.
    singular_values_ : array of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The variance of each score, with divisor n, and its ratio to the total variance.

    Examples
    --------
    >>> TruncatedSVD(1).fit([[3, 0], [0, 4], [0, 0]]).singular_values_
    array([4.])
    """

    _core = _pcakit.TRUNCATED_SVD
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1),
        "algorithm": literal(Algorithm),
        "n_iter": integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": literal(Normalizer),
        "random_state": SEED,
        "tol": number(0),
    }

    components_: Array
    singular_values_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array

    def __init__(
        self,
        n_components: Integer = 2,
        *,
        algorithm: Algorithm = "randomized",
        n_iter: Integer = 5,
        n_oversamples: Integer = 10,
        power_iteration_normalizer: Normalizer = "auto",
        random_state: Seed = None,
        tol: Real = 0.0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the leading right singular vectors of `X`."""
        source = self._training(X)
        options: _pcakit.TruncatedSvdOptions = {"count": self.n_components}
        state, notes = self._solve(_pcakit.TRUNCATED_SVD, source, options)
        if not notes["converged"]:
            warn_search_stopped()
        if not notes["in_range"]:
            warn_out_of_range(state["components_"].dtype)
        return self._adopt(state, source)

    def transform(self, X: Any) -> Array:
        """The scores of the rows of `X`, ``X @ components_.T``; lazy for Dask."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct rows from their scores, as ``X @ components_``."""
        return self._rows(X)
