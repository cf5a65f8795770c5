"""Rules that span sections: models that follow other models, and variables that are linked to PLCs."""

import base64
import functools
import graphlib
import os
import re
import uuid
from typing import NamedTuple
from urllib.parse import unquote

from opcua_onnx.config import schema
from opcua_onnx.config.alarms import alarms_of, check_alarm_names
from opcua_onnx.config.faults import FaultKind, Place, Report, suggest
from opcua_onnx.config.loader import Config
from opcua_onnx.config.rules import datapoints
from opcua_onnx.config.staleness import check_own_request, check_staleness
from opcua_onnx.core.tensors.operand import DataType

# The tags of a model that a link can read or write, and their types. None is a time.
_READABLE = {
    "Commands.ResetRequest": DataType.UINT32,
    "Commands.CollectRequest": DataType.UINT32,
    "Commands.Request": DataType.UINT32,
    "Commands.Trigger": DataType.BOOL,
}
_WRITABLE: dict[str, DataType | None] = {
    **dict.fromkeys(("Quality", "ErrorCode"), DataType.UINT16),
    **dict.fromkeys(("Error", "Warning", "Info.File", "Info.Digest", "Info.Version", "Info.Provider"), DataType.STRING),
    **dict.fromkeys(("UpdateTime", "ChangeTime", "Info.LoadedAt")),
    **dict.fromkeys(("Ready", "Busy", "Commands.Done"), DataType.BOOL),
    **dict.fromkeys(("SampleCount", "RunId", "RunCount", "ErrorCount"), DataType.UINT32),
    **dict.fromkeys(("Commands.Ack", "Commands.Heartbeat"), DataType.UINT32),
    **{f"Diagnostics.{name}Count": DataType.UINT32 for name in ("Collect", "MissedCollect", "Superseded")},
    "RunDuration": DataType.UINT64,
}
_HEALTH = {"Health.Novelty": DataType.DOUBLE, "Health.Unfamiliar": DataType.BOOL, "Health.Suspect": DataType.STRING}
_SAMPLE = {"Measured": DataType.DOUBLE, "Age": DataType.DOUBLE, "Request": DataType.UINT32}
_CORRECTION = {
    "Ack": DataType.UINT32,
    "Accepted": DataType.BOOL,
    "Bias": DataType.DOUBLE,
    "Uncorrected": DataType.DOUBLE,
}
_NAMESPACE_0 = "http://opcfoundation.org/UA/"
_SIGNS_OF_LIFE = {"RunCount", "Commands.Ack", "Commands.Done"}


class NodeAddress(NamedTuple):
    """A NodeId on a PLC, as the configuration gives it."""

    namespace: int | str  # an index, or a URI that is looked up on each connect
    identifier: int | str | bytes | uuid.UUID


def readable(model: schema.Model) -> dict[str, DataType]:
    """The tags of this model, besides its datapoints, that can follow a PLC, in the order that they are taken.

    Each that not every model has is a `Command` in its runner's `control.sources.commands`.
    """
    return (
        _READABLE
        | _of_corrections(model, _SAMPLE)
        | ({"Commands.Acknowledge": DataType.UINT32} if alarms_of(model) else {})
    )


def writable(model: schema.Model) -> dict[str, DataType | None]:
    """The tags of this model, besides its outputs, that a link can write. Each is in its runner's `tags`."""
    alarms = {
        f"{alarm.path}.{tag}": DataType.BOOL for alarm in alarms_of(model) for tag in ("Active", "Unacknowledged")
    }
    return _WRITABLE | alarms | (_HEALTH if model.baseline else {}) | _of_corrections(model, _CORRECTION)


def _of_corrections(model: schema.Model, tags: dict[str, DataType]) -> dict[str, DataType]:
    return {f"Corrections.{each.name}.{tag}": tags[tag] for each in model.outputs if each.correct for tag in tags}


def parse_address(text: str) -> NodeAddress:
    """The text form of a NodeId (Part 6, 5.1.12). Raises ValueError."""
    match = re.fullmatch(r"(?:ns=(\d+);|nsu=([^;]+);)?([isgb])=(.+)", text)
    if not match or int(match[1] or 0) > 0xFFFF or (match[3] == "i" and not 0 <= int(match[4]) <= 0xFFFF_FFFF):
        raise ValueError(text)
    namespace = unquote(match[2]) if match[2] else int(match[1] or 0)
    if match[3] == "b":
        return NodeAddress(namespace, base64.b64decode(match[4], validate=True))
    return NodeAddress(
        namespace, int(match[4]) if match[3] == "i" else uuid.UUID(match[4]) if match[3] == "g" else match[4]
    )


