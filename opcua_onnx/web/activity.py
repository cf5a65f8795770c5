"""What the engine does not remember: trends, recent events, run times, and counts that do not wrap."""

import asyncio
import contextlib
import functools
import heapq
import itertools
import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opcua_onnx.core.advice import ADVICE, grade
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.core.run import Event, Failure, ModelChanged, Run
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.tensors.operand import Array
from opcua_onnx.engine.history.journal import same_cause
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.runner import Runner
from opcua_onnx.system.timers import Ticker
from opcua_onnx.web.series import NOVELTY, Series, live_series
from opcua_onnx.web.values import without_user
from opcua_onnx.web.views import LinkView

TREND_SECONDS = 300  # one sample a second
MAX_TRENDS = 8  # of one model's outputs
IDLE = 128  # in place of Quality 0 in a trend, so that the lowest of a second is a fault's if there was one
MAX_EVENTS = 20  # of one model or link, so that one that flaps cannot push out the others'
REPEAT_SECONDS = 60  # an event or a fault that comes again within this is counted with the one before
MAX_SPELLS = 4  # causes that can take turns, and still each be seen to flap
# The histogram's upper bounds in nanoseconds, from 50 microseconds to 10 seconds.
BOUNDS = (50_000, *(step * 10**power for power in range(4, 9) for step in (10, 25, 50)), 10_000_000_000)


def code_grade(code: ErrorCode) -> str:
    return "Idle" if code is ErrorCode.INACTIVE else grade(code.quality)


@dataclass(slots=True)
class Spell:
    """A fault, with the times that it has come back. Times are monotonic."""

    status: Status
    began: float
    ended: float = math.inf
    times: int = 1


@dataclass(slots=True)
class Entry:
    """One line of the page's recent events."""

    subject: str
    grade: str
    title: str
    detail: str
    first: int  # wall
    time: int
    moment: float  # monotonic
    count: int = 1


class Journal:
    """The recent events of one model or link, oldest first."""

    def __init__(self, subject: str, clock: Clock) -> None:
        self._subject, self._clock = subject, clock
        self.entries: deque[Entry] = deque(maxlen=MAX_EVENTS)

    def add(self, level: str, title: str, detail: str = "") -> None:
        entries, moment, count = self.entries, self._clock.monotonic(), 1
        first = now = self._clock.wall()
        for back in range(1, min(len(entries), MAX_SPELLS) + 1):
            earlier = entries[-back]
            if earlier.title == title and earlier.detail == detail and moment - earlier.moment < REPEAT_SECONDS:
                count, first = count + earlier.count, earlier.first
                del entries[-back]
                break
        entries.append(Entry(self._subject, level, title, detail, first, now, moment, count))


class Total:
    """A UInt32 tag's count, without its wrap. It must be read before the tag has gone all the way round."""

    def __init__(self, tag: Tag) -> None:
        self._tag = tag
        self._total: int = tag.value

    def read(self) -> int:
        self._total += (int(self._tag.value) - self._total) & 0xFFFF_FFFF
        return self._total


