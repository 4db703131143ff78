"""Model files: a ``.npz`` of plain arrays with a JSON header, as in ``docs/model-files.md``.

Each estimator lists its fitted attributes in `_schema`, by a type and perhaps a shape. Letters in
shapes are sizes that must agree, and a bare letter is an int of that size. A trailing ``?`` allows
None, and ``!`` allows the attribute to be absent.
"""

import json
import os
import re
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy import sparse

import pcakit

from . import _archive, _input, _rows
from ._archive import Place
from ._input import Array

_CLASSES = (
    "FastICA",
    "Gaussian",
    "IncrementalPCA",
    "KernelPCA",
    "MixturePPCA",
    "PCA",
    "PPCA",
    "Whitener",
)
_COMMON = {"n_features_in_": "d", "feature_names_in_": "names[d]!", "_labels": "labels[d]?"}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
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


def _version(cls: Any) -> int:
    return 1 + len(cls._additions)


def migrated(cls: Any, state: dict[str, Any], version: int) -> dict[str, Any]:
    """The fitted state of an older version, as the class holds it now."""
    for added in cls._additions[version - 1 :]:
        state = added | state
    return state


def _encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """A value as JSON, with its arrays moved to `arrays`."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(items)]

    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"names": each(map(str, value))}
    if isinstance(value, np.ndarray | np.number | np.bool_):
        arrays[name] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return {type(value).__name__ if type(value) is tuple else "list": each(value)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": dict(zip(value, each(value.values()), strict=True))}
    if _input.is_sparse(value):
        return {"csr": each([value.data, value.indices, value.indptr, value.shape])}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": _encode(value.get_state(legacy=False), name, arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": _encode(value.bit_generator.state, name, arrays)}
    raise ValueError(
        f"Cannot save {name}={value!r}: a model file holds data, "
        "never code such as a callable. Use pickle."
    )


def _decode(value: Any, arrays: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        array = arrays[content]
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return array if kind == "array" else array.reshape(())[()]
    if kind == "dict":
        return {key: _decode(item, arrays) for key, item in content.items()}
    if kind in ("RandomState", "Generator"):
        state = _decode(content, arrays)
        bits = getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])])()
        # NumPy trusts these positions in its buffers.
        if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
            raise ValueError("the random state is out of range")
        if kind == "Generator":
            bits.state = state
            return np.random.Generator(bits)
        legacy = np.random.RandomState(bits)
        legacy.set_state(state)
        return legacy
    items = [_decode(item, arrays) for item in content]
    if kind == "csr":
        return _rows.checked_sparse(sparse.csr_array(tuple(items[:3]), shape=items[3]))
    return (
        {"list": items, "tuple": tuple(items)}[kind] if kind != "names" else np.array(items, object)
    )


def save(model: Any, path: Place) -> None:
    name = type(model).__name__
    if name not in _CLASSES or getattr(pcakit, name) is not type(model):
        raise TypeError(f"A model file can name only pcakit's own classes, not {name}. Use pickle.")
    model._check_parameters()
    arrays: dict[str, Any] = {}
    fitted = {key: value for key, value in vars(model).items() if key in model._schema | _COMMON}
    header = {
        "format": "pcakit",
        "version": _version(type(model)),
        "class": name,
        "parameters": {
            key: _encode(value, key, arrays) for key, value in model.get_params(deep=False).items()
        },
        "state": {key: _encode(value, key, arrays) for key, value in fitted.items()},
        "output": _encode(
            getattr(model, "_sklearn_output_config", {}).get("transform"), "output", arrays
        ),
    }
    _archive.write(path, {"header": np.array(json.dumps(header))} | arrays)


def _fits(value: Any, kind: str, shape: list[str], sizes: dict[str, int]) -> bool | np.bool_:
    def sized(found: tuple[int, ...]) -> bool:
        expected = [
            int(s) if s.isdigit() else sizes.setdefault(s, n)
            for s, n in zip(shape, found, strict=False)
        ]
        return len(shape) == len(found) and expected == list(found)

    if kind == "blocks":
        return isinstance(value, tuple) and all(
            _fits(v, "real", ["rows", *shape], dict(sizes)) for v in value
        )
    if kind in ("names", "labels"):
        container = np.ndarray if kind == "names" else list
        return (
            isinstance(value, container)
            and sized(np.shape(value))
            and all(type(v) is str for v in value)
        )
    if kind == "table" and _input.is_sparse(value):
        return sized(value.shape)
    if shape:
        codes = {"real": "fd", "bool": "?", "int": "ilq", "table": "?bBhHiIlLqQfd"}[kind]
        return (
            isinstance(value, np.ndarray)
            and value.dtype.char in codes
            and sized(value.shape)
            and not np.isnan(value).any()
        )
    if kind in ("flag", "text"):
        return type(value) is (bool if kind == "flag" else str)
    if kind == "number":
        return isinstance(value, int | float | np.integer | np.floating) and value >= -np.inf
    return (
        isinstance(value, int | np.integer)
        and 0 <= value < 2**63
        and (kind == "count" or sizes.setdefault(kind, int(value)) == value)
    )


def _check(state: dict[str, Any], schema: dict[str, str]) -> None:
    for name in state.keys() - schema.keys():
        raise ValueError(f"{name} is not an attribute of this class")
    sizes: dict[str, int] = {}
    for name, rule in schema.items():
        if (name not in state and rule.endswith("!")) or (
            state[name] is None and rule.endswith("?")
        ):
            continue
        kind, *shape = re.findall(r"\w+", rule)
        if not _fits(state[name], kind, shape, sizes):
            raise ValueError(f"{name} has the wrong type or shape")
    optional = [
        name in state for name, rule in schema.items() if rule.endswith("!") and name not in _COMMON
    ]
    if sizes["d"] == 0 or any(optional) != all(optional or [False]):
        raise ValueError("the fit is incomplete")


def _build(header: dict[str, Any], arrays: Any) -> Any:
    parameters, state = (
        _decode({"dict": header[part]}, arrays) for part in ("parameters", "state")
    )
    model: Any = getattr(pcakit, header["class"])(**parameters)
    model._check_parameters()
    if state:
        state = migrated(type(model), state, header["version"])
        _check(state, _COMMON | model._schema)
        model._adopt(state)
    if header["output"] is not None:
        model.set_output(transform=str(header["output"]))
    return model


def load(path: Place) -> Any:
    """Read an estimator that its `save` method wrote, from a path or a binary file object.

    No code in the file is ever run. Raises `ValueError` if the file is damaged, is not a pcakit
    model, or is from a newer release.
    """
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else "The file"
    with _archive.opened(path) as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = None
                if arrays.zip and "header" in arrays:
                    _archive.verify(arrays.zip)
                    header = json.loads(str(arrays["header"]))
                if not isinstance(header, dict) or header.get("format") != "pcakit":
                    problem = "is not a pcakit model file"
                elif header["class"] not in _CLASSES or header["version"] < 1:
                    problem = (
                        f"is damaged, foreign or from a newer pcakit: it names the class "
                        f"{header['class']!r} and version {header['version']}"
                    )
                elif header["version"] > (newest := _version(getattr(pcakit, header["class"]))):
                    problem = (
                        f"has format version {header['version']}, from a newer pcakit "
                        f"than this one, which reads a {header['class']} up to {newest}"
                    )
                else:
                    return _build(header, arrays)
        except _DAMAGE as error:
            file.seek(0)
            verdict = (
                "is damaged"
                if file.read(2) == b"PK"
                else "is not a pcakit model file, or is damaged"
            )
            raise ValueError(f"{name} {verdict} ({type(error).__name__}: {error}).") from error
    raise ValueError(f"{name} {problem}.")
