"""All the served models. They come and go while it runs, and are stopped in the reverse order of their start."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Callable

from opcua_onnx.config import schema
from opcua_onnx.config.loader import Config
from opcua_onnx.config.signals import signals_of
from opcua_onnx.core.handover import CHANGED, Handover
from opcua_onnx.core.listeners import Listeners, Undo
from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.engine.chain import Chains
from opcua_onnx.engine.history.recorder import Recorder
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.recording import attach_history
from opcua_onnx.engine.remote_watch import Watch
from opcua_onnx.engine.retained.store import RetainedStore
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.saving import Saver
from opcua_onnx.engine.worker import InferenceWorker
from opcua_onnx.loading.models import Loaded
from opcua_onnx.storage.history.database import history_file
from opcua_onnx.storage.log_files import LogWriter
from opcua_onnx.system.timers import Deadlines, Ticker

STOP_SECONDS = 2

SHUTDOWN = Status(ErrorCode.INTERRUPTED, "the server is shutting down")
REMOVED = Status(ErrorCode.INTERRUPTED, "the model has been removed")

log = logging.getLogger(__name__)


class Plant:
    """The models by name. Nodes, links and the page attach themselves to each through `attach`."""

    def __init__(self, config: Config, loaded: dict[str, Loaded], clock: Clock) -> None:
        self.clock, self.config = clock, config
        self.heartbeat = Tag(0, clock.wall())
        self.deadlines = Deadlines(clock)
        self.runners: dict[str, Runner] = {}
        self._on_add: Listeners[Runner] = Listeners()
        self._chains = Chains(self.runners)
        self._saver = Saver(config.data_dir)
        self.retained = RetainedStore(config.data_dir)
        self._pulse: Ticker | None = None
        # Of the stopped models: threads that may still be at work.
        self._workers: list[InferenceWorker] = []
        self._writers: list[LogWriter] = []
        self.attach(self._chains.attach)
        self.recorder: Recorder | None = None
        if kept := config.server.history:
            self.recorder = Recorder(history_file(config.data_dir), kept.keep, kept.max_bytes, kept.every, clock)
            self.attach(functools.partial(attach_history, self.recorder))
        for name, settings in config.models.items():
            self.add(name, settings, loaded.get(name))

    def attach(self, attach: Callable[[Runner], Undo]) -> Undo:
        """Call this for every model, present and to come. What it gives is called when that model is removed."""

        def on_add(runner: Runner) -> None:
            runner.until_closed.callback(attach(runner))

        for runner in self.runners.values():
            on_add(runner)
        return self._on_add.subscribe(on_add)

    def add(self, name: str, settings: schema.Model, loaded: Loaded | None) -> Runner:
        """Serve one more model, at once if the plant is running."""
        if name in self.runners:
            raise ValueError(f"there is already a model {name}")
        runner = self._make(name, settings, loaded)
        self._on_add.notify(runner)
        if self._pulse:
            self._chains.connect()
            self._start(runner)
        return runner

    def replace(
        self, name: str, settings: schema.Model, loaded: Loaded | None, same_signals: bool, linked: set[str]
    ) -> None:
        """Remove a model and add it anew, in one step of the running plant. `Handover` says what carries over."""
        old = self.runners[name]
        handover = Handover(old.model, old.control, same_signals)
        self._retire(old, CHANGED)
        runner = self._make(name, settings, loaded)
        handover.give(runner.model, runner.control, linked)
        self._on_add.notify(runner)
        handover.resume_commands(runner.control)
        self._chains.connect()
        self._start(runner)
        if handover.rows_to_log and loaded:
            with contextlib.suppress(BusyError):  # the disk is stuck, and SampleCount shows that the log has ended
                runner.set_sample_count(handover.rows_to_log)

    def remove(self, name: str) -> None:
        """Its clients, its followers and its PLCs see it turn Interrupted before it goes."""
        self._retire(self.runners[name], REMOVED)
        del self.runners[name]
        self._chains.connect()

    def start(self) -> None:
        clock = self.clock
        self._pulse = Ticker(1, lambda _: self.heartbeat.increment(clock.wall()), clock, clock.monotonic() + 1)
        if self.recorder:
            self.recorder.start()
        self._chains.connect()
        for runner in self.runners.values():
            self._start(runner)

    def interrupt(self) -> None:
        """Stop all work, and show Interrupted on every output."""
        if self._pulse:
            self._pulse.cancel()
            self._pulse = None
        for runner in reversed(self.runners.values()):
            self._stop(runner, SHUTDOWN)

    async def settle(self) -> bool:
        """Wait for the logs to be completed and the threads to end. False if an inference would not stop."""
        if self.recorder:
            await self.recorder.stop()
        await self.retained.finish(STOP_SECONDS)
        deadline = time.monotonic() + STOP_SECONDS

        def join() -> bool:
            self._saver.finish(STOP_SECONDS)
            for writer in self._writers:
                writer.thread.join(max(0, deadline - time.monotonic()))
                if writer.thread.is_alive():
                    message = "%s: the next start will complete the log, without the %d rows that wait for the disk"
                    log.warning(message, writer.folder.path.name, writer.backlog)
            return all(worker.join(deadline) for worker in self._workers)

        try:
            return await asyncio.to_thread(join)
        except RuntimeError:  # no thread can be started
            return join()

    def _make(self, name: str, settings: schema.Model, loaded: Loaded | None) -> Runner:
        runner = self.runners[name] = Runner(name, settings, self.config.data_dir, self.clock, self.heartbeat)
        for writer in self._writers:
            if writer.folder.path == runner.logs.path and writer.thread.is_alive():
                runner.logs.take_over(writer.folder)
        if settings.parameters:
            runner.parameters.restore(self.retained.open(name, "parameters"))
        if runner.lab:
            runner.lab.biases.restore(self.retained.open(name, "biases"))
        if runner.served_alarms:
            runner.served_alarms.restore(self.retained.open(name, "alarms"))
        if loaded:
            runner.adopt(loaded)
        return runner

    def _retire(self, runner: Runner, status: Status) -> None:
        self._workers = [worker for worker in self._workers if not worker.join(0)]
        self._writers = [writer for writer in self._writers if writer.thread.is_alive()]
        self._stop(runner, status)
        runner.close()

    def _start(self, runner: Runner) -> None:
        if runner.settings.remote:
            runner.until_stopped.callback(Watch(runner, self.config).stop)
        if not runner.served_alarms and (left := self.retained.open(runner.name, "alarms")).entries:
            left.save({})  # or their states would come back with them, however much later
        self._saver.start(runner, lambda: signals_of(self.config, runner.name))
        runner.start(self.deadlines)

    def _stop(self, runner: Runner, status: Status) -> None:
        if not runner.model.is_shut_down:
            runner.stop(status)
            self._workers += runner.inference.workers
            self._writers += [writer for writer in runner.logs.writers if writer not in self._writers]
