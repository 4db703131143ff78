"""Model files: a ``.npz`` of plain arrays with a JSON header, as in ``docs/model-files.md``."""

import json
import os
import re
import zipfile
import zlib
from tokenize import TokenError
from types import ModuleType
from typing import Any

import numpy as np

from . import archive, fields
from . import header as headers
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
#: The classes that are not at the top of the package, and their modules.
_SUBMODULES = {"EOF": "xarray"}
_REQUEST = re.compile(r"set_(\w+)_request")


def _requests_of(model: Any) -> dict[str, Any]:
    """For each method, the metadata that the ``set_*_request`` methods have asked for."""
    if "_metadata_request" not in vars(model):
        return {}
    routing = model.get_metadata_routing()
    settable = (found[1] for name in dir(type(model)) if (found := _REQUEST.fullmatch(name)))
    return {method: dict(getattr(routing, method).requests) for method in settable}


def _set_requests(model: Any, requests: dict[str, Any]) -> None:
    if requests:
        from sklearn import config_context

        with config_context(enable_metadata_routing=True):
            for method, asked in requests.items():
                getattr(model, f"set_{method}_request")(**asked)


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
        "requests": _requests_of(model),
        "shapes": {k: array.shape for k, array in arrays.items()},
    }
    try:
        # The model is loaded back before any byte is written.
        text = json.dumps(header, allow_nan=False)
        _build(cls, headers.parse(text) or {}, arrays)
    except _DAMAGE as error:
        raise ValueError(
            f"Cannot save this {name}, because load would refuse the file: {error}. Use pickle."
        ) from error
    archive.write(path, {"header": np.array(text)} | arrays)


def _build(cls: Any, header: dict[str, Any], arrays: archive.Reader | dict[str, Any]) -> Any:
    for name, shape in header.get("shapes", {}).items():
        if list(arrays[name].shape) != shape:
            raise ValueError(f"{name} has the shape {arrays[name].shape}, and was saved as {shape}")
    parameters, state = (decode({"dict": header[part]}, arrays) for part in ("parameters", "state"))
    if hasattr(cls, "get_params"):
        model = cls(**parameters)
        model._check_parameters()
        parameters = model.get_params(deep=False)
    elif "_labels" in state:
        model, parameters = cls.__new__(cls), {}
    else:
        raise ValueError("the fit is missing")
    state = migrated(cls.__name__, parameters | state, header["version"])
    parameters = {name: state.pop(name) for name in parameters}
    fields.check(cls, state)
    vars(model).update(parameters | state)
    if header["output"] is not None:
        model.set_output(transform=str(header["output"]))
    _set_requests(model, header.get("requests", {}))
    return model


def _class_named(name: str, package: ModuleType) -> Any:
    return getattr(
        getattr(package, _SUBMODULES[name]) if name in _SUBMODULES else package, name, None
    )


def read(path: Place, package: ModuleType) -> Any:
    """The model in a file, which may name any class of `package` that can be saved."""
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else "The file"
    with archive.opened(path) as file:
        try:
            with zipfile.ZipFile(file) as zipped:
                arrays = archive.Reader(zipped)
                if (header := headers.read(arrays)) is None:
                    problem = "is not a pcakit model file"
                elif header["version"] < 1 or not hasattr(
                    cls := _class_named(header["class"], package), "_format"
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
                    return _build(cls, header, arrays)
        except _DAMAGE as error:
            file.seek(0)
            is_zip = file.read(2) == b"PK"
            verdict = "is damaged" if is_zip else "is not a pcakit model file, or is damaged"
            raise ValueError(f"{name} {verdict} ({type(error).__name__}: {error}).") from error
    raise ValueError(f"{name} {problem}.")
