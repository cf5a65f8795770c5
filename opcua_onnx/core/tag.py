"""A value with its status and timestamps. Values live here once; nodes, links and pages are views of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from opcua_onnx.core.history import TagHistory
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.quality import BAD_WAITING_FOR_INITIAL_DATA, GOOD


class Clock(NamedTuple):
    """Ages and deadlines use the monotonic clock alone. The wall clock only stamps."""

    monotonic: Callable[[], float]  # seconds
    wall: Callable[[], int]  # nanoseconds since 1970, UTC


class Tag:
    """The value is a Python scalar, None, or an array that nobody changes afterwards."""

    __slots__ = ("history", "server_time", "source_time", "status_code", "value", "watchers")

    def __init__(self, value: Any, now: int) -> None:
        self.value = value
        self.status_code = BAD_WAITING_FOR_INITIAL_DATA if value is None else GOOD
        self.source_time = self.server_time = now
        self.watchers: dict[Callable[[], None], None] = {}  # an ordered set
        self.history: TagHistory | None = None  # while it is being recorded

    def watch(self, watcher: Callable[[], None]) -> Undo:
        """Call back after each `set`. A watcher must not add or undo one on the same tag."""
        self.watchers[watcher] = None
        return lambda: self.watchers.pop(watcher, None)

    def set(self, value: Any, status_code: int, source_time: int, server_time: int) -> None:
        self.value = value
        self.status_code = status_code
        self.source_time = source_time
        self.server_time = server_time
        if self.watchers:  # most have none, and asking is quicker than a loop
            for watcher in self.watchers:
                watcher()

    def update(self, value: Any, now: int) -> None:
        """Give a scalar that is always Good its value, if that is a change."""
        if value != self.value:  # not through `set`, whose calls would make a small model's run 5 % longer
            self.value, self.status_code = value, GOOD
            self.source_time = self.server_time = now
            if self.watchers:
                for watcher in self.watchers:
                    watcher()

    def increment(self, now: int, step: int = 1) -> None:
        """Count on, wrapping as a UInt32 does."""
        self.update((self.value + step) & 0xFFFF_FFFF, now)


def same(first: Any, second: Any) -> bool:
    """Whether two tag values are equal. NaN equals NaN, so that a stuck sensor is not a stream of changes."""
    if hasattr(first, "shape") and hasattr(second, "shape"):
        return first.shape == second.shape and bool(((first == second) | (first != first) & (second != second)).all())
    if hasattr(first, "shape") or hasattr(second, "shape"):
        return False
    return bool(first == second or (first != first and second != second))
