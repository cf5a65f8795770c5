"""Timers on absolute monotonic deadlines: they neither drift nor notice a jump of the wall clock."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import ClassVar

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
            except Exception as error:  # as the loop would for a timer of its own
                self._loop.call_exception_handler({"message": "a timer's callback failed", "exception": error})


class DeadlineTimer:
    """Fires at a deadline that mostly moves later. That costs nothing: it fires early, and asks for the new one."""

    def __init__(self, deadline: Callable[[], float], ring: Callable[[], None], clock: Clock) -> None:
        self._deadline, self._ring, self._clock = deadline, ring, clock
        self._armed = math.inf
        self._handle: asyncio.TimerHandle | None = None

    def arm(self) -> None:
        """Call this whenever the deadline may have moved closer."""
        if (deadline := self._deadline()) < self._armed:
            self.cancel()
            self._armed = deadline
            delay = max(deadline - self._clock.monotonic(), _EARLY)
            self._handle = asyncio.get_running_loop().call_later(delay, self._fire)

    def cancel(self) -> None:
        if self._handle:
            self._handle.cancel()
        self._armed = math.inf

    def _fire(self) -> None:
        self._armed = math.inf
        self._ring()
        self.arm()
