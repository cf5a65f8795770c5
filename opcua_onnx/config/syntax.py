"""YAML text as a tree, within the limits, and advice where it is not valid.

The tree is built from libyaml's events: its own composer recurses in C, and counts nothing.
"""

import itertools
import re
from typing import Any

import yaml

from opcua_onnx.config.faults import Place, UnusableError
from opcua_onnx.config.limits import (
    MAX_ANCHORS,
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_TYPED_VALUES,
    MAX_VALUES,
    USE_FOR_EACH,
    Budget,
    TooLargeError,
)

# The content, its line, and a flag. For text, that says it has no quotes. For a list, that it holds the keys and
# values of a mapping in turn. An alias is its anchor's own tuple.
Node = tuple[Any, int, bool]

HALF_A_CHARACTER = (
    "an escape in double quotes gives a NUL or half a character",
    "Type the character itself, and a Windows path in single quotes.",
)
QUOTE_THE_FORMULA = "Inside { } or [ ], put a formula in quotes, as in {above: 'max(x[0], 5)'}."
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML's wheels have it, but a build from source may not
_PASTED = re.compile("^```|^[ -]*\xa0|^[^#\n]*:\xa0", re.MULTILINE)  # what comes along from a web page
_QUOTED = re.compile(r"""(?<![^\s\[{,])('[^']*'|"[^"]*")""")
_TOO_DEEP = "the file is nested too deeply", "Check the indentation and brackets."


class NotYamlError(UnusableError):
    """The text cannot be read as YAML, or is past a limit."""

    def __init__(self, line: int, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.place = Place(line)


def parse(text: str, budget: Budget) -> Node | None:
    """None if there is nothing but comments. Raises NotYamlError."""
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        cause = f"YAML does not allow the character U+{ord(found[0]):04X}"
        raise NotYamlError(text.count("\n", 0, found.start()) + 1, cause, "Save the file as plain text.")
    try:
        return _tree(_LOADER(text), budget)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None


def _tree(parser: Any, budget: Budget) -> Node | None:
    items: list[Node] = []
    around: list[tuple[list[Node], str | None, int, int]] = []  # of each open collection
    anchors: dict[str, tuple[Node, int, int] | None] = {}  # with its values and characters; None while it is open
    line = values = characters = 0
    for event in itertools.islice(iter(parser.get_event, None), MAX_TYPED_VALUES):
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            text = event.value
            values += 1
            characters += len(text)
            items.append((text, line, not event.style))
            if event.anchor:
                anchors[_new_anchor(event.anchor, anchors, line)] = items[-1], 1, len(text)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(around) >= MAX_DEPTH:
                raise NotYamlError(line, *_TOO_DEEP)
            if event.anchor:
                anchors[_new_anchor(event.anchor, anchors, line)] = None
            around.append((items, event.anchor, values, characters))
            values += 2  # its start and its end
            items.append(([], line, kind is yaml.MappingStartEvent))
            items = items[-1][0]
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            items, anchor, values_before, characters_before = around.pop()
            if anchor:
                anchors[anchor] = items[-1], values - values_before, characters - characters_before
        elif kind is yaml.AliasEvent:
            node, its_values, its_characters = _anchored(event.anchor, anchors, line)
            values += its_values
            characters += its_characters
            items.append(node)
        elif kind is yaml.DocumentStartEvent and items:
            raise NotYamlError(line, "not valid YAML: another document begins here", "Remove this `---`.")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            break
    try:
        budget.spend(values, characters)
    except TooLargeError as error:
        raise NotYamlError(line, error.cause, error.remedy) from None
    if parser.get_event():
        raise NotYamlError(line, f"the file has more than {MAX_TYPED_VALUES:,} keys and values", USE_FOR_EACH)
    return items[0] if items else None


def _new_anchor(name: str, anchors: dict[str, Any], line: int) -> str:
    if name in anchors:
        raise NotYamlError(line, f"not valid YAML: the anchor &{name} is given twice", "Rename one of them.")
    if len(anchors) >= MAX_ANCHORS:
        raise NotYamlError(line, f"the file has more than {MAX_ANCHORS:,} anchors", "Remove those that no alias uses.")
    return name


def _anchored(name: str, anchors: dict[str, tuple[Node, int, int] | None], line: int) -> tuple[Node, int, int]:
    if name not in anchors:
        remedy = f"Write &{name} before its first use, or quote a value that begins with *."
        raise NotYamlError(line, f"not valid YAML: there is no anchor for *{name}", remedy)
    if (found := anchors[name]) is None:
        cause = f"the file is nested too deeply: *{name} is inside its own anchor"
        raise NotYamlError(line, cause, "Remove the self-referring anchor.")
    return found


def _explain(error: yaml.MarkedYAMLError, text: str) -> NotYamlError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    said = f"{error.context} {error.problem}"
    if "Unicode character escape" in said:
        return NotYamlError(line, *HALF_A_CHARACTER)
    if "nesting depth" in said:
        return NotYamlError(line, *_TOO_DEEP)
    content = "".join(text.splitlines()[line - 1 : line])
    unquoted = _QUOTED.sub("''", content[:10_000])
    remedy = "Check the indentation and brackets. Quote a value that holds `: ` or ` #`, or begins with one of %@*&[{."
    in_flow = "flow" in said or re.search(r"[:-] +[\[{]", unquoted)
    if in_flow and (found := re.search(r"\$\{\w+\}", unquoted)):
        remedy = f"Inside {{ }} or [ ], put a value with {found[0]} in quotes, as in {{name: '{found[0]}'}}."
    elif in_flow and re.search(r"[\w)\]]\[|\(\[|\] *[-+*/%<>]|[-+*/%<>] *\[", unquoted):
        remedy = QUOTE_THE_FORMULA
    elif re.search(r": +(\[.*\]|'') *(\[|[-+*/%<>=!]|if )", unquoted):
        remedy = "Put a formula that begins with a bracket or a quote in single quotes as a whole."
    elif "\t" in content:
        remedy = "Replace the tab with spaces."
    elif found := _PASTED.search(text):
        what = "```, which belongs to Markdown" if "`" in found[0] else "a no-break space, where YAML needs a plain one"
        remedy = f"Line {len(text[: found.end()].splitlines())} has {what}."
    elif "escape" in said or "hexdecimal" in said:  # as libyaml spells it
        remedy = "Write a Windows path in single quotes, or with forward slashes."
    begun = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context}, from line {begun})" if begun != line else ""
    return NotYamlError(line, f"not valid YAML: {error.problem}{context}", remedy)
