"""The keys under a model's `outputs`."""

import math
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from opcua_onnx.config.fields import VERSIONED, Duration, Name, Number, Section, Setting, choice, wrong
from opcua_onnx.config.schema.alarms import Alarm
from opcua_onnx.config.schema.formulas import FormulaText
from opcua_onnx.config.schema.signals import Signal
from opcua_onnx.core.plan import Transform


def _limit(value: Any) -> float | str:
    """A plain number is held as one, so that 1 and 1.0 are the same version. A formula keeps its line."""
    if not isinstance(value, str):
        raise wrong("must be a number or a formula", "Put a formula in single quotes if it begins with [ or {.")
    try:
        number = float(value)
    except ValueError:
        return value
    if not math.isfinite(number):
        raise wrong(f"is `{value}`", "Give a finite number.")
    return number


Limit = Annotated[float | str, PlainValidator(_limit), WithJsonSchema({"type": ["number", "string"]})]


class Correct(Section):
    """A bias that follows lab samples: bias += gain * (measured - uncorrected result at the sample's time - bias)."""

    gain: Annotated[Number, Field(gt=0, le=1)]
    """The share of a sample's error that the bias takes on."""
    limit: Annotated[Number, Field(gt=0)] | None = None
    """A sample that would take the bias past plus or minus this is refused."""
    max_delay: Duration = 86_400
    """A sample that is older than this is refused."""


class Output(Signal):
    """A variable under Outputs, taken from an output tensor."""

    tensor: Annotated[Name | None, VERSIONED] = None
    """The ONNX output. Optional when there is one, state outputs aside."""
    transform: Annotated[Annotated[Transform, choice(Transform)] | None, VERSIONED] = None
    """Applied first, before index, scale, formula, and above or below."""
    labels: Annotated[tuple[Setting, ...] | None, Field(min_length=1), VERSIONED] = None
    """The text of each class: of an argmax, or of an output that is a whole number."""
    index: Annotated[int | None, Field(ge=0), VERSIONED] = None
    """One element of the flattened tensor. Default: all of it."""
    class_: Annotated[Setting | None, Field(alias="class"), VERSIONED] = None
    """The probability of this class of a ZipMap, wherever the model puts it. In place of `index`."""
    formula: Annotated[FormulaText | None, VERSIONED] = None
    """Applied after scale and offset. In it, `value` is the result so far, and a datapoint is its newest sample."""
    correct: Correct | None = None
    """Adds a bias that follows lab samples, after the formula and before `above` or `below`."""
    above: Annotated[Limit | None, VERSIONED] = None
    """Makes the output a Boolean: whether the value is above this number or formula."""
    below: Annotated[Limit | None, VERSIONED] = None
    """Makes the output a Boolean: whether the value is below this number or formula."""
    hysteresis: Annotated[Number, Field(ge=0)] = 0
    """Once true, it stays true until the value has come back this far past `above` or `below`."""
    on_delay: Duration = 0
    """A Boolean turns true only once every result for this long has said so."""
    off_delay: Duration = 0
    """A Boolean turns false only once every result for this long has said so."""
    alarm: Alarm | None = None

    @property
    def limit(self) -> float | str | None:
        return self.below if self.above is None else self.above
