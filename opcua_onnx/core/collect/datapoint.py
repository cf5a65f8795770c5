"""A model's input variable. Each sample is judged and converted once, when it is written."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opcua_onnx.core.plan import DatapointPlan
from opcua_onnx.core.quality import (
    BAD,
    BAD_NO_COMMUNICATION,
    BAD_WAITING_FOR_INITIAL_DATA,
    GOOD,
    OK,
    UNCERTAIN,
    UNCERTAIN_INITIAL_VALUE,
    UNCERTAIN_LAST_USABLE_VALUE,
    ErrorCode,
    Status,
    worse,
)
from opcua_onnx.core.tag import Clock, Tag, same
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.core.tensors.operand import Array, DataType


def judge(plan: DatapointPlan, value: Any) -> Status:
    """Hold a finite value, or an array of them, to the datapoint's range."""
    if plan.data_type is DataType.STRING:
        try:
            "".join(value).encode()
        except UnicodeError:
            return Status(ErrorCode.BAD_INPUT, f"{plan.name} is not valid UTF-8")
    elif plan.range and plan.limits:
        low, high = plan.limits
        least, most = (value.min().item(), value.max().item()) if isinstance(value, np.ndarray) else (value, value)
        if least < low or most > high:
            limits = f"{plan.range[0]:g} to {plan.range[1]:g}"
            return Status(ErrorCode.UNCERTAIN_INPUT, f"{plan.name} is outside its range of {limits}")
    return OK


class BadSample(Status):
    """The status of a sample that its writer gave as bad. It keeps its datapoint's name when it reaches the model."""

    datapoint: str


