"""One subscription (Part 4, 5.14.1): its publishing cycle, its sampling, and the messages not yet acknowledged."""

import asyncio
import math
import struct
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.tag import Clock
from opcua_onnx.system.timers import Ticker
from opcua_onnx.ua.stack.encoding.binary import EMPTY, encode_array, encode_bytes, node_id, ticks, uint32
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.subscriptions.items import DISABLED, REPORTING, SAMPLING, DataItem, Item
from opcua_onnx.ua.stack.subscriptions.triggering import TriggeringLinks

USUAL_MESSAGE_BYTES = 256 * 1024  # more is cut into further messages, so that other clients get their turn
MAX_NOTIFICATIONS = 5000

_DATA_CHANGES = node_id(ObjectIds.DataChangeNotification_Encoding_DefaultBinary) + b"\1"
_EVENTS = node_id(ObjectIds.EventNotificationList_Encoding_DefaultBinary) + b"\1"
_STATUS_CHANGE = node_id(ObjectIds.StatusChangeNotification_Encoding_DefaultBinary) + b"\1"
_MESSAGE_HEADER = struct.Struct("<Iq")


class PublishQueue(Protocol):
    """What a subscription needs of the session that it is in."""

    subscriptions: dict[int, "Subscription"]

    @property
    def can_send(self) -> bool: ...
    def publish(self, subscription: "Subscription") -> None: ...
    def notify(self, subscription: "Subscription", status: int) -> None: ...
    def release(self, subscription: "Subscription") -> None: ...


