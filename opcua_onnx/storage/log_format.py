"""The data logger's CSV format."""

import csv
import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from opcua_onnx.core.collect.buffers import Columns
from opcua_onnx.core.plan import InputKind, InputPlan
from opcua_onnx.core.tensors.operand import DataType

FIXED_COLUMNS = ["timestamp", "quality"]

_CELLS_AT_ONCE = 512  # numpy formats without letting go of the interpreter lock, which the event loop needs
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What a spreadsheet would take for a formula. Empty text is marked too, since an empty cell is a bad sample.
_NEEDS_MARK = re.compile(r"\s*[=+\-@]|['\t\r]|$")


def iso_time(nanoseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=nanoseconds // 1000)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def mark_text(text: str) -> str:
    return "'" + text if _NEEDS_MARK.match(text) else text


def unmark_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_MARK.match(cell[1:]) else cell


def file_labels(inputs: Sequence[InputPlan]) -> list[str]:
    """What stands for each input in its file's name: legal on Windows, and distinct whatever the letter case."""
    labels: list[str] = []
    for plan in inputs:
        label = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", plan.name)[:60]
        while label.lower() in map(str.lower, labels):
            label += "_"
        labels.append(label)
    return labels


def value_columns(plan: InputPlan) -> list[str]:
    if plan.kind is InputKind.SCALAR or not plan.formed.shape:
        return [point.name for point in plan.datapoints]
    return [f"{point.name}[{row}]" for row in range(plan.rows) for point in plan.datapoints]


def header(plan: InputPlan) -> bytes:
    return _line([*FIXED_COLUMNS, *map(mark_text, value_columns(plan))])


def row(plan: InputPlan, stamp: int, quality: int, columns: Columns) -> bytes:
    pieces, step = [f"{iso_time(stamp)},{quality}".encode()], _CELLS_AT_ONCE // len(columns) + 1
    for start in range(0, plan.rows, step):
        end = min(start + step, plan.rows)
        cells = [
            [""] * (end - start) if values is None else format_values(values[start:end], point.data_type)
            for point, values in zip(plan.datapoints, columns, strict=True)
        ]
        pieces.append(_line(["", *(cell for across in zip(*cells, strict=True) for cell in across)])[:-2])
    return b"".join([*pieces, b"\r\n"])


def format_values(values: Sequence[Any], data_type: DataType) -> list[str]:
    """The shortest texts that read back exactly. None and NaN give empty cells."""
    if data_type is DataType.STRING:
        return ["" if text is None else mark_text(text) for text in values]
    if not data_type.is_float:
        return ["" if number is None else str(int(number)) for number in values]
    numbers = np.array(values, np.float64 if data_type is DataType.DOUBLE else np.float32)
    texts = numbers.astype("U32")
    # A reader goes through a double, and that second rounding misses a few short texts by one bit.
    missed = texts.astype(np.float64).astype(numbers.dtype) != numbers
    texts[missed] = numbers[missed].astype(np.float64).astype("U32")
    texts[np.isnan(numbers)] = ""
    return list(texts.tolist())


def _line(cells: list[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
