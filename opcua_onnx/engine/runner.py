"""One served model: the core's state machine, given a back end, timers and a log folder."""

import asyncio
import logging
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from opcua_onnx.config import schema
from opcua_onnx.core.handshake import Handshake
from opcua_onnx.core.model import Model, Request
from opcua_onnx.core.outputs import evaluate
from opcua_onnx.core.predict import Predictor
from opcua_onnx.core.publisher import Event, Failure, ModelChanged
from opcua_onnx.core.quality import OK, ErrorCode, RefusedError, Status, worse
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.engine.worker import InferenceWorker
from opcua_onnx.loading.models import Loaded
from opcua_onnx.loading.planning import make_policy
from opcua_onnx.storage.log_files import MAX_OPEN_LOGS, LogFolder, LogWriter
from opcua_onnx.system.timers import DeadlineTimer, Ticker

MAX_QUEUED_PREDICTS = 64
# Hundreds of models due at one instant would hold up every client. But each further instant wakes a cold processor.
PHASES = 4
COMMANDS = ("ResetRequest", "CollectRequest", "Request", "Trigger")  # in the order that they act when written together

SHUTDOWN = Status(ErrorCode.INTERRUPTED, "the server is shutting down")
_DISCARDED = Status(ErrorCode.INTERRUPTED, "the run was given up")

log = logging.getLogger(__name__)

# Brings a model's linked inputs up to date, then calls back with what, if anything, spoils the collect.
Fetch = Callable[[Callable[[Status], None]], None]


class BusyError(Exception):
    """A bounded queue is full."""


def _staggered(now: float, period: float, name: str) -> float:
    """When a timer first ticks."""
    span = min(period, 0.1)
    return now + (zlib.crc32(name.encode()) % PHASES * span / PHASES - now) % span


