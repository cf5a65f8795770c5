"""Chooses which changes of one tag are stored."""

import math
from collections.abc import Callable
from typing import Any

from opcua_onnx.core.history import NOT_RECORDED
from opcua_onnx.core.quality import BAD
from opcua_onnx.core.tag import Tag
from opcua_onnx.storage.history.database import Key

MAX_TEXT = 1000  # characters

_NOT_FINITE = 0x803C_0000  # BadOutOfRange
_NOT_STORABLE = 0x8008_0000  # BadEncodingLimitsExceeded

Change = tuple[Key, int, int, Any]


def storable(status_code: int, value: Any) -> tuple[int, Any]:
    """What cannot be stored as it is becomes Bad, since a shortened or missing value is a wrong one."""
    if status_code >= BAD:
        return status_code, None
    if isinstance(value, float):
        return (status_code, value) if math.isfinite(value) else (_NOT_FINITE, None)
    if isinstance(value, int):
        return status_code, value if value < 2**63 else str(value)
    if isinstance(value, str) and len(value) <= MAX_TEXT and value.encode(errors="replace").decode() == value:
        return status_code, value
    return _NOT_STORABLE, None


class Series:
    """Passes on each change of status at once, and changes of the value at most once in `every` seconds."""

    __slots__ = ("_every", "_held", "_last", "_monotonic", "_quiet_until", "_store", "key", "tag")

    def __init__(
        self, key: Key, tag: Tag, every: float, monotonic: Callable[[], float], store: Callable[[Change], None]
    ) -> None:
        self.key, self.tag, self._every, self._monotonic, self._store = key, tag, every, monotonic, store
        self._last: tuple[int, Any] = NOT_RECORDED, None
        self._held: Change | None = None
        self._quiet_until = -math.inf

    def restart(self, now: int) -> None:
        """Store what the tag holds, whatever went before."""
        self._held, self._last = None, storable(self.tag.status_code, self.tag.value)
        self._store((self.key, now, *self._last))

    def changed(self) -> None:
        tag = self.tag
        if (state := storable(tag.status_code, tag.value)) == self._last:
            return
        moment, same_status = self._monotonic(), state[0] == self._last[0]
        self.release(moment if same_status else math.inf)
        self._last, change = state, (self.key, tag.server_time, *state)
        if same_status and moment < self._quiet_until:
            self._held = change
        else:
            self._quiet_until = moment + self._every
            self._store(change)

    def release(self, moment: float) -> None:
        """Store the newest value of a period that has ended by this monotonic time."""
        if self._held and moment >= self._quiet_until:
            held, self._held = self._held, None
            self._quiet_until += self._every
            self._store(held)

    def end(self, now: int) -> None:
        self.release(math.inf)
        self._store((self.key, now, NOT_RECORDED, None))
