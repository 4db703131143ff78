"""Rows in the form that the core reads, with their labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _pcakit
from . import arrays, integers, numeric
from .errors import explained
from .forms import ColumnBuffers, OnDiskArray
from .integers import CHECKED, RoundingError, Rule
from .numeric import Array


class Source:
    """Rows that lie in one array. Subclasses hold the other kinds."""

    labels: list[Any] | None = None
    weights: Array | None = None
    #: Whether `map` only describes its result.
    lazy = False
    #: An array of each column's own dtype, where blocks are widened from those.
    column_likes: Sequence[Array] = ()
    #: The whole numbers that were subtracted from the columns to keep 64-bit integers exact.
    origin: Array | None = None
    #: Gives the same rows less an origin, if the caller can allow for one.
    shifted: Callable[[], "Source"] | None = None

    def __init__(self, given: Any, core: Any) -> None:
        #: What the user passed, and what the core takes.
        self.given, self.core = given, core

    @property
    def shape(self) -> tuple[int, int]:
        return self.core.shape  # type: ignore[no-any-return]

    @property
    def columns(self) -> int:
        return self.shape[1]

    def weigh(self, sample_weight: Any) -> None:
        rows = self.shape[0]
        weights = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
        self.weights = arrays.vector(weights, "sample_weight", rows)

    def call(self, function: Callable[..., Any], *arguments: Any, where: str = "") -> Any:
        """Call a function of the core on the rows. Errors get labels, and start with `where`."""
        try:
            return function(self.core, *arguments)
        except _pcakit.Refusal as refusal:
            raise explained(refusal, self.given, where=where) from None
        except RoundingError:
            # Integers on disk or on Dask are first seen during a pass.
            if self.shifted is None:
                raise
        again = self.shifted()
        self.core, self.origin, self.shifted = again.core, again.origin, None
        return self.call(function, *arguments, where=where)

    def map(self, function: Callable[..., Any], model: Any, *arguments: Any) -> Any:
        """Call a function of the rows and a fitted `model`, which gives a result for each row."""
        try:
            return function(self.core, self.moved(model), *arguments)
        except _pcakit.Refusal as refusal:
            raise explained(refusal, self.given, model) from None
        except RoundingError:
            if self.shifted is None:
                raise
        return self.shifted().map(function, model, *arguments)

    def moved(self, model: Any) -> Any:
        """`model`, with its mean measured from the origin of these rows."""
        return model if self.origin is None else integers.moved_model(model, self.origin)

    def restored(self, state: dict[str, Any]) -> dict[str, Any]:
        """The fields of a fit of these rows, with the origin added back to its mean."""
        return state if self.origin is None else state | integers.moved_mean(state, self.origin)

    def whole(self) -> Any:
        """All rows at once: an array, or compressed rows that SciPy can be trusted with."""
        rows = self.core
        usable = isinstance(rows, np.ndarray) and rows.dtype.char not in "eV"
        return rows if usable else self.call(_pcakit.load)


def core_of(block: Any, rule: Rule = CHECKED) -> Any:
    """A dense or sparse block of a larger table, as the core takes it."""
    if numeric.is_sparse(block):
        return numeric.compressed(block)
    return arrays.matrix(block, in_place=True, rule=rule)


class Sparse(Source):
    """A SciPy sparse matrix."""

    def __init__(self, given: Any, matrix: Any) -> None:
        super().__init__(given, numeric.compressed(matrix))
        self._matrix = matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.core[0]  # type: ignore[no-any-return]

    def whole(self) -> Any:
        from scipy import sparse

        self.call(_pcakit.check_entries)
        rows = sparse.csr_array(self._matrix, copy=True)
        rows.sum_duplicates()
        return rows


class Columns(Source):
    """A data frame, which the core takes as a list of buffers for each column."""

    def __init__(self, given: Any, frame: ColumnBuffers, columns: list[list[Array]]) -> None:
        super().__init__(given, columns)
        self._shape = frame.shape

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape


class OnDisk(Source):
    """An on-disk array. The core asks for block after block, from the top, at each pass."""

    def __init__(self, given: Any, array: OnDiskArray, name: str, rule: Rule) -> None:
        super().__init__(given, self)
        self._array, self._name, self._rule = array, name, rule
        self.edges = np.unique(np.r_[array.starts, array.shape[0]])
        self.like = numeric.real(np.empty(0, array.dtype), name, in_place=True)
        self.column_likes = array.column_likes
        self.stored = array.shape[0] * array.shape[1] if array.stored is None else array.stored

    @property
    def shape(self) -> tuple[int, int]:
        return self._array.shape[0], self._array.shape[1]

    def rows(self, start: int, end: int) -> Any:
        rows = self._array.rows(start, end, self._name)
        # A file's packed integers may be read as float32.
        if rows.dtype == np.float32 != numeric.result_type([self.like.dtype]):
            rows = rows.astype(float)
        if numeric.is_sparse(rows):
            return rows
        return arrays.matrix(rows, self._name, in_place=True, rule=self._rule)

    def block(self, index: int) -> Any:
        rows = self.rows(*self.edges[index : index + 2].tolist() if self.shape[0] else (0, 0))
        return numeric.compressed(rows) if numeric.is_sparse(rows) else rows
