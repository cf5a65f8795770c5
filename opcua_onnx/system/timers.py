"""Timers on absolute monotonic deadlines: they neither drift nor notice a jump of the wall clock."""

import asyncio
import heapq
import itertools
import math
import time
from collections.abc import Callable
from typing import Any, ClassVar

from opcua_onnx.core.tag import Clock

SYSTEM_CLOCK = Clock(time.monotonic, time.time_ns)

_EARLY = 0.001  # event loops round their timers, and may wake this much too soon


class Ticker:
    """Calls back once a period, with the number of ticks that were missed."""

    def __init__(self, period: float, tick: Callable[[int], None], clock: Clock, first: float) -> None:
        key = asyncio.get_running_loop(), clock, period, round(first, 5)
        if key not in _SharedTimer.not_begun:
            _SharedTimer.not_begun[key] = _SharedTimer(key, period, clock, first)
        self._timer = _SharedTimer.not_begun[key]
        self._timer.ticks[self] = tick

    def cancel(self) -> None:
        self._timer.leave(self)


class _SharedTimer:
    """The one timer of all tickers that begin together with one period. A wake-up costs more than a small model."""

    not_begun: ClassVar[dict[object, "_SharedTimer"]] = {}

    def __init__(self, key: object, period: float, clock: Clock, first: float) -> None:
        self.ticks: dict[Ticker, Callable[[int], None]] = {}
        self._key, self._period, self._clock, self._deadline = key, period, clock, first
        self._loop = asyncio.get_running_loop()
        self._handle = self._loop.call_later(first - clock.monotonic(), self._fire)

    def leave(self, ticker: Ticker) -> None:
        if self.ticks.pop(ticker, None) and not self.ticks:
            self._handle.cancel()
            self._close_entry()

    def _close_entry(self) -> None:
        if self.not_begun.get(self._key) is self:
            del self.not_begun[self._key]

    def _fire(self) -> None:
        now = self._clock.monotonic()
        if now < self._deadline - _EARLY:
            self._handle = self._loop.call_later(self._deadline - now, self._fire)
            return
        self._close_entry()
        missed = max(0, int((now - self._deadline) / self._period))
        self._deadline += (missed + 1) * self._period
        self._handle = self._loop.call_later(self._deadline - now, self._fire)
        for ticker, tick in list(self.ticks.items()):
            try:
                if ticker in self.ticks:
                    tick(missed)
            except Exception as error:
                _report(error)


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
                _report(error)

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


def _report(error: Exception) -> None:
    """As the loop would for a timer of its own."""
    asyncio.get_running_loop().call_exception_handler({"message": "a timer's callback failed", "exception": error})
