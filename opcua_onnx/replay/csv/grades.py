"""The quality columns of exports: words, OPC Classic's numbers, or OPC UA's StatusCodes."""

import re

from opcua_onnx.core.quality import BAD, QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN, UNCERTAIN
from opcua_onnx.replay.csv.headings import key

_HEADING = re.compile(r"(.*?)(?:opc|data)?(quality|qualität|status|validity)(?:code)?")
_WORDS = {
    **dict.fromkeys(("good", "gut"), QUALITY_GOOD),
    **dict.fromkeys(("uncertain", "questionable", "unsicher"), QUALITY_UNCERTAIN),
    **dict.fromkeys(("bad", "schlecht"), QUALITY_BAD),
}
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
    """One column. It counts only if its cells are quality codes: `Quality` may also mean the product's quality."""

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
        elif code == QUALITY_GOOD:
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
        """The cell as a value of the Quality tag."""
        if (word := _word(cell)) is not None:
            return word
        if not cell or cell.lower() == "ok":
            return QUALITY_GOOD
        if (code := _code(cell)) is None:
            return 0
        if self.convention == "validity":
            return QUALITY_GOOD if code == 1 else QUALITY_BAD
        if self.convention == "ua" or code >= UNCERTAIN:
            return QUALITY_BAD if code >= BAD else QUALITY_UNCERTAIN if code >= UNCERTAIN else QUALITY_GOOD
        return (QUALITY_BAD, QUALITY_UNCERTAIN, QUALITY_GOOD, QUALITY_GOOD)[code >> 6 & 3]
