"""The collect/run state machine of one model. It hands inferences out, and is told how they ended."""

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Protocol

from opcua_onnx.core.collect.feeding import Feeds
from opcua_onnx.core.collect.inputs import Inputs, Snapshot
from opcua_onnx.core.collect.state import SavedState
from opcua_onnx.core.handshake import Handshake
from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.logger import Logger, OpenLog
from opcua_onnx.core.outputs import Output, evaluate
from opcua_onnx.core.outputs.delays import Delays
from opcua_onnx.core.outputs.output import NO_NAMES
from opcua_onnx.core.plan import Plan, Policy
from opcua_onnx.core.publisher import Publisher
from opcua_onnx.core.quality import OK, ErrorCode, RefusedError, Status, is_standstill, worse
from opcua_onnx.core.run import Failure, Request, Run, Span
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.core.trust.correction import Correction
from opcua_onnx.core.trust.health import Health
from opcua_onnx.core.warning import Warnings

SPARE_DELAYED_RUNS = 1000  # beyond one for each collect of the compute delay

_RESET = Status(ErrorCode.INTERRUPTED, "a Reset met the pending run")
_LOGGING = Status(ErrorCode.LOGGING, "the model is not run while the data logger records")


class Executor(Protocol):
    """Runs a model's inferences, one at a time."""

    def start(self, feeds: Feeds, done: Callable[[Tensors | Status, int], None]) -> None:
        """Call back, at once or later, with the results or why there are none, and the nanoseconds taken."""

    def abandon(self) -> None:
        """Nobody waits for the inference any more."""


def _columns(plan: Plan) -> list[list[str]]:
    return [[point.name for point in block.datapoints] for block in plan.blocks]


def _reraise(error: Exception) -> Status:
    raise error