class Runner:
    def __init__(self, name: str, settings: schema.Model, data_dir: Path, clock: Clock) -> None:
        self.name, self.settings, self.clock = name, settings, clock
        self.model = Model(make_policy(settings), clock, self._infer, self._open_log)
        self.publisher = self.model.publisher
        self.handshake = Handshake(self.publisher, clock)
        self.logs = LogFolder(data_dir / "logs" / name, settings.logger.max_bytes)
        self.file, self.digest, self.provider = (Tag("", clock.wall()) for _ in range(3))
        self.loaded_at = Tag(0, clock.wall())
        self.loaded: Loaded | None = None
        self.predictor: Predictor | None = None
        self.linked: set[str] = set()  # the paths of the variables that follow a PLC
        self.fetch: Fetch | None = None
        self.load_listeners: list[Callable[[], None]] = []
        self.workers = self._run_worker, self._predict_worker = (
            InferenceWorker(name, settings.timeout),
            InferenceWorker(name, settings.timeout),
        )
        self._timer = DeadlineTimer(
            lambda: min(self.publisher.deadline, self.model.inputs.deadline), self._expire, clock
        )
        self._tickers: list[Ticker] = []
        self._has_ticked = self._fetching_tick = False
        self._collects_per_run = settings.run and settings.run.every_collects
        self._collects_since_run = 0
        self._stopped = False
        self.publisher.event_listeners.append(self._log_failure)
        self.publisher.on_defect = self._log_defect

    def adopt(self, loaded: Loaded) -> None:
        """Serve this model file from now on. No run may be executing."""
        first, now = self.loaded is None, self.clock.wall()
        self.loaded, self._fetched = loaded, loaded.plan.fetched
        self.model.adopt(loaded.plan)
        self.predictor = None if loaded.plan.states else Predictor(loaded.plan)
        for worker in self.workers:
            worker.expect(loaded.seconds)
        info = loaded.backend.info
        for tag, value in ((self.file, info.file), (self.digest, info.digest), (self.provider, info.provider)):
            tag.update(value, now)
        self.loaded_at.update(now, now)
        for point in self.model.inputs.datapoints.values() if first else ():
            if point.plan.max_age:
                point.watchers[self._timer.arm] = None
        for listener in self.load_listeners:
            try:
                listener()
            except Exception as error:  # the switch has been made, and the others must hear of it
                self._log_defect(error)

    async def switch(self, loaded: Loaded, resume: Callable[[], None] | None = None) -> None:
        """Adopt a version between two runs, and say so. `resume` ends an outage; the same version is then no news."""
        switched = asyncio.get_running_loop().create_future()

        def act() -> None:
            if switched.cancelled():
                return
            old = self.digest.value
            try:
                self.adopt(loaded)
                if resume:
                    resume()
            except Exception as error:
                switched.set_exception(error)
                return
            digest = self.digest.value
            log.info("%s: now serves %s, version %.12s", self.name, self.file.value, digest, extra={"kind": digest})
            if old and (not resume or old != digest):
                self.publisher.emit(ModelChanged(old, digest))
            switched.set_result(None)

        self.model.between_runs(act)
        await switched

    def start(self) -> None:
        now, collect, run = self.clock.monotonic(), self.settings.collect, self.settings.run
        if self.model.policy.max_age:
            self.publisher.listeners.append(lambda _: self._timer.arm())
        self._timer.arm()
        lag = 0.0
        if collect and collect.every:
            now = _staggered(now, collect.every, self.name)
            self._tickers.append(Ticker(collect.every, self._collect_tick, self.clock, now))
            lag = collect.every / 2  # between two collects, so that the order of the two is never chance
        if run and run.every:
            self._tickers.append(
                Ticker(run.every, lambda _: self._run_timed(), self.clock, now + min(lag, run.every / 2))
            )

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        for ticker in self._tickers:
            ticker.cancel()
        self._timer.cancel()
        self.model.shut_down(SHUTDOWN)
        for worker in self.workers:
            worker.abandon(SHUTDOWN)
            worker.close()

    def _expire(self) -> None:
        self.model.inputs.expire()
        self.publisher.expire()

    def status_tags(self, heartbeat: Tag) -> dict[str, Tag]:
        """The tags that every model has, by their path below it."""
        publisher, handshake = self.publisher, self.handshake
        return {
            "Quality": publisher.quality,
            "ErrorCode": publisher.error_code,
            "Error": publisher.error,
            "UpdateTime": publisher.update_time,
            "ChangeTime": publisher.change_time,
            "RunDuration": publisher.run_duration,
            "SampleCount": self.model.logger.sample_count,
            "Ready": publisher.ready,
            "Busy": publisher.busy,
            "RunId": publisher.run_id,
            "RunCount": publisher.run_count,
            "ErrorCount": publisher.error_count,
            "Commands.Request": handshake.request,
            "Commands.Ack": publisher.ack,
            "Commands.CollectRequest": handshake.collect_request,
            "Commands.ResetRequest": handshake.reset_request,
            "Commands.Trigger": handshake.trigger,
            "Commands.Done": publisher.done,
            "Commands.Heartbeat": heartbeat,
            "Info.File": self.file,
            "Info.Digest": self.digest,
            "Info.Provider": self.provider,
            "Info.LoadedAt": self.loaded_at,
            "Diagnostics.CollectCount": publisher.collect_count,
            "Diagnostics.MissedCollectCount": publisher.missed_count,
            "Diagnostics.SupersededCount": publisher.superseded_count,
        }

    def why_not(self, command: str) -> str:
        """Why this model does not take a command; empty if it does."""
        if command in ("Request", "Trigger") and self.settings.run:
            return "a model with `run` configured has no handshake"
        if (
            command == "CollectRequest"
            and self.settings.collect
            and self.settings.collect.every
            and self.model.inputs.windows
        ):
            return "a timer collects this model's time series, and a further row would bend its time axis"
        return ""

    def collect(self, fault: Status = OK, then: Callable[[bool], None] | None = None, windows: bool = True) -> None:
        """Collect, after reading any linked inputs afresh. `then` learns whether anything was stored."""
        if self.fetch:
            self.fetch(lambda late: self._collect(worse(fault, late), then, windows))
        else:
            self._collect(fault, then, windows)

    def collect_if_changed(self, fault: Status = OK) -> None:
        """For `collect: {onChange}`. Call it once all the values that arrived together are in place."""
        name = self.settings.collect and self.settings.collect.on_change
        if name and self.loaded and self.model.inputs.datapoints[name].take_change():
            self.collect(fault)

    def command(self, name: str, value: Any, fault: Status = OK) -> None:
        """Take a value for one of COMMANDS. `fault` is what was wrong with the data that came with it."""
        handshake = self.handshake
        if name == "ResetRequest":
            if handshake.command(handshake.reset_request, value):
                self.reset()
        elif name == "CollectRequest":
            if handshake.command(handshake.collect_request, value):
                self.collect(fault)
        elif request := handshake.write_request(value) if name == "Request" else handshake.write_trigger(value):
            request.fault = fault
            self.collect(fault, lambda _: self.model.run(request), windows=self.settings.collect is None)

    def resume_commands(self, found: dict[str, Any], status: Status) -> None:
        """Take the commands of a PLC that has just connected. None acts; a request is answered with `status`."""
        handshake, publisher, now = self.handshake, self.publisher, self.clock.wall()
        tags = (handshake.reset_request, handshake.collect_request, handshake.request, handshake.trigger)
        for name, tag in zip(COMMANDS, tags, strict=True):
            if name in found:
                handshake.command(tag, found[name])
        if found.get("Request") or found.get("Trigger"):
            self.model.interrupt(status)
            publisher.ack.update(found.get("Request", 0), now)
            publisher.done.update(found.get("Trigger", False), now)
            publisher.report(status)

    def reset(self) -> None:
        self._collects_since_run = 0
        self.model.reset()
        if not self.model.executing:  # the caller whom it interrupted may have sent another run in the same request
            self._run_worker.abandon(_DISCARDED)

    def set_sample_count(self, count: int) -> None:
        if count and not self.model.logger.pending and len(self.logs.writers) >= MAX_OPEN_LOGS:
            raise BusyError
        self.model.set_sample_count(count)

    def predict(self, arguments: Sequence[Any], answer: Callable[[list[Any], Status], None]) -> None:
        assert self.loaded and self.predictor
        if self._stopped:
            answer([], SHUTDOWN)
            return
        if len(self._predict_worker.jobs) >= MAX_QUEUED_PREDICTS:
            raise BusyError
        try:
            feeds, status = self.predictor.feed(arguments)
        except RefusedError as refusal:
            answer([], refusal.status)
            return
        outputs = self.predictor.outputs  # of this file, even if another is swapped in meanwhile

        def done(outcome: Tensors | Status, _: int) -> None:
            if isinstance(outcome, Status):
                answer([], outcome)
                return
            try:
                values, out_of_range = evaluate(outputs, outcome, feeds, False)
            except Exception as error:
                values, out_of_range = [], self._log_defect(error)
            answer(values, status if out_of_range is OK else out_of_range)

        self._predict_worker.submit(self.loaded.backend, feeds, self._fetched, done)

    def _collect(self, fault: Status, then: Callable[[bool], None] | None, windows: bool) -> None:
        try:
            stored = self.model.collect(windows, fault)
        except Exception as error:  # a timer or a handshake waits for `then`, and must not run on the collect before
            stored = False
            self.model.inputs.invalidate(self._log_defect(error))
        if self._collects_per_run and stored:
            self._collects_since_run += 1
            if self._collects_since_run >= self._collects_per_run and self.model.inputs.full:
                self._collects_since_run = 0
                self._run_timed()
        if then:
            then(stored)

    def _collect_tick(self, missed: int) -> None:
        if not self._has_ticked:  # the time axis begins here, however long the start took
            self._has_ticked, missed = True, 0
        missed += self._fetching_tick  # a PLC's answer that is still out will serve for this tick instead
        if missed:
            self.model.miss(missed)
        if not self.fetch:
            self._collect(OK, None, True)
        elif not self._fetching_tick:
            self._fetching_tick = True
            self.collect(then=lambda _: setattr(self, "_fetching_tick", False))

    def _run_timed(self) -> None:
        self.model.run(Request(timed=True))

    def _infer(self, request: Request) -> None:
        def done(outcome: Tensors | Status, duration: int) -> None:
            try:
                if isinstance(outcome, Status):
                    self.model.fail(request, outcome)
                else:
                    self.model.finish(request, outcome, duration)
            except Exception as error:
                self.model.fail(request, self._log_defect(error))

        assert self.loaded and request.feeds is not None
        if self._run_worker.jobs:  # the core has one run at a time, so it has given that one up
            self._run_worker.abandon(_DISCARDED)
        self._run_worker.submit(self.loaded.backend, request.feeds, self._fetched, done)

    def _open_log(self, ended: Callable[[str], None]) -> LogWriter:
        return self.logs.open(self.model.inputs.plans, self.clock.wall(), ended)

    def _log_failure(self, event: Event) -> None:
        if isinstance(event, Failure):
            code, reason = event.status
            log.warning("%s: %s: %s", self.name, code.label, reason, extra={"kind": code})

    def _log_defect(self, error: Exception) -> Status:
        """Memory has run out, or this program is at fault. The run fails, and the model goes on."""
        log.error("%s: an internal error", self.name, exc_info=error)
        return Status(ErrorCode.RUN_FAILED, f"the server met a {type(error).__name__}: see its log")
