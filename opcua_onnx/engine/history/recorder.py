"""The server's one way to the history file. It gathers changes on the loop, and has a thread write them."""

import asyncio
import contextlib
import logging
import math
import queue
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from opcua_onnx.core.history import Entry, HistoryBusyError, HistoryError
from opcua_onnx.core.listeners import Listeners, Undo
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.engine.history.series import Change, Series
from opcua_onnx.storage.history.database import Key, is_damage
from opcua_onnx.storage.history.reading import Reader, reading
from opcua_onnx.storage.history.spans import MAX_UNSAVED_ENTRIES, Batch
from opcua_onnx.storage.history.store import Store
from opcua_onnx.system.off_loop import off_loop
from opcua_onnx.system.timers import Ticker

WRITE_EVERY = 0.5  # seconds, as are the next four
CLOCK_STEP = 0.5  # a larger difference between the wall clock and the monotonic one is a step
STALL = 5  # a server that stood still for this long had no values meanwhile, and a disk that takes this long is stuck
WAIT_FOR_WRITE = 2  # before a read, and at the stop
OVERFLOW_SHOWN = 60
MAX_QUEUED = 200_000  # samples that wait for the disk
READS_AT_ONCE, MAX_READS = 2, 64

_T = TypeVar("_T")

log = logging.getLogger(__name__)


class Recorder:
    """Nothing is written before `start`, and no fault of the store reaches a caller but as `warning`."""

    def __init__(self, path: Path, keep: float, max_bytes: int, every: float, clock: Clock) -> None:
        self.path, self.keep, self.clock, self._every = path, keep, clock, every
        self.warning = ""
        self.on_warning: Listeners[str] = Listeners()
        self._store = Store(path, keep, max_bytes)
        self._series: dict[Series, None] = {}
        self._models: set[str] = set()  # of the next batch
        self._samples: list[Change] = []
        self._entries: dict[tuple[str, str, int], Entry] = {}
        self._since, self._continues = 0, False
        self._checked = clock.monotonic(), clock.wall()
        self._overflowed = -math.inf
        self._store_warning, self._damaged = "", False
        self._batches: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        self._written: asyncio.Future[None] | None = None  # of the batch that the thread has
        self._handed = 0.0
        self._ticker: Ticker | None = None
        self._reads, self._turn = 0, asyncio.Semaphore(READS_AT_ONCE)

    def add(self, key: Key, tag: Tag, each_change: bool) -> Undo:
        series = Series(key, tag, 0 if each_change else self._every, self.clock.monotonic, self._queue)
        self._series[series] = None
        self._models.add(key.model)
        series.restart(self.clock.wall())
        unwatch = tag.watch(series.changed)

        def undo() -> None:
            unwatch()
            del self._series[series]
            series.end(self.clock.wall())

        return undo

    def add_entry(self, model: str, entry: Entry) -> None:
        if (name := (model, entry.kind, entry.start)) in self._entries or len(self._entries) < MAX_UNSAVED_ENTRIES:
            self._entries[name] = entry

    def start(self) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._work, args=(loop,), name="history", daemon=True).start()
        self._ticker = Ticker(WRITE_EVERY, self._tick, self.clock, self.clock.monotonic() + WRITE_EVERY)
        self._hand_over()

    async def stop(self) -> None:
        """Write what is left, unless the disk does not answer."""
        if not self._ticker:
            return
        self._ticker.cancel()
        self._ticker = None
        for series in self._series:
            series.release(math.inf)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(WAIT_FOR_WRITE):
                await self._idle()
                self._hand_over()
                await self._idle()
                self._batches.put(None)
                await self._expect_answer()
        self._batches.put(None)

    async def flush(self) -> None:
        """Wait until all that is due has been written, or has failed to be."""
        await self._idle()
        if self._ticker:
            self._tick(0)
            await self._idle()

    async def read(self, work: Callable[[Reader], _T]) -> _T:
        """Do this on a thread, with the file brought up to date first. Raises HistoryError."""
        if self._reads >= MAX_READS:
            raise HistoryBusyError(f"{self._reads} reads of the history are waiting")

        def read() -> _T:
            with reading(self.path, self.clock.wall(), self._store.is_recording and not self._is_stuck) as reader:
                return work(reader)

        self._reads += 1
        try:
            async with self._turn:
                if self._samples or self._entries or self._written:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self.flush(), WAIT_FOR_WRITE)
                return await off_loop(read)
        except HistoryError as error:
            self._damaged |= is_damage(error.__cause__)
            raise
        except RuntimeError as error:  # no thread can be started
            raise HistoryBusyError(str(error)) from None
        finally:
            self._reads -= 1

    @property
    def _is_stuck(self) -> bool:
        return self._written is not None and self.clock.monotonic() - self._handed > STALL

    def _queue(self, change: Change) -> None:
        if len(self._samples) < MAX_QUEUED:
            self._samples.append(change)
        else:
            self._continues, self._overflowed = False, self.clock.monotonic()

    def _tick(self, missed: int) -> None:
        moment = self.clock.monotonic()
        for series in self._series:
            series.release(moment)
        if self._written:
            self._check_clock()
        else:
            self._hand_over()
        self._show_warning()

    def _check_clock(self) -> int:
        (then, wall_then), self._checked = self._checked, (self.clock.monotonic(), self.clock.wall())
        elapsed, now = self._checked[0] - then, self._checked[1]
        if elapsed > STALL or abs((now - wall_then) / 1e9 - elapsed) > CLOCK_STEP:
            self._continues = False
        return now

    def _hand_over(self) -> None:
        now = self._check_clock()
        if not self._continues:  # when the waiting samples were taken is not known
            self._since, self._samples = now, []
            for series in self._series:
                series.restart(now)
        now = max(now, self._since)
        entries = [(model, entry) for (model, *_), entry in self._entries.items()]
        self._batches.put(Batch(self._since, now, frozenset(self._models), self._samples, entries, self._continues))
        self._since, self._continues, self._samples, self._entries = now, True, [], {}
        self._models = {series.key.model for series in self._series}
        self._expect_answer()

    def _expect_answer(self) -> Awaitable[None]:
        self._written, self._handed = asyncio.get_running_loop().create_future(), self.clock.monotonic()
        return asyncio.shield(self._written)

    async def _idle(self) -> None:
        if self._written:
            await asyncio.shield(self._written)

    def _done(self, warning: str) -> None:
        written, self._written, self._store_warning = self._written, None, warning
        if written:
            written.set_result(None)
        self._show_warning()

    def _show_warning(self) -> None:
        moment, warning = self.clock.monotonic(), self._store_warning
        if self._is_stuck:
            warning = f"History waits for the disk of {self.path}, which does not answer."
        elif moment - self._overflowed < OVERFLOW_SHOWN:
            warning = warning or "History has a gap, since values came faster than the disk took them."
        if warning != self.warning:
            self.warning = warning
            if not warning:  # each model logs its Warning, but not the end of it
                log.info("the history is in order again")
            self.on_warning.notify(warning)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        """The thread. Between batches it tidies, but never lets a batch wait for more than one step of that."""
        store = self._store
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while batch := self._batches.get():
                if self._damaged:
                    self._damaged = False
                    store.set_aside()
                store.write(batch)
                loop.call_soon_threadsafe(self._done, store.warning())
                while store.tidy() and self._batches.empty():
                    pass
            store.finish()
            loop.call_soon_threadsafe(self._done, self._store_warning)
