"""The Subscription service set (Part 4, 5.14)."""

import struct
from collections.abc import Callable

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding.binary import EMPTY, encode_array, encode_numbers, uint32
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.session import Session
from opcua_onnx.ua.stack.state import ServerState
from opcua_onnx.ua.stack.subscriptions.subscription import Subscription

_CREATE = struct.Struct("<dIII?B")
_MODIFY = struct.Struct("<IdIIIB")
_TWO_NUMBERS = struct.Struct("<II")


def for_each_id(request: Request, act: Callable[[int], int | None]) -> bytes:
    """Act on each id in the request's list, and give the statuses as the response."""
    reader, results = request.reader, []
    identifiers = reader.operations(reader.uint32, reader.limits.nodes_per_request)
    request.require_room(4 * len(identifiers) + 8)
    for identifier in identifiers:
        try:
            results.append(act(identifier) or 0)
        except ServiceError as error:
            results.append(error.status)
    return encode_numbers(results) + EMPTY


def _require_room(session: Session) -> None:
    count = len(session.publishing.subscriptions)
    if count >= session.limits.subscriptions_per_session:
        raise ServiceError(StatusCodes.BadTooManySubscriptions, f"the session has {count} subscriptions")


def create_subscription(request: Request) -> bytes:
    session, server = request.session, request.server
    interval, lifetime, keep_alive, notifications, enabled, priority = request.reader.unpack(_CREATE)
    _require_room(session)
    if len(server.subscriptions) >= server.limits.subscriptions:
        orphan = next((old for old, owner in server.owners.items() if owner.token not in server.sessions), None)
        if orphan is None:
            raise ServiceError(
                StatusCodes.BadTooManySubscriptions, f"the server has {len(server.subscriptions)} subscriptions"
            )
        server.subscriptions[orphan].delete()
    subscription = server.add_subscription(session)
    subscription.enabled = enabled
    return uint32(subscription.id) + subscription.configure(interval, lifetime, keep_alive, notifications, priority)


def modify_subscription(request: Request) -> bytes:
    identifier, *parameters = request.reader.unpack(_MODIFY)
    return request.session.publishing.own(identifier).configure(*parameters)


def set_publishing_mode(request: Request) -> bytes:
    enabled = request.reader.boolean()
    return for_each_id(
        request, lambda identifier: setattr(request.session.publishing.own(identifier), "enabled", enabled)
    )


def delete_subscriptions(request: Request) -> bytes:
    return for_each_id(request, lambda identifier: request.session.publishing.own(identifier).delete())


def publish(request: Request) -> None:
    reader, publishing = request.reader, request.session.publishing
    if (count := reader.count()) > reader.limits.nodes_per_request:
        raise ServiceError(StatusCodes.BadTooManyOperations, f"{count} acknowledgements in one request")
    results = [
        publishing.subscriptions[identifier].acknowledge(sequence)
        if identifier in publishing.subscriptions
        else StatusCodes.BadSubscriptionIdInvalid
        for identifier, sequence in [reader.unpack(_TWO_NUMBERS) for _ in range(count)]
    ]
    reader.data = b""  # the answer may be long in coming
    publishing.add_request(request, results)


def republish(request: Request) -> bytes:
    identifier, sequence = request.reader.unpack(_TWO_NUMBERS)
    if (message := request.session.publishing.own(identifier).unacknowledged.get(sequence)) is None:
        raise ServiceError(StatusCodes.BadMessageNotAvailable)
    return message


def transfer_subscriptions(request: Request) -> bytes:
    reader, results = request.reader, []
    identifiers, send_initial = reader.operations(reader.uint32, reader.limits.subscriptions), reader.boolean()
    for identifier in identifiers:
        try:
            subscription = _transfer(request.server, identifier, request.session)
            if send_initial:
                subscription.resend()
            results.append(uint32(0) + encode_numbers(list(subscription.unacknowledged)))
        except ServiceError as error:
            if error.reason:
                audit.refused(request.session, "a transfer of a subscription", error.status, error.reason)
            results.append(uint32(error.status) + EMPTY)
    return encode_array(results) + EMPTY


def _is_same_owner(old: Session, new: Session) -> bool:
    """Anonymous clients can be told apart only by their certificates (Part 4, 5.14.7).

    Without those the specification allows no transfer. We allow one whose owner has gone, to an application of the same
    name, so that a client of an open server loses nothing over a reconnect.
    """
    if old.user != new.user or (new.user and new.user.name is not None):
        return old.user == new.user
    certificates = new.security[2]
    has_gone = old.channel is None and old.application_uri == new.application_uri
    return old.security[2] == certificates and (bool(certificates) or has_gone)


def _transfer(server: ServerState, identifier: int, session: Session) -> Subscription:
    if (subscription := server.subscriptions.get(identifier)) is None:
        raise ServiceError(StatusCodes.BadSubscriptionIdInvalid)
    if (old := server.owners[identifier]) is not session:
        if not _is_same_owner(old, session):
            raise ServiceError(StatusCodes.BadUserAccessDenied, f"it belongs to {old}")
        _require_room(session)
        if session.publishing.item_count + len(subscription.items) > session.limits.monitored_items_per_session:
            raise ServiceError(StatusCodes.BadTooManyMonitoredItems, "the session would have too many monitored items")
        old.publishing.waiting.pop(subscription, None)
        old.publishing.notify(subscription, StatusCodes.GoodSubscriptionTransferred)
        old.publishing.release(subscription)
        server.set_owner(subscription, session)
    subscription.unserved_cycles = 0
    return subscription
