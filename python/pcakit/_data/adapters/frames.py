"""What the adapters of data frame libraries share. narwhals reads labels and builds results."""

from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw

from .. import forms
from ..numeric import Array, joined
from . import Adapter


class FrameAdapter(Adapter):
    """A subclass reads its library's buffers."""

    #: The library's top-level module.
    library: Any

    def is_frame(self, X: Any) -> bool:
        return nw.dependencies.is_into_dataframe(X)

    def column_labels(self, X: Any) -> list[Any] | None:
        return nw.from_native(X).columns if self.is_frame(X) else None

    def columns(self, X: Any) -> Iterable[Any]:
        """The columns of a frame, as the library's own objects."""
        raise NotImplementedError

    def buffers(self, column: Any, what: str) -> list[Array]:
        """The arrays that a column lies in, with its nulls as NaN or masked. A column of vectors
        gives one table."""
        raise NotImplementedError

    def unwrap(self, X: Any, name: str) -> Any:
        if (labels := self.column_labels(X)) is None:
            return joined(self.buffers(X, name))
        pairs = zip(labels, self.columns(X), strict=True)
        buffers = [self.buffers(column, forms.column_name(label, name)) for label, column in pairs]
        return forms.ColumnBuffers(labels, buffers, len(X))

    def like(self, X: Any, values: Array, name: str | None) -> Any:
        if not self.is_frame(X):
            return values
        frame = nw.from_native(X)
        if values.ndim == 1:
            return nw.new_series(name or "", values, backend=frame.implementation).to_native()
        return nw.from_numpy(values, frame.columns, backend=frame.implementation).to_native()

    def table(self, X: Any, values: Array, rows: Any, columns: list[str], key: str) -> Any:
        named = ({} if rows is None else {key: list(rows)}) | dict(
            zip(columns, values.T, strict=True)
        )
        backend: Any = nw.Implementation.from_native_namespace(self.library)
        return nw.from_dict(named, backend=backend).to_native()
