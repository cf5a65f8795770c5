"""The rows of data in one file, with their times. A first pass settles how its numbers and dates are written."""

import contextlib
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.replay.csv import headings, zones
from opcua_onnx.replay.csv.delimited import TextFile, exact_rows, split_rows
from opcua_onnx.replay.csv.grades import Grades, graded_name
from opcua_onnx.replay.csv.layout import find_layout, find_times, is_unit_row, unread_time
from opcua_onnx.replay.csv.numerals import DecimalSurvey, is_number, means_no_value
from opcua_onnx.replay.csv.reading import Form, Moment, Notes, Progress, Signal, quote
from opcua_onnx.replay.csv.series import SeriesSurvey
from opcua_onnx.replay.csv.times import TimeReader
from opcua_onnx.storage.log_format import FIXED_COLUMNS

Line = tuple[int, Moment | None, list[str], str]  # its number, its time, its cells, and why none of them can be used

_SURVEYED_ROWS, _SURVEYED_COLUMNS = 300, 1000  # at least; more while something is in doubt
_MAX_LISTED_TAGS, _MAX_TAGS = 200, 100_000
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|gesamt|average|avg|mean|mittelwert|min(imum)?|max(imum)?|count|std ?dev)\W*", re.I
)


class Table:
    """One data file, with its columns matched to the signals and its number and date formats known."""

    def __init__(self, path: Path, signals: Sequence[Signal], form: Form, notes: Notes, progress: Progress) -> None:
        self.file = TextFile(path, form.encoding, progress)
        self._signals, self._form, self._notes = signals, form, notes
        with self.faults_at(lambda: None):
            self.layout = layout = find_layout(self.file.head, signals, form)
            self._where: dict[int, set[str]] = {}
            for name, value in form.where:
                self._where.setdefault(headings.named_by("--where", name, layout.header), set()).add(value)
            resets = [name for name in form.reset_on if name != "none"]
            self.reset_on = [headings.named_by("--reset-on", name, layout.header) for name in resets]
        if self.file.doubt:
            notes.add(self.file.doubt)
        if layout.headless:
            notes.add(f"no line names the columns, so line {layout.line + 1} is the first row of data")
        self.is_log, self.is_long = layout.is_log, layout.tag is not None
        self.mark = form.decimal or "."
        self.names: list[str] = [] if self.is_long else layout.header  # of the columns or, in long form, the tags
        self.bound: dict[Signal, int | list[int]] = {}
        self.grades: dict[int, Grades] = {}
        self.usual_step = 0  # nanoseconds
        self.newest_first = False
        self._start = 0
        self._units: list[list[str]] = []
        self._wanted = headings.Wanted(signals)
        self._places = self._wanted.among(layout.header)
        # Some programs leave out the empty cells at the end of a row, so a width that is common is no fault.
        widths = Counter(len(cells) for _, cells in layout.below)
        common = [width for width, count in widths.items() if count > 1 + widths.total() // 20] or [
            max(widths, default=0)
        ]
        self._least_width = min(*common, max((c + 1 for c, name in enumerate(layout.header) if name), default=0))

    @contextlib.contextmanager
    def faults_at(self, line: Callable[[], int | None]) -> Iterator[None]:
        try:
            yield
        except UnusableError as error:
            raise self.file.fault(line(), error.cause, error.remedy) from None

    def survey(self) -> None:
        layout = self.layout
        with self.faults_at(lambda: layout.line):
            if not layout.below:
                raise UnusableError("there are no rows under the header", "Export the data again.")
            if layout.value is None:
                fixed = len(FIXED_COLUMNS) * self.is_log  # a datapoint may be named `quality` too
                self.bound = headings.bind(self._signals, [""] * fixed + self.names[fixed:], "column")
            spans = {s: [c] if isinstance(c, int) else c for s, c in self.bound.items()}
            self._used = {c for s, span in spans.items() if not s.is_truth for c in span}
            self._numeric = {c for s, span in spans.items() if s.data_type is not DataType.STRING for c in span}
            if layout.tag is not None and layout.value is not None:
                self._used, self._numeric = {layout.tag, layout.value}, {layout.value}
            self.times = find_times(layout, self._used, self._form)
            if self.is_long and not self.times:
                raise UnusableError("each row is one tag, but no column says when", "Name the column with --time.")
        heading = layout.header[self.times.columns[0]] if self.times else ""
        self.clock = TimeReader(self._form, heading, bool(self.times and self.times.numeric))
        self._find_start()
        if not self.is_log:
            taken = {column for span in spans.values() for column in span}
            graded = {column: graded_name(name) for column, name in enumerate(layout.header) if column not in taken}
            named = taken if any(graded.values()) else ()  # an image has a million
            owners = {"", *(headings.key(headings.without_unit(self.names[column])) for column in named)}
            self.grades |= {column: Grades(layout.header[column]) for column in graded if graded[column] in owners}
        if self._where and not next(self._rows(""), None):
            found = {c: dict.fromkeys("".join(cells[c : c + 1]) for _, cells in layout.below) for c in self._where}
            listed = (headings.listing(list(found[c]), f"first values of {quote(layout.header[c])}") for c in found)
            raise self.file.fault(None, "no row meets --where", " ".join(listed))
        self._read_ahead()
        if self.is_long:
            with self.faults_at(lambda: layout.line):
                self.bound = headings.bind(self._signals, self.names, "tag")
        steps = self._first_steps()
        self.usual_step = statistics.median_low(map(abs, steps)) if steps else 0
        self.newest_first = sum(step < 0 for step in steps) > 0.9 * len(steps) and not self.is_log
        self.clock.rewind(-self.usual_step if self.newest_first else self.usual_step)
        times = self.times
        read = {*self._used, *self._numeric, *self.grades, *self.reset_on, *(times.columns if times else ())}
        read |= {times.milliseconds} if times and times.milliseconds else set()
        free = [column for column in range(len(layout.header)) if column not in read]
        self._check_times(free)
        self.series = SeriesSurvey(
            layout, [] if self.is_log or self._form.reset_on == ("none",) else free, self.newest_first
        )

    def _check_times(self, free: list[int]) -> None:
        """Neither a column that looks like a time nor an option for times is passed over in silence."""
        form, layout, times = self._form, self.layout, self.times
        options = {
            "--time-format": form.time_format,
            "--time-unit": form.time_unit,
            "--date-order": form.date_order,
            "--timezone": form.timezone,
        }
        self._time_options = [option for option, value in options.items() if value]
        if form.time_columns:
            return
        if not times and self._time_options:
            cause = f"{self._time_options[0]} is given, but no column is known to hold the times"
            remedy = f"Name it with --time. {headings.listing(layout.header, 'columns')}"
            raise self.file.fault(layout.line, cause, remedy)
        partial = not times or (len(times.columns) == 1 and layout.kind(times.columns[0]) in ("date", "clock"))
        if partial and (unread := unread_time(layout, free)):
            told = f"{quote(unread[1])} under {quote(layout.header[unread[0]])} looks like a time, but is not read"
            self._notes.add(f"{told}; name the time's columns with --time, and its form with --time-format")

    def lines(self, doing: str) -> Iterator[Line]:
        times, width, header = self.times, len(self.layout.header), self.layout.header
        clock, series, tag_column = self.clock, self.series, self.layout.tag
        zone: tuple[str, int, str] | None = None  # of the first time, with its line and its cell
        doubtful: list[Line] = []  # a lone word is a footer at the end, and a bad sample before it
        for number, cells, given in self._rows(doing):
            tag = "" if tag_column is None else self._wanted.named(cells[tag_column]) and cells[tag_column]
            try:
                moment = clock.read(times.cell(cells), tag) if times else None
            except UnusableError as error:
                raise self.file.fault(number, error.cause, error.remedy) from None
            if moment is None and self._is_remark(cells):
                if len(places := self._wanted.among(cells)) >= max(len(self._places), 1) and places != self._places:
                    cause = f"a second header has the columns in another order than that on line {self.layout.line}"
                    raise self.file.fault(number, cause, "Split the file here, and replay each part.")
                if not times and given >= width and sum(map(bool, cells)) == 1 and len(doubtful) < _SURVEYED_ROWS:
                    doubtful.append((number, None, cells, ""))
                else:
                    self._leave_out(number, cells)
                continue
            if doubtful:
                yield from doubtful
                doubtful.clear()
            if times and moment and not (zone and zone[0] == clock.zone):
                if given < self._least_width:
                    moment = None if zone else moment  # the zone is cut off
                elif zone:
                    cause = f"{quote(times.cell(cells))} and {quote(zone[2])} on line {zone[1]} are not known to be"
                    raise self.file.fault(number, f"{cause} in one time zone", zones.advice(zone[0], clock.zone))
                else:
                    zone = clock.zone, number, times.cell(cells)
            fault = ""
            if times and moment is None:
                fault = "has no readable time"
            elif len(cells) > width and any(cells[width:]):
                fault = "has more cells than the header"
            elif given < self._least_width and not (times and times.grouped):
                fault = "has fewer cells than the others"  # it is cut off, or its cells have moved
            if fault:
                self._notes.add(f"line {number} {fault}, so its values are bad samples", fault)
            for twin in times.twins if times else ():
                assert times
                if cells[twin] != cells[first := times.columns[0]]:
                    cause = f"the signals have separate time columns at different times or rates: #{first + 1}"
                    cause += f" {quote(header[first])} is at {quote(cells[first])}, #{twin + 1} at {quote(cells[twin])}"
                    remedy = (
                        "Export them on one time base, or in long form. If one column times all, name it with --time."
                    )
                    raise self.file.fault(number, cause, remedy)
            if series.columns and tag is not None and not fault:
                owner = (tag, *(cells[column] for column in self.reset_on)) if self.reset_on else tag
                series.see(number, owner, moment[0] if moment else None, cells)
            yield number, moment, cells, fault
        for number, _, cells, _ in doubtful:
            self._leave_out(number, cells)
        for option in self._time_options:
            if option not in clock.applied:
                self._notes.add(f"{option} has no effect on times of this form")

    def _leave_out(self, number: int, cells: list[str]) -> None:
        text = quote(self.layout.delimiter.join(filter(None, cells)))
        self._notes.add(f"line {number}: {text} is not a row of data, and is left out", "remark")

    def _rows(self, doing: str) -> Iterator[tuple[int, list[str], int]]:
        """Each row is filled up to the header's width, and comes with the width that it had."""
        layout, lines = self.layout, self.file.lines(doing)
        width, heading = len(layout.header), False
        for number, cells in exact_rows(lines) if layout.exact else split_rows(lines, layout.delimiter):
            if number < self._start or not any(cells):
                continue
            # Each page may repeat the header, with its unit rows.
            heading = not layout.exact and (cells == layout.header or (heading and cells in self._units))
            if heading:
                continue
            if (given := len(cells)) < width:
                cells += [""] * (width - given)
            # A second header passes, since it may have moved the columns.
            if self._where and not all(
                cells[c] in them or cells[c] == layout.header[c] for c, them in self._where.items()
            ):
                continue
            if layout.legend and layout.tag is not None:
                cells[layout.tag] = layout.legend.get(cells[layout.tag], cells[layout.tag])
            yield number, cells, given

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a row without a time is a footer, a total or a comment."""
        filled = [(column, cell) for column, cell in enumerate(cells) if cell]
        labels = [cell for column, cell in filled if column in self._numeric or column not in self._used]
        worded = self._numeric and not any(is_number(cells[column]) for column in self._numeric)
        if worded and self._places and self._wanted.among(cells).keys() >= self._places.keys():
            return True
        if self.times:
            stamp = self.times.cell(cells)
            if not any(cells[column] for column in self._numeric or self._used):
                return True
            return any(map(_SUMMARY.fullmatch, labels)) or not (
                re.match(r"\d", stamp) or any(is_number(cells[column]) for column in self._numeric)
            )
        if not labels or filled[0][1] != labels[0] or is_number(labels[0]) or means_no_value(labels[0]):
            return False
        lone = len(filled) == 1 and len(cells) > 1 and self.layout.kind(filled[0][0]) == "number"
        summary = _SUMMARY.fullmatch(labels[0]) and self.layout.kind(filled[0][0]) != "text"
        return bool(lone or summary or labels[0].startswith(("# ", "//", "```")))

    def _find_start(self) -> None:
        layout, times = self.layout, self.times
        width = len(layout.header)
        rows = [(number, cells + [""] * (width - len(cells))) for number, cells in layout.below]
        if times and not any(self.clock.is_time(times.cell(cells)) for _, cells in rows):
            number, cells = rows[min(len(rows) - 1, 5)]
            cause = f"{quote(times.cell(cells))} under {quote(layout.header[times.columns[0]])} is not a known time"
            remedy = (
                "Give its form, as in --time-format '%d.%m.%Y %H:%M', or another column with --time, or --time none."
            )
            raise self.file.fault(number, cause, remedy)
        longer = [(number, cells) for number, cells in rows if any(cells[width:])]
        if 2 * len(longer) > len(rows):
            number, cells = longer[0]
            cause = f"the row has {len(cells)} cells, and the header on line {layout.line} has {width}"
            remedy = "Give each column a name. Decimal commas need semicolons or tabs between the cells, or quotes."
            raise self.file.fault(number, cause, remedy)
        self._start = layout.line + 1
        for number, cells in () if layout.exact else rows:
            if times and self.clock.is_time(times.cell(cells)):
                break
            # With no time, one word where a time or a number belongs is enough.
            places = [cells[column] for column in (*times.columns, *self._numeric)] if times else []
            worded = any(not (cell[:1].isdigit() or is_number(cell) or means_no_value(cell)) for cell in places)
            if not worded and not is_unit_row(layout, cells, self._used):
                break
            self._start = number + 1
            self._units.append(cells)
        if self._units:
            first, last = rows[0][0], self._start - 1
            lines = f"line {first} is" if first == last else f"lines {first} to {last} are"
            self._notes.add(f"{lines} taken as part of the header")

    def _read_ahead(self) -> None:
        layout, times, clock = self.layout, self.times, self.clock
        decimals = DecimalSurvey(layout.delimiter)
        known = bool(self._form.decimal) or layout.exact
        numeric = {*self._numeric, *(times.columns if times and times.numeric else ())}
        texts = headings.Wanted([signal for signal in self._signals if signal.data_type is DataType.STRING])
        tags: dict[str, None] = {}
        with self.faults_at(lambda: clock.line):
            for count, (number, cells, _) in enumerate(self._rows("reading ahead")):
                early, used = count < _SURVEYED_ROWS, True
                settled = (known or decimals.settled) and clock.settled and all(g.settled for g in self.grades.values())
                if settled and (layout.exact or not early) and layout.tag is None and count:
                    break
                if layout.tag is not None:
                    tag = cells[layout.tag]
                    used = self._wanted.named(tag) is not None
                    if len(tags) < (_MAX_TAGS if used else _MAX_LISTED_TAGS):
                        tags[tag] = None
                    used = used and not texts.named(tag)
                if times and (early or not clock.settled):
                    clock.see(number, times.cell(cells))
                if not known and (early or not decimals.settled):
                    for column, cell in enumerate(cells):
                        decimals.see(number, cell, used and column in numeric)
                        if column > _SURVEYED_COLUMNS and decimals.settled:
                            break
                for column, grades in self.grades.items():
                    grades.see(cells[column])
        self.names = self.names or list(tags)
        with self.faults_at(lambda: decimals.line):
            self.mark, told = (self.mark, "") if known else decimals.conclude()
        clock.mark = self.mark
        with self.faults_at(lambda: clock.line):
            for text in filter(None, (told, clock.conclude(), clock.conclude_periods())):
                self._notes.add(text)
        for column, grades in list(self.grades.items()):
            if not grades.convention:
                self._notes.add(
                    f"the column {quote(grades.heading)} is ignored: its cells are not clearly OPC qualities"
                )
                del self.grades[column]

    def _first_steps(self) -> list[int]:
        """From one time to the next that differs."""
        moments = []
        for _, cells, _ in itertools.islice(self._rows(""), _SURVEYED_ROWS if not self.layout.exact else 2):
            with contextlib.suppress(UnusableError):  # the replay will come to it, and name the line
                if self.times and (moment := self.clock.read(self.times.cell(cells))):
                    moments.append(moment.nanoseconds)
        return [after - before for before, after in itertools.pairwise(moments) if after != before]
