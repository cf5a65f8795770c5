"""A model's events. Message says enough alone, since clients show only the base fields at first."""

from typing import Any

import numpy as np

from opcua_onnx.core.run import Event as ModelEvent
from opcua_onnx.core.run import Failure, Run
from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.events import Event, EventSource, Fields
from opcua_onnx.ua.stack.space.nodes import Node
from opcua_onnx.ua.type_model import KINDS

MAX_ELEMENTS = 256  # a larger output is null in the event
MAX_SHOWN = 4  # outputs in the message


def _is_large(value: Any) -> bool:
    return isinstance(value, np.ndarray | str) and len(value) > MAX_ELEMENTS


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{len(value)} values" if isinstance(value, np.ndarray) else "bad" if value is None else str(value)[:40]


class ModelEvents:
    """Raises the engine's events of one model at its node."""

    __slots__ = ("_clock", "_source", "_types")

    def __init__(self, node: Node, types: dict[str, Node], clock: Clock) -> None:
        self._source, self._types, self._clock = EventSource(node), types, clock

    def raise_event(self, event: ModelEvent) -> None:
        if not self._source.is_heard:
            return
        name = self._source.node.name
        fields: Fields
        if isinstance(event, Run):
            outputs = list(zip(event.outputs, event.values, strict=True))
            values = ", ".join([f"{plan.name} = {_shown(value)}" for plan, value in outputs[:MAX_SHOWN]])
            cause = f" ({event.status.code.label}: {event.status.reason})" if event.status.code else ""
            kind, severity = "HasRunEventType", 300 if cause else 100
            message = f"{name} has run: {values}{', ...' * (len(outputs) > MAX_SHOWN)}{cause}"
            fields = {
                "RunId": (binary.UINT32, event.run_id),
                "RunDuration": (binary.UINT64, event.duration),
                "OutputNames": (binary.STRING, np.array([plan.name for plan in event.outputs], object)),
                "OutputValues": (
                    binary.VARIANT,
                    [(KINDS[plan.data_type], None if _is_large(value) else value) for plan, value in outputs],
                ),
            }
        elif isinstance(event, Failure):
            kind, severity = "ErrorEventType", 700
            message = f"{name}: {event.status.code.label}: {event.status.reason}"
            fields = {"RunId": (binary.UINT32, event.run_id), "ErrorCode": (binary.UINT16, int(event.status.code))}
        else:
            kind, severity = "ModelChangedEventType", 400
            message = f"{name} now serves version {event.new_version[:12]}, in place of {event.old_version[:12]}"
            fields = {
                "OldDigest": (binary.STRING, event.old_digest),
                "NewDigest": (binary.STRING, event.new_digest),
                "OldVersion": (binary.STRING, event.old_version),
                "NewVersion": (binary.STRING, event.new_version),
            }
        self._source.emit(Event(self._types[kind], self._source.node, self._clock.wall(), severity, message, fields))
