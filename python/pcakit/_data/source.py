"""Rows in the form that the core reads, with their labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _pcakit
from . import arrays
from .arrays import Array
from .errors import explained


class Source:
    """Rows that lie in one array. Subclasses hold the other kinds."""

    labels: list[Any] | None = None
    weights: Array | None = None
    #: Whether `map` only describes its result.
    lazy = False
    #: An array of each column's own dtype, where blocks are widened from those.
    column_likes: Sequence[Array] = ()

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

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A function of the core on the rows. Its errors get their labels."""
        try:
            return function(self.core, *arguments)
        except _pcakit.Refusal as refusal:
            raise explained(refusal, self.given) from None

    def map(self, function: Callable[..., Any], model: Any, *arguments: Any) -> Any:
        """The same for a function of a fitted `model`, with a result for each row."""
        try:
            return function(self.core, model, *arguments)
        except _pcakit.Refusal as refusal:
            raise explained(refusal, self.given, model) from None

    def whole(self) -> Any:
        """All rows at once: an array, or compressed rows that SciPy can be trusted with."""
        rows = self.core
        usable = isinstance(rows, np.ndarray) and rows.dtype.char not in "eV"
        return rows if usable else self.call(_pcakit.load)


def core_of(block: Any) -> Any:
    """A dense or sparse block of a larger table, as the core takes it."""
    sparse = arrays.is_sparse(block)
    return arrays.compressed(block) if sparse else arrays.matrix(block, in_place=True)


class Sparse(Source):
    """A SciPy sparse matrix."""

    def __init__(self, given: Any, matrix: Any) -> None:
        super().__init__(given, arrays.compressed(matrix))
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
