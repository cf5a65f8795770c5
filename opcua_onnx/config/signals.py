"""What decides whether a model's collected rows still mean the same after a restart or a change of its settings."""

import hashlib

from opcua_onnx.config import schema
from opcua_onnx.config.loader import Config
from opcua_onnx.config.rules import datapoints


def signals_of(config: Config, name: str) -> str:
    """A digest of the datapoints, their types, their sources or PLC addresses, and what collects them and when."""
    model = config.models[name]
    collect = model.collect or schema.Collect()
    described: list[object] = [collect.every, collect.on_change, collect.after_run]
    for key, point in sorted(datapoints(model).items()):
        path = f"{name}.Inputs.{key}"
        links = [(plc.endpoint.url, str(plc.read[path])) for plc in config.plcs.values() if path in plc.read]
        described.append((key, point.data_type and point.data_type.name, point.source, point.constant, links))
    if model.active and model.active.keep:  # the rows of one recipe must not join those of another
        described.append(model.active.when)
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]
