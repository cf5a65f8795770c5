"""Which column, or which tag of a long-form file, belongs to which datapoint."""

import bisect
import difflib
import functools
import re
import sys
import unicodedata
from collections.abc import Collection, Sequence

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.replay.csv.reading import Signal, quote

_UNIT = re.compile(
    r"\s*(\[[^\[\]]*[^\d\[\]][^\[\]]*\]|(, [^\s,]+ )?\([^()]*[^\d()][^()]*\)|\n.*|( /|,) [^\s,]+| ValueY|\.Value)$",
    re.S,
)
_NUMBERED = re.compile(r"#([1-9]\d{0,8})")
_PLAIN_ELEMENT = re.compile(r"(\w{0,200}[^\W_])\[([0-9]{1,9})\]")
_ELEMENT = re.compile(r"(.*?)[\s_.]*(?:\[(\d{1,9})\]|\((\d{1,9})\)|(?<!\d)(\d{1,9}))", re.S)


@functools.lru_cache(4096)
def key(name: str) -> str:
    """A name without its case and spacing. Digits stay apart: T1.1 is not T11."""
    text = unicodedata.normalize("NFKC", name).casefold().lstrip("#'")
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s_.\-\u200b]+", "_", text))


def without_unit(heading: str) -> str:
    return _UNIT.sub("", heading) if len(heading) < 300 else heading


def position(name: str) -> int:
    """The 3 of `#3`, or 0."""
    return int(found[1]) if (found := _NUMBERED.fullmatch(name)) else 0


def argument(headings: Sequence[str], column: int) -> str:
    """How an option names this column beyond doubt."""
    name = headings[column]
    typable = 0 < len(name) <= 60 and name.isprintable() and "=" not in name and not name.startswith("-")
    return name if typable and headings.count(name) == 1 else f"#{column + 1}"


def _element(heading: str) -> tuple[str, int] | None:
    found = _ELEMENT.fullmatch(without_unit(heading)) if len(heading) < 300 else None
    return (found[1], int(found[2] or found[3] or found[4])) if found else None


class Wanted:
    """Tells whether a cell names one of the signals."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self._whole = {key(signal.column) for signal in signals if not position(signal.column)}
        self._arrays = {key(signal.column) for signal in signals if signal.length}
        self._split = self._arrays | {key(signal.column) for signal in signals if signal.window}
        self.named = functools.lru_cache(4096)(self._named)

    def among(self, cells: Sequence[str]) -> dict[str, int]:
        """The names in a row, each with its place."""
        return {name: place for place, cell in enumerate(cells) if cell and (name := self.named(cell))}

    def _named(self, cell: str) -> str | None:
        array, _, rest = cell.partition("[")
        if rest[:-1].isdigit() and key(array) in self._split:
            return key(array)  # at once, since an image has a million of these
        for name in (key(cell), key(without_unit(cell))):
            if name in self._whole:
                return name
        split = self._split if "[" in cell else self._arrays  # as in `_elements`
        element = _element(cell) if split else None
        return key(element[0]) if element and key(element[0]) in split else None


class Index:
    """A header, for looking names up. A log of wide windows has many thousands of columns."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._count = len(headings)
        self._spellings: list[dict[str, list[int]]] = [{}, {}, {}]
        self.elements: dict[str, list[tuple[str, int, int]]] = {}  # the name as written, the number and the column
        self._headings, self._put_off = headings, list[int]()
        for column, heading in enumerate(headings):
            if plain := _PLAIN_ELEMENT.fullmatch(heading):  # an image has a million, and few are ever looked up
                self._put_off.append(column)
            elif heading:
                self._spell(column)
            if element := (sys.intern(plain[1]), int(plain[2])) if plain else _element(heading):
                self.elements.setdefault(key(element[0]), []).append((*element, column))

    def _spell(self, column: int) -> None:
        heading = self._headings[column]
        for spelling, name in zip(self._spellings, (heading, key(heading), key(without_unit(heading))), strict=True):
            bisect.insort(spelling.setdefault(name, []), column)

    def find(self, name: str) -> list[int]:
        """The closest matches: as written, then by number, then whatever the case and spacing, then without a unit."""
        if "]" in key(name):
            for column in self._put_off:
                self._spell(column)
            self._put_off.clear()
        written, respelt, bare = self._spellings
        numbered = [position(name) - 1] if 0 < position(name) <= self._count else []
        return written.get(name) or numbered or respelt.get(key(name)) or bare.get(key(name), [])


def find(name: str, headings: Sequence[str]) -> list[int]:
    return Index(headings).find(name)


def named_by(option: str, name: str, headings: Sequence[str]) -> int:
    found = find(name, headings)
    if len(found) != 1:
        cause = f"{option} names {quote(name)}, and {len(found) or 'no'} columns are called that"
        raise UnusableError(cause, f"{listing(headings, 'columns')} A column's number, such as '#3', works too.")
    return found[0]


