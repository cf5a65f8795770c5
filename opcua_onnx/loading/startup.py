"""Chooses the version that each model starts with: the configured one, unless another has been put in its place."""

import contextlib
import dataclasses
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from opcua_onnx.backends.remote.cache import cache_path, read_entry
from opcua_onnx.backends.remote.protocol import MalformedError
from opcua_onnx.config.faults import FaultKind, Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.loading.changes import require_same_classes
from opcua_onnx.loading.models import Loaded, load_configured, load_models
from opcua_onnx.loading.stand_in import stand_in, tensors_of
from opcua_onnx.loading.stored import Stored, open_stored, settings_of
from opcua_onnx.loading.versions.history import History
from opcua_onnx.loading.versions.store import Store
from opcua_onnx.loading.versions.version import Reader, Version, configured_files

_WRITERS = 16  # a file system commits the syncs of several threads together

log = logging.getLogger(__name__)


class Trouble(NamedTuple):
    """What a start has found wrong with a model's files. It lasts until a Reload or a Rollback."""

    warning: str = ""
    uncertain: bool = False
    not_loaded: str = ""  # why. The model is then missing from those that loaded, or has a StandIn for a back end


def load_for_serving(config: Config, store: Store, troubles: dict[str, Trouble] | None = None) -> dict[str, Loaded]:
    """As `load_models`, but locked, from stored copies, and with any rollback still in force.

    With `troubles`, the start is unattended: damage to a model that has been served before is noted there, as no fault.
    """
    report = config.report
    for name, settings in config.models.items() if not report.faults else ():
        try:
            store.lock(name)
        except UnusableError as error:
            report.fault(settings.place(), error.cause, error.remedy, FaultKind.ENVIRONMENT)
    start = _Start(store, not report.faults, troubles)
    if troubles is not None and not report.faults:
        troubles |= _damaged_caches(config)
    loaded = load_models(config, start.load)
    start.finish(succeeded=not report.faults)
    return loaded | start.stand_ins


def warn_if_not_served(config: Config, name: str, loaded: Loaded, report: Report) -> None:
    """For the commands that load the configured version, whichever one a server has."""
    settings = config.models[name]
    if not settings.file:
        return
    history = History(config.data_dir, name, settings)
    if history.lost:
        remedy = "A server marks the model's results Uncertain until a Reload."
        report.warn(settings.place("file"), history.lost, remedy, FaultKind.MODEL_FILE)
    elif history.versions and (served := history.versions[-1].digest) != loaded.version.digest:
        cause = f"{name} was last served as version {served[:12]}, and this is about the configured one"
        then = "Reload" if history.holds_back(loaded.version) else "Reload, or restart the server,"
        cause, remedy = f"{cause}, {loaded.version.digest[:12]}", f"Call {then} to serve the configured version."
        report.warn(settings.place("file"), cause, remedy, FaultKind.MODEL_FILE)


def rollback_warning(history: History) -> str:
    """Empty unless an earlier version is served in the place of the configured one."""
    last, configured = history.versions[-1], history.passed_over
    if not configured or last.origin == "upload" or last.digest == configured.digest:
        return ""
    file = configured.paths["file"]
    text = f"version {last.digest[:12]} is served until a Reload, since {file} was rolled back or failed its trial"
    if last.origin == "assumed":
        text += ". It was stored without settings: check that the scaling configured at the upgrade is right for it"
    return text


def require_last_classes(history: History, loaded: Loaded, reader: Reader) -> None:
    """As `require_same_classes`, against the version that was last served from this dataDir."""
    if history.versions and (last := history.versions[-1]).model != loaded.version.model:
        classes = None
        with contextlib.suppress(UnusableError):  # a lost copy must not keep a good file from being served
            file = reader.model(history.files(last).model)
            classes = settings_of(last, loaded.settings), file.class_numbers | file.classes
        if classes:
            require_same_classes(*classes, loaded)


