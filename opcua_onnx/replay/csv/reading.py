"""What the readers of a recording are told, and what they give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.core.text import printable

Progress = Callable[[str, float], None]  # what is being done, and the fraction done


@dataclass(frozen=True, slots=True, kw_only=True)
class Form:
    """What the user has said about a file. The rest is worked out from it."""

    encoding: str | None = None
    decimal: str | None = None  # "." or ","
    date_order: str | None = None  # dmy, mdy or ymd
    time_columns: tuple[str, ...] = ()
    time_format: str | None = None
    time_unit: str | None = None
    timezone: ZoneInfo | None = None
    where: tuple[tuple[str, str], ...] = ()  # a column and a value
    reset_on: tuple[str, ...] = ()
    tag_column: str | None = None
    value_column: str | None = None
    hold: float | None = None
    sort: bool = False
    columns: dict[str, str] = field(default_factory=dict)  # by datapoint


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Signal:
    """Something to read from the file: a datapoint, or the truth about an output."""

    name: str
    column: str
    data_type: DataType
    clamp: bool = False
    length: int | None = None  # of an array
    window: int | None = None  # of a time series, which a log holds whole in each row
    max_age: float | None = None
    optional: bool = False
    is_truth: bool = False
    is_lab: bool = False  # a truth that is fed back


@dataclass(frozen=True, slots=True)
class Bad:
    """A bad sample. The text continues a sentence about its datapoint."""

    why: str
    whole_row: bool = False  # the row has the fault, so it is reported once and not for each datapoint


class Moment(NamedTuple):
    """The time of a row, as a number and as the text for the result file."""

    nanoseconds: int
    text: str


@dataclass(slots=True)
class Sample:
    """One collect. A value is a number, a text, an array, Bad, or a list of those for a whole window."""

    line: int
    moment: Moment | None
    values: dict[Signal, Any]
    uncertain: set[Signal]
    logged: int | None = None  # the logger's quality for the whole snapshot
    resets: bool = False  # it is the first of another series


class Notes:
    """What the user should know of how the data was read. Each kind is reported once, with how often it occurred."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts: dict[str, int] = {}

    def add(self, text: str, kind: str = "") -> None:
        self._first.setdefault(kind or text, text)
        if kind:
            self._counts[kind] = self._counts.get(kind, 0) + 1

    def texts(self) -> list[str]:
        return [
            text + (f" ({count:,} such in all)" if (count := self._counts.get(kind, 0)) > 1 else "")
            for kind, text in self._first.items()
        ]


def quote(cell: str) -> str:
    """A cell, fit for a message."""
    text = printable(cell.strip(), 61)
    return f"`{text[:57]}...`" if len(text) > 60 else f"`{text}`"
