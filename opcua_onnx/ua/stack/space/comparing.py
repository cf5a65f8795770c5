"""Whether a value has changed, for the data change filter (Part 4, 7.22.2)."""

import enum
from typing import Any

import numpy as np

from opcua_onnx.core.tag import same
from opcua_onnx.ua.stack.encoding.index_range import select

MAX_REMEMBERED = 64


class Change(enum.Enum):
    """How a value stands to an earlier one."""

    NONE = enum.auto()
    WITHIN_DEADBAND = enum.auto()
    TO_REPORT = enum.auto()


def compare(new: Any, old: Any, deadband: float) -> Change:
    if same(new, old):
        return Change.NONE
    if not deadband or new is None or old is None:
        return Change.TO_REPORT
    if not isinstance(new, np.ndarray):
        within = abs(new - old) <= deadband
    elif within := new.shape == old.shape:
        with np.errstate(invalid="ignore", over="ignore"):
            near = np.abs(new.astype(np.float64) - old) <= deadband
        within = (near | (new == old) | (new != new) & (old != old)).all()
    return Change.WITHIN_DEADBAND if within else Change.TO_REPORT


class ArrayComparisons:
    """Compares a variable's newest array with an earlier one once, for all the monitored items that hold that one.

    A tag's arrays never change, so their identity stands for their contents.
    """

    __slots__ = ("_known", "_new")

    def __init__(self) -> None:
        self._new: Any = None
        self._known: dict[tuple[Any, ...], tuple[Change, Any]] = {}  # with the old array, whose id must stay its own

    def compare(self, new: Any, old: Any, part: slice | None, deadband: float) -> Change:
        if new is old:
            return Change.NONE
        if new is not self._new or len(self._known) >= MAX_REMEMBERED:
            self._new, self._known = new, {}
        key = id(old), deadband, part and (part.start, part.stop)
        if key not in self._known:
            pair = (select(new, part), select(old, part)) if part else (new, old)
            self._known[key] = compare(*pair, deadband), old
        return self._known[key][0]
