"""Finds the table in a file from its first lines: the separator, the header, the time columns, the first row."""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.quality import QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN
from opcua_onnx.replay.csv import headings
from opcua_onnx.replay.csv.delimited import DELIMITERS, Row, exact_rows, split_rows
from opcua_onnx.replay.csv.headings import Wanted, key, without_unit
from opcua_onnx.replay.csv.numerals import is_number, means_no_value
from opcua_onnx.replay.csv.reading import Form, Signal, quote
from opcua_onnx.replay.csv.times import fits_format, shape
from opcua_onnx.storage.log_format import FIXED_COLUMNS, unmark_text

_PREAMBLE_LINES = 300
_SAMPLED_ROWS = 200
_TAG = re.compile(
    r"(tag|var|variable|signal|item|point|datapoint|channel|sensor|node|metric|field)(name|id|index|path)?|name"
)
_VALUE = re.compile(r"(var|tag|real|mess|process)?(value|val|wert|valeur|valor)|reading")
_TIME = re.compile(
    r"(utc|local|source|unix|epoch|elapsed)?(time(stamp|string)?|tstamp|date(time)?|epoch|ts|zeit(stempel)?|datum|uhrzeit)"
    r"(utc|s|sec|ms|us|ns)?"
)
_TIME_WORD = re.compile(r"time|date|zeit|datum|stamp|^$", re.I)
_LIKE_TIME = re.compile(r"\d:\d\d|\d([-/.])\d\d?\1\d{2,4}(?![\d.])|\d ?h ?\d\d")
_LOGGED = re.compile(r"[-\d]{10}T[:.\d]+Z,\d")
_MILLISECONDS = re.compile(r"millitm|msec|ms|millis|milliseconds?")


