"""From what users hold to a `Source` and its labels, and from results to their kind of table."""

from typing import Any

import numpy as np

from . import arrays, labels
from .source import Source, Sparse

__all__ = ["Source", "source_of"]


def source_of(X: Any, sample_weight: Any = None, *, sparse: bool = True, name: str = "X") -> Source:
    """Decides once what `X` is. A sparse matrix is refused unless it is welcome."""
    if type(X) is np.ndarray:
        source = Source(X, arrays.matrix(X, name))
    elif arrays.is_dask(X):
        from .dask import Lazy

        source = Lazy(X)
    else:
        source = Sparse(X) if sparse and arrays.is_sparse(X) else Source(X, arrays.matrix(X, name))
        source.labels = arrays.labels_of(X)
    if sample_weight is not None:
        labels.check_same_rows(X, sample_weight, "sample_weight")
        source.weigh(sample_weight)
    return source
