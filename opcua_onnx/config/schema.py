"""Every key of the configuration. The docstrings become the JSON Schema's help for editors."""

import enum
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator

from opcua_onnx.config.fields import (
    AS_TEXT,
    Address,
    Dimension,
    Duration,
    Endpoint,
    Literal,
    Name,
    Number,
    Period,
    Section,
    Setting,
    TypeName,
    address,
    choice,
)
from opcua_onnx.core.plan import InputKind, Transform


class Mode(enum.StrEnum):
    NONE = "None"
    SIGN = "Sign"
    SIGN_AND_ENCRYPT = "SignAndEncrypt"


class Anonymous(enum.StrEnum):
    NONE = "none"
    OBSERVER = "observer"
    OPERATOR = "operator"
    ENGINEER = "engineer"


class Layout(enum.StrEnum):
    CHANNELS_LAST = "channelsLast"
    CHANNELS_FIRST = "channelsFirst"


class Overflow(enum.StrEnum):
    ERROR = "error"
    CLAMP = "clamp"


class Signal(Section):
    named = True

    name: Name
    """The variable's name: any printable text."""
    data_type: TypeName | None = None
    """The variable's data type. Default: the tensor's."""
    scale: Number = 1
    """The value is multiplied by this, before the offset is added."""
    offset: Number = 0
    """Added after the scale."""
    overflow: Annotated[Overflow, choice(Overflow)] = Overflow.ERROR
    """With clamp, a value that does not fit becomes the nearest that does."""
    unit: Name | None = None
    """Shown as EngineeringUnits, such as degC, bar or %."""
    range: tuple[Number, Number] | None = None
    """Shown as EURange. A datapoint outside it makes the result Uncertain."""
    description: Setting | None = None


class Datapoint(Signal):
    max_age: Duration | None = None
    """With no write for this long, the datapoint is a bad sample."""
    initial: Literal | None = None
    """Its value, as Uncertain, until the first write."""
    constant: Literal | None = None
    """Its value for good. It is then read-only."""
    source: Name | None = None
    """Another model's output to follow, as Other.Outputs.X."""


class Input(Section):
    name: Name | None = None
    """The ONNX input. Optional when the model has one."""
    type: Annotated[InputKind, choice(InputKind, timesSeries="timeSeries")] = InputKind.SCALAR
    """How the tensor is formed: from scalars, arrays, a sliding window, one flat array, a value, or the last run."""
    size: Dimension | None = None
    """The elements of each array, or the rows of a time series."""
    compute_delay: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """A run takes its snapshot after this many further collects."""
    data_type: TypeName | None = None
    """Checked against the model."""
    layout: Annotated[Layout, choice(Layout, nchw="channelsFirst", nhwc="channelsLast")] | None = None
    """channelsFirst moves the last axis to the front, behind the batch axis at rank 4."""
    shape: Annotated[list[Dimension], Field(max_length=16)] | None = None
    """Of a tensor as clients write it, of a constant or of a state."""
    reshape: Annotated[list[Dimension], Field(max_length=16)] | None = None
    """Applied after the layout."""
    value: Literal | None = None
    """Of a constant: one value that fills it, or a list."""
    state_from: Annotated[Name | None, Field(alias="from")] = None
    """The ONNX output that gives a state its next value."""
    data_points: list[Datapoint] = Field(default_factory=list)
    """The variables that feed it, in the order that the model was trained on. A bare name is enough."""


class Output(Signal):
    tensor: Name | None = None
    """The ONNX output. Optional when there is one, state outputs aside."""
    transform: Annotated[Transform, choice(Transform)] | None = None
    """Applied first, before index, scale and above."""
    labels: Annotated[list[Setting], Field(min_length=1)] | None = None
    """The text of each class, with argmax."""
    index: Annotated[int, Field(ge=0)] | None = None
    """One element of the flattened tensor. Default: all of it."""
    above: Number | None = None
    """Makes the output a Boolean: whether the value is above this."""
    hysteresis: Annotated[Number, Field(ge=0)] = 0
    """Once true, it stays true until the value has fallen this far below `above`."""


