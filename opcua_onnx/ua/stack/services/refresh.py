"""ConditionRefresh and ConditionRefresh2 (Part 9, 5.5.7 and 5.5.8), which are called on ConditionType itself."""

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.conditions import conditions_below
from opcua_onnx.ua.stack.space.events import server_event
from opcua_onnx.ua.stack.space.handlers import Call
from opcua_onnx.ua.stack.space.nodes import Argument, Method
from opcua_onnx.ua.stack.state import ServerState
from opcua_onnx.ua.stack.subscriptions.items import DISABLED, EventItem

MAX_REFRESHED = 50_000  # in one call: its event items times the server's retained conditions


def bind_refresh(server: ServerState) -> None:
    def refresh(call: Call) -> None:
        _refresh(server, _items(server, call))
        call.answer()

    arguments = Argument("SubscriptionId", binary.UINT32, ""), Argument("MonitoredItemId", binary.UINT32, "")
    numbers = ObjectIds.ConditionType_ConditionRefresh, ObjectIds.ConditionType_ConditionRefresh2
    for count, number in enumerate(numbers, 1):
        method = server.space.standard(number)
        assert isinstance(method, Method)
        method.handler, method.role, method.inputs = refresh, Role.OBSERVER, arguments[:count]


def _items(server: ServerState, call: Call) -> list[EventItem]:
    items = server.own_subscription(call.session, call.arguments[0]).items
    chosen = [items.get(call.arguments[1])] if call.arguments[1:] else list(items.values())
    if call.arguments[1:] and not isinstance(chosen[0], EventItem):
        raise ServiceError(StatusCodes.BadMonitoredItemIdInvalid)
    return [item for item in chosen if isinstance(item, EventItem) and item.mode != DISABLED]


def _refresh(server: ServerState, items: list[EventItem]) -> None:
    if any(item.is_refreshing for item in items):
        raise ServiceError(StatusCodes.BadRefreshInProgress)
    space = server.space
    retained = [(each.source, each.retained) for each in conditions_below(space.standard(ObjectIds.Server))]
    events = [(source, event) for source, event in retained if event]
    if len(items) * len(events) > MAX_REFRESHED:
        raise ServiceError(StatusCodes.BadTooManyOperations, "refresh one item at a time, by ConditionRefresh2")
    start = server_event(space, ObjectIds.RefreshStartEventType, "A refresh of the alarms begins.")
    end = server_event(space, ObjectIds.RefreshEndEventType, "The refresh of the alarms has ended.")
    for item in items:
        item.refresh(start, [event for source, event in events if source.reaches(item.receive)], end)
