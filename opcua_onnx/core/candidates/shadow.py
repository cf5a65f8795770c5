"""A candidate that runs on the live model's snapshots: its own tensors, state and outputs, and how far they differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opcua_onnx.core.candidates.difference import Difference
from opcua_onnx.core.collect.feeding import Feeder, Feeds, names_of, tensors_of
from opcua_onnx.core.collect.inputs import Snapshot, scaling_of
from opcua_onnx.core.collect.state import State
from opcua_onnx.core.formulas.scope import Values
from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.model import Executor
from opcua_onnx.core.outputs import Output, evaluate
from opcua_onnx.core.outputs.delays import Delays
from opcua_onnx.core.plan import InputPlan, Plan, Policy
from opcua_onnx.core.publisher import Publisher
from opcua_onnx.core.quality import BAD, OK, ErrorCode, RefusedError, Status, is_standstill, worse
from opcua_onnx.core.run import Run
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.core.tensors.operand import Array, Tensors
from opcua_onnx.core.trust.health import Health

NOT_STAGED = Status(ErrorCode.NO_DATA, "no candidate is staged")

_BREAKS = (ErrorCode.NO_DATA, ErrorCode.INTERRUPTED, ErrorCode.NO_CONNECTION, ErrorCode.INACTIVE)
_HARMFUL = (ErrorCode.RUN_FAILED, ErrorCode.TIMEOUT)


@dataclass(slots=True)
class _Job:
    live: Run
    snapshot: Snapshot
    parameters: Values
    skipped: int  # runs since the job before
    since: Status = OK  # the worst that has befallen the live model's outputs since that run
    is_before_break: bool = False


class Shadow:
    """The tags of a model's Candidate. It only listens to the live model, which never waits for it."""

    def __init__(self, policy: Policy, clock: Clock, on_defect: Callable[[Exception], Status]) -> None:
        self._policy, self._clock = policy, clock
        self.publisher = Publisher(clock, on_defect)
        self.version = Tag("", clock.wall())
        self.differences: dict[str, Difference] = {}
        self.on_deadline: Listeners[()] = Listeners()
        self.tags = {
            "Version": self.version,
            "Quality": self.publisher.quality,
            "Error": self.publisher.error,
            "RunCount": self.publisher.run_count,
            "ErrorCount": self.publisher.error_count,
        }
        self._health = Health(self.publisher, clock) if policy.has_baseline else None
        self._delays = Delays(policy.delays)
        self._executor: Executor | None = None
        self.end()

    def declare(self, live: Plan) -> None:
        """Make the outputs' tags. Every version has the same."""
        if not self.publisher.outputs:
            now = self._clock.wall()
            self.publisher.outputs = [Output(output, now) for output in live.outputs]
            self.differences = {output.name: Difference(output, now) for output in live.outputs}

    def begin(self, plan: Plan, version: str, live: Plan, executor: Executor) -> None:
        self.declare(live)
        self.end(Status(ErrorCode.NO_DATA, "the live model has not run since Stage"))
        self._plan, self._executor = plan, executor
        self._fed = [block for block in plan.blocks if block.datapoints]
        self._live_fed = [block for block in live.blocks if block.datapoints]
        self.is_rescaled = list(map(scaling_of, self._fed)) != list(map(scaling_of, self._live_fed))
        self._has_times = plan.collect_zone in (None, live.collect_zone)
        self._feeder = Feeder(plan) if plan.has_formulas else None
        self._constants = {block.name: block.value for block in plan.inputs if block.value is not None}
        self._state = State(plan.blocks, self._policy)
        for output, output_plan in zip(self.publisher.outputs, plan.outputs, strict=True):
            output.replan(output_plan)
        self._delays.adopt(self.publisher.outputs)
        if self._health:
            self._health.adopt(plan)
        self._forget()
        self.version.update(version, self._clock.wall())

    def end(self, why: Status = NOT_STAGED) -> None:
        executor, now = self._executor, self._clock.wall()
        self._executor = None
        self._waiting: _Job | None = None
        self._executing: _Job | None = None
        self._skipped, self.deadline = 0, math.inf
        self.is_rescaled = False  # if so, snapshots must hold the datapoints' own values
        self.harm = ""  # how it has first crashed, hung or failed
        if executor:
            executor.abandon()
        self.publisher.show_failure(why, now)
        for difference in self.differences.values():
            difference.clear(now)
        for tag, value in ((self.version, ""), (self.publisher.run_count, 0), (self.publisher.error_count, 0)):
            tag.update(value, now)

    def follow(self, run: Run | None, status: Status, parameters: Values) -> None:
        """The live model has published, and its outputs have this status. `proceed` does the work that is left."""
        if not self._executor:
            return
        if run and run.snapshot and run.value_status.code.quality:
            skipped = self._skipped + run.skipped_runs + (self._waiting.skipped + 1 if self._waiting else 0)
            self._waiting, self._skipped = _Job(run, run.snapshot, dict(parameters), skipped), 0
            return
        self._skipped += run.skipped_runs + 1 if run else 0
        status = Status(status.code, f"as for the live model, {status.reason}")
        for job in filter(None, (self._executing, self._waiting)):
            job.since, job.is_before_break = worse(job.since, status), job.is_before_break or status.code in _BREAKS
        if is_standstill(status):
            self._delays.idle()
        if status.code in _BREAKS:
            self._forget()
        if status.code.status_code < BAD:
            self.publisher.degrade(status)
        else:
            self._fail(status)

    def proceed(self) -> None:
        """Start on the newest snapshot, unless an inference is under way."""
        if self._executing or not (job := self._waiting) or not self._executor:
            return
        self._executing, self._waiting = job, None
        try:
            feeds = self._feed(job)
            self._executor.start(feeds, lambda outcome, duration: self._take(job, feeds, outcome, duration))
        except RefusedError as refusal:
            self._take(job, {}, refusal.status, 0)
        except Exception as error:
            self._take(job, {}, self.publisher.on_defect(error), 0)

    def expire(self) -> None:
        if self.deadline < self._clock.monotonic():
            self.deadline = math.inf
            self.publisher.degrade(Status(ErrorCode.OVERDUE, "the candidate's last result is older than maxAge"))

    def _forget(self) -> None:
        self._state.reset()
        for output in self.publisher.outputs:
            output.forget()
        self._delays.forget()
        if self._health:
            self._health.forget()

    def _feed(self, job: _Job) -> Feeds:
        if not self._has_times:
            raise RefusedError(ErrorCode.NO_DATA, "its formulas need times that the live model does not keep")
        values = job.snapshot.values
        if self.is_rescaled:
            values = [self._convert(block, job.snapshot) for block in self._fed]
        standing = self._constants | self._state.tensors
        if self._feeder:
            return self._feeder.prepare(values, standing, job.parameters, job.snapshot.times)
        return standing | {block.name: block.arrange(each) for block, each in zip(self._fed, values, strict=True)}

    def _convert(self, block: InputPlan, snapshot: Snapshot) -> Array:
        """What a buffer of its own would hold."""
        if snapshot.own is None:
            raise RefusedError(ErrorCode.NO_DATA, "that run was asked for before Stage")
        own = {
            (point.name, live.rows): column
            for live, columns in zip(self._live_fed, snapshot.own, strict=True)
            for point, column in zip(live.datapoints, columns, strict=True)
        }
        table = np.empty((block.rows, len(block.datapoints)), block.formed.data_type.dtype)
        for place, point in enumerate(block.datapoints):
            column: Any = own.get((point.name, block.rows))
            if point.constant:
                column = np.ravel(point.initial)[: block.rows]
            if column is None:
                raise RefusedError(ErrorCode.NO_DATA, f"the live model keeps no {block.rows} rows of {point.name}")
            try:
                table[:, place] = block.conversion(point).array(np.asarray(column, point.data_type.tag_type.dtype))
            except CastError as error:
                raise RefusedError(ErrorCode.BAD_INPUT, f"{point.name} {error}") from None
        return table.reshape(snapshot.values[self._fed.index(block)].shape)

    def _take(self, job: _Job, feeds: Feeds, outcome: Tensors | Status, duration: int) -> None:
        if job is not self._executing:
            return
        self._executing = None
        try:
            if isinstance(outcome, Status):
                raise RefusedError(*outcome)
            if not job.is_before_break:
                self._finish(job, feeds, outcome, duration)
        except Exception as error:
            status = error.status if isinstance(error, RefusedError) else self.publisher.on_defect(error)
            if status.code in _HARMFUL:
                self.harm = self.harm or status.reason
            if not job.is_before_break:
                self._state.skip((job.skipped + 1) * (self._policy.collects_per_run or 1))
            self.publisher.error_count.increment(self._clock.wall())
            self._fail(status)
        self.proceed()

    def _finish(self, job: _Job, feeds: Feeds, results: Tensors, duration: int) -> None:
        publisher, now, status, fed = self.publisher, self._clock.wall(), job.snapshot.status, tensors_of(feeds)
        if self._state.plans:
            usual = self._policy.collects_per_run or 1
            status = self._state.advance(results, usual + job.skipped * usual, job.skipped * usual, status)
            status = worse(status, job.live.value_status)  # the collects that it has missed, this has missed too
        if self._health:
            status = self._health.judge(fed, status, job.snapshot.stamp)
        unbiased = job.live.uncorrected or job.live.values  # a candidate has no bias
        if not publisher.run_count.value:  # or the two would disagree for a whole delay
            for plan, live in zip(job.live.outputs, unbiased, strict=True):
                if plan.name in self._policy.delays:
                    self._delays.resume(plan.name, bool(live))
        values, out_of_range = evaluate(publisher.outputs, results, fed, True, names_of(feeds))
        self._delays.apply(values, status.code.quality > 0, self._clock.monotonic())
        for difference, live, own in zip(self.differences.values(), unbiased, values, strict=True):
            difference.add(live, own, now)
        publisher.run_count.increment(now)
        if out_of_range is not OK:
            publisher.error_count.increment(now)
        if job.since.code.status_code >= BAD:  # which is on show, and is newer
            return
        self.deadline = job.snapshot.collected + (self._policy.max_age or math.inf)
        status = worse(status, job.since)
        if self.deadline < self._clock.monotonic():
            status = worse(status, Status(ErrorCode.OVERDUE, "the candidate's result came later than maxAge"))
        own_run = job.live._replace(status=worse(status, out_of_range), value_status=status, values=values)
        publisher.show_result(own_run._replace(ended_at=now, duration=duration))
        self.on_deadline.notify()

    def _fail(self, status: Status) -> None:
        self.deadline = math.inf
        self.publisher.show_failure(status, self._clock.wall())
