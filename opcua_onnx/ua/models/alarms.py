"""A model's alarms as instances of OffNormalAlarmType (Part 9), with their events and methods."""

import asyncio
import contextlib
import functools
from collections import deque
from typing import Any

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.core.alarms.alarm import Alarm
from opcua_onnx.core.alarms.watching import ACKNOWLEDGE
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.text import printable
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import BOOLEAN, DATE_TIME, LOCALIZED_TEXT, NODE_ID, STRING, node_id
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.conditions import HAS_CONDITION, Condition
from opcua_onnx.ua.stack.space.events import Event, EventSource, Fields
from opcua_onnx.ua.stack.space.handlers import Call
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT, HAS_PROPERTY, Argument, Method, Node, Variable, Writable

MAX_COMMENT = 1000  # characters
MAX_EVENT_IDS = 100  # the newest of an alarm, by which it can be acknowledged

_ARGUMENTS = Argument("EventId", binary.BYTE_STRING, ""), Argument("Comment", LOCALIZED_TEXT, "")
# Optional in Part 9, but alarm displays have columns for them.
_OPTIONAL = (
    ("ActiveState", ObjectIds.AlarmConditionType_ActiveState_TransitionTime),
    ("ActiveState", ObjectIds.AlarmConditionType_ActiveState_EffectiveDisplayName),
    ("AckedState", ObjectIds.AcknowledgeableConditionType_AckedState_TransitionTime),
)


def add_alarms(runner: Runner, builder: Builder, model_type: Node) -> Undo:
    """Call it before the runner's tags are bound, and what it gives before the model's nodes are removed."""
    assert runner.served_alarms
    watch, model, undo = runner.served_alarms.watch, builder.find(runner.name), contextlib.ExitStack()
    commands = builder.find(f"{runner.name}.Commands")
    request = builder.add_member(commands, HAS_COMPONENT, _member(model_type, "Commands", "Acknowledge"))
    assert isinstance(request, Variable)
    if not runner.control.sources.of(ACKNOWLEDGE):
        request.writable = Writable(Role.OPERATOR, lambda value, *_: watch.acknowledge(value))
    for alarm in runner.alarms:
        parent, declaration = model, _member(model_type, "Alarm")
        if alarm.plan.output:
            folder = _member(model_type, "Alarms")
            parent = model.child("Alarms") or builder.add_member(model, HAS_COMPONENT, folder)
            declaration = _member(folder, "<Output>")
        undo.callback(_AlarmNodes(runner, alarm, builder, parent, declaration).close)
    return undo.close


def _member(node: Node, *names: str) -> Node:
    for name in names:
        child = node.child(name)
        assert child, name
        node = child
    return node


