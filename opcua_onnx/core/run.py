"""A run: the request while it is pending, and the record that it leaves. Also the other events of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opcua_onnx.core.collect.feeding import Preparation
from opcua_onnx.core.collect.inputs import Snapshot
from opcua_onnx.core.plan import OutputPlan
from opcua_onnx.core.quality import OK, Status
from opcua_onnx.core.tensors.operand import Tensors

# How a run request ended, with its RunId. No status: a newer request replaced it.
Answer = Callable[[int, Status | None], None]


@dataclass(slots=True, eq=False)
class Request:
    """A run that has been asked for and has no outcome yet."""

    answer: Answer | None = None
    timed: bool = False
    fault: Status = OK  # what was already wrong with it when it was made
    ack: int = 0  # what Ack becomes while the outputs hold its outcome
    done: bool = False
    run_id: int = 0
    due: int = 0
    collects: int = 1  # since the run before, the missed ones included
    skipped_collects: int = 0  # those of them that were missed, or belonged to a request that it replaced
    skipped_runs: int = 0
    at_miss: bool = False  # its compute delay ended at a missed tick
    snapshot: Snapshot | None = None
    preparation: Preparation | None = None  # in a model that has formulas
    feeds: Tensors | None = None


@dataclass(slots=True)
class Span:
    """What has happened since the last snapshot."""

    collects: int = 0  # the missed ones included
    missed: int = 0
    skipped_runs: int = 0
    odd_ticks: int = 0  # missed ones that do not make up a whole run yet
    unasked_runs: int = 0  # since the last request. Under a compute delay, they are missing only when they fall due

    def hand_to(self, request: Request) -> None:
        request.collects, request.skipped_collects = self.collects or 1, self.missed
        if self.skipped_runs > request.skipped_runs:
            request.skipped_runs = self.skipped_runs
        self.collects = self.missed = self.skipped_runs = 0


class Run(NamedTuple):
    """How one run ended, with or without values. Nothing in it changes, so a listener may keep it."""

    run_id: int
    version: str
    status: Status  # the worst of its outputs'
    value_status: Status  # of those outputs that have a value
    outputs: tuple[OutputPlan, ...]
    values: Sequence[Any]  # None where an output has none
    feeds: Tensors  # empty if the model was not run
    collected_at: int  # wall time of the newest collect behind it
    ended_at: int
    duration: int = 0  # of the inference, in nanoseconds
    skipped_runs: int = 0  # since the run before: those that were replaced, or whose ticks were missed
    snapshot: Snapshot | None = None  # from which `feeds` were made, if the model gave results
    uncorrected: Sequence[Any] = ()  # in a model with a `correct`: what `values` would be with no bias

    @property
    def has_values(self) -> bool:
        return self.status is OK or any(value is not None for value in self.values)


class Failure(NamedTuple):
    """An Error event."""

    run_id: int
    status: Status


class ModelChanged(NamedTuple):
    """Another version is served from now on."""

    old_digest: str
    new_digest: str
    old_version: str
    new_version: str


Event = Run | Failure | ModelChanged  # a Run is an event, HasRun, only if it has values
