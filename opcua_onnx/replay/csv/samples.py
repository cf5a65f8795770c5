"""From the rows of a table to samples, oldest first: a row each or, in long form, a time each."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opcua_onnx.core.quality import QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.replay.csv.grades import graded_name
from opcua_onnx.replay.csv.headings import key, without_unit
from opcua_onnx.replay.csv.numerals import EMPTY, number_reader
from opcua_onnx.replay.csv.reading import Bad, Form, Moment, Notes, Progress, Sample, Signal, quote
from opcua_onnx.replay.csv.spool import in_order
from opcua_onnx.replay.csv.table import Line, Table
from opcua_onnx.replay.csv.times import SECOND
from opcua_onnx.storage.log_format import unmark_text

ABSENT = Bad("has no row at this time")
_MARKED_BAD = Bad("has a bad quality in the data")

# The line, the time, the cells (None for a tag without a row), the cells' qualities below good, and the row's fault.
_Across = tuple[int, Moment | None, list[Any], dict[int, int], str]


class Samples:
    """The samples of one table, oldest first."""

    def __init__(self, table: Table, form: Form, notes: Notes, progress: Progress) -> None:
        self._table, self._hold, self._notes, self._progress = table, form.hold, notes, progress
        self._readers = [(signal, columns, self._reader(signal)) for signal, columns in table.bound.items()]
        self._sort = form.sort
        self._held: dict[Signal, tuple[int, Any, bool]] = {}
        if form.hold and not (table.times and table.clock.in_seconds):
            raise table.file.fault(None, "--hold needs the time of each row", "Give --time, or --time-unit.")

    def __iter__(self) -> Iterator[Sample]:
        table = self._table
        whole, line = not table.is_long, None
        with table.faults_at(lambda: None):
            for line, moment, cells, qualities, fault in self._long() if table.is_long else self._wide():
                sample = Sample(line, moment, {}, set())
                if table.is_log:
                    sample.logged = (
                        int(cells[1]) if cells[1] in (str(QUALITY_GOOD), str(QUALITY_UNCERTAIN)) else QUALITY_BAD
                    )
                for signal, columns, read in self._readers:
                    if isinstance(columns, int):
                        value, quality = read(cells[columns]), qualities.get(columns, QUALITY_GOOD)
                    else:
                        value = _gather(signal, [read(cells[column]) for column in columns])
                        quality = min(
                            (qualities.get(column, QUALITY_GOOD) for column in columns if qualities),
                            default=QUALITY_GOOD,
                        )
                    if fault or not quality:
                        bad = Bad(f"is in a row that {fault}", whole_row=True) if fault else _MARKED_BAD
                        value = [bad] * len(value) if isinstance(value, list) else bad
                    uncertain = quality == QUALITY_UNCERTAIN
                    if moment and not signal.is_truth and (self._hold or (table.is_long and signal.max_age)):
                        value, uncertain = self._keep(signal, moment, value, uncertain)
                    if uncertain:
                        sample.uncertain.add(signal)
                    if value.__class__ is Bad and not signal.is_truth:
                        self._note_bad(line, signal, value)
                    sample.values[signal] = value
                whole = whole or not any(v is ABSENT and not s.is_truth for s, v in sample.values.items())
                yield sample
        if line is None:
            raise table.file.fault(table.layout.line, "there are no rows of data", "Export the data again.")
        if not whole:
            remedy = "Give --hold with the longest time that a tag's value stays valid, as in --hold 10s."
            raise table.file.fault(line, "the tags have times of their own: at no time do all have a row", remedy)

    def _reader(self, signal: Signal) -> Callable[[Any], Any]:
        table = self._table
        read: Callable[[Any], Any]
        if signal.data_type is DataType.STRING:
            read = lambda cell: (unmark_text(cell) if table.is_log else cell) if cell else EMPTY  # noqa: E731
        else:
            read = number_reader(signal.data_type, table.mark, signal.clamp)
        return (lambda cell: ABSENT if cell is None else read(cell)) if table.is_long else read

    def _keep(self, signal: Signal, moment: Moment, value: Any, uncertain: bool) -> tuple[Any, bool]:
        """A variable keeps its value between writes, until it is too old."""
        if value is not (ABSENT if self._table.is_long else EMPTY):
            self._held[signal] = moment.nanoseconds, value, uncertain
        elif signal in self._held and self._table.clock.in_seconds:
            limit = min(filter(None, (self._hold, signal.max_age)))
            since, value, uncertain = self._held[signal]
            if abs(moment.nanoseconds - since) / SECOND > limit:
                return Bad(f"has had no write for {limit:g} s"), False
        return value, uncertain

    def _note_bad(self, line: int, signal: Signal, bad: Bad) -> None:
        if bad is ABSENT:
            self._notes.add(
                f"line {line}: {signal.name} {bad.why}: a bad sample, unless --hold keeps its last", "absent"
            )
        elif not bad.whole_row:
            self._notes.add(f"line {line}: {signal.name} {bad.why}: a bad sample", f"{bad is EMPTY} {signal.name}")

    def _wide(self) -> Iterator[_Across]:
        table = self._table
        used = [column for _, span, _ in self._readers for column in ([span] if isinstance(span, int) else span)]
        graded = {
            place: [c for c in used if graded_name(grades.heading) in ("", key(without_unit(table.names[c])))]
            for place, grades in table.grades.items()
        }
        lines: Iterator[Any]
        if self._sort:
            lines = in_order(map(self._ranked, table.lines("sorting")), self._progress)
        elif table.newest_first:
            self._notes.add("the newest row comes first, so the rows are replayed from the last to the first")
            lines = in_order(((-line[0], line) for line in table.lines("sorting")), self._progress)
        else:
            lines = table.lines("replaying")
        for line, moment, cells, fault in lines:
            qualities: dict[int, int] = {}
            for place, columns in graded.items():
                if (quality := table.grades[place].read(cells[place])) < QUALITY_GOOD:
                    qualities |= {column: min(quality, qualities.get(column, QUALITY_GOOD)) for column in columns}
            yield line, moment and Moment(*moment), cells, qualities, fault

    def _ranked(self, line: Line) -> tuple[int, Line]:
        if line[1] is None:
            raise self._table.file.fault(line[0], "the row has no readable time", "Correct it, or give --time-format.")
        return line[1].nanoseconds, line

    def _long(self) -> Iterator[_Across]:
        table = self._table
        for _, group in itertools.groupby(in_order(self._entries(), self._progress), lambda entry: entry[1][0]):
            # A tag that is logged faster than the time's resolution has several rows at one time: a collect each.
            collects: list[_Across] = []
            seen: dict[int, tuple[int, int, str]] = {}
            for line, moment, column, cell, quality, repeat in group:
                turn, earlier, value = seen.get(column, (-1, 0, ""))
                if earlier and not repeat:
                    if value == cell:
                        continue  # two exports that overlap
                    cause = f"{quote(table.names[column])} has another value for {moment[1]} on line {earlier}"
                    raise table.file.fault(line, cause, "Export one value per tag and time, in UTC if clocks change.")
                seen[column] = turn + 1, line, cell
                if turn + 1 == len(collects):
                    collects.append((line, Moment(*moment), [None] * len(table.names), {}, ""))
                if len(collects) > 10_000:
                    cause = f"{quote(table.names[column])} has over 10,000 rows at {moment[1]}"
                    raise table.file.fault(line, cause, "Name the column with the time of day too, with --time.")
                collects[turn + 1][2][column] = cell
                if quality < QUALITY_GOOD:
                    collects[turn + 1][3][column] = quality
            yield from collects

    def _entries(self) -> Iterator[tuple[int, Any]]:
        table, layout = self._table, self._table.layout
        assert layout.tag is not None and layout.value is not None
        used = {table.names[c]: c for _, span, _ in self._readers for c in ([span] if isinstance(span, int) else span)}
        keys = Counter(map(key, used))
        respelt = {key(tag): column for tag, column in used.items() if keys[key(tag)] == 1}
        latest: dict[int, tuple[int, str]] = {}
        for line, moment, cells, fault in table.lines("sorting"):
            tag = cells[layout.tag]
            if (column := used.get(tag, respelt.get(key(tag)))) is None:
                continue
            if tag not in used:
                self._notes.add(f"line {line}: {quote(tag)} is read as {quote(table.names[column])}", "spelling")
            time, _ = self._ranked((line, moment, cells, fault))
            quality = min((grades.read(cells[place]) for place, grades in table.grades.items()), default=QUALITY_GOOD)
            repeat, latest[column] = latest.get(column) == (time, tag), (time, tag)
            yield time, (line, moment, column, cells[layout.value], 0 if fault else quality, repeat)


def _gather(signal: Signal, values: list[Any]) -> Any:
    """A window stays a list, in which each row is good or bad by itself. An array is bad as a whole."""
    if not signal.length:
        return values
    kind = signal.data_type.tag_type
    return next((value for value in values if value.__class__ is Bad), None) or np.array(values, kind.dtype)
