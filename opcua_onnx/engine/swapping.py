"""Reload, Rollback and Promote: load, check, warm, and only then switch. Whatever fails, the old model serves on."""

import asyncio
import contextlib
import ctypes
import functools
import logging
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Fault, FaultError, FaultKind, Report, UnusableError
from opcua_onnx.config.loader import Config, load_config
from opcua_onnx.config.versioned import with_version_of
from opcua_onnx.core.listeners import Undo
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.troubles import show_trouble
from opcua_onnx.loading.changes import RESTART, changed_node, require_same_classes, require_same_names
from opcua_onnx.loading.models import Loaded, load_remote
from opcua_onnx.loading.planning import try_out
from opcua_onnx.loading.probe import HarmfulError, probe
from opcua_onnx.loading.stand_in import tensors_of
from opcua_onnx.loading.startup import Trouble, load_for_serving, require_last_classes, rollback_warning
from opcua_onnx.loading.stored import Stored, open_stored
from opcua_onnx.loading.versions.history import KEPT, History
from opcua_onnx.loading.versions.store import Store
from opcua_onnx.loading.versions.version import Files, Reader, Version, configured_files
from opcua_onnx.system.off_loop import off_loop

_SHUTDOWN = "the server is shutting down", "Look at Info.Version after its start."
_REMOVED = "the model has been removed", "Look at Info.Version if it is added again."

log = logging.getLogger(__name__)


class StateError(UnusableError):
    """A refusal that is no fault of a file."""


class Upload(NamedTuple):
    """A staged version, which has loaded and run in a process of its own."""

    folder: Path  # holds its files
    files: Files
    settings: schema.Model
    version: Version
    require_harmless: Callable[[], None]  # raises UnusableError if it has crashed or hung since