class Model:
    """Collects into the buffers, queues the run requests, and publishes how each one ended."""

    def __init__(
        self,
        policy: Policy,
        clock: Clock,
        executor: Executor,
        open_log: OpenLog,
        on_defect: Callable[[Exception], Status] = _reraise,
    ) -> None:
        self.policy = policy
        self.clock = clock
        self.publisher = Publisher(clock, on_defect)
        self.handshake = Handshake(clock)
        self.warnings = Warnings(clock)
        self.health = Health(self.publisher, clock) if policy.has_baseline else None
        self.corrections = {
            each.output: Correction(each, policy.delays.get(each.output), clock) for each in policy.corrections
        }
        self.on_inputs: Listeners[()] = Listeners()  # it has got its datapoints
        self.on_deadline: Listeners[()] = Listeners()  # `deadline` may have moved closer
        self.logger = Logger(open_log, lambda why: self.publisher.report(Status(ErrorCode.LOG_FAILED, why)), clock)
        self.delays = Delays(policy.delays) if policy.delays else None
        self.plan: Plan | None = None
        self.inputs = Inputs(None, policy, clock, self.on_deadline.notify)
        self.executing: Request | None = None
        self.version = ""
        self.is_shut_down = False
        self._executor = executor
        self._delayed: deque[Request] = deque()
        self._waiting: Request | None = None
        self._holds: dict[str, Status] = {}
        self._between_runs: list[Callable[[], None]] = []
        self.doubted_since = math.inf  # in an outage: from when its sources' values may have been stale
        self._shown: Snapshot | None = None  # behind the outputs, while they can still turn Overdue
        self._too_old = Status(
            ErrorCode.OVERDUE, f"the newest collect is older than maxAge ({policy.max_age or 0:g} s)"
        )
        self._collects = 0
        self._next = Span()
        self.last_run_id = 0
        self._last_code = ErrorCode.NONE

    def adopt(self, plan: Plan, version: str = "") -> None:
        """Take the first plan or, between two runs, another one with the same nodes. Recurrent state is reset."""
        rescaled = False
        if self.plan is None:
            parameters = self.inputs.parameters
            self.inputs = Inputs(plan, self.policy, self.clock, self.on_deadline.notify)
            self.inputs.parameters = parameters
            self.publisher.outputs = [Output(output, self.clock.wall()) for output in plan.outputs]
            self.publisher.show_failure(self.publisher.status, self.clock.wall())
            self.on_inputs.notify()
        else:
            assert self.executing is None
            if _columns(plan) != _columns(self.plan):  # a log has one heading
                self.logger.set_count(0)
            rescaled = self.inputs.replan(plan)
            for output, output_plan in zip(self.publisher.outputs, plan.outputs, strict=True):
                output.replan(output_plan)
        self.plan, self.version = plan, version
        if self.delays:
            self.delays.adopt(self.publisher.outputs)
        for output in self.publisher.outputs:
            if output.plan.name in self.corrections:
                self.corrections[output.plan.name].adopt(output)
        if self.health:
            self.health.adopt(plan)
        if rescaled:  # a request that waits has a snapshot in the old scaling
            self._start_over(Status(ErrorCode.INTERRUPTED, "another version has emptied the buffers"))
        self.explain_wait()

    def release(self) -> None:
        """After `shut_down`: let go of the buffers and the values."""
        self.inputs.release()
        for correction in self.corrections.values():
            correction.release()
        self.inputs = Inputs(None, self.policy, self.clock, self.on_deadline.notify)
        self.plan, self.publisher.outputs, self.delays = None, [], None

    @property
    def deadline(self) -> float:
        """When the next sample or result grows too old."""
        return min(self._deadline(self._shown) if self._shown else math.inf, self.inputs.deadline)

    def expire(self) -> None:
        self.inputs.expire()
        if self._shown and (overdue := self._overdue(self._shown)) is not OK:
            self._shown = None
            self.publisher.degrade(overdue)

    def doubt(self, status: Status) -> None:
        """What has been collected, and the result on show, turn out to be Uncertain."""
        self.inputs.invalidate(status)
        for request in self.pending:
            if request.snapshot:
                request.snapshot.status = worse(request.snapshot.status, status)
        if self._shown:
            self.publisher.degrade(status)

    def between_runs(self, act: Callable[[], None]) -> None:
        """Call back now or, if a run is executing, when it has ended and before the next one starts."""
        self._between_runs.append(act)
        self._proceed()

    @property
    def pending(self) -> list[Request]:
        """The requests that have no outcome yet, oldest first."""
        return [request for request in (self.executing, self._waiting, *self._delayed) if request]

    @property
    def obstacle(self) -> Status:
        """Why a collect stored nothing."""
        return self._blocker() if self._holds else self._no_data()

    def collect(self, windows: bool = True, fault: Status = OK) -> bool:
        """Copy the datapoints into the buffers. False, with nothing stored, while one has never had a value."""
        now = self.clock.wall()
        stored = self.plan is not None and self.inputs.collect(now, windows, fault)
        if stored and (windows or not self.inputs.windows):
            self.publisher.collect_count.increment(now)
            self._collects += 1
            self._next.collects += 1
            if self._holds:
                self.inputs.state.reset()
            if not self.publisher.ready.value:
                self.publisher.ready.update(self.inputs.full and not self._holds, now)
            if self._delayed:
                self._release_due()
        if self.publisher.status is not OK:
            self.explain_wait()
        return stored

    def miss(self, ticks: int) -> None:
        """Count collects that did not take place, and keep the windows' time axis true."""
        span = self._next
        span.collects, span.missed = span.collects + ticks, span.missed + ticks
        if self.policy.collects_per_run:
            runs, span.odd_ticks = divmod(span.odd_ticks + ticks, self.policy.collects_per_run)
            span.skipped_runs += runs
            span.unasked_runs += runs
        self.publisher.missed_count.increment(self.clock.wall(), ticks)
        longest = max((window.size for window in self.inputs.windows), default=0)
        rows, times = min(ticks, max(longest, self.policy.compute_delay)), self.inputs.times
        if times:
            times.skip(ticks - rows)
        for _ in range(rows):
            if times:
                times.repeat()
            for window in self.inputs.windows:
                window.repeat()
            self._collects += 1
            self._release_due(at_miss=True)

    def miss_runs(self, ticks: int) -> None:
        """Count ticks of the run timer that came too late. A state has then missed a step for each."""
        span = self._next
        span.skipped_runs += ticks
        span.missed = max(span.missed, ticks)
        span.collects = max(span.collects, span.missed + 1)

    def run(self, request: Request) -> None:
        if not self.inputs.full and not self._holds:
            reason = self.inputs.lack() + (f" ({request.fault.reason})" if request.fault.reason else "")
            self._conclude(request, worse(self._blocker(), Status(ErrorCode.NO_DATA, reason)))
            return
        delay = self.policy.compute_delay
        if len(self._delayed) >= delay + SPARE_DELAYED_RUNS:
            self._supersede(self._delayed.pop())
            self.miss_runs(1)
        self.last_run_id = request.run_id = self.last_run_id % 0xFFFF_FFFF + 1
        if self._holds:
            self._next.hand_to(request)
            self._conclude(request, self._blocker())
        elif delay:
            request.due = self._collects + delay
            request.skipped_runs, self._next.unasked_runs = self._next.unasked_runs, 0
            self._delayed.append(request)
            self.publisher.busy.update(True, self.clock.wall())
        else:
            self._submit(request)

    def finish(self, request: Request, results: Tensors, duration: int) -> None:
        """An inference has given its tensors. They are discarded if the request has meanwhile ended otherwise."""
        if request is not self.executing:
            return
        assert request.snapshot and request.feeds is not None
        if (blocked := self._blocker()) is not OK:
            self.fail(request, blocked)
            return
        snapshot = request.snapshot
        # An Overdue run leaves the state, or timed runs on a dead client's last sample would shape later Good results.
        self.inputs.expire()
        status = self._overdue(snapshot)
        if status is OK:
            status = snapshot.status
            if self.inputs.has_state:
                try:
                    status = self.inputs.state.advance(
                        results, request.collects, request.skipped_collects, status, request.at_miss
                    )
                except RefusedError as refusal:
                    self.fail(request, refusal.status)
                    return
                request.collects = 0
            if self.health:
                status = self.health.judge(request.feeds, status, snapshot.stamp)
        names = request.preparation.names if request.preparation else NO_NAMES
        values, out_of_range = evaluate(self.publisher.outputs, results, request.feeds, True, names)
        if self.delays:
            self.delays.apply(values, status.code.quality > 0, self.clock.monotonic())
        assert self.plan
        run = Run(
            request.run_id,
            self.version,
            status if out_of_range is OK else out_of_range,
            status,
            self.plan.outputs,
            tuple(values),
            request.feeds,
            snapshot.stamp,
            self.clock.wall(),
            duration,
            request.skipped_runs,
            snapshot,
        )
        if self.corrections:
            is_usable = status.code.quality > 0
            unbiased = {
                name: each.without_bias(results, run.feeds, names, is_usable) for name, each in self.corrections.items()
            }
            pairs = zip(run.outputs, values, strict=True)
            run = run._replace(uncorrected=tuple(unbiased.get(output.name, value) for output, value in pairs))
        self._end_executing(request, run.status, run)

    def fail(self, request: Request, status: Status) -> None:
        if request is self.executing:
            self._end_executing(request, worse(self._blocker(), status))

    def reset(self, status: Status = _RESET) -> None:
        """Empty the buffers and the state. Pending requests end with this status."""
        self.inputs.clear()
        for output in self.publisher.outputs:
            output.forget()
        if self.delays:
            self.delays.forget()
        for correction in self.corrections.values():
            correction.forget()
        if self.health:
            self.health.forget()
        self._start_over(status)

    def _start_over(self, status: Status) -> None:
        """The buffers have been emptied."""
        self.publisher.ready.update(False, self.clock.wall())
        self.interrupt(status if self.pending else self._no_data())

    def saved_state(self) -> SavedState | None:
        """The collects that no run has yet brought into it count as skipped."""
        pending = sum(request.collects for request in self.pending if request.snapshot)
        return self.inputs.state.save(pending + self._next.collects)

    def shut_down(self, status: Status) -> None:
        """End the log, and answer every request with this status from now on."""
        self.logger.set_count(0)
        self._holds = {"": status}
        self.is_shut_down = True
        self.publisher.ready.update(False, self.clock.wall())
        self.interrupt(status)

    def interrupt(self, status: Status) -> None:
        """End every pending request with this status, and show it on the outputs even if there is none."""
        status = worse(self._blocker(), status)
        pending = self.pending
        abandoned, self.executing, self._waiting = self.executing, None, None
        self._delayed.clear()
        if abandoned:  # first, since a caller that is answered below may ask for the next run at once
            self._executor.abandon()
        for request in pending:
            self._conclude(request, status)
        if not pending:
            self._conclude(None, status)
        self._proceed()

    def hold(self, key: str, status: Status) -> None:
        """Until it is called again with OK, the outputs show this status and every run ends in it."""
        known = self._holds.get(key, OK)
        if status == known or self.is_shut_down:
            return
        self._holds[key] = status
        if status is OK:
            del self._holds[key]
        self.publisher.ready.update(self.inputs.full and not self._holds, self.clock.wall())
        if not self._holds:
            self.interrupt(self._no_data())
            return
        blocker, shown = self._blocker(), self.publisher.status
        if known is OK or blocker.code is not shown.code or (is_standstill(blocker) and not is_standstill(shown)):
            self.interrupt(blocker)
        else:
            self.publisher.explain(blocker)

    def set_outage(self, source: str, reason: str, feeds: bool = True, since: float = math.inf) -> None:
        """Something that the model depends on is unreachable or, with no reason, is back.

        Unless it `feeds` the inputs, the samples in the buffers stay valid. They do under a collect timer too, whose
        next tick shows whether a row is lost, unless one was collected `since` the source was last known to work.
        """
        period, known = self.policy.collect_every, source in self._holds
        if reason and period and self.policy.max_gap:
            if self.inputs.collected >= since and since < self.doubted_since:  # those rows repeat the last good one
                self.inputs.count_as_missed(int((self.clock.monotonic() - since) / period) + 1)
        elif reason and (not period or self.inputs.collected >= since):
            self.inputs.state.reset()
            if feeds and (not known or since != math.inf):
                old = f"the buffers hold samples from before {source} was lost"
                self.inputs.invalidate(Status(ErrorCode.BAD_INPUT, old))
        others = any(key != source and held.code is ErrorCode.NO_CONNECTION for key, held in self._holds.items())
        self.doubted_since = min(self.doubted_since, since) if reason or others else math.inf
        self.hold(source, Status(ErrorCode.NO_CONNECTION, reason) if reason else OK)

    def set_sample_count(self, count: int) -> None:
        count = 0 if self.is_shut_down else count
        starts = count and not self.logger.pending
        self.logger.set_count(count, self.inputs.plans)
        if starts and not self.policy.keep_running:
            self._conclude(None, self._blocker())

    def explain_wait(self) -> None:
        """Keep Error true to what the first run is waiting for."""
        if self.publisher.status.code is ErrorCode.NO_DATA:
            self.publisher.explain(self._no_data())

    def _no_data(self) -> Status:
        return Status(ErrorCode.NO_DATA, self.inputs.lack())

    def _blocker(self) -> Status:
        """What keeps any run from giving values now."""
        blocker = _LOGGING if self.logger.pending and not self.policy.keep_running else OK
        return functools.reduce(worse, self._holds.values(), OK) if self._holds else blocker

    def _deadline(self, snapshot: Snapshot) -> float:
        """When what comes of this snapshot is Overdue, as far as is known by now."""
        if snapshot.lapses != self.inputs.lapses:
            return -math.inf
        return snapshot.collected + self.policy.max_age if self.policy.max_age else math.inf

    def _overdue(self, snapshot: Snapshot) -> Status:
        """The one judgement of age: for a run that ends, for the result on show, and for a row of the log."""
        if snapshot.lapses != self.inputs.lapses:
            return self.inputs.last_lapse
        return self._too_old if self.policy.max_age and self._deadline(snapshot) < self.clock.monotonic() else OK

    def _proceed(self) -> None:
        """With no run executing: do what waits for that, and then start the request that waits."""
        while self._between_runs and self.executing is None:
            try:
                self._between_runs.pop(0)()
            except Exception as error:
                self.publisher.on_defect(error)
        if self._waiting and self.executing is None:
            request, self._waiting = self._waiting, None
            self._start(request)

    def _release_due(self, at_miss: bool = False) -> None:
        while self._delayed and self._delayed[0].due <= self._collects:
            self._delayed[0].at_miss = at_miss
            self._submit(self._delayed.popleft())

    def _submit(self, request: Request) -> None:
        self._next.hand_to(request)
        if (usual := self.policy.collects_per_run) and request.collects > usual:  # a delayed run was never made
            request.skipped_collects = max(request.skipped_collects, request.collects - usual)
        try:
            request.snapshot = snapshot = self.inputs.snapshot()
            if request.fault is not OK:
                snapshot.status = worse(request.fault, snapshot.status)
            if self.warnings.doubt is not OK:
                snapshot.status = worse(snapshot.status, self.warnings.doubt)
            if self.logger.pending:
                self.inputs.expire()
                quality = worse(snapshot.status, self._overdue(snapshot)).code.quality
                snapshot.status = worse(snapshot.status, self._blocker())
                self.logger.record(snapshot.stamp, quality, self.inputs.columns())
        except Exception as error:
            request.snapshot = Snapshot([], self.publisher.on_defect(error), 0, -math.inf)
        # Even a request that is bound to fail takes its turn, or an older result could overwrite its outcome.
        if self.executing is None and self._waiting is None and not self._between_runs:
            self._start(request)
        else:  # if none is executing, one is just being concluded, and `_proceed` follows
            replaced, self._waiting = self._waiting, request
            if replaced:
                request.collects += replaced.collects
                request.skipped_collects += replaced.collects
                request.skipped_runs += replaced.skipped_runs + 1
                self._supersede(replaced)

    def _supersede(self, request: Request) -> None:
        self.publisher.superseded_count.increment(self.clock.wall())
        if request.answer:
            request.answer(request.run_id, None)

    def _start(self, request: Request) -> None:
        assert request.snapshot
        self.executing = request
        if not request.snapshot.status.code.quality or (self.logger.pending and not self.policy.keep_running):
            self.fail(request, request.snapshot.status)
            return
        now = self.clock.wall()
        try:
            feeds: Feeds
            if self.inputs.feeder:
                feeds = request.preparation = self.inputs.prepare(request.snapshot)
            else:
                feeds = request.feeds = self.inputs.feed(request.snapshot, now)
            self.publisher.busy.update(True, now)
            self._executor.start(feeds, lambda outcome, duration: self._take(request, outcome, duration))
        except Exception as error:
            self.fail(request, self.publisher.on_defect(error))

    def _take(self, request: Request, outcome: Tensors | Status, duration: int) -> None:
        try:
            if request.preparation and request.preparation.feeds is not None and request is self.executing:
                request.feeds = self.inputs.show_fed(request.preparation, self.clock.wall())
            if isinstance(outcome, Status):
                self.fail(request, outcome)
            else:
                self.finish(request, outcome, duration)
        except Exception as error:
            self.fail(request, self.publisher.on_defect(error))

    def _end_executing(self, request: Request, status: Status, run: Run | None = None) -> None:
        self.executing = None
        self._conclude(request, status, run)
        if self._waiting or self._between_runs:
            self._proceed()

    def _conclude(self, request: Request | None, status: Status, run: Run | None = None) -> None:
        """Publish an outcome. With no request, it is a condition that takes the outputs' values away."""
        publisher, now = self.publisher, run.ended_at if run else self.clock.wall()
        if request and request.run_id and request.collects and self.inputs.has_state:
            is_idle = status.code is ErrorCode.INACTIVE and not request.snapshot  # so there was no sample to skip
            self.inputs.state.skip(0 if is_idle else request.collects)
        if self.delays and is_standstill(status):
            self.delays.idle()
        self._shown = None
        try:
            if run:
                publisher.show_result(run)
            else:
                publisher.show_failure(status, now)
        except Exception as error:
            run, status = None, publisher.on_defect(error)
            publisher.withdraw(status, now)
        has_run = run is not None and (status is OK or run.has_values)
        failed = False
        if request:
            if status is not OK:
                failed = status.code.raises_event and not (request.timed and status.code is self._last_code)
            self._last_code = status.code
        try:
            publisher.busy.update(bool(self.executing or self._waiting or self._delayed), now)
            if request and request.run_id:
                publisher.run_id.update(request.run_id, now)
            if has_run:
                publisher.run_count.increment(now)
            if failed:
                publisher.error_count.increment(now)
            self.handshake.acknowledge(request, now)
        except Exception as error:  # Ack may now name another run than the outputs hold
            run, status = None, publisher.on_defect(error)
            publisher.withdraw(status, now)
        if request and run and run.value_status.code.quality:
            self._shown = request.snapshot
            if self.policy.max_age:
                self.on_deadline.notify()
        if run and has_run:
            publisher.on_event.notify(run)
        if request and failed:
            publisher.on_event.notify(Failure(request.run_id, status))
        publisher.on_publish.notify(run or self._without_values(request, status, now))
        if request and request.answer:
            try:
                request.answer(request.run_id, status)
            except Exception as error:
                publisher.on_defect(error)

    def _without_values(self, request: Request | None, status: Status, now: int) -> Run | None:
        """The record of a run that failed. A request that was refused, and got no RunId, leaves none."""
        if not request or not request.run_id:
            return None
        outputs = self.plan.outputs if self.plan else ()
        stamp = request.snapshot.stamp if request.snapshot else now
        values, feeds = (None,) * len(outputs), request.feeds or {}
        return Run(
            request.run_id, self.version, status, status, outputs, values, feeds, stamp, now, 0, request.skipped_runs
        )
