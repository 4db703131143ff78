"""The truncated singular value decomposition."""

from typing import Any, ClassVar, Self

from . import _pcakit
from ._base.estimator import Transformer
from ._base.parameters import SEED, Rule, Seed, integer, number, one_of
from ._files.fields import Matrix, Vector
from ._runtime.warnings import warn_out_of_range, warn_search_stopped


class TruncatedSVD(Transformer):
    """The leading singular vectors of data that is not centred, as in latent semantic analysis.

    It takes all that `PCA` takes, and is as exact.

    Parameters
    ----------
    n_components : int
        At most the number of columns. With fewer rows than this, there are as many as rows.
    algorithm, n_iter, n_oversamples, power_iteration_normalizer, random_state, tol
        Accepted for scikit-learn's sake; they change nothing.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Orthonormal axes, each with its largest entry positive. Methods read only this.
    singular_values_ : array of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The variance of each score, with divisor n, and its share of the columns' total.

    Examples
    --------
    >>> TruncatedSVD(1).fit([[3, 0], [0, 4], [0, 0]]).singular_values_
    array([4.])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1),
        "algorithm": one_of("arpack", "randomized"),
        "n_iter": integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": one_of("auto", "OR", "QR", "LU", "none"),
        "random_state": SEED,
        "tol": number(0),
    }
    _takes_sparse = True

    components_: Matrix
    singular_values_: Vector
    explained_variance_: Vector
    explained_variance_ratio_: Vector

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
        tol: float = 0.0,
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
        state, converged, in_range = source.call(_pcakit.truncated_svd_fit, self.n_components)
        if not converged:
            warn_search_stopped()
        if not in_range:
            warn_out_of_range(state["components_"].dtype)
        return self._adopt(state, source)

    def transform(self, X: Any) -> Any:
        """``X @ components_.T``; lazy for Dask."""
        return self._map(X, _pcakit.truncated_svd_map, False)

    def inverse_transform(self, X: Any) -> Any:
        """``X @ components_``."""
        return self._restore(X, _pcakit.truncated_svd_map, True)
