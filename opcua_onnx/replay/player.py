"""Plays samples into the server's own state machine, as a client would: write, collect, run."""

import dataclasses
import math
import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from opcua_onnx.backends.backend import Attempt
from opcua_onnx.config import schema
from opcua_onnx.core.collect.feeding import Feeds, tensors_of
from opcua_onnx.core.control import Control
from opcua_onnx.core.formulas.scope import LOCAL_TIME
from opcua_onnx.core.logger import LogSink
from opcua_onnx.core.model import Model
from opcua_onnx.core.plan import Plan
from opcua_onnx.core.quality import (
    BAD,
    GOOD,
    OK,
    QUALITY_BAD,
    QUALITY_GOOD,
    UNCERTAIN,
    ErrorCode,
    RefusedError,
    Status,
    worse,
)
from opcua_onnx.core.run import Request
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.loading.models import Loaded
from opcua_onnx.loading.planning import make_policy
from opcua_onnx.replay.csv.reading import Bad, Sample
from opcua_onnx.replay.shortcut import Shortcut, has_shortcut

_LOGGED = {
    0: Status(ErrorCode.BAD_INPUT, "the log marks this row as bad"),
    64: Status(ErrorCode.UNCERTAIN_INPUT, "the log marks this row as uncertain"),
}


class Outcome(NamedTuple):
    """The status and the output values of one run."""

    status: Status
    values: list[Any]  # None for an output that has none
    health: tuple[Any, ...] = ()  # Novelty, Unfamiliar and Suspect


def _reads_time(plan: Plan) -> bool:
    return bool(plan.collect_zone or (plan.active and LOCAL_TIME in plan.active.when.reads))


def _no_log(*_: object) -> LogSink:
    raise AssertionError("a replay never sets SampleCount")


