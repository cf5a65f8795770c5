"""Reload and Rollback: load, check, warm, and only then switch. Whatever fails, the old model serves on."""

import asyncio
import contextlib
import ctypes
import dataclasses
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind, Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.core.listeners import Undo
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.loading.models import Loaded, load_file, load_models, load_remote
from opcua_onnx.loading.planning import changed_node, try_out
from opcua_onnx.loading.probe import HarmfulError, probe
from opcua_onnx.loading.versions import KEPT, UNCOPIED, Versions, fingerprint
from opcua_onnx.system.off_loop import off_loop

_SHUTDOWN = "the server is shutting down", "Look at Info.Digest after its start."
_REMOVED = "the model has been removed", "Look at Info.Digest if it is added again."

log = logging.getLogger(__name__)


class StateError(UnusableError):
    """A refusal that is no fault of a file."""


class Swapper:
    """Chooses each model's version at the start, and changes it later."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._versions: dict[str, Versions] = {}
        self._proven: dict[str, deque[str]] = {}  # versions that have loaded here without harm
        self._swaps: dict[str, asyncio.Task[UnusableError | None]] = {}
        self._stopped = False
        self._turn = asyncio.Lock()  # one load at a time: each takes a core, and a second copy of its model

    def load_models(self) -> dict[str, Loaded]:
        """As `loading.load_models`, from stored copies, and with any rollback still in force."""
        report, picked, held_back = self._config.report, {}, []
        cancelled = bool(report.faults)

        def do_without(name: str, key: str, error: OSError) -> None:
            """A full or read-only disk must not keep the plant from starting."""
            log.warning("%s: Reload and Rollback need %s: %s", name, self._versions[name].folder, error.strerror)
            self._versions[name].assume(key)

        def pick(name: str, path: Path) -> Path:
            versions = self._versions[name] = Versions(self._config.data_dir / "versions" / name)
            if versions.history and versions.skipped and versions.skipped == fingerprint(path):
                message = (
                    "%s: serves version %.12s, since %s was rolled back or failed its trial; Reload tries it again"
                )
                log.warning(message, name, versions.history[-1], path)
                key = versions.checked(versions.history[-1])
                held_back.append(name)
                return versions.path(key)
            if cancelled:  # the port may be in use by a server that owns this folder
                return path
            try:
                key = versions.store(path)
            except OSError as error:
                do_without(name, UNCOPIED, error)
                return path
            picked[name] = key
            return versions.path(key)

        loaded = load_models(self._config, pick)
        for name in held_back:
            if name not in loaded:  # `check` loads the configured file, and may find nothing wrong
                cause = f"what is said of {name} is about the earlier version that is served in place of this file"
                remedy = f"To serve the file itself, delete {self._versions[name].index}."
                report.fault(self._config.models[name].place("file"), cause, remedy, FaultKind.MODEL_FILE)
        for name, key in picked.items():
            try:
                if not report.faults:
                    self._versions[name].record(key)
            except OSError as error:
                do_without(name, key, error)
            self._versions[name].prune()
        return loaded

    def attach(self, runner: Runner) -> Undo:
        """A model that is removed takes with it any swap that is under way."""
        name = runner.name

        def detach() -> None:
            self._versions.pop(name, None)
            self._proven.pop(name, None)
            if name in self._swaps:
                self._swaps[name].cancel()

        return detach

    def swap(self, runner: Runner, back: bool, done: Callable[[UnusableError | None], None]) -> None:
        """Start a Reload or, with `back`, a Rollback. It goes on even if its caller does not."""
        if self._stopped:
            done(StateError(*_SHUTDOWN))
            return
        if runner.name in self._swaps:
            raise BusyError

        def ended(task: asyncio.Task[UnusableError | None]) -> None:
            del self._swaps[runner.name]
            with contextlib.suppress(RuntimeError):  # no thread is to be had, and the caller still needs its answer
                threading.Thread(target=_return_memory, daemon=True).start()
            done(StateError(*(_SHUTDOWN if self._stopped else _REMOVED)) if task.cancelled() else task.result())

        self._swaps[runner.name] = asyncio.create_task(self._attempt(runner, back))
        self._swaps[runner.name].add_done_callback(ended)

    async def stop(self) -> None:
        self._stopped = True
        for task in (tasks := list(self._swaps.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _attempt(self, runner: Runner, back: bool) -> UnusableError | None:
        try:
            async with self._turn:
                loaded = await (
                    self._load_local(runner, back) if runner.settings.file else self._load_remote(runner, back)
                )
            await runner.switch(loaded)
            return None
        except UnusableError as error:
            failure = type(error)(error.cause, error.remedy)  # without its traceback, which holds the refused model
        except OSError as error:
            place = error.filename or self._config.data_dir  # a write that fails does not name its file
            failure = UnusableError(f"{place}: {error.strerror}", "Check the disk, and the rights to dataDir.")
        except Exception as error:
            log.exception("%s: the swap failed", runner.name)
            failure = UnusableError(repr(error), "See the server's log.")
        method, kind = "Rollback" if back else "Reload", {"kind": failure.cause}
        log.error("%s: %s failed, and the old model serves on: %s", runner.name, method, failure, extra=kind)
        return failure

    async def _load_local(self, runner: Runner, back: bool) -> Loaded:
        settings, max_bytes = runner.settings, self._config.server.max_tensor_bytes
        assert settings.file
        if runner.name not in self._versions:  # it was added after the start
            self._versions[runner.name] = Versions(self._config.data_dir / "versions" / runner.name)
        versions, source = self._versions[runner.name], self._config.resolve(settings.file)
        proven = self._proven.setdefault(runner.name, deque(versions.history[-1:], maxlen=2 * KEPT))
        if back and len(versions.history) < 2:
            raise StateError("there is no earlier version", "Rollback undoes a Reload.")
        key = await off_loop(lambda: versions.checked(versions.history[-2]) if back else versions.store(source))
        path, report = versions.path(key), Report(self._config.path)
        try:
            if key not in proven:
                await probe(path, settings, max_bytes, report, source)
            loaded = (
                None if report.faults else await off_loop(lambda: load_file(path, settings, max_bytes, report, source))
            )
            fitting = _fitting(runner, loaded, report)
            if not back and fitting.seconds > settings.timeout:
                await off_loop(lambda: _require_speed(fitting, settings))
            await off_loop(lambda: versions.record_rollback(source) if back else versions.record(key))
        except Exception as error:  # not on a cancellation, which leaves a thread at work in that folder
            if isinstance(error, HarmfulError) and not back:
                with contextlib.suppress(OSError):  # or the next start, perhaps unattended, would load it unguarded
                    await off_loop(lambda: versions.skip(key))
            await off_loop(versions.prune)
            raise
        if key not in proven:
            proven.append(key)
        if not back:
            await off_loop(versions.prune)
        return fitting

    async def _load_remote(self, runner: Runner, back: bool) -> Loaded:
        if back:
            raise StateError("the versions of a remote model are its server's", "Roll it back there.")
        report = Report(self._config.path)
        config = dataclasses.replace(self._config, models={runner.name: runner.settings})  # it may have been added
        return _fitting(runner, await off_loop(lambda: load_remote(config, runner.name, report)), report)


def _return_memory() -> None:
    """glibc keeps what a replaced model has freed, in pieces that the next one fails to use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _require_speed(loaded: Loaded, settings: schema.Model) -> None:
    """Timed afresh: a first run is slower, and by far where a provider compiles."""
    _, seconds = try_out(loaded.backend, loaded.plan.inputs, loaded.plan.fetched, settings.timeout)
    if seconds > settings.timeout:
        cause = f"a run of {settings.file} takes {seconds:.2g} s, and `timeout` is {settings.timeout:g} s"
        raise UnusableError(cause, "Raise `timeout` or `threads`, and restart.")


def _fitting(runner: Runner, loaded: Loaded | None, report: Report) -> Loaded:
    if loaded is None:
        raise UnusableError("; ".join(fault.cause for fault in report.faults), report.faults[0].remedy)
    if runner.loaded and (change := changed_node(runner.loaded.plan, loaded.plan)):
        raise UnusableError(change, "Clients rely on that, so it takes a restart.")
    return loaded
