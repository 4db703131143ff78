"""Archives of arrays: written without harm to what is there, and checked before they are read."""

import io
import math
import os
import secrets
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import numpy as np

from .._data.arrays import Array

#: A path, or a file object in binary mode.
Place: TypeAlias = str | os.PathLike[str] | IO[bytes]


def _binary(file: Any) -> Any:
    if isinstance(file, io.TextIOBase):
        raise TypeError("A model file is binary: open it with 'rb' or 'wb'.")
    return file


def _stream(file: Any, arrays: dict[str, Any]) -> None:
    """Write from start to end, as pipes and devices need. To NumPy, a file is what has `read`."""
    forward: Any = SimpleNamespace(write=file.write, flush=file.flush, read=None)
    np.savez(forward, **arrays)


def _replace(target: Path, older: os.stat_result | None, arrays: dict[str, Any]) -> None:
    draft, mode = target.with_name(f".{secrets.token_hex(8)}.tmp"), 0o600 if older else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if older:
            # Only root can give a file away, but anyone can choose among their own groups.
            for owner in ((-1, older.st_gid), (older.st_uid, -1)) if os.name == "posix" else ():
                with suppress(OSError):
                    os.chown(draft, *owner)
            draft.chmod(stat.S_IMODE(older.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(place: Place, arrays: dict[str, Array]) -> None:
    """An ordinary file is replaced atomically, with its permissions. All else is written to."""
    if not isinstance(place, str | os.PathLike):
        return _stream(_binary(place), arrays)
    try:
        older = os.stat(place) if os.path.exists(place) else None
        if older is None or stat.S_ISREG(older.st_mode):
            return _replace(Path(place).resolve(), older, arrays)
        with open(place, "wb") as file:
            return _stream(file, arrays)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(place)) from None


@contextmanager
def opened(place: Place) -> Iterator[IO[bytes]]:
    """A file that can seek. The caller's own is left open."""
    if isinstance(place, str | bytes | os.PathLike):
        with open(place, "rb") as file, opened(file) as seekable:
            yield seekable
    else:
        yield place if _binary(place).seekable() else io.BytesIO(place.read())


def verify(archive: zipfile.ZipFile) -> None:
    """Refuse a member whose checksum is wrong, or whose array header does not match its size. NumPy
    stops before the checksum, and allocates whatever a header claims."""
    # Checksums come first: NumPy warns of some damaged headers, and fails in many ways on others.
    if (name := archive.testzip()) is not None:
        raise ValueError(f"the checksum of {name} is wrong")
    for entry in archive.infolist():
        with archive.open(entry) as member:
            version = np.lib.format.read_magic(member)
            header = getattr(np.lib.format, "read_array_header_{}_{}".format(*version))
            shape, _, dtype = header(member)
            size = entry.file_size - member.tell()
        if size != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{entry.filename} claims the shape {shape}, but holds {size} bytes")
