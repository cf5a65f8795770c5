"""Loads the added and the changed models beside the running ones. Nothing that is served changes here."""

import functools
import logging
from typing import NamedTuple

from opcua_onnx.config import schema
from opcua_onnx.config.differences import digest
from opcua_onnx.config.faults import FaultKind, Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import Swapper, require_speed
from opcua_onnx.loading.changes import require_same_classes
from opcua_onnx.loading.models import Loaded, recall_remote
from opcua_onnx.loading.probe import probe
from opcua_onnx.loading.stand_in import tensors_of
from opcua_onnx.loading.startup import Trouble, require_last_classes, rollback_warning
from opcua_onnx.loading.stored import Stored, open_stored
from opcua_onnx.loading.versions.history import History
from opcua_onnx.loading.versions.version import Reader, Version, configured_files
from opcua_onnx.system.off_loop import off_loop

log = logging.getLogger(__name__)


class Change(NamedTuple):
    """How one model's entry differs. With neither, only its links do."""

    version: bool  # its paths or its version's settings
    settings: bool


class Prepared(NamedTuple):
    """A model that is ready to be served."""

    loaded: Loaded | None
    trouble: Trouble = Trouble()


def _runtime(settings: schema.Model) -> str:
    """Under other settings of these, a file that has loaded without harm may do harm."""
    return digest([settings.providers, settings.session_options, settings.threads, settings.isolate])


class Preparation:
    """For one ReloadConfiguration. Faults go into the report of `config`, and it ends with `commit` or `undo`."""

    def __init__(self, config: Config, swapper: Swapper, runners: dict[str, Runner]) -> None:
        self._config, self._swapper, self._runners, self._reader = config, swapper, runners, Reader()
        self._histories: dict[str, History] = {}
        self._new_versions: dict[str, Loaded] = {}
        self._tried: set[tuple[str, str]] = set()  # model files, with `_runtime`
        self._refused: set[tuple[str, str]] = set()

    async def prepare(self, name: str, change: Change) -> Prepared:
        config, runner = self._config, self._runners.get(name)
        settings = config.models[name]
        try:
            if not runner:
                await off_loop(lambda: self._swapper.store.lock(name))
            if not settings.file:  # as at a start, an inference server that is down holds nothing up
                loaded = await off_loop(lambda: recall_remote(config, name, config.report))
                if loaded and runner and runner.loaded and not change.version:
                    _require_same_files(runner.loaded.version, loaded.version)
                return Prepared(loaded)
            if runner and not any(change):
                return Prepared(runner.loaded, self._swapper.trouble(name))
            return await self._load(name, settings, runner, change)
        except UnusableError as error:
            config.report.fault(settings.place("file"), error.cause, error.remedy, FaultKind.MODEL_FILE)
        except OSError as error:
            cause, remedy = f"{error.filename or config.data_dir}: {error.strerror}", "Check the disk, and dataDir."
            config.report.fault(settings.place("file"), cause, remedy, FaultKind.ENVIRONMENT)
        return Prepared(None)

    async def commit(self) -> None:
        """The new versions are being served. After a kill before this, a start finds the same in the file."""
        for name, loaded in self._new_versions.items():
            await off_loop(functools.partial(_record, self._histories[name], loaded))
        await self._tidy()

    async def undo(self) -> None:
        await self._tidy()
        for name in self._config.models.keys() - self._runners.keys():
            self._swapper.store.release(name)

    async def _tidy(self) -> None:
        def tidy() -> None:
            for history in self._histories.values():
                history.prune()
            self._swapper.store.shared.sweep()

        if self._histories:
            await off_loop(tidy)

    async def _load(self, name: str, settings: schema.Model, runner: Runner | None, change: Change) -> Prepared:
        config, reader, trouble = self._config, self._reader, self._swapper.trouble(name)
        history = await off_loop(lambda: self._swapper.store.history(name, settings))
        served = runner.loaded if runner and not trouble.not_loaded else None
        source = configured_files(settings, config.path.parent)
        kept = served.version if served and not change.version else None
        if not runner and history.holds_back(await off_loop(lambda: reader.fingerprint(settings, source))):
            kept, trouble = history.versions[-1], Trouble(rollback_warning(history))  # from before it was removed
        if kept:
            stored = await off_loop(lambda: open_stored(history, kept, settings, config, reader))
            return Prepared(await self._try(stored, kept), trouble)
        self._histories[name] = history
        version = await off_loop(lambda: reader.version(settings, source))
        await off_loop(lambda: history.require_weights(version, source, reader))
        await off_loop(lambda: history.store(version, source, reader))
        stored = Stored(settings, history.files(version), source.model, config.server.max_tensor_bytes)
        if loaded := await self._try(stored, version):
            if served:
                classes = {
                    name: each.classes or each.class_numbers for name, each in served.backend.info.outputs.items()
                }
                require_same_classes(served.settings, classes, loaded)
            else:
                await off_loop(lambda: require_last_classes(history, loaded, reader))
            self._new_versions[name] = loaded
        return Prepared(loaded)

    async def _try(self, stored: Stored, version: Version) -> Loaded | None:
        """A file is tried in a child process once, however many models name it."""
        report, key = Report(self._config.path), (version.model, _runtime(stored.settings))
        if key in self._refused:
            return None
        if key not in self._tried and not self._is_served(version, key[1]):
            self._refused.add(key)
            await probe(stored, report)
            self._refused.remove(key)
        self._tried.add(key)
        loaded = None if report.faults else await off_loop(lambda: stored.load(report, self._reader))
        self._config.report.faults += report.faults
        self._config.report.warnings += report.warnings
        if loaded and loaded.seconds > stored.settings.timeout:
            await off_loop(lambda: require_speed(loaded))
        return loaded

    def _is_served(self, version: Version, runtime: str) -> bool:
        return any(
            runner.info.version.value == version.digest
            and "crash" not in runner.warnings
            and _runtime(runner.settings) == runtime
            for runner in self._runners.values()
        )


def _require_same_files(served: Version, found: Version) -> None:
    """A remote model has no stored copies, and its server may not yet have the weights that go with new files."""
    if changed := [found.paths[name] for name, digest in found.files.items() if served.files.get(name) != digest]:
        remedy = "Call Reload once the inference server has the model for that, or put the old file back."
        raise UnusableError(f"{', '.join(changed)} changed without a Reload", remedy)


def _record(history: History, loaded: Loaded) -> None:
    history.tensors = tensors_of(loaded)
    try:
        history.record(loaded.version)
    except OSError as error:
        log.warning("%s: Reload and Rollback need %s: %s", history.folder.name, history.folder, error.strerror)
        history.assume(loaded.version, copied=True)
