"""Listens, and takes each request through the same checks to its service."""

import asyncio
import itertools
import socket
from collections.abc import Callable

from asyncua.ua.object_ids import ObjectIdNames, ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.trust import UntrustedError
from opcua_onnx.core.tag import Clock
from opcua_onnx.system.off_loop import off_loop
from opcua_onnx.system.timers import Ticker
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding.binary import NodeId, Reader, node_id, to_asyncua
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.server_object import fill_server_object, set_stopping
from opcua_onnx.ua.stack.services import (
    attributes,
    discovery,
    history,
    methods,
    monitored_items,
    refresh,
    sessions,
    subscriptions,
    view,
)
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.space.standard import load_standard_nodes
from opcua_onnx.ua.stack.state import Product, ServerState
from opcua_onnx.ua.stack.transport.channel import Channel
from opcua_onnx.ua.stack.transport.security import Security

__all__ = ["Product", "Server"]

# What a service needs before it is served: nothing, a channel of an offered mode, a session, an activated one.
_NOTHING, _CHANNEL, _SESSION, _USER = range(4)

# A handler gives the response's body, or None if it will respond by itself.
# Any other service, node management and RegisterServer among them, is BadServiceUnsupported.
_HANDLERS: dict[str, tuple[int, Callable[[Request], bytes | None]]] = {
    "FindServers": (_NOTHING, discovery.find_servers),
    "GetEndpoints": (_NOTHING, discovery.get_endpoints),
    "CreateSession": (_CHANNEL, sessions.create_session),
    "ActivateSession": (_CHANNEL, sessions.activate_session),
    "CloseSession": (_SESSION, sessions.close_session),
    "Cancel": (_USER, sessions.cancel),
    "Browse": (_USER, view.browse),
    "BrowseNext": (_USER, view.browse_next),
    "TranslateBrowsePathsToNodeIds": (_USER, view.translate_browse_paths),
    "RegisterNodes": (_USER, view.register_nodes),
    "UnregisterNodes": (_USER, view.unregister_nodes),
    "Read": (_USER, attributes.read),
    "HistoryRead": (_USER, history.history_read),
    "Write": (_USER, attributes.write),
    "Call": (_USER, methods.call),
    "CreateMonitoredItems": (_USER, monitored_items.create_monitored_items),
    "ModifyMonitoredItems": (_USER, monitored_items.modify_monitored_items),
    "SetMonitoringMode": (_USER, monitored_items.set_monitoring_mode),
    "SetTriggering": (_USER, monitored_items.set_triggering),
    "DeleteMonitoredItems": (_USER, monitored_items.delete_monitored_items),
    "CreateSubscription": (_USER, subscriptions.create_subscription),
    "ModifySubscription": (_USER, subscriptions.modify_subscription),
    "SetPublishingMode": (_USER, subscriptions.set_publishing_mode),
    "Publish": (_USER, subscriptions.publish),
    "Republish": (_USER, subscriptions.republish),
    "TransferSubscriptions": (_USER, subscriptions.transfer_subscriptions),
    "DeleteSubscriptions": (_USER, subscriptions.delete_subscriptions),
}


def _encoding(message: str) -> NodeId:
    return node_id(getattr(ObjectIds, f"{message}_Encoding_DefaultBinary"))


def _name_of(service: NodeId) -> str:
    """For the log, and so only a name from the standard."""
    standard = to_asyncua(service)
    name = ObjectIdNames.get(standard.Identifier, "") if standard.NamespaceIndex == 0 else ""
    return str(name.partition("Request_Encoding")[0]) if "Request_Encoding" in name else "a request"


_SERVICES = {
    _encoding(f"{name}Request"): (name, _encoding(f"{name}Response"), *rest) for name, rest in _HANDLERS.items()
}


