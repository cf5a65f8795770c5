"""The `transform` of an output."""

import numpy as np

from opcua_onnx.core.plan import OutputPlan, Transform
from opcua_onnx.core.tensors.casts import CastError, require_finite
from opcua_onnx.core.tensors.operand import Array, DataType, Shape, Tensors


def class_axis(shape: Shape) -> int:
    """The last axis with more than one element: `[1, N]` and `[N, 1]` both hold N classes."""
    return next((axis for axis in reversed(range(len(shape))) if shape[axis] > 1), -1)


def transformed_type(transform: Transform | None, tensor_type: DataType) -> DataType:
    if transform in (Transform.ARGMAX, Transform.WORST_INPUT):
        return DataType.INT32
    return DataType.DOUBLE if transform else tensor_type


def transform(plan: OutputPlan, tensor: Array, feeds: Tensors) -> Array:
    if plan.transform is None:
        return tensor
    require_finite(tensor)
    if not tensor.size:
        raise CastError("is empty")
    tensor = np.atleast_1d(tensor)
    axis = class_axis(tensor.shape)
    if plan.transform is Transform.ARGMAX:
        return np.asarray(tensor.argmax(axis), np.int32)
    numbers = tensor.astype(np.float64)
    with np.errstate(over="ignore"):
        if plan.transform is Transform.SOFTMAX:
            powers = np.exp(numbers - numbers.max(axis, keepdims=True))
            return np.asarray(powers / powers.sum(axis, keepdims=True))
        assert plan.reconstructs
        return _reconstruction_errors(plan, numbers.ravel(), feeds[plan.reconstructs].ravel())


def _reconstruction_errors(plan: OutputPlan, numbers: Array, fed: Array) -> Array:
    if fed.size != numbers.size:
        raise CastError(f"has {numbers.size} elements to compare with the {fed.size} fed")
    squares = np.square(numbers - fed)
    if plan.transform is Transform.RECONSTRUCTION_ERROR:
        return np.asarray(squares.mean())
    assert plan.columns is not None
    sums = np.bincount(plan.columns, squares)
    if plan.transform is Transform.INPUT_ERRORS:
        return np.asarray(sums / (fed.size // sums.size))
    require_finite(sums)
    return np.asarray(sums.argmax(), np.int32)
