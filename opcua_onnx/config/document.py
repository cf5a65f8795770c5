"""YAML as people type it, with the place of everything in it.

Every scalar stays text until the schema says what it is. So `1e-3` can be a number, and a tag can be named `NO`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chardet
import yaml

from opcua_onnx.config.faults import FaultKind, Place, Report, UnusableError
from opcua_onnx.config.limits import MAX_DEPTH, MAX_ENTRIES, SPLIT, Budget, TooLargeError, read_limited
from opcua_onnx.config.syntax import HALF_A_CHARACTER, QUOTE_THE_FORMULA, Node, NotYamlError, parse

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DUMPER = getattr(yaml, "CBaseDumper", yaml.BaseDumper)


class Text(str):
    """A scalar, as it was typed."""

    __slots__ = ("place",)
    place: Place


class Block(dict[str, Any]):
    """A mapping, with its own place and that of each key."""

    __slots__ = ("place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key], self.places[key] = value, place


def read_text(path: Path, place: Place | None, report: Report) -> str:
    """The configuration, or a file that it names at this place. Raises OSError and UnusableError."""
    data = read_limited(path)
    encoding = chardet.detect(data, include_encodings=ENCODINGS, compat_names=False, max_bytes=len(data) + 1)[
        "encoding"
    ]
    if encoding == "cp1252":
        cause = f"{path.name} is not Unicode, so it is read as Windows-1252, which garbles other alphabets"
        report.warn(place, cause, "Save it as UTF-8.")
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeError:
        raise UnusableError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.") from None


def read_document(path: Path, report: Report, budget: Budget) -> Block:
    """The file's top mapping. Raises FaultError if there is none to go on with."""
    try:
        root = parse(read_text(path, None, report), budget)
        if isinstance(document := root and _build(root, Place(1), report, 0), Block):
            return document
        remedy = "Begin with `models:`, or run `opcua-onnx init`."
        report.fault(Place(1), "the file holds no `key: value` lines", remedy, FaultKind.SYNTAX)
    except OSError as error:
        cause = f"cannot read the file: {error.strerror}"
        report.fault(None, cause, "Name the configuration with -c.", FaultKind.OTHER)
    except UnusableError as error:
        place = error.place if isinstance(error, NotYamlError) else None
        report.fault(place, error.cause, error.remedy, FaultKind.SYNTAX)
    raise report.error()


def _build(node: Node, within: Place, report: Report, depth: int) -> Any:
    content, line, is_mapping = node
    place = within if line == within.line else within.at(line)
    if isinstance(content, str):
        if "\0" in content:  # neither a path nor an OPC UA String can hold it
            report.fault(place, *HALF_A_CHARACTER)
            content = content.replace("\0", "?")
        text = Text(content)
        text.place = place
        return text
    if depth > MAX_DEPTH:
        raise TooLargeError("the file's aliases are nested too deeply", SPLIT)
    if is_mapping:
        return _block(content, Block(place), report, depth + 1)
    return [_build(item, place, report, depth + 1) for item in content]


def _block(items: list[Node], block: Block, report: Report, depth: int) -> Block:
    merged, is_split = [], False
    for (key, line, _), node in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            remedy = "Check the braces and brackets on this line."
            report.fault(block.place.at(line), "a key must be plain text", remedy)
            continue
        place, blank = block.place.under(key, line), node[2] and node[0] in ("", "~")
        if blank and is_split:  # {above: max(a, b)} is, to YAML, `above: max(a` and a key `b)`
            report.fault(place, "a comma ends the value here, in the middle of its brackets", QUOTE_THE_FORMULA)
            continue
        if key in ("models", "plcs", "forEach"):
            _limit_entries(key, node, line)
        value = None if blank else _build(node, block.place if key == "<<" else place, report, depth)
        is_split = type(value) is Text and "(" in value and node[2] and value.count("(") > value.count(")")
        if key == "<<" and all(isinstance(base, Block) for base in _as_list(value)):
            merged += _as_list(value)
        elif key in block:
            report.fault(place, f"`{key}` is given twice", f"Remove it here or on line {block.places[key].line}.")
        else:
            block[key], block.places[key] = value, place
    for base in merged:
        for key in [key for key in base if key not in block]:
            block.put(key, base[key], base.places[key])
    return block


def _limit_entries(key: str, node: Node, line: int) -> None:
    """Before they are built. Those that `forEach` adds are counted when its lists are read."""
    if isinstance(node[0], list) and len(node[0]) // (2 if node[2] else 1) > MAX_ENTRIES:
        raise NotYamlError(line, f"`{key}` has more than {MAX_ENTRIES:,} entries", SPLIT)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_yaml(document: Block) -> str:
    """Text that reads back as this document."""
    start = yaml.StreamStartEvent(), yaml.DocumentStartEvent()
    events = (*start, *_events(document), yaml.DocumentEndEvent(), yaml.StreamEndEvent())
    return str(yaml.emit(events, Dumper=_DUMPER, allow_unicode=True, width=10_000))


def _events(value: Any) -> Iterator[yaml.Event]:
    if value is None or isinstance(value, str):
        style = "'" if value in ("", "~") else None
        yield yaml.ScalarEvent(None, None, (True, True), "~" if value is None else str(value), style=style)
        return
    is_mapping = isinstance(value, Block)
    items = [each for pair in value.items() for each in pair] if is_mapping else value
    on_one_line = all(isinstance(item, str) for item in items) and sum(len(item) + 2 for item in items) < 80
    yield (yaml.MappingStartEvent if is_mapping else yaml.SequenceStartEvent)(None, None, True, flow_style=on_one_line)
    for item in items:
        yield from _events(item)
    yield yaml.MappingEndEvent() if is_mapping else yaml.SequenceEndEvent()
