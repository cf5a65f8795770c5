"""Monitored items (Part 4, 5.13.1): what is sampled, what passes the filter, and what a full queue drops."""

import abc
import math
from collections import deque
from typing import Any, Protocol

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.index_range import select
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.space.comparing import ArrayComparisons, Change, compare
from opcua_onnx.ua.stack.space.events import CONDITION_ID, Event, server_event
from opcua_onnx.ua.stack.space.nodes import POLLED_INTERVAL, AddressSpace, EventData, Node, Variable
from opcua_onnx.ua.stack.subscriptions.event_filter import EventFilter

DISABLED, SAMPLING, REPORTING = range(3)
DEFAULT_EVENT_QUEUE = 1000
MIN_EVENT_QUEUE = 100  # a request for 1 means the server's minimum, and it is what many clients send unasked

_OVERFLOW = 0x480  # the DataValue info type, and its overflow bit
_ENTRY_BYTES = 150
_STATUS, _STATUS_VALUE, _STATUS_VALUE_TIMESTAMP = range(3)
_ABSOLUTE, _PERCENT = 1, 2

_Sample = tuple[Any, int, int, int]  # value, status, SourceTimestamp, ServerTimestamp


class ItemOwner(Protocol):
    """What a monitored item needs of its subscription."""

    limits: Limits
    interval: float
    queued_bytes: int

    @property
    def is_over_budget(self) -> bool: ...
    def note(self, item: "Item") -> None: ...
    def note_added(self, item: "Item") -> None: ...
    def sample_later(self, item: "DataItem") -> None: ...
    def cancel_sample(self, item: "DataItem") -> bool: ...


class Item(abc.ABC):
    """What data items and event items share. A new one is disabled."""

    def __init__(self, subscription: ItemOwner) -> None:
        self.subscription = subscription
        self.mode = DISABLED
        self.handle = 0
        self.interval = 0.0
        self.queue: deque[Any] = deque()
        self.queue_size = 1
        self.discard_oldest = True

    @abc.abstractmethod
    def configure(self, parameters: Any, stamps: int) -> Any:
        """Take MonitoringParameters, all or nothing. Gives the filter's result, if it has one."""

    @abc.abstractmethod
    def encode(self, entry: Any, room: int) -> bytes:
        """An entry of the queue as a notification. One too large to send is replaced by a report of its loss."""

    @abc.abstractmethod
    def cost(self, entry: Any) -> int:
        """About how many bytes an entry of the queue holds on to."""

    @abc.abstractmethod
    def listen(self, on: bool) -> None:
        """Start or stop following the node."""

    def set_mode(self, mode: int) -> None:
        was, self.mode = self.mode, mode
        if (was == DISABLED) != (mode == DISABLED):
            self.listen(mode != DISABLED)
        while mode == DISABLED and self.queue:
            self.drop(oldest=True)
        self.subscription.note(self)

    def drop(self, oldest: bool) -> Any:
        entry = self.queue.popleft() if oldest else self.queue.pop()
        self.subscription.queued_bytes -= self.cost(entry)
        return entry

    def take_all(self) -> list[tuple["Item", Any]]:
        """Empty the queue. Its entries count against the budget until they are sent."""
        entries = [(self, entry) for entry in self.queue]
        self.queue.clear()
        return entries

    def add(self, entry: Any) -> None:
        self.queue.append(entry)
        self.subscription.queued_bytes += self.cost(entry)
        self.subscription.note_added(self)


