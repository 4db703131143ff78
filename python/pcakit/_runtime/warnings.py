"""The warnings that several modules give."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

_RAISING = ContextVar("raising", default=False)


@contextmanager
def as_errors() -> Iterator[None]:
    """Inside, `warn` raises its warning, in this thread only. No filter is changed."""
    token = _RAISING.set(True)
    try:
        yield
    finally:
        _RAISING.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first line outside this package."""
    if _RAISING.get():
        raise category(message)
    frame, level, home = inspect.currentframe(), 1, str(Path(__file__).parents[1])
    while frame is not None and frame.f_code.co_filename.startswith(home):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warn(message, ConvergenceWarning)


def warn_search_stopped() -> None:
    warn_unconverged(
        "The Krylov solver stopped before every component met the promised accuracy; "
        "ask for fewer components."
    )


def warn_rotation_stopped(method: str) -> None:
    warn_unconverged(
        f"The {method} rotation did not converge to distinct factors: the loadings have no clear "
        "simple structure, or those of a few variables dwarf the others. Rotate fewer factors, "
        "standardise the columns, or use another method."
    )


def review_robust_rows(rows: int, columns: int) -> None:
    if rows < 5 * columns:
        warn(
            f"{rows} rows are few for a robust fit of {columns} columns: outliers may go unseen, "
            f"and clean rows may be flagged. Use {5 * columns} rows or more, or RobustPCA."
        )


def warn_out_of_range(dtype: Any, what: str = "A variance", more: str = "") -> None:
    warn(f"{what} is outside the range of {dtype}, and became inf or 0.{more}", RuntimeWarning)


def review_distances(distances: Any) -> Any:
    """Return `distances`, with a warning if one overflowed float32, as for a fill value."""
    if type(distances) is np.ndarray and distances.itemsize == 4 and np.isinf(distances).any():
        warn_out_of_range(distances.dtype, "A distance")
    return distances
