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
from opcua_onnx.replay.csv.numerals import EMPTY, number_reader, row_reader
from opcua_onnx.replay.csv.reading import Bad, Form, Moment, Notes, Progress, Sample, Signal, quote
from opcua_onnx.replay.csv.spool import in_order
from opcua_onnx.replay.csv.table import Line, Table
from opcua_onnx.replay.csv.zones import SECOND
from opcua_onnx.storage.log_format import unmark_text

ABSENT = Bad("has no row at this time")
_MARKED_BAD = Bad("has a bad quality in the data")
_UNDECODED = "has bytes that are not {}; --encoding names another encoding"
_MAX_SERIES = 100_000

# The series, the line, the time, the cells (None for a tag without a row), their qualities below good, the row's fault.
_Across = tuple[int, int, Moment | None, list[Any], dict[int, int], str]


class Samples:
    """The samples of one table, oldest first."""

    def __init__(self, table: Table, form: Form, notes: Notes, progress: Progress, remembers: bool) -> None:
        """`remembers`: whether the model has a window or a state, which one series could pass on to the next."""
        self._remembers = remembers
        self._table, self._hold, self._notes, self._progress = table, form.hold, notes, progress
        self._readers = [(signal, columns, self._reader(signal)) for signal, columns in table.bound.items()]
        self._sort = form.sort
        self._held: dict[Signal, tuple[int, Any, bool]] = {}
        if form.hold and not (table.times and table.clock.in_seconds):
            raise table.file.fault(None, "--hold needs the time of each row", "Give --time, or --time-unit.")

    def __iter__(self) -> Iterator[Sample]:
        table = self._table
        whole, line, current = not table.is_long, None, None
        signals, places = list(table.bound), [span for span in table.bound.values() if isinstance(span, int)]
        kinds = [signal.data_type.tag_type for signal in signals]
        holds = self._hold or (table.is_long and any(signal.max_age for signal in signals))
        plain = len(places) == len(signals) and all(kind.is_float for kind in kinds) and not holds
        read_row = row_reader(kinds, table.mark)
        with table.faults_at(lambda: table.series.line):
            for series, line, moment, cells, qualities, fault in self._long() if table.is_long else self._wide():
                sample = Sample(line, moment, {}, set())
                if series != current:
                    sample.resets, current = current is not None, series
                    self._held.clear()
                if table.is_log:
                    sample.logged = (
                        int(cells[1]) if cells[1] in (str(QUALITY_GOOD), str(QUALITY_UNCERTAIN)) else QUALITY_BAD
                    )
                if plain and not (fault or qualities) and (numbers := read_row([cells[place] for place in places])):
                    sample.values, whole = dict(zip(signals, numbers, strict=False)), True
                    yield sample
                    continue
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
            read = self._text
        else:
            read = number_reader(signal.data_type, table.mark, signal.clamp)
        return (lambda cell: ABSENT if cell is None else read(cell)) if table.is_long else read

    def _text(self, cell: str) -> str | Bad:
        if self._table.is_log or not cell:
            return unmark_text(cell) if cell else EMPTY
        return Bad(_UNDECODED.format(self._table.file.encoding)) if "\ufffd" in cell else cell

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
            ranked = ((series, self._time(*line[:2]), (series, line)) for series, line in self._lines("sorting"))
            lines = in_order(ranked, self._progress)
        elif table.newest_first:
            self._notes.add("the newest row comes first, so the rows are replayed from the last to the first")
            lines = in_order(((0, -each[1][0], each) for each in self._lines("sorting")), self._progress)
        else:
            lines = self._lines("replaying")
        for series, (line, moment, cells, fault) in lines:
            qualities: dict[int, int] = {}
            for place, columns in graded.items():
                if (quality := table.grades[place].read(cells[place])) < QUALITY_GOOD:
                    qualities |= {column: min(quality, qualities.get(column, QUALITY_GOOD)) for column in columns}
            yield series, line, Moment(*moment) if moment.__class__ is list else moment, cells, qualities, fault

    def _lines(self, doing: str) -> Iterator[tuple[int, Line]]:
        """Each with the number of its series under --reset-on. An empty cell continues the series above it."""
        table, series = self._table, 0
        names, numbers = ("",) * len(table.reset_on), dict[tuple[str, ...], int]()
        for line in table.lines(doing):
            if table.reset_on:
                names = tuple(line[2][column] or name for column, name in zip(table.reset_on, names, strict=True))
                if (series := numbers.setdefault(names, len(numbers))) == _MAX_SERIES:
                    cause = f"--reset-on finds over {_MAX_SERIES:,} series"
                    raise table.file.fault(line[0], cause, "Name the column of the unit or the batch.")
            yield series, line
        if told := table.series.conclude(self._remembers):
            self._notes.add(told)

    def _time(self, line: int, moment: Moment | None) -> int:
        if moment is None:
            raise self._table.file.fault(line, "the row has no readable time", "Correct it, or give --time-format.")
        return moment.nanoseconds

    def _long(self) -> Iterator[_Across]:
        table = self._table
        entries = in_order(self._entries(), self._progress)
        for (series, _), group in itertools.groupby(entries, lambda entry: (entry[0], entry[2][0])):
            # A tag that is logged faster than the time's resolution has several rows at one time: a collect each.
            collects: list[_Across] = []
            seen: dict[int, tuple[int, int, str]] = {}
            for _, line, moment, column, cell, quality, repeat in group:
                turn, earlier, value = seen.get(column, (-1, 0, ""))
                if earlier and not repeat:
                    if value == cell:
                        continue  # two exports that overlap
                    cause = f"{quote(table.names[column])} has another value for {moment[1]} on line {earlier}"
                    remedy = "Give --timezone if the clocks went back, or --where if the rows are of several series."
                    raise table.file.fault(line, cause, remedy)
                seen[column] = turn + 1, line, cell
                if turn + 1 == len(collects):
                    collects.append((series, line, Moment(*moment), [None] * len(table.names), {}, ""))
                if len(collects) > 10_000:
                    cause = f"{quote(table.names[column])} has over 10,000 rows at {moment[1]}"
                    raise table.file.fault(line, cause, "Name the column with the time of day too, with --time.")
                collects[turn + 1][3][column] = cell
                if quality < QUALITY_GOOD:
                    collects[turn + 1][4][column] = quality
            yield from collects

    def _entries(self) -> Iterator[tuple[int, int, Any]]:
        table, layout = self._table, self._table.layout
        assert layout.tag is not None and layout.value is not None
        used = {table.names[c]: c for _, span, _ in self._readers for c in ([span] if isinstance(span, int) else span)}
        keys = Counter(map(key, used))
        chosen = {signal.column for signal in table.bound if signal.column != signal.name}  # among several spellings
        keys.update(key(tag) for tag in table.names if tag not in used and key(tag) in map(key, chosen))
        respelt = {key(tag): column for tag, column in used.items() if keys[key(tag)] == 1}
        latest: dict[int, tuple[int, int, str]] = {}
        for series, (line, moment, cells, fault) in self._lines("sorting"):
            tag = cells[layout.tag]
            if (column := used.get(tag, respelt.get(key(tag)))) is None:
                continue
            if tag not in used:
                self._notes.add(f"line {line}: {quote(tag)} is read as {quote(table.names[column])}", "spelling")
            time = self._time(line, moment)
            quality = min((grades.read(cells[place]) for place, grades in table.grades.items()), default=QUALITY_GOOD)
            repeat, latest[column] = latest.get(column) == (series, time, tag), (series, time, tag)
            yield series, time, (series, line, moment, column, cells[layout.value], 0 if fault else quality, repeat)


def _gather(signal: Signal, values: list[Any]) -> Any:
    """A window stays a list, in which each row is good or bad by itself. An array is bad as a whole."""
    if not signal.length:
        return values
    kind = signal.data_type.tag_type
    return next((value for value in values if value.__class__ is Bad), None) or np.array(values, kind.dtype)
