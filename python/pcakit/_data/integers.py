"""64-bit integers past 2**53, which float64 would round: they are read exactly, or refused.

A method that centres its columns reads them exactly by subtracting a whole number from each column
first. Every other method refuses them, unless their spread dwarfs the rounding.
"""

import copy
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LIMIT = 2**53
#: Rounding breaks the promised accuracy where a column's spread is under this part of its size.
_CLOSE = 1e-5
#: The rows that are looked at to judge a column.
SAMPLE_ROWS = 64


class RoundingError(ValueError):
    """Converting integers to float64 would lose the differences between them."""


def is_wide(dtype: np.dtype[Any]) -> bool:
    """Whether an array of this dtype can hold an integer that float64 cannot."""
    return dtype.kind == "O" or (dtype.kind in "iu" and dtype.itemsize == 8)


def _two_terms(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two float64 arrays whose sum is `values` exactly."""
    if values.dtype.kind != "O":
        low = values & values.dtype.type(0xFFFFFFFF)
        return (values - low).astype(float), low.astype(float)
    high, low = values.astype(float), np.zeros(values.shape)
    large = np.abs(high) >= _LIMIT
    low[large] = [
        int(value) - int(rounded) if isinstance(value, int | np.integer) else 0
        for value, rounded in zip(values[large], high[large], strict=True)
    ]
    return high, low


def sample_of(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: max(len(values) // SAMPLE_ROWS, 1)]


def _close(whole: NDArray[Any]) -> NDArray[Any]:
    """For each column, whether its values past 2**53 lie close together. Their quartiles pass over
    the odd marker of a missing value."""
    large = np.abs(whole) >= _LIMIT
    ordered, last = np.sort(np.where(large, whole, np.inf), axis=0), large.sum(axis=0) - 1
    first, third = (
        np.take_along_axis(ordered, at[None], 0)[0] for at in (last // 4, last - last // 4)
    )
    close: NDArray[Any] = third - first < _CLOSE * np.abs(third)
    return close


class Rule(NamedTuple):
    """How to read 64-bit integers."""

    #: Which of the integers that float64 rounds are refused: "close" ones, "all" or "none".
    refused: Literal["close", "all", "none"] = "close"
    #: The whole number to subtract from each column first.
    origin: Any = None

    def for_column(self, column: int) -> "Rule":
        if self.origin is None or column >= len(self.origin):
            return Rule(self.refused)
        return self._replace(origin=self.origin[column] or None)

    def _would_lose(self, values: NDArray[Any]) -> bool:
        values = np.atleast_1d(values)
        sample = values if self.refused == "all" else sample_of(values)
        if (
            values.dtype.kind != "O"
            and -_LIMIT <= sample.min(initial=0) <= sample.max(initial=0) <= _LIMIT
        ):
            return False
        high, low = _two_terms(sample[:, None] if sample.ndim == 1 else sample)
        high = high if self.origin is None else high - self.origin
        with np.errstate(invalid="ignore"):
            whole = high + low
            rounded = ((low != 0) & (whole - high != low)).any(axis=0)
            if self.refused == "close" and rounded.any():
                rounded &= _close(whole)
        return bool(rounded.any())

    def apply(self, values: NDArray[Any], what: str) -> NDArray[Any]:
        """Real `values` less the origin, or as they are if there is none."""
        if self.origin is not None and np.shape(self.origin) not in ((), values.shape[-1:]):
            raise ValueError(f"{what} has {values.shape[-1]} features, not {len(self.origin)}.")
        wide = is_wide(values.dtype)
        if wide and self.refused != "none" and self._would_lose(values):
            raise RoundingError(
                f"{what} holds integers past 2**53, whose differences float64 would round away. "
                "Subtract an offset first, such as each column's minimum, or accept the rounding "
                "with .astype(float)."
            )
        if self.origin is None:
            return values
        high, low = _two_terms(values) if wide else (values.astype(float), 0.0)
        shifted: NDArray[Any] = (high - self.origin) + low
        return shifted


CHECKED, STRICT, ROUNDED = Rule("close"), Rule("all"), Rule("none")


def origin_near(rows: Any) -> NDArray[Any]:
    """For each column, a typical value if that is past 2**52, and otherwise 0."""
    rows = np.asarray(rows, float)
    # A row of missing values stands in where there is no other.
    rows = np.vstack([rows, np.full(rows.shape[1], np.nan)])
    large = np.isfinite(rows) & (np.abs(rows) > _LIMIT / 2)
    ordered, count = np.sort(np.where(large, rows, np.inf), axis=0), large.sum(axis=0)
    middle = np.take_along_axis(ordered, (count // 2)[None], 0)[0]
    return np.where(2 * count > np.isfinite(rows).sum(axis=0), middle, 0.0)


def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def moved_mean(state: dict[str, Any], step: NDArray[Any]) -> dict[str, Any]:
    """The fields that hold a model's mean, once `step` is added to it."""
    public = np.asarray(state["mean_"])
    high, low = state.get("_mean", public), state.get("_mean_low", 0.0)
    as_fitted = high.astype(public.dtype) == public
    high, error = _two_sum(np.where(as_fitted, high, public), step)
    high, low = _two_sum(high, np.nan_to_num(error) + np.where(as_fitted, low, 0.0))
    return {"mean_": high.astype(public.dtype), "_mean": high, "_mean_low": np.nan_to_num(low)}


def moved_model(model: Any, origin: NDArray[Any]) -> Any:
    """A shallow copy of `model` for rows from which `origin` has been subtracted."""
    moved = copy.copy(model)
    vars(moved).update(moved_mean(vars(model), -origin))
    return moved
