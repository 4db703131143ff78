"""An xarray DataArray as the plain values that a model file holds, and back."""

from typing import Any


def _parts(variable: Any) -> list[Any]:
    """Of the attributes, those that are text stay, such as the units."""
    texts = {k: v for k, v in variable.attrs.items() if isinstance(k, str) and isinstance(v, str)}
    return [list(variable.dims), variable.values, texts]


def taken_apart(array: Any) -> list[Any]:
    levels = {
        d: list(i.names) for d, i in array.indexes.items() if d in array.dims and i.nlevels > 1
    }
    flat = array.reset_index(list(levels))
    coords = {name: _parts(coordinate) for name, coordinate in flat.coords.items()}
    return [_parts(flat), coords, levels, array.name]


def put_together(
    parts: list[Any], coords: dict[str, Any], levels: dict[str, Any], name: Any
) -> Any:
    try:
        import xarray
    except ImportError as error:
        raise ImportError(
            "This model file needs xarray: install the extra, pcakit[xarray]."
        ) from error
    dims, values, attrs = parts
    coords = {key: xarray.Variable(*coordinate) for key, coordinate in coords.items()}
    return xarray.DataArray(values, coords, dims, name, attrs).set_index(levels)
