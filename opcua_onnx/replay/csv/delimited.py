"""A text file as rows of cells, a line at a time, whatever its encoding and however stray its quotes."""

import csv
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet

from opcua_onnx.config.document import ENCODINGS
from opcua_onnx.config.faults import Fault, FaultError, Place, UnusableError
from opcua_onnx.replay.csv.reading import Progress

Row = tuple[int, list[str]]  # the line that it starts on, and its cells

DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
# An image of 640 x 640 x 3 has 1,228,800 cells, and with all the digits of a double 31 million characters.
MAX_LINE, MAX_CELLS = 40_000_000, 2_000_000
_MAX_LINES_IN_A_CELL = 50
_HEAD_LINES, _HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 1200, 500_000, 8
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
}

csv.field_size_limit(MAX_LINE)


class TextFile:
    """A data file, read as lines of text as often as needed."""

    def __init__(self, path: Path, encoding: str | None, progress: Progress) -> None:
        self.path, self._progress = path, progress
        self.doubt = ""  # what to tell the user of an encoding that is only assumed
        if path.exists() and not path.is_file():
            raise self.fault(None, "this is not a file", "Name a CSV file. A pipe will not do: it is read twice.")
        with path.open("rb") as file:
            start = file.read(65536)
        self._size = path.stat().st_size
        found = encoding or chardet.detect(start, include_encodings=ENCODINGS, compat_names=False)["encoding"]
        self.encoding = found if found and found != "ascii" else "utf-8"
        if found == "cp1252" and not encoding:
            self.doubt = "the file is not Unicode, so it is read as Windows-1252; if its names or texts look wrong, "
            self.doubt += "give --encoding, as in cp1250, cp1251, shift_jis, gbk, cp949 or utf-8"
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
        if self.doubt and not (cause + remedy).isascii():
            remedy += f" T{self.doubt[1:]}."
        elif "\ufffd" in cause + remedy:
            remedy += f" Some bytes are not {self.encoding}: give the right --encoding."
        return FaultError(Fault(str(self.path), Place(line) if line else None, cause, remedy))

    def lines(self, doing: str = "") -> Iterator[str]:
        with self.path.open("rb") as raw, io.TextIOWrapper(raw, self.encoding, "replace", newline="") as file:
            number = unreported = 0
            try:
                while line := file.readline(MAX_LINE + 1):
                    number += 1
                    if len(line) > MAX_CELLS and (
                        len(line) > MAX_LINE or max(map(line.count, DELIMITERS)) >= MAX_CELLS
                    ):
                        cause = f"the line has over {MAX_LINE:,} characters or {MAX_CELLS:,} cells"
                        raise self.fault(number, cause, "Save the data as CSV, a row to each line.")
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
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise UnusableError(f"a quote on line {number} is never closed", "Remove that line.") from None


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Cells come without the spaces and stray quotes around them. An unclosed quote swallows no rows."""
    source, number = iter(lines), 1
    ahead: deque[str] = deque()
    while line := ahead.popleft() if ahead else next(source, ""):
        used = 1
        if not line.isascii():  # files that were joined or saved again keep their BOMs
            line = line.lstrip("\ufeff").removeprefix("ï»¿")
        if delimiter == " ":
            line = " ".join(line.split())
        if '"' not in line:
            cells = list(map(str.strip, line.split(delimiter)))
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
