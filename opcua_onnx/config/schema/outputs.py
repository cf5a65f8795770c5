"""The keys under a model's `outputs`."""

from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import Name, Number, Setting, choice
from opcua_onnx.config.schema.signals import Signal
from opcua_onnx.core.plan import Transform


class Output(Signal):
    """A variable under Outputs, taken from an output tensor."""

    tensor: Name | None = None
    """The ONNX output. Optional when there is one, state outputs aside."""
    transform: Annotated[Transform, choice(Transform)] | None = None
    """Applied first, before index, scale and above."""
    labels: Annotated[tuple[Setting, ...], Field(min_length=1)] | None = None
    """The text of each class, with argmax."""
    index: Annotated[int, Field(ge=0)] | None = None
    """One element of the flattened tensor. Default: all of it."""
    above: Number | None = None
    """Makes the output a Boolean: whether the value is above this."""
    hysteresis: Annotated[Number, Field(ge=0)] = 0
    """Once true, it stays true until the value has fallen this far below `above`."""
