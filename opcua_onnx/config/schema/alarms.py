"""The keys of an `alarm`, on an output or on a model."""

from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import Duration, Section, Setting


class Alarm(Section):
    """An alarm that is active while a Boolean output is true."""

    severity: Annotated[int, Field(ge=1, le=1000)] = 500
    """From 1 to 1000, the most urgent."""
    message: Annotated[Setting, Field(max_length=1000)] | None = None
    """What the operator reads."""


class ModelAlarm(Alarm):
    """An alarm that is active while the model gives no usable result."""

    after: Duration = 30
    """For how long the model must have been bad."""
