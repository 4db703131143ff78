"""Progress bars for the stages of a long fit."""

from collections.abc import Callable
from typing import Any, TypeVar

from . import _columns

R = TypeVar("R")


class _Bars:
    def __init__(self, title: str) -> None:
        self.title, self.stage = title, 0
        self.bar: Any = None

    def __call__(self, stage: int, label: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if stage != self.stage:
            self.close()
            self.stage, self.bar = stage, tqdm(desc=f"{self.title}: {label}", total=total or None)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        """End the present stage where it is, since an iteration may stop before its limit."""
        if self.bar is not None:
            self.bar.total = self.bar.n or None
            self.bar.close()


def fit(estimator: Any, X: Any, function: Callable[..., R], *arguments: Any) -> R:
    """Call a fitting function of the core, whose last argument reports progress."""
    if not estimator.verbose:
        return _columns.call(X, function, *arguments, None)
    bars = _Bars(type(estimator).__name__)
    try:
        return _columns.call(X, function, *arguments, bars)
    finally:
        bars.close()
