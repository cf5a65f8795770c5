"""From a configuration to loaded, planned and warm models, with every fault reported."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opcua_onnx.backends import providers
from opcua_onnx.backends.backend import Backend
from opcua_onnx.backends.isolated import IsolatedBackend
from opcua_onnx.backends.local import LocalBackend
from opcua_onnx.backends.remote.backend import RemoteBackend
from opcua_onnx.backends.remote.cache import RecordedTrial, cache_path, read_entry
from opcua_onnx.backends.remote.client import make_client
from opcua_onnx.backends.remote.protocol import MalformedError
from opcua_onnx.config import schema
from opcua_onnx.config.document import Block
from opcua_onnx.config.faults import FaultKind, Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.config.wiring import check_wiring
from opcua_onnx.core.plan import Plan
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.loading.planning import make_plan, try_out
from opcua_onnx.loading.sources import check_sources
from opcua_onnx.loading.versions.version import Files, Reader, Version, configured_files, configured_side_files
from opcua_onnx.system import crashes

UNREACHABLE_REMEDY = "See that the inference server runs and has the model ready, and check `remote`."
_WORTH_TIMING_AGAIN = 0.25  # seconds; a model that is slower than this is slow whether warm or not


@dataclass(frozen=True, slots=True)
class Loaded:
    """A model that is ready to run: its back end, and the plan that was checked against it."""

    backend: Backend
    plan: Plan
    seconds: float  # of a warm run
    settings: schema.Model  # that the plan was made from
    version: Version


def load_models(
    config: Config,
    local: Callable[[Config, str, Reader], Loaded | None] | None = None,
    remote: Callable[[Config, str, Report], Loaded | None] | None = None,
) -> dict[str, Loaded]:
    """The models that loaded. `config.report` says why the others did not.

    `local` loads a model that has a file, in place of `load_configured`. It may raise UnusableError.
    `remote` loads a remote model. Without it they come from the cache or are left out, so that none holds up a start.
    """
    try:
        providers.check_install()
    except UnusableError as error:
        config.report.fault(None, error.cause, error.remedy, FaultKind.ENVIRONMENT)
        return {}
    check_wiring(config)
    reader = Reader(may_hold_up=True)
    for block in config.invalid.values():
        if isinstance(block, Block) and isinstance(block.get("file"), str):
            try:
                reader.model(config.resolve(Path(block["file"])))
            except UnusableError as error:
                config.report.fault(block.places["file"], error.cause, error.remedy, FaultKind.MODEL_FILE)
    models = {}
    for name, settings in config.models.items():
        if settings.file:
            try:
                if loaded := (local or load_configured)(config, name, reader):
                    models[name] = loaded
            except UnusableError as error:
                config.report.fault(settings.place("file"), error.cause, error.remedy, FaultKind.MODEL_FILE)
        elif loaded := (remote or recall_remote)(config, name, config.report):
            models[name] = loaded
    # A cache that is out of date must not stop a start.
    check_sources(config, {name: each.plan for name, each in models.items() if remote or config.models[name].file})
    return models


def load_configured(config: Config, name: str, reader: Reader) -> Loaded | None:
    settings = config.models[name]
    path, side = configured_files(settings, config.path.parent)
    return load_file(path, settings, config.server.max_tensor_bytes, config.report, side=side, reader=reader)


def load_file(
    path: Path,
    settings: schema.Model,
    max_bytes: int,
    report: Report,
    original: Path | None = None,
    side: Mapping[str, Path] | None = None,
    reader: Reader | None = None,
) -> Loaded | None:
    """Where `path` is a stored copy, messages name its `original`, which is the file that the user knows.

    `side` says where to read the side files, if not at their configured paths.
    """
    key, reader = "file", reader or Reader()
    files = Files(path, configured_side_files(settings, Path(report.file).parent) if side is None else side)
    try:
        reader.turn_to(settings)
        file = reader.model(path, original)
        key = "files" if settings.files else "file"
        version = reader.version(settings, files)
        key = "providers"
        providers.available(settings.providers)
        key = "file"
        isolate = settings.isolate or crashes.is_blamed(settings.place().entry, file.digest)
        backend: Backend = (IsolatedBackend if isolate else LocalBackend)(file, settings, str(settings.file))
    except UnusableError as error:
        kind = FaultKind.ENVIRONMENT if key == "providers" else FaultKind.MODEL_FILE
        report.fault(settings.place(key), error.cause, error.remedy, kind)
        return None
    for entry in settings.providers:
        if (name := providers.full_name(entry.name)) == backend.info.provider:
            break
        why = backend.info.failed_providers.get(name, "")
        cause, remedy = providers.explain_missing(entry.name, has_fallback=True, why=why)
        cause += f"; {backend.info.provider} runs the model"
        report.warn(settings.place("providers"), cause, remedy, FaultKind.ENVIRONMENT)
    return prepare(backend, settings, version, max_bytes, report, files.side)


def load_remote(config: Config, name: str, report: Report) -> Loaded | None:
    """Ask a remote model's server afresh, and block until it has answered. Being unreachable is a fault."""
    try:
        return ask_remote(config, name, report)
    except RefusedError as refusal:
        report.fault(config.models[name].place("remote"), str(refusal), UNREACHABLE_REMEDY, FaultKind.UNREACHABLE)
        return None


