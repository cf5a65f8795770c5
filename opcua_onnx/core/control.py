"""What makes a model collect and run: a client's call, a command tag, a timer's tick, or a change of a datapoint."""

import math
from collections.abc import Callable
from typing import Any

from opcua_onnx.core.collect.sources import Sources
from opcua_onnx.core.model import Model
from opcua_onnx.core.pauses.activity import Activity
from opcua_onnx.core.pauses.flat import FlatSignals
from opcua_onnx.core.pauses.gaps import Gaps
from opcua_onnx.core.quality import OK, ErrorCode, Status, worse
from opcua_onnx.core.run import Request

COMMANDS = ("ResetRequest", "CollectRequest", "Request", "Trigger")  # in the order that they act when written together


class Control:
    """Turns all of those into collects and runs of one model, after asking its sources for fresh values."""

    def __init__(self, model: Model) -> None:
        self.sources = Sources()
        self._model, self._policy = model, model.policy
        self.gaps = Gaps(model) if model.policy.max_gap else None
        self.activity = Activity(model) if model.policy.can_idle else None
        self.flat = FlatSignals(model) if model.policy.has_max_flat else None
        self._is_plain = not (self.gaps or self.activity or self.flat)
        self._resumed: float | None = None  # when the newest row was due, if the buffers are an earlier model's
        self.unanswered = 0  # collects that wait for a source
        self._has_ticked = self._fetching_tick = False
        self._collects_since_run = 0
        self.next_tick = -math.inf  # when the first collect is due, if it continues another model's time axis
        self.missed_runs: int | None = None  # at most, if its runs continue those of a model that it has replaced

    def why_not(self, command: str) -> str:
        """Why this model does not take a command; empty if it does."""
        policy = self._policy
        if command in ("Request", "Trigger") and (policy.run_every or policy.collects_per_run):
            return "a model with `run` configured has no handshake"
        if command == "CollectRequest" and policy.collect_every and self._model.inputs.windows:
            return "a timer collects this model's time series, and a further row would bend its time axis"
        return ""

    def collect(self, fault: Status = OK, then: Callable[[bool], None] | None = None, windows: bool = True) -> None:
        """Collect, after reading any linked inputs afresh. `then` learns whether anything was stored."""
        if self.sources.fetches:
            self.unanswered += 1
            self.sources.fetch(lambda late: self._answered(worse(fault, late), then, windows))
        else:
            self._collect(fault, then, windows)

    def collect_if_changed(self, fault: Status = OK) -> None:
        """For `collect: {onChange}`. Call it once all the values that arrived together are in place."""
        name = self._policy.on_change
        if name and self._model.plan and self._model.inputs.datapoints[name].take_change():
            self.collect(fault)

    def command(self, name: str, value: Any, fault: Status = OK) -> None:
        """Take a value for one of COMMANDS. `fault` is what was wrong with the data that came with it."""
        handshake = self._model.handshake
        if name == "ResetRequest":
            if handshake.command(handshake.reset_request, value):
                self.reset()
        elif name == "CollectRequest":
            if handshake.command(handshake.collect_request, value):
                self.collect(fault)
        elif request := handshake.write_request(value) if name == "Request" else handshake.write_trigger(value):
            request.fault = fault
            self.collect(fault, lambda _: self._model.run(request), windows=not self._policy.collects_itself)

    def resume_commands(self, found: dict[str, Any], status: Status) -> None:
        """Take the commands of a PLC that has just connected. None acts; a request is answered with `status`."""
        model, handshake = self._model, self._model.handshake
        tags = (handshake.reset_request, handshake.collect_request, handshake.request, handshake.trigger)
        for name, tag in zip(COMMANDS, tags, strict=True):
            if name in found:
                handshake.command(tag, found[name])
        request = Request(ack=found.get("Request", 0), done=found.get("Trigger", False))
        if request.ack or request.done:
            model.interrupt(status)
            handshake.acknowledge(request, model.clock.wall())
            model.publisher.report(status)

    def reset(self) -> None:
        self._collects_since_run = 0
        self._model.reset()

    def resume(self, ticked: float, missed: int) -> None:
        """The buffers hold what an earlier model had collected up to this time. The ticks since then were missed."""
        self._resumed, self._has_ticked = ticked, False
        if self.gaps:
            self.gaps.ticked, self.gaps.missed = ticked, missed

    def continue_from(self, other: "Control") -> None:
        """After `resume`, for the model that this one replaces: collects and runs keep their pace."""
        self._collects_since_run = other._collects_since_run
        if self._resumed is not None and self._policy.collect_every:
            self.next_tick = self._resumed + self._policy.collect_every

    def miss(self, ticks: int) -> None:
        """These collects did not take place."""
        if self.activity and self.activity.is_idle:
            return
        if self.gaps:
            self.gaps.fill(ticks)
        else:
            self._model.miss(ticks)

    def collect_tick(self, missed: int, fault: Status = OK) -> None:
        """The collect timer has ticked, or the model of `afterRun` has run, after this many times that were missed."""
        if not self._has_ticked:  # the time axis begins here, however long the start took
            missed, period = 0, self._policy.collect_every
            if period and self._resumed is not None:
                missed = round((self._model.clock.monotonic() - self._resumed) / period) - 1
            if missed < 0:  # the new timer's tick is nearer to the last row than to the next
                return
            self._has_ticked = True
        missed += self._fetching_tick  # a PLC's answer that is still out will serve for this tick instead
        if missed:
            self.miss(missed)
        if not self.sources.fetches:
            self._collect(fault, None, True)
        elif not self._fetching_tick:
            self._fetching_tick = True
            self.collect(fault, self._end_tick)

    def run_tick(self, missed: int) -> None:
        """Likewise for `run: {every}`."""
        if self.activity and self._model.obstacle.code is ErrorCode.INACTIVE:
            return
        if missed:
            self._model.miss_runs(missed)
        self._model.run(Request(timed=True))

    def _answered(self, fault: Status, then: Callable[[bool], None] | None, windows: bool) -> None:
        self.unanswered -= 1
        self._collect(fault, then, windows)

    def _end_tick(self, stored: bool) -> None:
        self._fetching_tick = False

    def _store(self, fault: Status, windows: bool) -> bool:
        if self.activity:
            fault = worse(fault, self.activity.judge())
        is_idle = bool(self.activity and self.activity.is_idle)
        if self.flat:
            fault = worse(fault, self.flat.judge(is_idle))
        if is_idle:
            if self.gaps:
                self.gaps.idle()
            return False
        return (not self.gaps or not windows or self.gaps.admit(fault)) and self._model.collect(windows, fault)

    def _collect(self, fault: Status, then: Callable[[bool], None] | None, windows: bool) -> None:
        model = self._model
        try:
            stored = model.collect(windows, fault) if self._is_plain else self._store(fault, windows)
        except Exception as error:  # a timer or a handshake waits for `then`, and must not run on the collect before
            stored = False
            model.inputs.invalidate(model.publisher.on_defect(error))
        if self._policy.collects_per_run and stored:
            self._collects_since_run += 1
            if self._collects_since_run >= self._policy.collects_per_run and model.inputs.full:
                self._collects_since_run = 0
                model.run(Request(timed=True))
        if then:
            then(stored)
