"""From a model's result tensors to the values of its outputs."""

import math
from typing import Any

import numpy as np

from opcua_onnx.core.plan import OutputPlan, Transform
from opcua_onnx.core.quality import OK, ErrorCode, Status, worse
from opcua_onnx.core.tag import Tag, same
from opcua_onnx.core.tensors.casts import CastError, Conversion, cast, require_finite
from opcua_onnx.core.tensors.operand import Array, DataType, Shape, Tensors


def class_axis(shape: Shape) -> int:
    """The last axis with more than one element: `[1, N]` and `[N, 1]` both hold N classes."""
    return next((axis for axis in reversed(range(len(shape))) if shape[axis] > 1), -1)


def transformed_type(transform: Transform | None, tensor_type: DataType) -> DataType:
    if transform is Transform.ARGMAX:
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
        fed = feeds[plan.reconstructs]
        if fed.size != numbers.size:
            raise CastError(f"has {numbers.size} elements to compare with the {fed.size} fed")
        return np.asarray(np.square(numbers.ravel() - fed.ravel()).mean())


class Output(Tag):
    """An output's tag, with the steps that make its value from a result tensor."""

    __slots__ = ("_above", "_conversion", "_plain_index", "change_time", "plan")

    def __init__(self, plan: OutputPlan, now: int) -> None:
        super().__init__(None, now)
        self.change_time = Tag(now, now)
        self.replan(plan)

    def replan(self, plan: OutputPlan) -> None:
        self.plan = plan
        source = transformed_type(plan.transform, plan.tensor_type)
        target = plan.data_type
        if plan.above is not None or plan.labels:
            target = DataType.DOUBLE if plan.scale != 1 or plan.offset != 0 else source
        self._conversion = Conversion(source, target, plan.scale, plan.offset, plan.clamp)
        unchanged = plan.transform is None and plan.above is None and source is target and not self._conversion.scales
        self._plain_index = plan.index if unchanged and source.is_float else None  # the common case, kept off numpy
        self.forget()

    def forget(self) -> None:
        """Drop the threshold's memory."""
        self._above: Array | None = None

    def evaluate(self, results: Tensors, feeds: Tensors, remember: bool) -> Any:
        """The output's value; CastError if it has none. Hysteresis applies only with `remember`."""
        plan = self.plan
        tensor = results[plan.tensor]
        if self._plain_index is not None and self._plain_index < tensor.size:
            value = tensor.item(self._plain_index)
            if math.isfinite(value):
                return value
        values = transform(plan, tensor, feeds).ravel()
        if plan.index is not None:
            if plan.index >= values.size:
                raise CastError(f"has no element {plan.index} among {values.size}")
            values = values[plan.index : plan.index + 1]
        if values.size != 1 and not plan.is_array:
            raise CastError(f"has {values.size} elements, where it had one when the model was loaded")
        values = self._conversion.array(values)
        if plan.labels:
            if values.max() >= len(plan.labels):
                raise CastError(f"is class {values.max()}, which has no label")
            values = np.array(plan.labels, object)[values]
        elif plan.above is not None:
            values = cast(self._threshold(values, plan.above, remember), plan.data_type)
        return values if plan.is_array else values.item()

    def publish(self, value: Any, status_code: int, source_time: int, now: int) -> bool:
        """Set the tag, and say whether its value or status changed."""
        changed = status_code != self.status_code or not (
            same(value, self.value) if self.plan.is_array else value == self.value
        )
        self.set(value, status_code, source_time, now)
        if changed:
            self.change_time.update(now, now)
        return changed

    def _threshold(self, values: Array, limit: float, remember: bool) -> Array:
        with np.errstate(over="ignore"):
            above = values > limit
            if remember:
                if self._above is not None and self._above.shape == above.shape:
                    above |= self._above & (values > limit - self.plan.hysteresis)
                self._above = above
        return above


def evaluate(outputs: list[Output], results: Tensors, feeds: Tensors, remember: bool) -> tuple[list[Any], Status]:
    """Each output's value, None where it has none, and the first such output's OutputRange."""
    values, status = [], OK
    for output in outputs:
        try:
            values.append(output.evaluate(results, feeds, remember))
        except CastError as error:
            values.append(None)
            status = worse(status, Status(ErrorCode.OUTPUT_RANGE, f"{output.plan.name} {error}"))
    return values, status
