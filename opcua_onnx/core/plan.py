"""What a configuration means for one model file: every type and shape resolved, nothing left to check."""

import datetime
import enum
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opcua_onnx.core.formulas.features import Features
from opcua_onnx.core.formulas.scope import LOCAL_TIME, Form, Formula
from opcua_onnx.core.tensors.baseline import Baseline
from opcua_onnx.core.tensors.casts import Conversion
from opcua_onnx.core.tensors.fitting import channels_first
from opcua_onnx.core.tensors.operand import Array, DataType, Operand, Shape

VALUE = "value"  # in an output's `formula`, the result so far


class InputKind(enum.StrEnum):
    """How an input tensor is formed: the `type` key of an input."""

    SCALAR = "scalar"
    ARRAY = "array"
    TIME_SERIES = "timeSeries"
    TENSOR = "tensor"
    CONSTANT = "constant"
    STATE = "state"


class Transform(enum.StrEnum):
    """The `transform` key of an output."""

    SOFTMAX = "softmax"
    ARGMAX = "argmax"
    RECONSTRUCTION_ERROR = "reconstructionError"
    INPUT_ERRORS = "inputErrors"
    WORST_INPUT = "worstInput"

    @classmethod
    def errors(cls) -> tuple["Transform", ...]:
        """Those that compare the tensor with the one fed."""
        return cls.RECONSTRUCTION_ERROR, cls.INPUT_ERRORS, cls.WORST_INPUT


@dataclass(frozen=True, slots=True, kw_only=True)
class SignalPlan:
    """What datapoints and outputs have in common."""

    name: str
    data_type: DataType
    scale: float = 1
    offset: float = 0
    clamp: bool = False
    unit: str | None = None
    range: tuple[float, float] | None = None
    description: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class DatapointPlan(SignalPlan):
    """One variable under Inputs."""

    length: int | None = None  # the elements that count; None for a scalar
    shape: Shape | None = None  # of a tensor datapoint, which takes exactly `length` elements
    max_age: float | None = None
    max_flat: float | None = None
    initial: Any = field(default=None, compare=False)
    constant: bool = False
    source: str | None = None
    limits: tuple[float, float] | None = field(init=False)  # the range, as the datapoint's type has its ends

    def __post_init__(self) -> None:
        limits = self.range
        if limits and self.data_type.tag_type is DataType.FLOAT:  # a Float of 0.1 is within [0, 0.1]
            with np.errstate(over="ignore"):
                limits = float(np.float32(limits[0])), float(np.float32(limits[1]))
        object.__setattr__(self, "limits", limits)

    def conversion(self, target: DataType) -> Conversion:
        return Conversion(self.data_type, target, self.scale, self.offset, self.clamp)

    def takes(self, count: int) -> bool:
        """Whether an array of this many elements is a whole value."""
        return self.length is not None and (count == self.length if self.shape is not None else count >= self.length)


@dataclass(frozen=True, slots=True, kw_only=True)
class InputPlan:
    """One input tensor of the model, and how it is formed."""

    name: str
    kind: InputKind
    formed: Operand  # as the datapoints form it. For formulas: DOUBLE, or STRING if any is text
    fed: Operand  # as the model gets it
    datapoints: tuple[DatapointPlan, ...] = ()
    channels_first: bool = False
    value: Array | None = None  # of a constant
    state_from: str | None = None
    features: Features | None = None  # with `features` or `scaler`
    memory: int = 100  # of a state, in collects

    @property
    def rows(self) -> int:
        """How many elements each datapoint gives."""
        return self.formed.size // len(self.datapoints)

    def conversion(self, point: DatapointPlan) -> Conversion:
        """From a datapoint to the buffer. One that holds text for formulas holds their numbers beside it."""
        beside_text = self.formed.data_type is DataType.STRING and point.data_type is not DataType.STRING
        return point.conversion(DataType.DOUBLE if beside_text else self.formed.data_type)

    def alters(self, point: DatapointPlan) -> bool:
        """Whether the cast to the buffer's type may change this datapoint by more than a FLOAT's rounding."""
        held = self.formed.data_type
        if held in (DataType.FLOAT, DataType.DOUBLE, DataType.STRING):
            return False
        is_exact = point.data_type is held or (held.is_integer and not (point.data_type.is_float or point.clamp))
        return not is_exact or point.conversion(held).scales

    def arrange(self, values: Array) -> Array:
        """Turn rows of datapoints, or of features, into the tensor fed."""
        if self.channels_first:
            shape = (self.features.result if self.features else self.formed).shape
            values = values.reshape(shape).transpose(channels_first(len(shape))).copy()
        return values.reshape(self.fed.shape)


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputPlan(SignalPlan):
    """One variable under Outputs, and the steps from its tensor to its value."""

    tensor: str
    tensor_type: DataType
    is_array: bool = False
    transform: Transform | None = None
    labels: tuple[str, ...] | None = None
    classes: tuple[int, ...] | None = None  # the number that each label stands for. Default: its position
    reconstructs: str | None = None  # the input that a reconstruction error is measured against
    columns: Array | None = field(default=None, compare=False)  # of each element of that input, as it is fed
    index: int | None = None
    formula: Formula | None = None
    value_form: Form = field(default_factory=Form)  # of the formula's `value`
    is_corrected: bool = False
    above: float | Formula | None = None
    below: float | Formula | None = None
    hysteresis: float = 0

    @property
    def limit(self) -> float | Formula | None:
        return self.below if self.above is None else self.above

    @property
    def reads(self) -> frozenset[str]:
        """The names that its formulas take from the run."""
        own = self.formula.reads - {VALUE} if self.formula else frozenset[str]()
        return own | self.limit.reads if isinstance(self.limit, Formula) else own