def ask_remote(config: Config, name: str, report: Report) -> Loaded | None:
    """Like `load_remote`, but being unreachable raises RefusedError."""
    settings, max_bytes = config.models[name], config.server.max_tensor_bytes
    if not (client := make_client(config, name, report)):
        return None
    try:
        model = client.model_metadata()
        if not model.inputs or not model.outputs:
            remedy = "List them as {name, dataType, shape} under `remote.inputs` and `remote.outputs`; or declare them "
            remedy += "on the inference server: for MLServer, in model-settings.json."
            report.fault(
                settings.place("remote"), f"the metadata of {client.url} lacks its tensors", remedy, FaultKind.MISMATCH
            )
            return None
        if sides := client.contradicted(model):
            cause = f"{client.url} declares its own {sides[0]}, which differ from these"
            report.fault(settings.place("remote"), cause, f"Remove `remote.{sides[0]}`.", FaultKind.MISMATCH)
            return None
        backend = RemoteBackend(client, client.server_metadata(), model, max_bytes)
        version = _remote_version(config, settings, backend, report)
        return prepare(backend, settings, version, max_bytes, report) if version else None
    finally:
        client.pool.close_idle()


def recall_remote(config: Config, name: str, report: Report) -> Loaded | None:
    """A remote model as it last was, without asking its server. None, and no fault, if that is not known."""
    settings, max_bytes, path = config.models[name], config.server.max_tensor_bytes, cache_path(config.data_dir, name)
    if not (client := make_client(config, name, report)):
        return None
    try:
        if not (entry := read_entry(path)):
            return None
        backend = RemoteBackend(client, entry.server, entry.model, max_bytes)
        if (
            entry.url == client.url
            and not client.contradicted(entry.model)
            and (plan := make_plan(settings, RecordedTrial(entry, backend.info), max_bytes, Report(config.path)))
        ):
            version = _remote_version(config, settings, backend, report)
            return Loaded(backend, plan, 0, settings, version) if version else None
        why = "it was made for another configuration"
    except OSError as error:
        why = error.strerror or "it cannot be read"
    except MalformedError as error:
        why = f"it is damaged, or from another version ({error})"
    remedy = "The model gets its inputs and outputs, and the file is replaced, when its server answers."
    report.warn(settings.place("remote"), f"{path} is ignored: {why}", remedy)
    return None


def _remote_version(config: Config, settings: schema.Model, backend: Backend, report: Report) -> Version | None:
    """Its server's metadata stands for the model file. Its side files are not stored, since it has no Rollback."""
    paths = configured_side_files(settings, config.path.parent)
    try:
        return Version.of(settings, backend.info.digest, Reader().side_digests(paths))
    except UnusableError as error:
        report.fault(settings.place(), error.cause, error.remedy, FaultKind.MODEL_FILE)
        return None


def prepare(
    backend: Backend,
    settings: schema.Model,
    version: Version,
    max_bytes: int,
    report: Report,
    side: Mapping[str, Path] | None = None,
) -> Loaded | None:
    start = time.perf_counter()
    plan = make_plan(settings, backend, max_bytes, report, side)
    seconds = time.perf_counter() - start
    if plan is None:
        return None
    if seconds < _WORTH_TIMING_AGAIN:
        try:
            _, seconds = try_out(backend, plan.inputs, plan.fetched, settings.timeout)
        except RefusedError as refusal:
            if refusal.status.code is not ErrorCode.RUN_FAILED:
                raise
            cause = f"a second trial run failed: {refusal}"
            report.fault(settings.place("inputs"), cause, "Have the model checked.", FaultKind.MISMATCH)
            return None
    return Loaded(backend, plan, seconds, settings, version)
