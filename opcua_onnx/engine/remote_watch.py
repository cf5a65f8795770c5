"""Follows a remote model's server: shows an outage without waiting for a run, and loads the model when it is back."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from opcua_onnx.backends.remote.backend import RemoteBackend
from opcua_onnx.backends.remote.cache import cache_path, write_entry
from opcua_onnx.config.faults import Report
from opcua_onnx.config.loader import Config
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.core.text import printable
from opcua_onnx.engine.runner import Runner
from opcua_onnx.loading.changes import changed_node
from opcua_onnx.loading.models import Loaded, ask_remote
from opcua_onnx.system.off_loop import off_loop

SHORTEST_PAUSE = 0.1
LONGEST_PAUSE = 2.0  # also between two checks of a server that is up

_SOURCE = "the inference server"

log = logging.getLogger(__name__)


class Watch:
    """Polls one remote model's server, from its creation until `stop`."""

    def __init__(self, runner: Runner, config: Config) -> None:
        self._runner, self._config = runner, config
        self._outage = ""
        self._stopped = False
        self._saved: Loaded | None = None
        self._woken = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        assert runner.settings.remote
        # What came from the cache gives the nodes, but no run until the server has confirmed it.
        self._show_outage(f"connecting to {runner.settings.remote.url.url}")
        self._unsubscribe_from_backend: Callable[[], None] = lambda: None
        self._unsubscribe_from_runner = runner.on_load.subscribe(self._follow_backend)
        self._task = asyncio.create_task(self._watch())

    def stop(self) -> None:
        """End the polling and the subscriptions, and close the connections to the server."""
        if self._stopped:
            return
        self._stopped = True
        self._task.cancel()
        self._unsubscribe_from_runner()
        self._unsubscribe_from_backend()
        if backend := self._backend:
            backend.client.pool.close()

    @property
    def _backend(self) -> RemoteBackend | None:
        backend = self._runner.loaded and self._runner.loaded.backend
        return backend if isinstance(backend, RemoteBackend) else None

    def _follow_backend(self) -> None:
        """The runner has a new back end, from this watch or from a Reload."""
        assert self._backend
        self._unsubscribe_from_backend()
        self._unsubscribe_from_backend = self._backend.subscribe_to_lost(self._wake)
        self._woken.set()

    async def _watch(self) -> None:
        pause = SHORTEST_PAUSE
        while True:
            self._woken.clear()
            try:
                if self._outage or await self._has_changed():
                    await self._load()
            except RefusedError as refusal:
                self._report_outage(str(refusal))
            except Exception as error:  # a watch that died would leave its model NoConnection forever
                log.exception("%s: the remote back end failed", self._runner.name)
                self._report_outage(f"the remote back end failed with {type(error).__name__}: see the log")
            if self._outage:
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
                continue
            assert self._runner.loaded
            await self._save(self._runner.loaded)
            await asyncio.sleep(pause := SHORTEST_PAUSE)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_PAUSE - SHORTEST_PAUSE):
                    await self._woken.wait()

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._woken.set)

    async def _has_changed(self) -> bool:
        backend = self._backend
        assert backend
        found = await off_loop(backend.client.model_metadata)
        if backend is not self._backend:
            return False  # a Reload came first
        if found.tensors != backend.model.tensors:
            self._report_outage(f"{backend.info.file} has other tensors than when it was loaded")
        return found.digest != backend.info.digest

    async def _load(self) -> None:
        runner, report = self._runner, Report(self._config.path)
        config = self._config.with_only(runner.name, runner.settings)
        loaded = await off_loop(lambda: ask_remote(config, runner.name, report))
        if loaded is None:
            fault = report.faults[0]
            self._report_outage(f"{fault.cause} (line {fault.line} of the configuration). {fault.remedy}")
        elif runner.loaded and (change := changed_node(runner.loaded.plan, loaded.plan)):
            await self._save(loaded)  # for that restart
            url = loaded.backend.info.file
            self._report_outage(f"with the model now at {url}, {change}: restart opcua-onnx to accept that")
        elif runner.loaded and (files := _changed_files(runner.loaded, loaded)):
            # Nothing tells whether the server has the weights that go with the old files or with the new ones.
            self._report_outage(f"{files} changed without a Reload: Reload once the server has the model for that")
        else:
            for warning in report.warnings:
                log.warning("%s", f"{warning.file}:{warning.line}: {warning.cause}. {warning.remedy}")
            await runner.switch(loaded, resume=lambda: self._show_outage(""))

    def _report_outage(self, reason: str) -> None:
        reason = printable(reason, 600)  # it may quote the names of the server's tensors
        if reason != self._outage:
            log.warning("%s: NoConnection: %s", self._runner.name, reason)
        self._show_outage(reason)

    def _show_outage(self, reason: str) -> None:
        self._outage = reason
        if reason and (backend := self._backend):
            backend.disable(reason)  # for Predict, which calls the back end directly
        self._runner.model.set_outage(_SOURCE, reason, feeds=False)

    async def _save(self, loaded: Loaded) -> None:
        if loaded is self._saved:
            return
        self._saved, backend = loaded, loaded.backend
        assert isinstance(backend, RemoteBackend)
        path = cache_path(self._config.data_dir, self._runner.name)
        try:
            await off_loop(lambda: write_entry(path, backend, loaded.plan))
        except OSError as error:
            message = "%s: cannot write %s (%s), so a start without its server will show its status tags only"
            log.warning(message, self._runner.name, path, error.strerror)
        except RuntimeError:  # no thread can be started now, so the next round tries again
            self._saved = None


def _changed_files(old: Loaded, new: Loaded) -> str:
    before, after = old.version, new.version
    return ", ".join(after.paths[name] for name, digest in after.files.items() if before.files.get(name) != digest)