class ModelActivity:
    """The recent past of one model."""

    def __init__(self, runner: Runner) -> None:
        self.runner, publisher = runner, runner.publisher
        self.journal = Journal(runner.name, runner.clock)
        self.changed = runner.clock.monotonic()  # when the ErrorCode or its cause last did
        self._status = publisher.shown(publisher.status)
        self.spells = deque([Spell(self._status, self.changed)], MAX_SPELLS)  # the last is that of the present fault
        self.of_sample = False  # whether the present fault came of a datapoint's sample
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.nanoseconds = self.longest = 0
        self.errors = 0
        self.collects, self.missed = Total(publisher.collect_count), Total(publisher.missed_count)
        self.superseded = Total(publisher.superseded_count)
        self.trended: list[str] = []  # paths
        self._series: list[Series] = []
        self._ring: Array = np.empty((0, 0))  # a row to a second: the quality, then each of `trended`
        self._samples = 0
        self._lowest = self._level  # since the last sample
        self._start_trends()
        self._undo = contextlib.ExitStack()
        self._undo.callback(runner.on_load.subscribe(self._start_trends))
        self._undo.callback(publisher.on_event.subscribe(self._note_event))
        self._undo.callback(publisher.error_code.watch(self._note_change))
        self._undo.callback(publisher.error.watch(self._note_change))
        for alarm in runner.alarms:
            self._undo.callback(alarm.on_change.subscribe(functools.partial(self._note_alarm, alarm.name)))

    def close(self) -> None:
        self._undo.close()

    @property
    def runs(self) -> int:
        return sum(self.buckets)

    def sample(self, missed: int) -> None:
        for _ in range(min(missed, TREND_SECONDS)):
            self._push(math.nan)
        self._push(self._row())
        self._lowest = self._level

    def trends(self) -> Array:
        """The lowest quality in each second, then a row for each of `trended`: up to this moment, NaN for no value."""
        kept = min(self._samples, TREND_SECONDS - 1)
        past = self._ring.take(np.arange(self._samples - kept, self._samples), axis=0, mode="wrap")
        return np.vstack((past, self._row())).T

    @property
    def _level(self) -> int:
        return IDLE if self._status.code is ErrorCode.INACTIVE else self._status.code.quality

    def _row(self) -> list[float]:
        return [self._lowest, *map(_plotted, self._series)]

    def _push(self, row: list[float] | float) -> None:
        self._ring[self._samples % TREND_SECONDS] = row
        self._samples += 1

    def _start_trends(self) -> None:
        """A remote model may get its outputs late. A swap keeps them."""
        series = live_series(self.runner)
        paths = [path for number, path in enumerate(series) if number < MAX_TRENDS or path == NOVELTY]
        ring = np.full((TREND_SECONDS, 1 + len(paths)), np.nan)
        if self._samples:
            ring[:, 0] = self._ring[:, 0]
            for column, path in enumerate(self.trended, 1):
                if path in paths:
                    ring[:, 1 + paths.index(path)] = self._ring[:, column]
        self.trended, self._series, self._ring = paths, [series[path] for path in paths], ring

    def _note_event(self, event: Event) -> None:
        if isinstance(event, Run):  # all that a good run costs here
            duration = event.duration
            self.buckets[bisect_left(BOUNDS, duration)] += 1
            self.nanoseconds += duration
            if duration > self.longest:
                self.longest = duration
        elif isinstance(event, Failure):
            code, reason = event.status
            self.errors += 1
            if code != self.runner.publisher.error_code.value:  # or _note_change has it
                self.journal.add("Bad", ADVICE[code].meaning, reason)
        elif isinstance(event, ModelChanged):
            self.journal.add("Note", "Model swapped", f"from {event.old_version[:12]} to {event.new_version[:12]}")

    def _note_alarm(self, name: str, told: str) -> None:
        if told:
            self.journal.add("Alarm", "Alarm", f"{name} {without_user(told)}")

    def _note_change(self) -> None:
        publisher, now = self.runner.publisher, self.runner.clock.monotonic()
        before, status = self._status, publisher.shown(publisher.status)  # the Error tag may be yet to follow
        self._status, (code, reason) = status, status
        if self._is_same(before, status):
            return
        self.changed, self._lowest = now, min(self._lowest, self._level)
        self.of_sample = any(point.status == status for point in self.runner.model.inputs.datapoints.values())
        self.spells[-1].ended = min(self.spells[-1].ended, now)
        if not code:
            self.journal.add("Note", "Turned Good")
            return
        spell = Spell(status, now)
        for earlier in self.spells:
            if now - earlier.ended < REPEAT_SECONDS and self._is_same(earlier.status, status):
                spell.began, spell.times = earlier.began, earlier.times + 1
                self.spells.remove(earlier)
                break
        self.spells.append(spell)
        self.journal.add(code_grade(code), ADVICE[code].meaning, reason)

    def _is_same(self, first: Status, second: Status) -> bool:
        """A wait for data is one fault, whichever datapoint is the last to come, and so is a time of idleness."""
        if first.code is not second.code:
            return False
        if first.code in (ErrorCode.NO_DATA, ErrorCode.INACTIVE):
            return True
        runner = self.runner
        return same_cause(
            first.reason,
            second.reason,
            lambda: (*runner.model.inputs.datapoints, *(output.plan.name for output in runner.publisher.outputs)),
        )


def _plotted(series: Series) -> float:
    tag = series.tag
    return series.number(tag.value) if tag and tag.status_code != ErrorCode.OVERDUE.status_code else math.nan


class LinkActivity:
    """The recent past of one PLC link."""

    def __init__(self, link: LinkView, clock: Clock) -> None:
        self.link, self._clock = link, clock
        self.journal = Journal(f"PLC {link.name}", clock)
        self.changed = clock.monotonic()
        self.reconnects = Total(link.reconnect_count)
        self._noted = self.state, link.error.value
        loop = asyncio.get_running_loop()

        def note_soon() -> None:
            loop.call_soon(self._note_change)  # once both tags have changed

        link.connected.watchers[note_soon] = link.error.watchers[note_soon] = None

    @property
    def state(self) -> tuple[str, str]:
        """A grade, and the words for it."""
        if not self.link.connected.value:
            return "Bad", "Not connected"
        return ("Uncertain", "A tag has a fault") if self.link.error.value else ("Good", "Connected")

    def _note_change(self) -> None:
        before, self._noted = self._noted, (self.state, self.link.error.value)
        (level, title), error = self._noted
        if self._noted[0] != before[0]:
            self.changed = self._clock.monotonic()
        if self._noted != before:
            self.journal.add(*(("Note", "Working") if level == "Good" else (level, title)), error)


class RecentActivity:
    """The recent past of every model and link."""

    def __init__(self, plant: Plant, links: list[LinkView]) -> None:
        self.clock = clock = plant.clock
        self.started = clock.monotonic()
        self.models: dict[str, ModelActivity] = {}
        self._detach = plant.attach(self._attach)
        self._views, self._links = links, {link: LinkActivity(link, clock) for link in links}
        self._ticks = 0
        self._ticker = Ticker(1, self._sample, clock, self.started + 1)

    @property
    def links(self) -> list[LinkActivity]:
        self._follow_links()
        return list(self._links.values())

    def stop(self) -> None:
        self._ticker.cancel()
        self._detach()

    def _attach(self, runner: Runner) -> Undo:
        name = runner.name
        self.models[name] = ModelActivity(runner)
        return lambda: self.models.pop(name).close()

    def _follow_links(self) -> None:
        """A ReloadConfiguration changes the list that this was given."""
        self._links = {link: self._links.get(link) or LinkActivity(link, self.clock) for link in self._views}

    def events(self, count: int) -> Iterator[Entry]:
        """The newest of all models and links."""
        journals = [each.journal for each in self.links] + [each.journal for each in self.models.values()]
        recent = heapq.merge(*(reversed(journal.entries) for journal in journals), key=lambda entry: -entry.moment)
        return itertools.islice(recent, count)

    def _sample(self, missed: int) -> None:
        self._ticks += 1
        self._follow_links()
        for model in self.models.values():
            model.sample(missed)
            if self._ticks % 60 == 0:  # nobody may ask for months
                for total in (model.collects, model.missed, model.superseded):
                    total.read()
