"""YAML as people type it, with the place of everything in it.

Every scalar stays text until the schema says what it is. So `1e-3` can be a number, and a tag can be named `NO`.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from opcua_onnx.config.faults import FaultKind, Place, Report
from opcua_onnx.config.text_files import detect_encoding

MAX_NODES = 2_000_000  # aliases of aliases multiply
_PASTED = re.compile("^```|^[ -]*\xa0|^[^#\n]*:\xa0", re.MULTILINE)  # what comes along from a web page
_UNUSABLE = re.compile("[\0\ud800-\udfff]")  # neither a path nor an OPC UA String can hold these


class Text(str):
    """A scalar, as it was typed."""

    place: Place


class Block(dict[str, Any]):
    """A mapping, with its own place and that of each key."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}


def read_document(path: Path, report: Report) -> Block:
    """The file's top mapping. Raises FaultError if there is none to go on with."""
    document = None
    try:
        data = path.read_bytes()
        text = data.decode(detect_encoding(data))
        root = yaml.compose(text, yaml.BaseLoader)
        document = _Builder(report).build(root, Place(1)) if root else None
        if not isinstance(document, Block):
            remedy = "Begin with `models:`, or run `opcua-onnx init`."
            report.fault(Place(1), "the file holds no `key: value` lines", remedy, FaultKind.SYNTAX)
    except OSError as error:
        report.fault(
            None, f"cannot read the file: {error.strerror}", "Name the configuration with -c.", FaultKind.OTHER
        )
    except UnicodeError:
        report.fault(
            None, "the file is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.", FaultKind.SYNTAX
        )
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        cause = f"YAML does not allow the character U+{error.character:04X}"
        report.fault(Place(line), cause, "Save the file as plain text.", FaultKind.SYNTAX)
    except yaml.MarkedYAMLError as error:
        _report_syntax(error, text, report)
    except RecursionError:
        cause = "the file is nested too deeply, or its aliases multiply"
        report.fault(None, cause, "Remove the self-referring anchor.", FaultKind.SYNTAX)
    if not isinstance(document, Block):
        report.raise_faults()
    assert isinstance(document, Block)
    return document


def _report_syntax(error: yaml.MarkedYAMLError, text: str, report: Report) -> None:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    content = "".join(text.splitlines()[line - 1 : line])
    remedy = "Check the indentation and brackets. Quote a value that holds `: ` or ` #`, or begins with one of %@*&[{."
    if "\t" in content:
        remedy = "Replace the tab with spaces."
    elif found := _PASTED.search(text):
        what = "```, which belongs to Markdown" if "`" in found[0] else "a no-break space, where YAML needs a plain one"
        remedy = f"Line {len(text[: found.end()].splitlines())} has {what}."
    elif "escape" in (error.context or "") + (error.problem or ""):
        remedy = "Write a Windows path in single quotes, or with forward slashes."
    begun = error.context_mark.line + 1 if error.context_mark else line
    context = f" ({error.context}, from line {begun})" if begun != line else ""
    report.fault(Place(line), f"not valid YAML: {error.problem}{context}", remedy, FaultKind.SYNTAX)


class _Builder:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._budget = MAX_NODES

    def build(self, node: yaml.Node, within: Place) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, within) for item in node.value]
        place = Place(node.start_mark.line + 1, within.section, within.entry)
        if isinstance(node, yaml.MappingNode):
            return self._block(node, Block(place))
        text = Text(_UNUSABLE.sub("?", node.value))
        text.place = place
        if text != node.value:
            cause = "an escape in double quotes gives a NUL or half a character"
            self._report.fault(place, cause, "Type the character itself, and a Windows path in single quotes.")
        return text

    def _block(self, node: yaml.MappingNode, block: Block) -> Block:
        merged = []
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                remedy = "Check the braces and brackets on this line."
                self._report.fault(block.place._replace(line=line), "a key must be plain text", remedy)
                continue
            place = block.place.under(key, line)
            value = self.build(value_node, block.place if key == "<<" else place)
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(base, Block) for base in bases):
                merged += bases
            elif key in block:
                remedy = f"Remove it here or on line {block.places[key].line}."
                self._report.fault(place, f"`{key}` is given twice", remedy)
            else:
                blank = isinstance(value, Text) and not value_node.style and value in ("", "~")
                block[key], block.places[key] = None if blank else value, place
        for base in merged:
            for key in [key for key in base if key not in block]:
                block[key], block.places[key] = base[key], base.places[key]
        return block