class Provider(Section):
    named = True

    name: Name
    """CPU, CUDA, TensorRT, CANN, MIGraphX, ROCm, OpenVINO, DirectML, or a provider's full name."""
    options: dict[str, Setting] = Field(default_factory=dict)


class Collect(Section):
    every: Period | None = None
    on_change: Name | None = None
    """A datapoint whose change collects."""
    after_run: Name | None = None
    """A model whose runs collect."""
    tolerate_missed: Annotated[float, Field(ge=0, le=1)] = 0
    """The fraction of a window's rows that may stand in for missed ticks before the result is Uncertain."""


class Run(Section):
    every: Period | None = None
    every_collects: Annotated[int, Field(gt=0)] | None = None


class Logger(Section):
    keep_running: bool = False
    """Whether inference goes on while the logger records."""
    max_bytes: Annotated[int, Field(gt=0)] = 1_000_000_000
    """For all of this model's logs together."""


class Remote(Section):
    url: Annotated[Address, PlainValidator(address("http://host:8000", "http", "https")), AS_TEXT]
    """An Open Inference Protocol (KServe v2) server."""
    model: Name
    token_env: Name | None = None
    """The environment variable that holds a bearer token."""
    ca_file: Path | None = None
    """The certificates to trust for https, in place of the system's."""


class Model(Section):
    file: Path | None = None
    """The .onnx file, relative to this one."""
    remote: Remote | None = None
    providers: Annotated[list[Provider], Field(min_length=1)] = [Provider(name="CPU")]
    """Execution providers, the preferred one first."""
    session_options: dict[str, Setting] = Field(default_factory=dict)
    """ONNX Runtime configuration entries."""
    threads: Annotated[int, Field(gt=0, le=1024)] = 1
    timeout: Duration = 10
    """For one inference."""
    max_age: Duration | None = None
    """A result whose newest collect is older than this is Overdue."""
    collect: Collect | None = None
    """Absent: clients collect."""
    run: Run | None = None
    """Absent: clients run."""
    logger: Logger = Logger()
    inputs: list[Input]
    outputs: Annotated[list[Output], Field(min_length=1)]


class Security(Section):
    modes: Annotated[list[Annotated[Mode, choice(Mode)]], Field(min_length=1)] = [Mode.SIGN_AND_ENCRYPT]
    anonymous: Annotated[Anonymous, choice(Anonymous)] = Anonymous.NONE
    """The role of a client that gives no user name."""


class Web(Section):
    listen: Annotated[Address, PlainValidator(address("127.0.0.1:8080")), AS_TEXT] = Address("127.0.0.1", 8080, "")


class Server(Section):
    endpoint: Endpoint = Address("127.0.0.1", 4840, "opc.tcp://127.0.0.1:4840")
    data_dir: Path = Path("data")
    """Holds logs/, pki/, versions/ and users."""
    security: Security | None = None
    """Required on any address but loopback."""
    web: Web | None = None
    """The status page and /metrics. Absent: no web server."""
    max_tensor_bytes: Annotated[int, Field(gt=0)] = 256 * 2**20


class PlcSecurity(Section):
    mode: Annotated[Mode, choice(Mode)]
    user: Name | None = None
    password_env: Name | None = None
    """The environment variable that holds the password."""


class Heartbeat(Section):
    node: Name
    """A tag that the PLC program keeps changing."""
    max_age: Duration = 2


class Plc(Section):
    endpoint: Endpoint
    security: PlcSecurity
    timeout: Duration = 1
    poll: Period = 0.05
    """How often commands, an `onChange` datapoint and the heartbeat are read."""
    heartbeat: Heartbeat | None = None
    read: dict[str, Name] = Field(default_factory=dict)
    """Our variables, by path, and the PLC's nodes that they follow."""
    write: dict[str, Name] = Field(default_factory=dict)
    """Our variables, by path, and the PLC's nodes that they are written to."""


class Document(Section):
    server: Server = Server()
    models: Annotated[dict[str, Model], Field(min_length=1)]
    plcs: dict[str, Plc] = Field(default_factory=dict)