def listing(headings: Sequence[str], what: str) -> str:
    names = [quote(heading) for heading in headings if heading]
    return (
        f"The {what} are {', '.join(names[:20])}{', ...' * (len(names) > 20)}." if names else f"No {what} have names."
    )


def bind(signals: Sequence[Signal], headings: Sequence[str], what: str) -> dict[Signal, int | list[int]]:
    """Each signal's column; for an array or a whole window, its columns in order."""
    bound: dict[Signal, int | list[int]] = {}
    owners: dict[int, Signal] = {}
    missing, known = [], Index(headings)
    for signal in signals:
        found = known.find(signal.column)
        if len(found) > 1:
            places = " and ".join(f"#{index + 1} {quote(headings[index])}" for index in found[:5])
            choice = f"#{found[0] + 1}" if what == "column" else headings[found[0]]
            cause = f"{len(found)} {what}s could be {signal.column}: {places}"
            raise UnusableError(cause, f"Choose one, as in {_option(signal, choice)}.")
        if found and (signal.length or 1) == 1:
            bound[signal] = found if signal.length else found[0]
            if not signal.is_truth and signal.column == signal.name:
                other = owners.setdefault(found[0], signal)
                if other.name != signal.name:
                    cause = f"the {what} {quote(headings[found[0]])} could be {other.name} or {signal.name}"
                    raise UnusableError(cause, f"Give each its {what} with --map DATAPOINT={what.upper()}.")
        elif (signal.length or signal.window) and (elements := _elements(signal, known, headings, what)):
            bound[signal] = elements
        elif not signal.optional or signal.column != signal.name:
            missing.append(signal)
    if missing:
        taken = {column for span in bound.values() for column in ([span] if isinstance(span, int) else span)}
        raise _explain_missing(missing, headings, what, taken)
    return bound


def _option(signal: Signal, column: str) -> str:
    pair = f"{signal.name}={column}".replace("'", "'\\''")
    return f"{'--lab' if signal.is_lab else '--truth' if signal.is_truth else '--map'} '{pair}'"


def _elements(signal: Signal, known: Index, headings: Sequence[str], what: str) -> list[int]:
    # T1 and T2 are two sensors far more often than they are a window of T.
    found = [each for each in known.elements.get(key(signal.column), ()) if signal.length or "[" in headings[each[2]]]
    found = sorted([each for each in found if each[0] == signal.column] or found, key=lambda each: each[1])
    if not found:
        return []
    count, numbers = signal.length or signal.window or 0, [number for _, number, _ in found]
    if len(found) < count or numbers[0] > 1 or numbers != list(range(numbers[0], numbers[0] + len(found))):
        cause = f"{signal.name} needs {count} elements in a row, and has {len(found)} {what}s"
        cause += f", numbered {numbers[0]} to {numbers[-1]}"
        raise UnusableError(
            cause, f"Give it the {what}s {signal.column}[0] to {signal.column}[{count - 1}], once each."
        )
    columns = [index for _, _, index in found]
    return columns[:count] if signal.length else columns[-count:]


def _explain_missing(
    missing: list[Signal], headings: Sequence[str], what: str, taken: Collection[int]
) -> UnusableError:
    first, names = missing[0], list(dict.fromkeys(signal.column for signal in missing))
    cause = f"there is no {what} for {', '.join(names[:12])}{', ...' * (len(names) > 12)}"
    if first.length and first.length > 1:
        remedy = f"It is an array, so each row needs {first.column}[0] to {first.column}[{first.length - 1}]."
        return UnusableError(f"there are no {what}s for the elements of {first.column}", remedy)
    free = {key(name): column for column, name in enumerate(headings[:1000]) if column not in taken}
    near = [_near(key(signal.column), free) for signal in missing[:12]]
    examples = []
    for signal, found in zip(missing, near, strict=False):
        # Only a sole candidate is offered: the wrong one would give Good results of another signal.
        sole = len(found) == 1 and near.count(found) == 1
        name = what.upper() if not sole else argument(headings, found[0]) if what == "column" else headings[found[0]]
        examples.append(_option(signal, name))
    return UnusableError(cause, f"Name it, as in {' '.join(examples)}. {listing(headings, what + 's')}")


def _near(name: str, free: dict[str, int]) -> list[int]:
    """Flow2 is not near Flow1, and neither is the time or the quality of Flow1."""
    numbers = re.findall(r"\d+", name)
    others = [
        other
        for other in free
        if not re.search("time|quality|status", other.replace(name, ""))
        and (not numbers or re.findall(r"\d+", other)[-len(numbers) :] == numbers)
    ]
    close = [other for other in others if name in other] or difflib.get_close_matches(name, others, cutoff=0.7)
    return [free[other] for other in close]
