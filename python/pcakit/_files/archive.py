"""Archives of arrays: written without harm to what is there, and checked before they are read."""

import errno
import io
import math
import os
import re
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

_SINGLE_STRING = re.compile(rb"'descr': '[<>]U\d+', 'fortran_order': False, 'shape': \(\)")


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


def _fill(file: IO[bytes], arrays: dict[str, Any]) -> None:
    """Write into an empty file, which a failure leaves empty."""
    try:
        # A buffer of its own is closed, and so emptied, before the file is cut back.
        with open(file.fileno(), "wb", closefd=False) as buffered:
            np.savez(buffered, **arrays)
        os.fsync(file.fileno())
    except BaseException:
        file.truncate(0)
        raise


def _sync_folder(folder: Path) -> None:
    """Make a new name in `folder` survive a crash, where the system offers that."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except (PermissionError, FileNotFoundError):
        # Windows opens no folder, a folder may be write-only, and a file in memory has none.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
    finally:
        os.close(descriptor)


def _write_path(path: str | os.PathLike[str], arrays: dict[str, Array]) -> None:
    target, older = Path(path).resolve(), None
    if os.path.exists(path):
        # Opening checks the write permission, which a rename would ignore. It does not truncate.
        with open(
            path, "wb", opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC)
        ) as file:
            older = os.fstat(file.fileno())
            if not stat.S_ISREG(older.st_mode):
                return _stream(file, arrays)
            if older.st_size == 0:
                # The caller may hold this file open, as a temporary file, and must see the model.
                _fill(file, arrays)
    if older is None or older.st_size > 0:
        _replace(target, older, arrays)
    _sync_folder(target.parent)


def write(place: Place, arrays: dict[str, Array]) -> None:
    """Write an archive. A file with contents is replaced atomically, and keeps its permissions. An
    empty file, a pipe, a device or a file object is written into."""
    if not isinstance(place, str | os.PathLike):
        return _stream(_binary(place), arrays)
    try:
        _write_path(place, arrays)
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


class Reader:
    """The arrays of an archive. Each is checked and read when it is first asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._read: dict[str, Array] = {}

    def text_entry(self, name: str) -> zipfile.ZipInfo | None:
        """The entry `name` if its first bytes declare a single string, and otherwise None."""
        if f"{name}.npy" not in self._archive.namelist():
            return None
        entry = self._archive.getinfo(f"{name}.npy")
        with self._archive.open(entry) as file:
            return entry if _SINGLE_STRING.search(file.read(128)) else None

    def __getitem__(self, name: str) -> Array:
        if name not in self._read:
            entry = self._archive.getinfo(f"{name}.npy")
            self._verify(entry)
            with self._archive.open(entry) as file:
                self._read[name] = np.lib.format.read_array(file, allow_pickle=False)
        return self._read[name]

    def _verify(self, entry: zipfile.ZipInfo) -> None:
        """Refuse an entry whose checksum is wrong, or whose array header does not match its size.
        NumPy stops before the checksum, and allocates whatever a header claims."""
        with self._archive.open(entry) as file:
            # The checksum comes first, because NumPy only warns of some damaged headers. zipfile
            # compares it on reaching the end.
            while file.read(1 << 20):
                pass
            end = file.tell()
            file.seek(0)
            version = np.lib.format.read_magic(file)
            shape, _, dtype = getattr(np.lib.format, "read_array_header_{}_{}".format(*version))(
                file
            )
            size = end - file.tell()
        if size != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{entry.filename} claims the shape {shape}, but holds {size} bytes")
