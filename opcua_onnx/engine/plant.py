"""All the served models, started in order and stopped in reverse."""

import asyncio
import logging
import time

from opcua_onnx.config.loader import Config
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.engine.chain import connect_chains
from opcua_onnx.engine.remote_watch import Watch
from opcua_onnx.engine.runner import Runner
from opcua_onnx.loading.models import Loaded
from opcua_onnx.system.timers import Ticker

STOP_SECONDS = 2

log = logging.getLogger(__name__)


class Plant:
    def __init__(self, config: Config, loaded: dict[str, Loaded], clock: Clock) -> None:
        self.clock = clock
        self.heartbeat = Tag(0, clock.wall())
        self.runners = {
            name: Runner(name, settings, config.data_dir, clock) for name, settings in config.models.items()
        }
        for name, model in loaded.items():
            self.runners[name].adopt(model)
        connect_chains(self.runners)
        self._config = config
        self._pulse: Ticker | None = None
        self._watches: list[Watch] = []

    def start(self) -> None:
        clock = self.clock
        self._pulse = Ticker(1, lambda _: self.heartbeat.increment(clock.wall()), clock, clock.monotonic() + 1)
        self._watches = [Watch(runner, self._config) for runner in self.runners.values() if runner.settings.remote]
        for runner in self.runners.values():
            runner.logs.recover()
            runner.start()

    def interrupt(self) -> None:
        """Stop all work, and show Interrupted on every output."""
        if self._pulse:
            self._pulse.cancel()
        for watch in self._watches:
            watch.stop()
        for runner in reversed(self.runners.values()):
            runner.stop()

    async def settle(self) -> bool:
        """Wait for the logs to be completed and the threads to end. False if an inference would not stop."""
        deadline = time.monotonic() + STOP_SECONDS
        writers = [writer for runner in self.runners.values() for writer in runner.logs.writers]

        def join() -> bool:
            for writer in writers:
                writer.thread.join(max(0, deadline - time.monotonic()))
                if writer.thread.is_alive():
                    message = "%s: the next start will complete the log, without the %d rows that wait for the disk"
                    log.warning(message, writer.folder.path.name, writer.backlog)
            return all(worker.join(deadline) for runner in self.runners.values() for worker in runner.workers)

        return await asyncio.to_thread(join)
