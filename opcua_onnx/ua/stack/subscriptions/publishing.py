"""A session's Publish requests, and the subscriptions that wait for one (Part 4, 5.14.5)."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.stack.encoding.binary import EMPTY, encode_numbers, uint32
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.subscriptions.subscription import Subscription


class PublishRequest(Protocol):
    """A request that is kept until there is something to answer it with."""

    timeout_hint: int  # milliseconds

    @property
    def room(self) -> int: ...
    @property
    def is_stalled(self) -> bool: ...
    def respond(self, body: bytes) -> None: ...
    def fault(self, status: int) -> None: ...


class _Publish(NamedTuple):
    request: PublishRequest
    results: bytes  # of its acknowledgements
    deadline: float


class Publishing:
    """A session's subscriptions and its queue of Publish requests. `on_answer` is told the time of each answer."""

    def __init__(self, limits: Limits, clock: Clock, on_answer: Callable[[float], None]) -> None:
        self._limits, self._clock, self._on_answer = limits, clock, on_answer
        self.subscriptions: dict[int, Subscription] = {}
        self.requests: deque[_Publish] = deque()
        self.waiting: dict[Subscription, None] = {}  # the longest first
        self._notices: deque[tuple[int, bytes]] = deque(maxlen=limits.subscriptions_per_session)

    @property
    def can_send(self) -> bool:
        return bool(self.requests) and not self.requests[0].request.is_stalled

    @property
    def item_count(self) -> int:
        return sum(len(subscription.items) for subscription in self.subscriptions.values())

    @property
    def link_count(self) -> int:
        return sum(subscription.links.count for subscription in self.subscriptions.values())

    def own(self, identifier: int) -> Subscription:
        """A subscription of this session. Another session's counts as unknown."""
        if identifier not in self.subscriptions:
            raise ServiceError(StatusCodes.BadSubscriptionIdInvalid)
        self.subscriptions[identifier].unserved_cycles = 0
        return self.subscriptions[identifier]

    def add_request(self, request: PublishRequest, results: list[int]) -> None:
        if not self.subscriptions and not self._notices:
            raise ServiceError(StatusCodes.BadNoSubscription)
        deadline = self._clock.monotonic() + request.timeout_hint / 1000 if request.timeout_hint else math.inf
        self.requests.append(_Publish(request, encode_numbers(results), deadline))
        if len(self.requests) > max(self._limits.publish_requests, 2 * len(self.subscriptions)):
            self.requests.popleft().request.fault(StatusCodes.BadTooManyPublishRequests)
        for subscription in self.subscriptions.values():
            subscription.unserved_cycles = 0
        self.serve()

    def publish(self, subscription: Subscription) -> None:
        """Send a subscription's next message, now or when a request comes."""
        self.waiting[subscription] = None
        self.serve()

    def notify(self, subscription: Subscription, status: int) -> None:
        """Tell the client that a subscription has left this session."""
        self._notices.append((subscription.id, subscription.status_message(status)))
        self.serve()

    def release(self, subscription: Subscription) -> None:
        del self.subscriptions[subscription.id]
        self.waiting.pop(subscription, None)
        if not self.subscriptions:
            self.refuse_requests(StatusCodes.BadNoSubscription)

    def close(self, delete_subscriptions: bool) -> None:
        self.refuse_requests(StatusCodes.BadSessionClosed)
        for subscription in list(self.subscriptions.values()) if delete_subscriptions else ():
            subscription.delete()

    def serve(self) -> None:
        while (self._notices or self.waiting) and self.can_send:
            request, results, deadline = self.requests.popleft()
            now = self._clock.monotonic()
            if deadline < now:
                request.fault(StatusCodes.BadTimeout)
                continue
            self._on_answer(now)  # it could not ask again before it had this answer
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

    def refuse_requests(self, status: int) -> None:
        while self.requests:
            self.requests.popleft().request.fault(status)