@dataclass(frozen=True, slots=True)
class DelayPlan:
    """How a Boolean output follows its results. The delays are in seconds."""

    on: float = 0
    off: float = 0
    has_alarm: bool = False


@dataclass(frozen=True, slots=True)
class AlarmPlan:
    """An alarm of an output or, where that is empty, of the model itself."""

    output: str
    severity: int = 500
    message: str = ""
    after: float = 0

    @property
    def path(self) -> str:
        """Below the model."""
        return f"Alarms.{self.output}" if self.output else "Alarm"


@dataclass(frozen=True, slots=True)
class CorrectionPlan:
    """How lab samples move the bias of one output."""

    output: str
    gain: float
    limit: float | None
    max_delay: float


@dataclass(frozen=True, slots=True)
class ActivePlan:
    """When a model's machine counts as running."""

    when: Formula
    after: float
    keep: bool


@dataclass(frozen=True, slots=True)
class BaselinePlan:
    """What a model's inputs are compared with."""

    baseline: Baseline
    runs: int
    uncertain: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """All inputs and outputs of one model."""

    inputs: tuple[InputPlan, ...]
    outputs: tuple[OutputPlan, ...]
    results: dict[str, Operand] = field(default_factory=dict)  # the model's output tensors, as the trial run gave them
    own_points: InputPlan | None = None  # the model's `dataPoints`: collected like an input, and fed to no tensor
    reads: frozenset[str] = frozenset()  # the names whose values a run's formulas need, besides an input's own
    time_zone: datetime.tzinfo | None = None
    active: ActivePlan | None = None
    baseline: BaselinePlan | None = None

    @property
    def blocks(self) -> tuple[InputPlan, ...]:
        """All that is collected, logged and replayed."""
        return (*self.inputs, self.own_points) if self.own_points else self.inputs

    @property
    def datapoints(self) -> dict[str, DatapointPlan]:
        return {point.name: point for block in self.blocks for point in block.datapoints}

    @property
    def has_formulas(self) -> bool:
        return bool(self.reads or self.own_points or any(block.features for block in self.inputs))

    @property
    def collect_zone(self) -> datetime.tzinfo | None:
        """The time zone, if a run's formulas read the time."""
        return self.time_zone if LOCAL_TIME in self.reads else None

    @property
    def has_predict(self) -> bool:
        """A call has neither a history nor a time of collect."""
        return not self.states and not self.collect_zone

    @property
    def states(self) -> list[InputPlan]:
        return [block for block in self.inputs if block.state_from]

    @property
    def fetched(self) -> list[str]:
        """The output tensors that a run needs."""
        names = [output.tensor for output in self.outputs] + [b.state_from for b in self.inputs if b.state_from]
        return list(dict.fromkeys(names))


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """How a model behaves in time. It does not depend on the model file."""

    max_age: float | None = None
    compute_delay: int = 0
    tolerate_missed: float = 0
    keep_running: bool = False
    collect_every: float | None = None
    on_change: str | None = None
    collects_itself: bool = False  # in one of those two ways, or after another model's runs
    run_every: float | None = None
    collects_per_run: int | None = None
    max_gap: float | None = None
    parameters: tuple[tuple[str, float], ...] = ()  # as configured
    corrections: tuple[CorrectionPlan, ...] = ()
    has_baseline: bool = False
    delays: dict[str, DelayPlan] = field(default_factory=dict)  # by output
    alarms: tuple[AlarmPlan, ...] = ()
    has_max_flat: bool = False
    can_idle: bool = False  # it has `active`, or follows a model that may

    @property
    def is_timed(self) -> bool:
        """Whether a timer sees to it that a further run comes."""
        return bool(self.run_every or (self.collect_every and self.collects_per_run))
