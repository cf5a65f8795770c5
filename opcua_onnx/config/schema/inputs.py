"""The keys under a model's `inputs`."""

import enum
from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import (
    VERSIONED,
    Dimension,
    Duration,
    Literal,
    Name,
    Section,
    TypeName,
    choice,
)
from opcua_onnx.config.schema.formulas import NamedFormulas, Scaler
from opcua_onnx.config.schema.signals import Signal
from opcua_onnx.core.plan import InputKind


class Layout(enum.StrEnum):
    """The order of a tensor's axes."""

    CHANNELS_LAST = "channelsLast"
    CHANNELS_FIRST = "channelsFirst"


class Datapoint(Signal):
    """A variable under Inputs, whose values feed the model."""

    max_age: Duration | None = None
    """With no write for this long, the datapoint is a bad sample, and the result that rests on it is Overdue."""
    max_flat: Duration | None = None
    """With exactly one value for this long, while the model is active, the datapoint is Uncertain."""
    initial: Literal | None = None
    """Its value, as Uncertain, until the first write."""
    constant: Annotated[Literal | None, VERSIONED] = None
    """A fixed value. The variable is then read-only."""
    source: Name | None = None
    """Another model's output to follow, as Other.Outputs.X."""
    history: bool = False
    """Record it too, where `server.history` is on. For scalars only."""


class Input(Section):
    """How one input tensor of the model is formed."""

    name: Annotated[Name | None, VERSIONED] = None
    """The ONNX input. Optional when the model has one."""
    type: Annotated[InputKind, choice(InputKind, timesSeries="timeSeries"), VERSIONED] = InputKind.SCALAR
    """How the tensor is formed: from scalars, arrays, a sliding window, one flat array, a value, or the last run."""
    size: Annotated[Dimension | None, VERSIONED] = None
    """The elements of each array, or the rows of a time series."""
    compute_delay: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """A run takes its snapshot after this many further collects."""
    data_type: TypeName | None = None
    """Checked against the model."""
    layout: Annotated[
        Annotated[Layout, choice(Layout, nchw="channelsFirst", nhwc="channelsLast")] | None, VERSIONED
    ] = None
    """channelsFirst moves the last axis to the front, behind the batch axis at rank 4."""
    shape: Annotated[tuple[Dimension, ...] | None, Field(max_length=16), VERSIONED] = None
    """Of a tensor as clients write it, of a constant or of a state."""
    reshape: Annotated[tuple[Dimension, ...] | None, Field(max_length=16), VERSIONED] = None
    """Applied after the layout."""
    value: Annotated[Literal | None, VERSIONED] = None
    """Of a constant: one value that fills it, or a list."""
    state_from: Annotated[Name | None, Field(alias="from"), VERSIONED] = None
    """The ONNX output that gives a state its next value."""
    memory: Annotated[int, Field(gt=0, le=1_000_000)] = 100
    """For how many collects a state remembers. A skipped one counts against tolerateMissed for that long."""
    data_points: tuple[Datapoint, ...] = Field(default_factory=tuple)
    """The variables that feed it, in the order that the model was trained on. A bare name is enough."""
    let: Annotated[NamedFormulas, VERSIONED] = Field(default_factory=dict)
    """Named formulas for steps on the way. They are not fed to the model."""
    features: Annotated[NamedFormulas, VERSIONED] = Field(default_factory=dict)
    """Named formulas that form the tensor, in this order, in place of the datapoints."""
    scaler: Annotated[Scaler | None, VERSIONED] = None
    """The scaling from training, applied to the features or, without those, to the datapoints."""

    @property
    def is_computed(self) -> bool:
        return bool(self.features or self.scaler)