class _AlarmNodes:
    """One alarm's object. An event is sent while it is retained, when that ends, and for what an operator does."""

    def __init__(self, runner: Runner, alarm: Alarm, builder: Builder, parent: Node, declaration: Node) -> None:
        self._runner, self._alarm, space = runner, alarm, builder.space
        model, output = builder.find(runner.name), alarm.plan.output
        self._node = node = Condition(
            node_id(f"{runner.name}.{alarm.path}", builder.namespace),
            builder.namespace if output else declaration.namespace,
            alarm.name,
            f"Active while {output} is true." if output else declaration.description,
            source=EventSource(model),
        )
        builder.instantiate(node, parent, HAS_COMPONENT, space.standard(ObjectIds.OffNormalAlarmType))
        space.link(model, HAS_CONDITION, node)
        for name in ("Active", "Unacknowledged"):
            builder.add_member(node, HAS_COMPONENT, _member(declaration, name))
        for name, number in _OPTIONAL:
            builder.add_member(_member(node, name), HAS_PROPERTY, space.standard(number))
        watched = node_id(f"{runner.name}.Outputs.{output}" if output else f"{runner.name}.Quality", builder.namespace)
        kind = space.standard(ObjectIds.ProcessConditionClassType if output else ObjectIds.SystemConditionClassType)
        self._fixed: Fields = {
            "ConditionName": (STRING, alarm.name),
            "ConditionClassId": (NODE_ID, kind.id),
            "ConditionClassName": (LOCALIZED_TEXT, kind.name),
            "InputNode": (NODE_ID, watched),
            "NormalState": (NODE_ID, binary.NULL_ID),  # no variable holds it
            "SuppressedOrShelved": (BOOLEAN, False),
            "LastSeverity": (binary.UINT16, 0),  # the severity never changes
            "LastSeverity/SourceTimestamp": (DATE_TIME, runner.clock.wall()),
        }
        self._bind_methods()
        self._event_ids: deque[bytes] = deque(maxlen=MAX_EVENT_IDS)
        self._was_active = alarm.is_active
        self._undo = contextlib.ExitStack()
        self._undo.callback(alarm.on_change.subscribe(self._changed))
        self._undo.callback(alarm.on_quality.subscribe(self._quality_changed))
        self._update(alarm.changed_at, alarm.is_retained)
        if node.retained:
            with contextlib.suppress(RuntimeError):  # an export has no event loop, and no subscribers
                self._undo.callback(asyncio.get_running_loop().call_soon(self._announce).cancel)

    def close(self) -> None:
        """Clients take it off their lists."""
        self._undo.close()
        if self._node.retained:
            self._node.source.emit(self._update(self._runner.clock.wall(), retain=False))

    def _announce(self) -> None:
        """By now, the subscribers of a model that this one has replaced have moved here."""
        if self._node.retained:
            self._node.source.emit(self._node.retained)

    def _changed(self, told: str) -> None:
        alarm = self._alarm
        if alarm.is_active and not self._was_active:
            self._event_ids.clear()  # whoever has seen only an earlier time cannot acknowledge this one
        self._was_active = alarm.is_active
        if told:
            self._node.source.emit(self._update(alarm.changed_at, alarm.is_retained))

    def _quality_changed(self) -> None:
        if self._alarm.is_enabled:
            event = self._update(self._alarm.quality_changed_at, self._alarm.is_retained)
            if self._node.retained:
                self._node.source.emit(event)

    def _update(self, time: int, retain: bool) -> Event:
        alarm, state = self._alarm, self._alarm.state
        active = "Active" if alarm.is_active else "Inactive"
        fields: Fields = {
            "ActiveState": (LOCALIZED_TEXT, active),
            "ActiveState/Id": (BOOLEAN, alarm.is_active),
            "ActiveState/EffectiveDisplayName": (LOCALIZED_TEXT, active),
            "ActiveState/TransitionTime": (DATE_TIME, state.active_changed_at),
            "AckedState": (LOCALIZED_TEXT, "Unacknowledged" if alarm.is_unacknowledged else "Acknowledged"),
            "AckedState/Id": (BOOLEAN, not alarm.is_unacknowledged),
            "AckedState/TransitionTime": (DATE_TIME, state.acknowledged_changed_at),
            "Quality": (binary.STATUS_CODE, alarm.quality),
            "Quality/SourceTimestamp": (DATE_TIME, alarm.quality_changed_at),
            "Comment": (LOCALIZED_TEXT, state.comment),
            "Comment/SourceTimestamp": (DATE_TIME, state.commented_at),
            "ClientUserId": (STRING, state.user),
        }
        if not alarm.is_enabled:  # Part 9, 5.5.2
            fields = {path: (kind, None) for path, (kind, _) in fields.items()}
        fields |= {
            "EnabledState": (LOCALIZED_TEXT, "Enabled" if alarm.is_enabled else "Disabled"),
            "EnabledState/Id": (BOOLEAN, alarm.is_enabled),
            "Retain": (BOOLEAN, retain),
        }
        event = self._node.update(time, alarm.severity, alarm.message, self._fixed | fields)
        self._event_ids.append(event.fields["EventId"][1])
        return event

    def _bind_methods(self) -> None:
        for name, act, inputs in (
            ("Acknowledge", self._acknowledge, _ARGUMENTS),
            ("AddComment", self._add_comment, _ARGUMENTS),
            ("Enable", functools.partial(self._set_enabled, True), ()),
            ("Disable", functools.partial(self._set_enabled, False), ()),
        ):
            method = _member(self._node, name)
            assert isinstance(method, Method)
            method.handler, method.inputs, method.audited = functools.partial(self._call, act), inputs, True

    def _call(self, act: Any, call: Call) -> None:
        """The answer waits for the disk, so that no kill can undo what was answered with Good."""
        assert self._runner.served_alarms
        user = call.session.user
        act((user and user.name) or "anonymous", *call.arguments)
        self._runner.served_alarms.save(call.answer)

    def _acknowledge(self, user: str, event_id: bytes | None, comment: Any) -> None:
        text = self._checked(event_id, comment)
        if not self._alarm.is_unacknowledged:
            raise ServiceError(StatusCodes.BadConditionBranchAlreadyAcked)
        self._alarm.acknowledge(user, text)

    def _add_comment(self, user: str, event_id: bytes | None, comment: Any) -> None:
        if (text := self._checked(event_id, comment)) is not None:
            self._alarm.add_comment(user, text)

    def _set_enabled(self, enabled: bool, user: str) -> None:
        if enabled == self._alarm.is_enabled:
            status = StatusCodes.BadConditionAlreadyEnabled if enabled else StatusCodes.BadConditionAlreadyDisabled
            raise ServiceError(status)
        self._alarm.set_enabled(enabled, user)

    def _checked(self, event_id: bytes | None, comment: Any) -> str | None:
        """The comment's text. None for one with neither text nor locale, which leaves the old one (Part 9, 5.7.3)."""
        if not self._alarm.is_enabled:
            raise ServiceError(StatusCodes.BadConditionDisabled)
        if event_id not in self._event_ids:
            raise ServiceError(StatusCodes.BadEventIdUnknown, "it is not from the alarm's newest activation")
        if len(comment.Text or "") > MAX_COMMENT:
            raise ServiceError(StatusCodes.BadInvalidArgument, f"a comment has at most {MAX_COMMENT} characters")
        return printable(comment.Text or "") if comment.Text or comment.Locale else None