class Player:
    """One model in a replay, with the same buffers and rules as in the server."""

    def __init__(
        self, settings: schema.Model, loaded: Loaded, snapshots: bool, collects_per_run: int, fast: bool
    ) -> None:
        """With `snapshots`, each sample holds whole windows."""
        self._snapshots, self._collects_per_run, self._collects = snapshots, collects_per_run, 0
        self._now = 0.0  # it moves only between rows, since a result is read at the moment of its row
        self._wall, self._zone = (
            0,
            loaded.plan.time_zone if _reads_time(loaded.plan) else None,
        )  # the rows' times matter only to formulas that read them
        # A compute delay moves the moment of a request, not the window that ends at a row.
        policy = dataclasses.replace(make_policy(settings), compute_delay=0, collects_per_run=None)
        self.model = Model(
            policy, Clock(lambda: self._now, lambda: self._wall), _Blocking(loaded, settings.timeout), _no_log
        )
        self.model.adopt(loaded.plan)
        self.control = Control(self.model)
        self._points = self.model.inputs.datapoints
        plain = fast and collects_per_run == 1 and has_shortcut(settings, loaded)
        self._shortcut = Shortcut(loaded, self.model.publisher.outputs) if plain else None

    def advance(self, seconds: float) -> None:
        """To the time of the next row."""
        self._now += seconds

    def reset(self) -> None:
        self._collects = 0
        self.model.reset()

    def play(self, sample: Sample) -> Outcome | None:
        """None where the row only collects."""
        if self._shortcut and (found := self._shortcut.run(sample)):
            return Outcome(found[1], found[0])
        model = self.model
        timeless = self._set_time(sample) if self._zone else OK
        if self._snapshots:
            self._fill(sample)
        else:
            for signal, value in sample.values.items():
                if not signal.is_truth:
                    if sample.logged == 0 and value.__class__ is not Bad:
                        value = Bad("is in a row that the log marks as bad", whole_row=True)
                    self._write(signal.name, value, signal in sample.uncertain or sample.logged == 64)
            if sample.logged is None:
                self.control.collect(timeless)
            else:  # the server has already decided to store it
                model.collect(fault=timeless)
        self._collects += 1
        waits = self._collects_per_run > 1 and (self._collects < self._collects_per_run or not model.inputs.full)
        if waits and model.obstacle.code is ErrorCode.NO_DATA:
            return None
        self._collects, now = self._collects - 1 if waits else 0, self._now
        model.run(Request(fault=worse(timeless, self._logged_fault(sample.logged))))
        self._now = now
        health = tuple(tag.value for tag in model.health.tags.values()) if model.health else ()
        return Outcome(model.publisher.status, [output.value for output in model.publisher.outputs], health)

    def _set_time(self, sample: Sample) -> Status:
        """A time that names no zone is what the plant's clocks showed."""
        if not sample.moment or "T" not in sample.moment.text:
            return Status(ErrorCode.BAD_INPUT, "the row has no date and time")
        time = datetime.fromisoformat(sample.moment.text)
        offset = None if time.tzinfo else time.replace(tzinfo=self._zone).utcoffset()
        self._wall = sample.moment.nanoseconds - (int(offset.total_seconds()) * 10**9 if offset else 0)
        return OK

    def _fill(self, sample: Sample) -> None:
        newest, period = self._wall, round((self.model.policy.collect_every or 0) * 1e9) if self._zone else 0
        windows = [(signal, rows) for signal, rows in sample.values.items() if signal.window]
        others = [(signal, value) for signal, value in sample.values.items() if not (signal.window or signal.is_truth)]
        for signal, value in others if windows else ():  # a collect stores nothing while one has no value
            self._write(signal.name, value, signal in sample.uncertain)
        for age in range(max((window.size for window in self.model.inputs.windows), default=0), 0, -1):
            for signal, rows in windows:  # what a shorter window gets before its first row slides out again
                self._write(signal.name, rows[max(len(rows) - age, 0)], signal in sample.uncertain)
            self._wall = newest - (age - 1) * period
            self.model.collect()
        for signal, value in others:  # after a handshake, these are newer than the windows' last row
            self._write(signal.name, value, signal in sample.uncertain)
        self.model.collect(windows=False)

    def _write(self, name: str, value: Any, uncertain: bool) -> None:
        if value.__class__ is Bad:
            self._points[name].write(None, BAD, 0, 0, math.inf, value.why)
        else:
            self._points[name].write(value, UNCERTAIN if uncertain else GOOD, 0, 0, math.inf)

    def _logged_fault(self, quality: int | None) -> Status:
        """What the log knows and the values do not show."""
        if quality is None or quality == QUALITY_GOOD or self.model.inputs.snapshot().status.code.quality <= quality:
            return OK
        if quality == QUALITY_BAD and self._snapshots and self.model.policy.max_age:
            self._now += 2 * self.model.policy.max_age  # valid values with quality 0 were Overdue
            return OK
        return _LOGGED[quality]


class _Blocking:
    """Makes each inference on the calling thread."""

    def __init__(self, loaded: Loaded, timeout: float) -> None:
        self._backend, self._fetched, self._timeout = loaded.backend, loaded.plan.fetched, timeout

    def start(self, feeds: Feeds, done: Callable[[Tensors | Status, int], None]) -> None:
        attempt = watchdog = None
        if not self._backend.steady:  # only a model whose time depends on the data can hang on one row
            attempt = Attempt()
            watchdog = threading.Timer(self._timeout, attempt.abandon)
            watchdog.daemon = True
            watchdog.start()
        try:
            results = self._backend.run(tensors_of(feeds), self._fetched, attempt)
        except RefusedError as refusal:
            late = Status(ErrorCode.TIMEOUT, f"the inference took longer than its timeout of {self._timeout:g} s")
            done(late if attempt and attempt.abandoned else refusal.status, 0)
        else:
            done(results, 0)
        finally:
            if watchdog:
                watchdog.cancel()

    def abandon(self) -> None:
        """None is ever under way."""
