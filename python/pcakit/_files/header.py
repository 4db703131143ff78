"""The JSON header of a model file, and the limits that keep reading it cheap."""

import json
import re
from typing import Any

import numpy as np

from .archive import Reader

_MAX_CHARACTERS = 100_000_000
_MAX_DEPTH = 32
#: A header in a compressed archive may expand to this many bytes, or else by this factor. Column
#: names compress 10 to 40 times.
_SMALL_BYTES, _MAX_EXPANSION = 4 << 20, 100
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def _check_length(characters: int) -> None:
    if characters > _MAX_CHARACTERS:
        raise ValueError(
            f"the header has {characters:,} characters, and the limit is {_MAX_CHARACTERS:,}"
        )


def _depth(text: str) -> int:
    """How deeply lists and objects nest, found without the recursion of a parser."""
    codes = np.frombuffer(_STRING.sub("", text).encode(errors="replace"), np.uint8)
    opens, closes = (np.isin(codes, list(brackets)) for brackets in (b"[{", b"]}"))
    return int(np.where(opens[opens | closes], 1, -1).cumsum().max(initial=0))


def parse(text: str) -> dict[str, Any] | None:
    """The header in `text`, or None if another program wrote the text."""
    if '"pcakit"' not in text:
        return None
    _check_length(len(text))
    if (depth := _depth(text)) > _MAX_DEPTH:
        raise ValueError(f"the header nests {depth} levels deep, and the limit is {_MAX_DEPTH}")
    header = json.loads(text)
    return header if isinstance(header, dict) and header.get("format") == "pcakit" else None


def read(arrays: Reader) -> dict[str, Any] | None:
    """The header of an archive, or None if it has none of ours. No other array is read."""
    if (entry := arrays.text_entry("header")) is None:
        return None
    # NumPy stores four bytes a character, after 128 bytes of its own.
    _check_length((entry.file_size - 128) // 4)
    if entry.file_size > max(_SMALL_BYTES, _MAX_EXPANSION * entry.compress_size):
        raise ValueError(
            f"the header is compressed from {entry.file_size:,} bytes to {entry.compress_size:,}, "
            f"and the limit is {_MAX_EXPANSION} times"
        )
    return parse(str(arrays["header"]))
