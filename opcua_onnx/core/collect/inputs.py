"""A model's input side: its datapoints, their buffers, its constants and its recurrent state."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opcua_onnx.core.collect.buffers import Columns, Latch, Rows, Window, make_buffer, unstage
from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.collect.feeding import Feeder, Preparation
from opcua_onnx.core.collect.state import State
from opcua_onnx.core.collect.times import CollectTimes, LocalTimes
from opcua_onnx.core.plan import InputKind, InputPlan, Plan, Policy
from opcua_onnx.core.quality import GOOD, OK, ErrorCode, Status, worse
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.core.tensors.operand import Array, Tensors


@dataclass(slots=True)
class Snapshot:
    """The buffers at one moment."""

    values: list[Array]  # one for each input that has datapoints
    status: Status
    stamp: int  # wall time of the newest collect
    collected: float  # monotonic time from which its age counts
    lapses: int = 0  # how many there had been by then
    times: LocalTimes | None = None  # if formulas read them
    own: list[Columns] | None = None  # the datapoints' own values, while a candidate scales them otherwise


def scaling_of(plan: InputPlan) -> object:
    """All that decides which numbers a buffer holds for given samples."""
    return plan.formed.data_type, [
        (point.name, point.scale, point.offset, point.clamp, point.constant and np.asarray(point.initial).tolist())
        for point in plan.datapoints
    ]


class Inputs:
    """All that one model is fed from."""

    def __init__(self, model: Plan | None, policy: Policy, clock: Clock, on_deadline: Callable[[], None]) -> None:
        """`on_deadline` is told when `deadline` may have moved closer."""
        model = model or Plan(inputs=(), outputs=())
        plans = model.blocks
        self._clock, self._policy = clock, policy
        self._faulty: dict[Datapoint, None] = {}
        points = {point.name: point for plan in plans for point in plan.datapoints}
        self.datapoints = {name: Datapoint(point, self._faulty, clock) for name, point in points.items()}
        self.fill_tags = [Tag(0 if plan.datapoints else 1, clock.wall()) for plan in plans]
        self.fed_tags = [Tag(None, clock.wall()) for _ in plans]
        self._buffers: list[tuple[Latch | Window, int]] = [
            (make_buffer(plan, [self.datapoints[p.name] for p in plan.datapoints], policy.tolerate_missed), position)
            for position, plan in enumerate(plans)
            if plan.datapoints
        ]
        self.windows = [buffer for buffer, _ in self._buffers if isinstance(buffer, Window)]
        waits = not policy.is_timed and bool(policy.collects_per_run or any(point.source for point in points.values()))
        self._aging = [point for point in self.datapoints.values() if point.plan.max_age or waits]
        for point in self._aging:
            point.lapses_when_bad, point.on_deadline = waits, on_deadline
        self.lapses, self.last_lapse = 0, OK
        self._stamp, self.collected, self._lapses_at_collect = 0, -math.inf, 0
        self.full = self.keeps_own = False
        self.parameters = dict(policy.parameters)  # by name. A run takes them as they are when it starts
        self._start_times(model)
        self._take_plans(model)
        for point in self.datapoints.values():
            point.start(clock)

    def replan(self, model: Plan) -> bool:
        """Feed another version. A buffer whose scaling changes starts empty, and then this is true."""
        now, rescaled, plans = self._clock.wall(), list[Datapoint](), model.blocks
        if rezoned := model.collect_zone != self._zone:
            self._start_times(model)
        for point_plan in (point for plan in plans for point in plan.datapoints):
            self.datapoints[point_plan.name].plan = point_plan
        for slot, (buffer, position) in enumerate(self._buffers):
            if scaling_of(plan := plans[position]) != scaling_of(self.plans[position]) or rezoned:
                unstage(buffer)
                points = [self.datapoints[point.name] for point in plan.datapoints]
                self._buffers[slot] = make_buffer(plan, points, self._policy.tolerate_missed), position
                self.fill_tags[position].update(0, now)
                self.full = False
                rescaled += points
        self.windows = [buffer for buffer, _ in self._buffers if isinstance(buffer, Window)]
        self._take_plans(model)
        for point in dict.fromkeys(rescaled):
            point.convert_anew(now)
        return bool(rescaled)

    def _start_times(self, model: Plan) -> None:
        rows = max((plan.rows for plan in model.inputs if plan.kind is InputKind.TIME_SERIES), default=0)
        self._zone = model.collect_zone
        self.times = CollectTimes(self._zone, rows, self._policy.collect_every or 0) if self._zone else None

    def _take_plans(self, model: Plan) -> None:
        self.plans = plans = model.blocks
        self.feeder = Feeder(model) if model.has_formulas else None
        self.features: dict[str, dict[str, Any]] = {}  # of the last run that was fed: by input, before the scaler
        self._constants = {plan.name: plan.value for plan in plans if plan.value is not None}
        self.state = State(plans, self._policy)
        self.has_state = bool(self.state.plans)
        self._has_standing = self.has_state or bool(self._constants)

    def clear(self) -> None:
        for buffer, position in self._buffers:
            buffer.clear()
            self.fill_tags[position].update(0, self._clock.wall())
        self.full = False
        self.state.reset()

    def restore(self, saved: list[Rows], doubt: Status) -> bool:
        """Give each window the rows of one with the same datapoints, if there are any. Whether any got some."""
        for buffer, position in self._buffers:
            names = tuple(point.plan.name for point in buffer.points)
            rows = max((rows for rows in saved if rows.names == names), key=lambda rows: rows.fill, default=None)
            if rows and isinstance(buffer, Window):
                with contextlib.suppress(CastError):  # the scaling has changed, and the window starts empty
                    buffer.restore(rows)
                    self.fill_tags[position].update(buffer.fill, self._clock.wall())
                    if doubt is not OK:
                        buffer.invalidate(doubt)
        return any(window.fill for window in self.windows)

    def continue_from(self, other: "Inputs") -> None:
        """The restored rows are as old as they were there, and as Overdue."""
        self._stamp, self.collected, self._lapses_at_collect = other._stamp, other.collected, other._lapses_at_collect
        self.lapses, self.last_lapse = other.lapses, other.last_lapse

    def count_as_missed(self, collects: int) -> None:
        for window in self.windows:
            window.count_as_missed(collects)
        self.state.skip(collects)

    def samples(self) -> Status:
        """The worst of the datapoints' present values."""
        self.expire()
        return functools.reduce(worse, (point.status for point in self._faulty), OK)

    def release(self) -> None:
        """Part the datapoints from all that refers back to them, so that they are freed at once."""
        self._faulty.clear()
        for point in self.datapoints.values():
            point.watchers.clear()
            point.on_deadline = None

    def invalidate(self, status: Status) -> None:
        """Keep what the buffers hold now from ever giving a result."""
        for buffer, _ in self._buffers:
            buffer.invalidate(status)

    @property
    def deadline(self) -> float:
        """When the next datapoint grows too old."""
        return min((point.deadline for point in self._aging), default=math.inf)

    def expire(self) -> None:
        if not self._aging:
            return
        moment = self._clock.monotonic()
        for point in self._aging:
            if point.deadline < moment and (reason := point.expire(moment, self._clock.wall())):
                self.lapse(reason)

    def lapse(self, reason: str) -> None:
        """A sender or a source is gone. Whatever comes of the collects so far is Overdue."""
        self.lapses, self.last_lapse = self.lapses + 1, Status(ErrorCode.OVERDUE, reason)

    def collect(self, now: int, windows: bool = True, fault: Status = OK) -> bool:
        """Copy every datapoint in one step. False, with nothing stored, while one has never had a value."""
        if self._aging:
            self.expire()
        if self._faulty and self._unset():
            return False
        for buffer, position in self._buffers:
            if windows or isinstance(buffer, Latch):
                status = fault
                if self._faulty:
                    for point in buffer.points:
                        status = worse(status, point.status)
                buffer.collect(status)
                self._stamp = now
                if not self.full:
                    self.fill_tags[position].update(buffer.fill, now)
        if self.times:
            self.times.collect(now, windows)
        if windows or not self.windows:  # fresh scalars do not make an old window young
            self._stamp, self.collected, self._lapses_at_collect = now, self._clock.monotonic(), self.lapses
        self.full = self.full or all(buffer.fill == buffer.size for buffer, _ in self._buffers)
        return True

    def lack(self) -> str:
        """What a run is waiting for."""
        if unset := self._unset():
            others = f" ({len(unset)} datapoints have none)" if len(unset) > 1 else ""
            return unset[0].status.reason + others
        for buffer, position in self._buffers:
            if isinstance(buffer, Window) and buffer.fill < buffer.size:
                return f"the window of {self.plans[position].name} has {buffer.fill} of {buffer.size} rows"
        return "no run yet" if self.full else "nothing has been collected yet"

    def snapshot(self) -> Snapshot:
        status = OK
        values = []
        for buffer, _ in self._buffers:
            values.append(buffer.values())
            if (found := buffer.status) is not OK:
                status = worse(status, found)
        times = self.times.values() if self.times else None
        own = self.columns() if self.keeps_own else None
        return Snapshot(values, status, self._stamp, self.collected, self._lapses_at_collect, times, own)

    def columns(self) -> list[Columns]:
        """The datapoints' own values in each buffer, for the log."""
        return [buffer.columns() for buffer, _ in self._buffers]

    def feed(self, snapshot: Snapshot, now: int) -> Tensors:
        """The tensors for a run. State joins only now, since the run before may have ended after the snapshot."""
        feeds = self._constants | self.state.tensors if self._has_standing else {}
        for slot, values in enumerate(snapshot.values):  # a strict zip takes twice as long
            plan = self.plans[self._buffers[slot][1]]
            feeds[plan.name] = plan.arrange(values)
        for position, plan in enumerate(self.plans):
            self.fed_tags[position].set(feeds[plan.name], GOOD, now, now)
        return feeds

    def prepare(self, snapshot: Snapshot) -> Preparation:
        """In place of `feed`, in a model that has formulas."""
        assert self.feeder
        standing = self._constants | self.state.tensors
        return self.feeder.prepare(snapshot.values, standing, self.parameters, snapshot.times)

    def show_fed(self, done: Preparation, now: int) -> Tensors:
        assert done.feeds is not None
        self.features = done.features
        for plan, tag in zip(self.feeder.inputs if self.feeder else (), self.fed_tags, strict=False):
            tag.set(done.feeds[plan.name], GOOD, now, now)
        return done.feeds

    def _unset(self) -> list[Datapoint]:
        return [point for point in self._faulty if point.status.code is ErrorCode.NO_DATA]
