"""A session's Publish requests, and the subscriptions that wait for one (Part 4, 5.14.5)."""

import math
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.encoding.binary import EMPTY, encode_numbers, uint32
from opcua_onnx.ua.stack.encoding.guarded import ServiceError
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.subscriptions.subscription import Subscription

if TYPE_CHECKING:
    from opcua_onnx.ua.stack.services.sessions import Session


class _Publish(NamedTuple):
    request: Request
    results: bytes  # of its acknowledgements
    deadline: float


class Publishing:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.subscriptions: dict[int, Subscription] = {}
        self.requests: deque[_Publish] = deque()
        self.waiting: dict[Subscription, None] = {}  # the longest first
        self._notices: deque[tuple[int, bytes]] = deque(maxlen=session.server.limits.subscriptions_per_session)

    @property
    def can_send(self) -> bool:
        channel = self._session.channel
        return bool(self.requests) and channel is not None and channel.stalled_since is None

    @property
    def item_count(self) -> int:
        return sum(len(subscription.items) for subscription in self.subscriptions.values())

    def own(self, identifier: int) -> Subscription:
        """A subscription of this session. Another's is as good as unknown."""
        if identifier not in self.subscriptions:
            raise ServiceError(StatusCodes.BadSubscriptionIdInvalid)
        self.subscriptions[identifier].unserved_cycles = 0
        return self.subscriptions[identifier]

    def add_request(self, request: Request, results: list[int]) -> None:
        if not self.subscriptions and not self._notices:
            raise ServiceError(StatusCodes.BadNoSubscription)
        server = self._session.server
        deadline = server.clock.monotonic() + request.timeout_hint / 1000 if request.timeout_hint else math.inf
        request.reader.data = b""
        self.requests.append(_Publish(request, encode_numbers(results), deadline))
        if len(self.requests) > max(server.limits.publish_requests, 2 * len(self.subscriptions)):
            self.requests.popleft().request.fault(StatusCodes.BadTooManyPublishRequests)
        for subscription in self.subscriptions.values():
            subscription.unserved_cycles = 0
        self.serve()

    def notify(self, subscription: Subscription, status: int) -> None:
        """Tell the client that a subscription has left this session."""
        self._notices.append((subscription.id, subscription.status_message(status)))
        self.serve()

    def release(self, subscription: Subscription) -> None:
        del self.subscriptions[subscription.id]
        self.waiting.pop(subscription, None)
        if not self.subscriptions:
            self._refuse_requests(StatusCodes.BadNoSubscription)

    def close(self, delete_subscriptions: bool) -> None:
        self._refuse_requests(StatusCodes.BadSessionClosed)
        for subscription in list(self.subscriptions.values()) if delete_subscriptions else ():
            subscription.delete()

    def serve(self) -> None:
        while (self._notices or self.waiting) and self.can_send:
            request, results, deadline = self.requests.popleft()
            now = self._session.server.clock.monotonic()
            if deadline < now:
                request.fault(StatusCodes.BadTimeout)
                continue
            self._session.last_seen = now  # it could not ask again before it had this answer
            if self._notices:
                (identifier, message), available, more = self._notices.popleft(), EMPTY, False
            else:
                subscription = max(self.waiting, key=lambda waiting: waiting.priority)
                del self.waiting[subscription]
                overhead = 32 + len(results) + 4 * len(subscription.unacknowledged)
                identifier, message = subscription.id, subscription.next_message(request.room - overhead)
                available, more = encode_numbers(list(subscription.unacknowledged)), subscription.has_notifications
                if more:
                    self.waiting[subscription] = None
            request.respond(uint32(identifier) + available + bytes([more]) + message + results + EMPTY)

    def _refuse_requests(self, status: int) -> None:
        while self.requests:
            self.requests.popleft().request.fault(status)
