"""What the services of one server work on: its settings, nodes, sessions and subscriptions."""

import secrets
from collections import Counter
from dataclasses import dataclass
from urllib.parse import urlsplit

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.certificates import temporary_certificate
from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.stack.encoding.binary import NodeId
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.session import Session
from opcua_onnx.ua.stack.space.handlers import Caller
from opcua_onnx.ua.stack.space.nodes import AddressSpace
from opcua_onnx.ua.stack.subscriptions.subscription import Subscription
from opcua_onnx.ua.stack.transport.security import Security


@dataclass(frozen=True, slots=True)
class Product:
    """How the server describes itself to clients."""

    name: str
    uri: str
    version: str
    built: float  # seconds since 1970
    application_uri: str
    namespaces: tuple[str, ...]  # from index 2 on


class ServerState:
    """A server without its sockets and its dispatching, which `Server` adds."""

    def __init__(self, url: str, product: Product, security: Security, limits: Limits, clock: Clock) -> None:
        self.url, self.product, self.security, self.limits, self.clock = url, product, security, limits, clock
        self.is_stopping = False
        self.space = AddressSpace(clock)
        self.has_history = False
        self.sessions: dict[NodeId, Session] = {}  # by authentication token
        self.subscriptions: dict[int, Subscription] = {}
        self.owners: dict[int, Session] = {}  # by subscription id; a session stays the owner after it has closed
        self.counts: Counter[str] = Counter()  # by their names in ServerDiagnosticsSummary

    @property
    def offered_certificate(self) -> bytes:
        """An open server offers one too, since WinCC is reported to refuse an endpoint that has none."""
        host = urlsplit(self.url).hostname or "localhost"
        return self.security.certificate or temporary_certificate(self.product.application_uri, host)

    @property
    def item_count(self) -> int:
        return sum(len(subscription.items) for subscription in self.subscriptions.values())

    def add_subscription(self, session: Session) -> Subscription:
        # Random, so that after a restart a client's old id does not name someone else's subscription.
        while (identifier := secrets.randbits(31)) in self.subscriptions or not identifier:
            pass
        subscription = Subscription(identifier, session.publishing, self.limits, self.clock, self._forget)
        self.subscriptions[identifier] = subscription
        self.set_owner(subscription, session)
        self.counts["CumulatedSubscriptionCount"] += 1
        return subscription

    def set_owner(self, subscription: Subscription, session: Session) -> None:
        self.owners[subscription.id], subscription.publishing = session, session.publishing
        session.publishing.subscriptions[subscription.id] = subscription

    def own_subscription(self, caller: Caller, identifier: int) -> Subscription:
        """The one that a method's argument names."""
        if (owner := self.owners.get(identifier)) is None:
            raise ServiceError(StatusCodes.BadSubscriptionIdInvalid)
        if owner is not caller:
            raise ServiceError(StatusCodes.BadUserAccessDenied, "the subscription is another session's")
        return owner.publishing.own(identifier)

    def _forget(self, identifier: int) -> None:
        del self.subscriptions[identifier], self.owners[identifier]
