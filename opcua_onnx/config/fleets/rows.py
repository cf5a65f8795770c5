"""The rows of a `forEach`: from a CSV file as a spreadsheet saves it, or from a list of mappings."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any, NamedTuple

from opcua_onnx.config.document import Block, read_text
from opcua_onnx.config.faults import Place, Report, UnusableError
from opcua_onnx.config.limits import MAX_ENTRIES, SPLIT, Budget, TooLargeError

_MAX_LINE = 100_000
_TITLE_ROWS = 20
_WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_AS_LIST = "Give a CSV file's path, or a list such as [{id: 1}, {id: 2}]."


class Row(NamedTuple):
    """The cells that an entry uses, by column. With a `flaw`, which is a cause and a remedy, it makes no entry."""

    number: int  # from 1, as a spreadsheet shows it
    cells: dict[str, str]
    flaw: tuple[str, str] | None = None


class Table(NamedTuple):
    """The rows of one `forEach`, and the names of all its columns."""

    name: str
    columns: list[str]
    rows: list[Row]


def read_table(given: Any, used: Set[str], place: Place, report: Report, budget: Budget) -> Table:
    """`given` is the value of `forEach`, and `used` has the entry's `$names`. Raises UnusableError."""
    if isinstance(given, list) and all(isinstance(row, Block) for row in given):
        columns = list(dict.fromkeys(key for row in given for key in row))
        rows = (_from_mapping(number, row, used) for number, row in enumerate(given, 1))
        table = Table("`forEach`", columns, _limited(rows, len(used), budget))
    elif not isinstance(given, str) or not given:
        raise UnusableError("`forEach` is neither a file nor a list of mappings", _AS_LIST)
    elif given.lower().endswith(_WORKBOOK):
        raise UnusableError(f"{given} is a workbook", "Save its sheet as CSV UTF-8, and name that file.")
    else:
        try:
            text = read_text(Path(report.file).parent / given, place, report)
        except OSError as error:
            remedy = "Give its path from the configuration's folder."
            raise UnusableError(f"cannot read {given}: {error.strerror}", remedy) from None
        budget.spend(text.count("\n") or text.count("\r"), len(text))  # or many entries could name one large file
        table = _from_csv(str(given), text, used, budget)
    if not table.rows:
        raise UnusableError(f"{table.name} has no rows", "Add a row, or remove this entry.")
    return table


def _limited(rows: Iterator[Row], width: int, budget: Budget) -> list[Row]:
    found = []
    for row in rows:
        budget.spend(width, 0)
        found.append(row)
        if len(found) > MAX_ENTRIES:
            raise TooLargeError(f"`forEach` has more than {MAX_ENTRIES:,} rows", SPLIT)
    return found


def _from_mapping(number: int, row: Block, used: Set[str]) -> Row:
    cells = {key: str(value or "") for key, value in row.items() if key in used and isinstance(value, str | None)}
    if missing := min(used - cells.keys(), default=None):
        return Row(number, cells, (f"this row has no single value for `{missing}`", f"Give it `{missing}: ...`."))
    return Row(number, cells)


def _records(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    def lines() -> Iterator[str]:
        stream = io.StringIO(text, newline="")
        while line := stream.readline(_MAX_LINE):
            if len(line) == _MAX_LINE:
                raise UnusableError(f"the list has a line longer than {_MAX_LINE:,} characters", "Check the file.")
            yield line

    return csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(text: str, used: Set[str]) -> tuple[str, int]:
    """The delimiter and the row that give the most of the columns that are used. Titles may stand above it."""
    scores = {}
    for delimiter in ",;\t|":
        records = itertools.islice(_records(text[: _MAX_LINE - 1], delimiter, strict=False), _TITLE_ROWS)
        for number, record in enumerate(records, 1):
            names = {cell.strip().lower() for cell in record} - {""}
            scores[delimiter, number] = sum(name.lower() in names for name in used), len(names)
    return max(scores, key=scores.__getitem__, default=(",", 1))


def _from_csv(name: str, text: str, used: Set[str], budget: Budget) -> Table:
    if "\0" in text:
        raise UnusableError(f"{name} is not text: it holds NUL characters", "Save it again, as CSV UTF-8.")
    text = text.rstrip("\x1a")  # DOS programs end a file with it
    delimiter, header_number = _find_header(text, used)
    columns: list[str] = []

    def rows() -> Iterator[Row]:
        number, header, positions = 0, [], {}
        try:
            for number, record in enumerate(_records(text, delimiter, strict=True), 1):
                if number < header_number or not "".join(record).strip():
                    continue
                record = [cell.strip() for cell in record]
                if number == header_number:
                    header = record
                    columns.extend(_as_used(header, used))
                    positions = _positions(name, columns, used)
                elif record != header:  # two lists that were joined repeat the header
                    yield _from_record(number, record, positions, len(columns), delimiter)
        except csv.Error as error:
            remedy = 'Put a cell that holds quotes in quotes, with its own doubled: """DB1"".""Run""".'
            raise UnusableError(f"row {number + 1} of {name} cannot be read: {error}", remedy) from None

    found = _limited(rows(), len(used), budget)
    if delimiter != ",":
        for column in used:
            _read_decimal_commas(name, column, found, is_sure=delimiter == ";")
    return Table(name, [column for column in columns if column], found)


def _as_used(header: list[str], used: Set[str]) -> list[str]:
    """`$id` finds the column `ID`, unless there is an `id` too."""
    spellings = {name.lower(): name for name in sorted(used - set(header))}
    return [column if column in used else spellings.get(column.lower(), column) for column in header]


def _positions(name: str, columns: list[str], used: Set[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, column in enumerate(columns):
        if column in used and positions.setdefault(column, position) != position:
            raise UnusableError(f"{name} has two columns named `{column}`", "Rename one of them.")
    return positions


def _from_record(number: int, record: list[str], positions: dict[str, int], width: int, delimiter: str) -> Row:
    cells = {column: record[position] for column, position in positions.items() if position < len(record)}
    if len(cells) < len(positions) or any(record[width:]):
        remedy = f"Give it one for each column, and put a cell that holds {delimiter!r} in double quotes."
        return Row(number, cells, (f"this row has {len(record)} cells, and the header has {width}", remedy))
    return Row(number, cells)


def _read_decimal_commas(name: str, column: str, rows: list[Row], is_sure: bool) -> None:
    """A spreadsheet separates cells by semicolons where its decimal mark is the comma. With tabs it may be either."""
    commas = [row for row in rows if _DECIMAL_COMMA.fullmatch(row.cells.get(column, ""))]
    if not commas:
        return
    is_sure = is_sure or not all(_THOUSANDS.fullmatch(row.cells[column]) for row in commas)
    for row in rows:
        if _THOUSANDS.fullmatch(cell := row.cells.get(column, "")) and ("." in cell or not is_sure):
            cause = f"`{cell}` in row {row.number} of {name} may have decimals or a thousands separator"
            raise UnusableError(cause, f"Write the column `{column}` with one decimal mark, and no separators.")
    for row in commas:
        row.cells[column] = row.cells[column].replace(",", ".")
