"""Converters to ONNX. They need the extra ``onnx``.

Importing this module registers a converter with skl2onnx for every model that has a `projection`.
``skl2onnx.to_onnx`` then takes such a model, alone or in a `Pipeline`.

The graph subtracts the mean before it multiplies, so a large mean costs no digits. Under
``missing="mean"`` it fills missing values as the model does; any other model gives NaN for a row
that has some. A regressor gives its predictions, or its scores where another step follows.
"""

import warnings
from typing import Any

import numpy as np

import pcakit

from . import patch
from ._data.arrays import Array
from ._runtime.extras import needs_extra

with needs_extra("onnx"):
    from onnx.helper import np_dtype_to_tensor_dtype
    from skl2onnx import update_registered_converter
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

__all__: list[str] = []


class _Graph:
    """Adds nodes to skl2onnx's container. Arrays among their inputs become constants."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container

    def _name(self, value: str | Array) -> str:
        if isinstance(value, str):
            return value
        name: str = self._scope.get_unique_variable_name("constant")
        kind = np_dtype_to_tensor_dtype(value.dtype)
        self._container.add_initializer(name, kind, list(value.shape), value.ravel())
        return name

    def __call__(self, kind: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        output = output or self._scope.get_unique_variable_name(kind.lower())
        name = self._scope.get_unique_operator_name(kind)
        self._container.add_node(kind, [*map(self._name, inputs)], output, name=name, **attributes)
        return output

    def cast(self, values: str, dtype: Any, output: str = "") -> str:
        return self("Cast", values, output=output, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _predicts(operator: Any) -> bool:
    """Whether the model is a regressor whose output no other step reads."""
    steps = (s for s in operator.scope_inst.operators.values() if s.type != "SklearnIdentity")
    read = any(given is operator.outputs[0] for step in steps for given in step.inputs)
    return hasattr(operator.raw_operator, "coef_") and not read


def _affine_map(operator: Any) -> tuple[Array, Array, Array]:
    """The float64 `mean`, `matrix` and `intercept` in ``(X - mean) @ matrix + intercept``."""
    model = operator.raw_operator
    projection = model.projection()
    mean = np.nan_to_num(projection.mean)
    if not _predicts(operator):
        matrix = projection.matrix.astype(float)
        return mean, matrix, -projection._mean_low @ matrix
    # A model that knows its columns' names warns of an array.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        intercept = np.ravel(model.predict(mean[None]))
    return mean, np.atleast_2d(model.coef_).T.astype(float), intercept.astype(float)


def _is_double(operator: Any) -> bool:
    return any(isinstance(given.type, DoubleTensorType) for given in operator.inputs)


def _set_shape(operator: Any) -> None:
    columns, count = _affine_map(operator)[1].shape
    shapes = [given.type.shape for given in operator.inputs]
    widths = [shape[1] if len(shape) == 2 else -1 for shape in shapes]
    if None not in widths and sum(widths) != columns:
        raise ValueError(
            f"{type(operator.raw_operator).__name__} takes a table of {columns} columns, but its "
            f"input has the shape {shapes[0] if len(shapes) == 1 else shapes}."
        )
    kind = DoubleTensorType if _is_double(operator) else FloatTensorType
    operator.outputs[0].type = kind([operator.inputs[0].get_first_dimension(), count])


def _fits_float32(values: Array) -> bool:
    """Whether the largest of some values, along their first axis, keeps its digits in float32."""
    sizes, limits = np.abs(values).max(axis=0, initial=0), np.finfo("f")
    return bool(((sizes == 0) | ((sizes > limits.tiny / limits.eps) & (sizes < limits.max))).all())


def _filled(graph: _Graph, model: Any, rows: str, mean: Array, matrix: Array, dtype: Any) -> str:
    """The centred `rows`, with missing values as the model's `transform` reads them."""
    if (missing := getattr(model, "missing", "error")) == "error":
        return rows
    fills = np.where(matrix.any(axis=1), np.nan, 0)
    if missing == "mean":
        own = getattr(model, "_fills", None)
        fills = np.zeros(len(mean)) if own is None else np.nan_to_num(own) - mean
    return graph("Where", graph("IsNaN", rows), fills.astype(dtype), rows)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    graph, model = _Graph(scope, container), operator.raw_operator
    mean, matrix, intercept = _affine_map(operator)
    single = all(isinstance(given.type, FloatTensorType) for given in operator.inputs)
    dtype = np.dtype("f" if single and _fits_float32(matrix) and _fits_float32(mean) else "d")
    marker, parts = float(getattr(model, "missing_values", np.nan)), []
    for given in operator.inputs:
        part = graph.cast(given.full_name, dtype)
        if not np.isnan(marker):
            # The marker is compared in the data's own precision.
            own = np.array(marker, "f" if isinstance(given.type, FloatTensorType) else "d")
            part = graph(
                "Where", graph("Equal", part, own.astype(dtype)), np.array(np.nan, dtype), part
            )
        parts.append(part)
    rows = graph("Concat", *parts, axis=1) if parts[1:] else parts[0]
    # The mean goes in two terms. The first leaves a small difference exactly, whatever its size.
    high = mean.astype(dtype)
    for term in (high, (mean - high).astype(dtype)):
        rows = graph("Sub", rows, term) if term.any() else rows
    rows = graph("MatMul", _filled(graph, model, rows, mean, matrix, dtype), matrix.astype(dtype))
    rows = graph("Add", rows, intercept.astype(dtype)) if intercept.any() else rows
    graph.cast(rows, "d" if _is_double(operator) else "f", operator.outputs[0].full_name)


def _register() -> None:
    ours = [getattr(pcakit, name) for name in dir(pcakit)]
    for cls in (*ours, *patch._stand_ins().values()):
        if isinstance(cls, type) and hasattr(cls, "projection"):
            alias = f"{cls.__module__}.{cls.__name__}".title().replace(".", "")
            update_registered_converter(cls, alias, _set_shape, _convert)


_register()