class Server(ServerState):
    """An OPC UA server with the standard nodes. Add your own to `space`, and then start it."""

    def __init__(
        self,
        url: str,
        product: Product,
        security: Security,
        limits: Limits,
        clock: Clock,
        catch_up: Callable[[], None] | None = None,
        has_history: bool = False,
    ) -> None:
        """`catch_up` is called before each request, which may come just ahead of a timer that marks a value as old."""
        super().__init__(url, product, security, limits, clock)
        self._catch_up, self.has_history = catch_up, has_history
        self.channels: dict[Channel, None] = {}
        self.lingering: dict[Channel, None] = {}  # refused, and given a moment to read why
        self._channel_ids = itertools.count()
        self._listeners: list[asyncio.Server] = []
        self._checks: Ticker | None = None
        self._trust_seen = 0
        load_standard_nodes(self.space)
        fill_server_object(self)
        refresh.bind_refresh(self)

    async def start(self, sockets: list[socket.socket]) -> None:
        await off_loop(lambda: self.offered_certificate)  # making a key must not hold up a client's request
        set_stopping(self, False)
        loop = asyncio.get_running_loop()
        self._listeners = [await loop.create_server(lambda: Channel(self), sock=sock, backlog=256) for sock in sockets]
        self._checks = Ticker(0.5, self._check_periodically, self.clock, self.clock.monotonic())

    async def stop(self) -> None:
        if self._checks:
            self._checks.cancel()
        for listener in self._listeners:
            listener.close()
        set_stopping(self, True)
        for subscription in list(self.subscriptions.values()):
            subscription.flush()  # the last changes say that the server is going
        for session in list(self.sessions.values()):
            if session.activation:
                session.activation.cancel()
            # Told BadSessionClosed, open62541's client would reconnect without its subscriptions.
            session.publishing.refuse_requests(StatusCodes.BadShutdown)
            session.close()
        for subscription in list(self.subscriptions.values()):
            subscription.delete()
        for channel in [*self.channels, *self.lingering]:
            channel.close()
        await asyncio.sleep(0)  # lets the transports close their sockets

    def get_new_channel_id(self) -> int:
        """Named as asyncua's secure channel calls it."""
        return next(self._channel_ids) % 0xFFFF_FFFF + 1

    def admit(self, channel: Channel) -> None:
        """At the limit, the oldest connection on which nobody has logged in is closed (Part 4, 5.6.2)."""
        if len(self.channels) >= self.limits.connections:
            spare = next((old for old in self.channels if not any(session.user for session in old.sessions)), channel)
            spare.refuse(StatusCodes.BadTcpServerTooBusy, f"the server has {len(self.channels)} connections")
        if not channel.closed:
            self.channels[channel] = None

    def dispatch(self, channel: Channel, request_id: int, body: bytes) -> None:
        if self._catch_up:
            self._catch_up()
        request, name = Request(self, channel, request_id, Reader(body, self.limits)), "a request"
        try:
            request.read_header()
            if (service := _SERVICES.get(request.service)) is None:
                name = _name_of(request.service)
                if (session := self.sessions.get(request.token)) and session.channel is channel:
                    request.session = session  # for the log
                raise ServiceError(StatusCodes.BadServiceUnsupported, "this server does not have that service")
            name, request.response_type, needs, handler = service
            if needs >= _SESSION:
                session = self.sessions.get(request.token)
                if session is None or session.channel is not channel:
                    if session and name == "Publish":
                        # node-opcua publishes while it still logs in again, and stops for good if told "no session".
                        raise ServiceError(StatusCodes.BadSecureChannelIdInvalid)
                    raise ServiceError(StatusCodes.BadSessionIdInvalid, "this channel has no such session")
                if needs == _USER and session.user is None:
                    raise ServiceError(StatusCodes.BadSessionNotActivated, "nobody has logged in")
                request.session, session.last_seen = session, self.clock.monotonic()
            elif needs == _CHANNEL and channel.policy.Mode not in self.security.modes:
                raise ServiceError(
                    StatusCodes.BadSecurityModeInsufficient, "a channel without security may only discover"
                )
            if (response := handler(request)) is not None:
                request.respond(response)
        except Exception as error:
            request.refuse(name, error)

    def _check_periodically(self, missed: int) -> None:
        now = self.clock.monotonic()
        if not missed:  # after a stall of our own, let the requests that waited meanwhile be read first
            for channel in [*self.channels, *self.lingering]:
                channel.check_time(now)
            for session in [session for session in self.sessions.values() if session.has_timed_out(now)]:
                self.counts["SessionTimeoutCount"] += 1
                if session.user:
                    audit.log.info("the session of %s has timed out", session)
                session.close(delete_subscriptions=False)  # they have lifetimes of their own, and can be transferred
        if self.security.credentials and (self.sessions or self.channels):
            self._close_unauthorized()

    def _close_unauthorized(self) -> None:
        """Follow the users file and the trust list while clients are connected."""
        assert self.security.credentials
        logins, trust = self.security.credentials.logins, self.security.credentials.trust
        gone = {
            user
            for user in {session.user for session in self.sessions.values()}
            if user and not logins.is_current(user)
        }
        for session in [session for session in self.sessions.values() if session.user in gone]:
            audit.log.warning("closed the session of %s: the account was removed or changed", session)
            session.close()
        if (stamp := trust.refresh()) != self._trust_seen:
            self._trust_seen = stamp
            for channel in [channel for channel in self.channels if channel.certificates]:
                try:
                    trust.validate(channel.certificates, self.security.accept_expired)
                except UntrustedError as error:
                    channel.refuse(StatusCodes.BadSecurityChecksFailed, f"its certificate {error}", tell=False)
