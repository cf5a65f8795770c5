"""The keys under a model's `outputs`."""

from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import VERSIONED, Name, Number, Setting, choice
from opcua_onnx.config.schema.signals import Signal
from opcua_onnx.core.plan import Transform


class Output(Signal):
    """A variable under Outputs, taken from an output tensor."""

    tensor: Annotated[Name | None, VERSIONED] = None
    """The ONNX output. Optional when there is one, state outputs aside."""
    transform: Annotated[Annotated[Transform, choice(Transform)] | None, VERSIONED] = None
    """Applied first, before index, scale and above."""
    labels: Annotated[tuple[Setting, ...] | None, Field(min_length=1), VERSIONED] = None
    """The text of each class, with argmax."""
    index: Annotated[int | None, Field(ge=0), VERSIONED] = None
    """One element of the flattened tensor. Default: all of it."""
    class_: Annotated[Setting | None, Field(alias="class"), VERSIONED] = None
    """The probability of this class of a ZipMap, wherever the model puts it. In place of `index`."""
    above: Annotated[Number | None, VERSIONED] = None
    """Makes the output a Boolean: whether the value is above this."""
    hysteresis: Annotated[Number, Field(ge=0)] = 0
    """Once true, it stays true until the value has fallen this far below `above`."""