class _Start:
    """No history changes until every model has loaded, so that a start that fails leaves all as it was."""

    def __init__(self, store: Store, may_write: bool, troubles: dict[str, Trouble] | None) -> None:
        self._store, self._may_write = store, may_write
        self._unattended, self._troubles = troubles is not None, {} if troubles is None else troubles
        self._histories: list[History] = []
        self._chosen: dict[History, tuple[Version, Version | None]] = {}
        self._damaged: dict[str, Path] = {}  # copies, by the version's digest. Several models may share one
        self.stand_ins: dict[str, Loaded] = {}

    def load(self, config: Config, name: str, reader: Reader) -> Loaded | None:
        settings = config.models[name]
        history = self._store.history(name, settings)
        self._histories.append(history)
        if not self._unattended or not (history.versions or history.lost):
            if history.lost:
                raise UnusableError(history.lost, "Delete it to serve the configured file.")
            return self._load_due(config, name, history, reader)
        own = dataclasses.replace(config, report=Report(config.path))
        try:
            loaded = self._load_due(own, name, history, reader)
        except UnusableError as error:
            own.report.fault(settings.place("file"), error.cause, error.remedy, FaultKind.MODEL_FILE)
            loaded = None
        if loaded or not _is_damage(own, name, history, reader):
            config.report.faults += own.report.faults
            config.report.warnings += own.report.warnings
            return loaded
        self._chosen.pop(history, None)
        return self._fall_back(config, name, history, reader, "; ".join(f.cause for f in own.report.faults))

    def finish(self, succeeded: bool) -> None:
        def record(history: History) -> None:
            if succeeded and history in self._chosen:
                version, in_place_of = self._chosen[history]
                try:
                    if history.lost:  # it stays so until a Reload, across restarts too
                        history.assume(version, copied=True)
                    else:
                        history.record(version, in_place_of)
                except OSError as error:
                    _do_without(history, version, error, copied=True)
            history.prune()

        if self._may_write:
            with ThreadPoolExecutor(_WRITERS) as pool:
                list(pool.map(record, self._histories))
            self._store.shared.sweep(pause=0)

    def _load_due(self, config: Config, name: str, history: History, reader: Reader) -> Loaded | None:
        """The version that is served if nothing is damaged."""
        settings = config.models[name]
        if history.passed_over and history.holds_back(_fingerprint(config, name, reader)):
            loaded = self._load_last(config, name, history, reader)
        elif loaded := self._load_configured(config, name, history, reader):
            require_last_classes(history, loaded, reader)
            if history.passed_over:
                log.warning("%s: the configured version has changed, which ends the rollback", name)
        if loaded:
            history.tensors = tensors_of(loaded)
        if history.lost:
            # It may have held a rollback, and so the configured file may be one that was rejected.
            text = f"{history.lost}, so a Rollback may have been lost. If {settings.file} is right, call Reload"
            self._troubles[name] = Trouble(text, uncertain=True)
        return loaded

    def _load_last(self, config: Config, name: str, history: History, reader: Reader) -> Loaded | None:
        settings, last = config.models[name], history.versions[-1]
        if loaded := open_stored(history, last, settings, config, reader).load(config.report, reader):
            self._chosen[history] = last, history.passed_over
            self._troubles[name] = Trouble(rollback_warning(history))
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
        history.require_weights(version, source, reader)
        if history.versions[-1:] == [version] and (copy := history.damaged(version, reader)):
            self._damaged[version.digest] = copy
        try:
            history.store(version, source, reader)
        except OSError as error:
            _do_without(history, version, error, copied=False)
            return load_configured(config, name, reader)
        if copy := self._damaged.get(version.digest):
            text = f"the stored version {copy} was missing or damaged, and has been copied again from {settings.file}"
            self._troubles[name] = Trouble(f"{text}. Check the disk, and call Reload")
        self._chosen[history] = version, None
        stored = Stored(settings, history.files(version), source.model, config.server.max_tensor_bytes)
        return stored.load(config.report, reader)

    def _fall_back(self, config: Config, name: str, history: History, reader: Reader, cause: str) -> Loaded | None:
        """The history stays as it is, so a rollback is still in force once the file has been put back."""
        why = history.lost or "the last good version had other paths or settings"
        if _is_configured_as_before(history, _fingerprint(config, name, reader)):
            last, report = history.versions[-1], Report(config.path)
            try:
                if loaded := open_stored(history, last, config.models[name], config, reader).load(report, reader):
                    text = f"{cause}. The last good version, {last.digest[:12]}, is served until a Reload"
                    self._troubles[name] = Trouble("; ".join(filter(None, (text, rollback_warning(history)))))
                    return loaded
                why = f"the last good version does not load: {report.faults[0].cause}"
            except UnusableError as error:
                why = error.cause
        reason = cause if why == cause else f"{cause}; {why}"
        self._troubles[name] = Trouble(not_loaded=f"{reason}. Put the right files in place, and call Reload")
        if nodes := stand_in(config, name, history.tensors):
            self.stand_ins[name] = nodes
        return None


def _fingerprint(config: Config, name: str, reader: Reader) -> Version:
    return reader.fingerprint(config.models[name], configured_files(config.models[name], config.path.parent))


def _is_configured_as_before(history: History, configured: Version) -> bool:
    known = [each for each in (history.versions[-1], history.passed_over) if each] if history.versions else []
    return any((each.paths, each.settings) == (configured.paths, configured.settings) for each in known)


def _is_damage(config: Config, name: str, history: History, reader: Reader) -> bool:
    """Whether the faults in the report are a file's. Those of the configuration or the computer stop a start."""
    kinds, configured = {fault.kind for fault in config.report.faults}, _fingerprint(config, name, reader)
    if FaultKind.ENVIRONMENT in kinds:
        return False
    if history.lost:
        return FaultKind.MODEL_FILE in kinds
    last = history.versions[-1]
    if history.holds_back(configured):
        return history.damaged(last, reader) is not None
    if (last.model, last.files) == (configured.model, configured.files):  # these very files have loaded before
        return False
    return FaultKind.MODEL_FILE in kinds or _is_configured_as_before(history, configured)


def _damaged_caches(config: Config) -> dict[str, Trouble]:
    """A remote model's cache is replaced as soon as its server answers, so a copy is kept of a damaged one."""
    troubles = {}
    for name in (name for name, settings in config.models.items() if settings.remote):
        path = cache_path(config.data_dir, name)
        with contextlib.suppress(OSError):
            try:
                read_entry(path)
            except MalformedError:
                text = f"{path} was damaged, and is made again once the inference server answers"
                troubles[name] = Trouble(f"{text}. Check the disk, and call Reload")
                shutil.copyfile(path, f"{path}.damaged")
    return troubles


def _do_without(history: History, version: Version, error: OSError, copied: bool) -> None:
    """A full or read-only disk must not keep the plant from starting."""
    log.warning("%s: Reload and Rollback need %s: %s", history.folder.name, history.folder, error.strerror)
    history.assume(version, copied)
