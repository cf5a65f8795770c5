"""Numbers as spreadsheets and historians write them, and which of point and comma marks the decimals."""

import math
import re
import struct
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.tensors.casts import CastError, cast, parse
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.replay.csv.reading import Bad, quote

EMPTY = Bad("is empty")

_WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "on", "yes"), "1"),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "off", "no"), "0"),
}
_NO_VALUE = re.compile(
    r"|[-?*#]+|#.*[!?]|#n/?[av]|n/?a|n\.a\.|[-+]?(nan|inf|infinity)|null|none|nil|(bad|err|invalid|no data|i/o).*", re.I
)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,4}})?",
        re.A,
    )
    for mark, group in (".,", ",.")
}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_NAMES = {".": "point", ",": "comma"}


def plain(cell: str, mark: str) -> str | None:
    """The number as Python writes it. None if the cell holds none under this decimal mark."""
    if not _NUMBER[mark].fullmatch(cell):
        # NFKC would make 102 of ten squared.
        if not cell.isascii() and any(unicodedata.category(c) == "No" for c in cell):
            return None
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip().removeprefix("'")
        if cell.lower() in _WORDS:
            return _WORDS[cell.lower()]
        if cell.endswith("-") or (cell.startswith("(") and cell.endswith(")")):
            cell = "-" + (cell[:-1] if cell.endswith("-") else cell[1:-1])
        if not _NUMBER[mark].fullmatch(cell):
            return None
    return cell.replace("," if mark == "." else ".", "").replace(" ", "").replace("'", "").replace(",", ".")


def is_number(cell: str) -> bool:
    return plain(cell, ".") is not None or plain(cell, ",") is not None


def means_no_value(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell))


def number_reader(data_type: DataType, mark: str, clamp: bool) -> Callable[[str], Any]:
    """Gives what a variable of this type would hold, or Bad."""
    kind = data_type.tag_type

    def general(cell: str) -> Any:
        if (text := plain(cell, mark)) is None:
            return Bad(f"is {quote(cell)}, which is not a number") if cell else EMPTY
        try:
            return parse(text, kind)
        except CastError as error:
            if clamp and math.isfinite(float(text)):
                return cast(np.array([float(text)]), kind, clamp=True).item()
            return Bad(str(error))

    if not kind.is_float:
        return general
    quick = row_reader([kind], mark)
    return lambda cell: numbers[0] if (numbers := quick([cell])) else general(cell)


def row_reader(kinds: Sequence[DataType], mark: str) -> Callable[[Sequence[str]], tuple[float, ...] | None]:
    """Reads cells of floats in one step. It gives None unless each is a plain number that fits its type."""
    other = "," if mark == "." else "."
    row = struct.Struct("=" + "".join("f" if kind is DataType.FLOAT else "d" for kind in kinds))

    def read(cells: Sequence[str]) -> tuple[float, ...] | None:
        try:
            text = "\0".join(cells)
            if other in text or "_" in text:
                return None
            numbers = row.unpack(row.pack(*map(float, text.replace(",", ".").split("\0") if other == "." else cells)))
        except (ValueError, OverflowError, TypeError, struct.error):
            return None
        return numbers if math.isfinite(sum(numbers)) else None

    return read


class DecimalSurvey:
    """Looks for cells that only one decimal mark can read."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._proof: dict[str, tuple[int, str]] = {}
        self._hints: set[str] = set()
        self._doubts: dict[str, tuple[int, str]] = {}  # by the mark that they hold
        self.line: int | None = None  # of the cell that an error speaks of

    @property
    def settled(self) -> bool:
        return bool(self._proof)

    def see(self, line: int, cell: str, used: bool = True) -> None:
        """A column that is not `used` may hold addresses or versions, so it counts only when nothing else does."""
        if "." not in cell and "," not in cell:
            return
        marks = [mark for mark in ".," if plain(cell, mark) is not None]
        if len(marks) == 2 and used:
            self._doubts.setdefault("," if "," in cell else ".", (line, cell))
        elif len(marks) == 1 and used:
            self._proof.setdefault(marks[0], (line, cell))
        elif len(marks) == 1 and marks[0] in cell:
            self._hints.add(marks[0])

    def conclude(self) -> tuple[str, str]:
        """The mark, and what to tell the user of it."""
        remedy = "Give --decimal point or --decimal comma."
        if len(self._proof) == 2:
            (first, one), (self.line, other) = sorted(self._proof.values())
            cause = f"{quote(other)} and {quote(one)} on line {first} have different decimal marks"
            raise UnusableError(cause, f"{remedy} Numbers in the other form are then bad samples.")
        known = set(self._proof) or self._hints
        if not self._doubts:
            return min(known) if len(known) == 1 else ".", ""
        if len(known) != 1 and self._delimiter == "," and "," not in self._doubts:
            return ".", ""
        if len(known) != 1:
            self.line, cell = min(self._doubts.values())
            low, high = sorted(float(plain(cell, mark) or 0) for mark in ".,")
            raise UnusableError(f"{quote(cell)} may be {low:g} or {high:g}, and no other number settles it", remedy)
        (mark,) = known
        if grouped := self._doubts.get("," if mark == "." else "."):
            told = f"line {grouped[0]}: {quote(grouped[1])} is read as {plain(grouped[1], mark)}"
            return mark, f"{told}, since other numbers have a decimal {_NAMES[mark]}; --decimal overrides that"
        return mark, ""
