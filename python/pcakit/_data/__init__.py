"""From what users hold to a `Source` and its labels, and from results to their kind of table.

`adapters` unwraps a container into one of a few forms. `arrays` loads a form into memory, and
`source_of` hands it to the core where it lies.
"""

from typing import Any

import numpy as np

from . import arrays, forms, integers, labels, numeric
from .integers import CHECKED, ROUNDED, STRICT, RoundingError, Rule
from .numeric import Array
from .source import Columns, OnDisk, Source, Sparse

__all__ = ["Source", "centred_source", "given_covariance", "loaded", "source_of"]


def _of_frame(X: Any, frame: forms.ColumnBuffers, name: str, rule: Rule) -> Source:
    columns, (rows, count) = frame.real(name, rule), frame.shape
    # A marker of missing values is compared in each column's dtype, so no narrow float is widened.
    codes = {parts[0].dtype.char for parts in columns}
    if rows == 0 or (
        rows * count < forms.SMALL_FRAME and (codes == {"f"} or codes.isdisjoint("efV"))
    ):
        return Source(X, frame.table(columns))
    return Columns(X, frame, columns)


def _of_container(X: Any, name: str, rule: Rule) -> Source:
    form = arrays.table_form(X, name)
    if isinstance(form, np.ndarray):
        return Source(X, arrays.matrix(form, name, in_place=True, rule=rule))
    if isinstance(form, forms.ColumnBuffers):
        return _of_frame(X, form, name, rule)
    if isinstance(form, forms.OnDiskArray):
        return OnDisk(X, form, name, rule)
    if numeric.is_sparse(form):
        return Sparse(X, form)
    from .distributed import Distributed

    return Distributed(X, form, rule)


def source_of(
    X: Any, sample_weight: Any = None, *, sparse: bool = True, name: str = "X", rule: Rule = CHECKED
) -> Source:
    """Decide once what `X` is. Without `sparse`, a SciPy sparse matrix is refused."""
    if type(X) is np.ndarray:
        source = Source(X, arrays.matrix(X, name, in_place=True, rule=rule))
    elif not sparse and numeric.is_sparse(X):
        raise TypeError(f"{name} is sparse, and dense data is required here; use .toarray().")
    else:
        source = _of_container(X, name, rule)
        source.labels = arrays.labels_of(X)
    if sample_weight is not None:
        labels.check_same_rows(X, sample_weight, "sample_weight")
        source.weigh(sample_weight)
    return source


def _some_rows(X: Any, name: str) -> Array:
    """Rows that show how large the values of each column are."""
    form = arrays.table_form(X, name)
    if isinstance(form, forms.OnDiskArray):
        form = form.rows(0, min(form.shape[0], integers.SAMPLE_ROWS), name)
    elif hasattr(form, "partitions"):
        form = form.partitions[0]
    elif isinstance(form, np.ndarray):
        form = integers.sample_of(form)
    return integers.sample_of(arrays.from_form(form, name, rule=ROUNDED))


def centred_source(
    X: Any, sample_weight: Any = None, *, mean: Any = None, name: str = "X"
) -> Source:
    """`source_of` for a method that centres the columns, and so can read 64-bit integers exactly.

    Where float64 would round them, the source subtracts an origin: a fitted model's `mean`, or else
    typical values. `Source.map` allows for the origin. A fit must go through `Source.restored`.
    """

    def shifted() -> Source:
        origin = integers.origin_near(_some_rows(X, name) if mean is None else [mean])
        source = source_of(X, sample_weight, name=name, rule=Rule(origin=origin))
        source.origin = origin
        return source

    try:
        source = source_of(X, sample_weight, name=name)
    except RoundingError:
        return shifted()
    if source.core is source:
        source.shifted = shifted
    return source


def loaded(X: Any, name: str = "X", *, in_place: bool = False) -> Array:
    """A dense table, for a method that needs all rows at once and may fit some of them apart."""
    if arrays.is_dask(X):
        # The core refuses a table that cannot fit before it computes any block.
        X = source_of(X, name=name, rule=STRICT).whole()
    return arrays.matrix(X, name, in_place=in_place, rule=STRICT)


def given_covariance(C: Any, mean: Any, name: str = "C") -> tuple[Source, Array]:
    """A covariance that a user holds, and its mean in the same order: zero by default."""
    source = Source(C, labels.square(C, name))
    source.labels = arrays.labels_of(C)
    if mean is None:
        return source, np.zeros(source.columns)
    return source, arrays.vector(labels.aligned(mean, source.labels, "mean"), "mean")
