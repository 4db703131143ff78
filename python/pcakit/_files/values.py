"""Parameters and attributes as JSON, with their arrays set aside."""

import importlib
import inspect
import math
from typing import Any

import numpy as np

from .._data.arrays import Array, is_a, is_sparse, numbers
from .._data.source import Sparse
from . import dataarrays, labels

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SPLITTERS = "sklearn.model_selection._split"


def encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """A value as JSON, with its arrays moved to `arrays`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, f"{name}.{i}", arrays) for i, item in enumerate(items)]

    if isinstance(value, np.ndarray) and (fields := value.dtype.names):
        return {"records": dict(zip(fields, each(value[field] for field in fields), strict=True))}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"names" if {*map(type, value)} <= {str} else "labels": [*map(labels.encode, value)]}
    if isinstance(value, np.ndarray | np.number | np.bool_):
        arrays[name] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return {type(value).__name__ if type(value) is tuple else "list": each(value)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": dict(zip(value, each(value.values()), strict=True))}
    if is_sparse(value):
        return {"csr": each([value.data, value.indices, value.indptr, value.shape])}
    if is_a(value, "xarray", "DataArray"):
        return {"DataArray": each(dataarrays.taken_apart(value))}
    if is_a(value, "pandas", "Series"):
        return {"series": each([numbers(value, name), value.index.to_numpy()])}
    if hasattr(value, "__array__"):
        return encode(np.asarray(value), name, arrays)
    if isinstance(value, np.random.RandomState):
        return {"RandomState": encode(value.get_state(legacy=False), name, arrays)}
    if isinstance(value, np.random.Generator):
        return {"Generator": encode(value.bit_generator.state, name, arrays)}
    if type(value).__module__ == _SPLITTERS and type(value).__name__[0] != "_":
        # A repeated splitter keeps the arguments of the one that it repeats apart.
        own = vars(value) | getattr(value, "cvargs", {})
        arguments = {key: own[key] for key in inspect.signature(type(value)).parameters}
        return {"splitter": each([type(value).__name__, arguments])}
    raise ValueError(
        f"Cannot save {name}={value!r}: a model file holds data, "
        "never code such as a callable. Use pickle."
    )


def decode(value: Any, arrays: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        array = arrays[content]
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return array if kind == "array" else array.reshape(())[()]
    if kind == "float":
        return float(content)
    if kind == "records":
        fields = {field: decode(item, arrays) for field, item in content.items()}
        return np.asarray(np.rec.fromarrays([*fields.values()], names=[*fields], formats=None))
    if kind == "labels":
        return np.fromiter(map(labels.decode, content), object, len(content))
    if kind == "dict":
        return {key: decode(item, arrays) for key, item in content.items()}
    if kind in ("RandomState", "Generator"):
        state = decode(content, arrays)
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
    items = [decode(item, arrays) for item in content]
    if kind == "splitter":
        module, (name, arguments) = importlib.import_module(_SPLITTERS), items
        if not (isinstance(cls := getattr(module, name), type) and hasattr(cls, "get_n_splits")):
            raise ValueError(f"{name} is none of scikit-learn's splitters")
        return cls(**arguments)
    if kind == "DataArray":
        return dataarrays.put_together(*items)
    if kind == "series":
        import pandas

        values, index = items
        # Before version 5 the index was a list of text, even where it only counted the values.
        counts = isinstance(index, list) and index == list(map(str, range(len(index))))
        return pandas.Series(values, None if counts else list(index))
    if kind == "csr":
        from scipy import sparse

        return Sparse(None, sparse.csr_array(tuple(items[:3]), shape=items[3])).whole()
    return (
        {"list": items, "tuple": tuple(items)}[kind] if kind != "names" else np.array(items, object)
    )
