"""The keys of an entry under `models`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import SIDE_FILE, VERSIONED, Duration, Name, Section, Setting
from opcua_onnx.config.schema.alarms import ModelAlarm
from opcua_onnx.config.schema.backends import Provider, Remote
from opcua_onnx.config.schema.entries import Entry
from opcua_onnx.config.schema.formulas import ParameterOrNumber, TimeZone
from opcua_onnx.config.schema.inputs import Datapoint, Input
from opcua_onnx.config.schema.outputs import Output
from opcua_onnx.config.schema.plcs import Link
from opcua_onnx.config.schema.timing import Active, Collect, Run


class Logger(Section):
    """The recording of collected data to CSV files."""

    keep_running: bool = False
    """Whether inference goes on while the logger records."""
    max_bytes: Annotated[int, Field(gt=0)] = 1_000_000_000
    """For all of this model's logs together."""


class Baseline(Section):
    """What the model's inputs are compared with, for its Health tags."""

    file: Annotated[Path, SIDE_FILE]
    """As `opcua-onnx learn` has written it."""
    runs: Annotated[int, Field(gt=0, le=1_000_000)] = 24
    """The inputs are Unfamiliar when more than half of this many runs had a Novelty above 1."""
    uncertain: bool = False
    """Whether Unfamiliar makes the results Uncertain."""


class Model(Entry):
    """One model: its file or server, its timing, its inputs and its outputs."""

    file: Path | None = None
    """The .onnx file, relative to this one."""
    remote: Remote | None = None
    providers: Annotated[tuple[Provider, ...], Field(min_length=1)] = (Provider(name="CPU"),)
    """Execution providers, the preferred one first."""
    session_options: Mapping[str, Setting] = Field(default_factory=dict)
    """ONNX Runtime configuration entries."""
    threads: Annotated[int, Field(gt=0, le=1024)] = 1
    timeout: Duration = 10
    """For one inference."""
    isolate: bool = False
    """Whether inference runs in a child process, where a crash or a hang harms no other model."""
    max_memory: Annotated[int, Field(ge=100_000_000, le=2**50)] | None = None
    """In bytes, for the whole process of an isolated model."""
    max_age: Duration | None = None
    """A result whose newest collect is older than this is Overdue."""
    collect: Collect | None = None
    """Absent: clients collect."""
    run: Run | None = None
    """Absent: clients run."""
    baseline: Baseline | None = None
    """Absent: no Health."""
    deploy: bool = False
    """Whether engineers may upload another version, and try it beside this one."""
    active: Active | None = None
    """Absent: always."""
    max_gap: Duration | None = None
    """A longer outage empties the windows and the state. Under collect.every, a shorter one is filled in."""
    link: Link | None = None  # the loader moves its lines to `plcs`, so it is None in a loaded model
    """This model's lines of a PLC's `read` and `write`."""
    alarm: ModelAlarm | None = None
    logger: Logger = Logger()
    files: Annotated[Mapping[Name, Path], SIDE_FILE] = Field(default_factory=dict)
    """JSON or .npz files with numbers from training, each under the name by which formulas reach it."""
    parameters: Mapping[Name, ParameterOrNumber] = Field(default_factory=dict)
    """Variables under Parameters, for formulas. Each is a number, or has `value`, `range`, `unit` and `description`."""
    time_zone: Annotated[TimeZone | None, VERSIONED] = None
    """An IANA name such as Europe/Berlin, for hour() and the other time functions."""
    data_points: tuple[Datapoint, ...] = Field(default_factory=tuple)
    """Scalar variables under Inputs that only formulas use. FLOAT by default."""
    inputs: tuple[Input, ...]
    outputs: Annotated[tuple[Output, ...], Field(min_length=1)]
