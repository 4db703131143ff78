"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """An import that fails inside says which extra installs the package for ``pcakit.<extra>``."""
    try:
        yield
    except ImportError as error:
        package = (error.name or extra).partition(".")[0]
        raise ImportError(
            f"pcakit.{extra} needs {package}: install the extra, pcakit[{extra}].", name=error.name
        ) from error
