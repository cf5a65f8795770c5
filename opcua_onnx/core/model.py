"""The collect/run state machine of one model. It hands inferences out, and is told how they ended."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from opcua_onnx.core.collect.inputs import Inputs, Snapshot
from opcua_onnx.core.logger import Logger, OpenLog
from opcua_onnx.core.outputs import Output, evaluate
from opcua_onnx.core.plan import Plan, Policy
from opcua_onnx.core.publisher import Failure, HasRun, Publisher, Result
from opcua_onnx.core.quality import OK, ErrorCode, RefusedError, Status, worse
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.tensors.operand import Tensors

SPARE_DELAYED_RUNS = 1000  # beyond one for each collect of the compute delay

_LOGGING = Status(ErrorCode.LOGGING, "the data logger has revoked the run")

# How a run request ended, with its RunId. No status: a newer request replaced it.
Answer = Callable[[int, Status | None], None]


@dataclass(slots=True, eq=False)
class Request:
    answer: Answer | None = None
    timed: bool = False
    fault: Status = OK  # what was already wrong with it when it was made
    ack: int = 0  # what Ack becomes while the outputs hold its outcome
    done: bool = False
    run_id: int = 0
    due: int = 0
    snapshot: Snapshot | None = None
    feeds: Tensors | None = None


class Model:
    def __init__(self, policy: Policy, clock: Clock, infer: Callable[[Request], None], open_log: OpenLog) -> None:
        """`infer` starts an inference on `request.feeds`. It ends in `finish` or `fail`, at once or later."""
        self.policy = policy
        self.clock = clock
        self.publisher = Publisher(policy.max_age, clock)
        self.logger = Logger(open_log, lambda why: self.publisher.report(Status(ErrorCode.LOG_FAILED, why)), clock)
        self.plan: Plan | None = None
        self.inputs = Inputs((), policy, clock)
        self.executing: Request | None = None
        self._infer = infer
        self._delayed: deque[Request] = deque()
        self._waiting: Request | None = None
        self._outages: dict[str, Status] = {}
        self._between_runs: list[Callable[[], None]] = []
        self._closed = False
        self._collects = 0
        self._last_run_id = 0
        self._last_code = ErrorCode.NONE

    def adopt(self, plan: Plan) -> None:
        """Take the first plan or, between two runs, another one with the same nodes. Recurrent state starts anew."""
        if self.plan is None:
            self.inputs = Inputs(plan.inputs, self.policy, self.clock)
            self.publisher.outputs = [Output(output, self.clock.wall()) for output in plan.outputs]
            self.publisher.show_failure(self.publisher.status, self.clock.wall())
        else:
            assert self.executing is None
            self.inputs.replan(plan.inputs)
            for output, output_plan in zip(self.publisher.outputs, plan.outputs, strict=True):
                output.replan(output_plan)
        self.plan = plan
        self.explain_wait()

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
        return self._blocker() if self._outages else Status(ErrorCode.NO_DATA, self.inputs.lack())

    def collect(self, windows: bool = True, fault: Status = OK) -> bool:
        """Copy the datapoints into the buffers. False, with nothing stored, while one has never had a value."""
        now = self.clock.wall()
        stored = self.plan is not None and self.inputs.collect(now, windows, fault)
        if stored and (windows or not self.inputs.windows):
            self.publisher.collect_count.increment(now)
            self._collects += 1
            if not self.publisher.ready.value:
                self.publisher.ready.update(self.inputs.full and not self._outages, now)
            if self._delayed:
                self._release_due()
        self.explain_wait()
        return stored

    def miss(self, ticks: int) -> None:
        """Count ticks of the collect timer that came too late, and keep the windows' time axis true."""
        self.publisher.missed_count.increment(self.clock.wall(), ticks)
        longest = max((window.size for window in self.inputs.windows), default=0)
        for _ in range(min(ticks, max(longest, self.policy.compute_delay))):
            for window in self.inputs.windows:
                window.repeat()
            self._collects += 1
            self._release_due()

    def run(self, request: Request) -> None:
        if not self.inputs.full and not self._outages:
            reason = self.inputs.lack() + (f" ({request.fault.reason})" if request.fault.reason else "")
            self._conclude(request, worse(self._blocker(), Status(ErrorCode.NO_DATA, reason)))
            return
        delay = self.policy.compute_delay
        if len(self._delayed) >= delay + SPARE_DELAYED_RUNS:
            self._supersede(self._delayed.pop())
        self._last_run_id = request.run_id = self._last_run_id % 0xFFFF_FFFF + 1
        if self._outages:
            self._conclude(request, self._blocker())
        elif delay:
            request.due = self._collects + delay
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
        status, deadline = snapshot.status, self._deadline(snapshot)
        if self.policy.max_age and deadline < self.clock.monotonic():
            # The state stays too, or timed runs on a dead client's last sample would shape later Good results.
            status, deadline = self.publisher.overdue, math.inf
        else:
            try:
                self.inputs.advance_state(results)
            except RefusedError as refusal:
                self.fail(request, refusal.status)
                return
        values, out_of_range = evaluate(self.publisher.outputs, results, request.feeds, remember=True)
        result = Result(values, status, snapshot.stamp, deadline, duration)
        self._end_executing(request, status if out_of_range is OK else out_of_range, result)

    def fail(self, request: Request, status: Status) -> None:
        if request is self.executing:
            self._end_executing(request, worse(self._blocker(), status))

    def reset(self) -> None:
        self.inputs.clear()
        for output in self.publisher.outputs:
            output.forget()
        self.publisher.ready.update(False, self.clock.wall())
        idle = Status(ErrorCode.NO_DATA, self.inputs.lack())
        self.interrupt(Status(ErrorCode.INTERRUPTED, "a Reset met the pending run") if self.pending else idle)

    def shut_down(self, status: Status) -> None:
        """End the log, and answer every request with this status from now on."""
        self.logger.set_count(0)
        self._outages = {"": status}
        self._closed = True
        self.publisher.ready.update(False, self.clock.wall())
        self.interrupt(status)

    def interrupt(self, status: Status) -> None:
        """End every pending request with this status, and show it on the outputs even if there is none."""
        status = worse(self._blocker(), status)
        pending = self.pending
        self.executing = self._waiting = None
        self._delayed.clear()
        for request in pending:
            self._conclude(request, status)
        if not pending:
            self._conclude(None, status)
        self._proceed()

    def set_outage(self, source: str, reason: str, feeds: bool = True) -> None:
        """Something that the model depends on is unreachable or, with no reason, is back.

        Unless it `feeds` the inputs, the samples in the buffers stay sound.
        """
        if self._closed:
            return
        known = self._outages.pop(source, None)
        if reason:
            self._outages[source] = Status(ErrorCode.NO_CONNECTION, reason)
        self.publisher.ready.update(self.inputs.full and not self._outages, self.clock.wall())
        if reason and not known:
            self.inputs.reset_state()
            if feeds:
                old = f"the buffers hold samples from before {source} was lost"
                self.inputs.invalidate(Status(ErrorCode.BAD_INPUT, old))
            self.interrupt(self._outages[source])
        elif self._outages:
            self.publisher.explain(self._blocker())
        elif known:
            self.interrupt(Status(ErrorCode.NO_DATA, self.inputs.lack()))

    def set_sample_count(self, count: int) -> None:
        count = 0 if self._closed else count
        starts = count and not self.logger.pending
        self.logger.set_count(count)
        if starts and not self.policy.keep_running:
            self._conclude(None, self._blocker())

    def explain_wait(self) -> None:
        """Keep Error true to what the first run is waiting for."""
        if self.publisher.status.code is ErrorCode.NO_DATA:
            self.publisher.explain(Status(ErrorCode.NO_DATA, self.inputs.lack()))

    def _blocker(self) -> Status:
        """What keeps any run from giving values now."""
        if self._outages:
            return next(iter(self._outages.values()))
        return _LOGGING if self.logger.pending and not self.policy.keep_running else OK

    def _deadline(self, snapshot: Snapshot) -> float:
        """When what comes of this snapshot is Overdue."""
        return snapshot.collected + self.policy.max_age if self.policy.max_age else math.inf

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

    def _release_due(self) -> None:
        while self._delayed and self._delayed[0].due <= self._collects:
            self._submit(self._delayed.popleft())

    def _submit(self, request: Request) -> None:
        try:
            request.snapshot = snapshot = self.inputs.snapshot()
            if request.fault is not OK:
                snapshot.status = worse(request.fault, snapshot.status)
            if self.logger.pending:
                quality = 0 if self._deadline(snapshot) < self.clock.monotonic() else snapshot.status.code.quality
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
            request.feeds = self.inputs.feed(request.snapshot, now)
            self.publisher.busy.update(True, now)
            self._infer(request)
        except Exception as error:
            self.fail(request, self.publisher.on_defect(error))

    def _end_executing(self, request: Request, status: Status, result: Result | None = None) -> None:
        self.executing = None
        self._conclude(request, status, result)
        if self._waiting or self._between_runs:
            self._proceed()

    def _conclude(self, request: Request | None, status: Status, result: Result | None = None) -> None:
        """Publish an outcome. With no request, it is a condition that takes the outputs' values away."""
        publisher, now = self.publisher, self.clock.wall()
        try:
            if result:
                publisher.show_result(result, status, now)
            else:
                publisher.show_failure(status, now)
        except Exception as error:
            result, status = None, publisher.on_defect(error)
            publisher.withdraw(status, now)
        has_run = result is not None and (status is OK or any(value is not None for value in result.values))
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
            publisher.ack.update(request.ack if request else 0, now)
            publisher.done.update(request.done if request else False, now)
        except Exception as error:  # Ack may now name another run than the outputs hold
            has_run, status = False, publisher.on_defect(error)
            publisher.withdraw(status, now)
        if request and result and has_run:
            publisher.emit(HasRun(request.run_id, result.duration, status))
        if request and failed:
            publisher.emit(Failure(request.run_id, status))
        publisher.announce(bool(request and request.run_id))
        if request and request.answer:
            try:
                request.answer(request.run_id, status)
            except Exception as error:
                publisher.on_defect(error)
