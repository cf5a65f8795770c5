"""The result file. It takes its name only when it is complete, and never that of a file that is being read."""

import contextlib
import json
import os
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opcua_onnx.config.faults import Fault, FaultError
from opcua_onnx.core.plan import OutputPlan
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.replay.player import Outcome
from opcua_onnx.storage.log_format import format_values, mark_text

HEALTH = ["health.novelty", "health.unfamiliar", "health.suspect"]

_FIXED = ("timestamp", "quality", "error")
_FLOAT = struct.Struct("f")


def refuse_overwriting(option: str, path: Path, kept: Iterable[Path]) -> None:
    for other in kept:
        if path.resolve() == other.resolve() or (path.is_file() and other.exists() and path.samefile(other)):
            raise FaultError(Fault(str(path), None, f"{option} would overwrite {other}", "Name another file."))


@contextlib.contextmanager
def completing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which replaces `path` only if all goes well."""
    if path.is_dir():
        raise FaultError(Fault(str(path), None, "this is a folder", "Name a file in it."))
    # /dev/stdout must not be replaced, even where it leads to a file.
    device = path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")))
    target = path if device else path.resolve()
    folder = Path(tempfile.gettempdir()) if device else target.parent
    partial = folder / f"{target.name[:100]}.{os.urandom(4).hex()}.part"
    try:
        partial.touch(exist_ok=False)
        yield partial
        if device:
            with partial.open("rb") as source, path.open("ab") as sink:
                shutil.copyfileobj(source, sink)
        else:
            partial.replace(target)
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.filename not in (None, str(partial), str(path)):
            raise
        remedy = "Check that its folder exists and has room, and that no program has the file open."
        raise FaultError(Fault(str(path), None, f"cannot write it: {error.strerror}", remedy)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def headings(outputs: Sequence[OutputPlan], prefix: str = "") -> list[str]:
    names = [f"Outputs.{output.name}" if output.name in _FIXED else output.name for output in outputs]
    return [mark_text(prefix + name) for name in ("quality", "error", *names)]


def cells(outputs: Sequence[OutputPlan], outcome: Outcome) -> list[str]:
    code, reason = outcome.status
    return [str(code.quality), reason and mark_text(reason), *map(_cell, outputs, outcome.values)]


def health_cells(outcome: Outcome) -> list[str]:
    novelty, unfamiliar, suspect = outcome.health
    return ["", "", ""] if novelty is None else [f"{novelty:.6g}", str(int(unfamiliar)), suspect and mark_text(suspect)]


def _cell(output: OutputPlan, value: Any) -> str:
    if value is None:
        return ""
    if output.is_array and output.data_type is DataType.STRING:
        return json.dumps(value.tolist(), ensure_ascii=False)
    if output.is_array:
        return "[" + ", ".join(format_values(value, output.data_type)) + "]"
    if output.data_type is DataType.FLOAT:  # the common case, without the cost of an array
        text = str(np.float32(value))
        return text if _FLOAT.unpack(_FLOAT.pack(float(text)))[0] == value else repr(value)
    return format_values([value], output.data_type)[0]