class Swapper:
    """Holds the models' storage from `load_models` to `close`, and changes their versions meanwhile."""

    def __init__(self, config: Config) -> None:
        self.store = Store(config.data_dir)
        self.config = config
        self._configured = dict(config.models)  # as the file last had them, whichever version is served
        self._proven: dict[str, deque[str]] = {}  # versions that have loaded here without harm
        self._swaps: dict[str, asyncio.Task[UnusableError | None]] = {}
        self._troubles: dict[str, Trouble] = {}  # what is wrong with the files, until a swap
        self._expected: dict[str, tuple[schema.Model, Trouble]] = {}
        self.swapped: dict[str, schema.Model] = {}  # the entries that swaps have acted on since the last `held`
        self._stopped = self._is_held = False
        self._turn = asyncio.Lock()  # one load at a time: each takes a core, and a second copy of its model

    def load_models(self) -> dict[str, Loaded]:
        return load_for_serving(self.config, self.store, self._troubles)

    def attach(self, runner: Runner) -> Undo:
        """A model that is removed takes with it any swap that is under way, and its lock."""
        name = runner.name
        if name in self._expected:
            self._configured[name], self._troubles[name] = self._expected.pop(name)
        elif name not in self._configured:  # it was added after the start
            self._configured[name] = runner.settings
            with contextlib.suppress(UnusableError):  # then each swap is refused with that reason
                self.store.lock(name)
        self._proven[name] = deque([runner.loaded.version.digest] if runner.loaded else [], maxlen=2 * KEPT)
        if trouble := self._troubles.get(name):
            show_trouble(runner, trouble)

        def detach() -> None:
            del self._configured[name], self._proven[name]
            self._troubles.pop(name, None)
            if name not in self._expected:
                self.store.release(name)
            if name in self._swaps:
                self._swaps[name].cancel()

        return detach

    def trouble(self, name: str) -> Trouble:
        return self._troubles.get(name, Trouble())

    def expect(self, name: str, configured: schema.Model, trouble: Trouble) -> None:
        """For the next model of this name, which gets the lock and the history of any that it replaces."""
        self._expected[name] = configured, trouble

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Let the swaps that are under way end, and refuse others for the length of the block."""
        self._is_held = True
        try:
            if self._swaps:
                await asyncio.wait(self._swaps.values())
            yield
        finally:
            self._is_held = False

    def swap(
        self, runner: Runner, back: bool, done: Callable[[UnusableError | None], None], upload: Upload | None = None
    ) -> None:
        """Start a Reload; with `back`, a Rollback; with `upload`, a Promote. It goes on even if its caller does not."""
        if self._stopped:
            done(StateError(*_SHUTDOWN))
            return
        if runner.name in self._swaps or self._is_held:
            raise BusyError

        def ended(task: asyncio.Task[UnusableError | None]) -> None:
            del self._swaps[runner.name]
            done(StateError(*(_SHUTDOWN if self._stopped else _REMOVED)) if task.cancelled() else task.result())
            return_memory()

        self._swaps[runner.name] = asyncio.create_task(self._attempt(runner, back, upload))
        self._swaps[runner.name].add_done_callback(ended)

    async def stop(self) -> None:
        self._stopped = True
        for task in (tasks := list(self._swaps.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def close(self) -> None:
        """Leave the storage to other servers. The logs must be complete by now."""
        self.store.close()

    async def _attempt(self, runner: Runner, back: bool, upload: Upload | None) -> UnusableError | None:
        try:
            async with self._turn:
                self.store.lock(runner.name)
                if upload:
                    loaded = await self._promote(runner, upload)
                else:
                    loaded = await (self._roll_back(runner) if back else self._reload(runner))
                warning = rollback_warning(await self._history(runner)) if back else ""
            if back and runner.lab:
                runner.lab.biases.expect_earlier(loaded.version)
            await runner.switch(loaded)
            self._troubles[runner.name], self.swapped[runner.name] = Trouble(warning), self._configured[runner.name]
            show_trouble(runner, Trouble(warning))
            if not back:
                runner.parameters.accept()
                if runner.lab:
                    runner.lab.biases.accept()
            return None
        except Exception as error:
            failure = explained(error, runner.name, self.config.data_dir)
        method, kind = "Promote" if upload else "Rollback" if back else "Reload", {"kind": failure.cause}
        log.error("%s: %s failed, and the old model serves on: %s", runner.name, method, failure, extra=kind)
        return failure

    async def next_settings(self, runner: Runner) -> schema.Model:
        """The model's own, with the version's settings that the configuration file has now. Raises UnusableError."""
        configured = await self._read_entry(runner.name)
        require_same_names(runner.settings, configured)
        return with_version_of(runner.settings, configured)

    async def _reload(self, runner: Runner) -> Loaded:
        settings = await self.next_settings(runner)
        if not settings.file:
            report = Report(self.config.path)
            alone = self.config.with_only(runner.name, settings)
            return fitting(runner, await off_loop(lambda: load_remote(alone, runner.name, report)), report)
        history, reader = await self._history(runner), Reader()
        source = configured_files(settings, self.config.path.parent)
        version = await off_loop(lambda: reader.version(settings, source))
        try:
            await off_loop(lambda: history.require_weights(version, source, reader))
            await off_loop(lambda: history.store(version, source, reader))
            stored = Stored(settings, history.files(version), source.model, self.config.server.max_tensor_bytes)
            loaded = await self._load(runner, version, stored, reader)
            if self.trouble(runner.name).not_loaded:  # so nothing that is served knows the classes
                await off_loop(lambda: require_last_classes(history, loaded, reader))
            if loaded.seconds > settings.timeout:
                await off_loop(lambda: require_speed(loaded))
            history.tensors = tensors_of(loaded)
            await off_loop(lambda: history.record(version))
        except Exception as error:  # not on a cancellation, which leaves a thread at work in that folder
            if isinstance(error, HarmfulError):
                with contextlib.suppress(OSError):  # or the next start, perhaps unattended, would load it unguarded
                    await off_loop(lambda: history.pass_over(version))
            await _tidy(history)
            raise
        await _tidy(history)
        return loaded

    async def _promote(self, runner: Runner, upload: Upload) -> Loaded:
        """It is recorded in the place of the configured version, and so lasts as a Rollback does."""
        upload.require_harmless()
        history, reader, version, source = await self._history(runner), Reader(), upload.version, upload.files
        reader.turn_to(upload.settings)
        try:
            await off_loop(lambda: history.require_weights(version, source, reader))
            await off_loop(lambda: history.store(version, source, reader))
            name, max_bytes = Path(source.model.name), self.config.server.max_tensor_bytes
            stored = Stored(upload.settings, history.files(version), name, max_bytes)
            upload.require_harmless()
            self._proven[runner.name].append(version.digest)
            loaded = await self._load(runner, version, stored, reader)
            configured = await self._configured_version(runner.name)
            upload.require_harmless()
            history.tensors = tensors_of(loaded)
            await off_loop(lambda: history.record(version, in_place_of=configured))
        except Exception:  # not on a cancellation, as above
            await _tidy(history)
            raise
        await _tidy(history)
        return loaded

    async def _roll_back(self, runner: Runner) -> Loaded:
        if not runner.settings.file:
            raise StateError("the versions of a remote model are its server's", "Roll it back there.")
        history, reader = await self._history(runner), Reader()
        if len(history.versions) < 2:
            raise StateError("there is no earlier version", "Rollback undoes a Reload.")
        version = history.versions[-2]
        stored = await off_loop(lambda: open_stored(history, version, runner.settings, self.config, reader))
        require_same_names(runner.settings, stored.settings)
        loaded = await self._load(runner, version, stored, reader)
        configured = await self._configured_version(runner.name)
        history.tensors = tensors_of(loaded)
        await off_loop(lambda: history.record_rollback(configured))
        return loaded

    async def _load(self, runner: Runner, version: Version, stored: Stored, reader: Reader) -> Loaded:
        """A stored version that is fit to take the place of the served one."""
        report, proven = Report(self.config.path), self._proven[runner.name]
        if version.digest not in proven:
            await probe(stored, report)
        loaded = fitting(runner, None if report.faults else await off_loop(lambda: stored.load(report, reader)), report)
        if version.digest not in proven:
            proven.append(version.digest)
        for warning in (each for each in report.warnings if each.kind is FaultKind.ENVIRONMENT):
            log.warning("%s: %s. %s", runner.name, warning.cause, warning.remedy)
        return loaded

    async def _history(self, runner: Runner) -> History:
        return await off_loop(functools.partial(self.store.history, runner.name, runner.settings))

    async def _read_entry(self, name: str) -> schema.Model:
        """The model as the configuration file has it now. Faults elsewhere in the file do not count."""
        try:
            config = await off_loop(lambda: load_config(self.config.path))
            config.report.of_model(name).raise_faults()
        except FaultError as error:
            raise UnusableError("; ".join(map(_located, error.faults)), error.faults[0].remedy) from None
        if name not in config.models:
            raise UnusableError(
                f"{config.path} has no model {name} any more", "Put its entry back, or run `opcua-onnx reload`."
            )
        self._configured[name] = config.models[name]
        return config.models[name]

    async def _configured_version(self, name: str) -> Version:
        """What a start would find now. A broken configuration must not stand in the way of a Rollback."""
        known = self._configured[name]
        with contextlib.suppress(UnusableError):
            await self._read_entry(name)
        settings = self._configured[name] if self._configured[name].file else known
        return await off_loop(
            lambda: Reader().fingerprint(settings, configured_files(settings, self.config.path.parent))
        )


def explained(error: Exception, name: str, folder: Path) -> UnusableError:
    """Why a version could not be taken. It has no traceback, which would hold the refused model."""
    if isinstance(error, UnusableError):
        return type(error)(error.cause, error.remedy)
    if isinstance(error, OSError):  # a write that fails does not name its file
        cause = f"{error.filename or folder}: {error.strerror}"
        return UnusableError(cause, "Check the disk, and the rights to dataDir.")
    log.error("%s: the swap failed", name, exc_info=error)
    return UnusableError(repr(error), "See the server's log.")


def _located(fault: Fault) -> str:
    return f"{fault.file}:{fault.line}: {fault.cause}" if fault.line else f"{fault.file}: {fault.cause}"


async def _tidy(history: History) -> None:
    await off_loop(history.prune)
    await off_loop(history.shared.sweep)


def return_memory() -> None:
    """glibc keeps what a replaced model has freed, in pieces that the next one fails to use."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        with contextlib.suppress(RuntimeError):  # no thread is to be had
            threading.Thread(target=trim, args=(0,), daemon=True).start()


def require_speed(loaded: Loaded) -> None:
    """Timed afresh: a first run is slower, and by far where a provider compiles."""
    settings = loaded.settings
    _, seconds = try_out(loaded.backend, loaded.plan.inputs, loaded.plan.fetched, settings.timeout)
    if seconds > settings.timeout:
        cause = f"a run of {settings.file} takes {seconds:.2g} s, and `timeout` is {settings.timeout:g} s"
        raise UnusableError(cause, "Raise `timeout` or `threads`, and run `opcua-onnx reload`.")


def fitting(runner: Runner, loaded: Loaded | None, report: Report) -> Loaded:
    if loaded is None:
        causes = (fault.heading() if fault.place and fault.place.column else fault.cause for fault in report.faults)
        raise UnusableError("; ".join(causes), report.faults[0].remedy)
    if served := runner.loaded:
        if change := changed_node(served.plan, loaded.plan):
            raise UnusableError(change, RESTART)
        classes = {name: each.classes or each.class_numbers for name, each in served.backend.info.outputs.items()}
        require_same_classes(served.settings, classes, loaded)
    return loaded
