"""Saves the windows and the state of each model with `maxGap` and a collect timer, and restores them at its start."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from opcua_onnx.core.memory import recall, remember
from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.run import Run
from opcua_onnx.engine.runner import Runner
from opcua_onnx.storage.window_files import DAMAGED, DamagedError, Saved, WindowFiles
from opcua_onnx.system import clock_state
from opcua_onnx.system.timers import Ticker

SAVE_SECONDS = 2
RETRY_SECONDS = 60  # after a failure, since all rows must then be written again
CLOCK_TOLERANCE = 2  # seconds by which the two clocks may part without a step or a reboot

_UNKNOWN_AGE = Status(
    ErrorCode.UNCERTAIN_INPUT, "the rows from before the reboot are of unknown age: the clock is not synchronised"
)
_WARNING = "windows"

log = logging.getLogger(__name__)


class Saver:
    """One thread writes for all models, in order. It exists only once a model needs it."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "windows"
        self._pool = ThreadPoolExecutor(1, "windows")
        self._is_used = False

    def start(self, runner: Runner, signals: Callable[[], str]) -> None:
        """Before the model's first tick. It is saved for the last time when it stops."""
        policy = runner.model.policy
        if policy.max_gap and policy.collect_every:
            self._is_used = True
            saving = _Saving(runner, WindowFiles(self._folder / runner.name), signals(), self._pool)
            runner.until_stopped.callback(saving.stop)

    def finish(self, seconds: float) -> None:
        """Block until all is written."""
        if self._is_used:
            wait([self._pool.submit(int)], seconds)
        self._pool.shutdown(wait=False)


class _Saving:
    def __init__(self, runner: Runner, files: WindowFiles, signals: str, pool: ThreadPoolExecutor) -> None:
        self._runner, self._files, self._signals, self._pool = runner, files, signals, pool
        self._writing: Future[None] | None = None
        self._anew, self._has_begun, self._due = True, False, False
        self._saved_something = False
        self._damaged: Path | None = None
        self._retry_at = -math.inf
        self._undo = contextlib.ExitStack()
        clock = runner.clock
        self._undo.callback(
            Ticker(SAVE_SECONDS, lambda _: self._save(), clock, clock.monotonic() + SAVE_SECONDS).cancel
        )
        self._undo.callback(runner.on_load.subscribe(self._begin))
        self._undo.callback(runner.publisher.on_publish.subscribe(self._save_if_emptied))
        self._begin()

    def stop(self) -> None:
        self._undo.close()
        self._writing = None
        self._save()

    def _begin(self) -> None:
        """A remote model may get its windows late. A new version may have emptied them."""
        runner = self._runner
        if self._has_begun:
            self._save()
        elif runner.loaded:
            self._has_begun = True
            if not any(window.fill for window in runner.model.inputs.windows):  # else it has taken over another's
                self._restore()

    def _restore(self) -> None:
        runner, clock = self._runner, self._runner.clock
        try:
            saved = self._pool.submit(self._files.read).result()  # behind a predecessor's last save
        except DamagedError as error:
            path = error.args[0]
            self._damaged = kept = path.with_name(path.name + DAMAGED)
            with contextlib.suppress(OSError):
                path.replace(kept)
            text = f"{path} was damaged, so the windows had to fill anew. Delete {kept.name} to end this warning"
            runner.warnings.set(_WARNING, text)
            return
        if saved is None or not saved.memory.age < math.inf:
            return
        # A reboot sets the monotonic clock back, so it can have gone further only if the wall clock has gone back.
        elapsed, uptime = (clock.wall() - saved.wall) / 1e9, clock.monotonic() - saved.monotonic
        policy, age = runner.model.policy, saved.memory.age + elapsed
        assert policy.max_gap and policy.collect_every
        if saved.signals != self._signals:
            why = "its signals have changed"
        elif elapsed < max(0, uptime - CLOCK_TOLERANCE):
            why = "the clock has gone back"
        elif age > policy.max_gap + policy.collect_every:
            why = f"they are {age:.0f} s old, which is more than maxGap"
        else:
            trusted = elapsed - uptime <= CLOCK_TOLERANCE or (saved.synchronised and clock_state.is_synchronised())
            recall(runner.model, runner.control, saved.memory._replace(age=age), OK if trusted else _UNKNOWN_AGE)
            restored = remember(runner.model, runner.control, unsaved=True).windows
            self._anew = [rows[:4] for rows in restored] != [rows[:4] for rows in saved.memory.windows]
            self._saved_something = True
            return
        log.info("%s: the saved windows are dropped, since %s", runner.name, why)

    def _save_if_emptied(self, run: Run | None) -> None:
        """A kill just after a Reset must not bring the old rows back."""
        model = self._runner.model
        if self._saved_something and not (any(window.fill for window in model.inputs.windows) or model.saved_state()):
            self._save()

    def _save(self) -> None:
        runner, clock = self._runner, self._runner.clock
        self._due = self._writing is not None  # one save of a model waits for the disk at most
        if self._due or not self._has_begun or clock.monotonic() < self._retry_at:
            return
        anew, self._anew = self._anew, False
        memory = remember(runner.model, runner.control, unsaved=not anew)
        self._saved_something = bool(memory.state) or any(rows.fill for rows in memory.windows)
        saved = Saved(memory, self._signals, clock.wall(), clock.monotonic(), clock_state.is_synchronised())
        self._writing = writing = self._pool.submit(self._files.write, saved, anew)
        asyncio.wrap_future(writing).add_done_callback(self._written)

    def _written(self, writing: asyncio.Future[None]) -> None:
        self._writing, runner = None, self._runner
        if self._damaged and not self._damaged.exists():
            self._damaged = None
            runner.warnings.set(_WARNING, "")
        if error := writing.exception():
            self._anew, self._retry_at = True, runner.clock.monotonic() + RETRY_SECONDS
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            runner.warnings.set("saving", f"the windows cannot be saved in {self._files.folder}: {cause}")
        else:
            runner.warnings.set("saving", "")
            if self._due and not runner.model.is_shut_down:
                self._save()
