"""The quality columns of exports: words, OPC Classic's numbers, or OPC UA's StatusCodes."""

import re

from opcua_onnx.core.quality import BAD, UNCERTAIN
from opcua_onnx.replay.csv.headings import key

_HEADING = re.compile(r"(.*?)(?:opc|data)?(quality|qualität|status|validity)(?:code)?")
_WORDS = {"good": 192, "gut": 192, "uncertain": 64, "questionable": 64, "unsicher": 64, "bad": 0, "schlecht": 0}
_MAX_CODES = 64


def graded_name(heading: str) -> str | None:
    """Whose quality a column may be, by its heading: "" for the whole row's, None for no one's."""
    found = _HEADING.fullmatch(key(heading))
    return found[1].removesuffix("_") if found else None


def _word(cell: str) -> int | None:
    return next((quality for word, quality in _WORDS.items() if cell.lower().startswith(word)), None)


def _code(cell: str) -> int | None:
    cell = re.sub(r"[.,]0+$", "", cell)  # a data frame saves 192.0
    try:
        return int(cell, 16 if cell.lower().startswith("0x") else 10) & 0xFFFF_FFFF
    except ValueError:
        return None


class Grades:
    """One column. It counts only if its cells are quality codes: `Quality` may as well be the product's."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self._seen: set[str] = set()
        self._foreign = False
        self.convention = "validity" if key(heading) == "validity" else ""

    def see(self, cell: str) -> None:
        if self.convention or cell in self._seen or len(self._seen) >= _MAX_CODES:
            return
        self._seen.add(cell)
        code = _code(cell) or 0
        if _word(cell) is not None:
            self.convention = "words"
        elif code == 192:
            self.convention = "classic"
        elif code >= UNCERTAIN:
            self.convention = "ua"
        elif cell and _code(cell) not in (0, 64):
            self._foreign = True

    @property
    def settled(self) -> bool:
        """Not while a 192 may still come: 0 is bad in OPC Classic and good in OPC UA."""
        return bool(self.convention) or self._foreign

    def read(self, cell: str) -> int:
        """192, 64 or 0."""
        if (word := _word(cell)) is not None:
            return word
        if not cell or cell.lower() == "ok":
            return 192
        if (code := _code(cell)) is None:
            return 0
        if self.convention == "validity":
            return 192 * (code == 1)
        if self.convention == "ua" or code >= UNCERTAIN:
            return 0 if code >= BAD else 64 if code >= UNCERTAIN else 192
        return (0, 64, 192, 192)[code >> 6 & 3]
