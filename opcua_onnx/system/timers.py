"""Timers on absolute monotonic deadlines: they neither drift nor notice a jump of the wall clock."""

import asyncio
import heapq
import itertools
import math
import time
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from opcua_onnx.core.tag import Clock
from opcua_onnx.system.grouping import in_groups, report

SYSTEM_CLOCK = Clock(time.monotonic, time.time_ns)

_EARLY = 0.001  # event loops round their timers, and may wake this much too soon


class Ticker:
    """Calls back once a period, with the number of ticks that were missed."""

    def __init__(self, period: float, tick: Callable[[int], None], clock: Clock, first: float) -> None:
        key = asyncio.get_running_loop(), clock, period, round(first % period, 5) % period
        timer = _SharedTimer.running.get(key)
        if timer is None or timer.number_at(first) < timer.next:
            timer = _SharedTimer(key, period, clock, first)
            _SharedTimer.running.setdefault(key, timer)
        self._timer, self.tick, self.first = timer, tick, timer.number_at(first)
        timer.tickers[self] = None

    def cancel(self) -> None:
        self._timer.leave(self)


class _SharedTimer:
    """The one timer of all tickers with one period and phase, whenever each began.

    A wake-up costs more than a small model, and only models that tick in one step share a PLC's requests.
    """

    running: ClassVar[weakref.WeakValueDictionary[object, "_SharedTimer"]] = weakref.WeakValueDictionary()

    def __init__(self, key: object, period: float, clock: Clock, first: float) -> None:
        self.tickers: dict[Ticker, None] = {}
        self.next = 0  # the number of the tick that is due next
        self._key, self._period, self._clock, self._first = key, period, clock, first
        self._loop = asyncio.get_running_loop()
        self._handle = self._loop.call_later(first - clock.monotonic(), self._fire)

    def number_at(self, moment: float) -> int:
        return round((moment - self._first) / self._period)

    def leave(self, ticker: Ticker) -> None:
        self.tickers.pop(ticker, None)
        if not self.tickers:
            self._handle.cancel()
            if self.running.get(self._key) is self:
                del self.running[self._key]

    def _fire(self) -> None:
        late = self._clock.monotonic() - self._first - self.next * self._period
        if late < -_EARLY:
            self._handle = self._loop.call_later(-late, self._fire)
            return
        missed = max(0, int(late / self._period))
        number = self.next + missed
        self.next = number + 1
        self._handle = self._loop.call_later((missed + 1) * self._period - late, self._fire)

        def tick(ticker: Ticker) -> None:
            try:
                if ticker in self.tickers and ticker.first <= number:
                    ticker.tick(missed and min(missed, number - ticker.first))
            except Exception as error:
                report(error)

        in_groups(tick, list(self.tickers))


class Deadlines:
    """One timer for many deadlines. Whatever serves requests calls `catch_up` first, so no reader is ahead of it."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._heap: list[list[Any]] = []  # a time, a number that settles ties, and the callback or None
        self._numbers = itertools.count()
        self._cancelled = 0
        self._handle: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._heap) - self._cancelled

    def add(self, deadline: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Gives what cancels it."""
        entry: list[Any] = [deadline, next(self._numbers), callback]
        heapq.heappush(self._heap, entry)
        if self._heap[0] is entry:
            self._wake_at(deadline)

        def cancel() -> None:
            self._cancelled += entry[2] is not None
            entry[2] = None
            if self._cancelled > len(self._heap) / 2:
                self._heap[:], self._cancelled = sorted(each for each in self._heap if each[2]), 0

        return cancel

    def catch_up(self) -> None:
        """Call back for every deadline that has passed."""
        heap = self._heap
        now = self.clock.monotonic() if heap else 0
        while heap and heap[0][0] < now:
            entry = heapq.heappop(heap)
            callback, entry[2] = entry[2], None
            self._cancelled -= callback is None
            try:
                if callback:
                    callback()
            except Exception as error:
                report(error)

    def _wake_at(self, deadline: float) -> None:
        if self._handle:
            self._handle.cancel()
        self._handle = asyncio.get_running_loop().call_later(max(deadline - self.clock.monotonic(), _EARLY), self._wake)

    def _wake(self) -> None:
        self.catch_up()
        if self._heap:
            self._wake_at(self._heap[0][0])


class DeadlineTimer:
    """Fires at a deadline that mostly moves later. Moving it later costs nothing: it just fires, and asks again."""

    def __init__(self, deadline: Callable[[], float], fire: Callable[[], None], deadlines: Deadlines) -> None:
        self._deadline, self._callback, self._deadlines = deadline, fire, deadlines
        self._armed = math.inf
        self._cancel: Callable[[], None] | None = None

    def arm(self) -> None:
        """Call this whenever the deadline may have moved closer."""
        self._arm_at(self._deadline())

    def cancel(self) -> None:
        if self._cancel:
            self._cancel()
        self._armed, self._cancel = math.inf, None

    def _arm_at(self, deadline: float) -> None:
        if deadline < self._armed:
            self.cancel()
            self._armed, self._cancel = deadline, self._deadlines.add(deadline, self._fire)

    def _fire(self) -> None:
        self._armed, now = -math.inf, self._deadlines.clock.monotonic()  # the callback need not arm it
        try:
            self._callback()
        finally:
            if self._cancel:  # unless the callback has cancelled it
                self._armed = math.inf
                self._arm_at(max(self._deadline(), now))  # or one that stays in the past would fire without end
