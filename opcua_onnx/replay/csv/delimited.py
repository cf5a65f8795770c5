"""A text file as rows of cells, a line at a time, whatever its encoding and however stray its quotes."""

import codecs
import csv
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from opcua_onnx.config.faults import Fault, FaultError, Place
from opcua_onnx.config.text_files import detect_encoding
from opcua_onnx.replay.csv.reading import Progress

Row = tuple[int, list[str]]  # the line that it starts on, and its cells

MAX_LINE = 2**27
_MAX_LINES_IN_A_CELL = 50
_HEAD_LINES, _HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 1200, 500_000, 8
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """A file can be plain ASCII for megabytes before its first degree sign."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as-windows-1252", _as_windows_1252)
csv.field_size_limit(MAX_LINE)


class TextFile:
    """A data file, read as lines of text as often as needed."""

    def __init__(self, path: Path, encoding: str | None, progress: Progress) -> None:
        self.path, self._progress = path, progress
        if path.exists() and not path.is_file():
            raise self.fault(None, "this is not a file", "Name a CSV file. A pipe will not do: it is read twice.")
        with path.open("rb") as file:
            start = file.read(65536)
        self._size = path.stat().st_size
        self.encoding = encoding or detect_encoding(start)
        kind = next((kind for magic, kind in _NOT_TEXT.items() if start.startswith(magic)), "")
        if kind or (start[:200].count(0) > 2 and not self.encoding.startswith(("utf-16", "utf-32"))):
            raise self.fault(None, f"this is {kind or 'a binary file'}, not text", "Save the data as CSV.")
        self.head: list[str] = []
        characters = 0
        for line in itertools.islice(self.lines(), _HEAD_LINES):
            self.head.append(line)
            characters += len(line)
            if characters > _HEAD_CHARACTERS and len(self.head) >= _FEWEST_HEAD_LINES:
                break
        if not any(line.strip() for line in self.head):
            raise self.fault(None, "the file is empty", "Export the data again.")

    def fault(self, line: int | None, cause: str, remedy: str) -> FaultError:
        return FaultError(Fault(str(self.path), None if line is None else Place(line), cause, remedy))

    def lines(self, doing: str = "") -> Iterator[str]:
        errors = "as-windows-1252" if self.encoding.startswith("utf-8") else "replace"
        with self.path.open("rb") as raw, io.TextIOWrapper(raw, self.encoding, errors, newline="") as file:
            number = unreported = 0
            try:
                while line := file.readline(MAX_LINE):
                    number += 1
                    if len(line) == MAX_LINE:
                        raise self.fault(number, "the line has no end", "Save the data as CSV, a row to each line.")
                    unreported += len(line)
                    if doing and unreported > 16384:
                        unreported = 0
                        self._progress(doing, raw.tell() / self._size)
                    yield line
            except UnicodeError:
                raise self.fault(number + 1, f"this is not {self.encoding}", "Give the right --encoding.") from None


def exact_rows(lines: Iterable[str]) -> Iterator[Row]:
    """For the logger's files, whose every space and line break is meant."""
    reader, number = csv.reader(lines), 1
    for cells in reader:
        yield number, cells
        number = reader.line_num + 1


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Cells come without the spaces and stray quotes around them. An unclosed quote swallows no rows."""
    source, number = iter(lines), 1
    ahead: deque[str] = deque()
    while line := ahead.popleft() if ahead else next(source, ""):
        line, used = line.lstrip("\ufeff"), 1  # files that were joined keep their BOMs
        if '"' not in line:
            cells = [cell.strip() for cell in line.split(delimiter)]
        else:
            found = _quoted([line], delimiter)
            if found is None:
                ahead.extend(itertools.islice(source, _MAX_LINES_IN_A_CELL - len(ahead)))
                found = _quoted([line, *ahead], delimiter)
                if found and any(
                    cell.count(delimiter) >= line.count(delimiter) > 0 for cell in found[0] if "\n" in cell
                ):
                    found = None  # the cell would hold a whole row
            if found is None and line.count('"') % 2 == 0:
                found = _quoted([line], delimiter, strict=False)
            cells, used = found or (line.split(delimiter), 1)
            if len(cells) == 1 and cells[0].count(delimiter) > (delimiter == ","):  # a whole row was saved as one cell
                cells = (_quoted(cells, delimiter) or (cells, 1))[0]
            cells = [cell.strip().removeprefix('="').strip('"').strip() for cell in cells]
            for _ in range(used - 1):
                ahead.popleft()
        yield number, cells
        number += used


def _quoted(lines: list[str], delimiter: str, strict: bool = True) -> tuple[list[str], int] | None:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None
