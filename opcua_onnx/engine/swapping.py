"""Reload and Rollback: load, check, warm, and only then switch. Whatever fails, the old model serves on."""

import asyncio
import dataclasses
import logging
from collections import deque
from collections.abc import Callable
from pathlib import Path

from opcua_onnx.config.faults import Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.engine.loading import Loaded, load_file, load_models, load_remote
from opcua_onnx.engine.off_loop import off_loop
from opcua_onnx.engine.planning import changed_node
from opcua_onnx.engine.probe import probe
from opcua_onnx.engine.runner import BusyError, Runner
from opcua_onnx.engine.versions import KEPT, Versions, fingerprint

log = logging.getLogger(__name__)


class NoEarlierVersionError(UnusableError):
    pass


class Swapper:
    """Chooses each model's version at the start, and changes it later."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._versions: dict[str, Versions] = {}
        self._proven: dict[str, deque[str]] = {}  # versions that have loaded here without harm
        self._swaps: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()  # one load at a time: each takes a core, and a second copy of its model

    def load_models(self) -> dict[str, Loaded]:
        """As `loading.load_models`, from stored copies, and with any rollback still in force."""
        report, picked = self._config.report, {}
        doomed = bool(report.faults)

        def pick(name: str, path: Path) -> Path:
            versions = self._versions[name] = Versions(self._config.data_dir / "versions" / name)
            try:
                if versions.history and versions.passed_over and versions.passed_over == fingerprint(path):
                    log.warning("%s: still rolled back to %.12s; Reload serves %s", name, versions.history[-1], path)
                    return versions.path(versions.history[-1])
                if doomed:  # the port may be in use by a server that owns this folder
                    return path
                key = versions.store(path)
            except OSError as error:
                log.warning("%s: Reload and Rollback need %s: %s", name, versions.folder, error.strerror)
                return path
            picked[name] = key, (copy := versions.path(key)), path
            return copy

        loaded = load_models(self._config, pick)
        for _, copy, path in picked.values():
            _name_the_original(report, copy, path)
        for name, (key, _, _) in picked.items():
            try:
                if not report.faults:
                    self._versions[name].record(key)
                self._versions[name].prune()
            except OSError as error:
                cause = f"cannot write {error.filename}: {error.strerror}"
                remedy = "Make room, or give the server's user that folder."
                report.fault(self._config.server.line("dataDir"), cause, remedy)
        return loaded

    def swap(self, runner: Runner, back: bool, done: Callable[[UnusableError | None], None]) -> None:
        """Start a Reload or, with `back`, a Rollback. It goes on even if its caller does not."""
        if runner.name in self._swaps:
            raise BusyError
        self._swaps[runner.name] = asyncio.create_task(self._attempt(runner, back, done))

    async def stop(self) -> None:
        for task in (tasks := list(self._swaps.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _attempt(self, runner: Runner, back: bool, done: Callable[[UnusableError | None], None]) -> None:
        failure: UnusableError | None = UnusableError("the server is shutting down", "Try again after its start.")
        try:
            async with self._turn:
                loaded = await (
                    self._load_local(runner, back) if runner.settings.file else self._load_remote(runner, back)
                )
            await runner.switch(loaded)
            failure = None
        except UnusableError as error:
            failure = error
        except OSError as error:
            failure = UnusableError(f"{error.filename}: {error.strerror}", "Check the disk, and the rights to dataDir.")
        except Exception as error:
            log.exception("%s: the swap failed", runner.name)
            failure = UnusableError(repr(error), "See the server's log.")
        finally:
            del self._swaps[runner.name]
            if failure:
                log.error(
                    "%s: %s failed, and nothing has changed: %s", runner.name, "Rollback" if back else "Reload", failure
                )
            done(failure)

    async def _load_local(self, runner: Runner, back: bool) -> Loaded:
        settings, max_bytes = runner.settings, self._config.server.max_tensor_bytes
        assert settings.file
        versions, source = self._versions[runner.name], self._config.resolve(settings.file)
        proven = self._proven.setdefault(runner.name, deque(versions.history[-1:], maxlen=2 * KEPT))
        if back and len(versions.history) < 2:
            raise NoEarlierVersionError("there is no earlier version", "Rollback undoes a Reload.")
        key = versions.history[-2] if back else await off_loop(lambda: versions.store(source))
        try:
            path, report = await off_loop(lambda: versions.path(key)), Report(self._config.path)
            if key not in proven:
                await probe(path, settings, max_bytes)
                proven.append(key)
            loaded = await off_loop(lambda: load_file(path, settings, max_bytes, report))
            _name_the_original(report, path, source)
            loaded = _fitting(runner, loaded, report)
            await off_loop(lambda: versions.record_rollback(source) if back else versions.record(key))
        finally:
            if not back:
                await off_loop(versions.prune)
        return loaded

    async def _load_remote(self, runner: Runner, back: bool) -> Loaded:
        if back:
            raise NoEarlierVersionError("the versions of a remote model are its server's", "Roll it back there.")
        report = Report(self._config.path)
        return _fitting(runner, await off_loop(lambda: load_remote(self._config, runner.name, report)), report)


def _name_the_original(report: Report, copy: Path, original: Path) -> None:
    report.faults = [dataclasses.replace(f, cause=f.cause.replace(str(copy), str(original))) for f in report.faults]


def _fitting(runner: Runner, loaded: Loaded | None, report: Report) -> Loaded:
    if loaded is None:
        raise UnusableError("; ".join(fault.cause for fault in report.faults), report.faults[0].remedy)
    if runner.loaded and (change := changed_node(runner.loaded.plan, loaded.plan)):
        raise UnusableError(change, "Clients rely on that, so it takes a restart.")
    return loaded
