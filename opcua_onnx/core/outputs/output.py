"""An output's tag, and the steps from a result tensor to its value."""

import math
from types import MappingProxyType
from typing import Any

import numpy as np

from opcua_onnx.core.formulas.scope import Values
from opcua_onnx.core.outputs.threshold import Threshold
from opcua_onnx.core.outputs.transforms import transform, transformed_type
from opcua_onnx.core.plan import VALUE, OutputPlan
from opcua_onnx.core.quality import OK, ErrorCode, Status, worse
from opcua_onnx.core.tag import Tag, same
from opcua_onnx.core.tensors.casts import CastError, Conversion, cast
from opcua_onnx.core.tensors.operand import Array, DataType, Tensors

MAX_VARYING_ELEMENTS = 10_000  # of a `value` whose length only a run settles

NO_NAMES: Values = MappingProxyType({})


class Output(Tag):
    """An output's tag, with the steps that make its value from a result tensor."""

    __slots__ = (
        "_conversion",
        "_is_array",
        "_is_cast_last",
        "_plain_index",
        "_tensor",
        "bias",
        "change_time",
        "plan",
        "threshold",
        "uncorrected",
    )

    def __init__(self, plan: OutputPlan, now: int) -> None:
        super().__init__(None, now)
        self.change_time = Tag(now, now)
        self.bias = 0.0
        self.uncorrected: float | None = None  # under `correct`: the number behind its value, before the bias
        self.replan(plan)

    def replan(self, plan: OutputPlan) -> None:
        self.plan = plan
        self._tensor, self._is_array = plan.tensor, plan.is_array  # the common case need not fetch the plan from memory
        self.threshold = None if plan.limit is None else Threshold(plan)
        source, target = transformed_type(plan.transform, plan.tensor_type), plan.data_type
        # If the scale is the last step, it is one with the cast, which keeps whole numbers exact.
        self._is_cast_last = bool(plan.formula or plan.is_corrected or self.threshold or plan.labels)
        if self._is_cast_last:
            target = DataType.DOUBLE if plan.scale != 1 or plan.offset != 0 else source
        self._conversion = Conversion(source, target, plan.scale, plan.offset, plan.clamp)
        unchanged = not (plan.transform or self._is_cast_last or self._conversion.scales) and source is target
        self._plain_index = plan.index if unchanged and source.is_float else None  # the common case, kept off numpy

    def forget(self) -> None:
        """Drop the threshold's memory."""
        if self.threshold:
            self.threshold.forget()

    def evaluate(self, results: Tensors, feeds: Tensors, remember: bool, names: Values = NO_NAMES) -> Any:
        """The output's value; CastError if it has none. Hysteresis applies only with `remember`.

        `names` has the parameters, and the datapoints that formulas read.
        """
        tensor = results[self._tensor]
        if self._plain_index is not None and self._plain_index < tensor.size:
            value = tensor.item(self._plain_index)
            if math.isfinite(value):
                return value
        plan = self.plan
        values = self._select(transform(plan, tensor, feeds).ravel())
        values = self._conversion.array(values)
        if plan.formula:
            values = self._compute(values, names)
        if plan.is_corrected:
            number = float(values[0])
            if remember:
                self.uncorrected = number
            if not math.isfinite(corrected := number + self.bias):
                raise CastError("is not finite once its bias is added")
            # With no bias, a limit is still compared at the tensor's own precision.
            values = np.array([corrected]) if self.bias else values
        if self.threshold:
            values = self.threshold.compare(values, names, remember)
        if plan.labels:
            values = self._label(values)
        elif self._is_cast_last:
            values = cast(values, plan.data_type, plan.clamp)
        return values if plan.is_array else values.item()

    def publish(self, value: Any, status_code: int, source_time: int, now: int) -> bool:
        """Set the tag, and say whether its value or status changed."""
        changed = status_code != self.status_code or not (
            same(value, self.value) if self._is_array else value == self.value
        )
        self.set(value, status_code, source_time, now)
        if changed:
            self.change_time.update(now, now)
        return changed

    def _select(self, values: Array) -> Array:
        plan = self.plan
        if plan.index is not None:
            if plan.index >= values.size:
                raise CastError(f"has no element {plan.index} among {values.size}")
            return values[plan.index : plan.index + 1]
        if values.size != 1 and not (plan.is_array or plan.formula):
            raise CastError(f"has {values.size} elements, where it had one when the model was loaded")
        return values

    def _compute(self, values: Array, names: Values) -> Array:
        formula, form = self.plan.formula, self.plan.value_form
        assert formula
        if values.size > form.size if form.varies else values.size != form.size:
            raise CastError(f"has {values.size} elements, where its formula takes {form}")
        result = formula.evaluate({**names, VALUE: values if form.shape else values[0]})
        return np.array(result, object if isinstance(result, str) else None).ravel()

    def _label(self, values: Array) -> Array:
        labels = self.plan.labels or ()
        named = dict(zip(self.plan.classes or range(len(labels)), labels, strict=True))
        try:
            return np.array([named[number] for number in values.tolist()], object)
        except KeyError as error:
            raise CastError(f"is class {error.args[0]:g}, which has no label") from None


def evaluate(
    outputs: list[Output], results: Tensors, feeds: Tensors, remember: bool, names: Values = NO_NAMES
) -> tuple[list[Any], Status]:
    """Each output's value, None where it has none, and the first such output's OutputRange."""
    values, status = [], OK
    for output in outputs:
        try:
            values.append(output.evaluate(results, feeds, remember, names))
        except CastError as error:
            values.append(None)
            status = worse(status, Status(ErrorCode.OUTPUT_RANGE, f"{output.plan.name} {error}"))
    return values, status
