"""Conditions (Part 9, 5.5): objects whose state is told by events, and whose variables show the newest one."""

from collections.abc import Iterator
from dataclasses import dataclass

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.quality import GOOD
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.events import CONDITION_ID, Event, EventSource, Fields
from opcua_onnx.ua.stack.space.nodes import AGGREGATING, HAS_NOTIFIER, Node, Variable

HAS_CONDITION = binary.node_id(ObjectIds.HasCondition)
# These act on one condition, and so cannot be called on a type.
CONDITION_METHODS = frozenset(
    binary.node_id(number)
    for number in (
        ObjectIds.ConditionType_Enable,
        ObjectIds.ConditionType_Disable,
        ObjectIds.ConditionType_AddComment,
        ObjectIds.AcknowledgeableConditionType_Acknowledge,
    )
)


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Condition(Node):
    """An instance of a subtype of ConditionType, with no branches."""

    source: EventSource
    retained: Event | None = None  # its newest event, while that has Retain set

    def update(self, time: int, severity: int, message: str, fields: Fields) -> Event:
        """Take a new state, and give its event to be sent. A field with no value is one that Disable has taken away."""
        assert self.type_definition
        own = {CONDITION_ID: (binary.NODE_ID, self.id), "BranchId": (binary.NODE_ID, binary.NULL_ID), **fields}
        event = Event(self.type_definition, self.source.node, time, severity, message, own)
        self.retained = event if fields["Retain"][1] else None
        for path, variable in _variables(self):
            if path in event.fields:
                variable.kind, value = event.fields[path]
                status_code = StatusCodes.BadConditionDisabled if value is None else GOOD
                if (value, status_code) != (variable.tag.value, variable.tag.status_code):
                    variable.tag.set(value, status_code, time, time)
        return event


def conditions_below(notifier: Node) -> Iterator[Condition]:
    for target in notifier.targets(HAS_NOTIFIER, HAS_CONDITION):
        yield from [target] if isinstance(target, Condition) else conditions_below(target)


def _variables(node: Node, prefix: str = "") -> Iterator[tuple[str, Variable]]:
    for member in node.targets(*AGGREGATING):
        if isinstance(member, Variable):
            yield prefix + member.name, member
            yield from _variables(member, f"{prefix}{member.name}/")