@dataclass(slots=True)
class Layout:
    """Where the table is in a file, and how it is laid out."""

    delimiter: str
    line: int  # of the header; without one, that before the first row
    header: list[str]
    below: list[Row]  # the first rows under the header that are not blank
    exact: bool = False  # as the logger wrote it
    tag: int | None = None  # in long form
    value: int | None = None
    headless: bool = False
    legend: dict[str, str] = field(default_factory=dict)  # the names of tags that the rows give by number
    kinds: dict[int, str] = field(default_factory=dict)

    @property
    def is_log(self) -> bool:
        """Also after a spreadsheet has saved it again."""
        qualities = {cells[1] for _, cells in self.below if len(cells) > 1}
        return (
            self.header[:2] == FIXED_COLUMNS
            and self.tag is None
            and qualities <= {str(QUALITY_BAD), str(QUALITY_UNCERTAIN), str(QUALITY_GOOD)}
        )

    def kind(self, column: int) -> str:
        """What most of a column's cells are: number, date, clock, both, text or nothing."""
        if column not in self.kinds:
            # From the far end, away from the unit rows.
            cells = [cells[column] for _, cells in self.below if column < len(cells) and cells[column]]
            found = Counter(_kind(cell) for cell in cells[-_SAMPLED_ROWS // 4 :] if not means_no_value(cell))
            if found["both"]:  # a spreadsheet leaves out the time at midnight
                found["both"] += found.pop("date", 0)
            found["text"] //= 3  # a short file can have more unit rows than rows
            self.kinds[column] = found.most_common(1)[0][0] if found.total() else "text" if cells else ""
        return self.kinds[column]


def _kind(cell: str) -> str:
    return "number" if is_number(cell) else shape(cell) or "text"


def find_layout(head: list[str], signals: Sequence[Signal], form: Form) -> Layout:
    wanted = Wanted([signal for signal in signals if not signal.is_truth])
    long_asked = form.tag_column or form.value_column
    if not long_asked and head[0].startswith(",".join(FIXED_COLUMNS) + ",") and _LOGGED.match("".join(head[1:2])):
        (_, header), *below = exact_rows(head)
        log = Layout(",", 1, [unmark_text(cell) for cell in header], below[:-1] or below, exact=True)
        if log.is_log and not _long_columns([cell for cell in header if not wanted.named(cell)], form):
            return log
    required = [signal.column for signal in signals if not signal.is_truth and not signal.optional]
    positions = [headings.position(column) for column in required]
    needed = len({key(column) for column in required if not headings.position(column)})
    tables = {mark: [row for row in split_rows(head, mark) if any(row[1])] for mark in DELIMITERS}
    if any(mark in line for line in head[-3:] for mark in "\t;|"):
        del tables[" "]
    best: tuple[tuple[int, ...], str, int] | None = None
    for mark, rows in tables.items():
        widths = Counter(len(cells) for _, cells in rows[-_SAMPLED_ROWS:])
        usual = widths.most_common(1)[0][0] if widths else 0
        for index, (_, cells) in enumerate(rows[:_PREAMBLE_LINES]):
            names = wanted.among(cells)
            if mark == " " and not (len(cells) == usual > 1 and "," not in "".join(cells)):
                continue
            if mark == " " and len(names) < 2 and is_number(" ".join(rows[-1][1])):  # one column, of 1 000 and more
                continue
            wordy = all(cell.lower() in ("", "no") or wanted.named(cell) or _kind(cell) == "text" for cell in cells)
            wordy = wordy and bool(names or any(map(str.isalpha, "".join(cells))))
            if not wordy and (len(names) < 2 or any(map(shape, cells))):
                continue
            long = wordy and _long_columns(cells, form) is not None
            whole = len(names) >= max(needed, 1) and not long_asked
            filled = sum(map(bool, cells))
            fits = len(cells) >= usual > 1 and 2 * filled > usual
            rank = (whole, long, len(names), fits, filled > 1, filled, -index)
            if best is None or rank > best[0]:
                best = rank, mark, index
    if positions and all(positions) and (best is None or sum(map(bool, tables[best[1]][best[2]][1])) == 1):
        return _without_header(tables, max(positions))
    example = f"--map '{signals[0].name}=#2'"
    headless = UnusableError("no line names the columns", f"Add a header, or number each column, as in {example}.")
    if best is None:
        raise headless
    (complete, *_), mark, index = best
    if complete:
        index = _last_header(tables[mark], index, wanted)
    line, header = tables[mark][index]
    if len(header) == 1 and not complete and any(mark in header[0] for mark in "\t;,|"):
        raise headless
    if len(header) == 1 and not complete and sum(bool(wanted.named(word)) for word in header[0].split()) > 1:
        cause = "the cells are separated by spaces, but the header and the rows differ in their number"
        raise UnusableError(cause, "Name the date and the time apart, or save the data with commas or tabs.")
    layout = Layout(mark, line, header, tables[mark][index + 1 :])
    if len(header) == 1 and all(len(cells) == 1 for _, cells in tables[","][index:]):
        layout.delimiter = ","  # one column, and no decimal comma in sight
    if layout.is_log:
        layout.header = [unmark_text(cell) for cell in header]
    if not complete:
        _find_long_form(layout, wanted, form)
    if layout.tag is not None and key(header[layout.tag]).endswith("index"):  # FactoryTalk lists its tags above
        above = [cells for _, cells in tables[mark][:index] if len(cells) > 1]
        layout.legend = {cells[1]: cells[0] for cells in above if wanted.named(cells[0]) and cells[1].isdigit()}
    return layout


def _without_header(tables: dict[str, list[Row]], least_width: int) -> Layout:
    """The separator is the one that leaves the fewest words in the cells."""

    def fit(mark: str) -> tuple[bool, float, int]:
        cells = tables[mark][len(tables[mark]) // 2][1] if tables[mark] else [""]
        return len(cells) >= least_width, sum(_kind(cell) != "text" for cell in cells[:200]) / len(cells), len(cells)

    mark = max(tables, key=fit)
    rows = list(itertools.dropwhile(lambda row: all(_kind(cell) == "text" for cell in row[1]), tables[mark]))
    header = [f"#{column + 1}" for column in range(fit(mark)[2])]
    return Layout(mark, rows[0][0] - 1 if rows else 0, header, rows, headless=True)


def _last_header(rows: list[Row], index: int, wanted: Wanted) -> int:
    """A title may list the same names as the header does, and in another order."""
    names = wanted.among(rows[index][1])
    for later, (_, cells) in enumerate(rows[index + 1 : _PREAMBLE_LINES], index + 1):
        if (found := wanted.among(cells)).keys() >= names.keys():
            index, names = later, found
        elif any(map(is_number, (cells[column] for column in names.values() if column < len(cells)))):
            break
    return index


def _long_columns(header: list[str], form: Form) -> tuple[int, int] | None:
    def column(given: str | None, usual: re.Pattern[str]) -> list[int]:
        named = [index for index, cell in enumerate(header[:200]) if usual.fullmatch(key(without_unit(cell)))]
        return headings.find(given, header) if given else named

    tags, values = column(form.tag_column, _TAG), column(form.value_column, _VALUE)
    return (tags[0], values[0]) if tags and values else None


def _find_long_form(layout: Layout, wanted: Wanted, form: Form) -> None:
    header = layout.header
    naming = Counter(
        i for _, cells in layout.below for i, cell in enumerate(cells[: len(header)]) if wanted.named(cell)
    )
    naming = Counter({column: count for column, count in naming.items() if layout.kind(column) == "text"})
    usual = _long_columns(header, form)
    if form.tag_column:
        layout.tag = headings.named_by("--tag-column", form.tag_column, header)
    elif naming and not any(wanted.named(cell) for cell in header if not _VALUE.fullmatch(key(cell))):
        layout.tag = naming.most_common(1)[0][0]
    elif usual:
        layout.tag = usual[0]
    elif form.value_column:
        raise UnusableError("no column holds the tags' names", "Name it with --tag-column.")
    else:
        return
    if form.value_column:
        layout.value = headings.named_by("--value-column", form.value_column, header)
        return
    values = [i for i, cell in enumerate(header) if _VALUE.fullmatch(key(without_unit(cell)))]
    values = values or [i for i, cell in enumerate(header) if layout.kind(i) == "number" and not _names_time(cell)]
    if len(values) != 1:
        cause = f"each row is one tag, named under {quote(header[layout.tag])}, but its value's column is not clear"
        raise UnusableError(cause, f"Name it with --value-column. {headings.listing(header, 'columns')}")
    layout.value = values[0]


def _names_time(heading: str) -> bool:
    return bool(_TIME.fullmatch(key(without_unit(heading))))


@dataclass(frozen=True, slots=True)
class TimeColumns:
    """The columns that hold a row's time."""

    columns: tuple[int, ...]  # one, or a date and a time of day
    numeric: bool = False
    milliseconds: int | None = None
    twins: tuple[int, ...] = ()  # the times of other signals, which must be the same
    grouped: bool = False  # whether other signals have times of their own, and so may end earlier

    def cell(self, cells: list[str]) -> str:
        text = cells[self.columns[0]]
        if len(self.columns) > 1:
            # A spreadsheet may give the date a midnight, and the time of day a date.
            text = re.sub(r"[ T]0?0:00(:00(\.0+)?)?$", "", text) + " " + cells[self.columns[1]]
            text = text if cells[self.columns[0]] and cells[self.columns[1]] else ""
        if self.milliseconds is not None and cells[self.milliseconds].isdigit():
            text = re.sub(r"(:\d\d:\d\d)(?![.,\d])", rf"\1.{cells[self.milliseconds]:0>3}", text)
        return text


def find_times(layout: Layout, used: set[int], form: Form) -> TimeColumns | None:
    header = layout.header
    if form.time_columns == ("none",):
        return None
    if form.time_columns:
        columns = tuple(headings.named_by("--time", name, header) for name in form.time_columns)
        return TimeColumns(columns, len(columns) == 1 and layout.kind(columns[0]) == "number" and not form.time_format)
    if layout.is_log:
        return TimeColumns((0,), layout.kind(0) == "number")
    free = [column for column in range(len(header)) if column not in used]
    named = [column for column in free if _names_time(header[column]) and layout.kind(column)]
    if form.time_format:
        likely = sorted(free[:200], key=lambda column: column not in named)
        pairs = [*itertools.permutations(named[:3], 2), *itertools.pairwise(free[:200])]
        rows = [cells for _, cells in layout.below[-5:] if len(cells) >= len(header)]
        fitting = [
            times
            for times in map(TimeColumns, [*zip(likely), *pairs])
            if any(fits_format(times.cell(cells), form.time_format) for cells in rows)
        ]
        if len(fitting) == 1:
            return fitting[0]
    if form.time_unit and len(numbers := [column for column in named if layout.kind(column) == "number"]) == 1:
        return TimeColumns((numbers[0],), numeric=True)
    both, dates, clocks = (
        sorted((column for column in free if layout.kind(column) == kind), key=lambda column: column not in named)
        for kind in ("both", "date", "clock")
    )
    # TwinCAT Scope and WinCC trends give each signal, or each group of one rate, a time column of its own.
    repeated = [column for column in free if header[column] == header[0] != "" and layout.kind(column)]
    for several in (sorted(c for c in both if _TIME_WORD.search(header[c])), repeated, named):
        if len(several) < 2 or len({layout.kind(column) for column in several}) > 1:
            continue
        own = sorted({several[before - 1] for column in used if (before := bisect.bisect(several, column))})
        if own and (len(own) > 1 or several[-1] - several[0] >= len(several)):
            return TimeColumns((own[0],), layout.kind(own[0]) == "number", twins=tuple(own[1:]), grouped=True)
    milliseconds = next((column for column in free if _MILLISECONDS.fullmatch(key(header[column]))), None)
    for apart in (TimeColumns(pair, milliseconds=milliseconds) for pair in itertools.permutations(named[:3], 2)):
        if any(shape(apart.cell(cells)) == "both" for _, cells in layout.below[-20:] if len(cells) >= len(header)):
            return apart  # neither need look like a time by itself: 20240213 and 10.00.00
    if dates and clocks and (not both or both[0] not in named):
        return TimeColumns((dates[0], clocks[0]), milliseconds=milliseconds)
    if found := both or dates or clocks:
        return TimeColumns((found[0],), milliseconds=milliseconds)
    if form.time_format and named:
        return TimeColumns(tuple(named[:2]))
    return TimeColumns((named[0],), layout.kind(named[0]) == "number") if named else None


def unread_time(layout: Layout, free: list[int]) -> tuple[int, str] | None:
    """A column that looks like a time, by its name or its cells, and one of those."""
    cells = layout.below[len(layout.below) // 2][1]
    for column in free[:200]:
        if cell := "".join(cells[column : column + 1]):
            worded = re.search(r"(?<![a-z])(time|date|zeit|datum|year|jahr)|stamp", layout.header[column], re.I)
            if (worded and any(map(str.isdigit, cell))) or _LIKE_TIME.search(cell):
                return column, cell
    return None


def is_unit_row(layout: Layout, cells: list[str], used: set[int]) -> bool:
    """For a row without a time, between the header and the first row of data."""
    numeric = [cell for column, cell in enumerate(cells[:200]) if layout.kind(column) == "number"]
    words = sum(not means_no_value(cell) and not is_number(cell) for cell in numeric)
    labelled = 0 not in used and layout.kind(0) == "number" and not means_no_value(cells[0]) and not is_number(cells[0])
    dimensionless = set(numeric) == {"-"}
    return labelled or dimensionless or words > sum(map(is_number, numeric))
