"""Opens model files."""

import importlib
from typing import Any

from ._files import model_file
from ._files.archive import Place


def load(path: Place) -> Any:
    """Read a model that its `save` method wrote, from a path or a binary file object.

    No code in the file is ever run. Raises `ValueError` if the file is damaged, is not a pcakit
    model, or is from a newer release.
    """
    return model_file.read(path, importlib.import_module("pcakit"))
