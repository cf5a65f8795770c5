"""Warns of each way in which a configuration would leave an old result Good."""

from collections.abc import Container

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Report
from opcua_onnx.config.rules import datapoints


def check_staleness(name: str, model: schema.Model, linked: Container[str], report: Report) -> None:
    """`linked` has the paths that follow a PLC. The link itself notices when that dies."""
    collect, run = model.collect or schema.Collect(), model.run or schema.Run()
    points = datapoints(model)
    written = {
        key: point
        for key, point in points.items()
        if point.constant is None and not point.source and f"{name}.Inputs.{key}" not in linked
    }
    ageless = [point for point in written.values() if not point.max_age]
    plc_runs = _is_requested(name, linked)
    if model.collect:
        clients_collect = collect.on_change in written
    else:
        clients_collect = not plc_runs and f"{name}.Commands.CollectRequest" not in linked

    if ageless and not clients_collect:  # the collects go on, so the model's own `maxAge` does not help
        others = f" (and {len(ageless) - 1} more)" if len(ageless) > 1 else ""
        cause = (
            f"if the client that writes {ageless[0].name}{others} dies, its last value is collected as Good for ever"
        )
        remedy = "Give a `maxAge` to each datapoint that a client writes: a long one to a setpoint."
        report.warn(ageless[0].place(), cause, remedy)
    if model.max_age or run.every or len(ageless) < len(written):
        return
    sources = {point.source.partition(".")[0] for point in points.values() if point.source}
    if clients_collect or not (model.run or plc_runs):
        who = "the client that makes it run dies"
    elif collect.after_run and collect.after_run not in sources:
        who = f"{collect.after_run} stops running"
    else:
        return
    remedy = "Give the model a `maxAge`, longer than the longest pause between two runs."
    report.warn(model.place(), f"if {who}, the last result of {name} stays Good for ever", remedy)


def check_own_request(name: str, model: schema.Model, linked: Container[str], report: Report) -> None:
    """A follower's Request takes its sources' results as they are, and waits for no run of theirs."""
    if not _is_requested(name, linked):
        return
    for point in datapoints(model).values():
        if point.source and _is_requested(source := point.source.partition(".")[0], linked):
            cause = f"if a PLC requests {source} and {name} at once, {name} may use the previous result of {source}"
            remedy = f"Have the PLC request {name} only after the Ack or Done of {source}."
            report.warn(point.place("source"), cause, remedy)
            return


def _is_requested(model: str, linked: Container[str]) -> bool:
    """Whether a PLC makes this model run."""
    return any(f"{model}.Commands.{command}" in linked for command in ("Request", "Trigger"))
