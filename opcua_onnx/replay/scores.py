"""Running totals of how an output agrees with the truth, or with another model's."""

import math
from typing import Any

import numpy as np

from opcua_onnx.core.plan import OutputPlan, Transform
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.replay.csv.reading import Bad

_CLASSES = (Transform.ARGMAX, Transform.WORST_INPUT)


def truth_type(output: OutputPlan) -> DataType:
    return DataType.STRING if output.data_type is DataType.STRING else DataType.DOUBLE


def as_output(truth: Any, output: OutputPlan) -> Any:
    """A cell of the truth column in the output's terms; None if it has no value."""
    if truth.__class__ is Bad:
        return None
    if output.labels and truth not in output.labels:
        for number, label in zip(output.classes or range(len(output.labels)), output.labels, strict=True):
            if truth.casefold() == label.casefold():
                return label
            if truth in (str(number), f"{number}.0") and not any(map(str.isdigit, output.labels)):
                return label
    return bool(truth) if output.data_type is DataType.BOOL or output.limit is not None else truth


class Score:
    """The error or the accuracy of one output, over the rows so far."""

    def __init__(self, output: OutputPlan) -> None:
        kind = output.data_type
        classes = output.limit is not None or (output.transform in _CLASSES and not output.formula)
        self._measured = (kind.is_float or kind.is_integer) and not classes
        self._counted = not kind.is_float or classes
        self._rows = self._equal = 0
        self._absolute = self._square = self._signed = self._largest = 0.0

    def add(self, value: Any, reference: Any) -> None:
        if value is None or reference is None or np.shape(value) != np.shape(reference) or not np.size(value):
            return
        self._rows += 1
        if self._counted:
            self._equal += bool(np.all(value == reference))
        if not self._measured:
            return
        if isinstance(value, np.ndarray):
            errors = value.astype(np.float64) - reference
            signed, absolute, square = errors.mean(), np.abs(errors).mean(), np.square(errors).mean()
            largest = np.abs(errors).max()
        else:
            signed = float(value - reference)
            absolute = largest = abs(signed)
            square = signed * signed
        self._signed += signed
        self._absolute += absolute
        self._square += square
        self._largest = max(self._largest, largest)

    def summary(self) -> dict[str, Any]:
        rows, figures = self._rows, {}
        if rows and self._counted:
            figures["accuracy"] = self._equal / rows
        if rows and self._measured:
            figures |= {"mae": self._absolute / rows, "rmse": math.sqrt(self._square / rows)}
            figures |= {"bias": self._signed / rows, "max": self._largest}
        return {"rows": rows} | {name: float(x) if math.isfinite(x) else None for name, x in figures.items()}
