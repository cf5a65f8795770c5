"""Rules between the keys of a section, as far as they can be checked without the model file."""

import ipaddress
import unicodedata
from collections import Counter
from collections.abc import Iterable

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Place, Report, suggest
from opcua_onnx.config.fields import Section
from opcua_onnx.core.plan import InputKind

_FORMED = {"dataPoints", "computeDelay", "layout", "reshape", "let", "features", "scaler"}
# The keys that each type of input needs, and those that it may have besides name, type and dataType.
_INPUT_KEYS = {
    InputKind.SCALAR: ({"dataPoints"}, _FORMED | {"size"}),
    InputKind.ARRAY: ({"dataPoints", "size"}, _FORMED),
    InputKind.TIME_SERIES: ({"dataPoints", "size"}, _FORMED),
    InputKind.TENSOR: ({"dataPoints"}, _FORMED | {"shape"}),
    InputKind.CONSTANT: ({"value"}, {"shape"}),
    InputKind.STATE: ({"from"}, {"shape", "memory"}),
}

SECURITY_SECTION = """Add this under `server:`, then add a user with `opcua-onnx user add NAME --role engineer`:
      security:
        modes: [SignAndEncrypt]
        anonymous: none"""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_server(server: schema.Server, report: Report) -> bool:
    before = len(report.faults)
    listeners = {"endpoint": server.endpoint} | ({"web": server.web.listen} if server.web else {})
    for key, address in listeners.items():
        if server.security is None and not is_loopback(address.host):
            cause = f"{address.host} is not a loopback address, and there is no `security` section"
            report.fault(server.place(key), cause, SECURITY_SECTION)
    return len(report.faults) == before


def check_history(models: Iterable[schema.Model], report: Report) -> None:
    """For a server that keeps no history."""
    if point := next((point for model in models for point in datapoints(model).values() if point.history), None):
        cause = f"`{point.name}` is not recorded, since the server keeps no history"
        report.warn(point.place("history"), cause, "Put `history: {}` under `server`.")


def check_model(model: schema.Model, report: Report) -> bool:
    """Report what is wrong, and say whether the model is valid enough to be checked against its model file."""
    _one_of(model, ("file", "remote"), report)
    if model.remote:
        for key in {"providers", "sessionOptions", "threads", "isolate", "maxMemory"}.intersection(model.given()):
            report.fault(
                model.place(key), f"`{key}` has no effect on a remote model", "Set it on the inference server."
            )
        if model.deploy:
            report.fault(model.place("deploy"), "a remote model takes no uploads", "Deploy on the inference server.")
    elif model.max_memory and not model.isolate:
        report.fault(model.place("maxMemory"), "`maxMemory` limits only an isolated model", "Add `isolate: true`.")
    _check_timing(model, report)
    for output in model.outputs:
        _check_output(output, report)
    for name, parameter in model.parameters.items():
        _check_parameter(name, parameter, model.places("parameters").get(name, model.place("parameters")), report)
    _check_node_ids(model, report)
    before = len(report.faults)
    for block in model.inputs:
        _check_input(block, report)
        _check_formulas(block, report)
    for name, uses in Counter(point.name for point in model.data_points).items():
        if uses > 1:
            report.fault(model.place("dataPoints"), f"`{name}` is listed {uses} times", "Keep one of them.")
    for point in _mentions(model):
        _check_range(point, report)
        _one_of(point, ("constant", "initial", "source"), report, required=False)
        for key in ("maxAge", "maxFlat"):
            _one_of(point, ("constant", key), report, required=False)
    return len(report.faults) == before and (model.file is None) != (model.remote is None)


def datapoints(model: schema.Model) -> dict[str, schema.Datapoint]:
    """Each datapoint once, by the mention that has its settings."""
    found: dict[str, schema.Datapoint] = {}
    for point in _mentions(model):
        if point.name not in found or len(found[point.name].given()) == 1:
            found[point.name] = point
    return found


def _mentions(model: schema.Model) -> list[schema.Datapoint]:
    return [*(point for block in model.inputs for point in block.data_points), *model.data_points]


def _one_of(section: Section, keys: tuple[str, ...], report: Report, required: bool = True) -> None:
    given = [key for key in keys if key in section.given()]
    if len(given) > 1:
        report.fault(section.place(given[1]), f"`{given[0]}` and `{given[1]}` exclude each other", "Keep one of them.")
    elif required and not given:
        report.fault(section.place(), f"`{keys[0]}` is missing", f"Give one of: {', '.join(keys)}.")


def _check_timing(model: schema.Model, report: Report) -> None:
    if model.run:
        _one_of(model.run, ("every", "everyCollects"), report)
    if model.collect:
        _one_of(model.collect, ("every", "onChange", "afterRun"), report)
        name = model.collect.on_change
        if name and name not in datapoints(model):
            report.fault(
                model.collect.place("onChange"), f"there is no datapoint `{name}`", suggest(name, datapoints(model))
            )
    delayed = [block for block in model.inputs if block.compute_delay is not None]
    for block in delayed:
        if block.compute_delay != delayed[0].compute_delay:
            cause = f"`computeDelay` is {block.compute_delay} here and {delayed[0].compute_delay} on another input"
            report.fault(
                block.place("computeDelay"), cause, "A run takes one snapshot: give all inputs the same delay."
            )


