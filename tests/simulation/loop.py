"""An event loop whose clock is advanced by hand. It has no threads and no sockets, so a seed always runs alike."""

import asyncio
import heapq
import itertools
from collections import deque

from opcua_onnx.core.tag import Clock

EPOCH = 1_800_000_000 * 10**9


class VirtualLoop(asyncio.AbstractEventLoop):
    """Calls `on_idle` whenever all that is due has been done, which is when a client could look."""

    def __init__(self, on_idle, on_error):
        self.now = 0.0
        self.paused = 0.0  # in all
        self.tasks = []
        self._on_idle, self._on_error = on_idle, on_error
        self._ready, self._timers, self._numbers = deque(), [], itertools.count()
        # No two stamps are equal, so a SourceTimestamp names one collect.
        self.clock = Clock(self.time, lambda: EPOCH + int(self.now * 1e9) + next(self._numbers))

    @property
    def awake(self):
        """The time, without the pauses. The server cannot be late by this clock."""
        return self.now - self.paused

    def pause(self, seconds):
        self.now += seconds
        self.paused += seconds

    def advance(self, seconds, until=lambda: False):
        """Whether it ended early, because `until` came true."""
        end, ready, timers = self.now + seconds, self._ready, self._timers
        while True:
            while ready or (timers and timers[0][0] <= self.now):
                while timers and timers[0][0] <= self.now:
                    ready.append(heapq.heappop(timers)[2])
                for _ in range(len(ready)):
                    if not (handle := ready.popleft()).cancelled():
                        handle._run()
            self._on_idle()
            if ready:
                continue
            if until():
                return True
            while timers and timers[0][2].cancelled():
                heapq.heappop(timers)
            if self.now >= end:
                return False
            self.now = min(end, timers[0][0] + 1e-7) if timers else end  # a real timer is never exact either

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._numbers), handle))
        return handle

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + max(delay, 1e-7), callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        self.tasks.append(task := asyncio.Task(coroutine, loop=self, **options))
        return task

    def call_exception_handler(self, context):
        self._on_error(context["message"], context.get("exception"))

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def _timer_handle_cancelled(self, handle):
        pass
