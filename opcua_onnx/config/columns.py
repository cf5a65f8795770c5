"""Where one character of a value is in the configuration. It is looked up for a fault, so reading costs nothing."""

import contextlib
import re
from pathlib import Path

from opcua_onnx.config.document import Text, read_text
from opcua_onnx.config.faults import Place, Report, UnusableError

# Without quotes, in single ones, and in double ones.
_ESCAPES: tuple[dict[str, str], ...] = ({}, {"'": "''"}, {'"': '\\"', "\\": "\\\\"})
_OPENING = r""":\s+(?:&\S+\s+)?(?:['"]|[|>][^\n]*)?\s*"""
_MAX_SEARCHED = 100_000


def place_in(text: Text, offset: int, file: Path) -> Place:
    """With its line and column, however the value is quoted or folded. Only the line if `forEach` has filled it in."""
    characters = "".join(text[: offset + 200].split())
    before = min(len("".join(text[:offset].split())), len(characters))
    with contextlib.suppress(OSError, UnusableError):
        lines = read_text(file, None, Report(file)).split("\n")
        first = max(text.place.line - 2, 0)  # its key may stand on the line above
        source = "\n".join(lines[first:])[:_MAX_SEARCHED]
        for escapes in _ESCAPES:
            pieces = [re.escape(escapes.get(character, character)) + r"\s*" for character in characters]
            for found in re.finditer(f"{_OPENING}(){''.join(pieces[:before])}(){''.join(pieces[before:])}", source):
                if first + source.count("\n", 0, found.start(1)) + 1 >= text.place.line:
                    *above, start = source[: found.start(2)].split("\n")
                    return text.place._replace(line=first + len(above) + 1, column=len(start) + 1)
    return text.place
