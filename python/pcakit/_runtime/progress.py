"""Progress bars for the stages of a long fit."""

from collections.abc import Callable
from typing import Any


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


def reported(estimator: Any, call: Callable[..., Any], *arguments: Any) -> Any:
    """Call a fitting function of the core, whose last argument reports progress."""
    if not estimator.__dict__.get("verbose"):
        return call(*arguments, None)
    bars = _Bars(type(estimator).__name__)
    try:
        return call(*arguments, bars)
    finally:
        bars.close()
