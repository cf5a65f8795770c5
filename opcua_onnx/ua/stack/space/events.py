"""Events (Part 5, 6.4). Each is made once, with one EventId, for the subscribers of every notifier above its source."""

import itertools
import os
from collections.abc import Callable
from typing import Any

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.nodes import AddressSpace, EventData, Node

Fields = dict[str, tuple[int, Any]]  # by name, or by a path such as `ActiveState/Id`: the built-in type and the value

CONDITION_ID = "ConditionId"

_ID_PREFIX = os.urandom(8)
_serials = itertools.count()
_UNENCODABLE = b"\x13" + binary.uint32(StatusCodes.BadEncodingError)  # a StatusCode may stand for any field


class Event:
    """One event: its type, the fields of BaseEventType, and those of its own."""

    __slots__ = ("_encoded", "fields", "kind")

    def __init__(self, kind: Node, source: Node, time: int, severity: int, message: str, own: Fields) -> None:
        self.kind = kind
        self.fields: Fields = {
            "EventId": (binary.BYTE_STRING, _ID_PREFIX + next(_serials).to_bytes(8)),
            "EventType": (binary.NODE_ID, kind.id),
            "SourceNode": (binary.NODE_ID, source.id),
            "SourceName": (binary.STRING, source.name),
            "Time": (binary.DATE_TIME, time),
            "ReceiveTime": (binary.DATE_TIME, time),
            "Message": (binary.LOCALIZED_TEXT, message),
            "Severity": (binary.UINT16, severity),
            **own,
        }
        self._encoded: dict[str, bytes] = {}

    def encoded(self, name: str) -> bytes:
        """A field as a Variant; null if this event has none of that name."""
        if name not in self.fields:
            return b"\0"
        if name not in self._encoded:
            try:
                self._encoded[name] = binary.encode_variant(*self.fields[name])
            except binary.ENCODING_ERRORS:
                self._encoded[name] = _UNENCODABLE
        return self._encoded[name]


def server_event(space: AddressSpace, kind: int, message: str) -> Event:
    """One of a standard type, with the Server object as its source."""
    return Event(space.standard(kind), space.standard(ObjectIds.Server), space.clock.wall(), 100, message, {})


class EventSource:
    """Sends the events of a node to its subscribers, and to those of the notifiers above it."""

    __slots__ = ("_sinks", "node")

    def __init__(self, node: Node) -> None:
        self.node = node
        notifiers = [node]
        for notifier in notifiers:
            notifiers += notifier.notifiers
        self._sinks = tuple(notifier.event_sinks for notifier in notifiers if notifier.event_sinks is not None)

    @property
    def is_heard(self) -> bool:
        """Ask first: with no subscriber, an event need not be made."""
        return any(self._sinks)

    def reaches(self, sink: Callable[[EventData], None]) -> bool:
        return any(sink in sinks for sinks in self._sinks)

    def emit(self, event: Event) -> None:
        for sinks in self._sinks:
            for sink in sinks:
                sink(event)