class DataItem(Item):
    """Reports the changes of one attribute of a node."""

    def __init__(self, subscription: ItemOwner, variable: Variable, part: slice | None, is_value: bool) -> None:
        super().__init__(subscription)
        self.variable, self._part, self._is_value = variable, part, is_value
        self._last: _Sample | None = None  # the last one reported, with the whole value whatever the range

    def configure(self, parameters: Any, stamps: int) -> None:
        limits, asked = self.subscription.limits, parameters.SamplingInterval / 1000
        self.variable = self.variable.current()
        self._trigger, self._deadband = self._filter(parameters.Filter)
        self.handle, self.discard_oldest = parameters.ClientHandle, parameters.DiscardOldest
        self._stamps = stamps if self._is_value else binary.without_source(stamps)
        self.queue_size = min(max(parameters.QueueSize, 1), limits.data_queue)
        interval = asked if asked >= 0 else self.subscription.interval
        if interval or self.variable.polled:  # 0 stays 0: every change
            least = POLLED_INTERVAL if self.variable.polled else limits.min_interval
            interval = math.ceil(round(min(max(interval, least), limits.max_interval) * 100, 6)) / 100
        was_due = interval != self.interval and self.subscription.cancel_sample(self)
        self.interval = interval
        if len(self.queue) > self.queue_size:
            newest = self.drop(oldest=False)
            while len(self.queue) > self.queue_size:
                self.drop(self.discard_oldest)
            self._enqueue(newest)
        if was_due:  # a change must not wait out the old interval
            self.sample()

    def listen(self, on: bool) -> None:
        self.variable = self.variable.current()
        if on:
            if not self.variable.polled:  # or each item's poll would wake all the others
                self.variable.watch(self._changed)
            self.resend()
        else:
            self.variable.unwatch(self._changed)
            self.subscription.cancel_sample(self)

    def resend(self) -> None:
        self._last = None
        self.sample()

    def sample(self) -> None:
        if self.mode == DISABLED:
            return
        if self.variable.successor:
            self.variable = self.variable.current()
        variable, tag = self.variable, self.variable.tag
        if variable.polled and variable.refresh:
            variable.refresh()
            self.subscription.sample_later(self)
        value, status = tag.value, tag.status_code
        if self._part and value is not None:
            try:
                value = select(value, self._part)
            except ServiceError as error:
                value, status = None, error.status
        whole = None if value is None else tag.value, status, tag.source_time, tag.server_time
        if self._last is None or self._differs(whole, self._last):
            self._last = whole
            self._enqueue((value, *whole[1:]) if self._part else whole)

    def encode(self, entry: _Sample, room: int) -> bytes:
        encoded = binary.encode_data_value(self.variable.kind, *entry, self._stamps)
        if len(encoded) > room:
            encoded = binary.encode_refusal(StatusCodes.BadEncodingLimitsExceeded)
        return binary.uint32(self.handle) + encoded

    def cost(self, entry: _Sample) -> int:
        value = entry[0]
        if isinstance(value, np.ndarray):
            return _ENTRY_BYTES + (sum(map(len, value.flat)) if value.dtype == object else 0) + value.nbytes
        return _ENTRY_BYTES + (len(value) if isinstance(value, str) else 0)

    def _changed(self) -> None:
        if self.interval:
            self.subscription.sample_later(self)
        else:
            self.sample()

    def _differs(self, sample: _Sample, last: _Sample) -> bool:
        """Against the last value reported, so that a slow ramp gets through. A change of status always does."""
        if sample[1] != last[1]:
            return True
        if self._trigger == _STATUS:
            return False
        change = self._compare(sample[0], last[0])
        if change is not Change.NONE:
            return change is Change.TO_REPORT
        self._last = sample[0], *last[1:]  # so that items made at different times come to hold one array
        return self._trigger == _STATUS_VALUE_TIMESTAMP and not self._deadband and sample[2] != last[2]

    def _compare(self, new: Any, old: Any) -> Change:
        if isinstance(new, np.ndarray) and isinstance(old, np.ndarray):
            shared = self.variable.comparisons = self.variable.comparisons or ArrayComparisons()
            return shared.compare(new, old, self._part, self._deadband)
        if self._part and new is not None and old is not None:
            new, old = select(new, self._part), select(old, self._part)
        return compare(new, old, self._deadband)

    def _enqueue(self, sample: _Sample) -> None:
        if not self.queue or (len(self.queue) < self.queue_size and not self.subscription.is_over_budget):
            self.add(sample)
            return
        self.drop(self.discard_oldest)
        self.add(sample)
        if self.queue_size > 1:
            marked = 0 if self.discard_oldest else -1
            value, status, *times = self.queue[marked]
            self.queue[marked] = (value, status | _OVERFLOW, *times)

    def _filter(self, given: Any) -> tuple[int, float]:
        """The trigger, and the deadband in the variable's units."""
        if isinstance(given, ua.ExtensionObject) and given.TypeId.is_null():
            return _STATUS_VALUE, 0
        if isinstance(given, ua.EventFilter) or not self._is_value:
            raise ServiceError(StatusCodes.BadFilterNotAllowed)
        if not hasattr(given, "DeadbandType"):
            raise ServiceError(StatusCodes.BadMonitoredItemFilterUnsupported)
        kind, deadband, eu_range = given.DeadbandType, given.DeadbandValue, self.variable.eu_range
        if not kind:
            return given.Trigger, 0
        if not binary.SBYTE <= self.variable.kind <= binary.DOUBLE:
            raise ServiceError(StatusCodes.BadFilterNotAllowed)
        if kind == _ABSOLUTE and deadband >= 0:
            return given.Trigger, deadband
        if kind == _PERCENT and 0 <= deadband <= 100 and eu_range:
            return given.Trigger, deadband / 100 * (eu_range[1] - eu_range[0])
        raise ServiceError(StatusCodes.BadDeadbandFilterInvalid)  # Part 8, 7.3.2: also without an EURange


