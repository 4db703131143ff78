"""The Rust core. Private; ``src/python`` documents each function."""

from typing import Any

version: str

class Refusal(ValueError): ...

def __getattr__(name: str) -> Any: ...
