"""Chooses the version that each model starts with: the configured one, unless another has been put in its place."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor

from opcua_onnx.config.faults import FaultKind, Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.loading.changes import require_same_classes
from opcua_onnx.loading.models import Loaded, load_configured, load_models
from opcua_onnx.loading.stored import Stored, open_stored, settings_of
from opcua_onnx.loading.versions.history import History
from opcua_onnx.loading.versions.store import Store
from opcua_onnx.loading.versions.version import Reader, Version, configured_files

_WRITERS = 16  # a file system commits the syncs of several threads together

log = logging.getLogger(__name__)


def load_for_serving(config: Config, store: Store) -> dict[str, Loaded]:
    """As `load_models`, but locked, from stored copies, and with any rollback still in force."""
    report = config.report
    for name, settings in config.models.items() if not report.faults else ():
        try:
            store.lock(name)
        except UnusableError as error:
            report.fault(settings.place(), error.cause, error.remedy, FaultKind.ENVIRONMENT)
    start = _Start(store, may_write=not report.faults)
    loaded = load_models(config, start.load)
    start.finish(succeeded=not report.faults)
    return loaded


def warn_if_not_served(config: Config, name: str, loaded: Loaded, report: Report) -> None:
    """For the commands that load the configured version, whichever one a server has."""
    settings = config.models[name]
    if not settings.file:
        return
    try:
        history = History(config.data_dir, name, settings)
    except UnusableError as error:
        report.warn(settings.place("file"), error.cause, error.remedy, FaultKind.MODEL_FILE)
        return
    if history.versions and (served := history.versions[-1].digest) != loaded.version.digest:
        cause = f"{name} was last served as version {served[:12]}, and this is about the configured one"
        then = "Reload" if history.holds_back(loaded.version) else "Reload, or restart the server,"
        cause, remedy = f"{cause}, {loaded.version.digest[:12]}", f"Call {then} to serve the configured version."
        report.warn(settings.place("file"), cause, remedy, FaultKind.MODEL_FILE)


class _Start:
    """No history changes until every model has loaded, so that a start that fails leaves all as it was."""

    def __init__(self, store: Store, may_write: bool) -> None:
        self._store, self._may_write = store, may_write
        self._chosen: list[tuple[History, Version, Version | None]] = []

    def load(self, config: Config, name: str, reader: Reader) -> Loaded | None:
        settings = config.models[name]
        history = self._store.history(name, settings)
        if history.passed_over:
            if history.holds_back(reader.fingerprint(settings, configured_files(settings, config.path.parent))):
                return self._load_last(config, name, history, reader)
            log.warning("%s: the configured version has changed, which ends the rollback", name)
        loaded = self._load_configured(config, name, history, reader)
        if loaded and history.versions and (last := history.versions[-1]).model != loaded.version.model:
            classes = None
            with contextlib.suppress(UnusableError):  # a lost copy must not keep a good file from being served
                classes = settings_of(last, settings), reader.model(history.files(last).model).classes
            if classes:
                require_same_classes(*classes, loaded)
        return loaded

    def finish(self, succeeded: bool) -> None:
        def record(history: History, version: Version, in_place_of: Version | None) -> None:
            try:
                if succeeded:
                    history.record(version, in_place_of)
            except OSError as error:
                _do_without(history, version, error, copied=True)
            history.prune()

        if self._may_write:
            with ThreadPoolExecutor(_WRITERS) as pool:
                list(pool.map(lambda chosen: record(*chosen), self._chosen))
            self._store.shared.sweep()

    def _load_last(self, config: Config, name: str, history: History, reader: Reader) -> Loaded | None:
        settings, last = config.models[name], history.versions[-1]
        message = "%s: serves version %.12s, since %s was rolled back or failed its trial; Reload tries it again"
        log.warning(message, name, last.digest, settings.file)
        if loaded := open_stored(history, last, settings, config, reader).load(config.report, reader):
            self._chosen.append((history, last, history.passed_over))
            return loaded
        # `check` loads the configured file, and may find nothing wrong.
        cause = f"what is said of {name} is about the earlier version that is served in place of this file"
        raise UnusableError(cause, f"To serve the file itself, delete {history.index}.")

    def _load_configured(self, config: Config, name: str, history: History, reader: Reader) -> Loaded | None:
        settings = config.models[name]
        if not self._may_write:  # the folder may be another server's
            return load_configured(config, name, reader)
        source = configured_files(settings, config.path.parent)
        version = reader.version(settings, source)
        try:
            history.store(version, source, reader)
        except OSError as error:
            _do_without(history, version, error, copied=False)
            return load_configured(config, name, reader)
        self._chosen.append((history, version, None))
        stored = Stored(settings, history.files(version), source.model, config.server.max_tensor_bytes)
        return stored.load(config.report, reader)


def _do_without(history: History, version: Version, error: OSError, copied: bool) -> None:
    """A full or read-only disk must not keep the plant from starting."""
    log.warning("%s: Reload and Rollback need %s: %s", history.folder.name, history.folder, error.strerror)
    history.assume(version, copied)