class EventItem(Item):
    """Reports the events of one notifier that pass its filter."""

    def __init__(self, subscription: ItemOwner, notifier: Node, space: AddressSpace) -> None:
        super().__init__(subscription)
        self._notifier, self._space = notifier, space
        self._overflow: bytes | None = None  # the one EventQueueOverflowEvent in the queue
        # These three tell of the time since the queue was last emptied.
        self._refreshed = 0  # the events that refreshes have queued, which `queue_size` does not count
        self._has_conditions = self._needs_refresh = False

    def configure(self, parameters: Any, stamps: int) -> Any:
        limits = self.subscription.limits
        self._filter = EventFilter(parameters.Filter, self._space, limits)
        self.handle, self.discard_oldest = parameters.ClientHandle, parameters.DiscardOldest
        asked = parameters.QueueSize
        self.queue_size = min({0: DEFAULT_EVENT_QUEUE, 1: MIN_EVENT_QUEUE}.get(asked, asked), limits.event_queue)
        while len(self.queue) - (self._overflow is not None) > self.queue_size:
            self._lose_one()
        return self._filter.result

    def listen(self, on: bool) -> None:
        self._notifier = self._notifier.current()
        if (sinks := self._notifier.event_sinks) is None:  # the node has been removed
            return
        if on:
            sinks[self.receive] = None
        else:
            del sinks[self.receive]

    def encode(self, entry: bytes, room: int) -> bytes:
        return binary.uint32(self.handle) + (entry if len(entry) <= room else self._overflow_event())

    def cost(self, entry: bytes) -> int:
        return len(entry) + 50

    def take_all(self) -> list[tuple[Item, Any]]:
        if self._needs_refresh:  # Part 9, 5.11.4
            required = ua.ObjectIds.RefreshRequiredEventType
            entry = self._filter.select(server_event(self._space, required, "Events of alarms may have been lost."))
            self.queue.append(entry)
            self.subscription.queued_bytes += self.cost(entry)
        self._overflow, self._refreshed = None, 0
        self._has_conditions = self._needs_refresh = False
        return super().take_all()

    def drop(self, oldest: bool) -> bytes:
        entry: bytes = super().drop(oldest)
        if entry is self._overflow:
            self._overflow = None
        return entry

    def receive(self, event: EventData) -> None:
        if self._filter.passes(event):
            self._enqueue(event)

    @property
    def is_refreshing(self) -> bool:
        """Whether earlier refreshes have left so much unsent that there is no room for another."""
        return self._refreshed > 0 and len(self.queue) > self.queue_size

    def refresh(self, start: EventData, retained: list[Event], end: EventData) -> None:
        """`start` and `end` pass any filter (Part 9, 4.5)."""
        for event in (start, *filter(self._filter.passes, retained), end):
            self._refreshed += 1
            self._enqueue(event)

    def _enqueue(self, event: EventData) -> None:
        held = len(self.queue) - (self._overflow is not None)
        self._has_conditions |= CONDITION_ID in event.fields
        self.add(self._filter.select(event))
        if held >= self.queue_size + self._refreshed or (held and self.subscription.is_over_budget):
            self._lose_one()

    def _lose_one(self) -> None:
        """Drop an event, and leave an overflow event where it was. That one passes any filter (Part 4, 5.13.1.5)."""
        oldest, marker = self.discard_oldest, self._overflow
        self._needs_refresh = self._has_conditions
        at_the_end = marker is not None and self.queue[0 if oldest else -1] is marker
        if at_the_end:
            self.drop(oldest)
        self.drop(oldest)
        if at_the_end or marker is None:
            self._overflow = marker = marker or self._overflow_event()
            (self.queue.appendleft if oldest else self.queue.append)(marker)
            self.subscription.queued_bytes += self.cost(marker)

    def _overflow_event(self) -> bytes:
        kind, source = (
            self._space.standard(ua.ObjectIds.EventQueueOverflowEventType),
            self._space.standard(ua.ObjectIds.Server),
        )
        message = "Events were lost: the queue of this monitored item was full."
        own = {"SourceName": (binary.STRING, "Internal/EventQueueOverflow")}
        return self._filter.select(Event(kind, source, self._space.clock.wall(), 500, message, own))
