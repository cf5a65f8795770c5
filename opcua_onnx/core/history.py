"""What history is made of. Times are nanoseconds since 1970, UTC; the store keeps whole microseconds."""

from typing import Any, NamedTuple, Protocol

NOT_RECORDED = 0x809D_0000  # BadDataLost: the server was down, or could not record


class HistoryError(Exception):
    """The history cannot be read or written. The text names the cause."""


class HistoryBusyError(HistoryError):
    """Too many reads are waiting."""


class Sample(NamedTuple):
    """What a tag held from this time until the next sample. A bad one has no value."""

    time: int
    status_code: int
    value: Any


class Entry(NamedTuple):
    """A line of a model's journal."""

    kind: str  # fault, alarm or swap; `down` for a time in which nothing was recorded
    start: int
    end: int | None  # None while it lasts
    code: int  # a fault's ErrorCode
    text: str
    repeats: int = 0  # later ones that this line also stands for, because they came too fast


class Bucket(NamedTuple):
    """One step of a trend, which lasts until the next one's start."""

    start: int
    low: float | None  # of the values that held in it; None if there was none, or they are texts
    high: float | None
    last: Any  # the value at its end
    bad: bool  # each of these three: at some time within it
    uncertain: bool
    idle: bool


class TagHistory(Protocol):
    """The stored past of one tag."""

    async def read(self, time: int, count: int, reverse: bool = False) -> list[Sample]:
        """The first samples at or after this time or, in reverse, at or before it. Raises HistoryError."""