def _check_input(block: schema.Input, report: Report) -> None:
    needed, allowed = _INPUT_KEYS[block.type]
    for key in sorted(needed.difference(block.given())):
        report.fault(block.place(), f"an input of type {block.type} needs `{key}`", f"Add `{key}:`, or change `type`.")
    for key in sorted(set(block.given()) - needed - allowed - {"name", "type", "dataType"}):
        report.fault(block.place(key), f"an input of type {block.type} has no `{key}`", "Remove it, or change `type`.")
    count, place = len(block.data_points), block.place("dataPoints")
    if "dataPoints" in block.given() and not count:
        report.fault(place, "`dataPoints` is empty", "Name at least one datapoint.")
    elif block.type is InputKind.TENSOR and count > 1:
        report.fault(place, f"a tensor input has one datapoint, not {count}", "Use `type: array` to stack several.")
    elif block.type is InputKind.SCALAR and block.size not in (None, 1, count):
        report.fault(
            block.place("size"), "`size` means nothing to a scalar input", "Add `type: array` or `type: timeSeries`."
        )
    for name, uses in Counter(point.name for point in block.data_points).items():
        if uses > 1:
            report.warn(place, f"`{name}` feeds {uses} places of one input", "Check that no other datapoint was meant.")
    for point in block.data_points:
        if point.history and block.type in (InputKind.ARRAY, InputKind.TENSOR):
            cause = f"`{point.name}` is an array, and history holds only scalars"
            report.fault(point.place("history"), cause, "Remove `history`. The data logger records arrays.")


def _check_formulas(block: schema.Input, report: Report) -> None:
    if "features" in block.given() and not block.features:
        report.fault(block.place("features"), "`features` is empty", "Give at least one, as `Name: formula`.")
    elif block.let and not block.is_computed:
        remedy = "Steps are not fed to the model: name what is under `features`."
        report.fault(block.place("let"), "`let` has no effect without `features`", remedy)
    if not (scaler := block.scaler):
        return
    if set(scaler.given()) not in ({"mean", "std"}, {"min", "max"}, {"min", "max", "to"}):
        remedy = "Give `mean` and `std`; or `min` and `max`, with `to` if that is not [0, 1]."
        report.fault(block.place("scaler"), f"the scaler has {' and '.join(scaler.given()) or 'no keys'}", remedy)
    elif scaler.to and scaler.to[0] >= scaler.to[1]:
        report.fault(scaler.place("to"), "the scaler's `to` is empty", "Give the low end first.")


def _check_range(signal: schema.Signal, report: Report) -> None:
    if signal.range and signal.range[0] >= signal.range[1]:
        report.fault(signal.place("range"), f"the range of `{signal.name}` is empty", "Give the low end first.")


def _check_parameter(name: str, parameter: schema.Parameter, place: Place, report: Report) -> None:
    if parameter.range and parameter.range[0] >= parameter.range[1]:
        report.fault(place, f"the range of `{name}` is empty", "Give the low end first.")
    elif not parameter.allows(parameter.value):
        report.fault(place, f"the `value` of `{name}` is outside its `range`", "Change one of them.")


def _check_output(output: schema.Output, report: Report) -> None:
    _check_range(output, report)
    _one_of(output, ("above", "below"), report, required=False)
    for key in ("above", "below") if output.formula else ("scale", "offset", "above", "below"):
        _one_of(output, ("labels", key), report, required=False)
    if output.hysteresis and output.limit is None:
        remedy = "Add `above:` or `below:`, or remove it."
        report.fault(output.place("hysteresis"), "`hysteresis` belongs to a threshold", remedy)


def _check_node_ids(model: schema.Model, report: Report) -> None:
    corrected = {output.name: output for output in model.outputs if output.correct}
    for name, output in corrected.items():
        if (owner_name := name.rpartition(".")[0]) in corrected:
            cause = f"`Corrections.{name}` would lie among the tags of `Corrections.{owner_name}`"
            report.fault(output.place(), cause, "Rename one of them.")
    points = datapoints(model)
    for point in _mentions(model):
        if len(point.given()) > 1 and point != points[point.name]:
            remedy = f"It is one variable: keep the settings on line {points[point.name].line()}, and none here."
            report.fault(point.place(), f"the datapoint `{point.name}` is described twice, differently", remedy)
    for signals, always in ((tuple(points.values()), []), (model.outputs, ["ChangeTime"])):
        owners: dict[str, schema.Signal] = {}
        for signal in signals:
            if not unicodedata.is_normalized("NFC", signal.name):
                cause = f"`{signal.name}` is spelt {signal.name!a}, so a NodeId typed from sight would not match it"
                report.warn(signal.place(), cause, "Type the name again, instead of pasting it.")
            properties = always + ["EngineeringUnits"] * bool(signal.unit) + ["EURange"] * bool(signal.range)
            for path in (signal.name, *(f"{signal.name}.{name}" for name in properties)):
                if (owner := owners.setdefault(path, signal)) is not signal:
                    cause = f"`{path}` would be the NodeId of two nodes, from here and from line {owner.line()}"
                    report.fault(signal.place(), cause, "Rename one of them.")
                    break