def split_source(source: str) -> tuple[str, str]:
    """The model and the output in `Other.Outputs.X`."""
    model, _, output = source.partition(".Outputs.")
    return model, output


def check_wiring(config: Config) -> None:
    _check_chains(config)
    followed: dict[str, str] = {}
    for name, plc in config.plcs.items():
        _check_plc(name, plc, config)
        _check_reads(name, plc, config, followed)
        _check_writes(name, plc, config)
    _check_shared_tags(config)
    for name, model in config.models.items():
        check_staleness(name, model, followed, config.report)
        check_own_request(name, model, followed, config.report)
        check_alarm_names(model, config.report)


def _known_model(name: str, place: Place, config: Config) -> schema.Model | None:
    if name not in config.models and name not in config.invalid:
        remedy = "Check its name under `models`."
        if len(config.report.faults) * len(config.models) < 20_000:  # a suggestion compares it with every model
            remedy = suggest(name, [*config.models, *config.invalid])
        config.report.fault(place, f"there is no model `{name}`", remedy)
    return config.models.get(name)


def _check_chains(config: Config) -> None:
    follows: dict[str, dict[str, Place]] = {}  # each model, those that it follows, and the place that says so
    for name, model in config.models.items():
        follows[name] = {}
        if model.collect and (other := model.collect.after_run):
            follows[name][other] = model.collect.place("afterRun")
            _known_model(other, follows[name][other], config)
        for point in datapoints(model).values():
            if not point.source:
                continue
            (other, output), place = split_source(point.source), point.place("source")
            if not output:
                config.report.fault(place, f"`{point.source}` is not an output", "Write it as Model.Outputs.Name.")
            elif upstream := _known_model(other, place, config):
                follows[name][other] = place
                if output not in (names := [each.name for each in upstream.outputs]):
                    config.report.fault(place, f"{other} has no output `{output}`", suggest(output, names))
    try:
        graphlib.TopologicalSorter(follows).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        remedy = "Remove one `source` or `afterRun`. To feed a model its own result, use a `state` input."
        config.report.fault(follows[cycle[1]][cycle[0]], f"the models form a cycle: {' -> '.join(cycle)}", remedy)


def _check_address(address: schema.NodePart, place: Place, config: Config, written: bool = False) -> None:
    try:
        parse_address(address.node)
    except ValueError:
        remedy = "Write it like ns=3;i=17 or nsu=URI;s=Name. `opcua-onnx browse` lists a PLC's addresses."
        config.report.fault(place, f"`{address.node}` is not the address of a node", remedy)
    if address.member is not None and address.index is not None:
        remedy = "Keep `index` for an element of an array, or `member` for a member of a structure."
        config.report.fault(place, "an address has both `index` and `member`", remedy)
    elif address.member is not None and written:
        cause = f"{address} cannot be written: only the whole structure could, over what the PLC has put there"
        config.report.fault(place, cause, "Give the member's own NodeId if it has one, or use a tag of its own.")


def check_login(name: str, security: schema.PlcSecurity, report: Report) -> None:
    if (security.user is None) != (security.password_env is None):
        remedy = "Give both: `passwordEnv` names the environment variable that holds the password."
        report.fault(security.place(), "`user` and `passwordEnv` belong together", remedy)
    elif security.password_env and security.password_env not in os.environ:
        cause = f"the environment variable {security.password_env} is not set"
        remedy = f"Set it to the password of {security.user} on {name}."
        report.fault(security.place("passwordEnv"), cause, remedy, FaultKind.ENVIRONMENT)


def _check_plc(name: str, plc: schema.Plc, config: Config) -> None:
    report = config.report
    check_login(name, plc.security, report)
    if plc.heartbeat is None:
        cause = f"{name} has no `heartbeat`, so a stopped PLC that still serves its last values would go unnoticed"
        report.warn(plc.place(), cause, "Add `heartbeat: {node: ..., maxAge: 2s}` with a counter of its program.")
        return
    _check_address(plc.heartbeat.node, plc.heartbeat.place("node"), config)
    if plc.heartbeat.max_age < 2 * plc.poll:
        report.fault(
            plc.heartbeat.place("maxAge"), "the heartbeat is not read twice within its `maxAge`", "Lower `poll`."
        )


