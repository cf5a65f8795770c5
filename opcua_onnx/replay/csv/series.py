"""Looks for a column that tells several series apart in one file, such as two pumps or a fleet of engines."""

import shlex
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.replay.csv import headings
from opcua_onnx.replay.csv.layout import Layout
from opcua_onnx.replay.csv.reading import quote

_MAX_COLUMNS = 20
_MAX_VALUES = 1000  # a column with more is a counter or a measurement


@dataclass(slots=True)
class _Column:
    place: int
    is_text: bool
    values: dict[str, None] = field(default_factory=dict)
    latest: dict[Hashable, str] = field(default_factory=dict)  # by tag
    changes: int = 0  # from one row of a tag to its next
    restarts: int = 0  # the changes at which time did not go on
    line: int = 0  # of the first change


class SeriesSurvey:
    """Follows the columns of texts and whole numbers that are not otherwise read."""

    def __init__(self, layout: Layout, free: Sequence[int], newest_first: bool) -> None:
        self._header, self._is_long, self._sign = layout.header, layout.tag is not None, -1 if newest_first else 1
        last = layout.below[len(layout.below) // 2][1]
        self.columns = [
            _Column(place, layout.kind(place) == "text")
            for place in free[: 10 * _MAX_COLUMNS]
            if layout.kind(place) == "text" or "".join(last[place : place + 1]).removesuffix(".0").isdigit()
        ][:_MAX_COLUMNS]
        self._times: dict[Hashable, int | None] = {}
        self._steps = self._restarts = 0
        self.line: int | None = None  # that an error speaks of

    def see(self, line: int, tag: Hashable, time: int | None, cells: list[str]) -> None:
        self._steps += tag in self._times
        before, self._times[tag] = self._times.get(tag), time
        restart = time is not None and before is not None and self._sign * (time - before) <= 0
        self._restarts += restart
        for column in self.columns:
            if (cell := cells[column.place]) and cell != (latest := column.latest.get(tag)):
                column.values[cell], column.latest[tag] = None, cell
                if latest:
                    column.changes += 1
                    column.restarts += restart
                    column.line = column.line or line
                if len(column.values) > _MAX_VALUES:
                    self.columns = [other for other in self.columns if other is not column]

    def conclude(self, remembers: bool) -> str:
        """Refuses series that are mixed row by row or tag by tag. Where it is less sure, it gives a note."""
        told = ""
        for column in sorted(self.columns, key=lambda column: (not column.is_text, len(column.values))):
            recurs = 2 * len(column.values) <= self._steps + 1
            if not column.changes or not (recurs or column.is_text):
                continue
            restarts = column.restarts > 0.9 * self._restarts and (recurs or column.restarts == column.changes)
            alternates = recurs and column.changes > 0.9 * self._steps
            blocks = recurs and column.changes <= (len(column.values) - 1) * len(self._times)
            mixed = alternates or (recurs and column.is_text and column.changes > self._steps / 4)
            name, (first, second, *_) = headings.argument(self._header, column.place), column.values
            cause = f"the column {quote(self._header[column.place])} holds {quote(first)} and {quote(second)}"
            where = f"--where {shlex.quote(f'{name}={first}')} replays one"
            each = f"--reset-on {shlex.quote(name)}"
            if mixed and not self._is_long and None not in self._times.values():
                each += " --sort"
            if (
                (restarts or (alternates and column.is_text))
                if self._is_long
                else (restarts and alternates and remembers)
            ):
                self.line = column.line
                remedy = f"{where}, and {each} each in turn. If they are one series, give --reset-on none."
                raise UnusableError(f"{cause}, so the rows are of several series", remedy)
            if not told and (restarts or ((blocks or mixed) and (remembers or self._is_long))):
                told = f"line {column.line}: {cause}; if these are separate series, {where}, and {each} each in turn"
        return told