class Datapoint(Tag):
    """The tag of one input variable. It checks and converts each value that it is given."""

    __slots__ = (
        "_faulty",
        "_judged",
        "_parts",
        "_seen",
        "arrived",
        "lapses_when_bad",
        "on_deadline",
        "plan",
        "slots",
        "status",
        "usable_until",
    )

    def __init__(self, plan: DatapointPlan, faulty: dict["Datapoint", None], clock: Clock) -> None:
        super().__init__(None, clock.wall())
        self.plan = plan
        self.slots: list[tuple[Array, Any, Callable[[Any], Any]]] = []  # where, in each input, its converted value goes
        self.arrived = math.inf  # monotonic time of the last write, while that value can still grow too old
        # Until when results that rest on it may stay Good. Only a usable sample moves that later.
        self.usable_until = math.inf
        self.lapses_when_bad = False  # for a model in which no run need ever come to show a bad sample
        self.on_deadline: Callable[[], None] | None = None  # told when `deadline` may have moved closer
        self.status = Status(ErrorCode.NO_DATA, f"{plan.name} has no value yet")
        self._judged = plan.range is not None or plan.data_type is DataType.STRING
        # Values, statuses and arrival times by element, while it is written in ranges.
        self._parts: tuple[Array, Array, Array] | None = None
        self._seen: tuple[Any, int] = (None, self.status_code)
        self._faulty = faulty  # shared within a model, so that a collect need not look at valid datapoints
        faulty[self] = None

    def start(self, clock: Clock) -> None:
        """Take the configured value, once the inputs have given their slots."""
        if self.plan.initial is not None:
            status_code = GOOD if self.plan.constant else UNCERTAIN_INITIAL_VALUE
            self.write(self.plan.initial, status_code, clock.wall(), clock.wall(), clock.monotonic())
            self.take_change()

    def convert_anew(self, now: int) -> None:
        """Fill new slots from the value that it holds, which grows no younger by that."""
        if self.plan.constant:
            self.write(self.plan.initial, GOOD, now, now, self.arrived)
        elif self.value is None or isinstance(self.status, BadSample):
            self._record(self.status)
        else:
            parts = self._parts
            self.write(self.value, self.status_code, self.source_time, self.server_time, self.arrived)
            self._parts = parts

    def take_change(self) -> bool:
        """Whether the value or status differs from when this was last asked."""
        (value, status_code), self._seen = self._seen, (self.value, self.status_code)
        return status_code != self.status_code or not same(value, self.value)

    @property
    def sample(self) -> Any:
        """The value as a log shows it: None for a bad sample."""
        return None if self.status.code is ErrorCode.BAD_INPUT else self.value

    def write(self, value: Any, status_code: int, source_time: int, now: int, arrived: float, why: str = "") -> None:
        """Take a value of the datapoint's type and length. `why` makes it a bad sample, whatever its status."""
        self._parts = None
        before = self.deadline if self.on_deadline else 0
        self.arrived = arrived
        if self.plan.length is not None and value is not None and len(value) > self.plan.length:
            value = value[: self.plan.length].copy()  # no input uses the rest, and a view would keep it in memory
        if status_code >= BAD or why:
            value = None if status_code >= BAD else value
            status = self._unusable(status_code, why)
        else:
            try:
                for staging, place, convert in self.slots:
                    staging[place] = convert(value)
                status = OK
            except CastError as error:
                status = Status(ErrorCode.BAD_INPUT, f"{self.plan.name} {error}")
            if self._judged and status is OK:
                status = judge(self.plan, value)
            if status_code >= UNCERTAIN:
                state = "still has its initial value" if status_code == UNCERTAIN_INITIAL_VALUE else "is Uncertain"
                status = worse(status, Status(ErrorCode.UNCERTAIN_INPUT, f"{self.plan.name} {state}"))
        if status is not self.status:
            self._record(status)
        if self.on_deadline:
            if status.code.quality:
                self.usable_until = self._expiry
            elif self.lapses_when_bad:
                self.usable_until = -math.inf
            if self.deadline < before:
                self.on_deadline()
        self.set(value, status_code, source_time, now)

    def write_range(
        self, start: int, values: Array, status_code: int, source_time: int, now: int, arrived: float
    ) -> bool:
        """Replace some elements, unless they lie past the end. The array is as bad and as old as its worst one."""
        assert self.plan.length is not None
        if self._parts:
            whole, statuses, arrivals = self._parts
        else:
            whole = np.zeros(self.plan.length, values.dtype) if self.value is None else self.value
            statuses = np.full(len(whole), self.status_code, np.uint32)
            arrivals = np.full(len(whole), self.arrived)
        end = start + len(values)
        if end > len(whole):
            return False
        whole = whole.copy()
        whole[start:end], statuses[start:end], arrivals[start:end] = values, status_code, arrived
        why = ""
        if self.plan.max_age:  # an element does not stay young because its neighbour is written
            statuses[(arrivals + self.plan.max_age < arrived) & (statuses < BAD)] = UNCERTAIN_LAST_USABLE_VALUE
            if (statuses == UNCERTAIN_LAST_USABLE_VALUE).any():
                why = f"has elements that have had no write for {self.plan.max_age:g} s"
            else:
                arrived = float(arrivals.min())
        self.write(whole, int(statuses.max()), source_time, now, arrived, why)
        self._parts = whole, statuses, arrivals
        return True

    @property
    def deadline(self) -> float:
        """When `expire` next has something to do."""
        return min(self._expiry, self.usable_until)

    def expire(self, moment: float, now: int) -> str:
        """Make a value that has had no write for `maxAge` a bad sample. Says why, if results lapse with it."""
        if self._expiry < moment:
            if self.status_code < BAD:
                why, parts = f"has had no write for {self.plan.max_age:g} s", self._parts
                self.write(self.value, UNCERTAIN_LAST_USABLE_VALUE, now, now, math.inf, why)
                self._parts = parts  # some elements may still be young
                self.take_change()  # so that the same value again is a change
            self.arrived = math.inf
        if self.usable_until >= moment:
            return ""
        self.usable_until = math.inf
        return self.status.reason

    @property
    def _expiry(self) -> float:
        return self.arrived + self.plan.max_age if self.plan.max_age else math.inf

    def _unusable(self, status_code: int, why: str) -> Status:
        if (
            status_code in (BAD_WAITING_FOR_INITIAL_DATA, BAD_NO_COMMUNICATION)
            and self.status.code is ErrorCode.NO_DATA
        ):
            return self.status  # a source that has not been reached yet has given no sample, not even a bad one
        status = BadSample(ErrorCode.BAD_INPUT, f"{self.plan.name} {why or f'has the Bad status 0x{status_code:08X}'}")
        status.datapoint = self.plan.name
        return status

    def _record(self, status: Status) -> None:
        self.status = status
        if status is OK:
            del self._faulty[self]
            return
        self._faulty[self] = None
        if status.code is ErrorCode.BAD_INPUT:
            for staging, place, _ in self.slots:
                if staging.dtype.kind == "f":
                    staging[place] = np.nan  # how a window of floats remembers a bad sample for the log