def _check_reads(name: str, plc: schema.Plc, config: Config, followed: dict[str, str]) -> None:
    report, places = config.report, plc.places("read")
    inputs_of = functools.cache(
        lambda name: {f"Inputs.{key}": point for key, point in datapoints(config.models[name]).items()}
    )
    for path, address in plc.read.items():
        place, (model_name, _, member) = places[path], path.partition(".")
        _check_address(address, place, config)
        if (model := _known_model(model_name, place, config)) is None:
            continue
        points = inputs_of(model_name)
        timed_window = model.collect and model.collect.every and any(b.type == "timeSeries" for b in model.inputs)
        if member not in points and member not in readable(model):
            choices = [f"{model_name}.{each}" for each in (*points, *readable(model))]
            report.fault(
                place, f"`{path}` is not a datapoint or command that could follow a PLC", suggest(path, choices)
            )
        elif followed.setdefault(path, name) != name:
            report.fault(place, f"`{path}` already follows {followed[path]}", "Keep one of the two links.")
        elif member in points and (points[member].source or points[member].constant is not None):
            report.fault(place, f"`{path}` has a `source` or a `constant`", "Remove that, or this link.")
        elif member in ("Commands.Request", "Commands.Trigger") and model.run:
            report.fault(
                place, f"{model_name} has `run` configured, and so no handshake", "Remove `run`, or this link."
            )
        elif member == "Commands.CollectRequest" and timed_window:
            report.fault(place, f"a timer collects the time series of {model_name}", "Remove `collect`, or this link.")
        elif member in points and (max_age := points[member].max_age) and max_age < 2 * plc.poll:
            cause = f"`{path}` is not read twice within its `maxAge`, so results may turn Overdue while {name} is well"
            report.warn(place, cause, f"Lower `poll` to {max_age * 500:g}ms, or raise `maxAge`.")


def _check_shared_tags(config: Config) -> None:
    """A tag that is written serves nothing else. Only a connection can tell of `ns=` beside `nsu=`, or of two hosts."""

    def identify(plc: schema.Plc, address: schema.NodePart) -> object:
        try:
            namespace, identifier = parse_address(address.node)
        except ValueError:
            return object()  # that fault has been reported
        return plc.endpoint.host.lower(), plc.endpoint.port, 0 if namespace == _NAMESPACE_0 else namespace, identifier

    users: dict[object, dict[int | None, str]] = {}  # of each node, by the element; None is the whole
    for name, plc in config.plcs.items():
        watched = {
            path: address for path, address in plc.read.items() if not path.partition(".")[2].startswith("Inputs.")
        }
        watched |= {"the heartbeat": plc.heartbeat.node} if plc.heartbeat else {}
        for path, address in watched.items():
            users.setdefault(identify(plc, address), {})[address.index] = f"{path} on {name}"
    for name, plc in config.plcs.items():
        for path, address in plc.write.items():
            parts = users.setdefault(identify(plc, address), {})
            overlapping = list(parts) if address.index is None else [address.index, None]
            if user := next(filter(None, map(parts.get, overlapping)), None):
                cause = f"{address} is already linked to {user}"
                config.report.fault(plc.places("write")[path], cause, "Give each its own tag.")
            parts.setdefault(address.index, f"{path} on {name}")


def _check_writes(name: str, plc: schema.Plc, config: Config) -> None:
    report, places = config.report, plc.places("write")
    members: dict[str, dict[str, Place]] = {}
    for path, address in plc.write.items():
        model_name, _, member = path.partition(".")
        _check_address(address, places[path], config, written=True)
        if model := _known_model(model_name, places[path], config):
            members.setdefault(model_name, {})[member] = places[path]
            choices = [
                f"{model_name}.{each}" for each in (*(f"Outputs.{o.name}" for o in model.outputs), *writable(model))
            ]
            if path not in choices:
                report.fault(places[path], f"`{path}` is not an output or a status tag", suggest(path, choices))
    for model_name, linked in members.items():
        place = next((place for member, place in linked.items() if member.startswith("Outputs.")), None)
        if place and "Quality" not in linked:
            cause = f"{name} would get outputs of {model_name} with no way to tell a bad one"
            report.fault(place, cause, f"Link {model_name}.Quality too.")
        if place and _SIGNS_OF_LIFE.isdisjoint(linked):
            cause = f"{name} cannot notice that this server has died, and would keep a good Quality of {model_name}"
            report.warn(
                place, cause, f"Link {model_name}.RunCount, Commands.Ack or Commands.Done, and watch it in the PLC."
            )
