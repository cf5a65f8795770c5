"""Timers on absolute monotonic deadlines: they neither drift nor notice a jump of the wall clock."""

import asyncio
import math
import time
from collections.abc import Callable

from opcua_onnx.core.tag import Clock

SYSTEM_CLOCK = Clock(time.monotonic, time.time_ns)

_EARLY = 0.001  # event loops round their timers, and may wake this much too soon


class Ticker:
    """Calls back once a period, with the number of ticks that went by unserved."""

    def __init__(self, period: float, tick: Callable[[int], None], clock: Clock, first: float) -> None:
        self._period, self._tick, self._clock, self._deadline = period, tick, clock, first
        self._loop = asyncio.get_running_loop()
        self._handle = self._loop.call_later(first - clock.monotonic(), self._fire)

    def cancel(self) -> None:
        self._handle.cancel()

    def _fire(self) -> None:
        now = self._clock.monotonic()
        if now < self._deadline - _EARLY:
            self._handle = self._loop.call_later(self._deadline - now, self._fire)
            return
        missed = max(0, int((now - self._deadline) / self._period))
        self._deadline += (missed + 1) * self._period
        self._handle = self._loop.call_later(self._deadline - now, self._fire)
        self._tick(missed)


class Alarm:
    """Rings at a deadline that mostly moves later. Moving it later costs nothing: it just rings, and asks again."""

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
