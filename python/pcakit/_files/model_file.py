"""Model files: a ``.npz`` of plain arrays with a JSON header, as in ``docs/model-files.md``."""

import json
import os
import zipfile
import zlib
from tokenize import TokenError
from types import ModuleType
from typing import Any

import numpy as np

from . import archive, fields
from .archive import Place
from .migrations import migrated, version_of
from .values import decode, encode

#: What NumPy, zipfile and our own checks raise on bytes that are not what they claim to be.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def write(model: Any, path: Place) -> None:
    cls, name = type(model), type(model).__name__
    if "_format" not in vars(cls):
        raise TypeError(f"A model file can name only pcakit's own classes, not {name}. Use pickle.")
    parameters = {}
    if hasattr(model, "get_params"):
        model._check_parameters()
        parameters = model.get_params(deep=False)
    known = fields.fields_of(cls)
    state = {k: fields.stored_form(cls, k, v) for k, v in vars(model).items() if k in known}
    fields.check(cls, state)
    arrays: dict[str, Any] = {}
    output = getattr(model, "_sklearn_output_config", {}).get("transform")
    header = {
        "format": "pcakit",
        "version": version_of(name),
        "class": name,
        "parameters": {k: encode(v, k, arrays) for k, v in parameters.items()},
        "state": {k: encode(v, k, arrays) for k, v in state.items()},
        "output": encode(output, "output", arrays),
        "shapes": {k: array.shape for k, array in arrays.items()},
    }
    archive.write(path, {"header": np.array(json.dumps(header))} | arrays)


def _build(cls: Any, header: dict[str, Any], arrays: dict[str, Any]) -> Any:
    for name, shape in header.get("shapes", {}).items():
        if list(arrays[name].shape) != shape:
            raise ValueError(f"{name} has the shape {arrays[name].shape}, and was saved as {shape}")
    parameters, state = (decode({"dict": header[part]}, arrays) for part in ("parameters", "state"))
    if hasattr(cls, "get_params"):
        model = cls(**parameters)
        model._check_parameters()
    elif "_labels" in state:
        model = cls.__new__(cls)
    else:
        raise ValueError("the fit is missing")
    parameters = vars(model)
    state = migrated(cls.__name__, parameters | state, header["version"])
    parameters.update({name: state.pop(name) for name in parameters})
    fields.check(cls, state)
    vars(model).update(state)
    if header["output"] is not None:
        model.set_output(transform=str(header["output"]))
    return model


def read(path: Place, package: ModuleType) -> Any:
    """The model in a file, which may name any class of `package` that can be saved."""
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else "The file"
    with archive.opened(path) as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = None
                if arrays.zip and "header" in arrays:
                    archive.verify(arrays.zip)
                    header = json.loads(str(arrays["header"]))
                if not isinstance(header, dict) or header.get("format") != "pcakit":
                    problem = "is not a pcakit model file"
                elif header["version"] < 1 or not hasattr(
                    cls := getattr(package, header["class"], None), "_format"
                ):
                    problem = (
                        f"is damaged, foreign or from a newer pcakit: it names the class "
                        f"{header['class']!r} and version {header['version']}"
                    )
                elif header["version"] > (newest := version_of(header["class"])):
                    problem = (
                        f"has format version {header['version']}, from a newer pcakit "
                        f"than this one, which reads a {header['class']} up to {newest}"
                    )
                else:
                    return _build(cls, header, dict(arrays))
        except _DAMAGE as error:
            file.seek(0)
            zipped = file.read(2) == b"PK"
            verdict = "is damaged" if zipped else "is not a pcakit model file, or is damaged"
            raise ValueError(f"{name} {verdict} ({type(error).__name__}: {error}).") from error
    raise ValueError(f"{name} {problem}.")
