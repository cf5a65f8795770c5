"""From a configuration to loaded, planned and warm models, with every fault reported."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from opcua_onnx.config import schema
from opcua_onnx.config.document import Block
from opcua_onnx.config.faults import Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.config.wiring import check_wiring
from opcua_onnx.core.plan import Plan
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.engine import providers
from opcua_onnx.engine.backend import Backend
from opcua_onnx.engine.local import LocalBackend
from opcua_onnx.engine.model_file import read_model_file
from opcua_onnx.engine.planning import make_plan, try_out
from opcua_onnx.engine.sources import check_sources

_WORTH_TIMING_AGAIN = 0.25  # seconds; a model that is slower than this is slow whether warm or not


@dataclass(frozen=True, slots=True)
class Loaded:
    backend: Backend
    plan: Plan
    seconds: float  # of a warm run


def load_models(config: Config, pick: Callable[[str, Path], Path] | None = None) -> dict[str, Loaded]:
    """The models that loaded. `config.report` says why the others did not.

    `pick` names the file to load in place of a local model's configured path. It may raise UnusableError.
    """
    try:
        providers.check_install()
    except UnusableError as error:
        config.report.fault(None, error.cause, error.remedy)
        return {}
    check_wiring(config)
    for block in config.unsound.values():
        if isinstance(block, Block) and isinstance(block.get("file"), str):
            try:
                read_model_file(config.resolve(Path(block["file"])))
            except UnusableError as error:
                config.report.fault(block.lines["file"], error.cause, error.remedy)
    models = {}
    for name, settings in config.models.items():
        if settings.file:
            path = config.resolve(settings.file)
            try:
                path = pick(name, path) if pick else path
            except UnusableError as error:
                config.report.fault(settings.line("file"), error.cause, error.remedy)
                continue
            if loaded := load_file(path, settings, config.server.max_tensor_bytes, config.report):
                models[name] = loaded
    check_sources(config, {name: loaded.plan for name, loaded in models.items()})
    return models


def load_file(path: Path, settings: schema.Model, max_bytes: int, report: Report) -> Loaded | None:
    key = "file"
    try:
        file = read_model_file(path)
        key = "providers"
        providers.available(settings.providers)
        key = "file"
        backend = LocalBackend(file, settings, str(settings.file))
    except UnusableError as error:
        report.fault(settings.line(key), error.cause, error.remedy)
        return None
    wanted = settings.providers[0].name
    if backend.info.provider != providers.full_name(wanted):
        cause, remedy = providers.explain_missing(wanted)
        report.warn(
            settings.line("providers"), f"{cause}; {backend.info.provider} runs the model", remedy.split(", or add")[0]
        )
    return prepare(backend, settings, max_bytes, report)


def load_remote(config: Config, name: str, report: Report) -> Loaded | None:
    """Ask a remote model's server afresh, and block until it has answered. Being unreachable is a fault."""
    report.fault(config.models[name].line("remote"), "this version has no remote back end", "Use `file`.")
    return None


def prepare(backend: Backend, settings: schema.Model, max_bytes: int, report: Report) -> Loaded | None:
    start = time.perf_counter()
    plan = make_plan(settings, backend, max_bytes, report)
    seconds = time.perf_counter() - start
    if plan is None:
        return None
    if seconds < _WORTH_TIMING_AGAIN:
        try:
            _, seconds = try_out(backend, plan.inputs, plan.fetched, settings.timeout)
        except RefusedError as refusal:
            report.fault(settings.line("inputs"), f"a second trial run failed: {refusal}", "Have the model checked.")
            return None
    return Loaded(backend, plan, seconds)
