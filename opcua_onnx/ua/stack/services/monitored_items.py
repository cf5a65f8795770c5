"""The MonitoredItem service set (Part 4, 5.13)."""

import struct
from typing import Any

from asyncua import ua
from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.tag import Tag
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import EMPTY, NodeId, Reader, encode_array, encode_numbers, uint32
from opcua_onnx.ua.stack.encoding.index_range import parse_range
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.attributes import attribute_of, check_encoding, read_value_id
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.services.subscriptions import for_each_id
from opcua_onnx.ua.stack.space.nodes import EVENT_NOTIFIER, OBJECT, VALUE, Variable
from opcua_onnx.ua.stack.subscriptions.items import REPORTING, DataItem, EventItem, Item
from opcua_onnx.ua.stack.subscriptions.subscription import Subscription

_REVISED = struct.Struct("<dI")


def _subscription_and_stamps(request: Request) -> tuple[Subscription, int]:
    subscription, stamps = request.session.publishing.own(request.reader.uint32()), request.reader.uint32()
    if stamps > binary.NEITHER:
        raise ServiceError(StatusCodes.BadTimestampsToReturnInvalid)
    return subscription, stamps


def _revised(item: Item | None, filter_result: Any) -> bytes:
    revised = _REVISED.pack(round(item.interval * 1000, 6), item.queue_size) if item else _REVISED.pack(0, 0)
    return revised + bytes(ua_binary.extensionobject_to_binary(filter_result))


def _item(subscription: Subscription, identifier: int) -> Item:
    if identifier not in subscription.items:
        raise ServiceError(StatusCodes.BadMonitoredItemIdInvalid)
    return subscription.items[identifier]


def _new_item(
    request: Request, subscription: Subscription, identifier: NodeId, attribute: int, index_range: str, encoding: str
) -> Item:
    server = request.server
    if (node := server.space.nodes.get(identifier)) is None:
        raise ServiceError(StatusCodes.BadNodeIdUnknown)
    check_encoding(node, attribute, encoding)
    if attribute == EVENT_NOTIFIER and node.node_class == OBJECT:
        if node.event_sinks is None:
            raise ServiceError(StatusCodes.BadNotReadable)
        return EventItem(subscription, node, server.space)
    part = parse_range(index_range) if index_range else None
    if attribute == VALUE and isinstance(node, Variable):
        return DataItem(subscription, node, part, is_value=True)
    kind, value = attribute_of(node, attribute, request.session.role)  # these never change
    tag = Tag(value, server.clock.wall())
    tag.status_code = 0
    return DataItem(
        subscription, Variable(identifier, 0, "", tag=tag, data_type=binary.NULL_ID, kind=kind), part, False
    )


def create_monitored_items(request: Request) -> bytes:
    reader, server, results = request.reader, request.server, []
    subscription, stamps = _subscription_and_stamps(request)
    operations = reader.operations(
        lambda: (read_value_id(reader), reader.uint32(), reader.structure(ua.MonitoringParameters)),
        server.limits.nodes_per_request,
    )
    request.require_room(23 * len(operations) + 8)
    room = min(
        server.limits.monitored_items - server.item_count,
        server.limits.monitored_items_per_session - request.session.publishing.item_count,
    )
    if len(operations) > room:
        audit.refused(
            request.session, "monitored items", StatusCodes.BadTooManyMonitoredItems, f"there is room for {room}"
        )
    for target, mode, parameters in operations:
        try:
            if mode > REPORTING:
                raise ServiceError(StatusCodes.BadMonitoringModeInvalid)
            if room <= 0:
                raise ServiceError(StatusCodes.BadTooManyMonitoredItems)
            item = _new_item(request, subscription, *target)
            filter_result = item.configure(parameters, stamps)
            room -= 1
            results.append(uint32(0) + uint32(subscription.add_item(item)) + _revised(item, filter_result))
            item.set_mode(mode)
        except ServiceError as error:
            results.append(uint32(error.status) + uint32(0) + _revised(None, getattr(error, "result", None)))
    return encode_array(results) + EMPTY


def modify_monitored_items(request: Request) -> bytes:
    reader, results = request.reader, []
    subscription, stamps = _subscription_and_stamps(request)
    changes = reader.operations(
        lambda: reader.structure(ua.MonitoredItemModifyRequest), reader.limits.nodes_per_request
    )
    request.require_room(19 * len(changes) + 8)
    for change in changes:
        try:
            item = _item(subscription, change.MonitoredItemId)
            results.append(uint32(0) + _revised(item, item.configure(change.RequestedParameters, stamps)))
        except ServiceError as error:
            results.append(uint32(error.status) + _revised(None, getattr(error, "result", None)))
    return encode_array(results) + EMPTY


def set_monitoring_mode(request: Request) -> bytes:
    subscription, mode = request.session.publishing.own(request.reader.uint32()), request.reader.uint32()
    if mode > REPORTING:
        raise ServiceError(StatusCodes.BadMonitoringModeInvalid)
    return for_each_id(request, lambda identifier: _item(subscription, identifier).set_mode(mode))


def _link_ids(reader: Reader) -> list[int]:
    """Unlike other lists of operations, one of the two may be empty."""
    if (count := reader.count()) > (limit := reader.limits.nodes_per_request):
        raise ServiceError(StatusCodes.BadTooManyOperations, f"{count} links in one request; the limit is {limit}")
    return [reader.uint32() for _ in range(count)]


def set_triggering(request: Request) -> bytes:
    reader, publishing, limits = request.reader, request.session.publishing, request.server.limits
    subscription, triggering_id = publishing.own(reader.uint32()), reader.uint32()
    to_add, to_remove = _link_ids(reader), _link_ids(reader)
    if not to_add and not to_remove:
        raise ServiceError(StatusCodes.BadNothingToDo)
    source, links = _item(subscription, triggering_id), subscription.links
    request.require_room(4 * (len(to_add) + len(to_remove)) + 16)
    most = limits.triggering_links_per_session - publishing.link_count + links.count

    def remove(target: Item | None) -> int:
        if target is None or not links.has(source, target):
            return int(StatusCodes.BadMonitoredItemIdInvalid)
        links.remove(source, target)
        return 0

    def add(target: Item | None) -> int:
        if target is None:
            return int(StatusCodes.BadMonitoredItemIdInvalid)
        if links.count >= most and not links.has(source, target):
            return int(StatusCodes.BadResourceUnavailable)
        links.add(source, target)
        return 0

    removed = [remove(subscription.items.get(identifier)) for identifier in to_remove]  # first (Part 4, 5.13.5.2)
    added = [add(subscription.items.get(identifier)) for identifier in to_add]
    return encode_numbers(added) + EMPTY + encode_numbers(removed) + EMPTY


def delete_monitored_items(request: Request) -> bytes:
    subscription = request.session.publishing.own(request.reader.uint32())

    def delete(identifier: int) -> None:
        _item(subscription, identifier)
        subscription.delete_item(identifier)

    return for_each_id(request, delete)