class Subscription:
    """Samples its monitored items, and makes messages of their notifications. It can outlive its session."""

    def __init__(
        self, identifier: int, publishing: PublishQueue, limits: Limits, clock: Clock, on_delete: Callable[[int], None]
    ) -> None:
        self.id, self.publishing, self.limits = identifier, publishing, limits
        self._clock, self._on_delete = clock, on_delete
        self.items: dict[int, Item] = {}
        self.links = TriggeringLinks()
        self.last_item_id = 0
        self.enabled = True
        self.queued_bytes = 0
        self.unserved_cycles = 0
        self.unacknowledged: dict[int, bytes] = {}
        self._unacknowledged_bytes = 0
        self._reportable: dict[Item, None] = {}  # in the order of their last change
        self._triggered: set[Item] = set()  # they only sample, but go into the next message
        self._outgoing: deque[tuple[Item, Any]] = deque()  # what did not fit into the last message
        self._sampling: dict[float, tuple[float, asyncio.TimerHandle, dict[DataItem, None]]] = {}  # by interval
        self._sequence = 1
        self._silent_cycles = math.inf  # the first cycle tells the client that the subscription works
        self._ticker: Ticker | None = None
        self._epoch = 0.0

    def configure(self, interval: float, lifetime: int, keep_alive: int, notifications: int, priority: int) -> bytes:
        """Take what the client asks for, within bounds, and give the revised values, encoded."""
        limits, clock = self.limits, self._clock
        self.interval = (
            min(interval / 1000, limits.max_interval) if interval / 1000 > limits.min_interval else limits.min_interval
        )
        cycles = int(limits.max_interval / self.interval)
        self._keep_alive = max(1, min(keep_alive or 10, cycles // 3))
        self._lifetime = max(min(lifetime, cycles), 3 * self._keep_alive)
        self._max_notifications, self.priority = min(notifications or MAX_NOTIFICATIONS, MAX_NOTIFICATIONS), priority
        if self._ticker:
            self._ticker.cancel()
        self._epoch = clock.monotonic()
        self._ticker = Ticker(self.interval, self._cycle, clock, self._epoch + self.interval)
        return struct.pack("<dII", round(self.interval * 1000, 6), self._lifetime, self._keep_alive)

    @property
    def is_over_budget(self) -> bool:
        return self.queued_bytes > self._budget

    @property
    def has_notifications(self) -> bool:
        return self.enabled and bool(self._reportable or self._outgoing)

    def add_item(self, item: Item) -> int:
        self.last_item_id += 1
        self.items[self.last_item_id] = item
        return self.last_item_id

    def delete_item(self, identifier: int) -> None:
        item = self.items.pop(identifier)
        item.set_mode(DISABLED)
        self.links.forget(item)

    def delete(self) -> None:
        assert self._ticker
        self._ticker.cancel()
        self._outgoing.clear()
        for identifier in list(self.items):
            self.delete_item(identifier)
        self._on_delete(self.id)
        self.publishing.release(self)

    def resend(self) -> None:
        for item in self.items.values():
            if isinstance(item, DataItem) and item.mode == REPORTING and not item.queue:
                item.resend()

    def note(self, item: Item) -> None:
        """An item's queue or mode has changed."""
        self._reportable.pop(item, None)
        if item.mode == DISABLED:
            self._triggered.discard(item)
        elif item.queue and (item.mode == REPORTING or item in self._triggered):
            self._reportable[item] = None

    def note_added(self, item: Item) -> None:
        """An item has queued a notification. Those that it triggers come before it, as outputs before their Ack."""
        for target in self.links.targets(item):
            if target.mode == SAMPLING:
                self._triggered.add(target)
                self.note(target)
        self.note(item)

    def sample_later(self, item: DataItem) -> None:
        """Items with one interval are sampled in one step, so that they never show parts of two runs."""
        interval = item.interval
        if interval not in self._sampling:
            now = self._clock.monotonic()
            due = self._epoch + (math.floor((now + 0.002 - self._epoch) / interval) + 1) * interval
            self._sampling[interval] = due, asyncio.get_running_loop().call_later(due - now, self._sample, interval), {}
        waiting = self._sampling[interval][2]
        waiting.pop(item, None)
        waiting[item] = None

    def cancel_sample(self, item: DataItem) -> bool:
        """Whether one was due."""
        _, timer, waiting = self._sampling.get(item.interval, (0, None, {}))
        if timer is None or item not in waiting:
            return False
        del waiting[item]
        if not waiting:
            timer.cancel()
            del self._sampling[item.interval]
        return True

    def acknowledge(self, sequence: int) -> int:
        if sequence not in self.unacknowledged:
            return int(StatusCodes.BadSequenceNumberUnknown)
        self._unacknowledged_bytes -= len(self.unacknowledged.pop(sequence))
        return 0

    def next_message(self, room: int) -> bytes:
        """A NotificationMessage of at most `room` bytes: data changes and then events, or else a keep-alive."""
        self._silent_cycles = self.unserved_cycles = 0
        if not self.has_notifications:
            return self._message([])
        changes: list[bytes] = []
        events: list[bytes] = []
        room -= 64
        left = min(room, USUAL_MESSAGE_BYTES)
        outgoing = self._outgoing
        # All queues are emptied at one moment, and that is sent in full before the next. So a slow client sees every
        # item in turn, and never an acknowledgement ahead of the outputs that it stands for.
        if not outgoing:
            for item in self._reportable:
                outgoing += item.take_all()
            self._reportable.clear()
            self._triggered.clear()
        for count in range(min(len(outgoing), self._max_notifications)):
            item, entry = outgoing[0]
            encoded = item.encode(entry, room - 4)
            if (left := left - len(encoded)) < 0 and count:
                break
            (changes if isinstance(item, DataItem) else events).append(encoded)
            self.queued_bytes -= item.cost(entry)
            outgoing.popleft()
        parts = [_DATA_CHANGES + encode_bytes(encode_array(changes) + EMPTY)] if changes else []
        parts += [_EVENTS + encode_bytes(encode_array(events))] if events else []
        self.unacknowledged[self._sequence] = message = self._message(parts)
        self._unacknowledged_bytes += len(message)
        self._sequence = self._sequence % 0xFFFF_FFFF + 1
        while len(self.unacknowledged) > 1 and (
            len(self.unacknowledged) > self.limits.unacknowledged_messages or self._unacknowledged_bytes > self._budget
        ):
            self.acknowledge(next(iter(self.unacknowledged)))
        return message

    def flush(self) -> None:
        """Sample and publish now, without waiting for the cycle."""
        for interval in list(self._sampling):
            self._sample(interval)
        if self.has_notifications:
            self.publishing.publish(self)

    def status_message(self, status: int) -> bytes:
        return self._message([_STATUS_CHANGE + encode_bytes(uint32(status) + b"\0")])

    @property
    def _budget(self) -> int:
        return self.limits.queued_bytes_per_session // (len(self.publishing.subscriptions) or 1)

    def _message(self, parts: list[bytes]) -> bytes:
        return _MESSAGE_HEADER.pack(self._sequence, ticks(self._clock.wall())) + encode_array(parts)

    def _sample(self, interval: float) -> None:
        _, timer, items = self._sampling.pop(interval)
        timer.cancel()
        for item in items:
            item.sample()

    def _cycle(self, missed: int) -> None:
        soon = self._clock.monotonic() + 0.002  # sampling that is due with this cycle goes into it
        for interval in [interval for interval, (due, _, _) in self._sampling.items() if due <= soon]:
            self._sample(interval)
        if self._triggered:  # a trigger that found nothing to report does not wait for a later change
            self._triggered.intersection_update(self._reportable)
        publishing = self.publishing
        self.unserved_cycles = 0 if publishing.can_send else self.unserved_cycles + 1
        self._silent_cycles += 1
        if self.unserved_cycles > self._lifetime:
            publishing.notify(self, StatusCodes.BadTimeout)
            self.delete()
        elif self.has_notifications or self._silent_cycles >= self._keep_alive:
            publishing.publish(self)
