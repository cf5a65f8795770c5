"""YAML as people type it, with the line of everything in it.

Every scalar stays text until the schema says what it is. So `1e-3` can be a number, and a tag can be named `NO`.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from opcua_onnx.config.faults import Report
from opcua_onnx.config.text_files import detect_encoding

MAX_NODES = 2_000_000  # aliases of aliases multiply
_PASTED = re.compile("^```|^[ -]*\xa0|^[^#\n]*:\xa0", re.MULTILINE)  # what comes along from a web page
_UNUSABLE = re.compile("[\0\ud800-\udfff]")  # neither a path nor an OPC UA String can hold these


class Text(str):
    line: int


class Block(dict[str, Any]):
    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


def read_document(path: Path, report: Report) -> Block:
    """The file's top mapping. Raises FaultError if there is none to go on with."""
    document = None
    try:
        data = path.read_bytes()
        text = data.decode(detect_encoding(data))
        root = yaml.compose(text, yaml.BaseLoader)
        document = _Builder(report).build(root) if root else None
        if not isinstance(document, Block):
            report.fault(1, "the file holds no `key: value` lines", "Begin with `models:`, or run `opcua-onnx init`.")
    except OSError as error:
        report.fault(None, f"cannot read the file: {error.strerror}", "Name the configuration with -c.")
    except UnicodeError:
        report.fault(None, "the file is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.")
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        report.fault(line, f"YAML does not allow the character U+{error.character:04X}", "Save the file as plain text.")
    except yaml.MarkedYAMLError as error:
        _report_syntax(error, text, report)
    except RecursionError:
        report.fault(
            None, "the file is nested too deeply, or its aliases multiply", "Remove the self-referring anchor."
        )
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
    report.fault(line, f"not valid YAML: {error.problem}{context}", remedy)


class _Builder:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._budget = MAX_NODES

    def build(self, node: yaml.Node) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._block(node)
        text = Text(_UNUSABLE.sub("?", node.value))
        text.line = node.start_mark.line + 1
        if text != node.value:
            cause = "an escape in double quotes gives a NUL or half a character"
            self._report.fault(text.line, cause, "Type the character itself, and a Windows path in single quotes.")
        return text

    def _block(self, node: yaml.MappingNode) -> Block:
        block, merged = Block(node.start_mark.line + 1), []
        for key_node, value_node in node.value:
            key, line, value = key_node.value, key_node.start_mark.line + 1, self.build(value_node)
            bases = value if isinstance(value, list) else [value]
            if not isinstance(key, str):
                self._report.fault(line, "a key must be plain text", "Check the braces and brackets on this line.")
            elif key == "<<" and all(isinstance(base, Block) for base in bases):
                merged += bases
            elif key in block:
                self._report.fault(line, f"`{key}` is given twice", f"Remove it here or on line {block.lines[key]}.")
            else:
                blank = isinstance(value, Text) and not value_node.style and value in ("", "~")
                block[key], block.lines[key] = None if blank else value, line
        for base in merged:
            for key in [key for key in base if key not in block]:
                block[key], block.lines[key] = base[key], base.lines[key]
        return block
