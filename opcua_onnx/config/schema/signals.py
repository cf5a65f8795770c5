"""The keys that datapoints and outputs share."""

import enum
from typing import Annotated

from opcua_onnx.config.fields import (
    VERSIONED,
    Name,
    Number,
    Section,
    Setting,
    TypeName,
    choice,
)


class Overflow(enum.StrEnum):
    """What happens to a value that its data type cannot hold."""

    ERROR = "error"
    CLAMP = "clamp"


class Signal(Section):
    """The keys that datapoints and outputs share."""

    named = True

    name: Annotated[Name, VERSIONED]
    """The variable's name: any printable text."""
    data_type: Annotated[TypeName | None, VERSIONED] = None
    """The variable's data type. Default: the tensor's."""
    scale: Annotated[Number, VERSIONED] = 1
    """The value is multiplied by this, before the offset is added."""
    offset: Annotated[Number, VERSIONED] = 0
    """Added after the scale."""
    overflow: Annotated[Overflow, choice(Overflow), VERSIONED] = Overflow.ERROR
    """With clamp, a value that does not fit becomes the nearest that does."""
    unit: Name | None = None
    """Shown as EngineeringUnits, such as degC, bar or %."""
    range: tuple[Number, Number] | None = None
    """Shown as EURange. A datapoint outside it makes the result Uncertain."""
    description: Setting | None = None
