"""From what users hold to a `Source` and its labels, and from results to their kind of table."""

from typing import Any

import numpy as np

from . import arrays, frames, labels, stores
from .arrays import is_a
from .source import Source, Sparse

__all__ = ["Source", "given_covariance", "loaded", "source_of"]


def _of_table(given: Any, X: Any, sparse: bool, name: str, chunks: Any = None) -> Source:
    """The source of `X`, which holds the cells of what the user has `given`."""
    if arrays.is_dask(X) or is_a(X, "dask.dataframe", "DataFrame"):
        from .dask import Lazy

        return Lazy(given, X)
    if arrays.is_sparse(X) and (sparse or X is not given):
        return Sparse(given, X)
    if is_a(X, "anndata.abc", "CSCDataset"):
        # Its rows cannot be read apart.
        return Sparse(given, X.to_memory())
    if (names := arrays.labels_of(X)) is not None:
        return frames.frame_source(X, names, name, sparse)
    if chunks is not None or stores.is_store(X):
        return stores.store_of(given, X, chunks)
    return Source(given, arrays.matrix(X, name, in_place=True))


def _of_container(X: Any, sparse: bool, name: str) -> Source:
    if is_a(X, "anndata", "AnnData"):
        if X.isbacked and X.is_view and not is_a(X._adata_ref.X, "anndata.abc", "CSCDataset"):
            return stores.view_of(X)
        if (table := X.X) is None:
            raise ValueError(f"{name} is an AnnData without an X; pass one of its layers.")
        return _of_table(X, table, sparse, name)
    if is_a(X, "xarray", "DataArray") or is_a(X, "xarray", "Variable"):
        variable = getattr(X, "variable", X)
        if variable._in_memory or variable.chunks is not None:
            return _of_table(X, variable.data, sparse, name)
        chunk = variable.encoding.get("preferred_chunks", {}).get(variable.dims[0])
        return _of_table(X, variable, sparse, name, (chunk,))
    return _of_table(X, X, sparse, name)


def source_of(X: Any, sample_weight: Any = None, *, sparse: bool = True, name: str = "X") -> Source:
    """Decides once what `X` is. A SciPy sparse matrix is refused unless it is welcome."""
    if type(X) is np.ndarray:
        source = Source(X, arrays.matrix(X, name, in_place=True))
    else:
        source = _of_container(X, sparse, name)
        source.labels = arrays.labels_of(X)
    if sample_weight is not None:
        labels.check_same_rows(X, sample_weight, "sample_weight")
        source.weigh(sample_weight)
    return source


def loaded(X: Any, name: str = "X", *, in_place: bool = False) -> arrays.Array:
    """A dense table, for a method that needs all rows at once."""
    table = source_of(X, name=name).whole() if arrays.is_dask(X) else X
    return arrays.matrix(table, name, in_place=in_place)


def given_covariance(C: Any, mean: Any, name: str = "C") -> tuple[Source, arrays.Array]:
    """A covariance that a user holds, and its mean in the same order: zero by default."""
    source = Source(C, arrays.matrix(C, name))
    source.labels = arrays.labels_of(C)
    if mean is None:
        return source, np.zeros(source.columns)
    return source, arrays.vector(labels.aligned(mean, source.labels, "mean"), "mean")
