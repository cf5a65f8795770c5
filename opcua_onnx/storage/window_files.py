"""A model's saved windows and state, in <dataDir>/windows/<Model>.

Each window is a ring of rows in a file of its own, so a save writes only the new ones. `head` says which rows count,
and holds the state. Nothing is synced: the head and each row have a checksum, and what a power cut loses becomes part
of the gap.
"""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opcua_onnx.core.collect.buffers import Rows
from opcua_onnx.core.collect.state import SavedState
from opcua_onnx.core.memory import Memory
from opcua_onnx.core.tensors.operand import Array
from opcua_onnx.system.atomic import make_folder

FORMAT = 1
DAMAGED = ".damaged"


class DamagedError(Exception):
    """Its argument is the file."""


class Saved(NamedTuple):
    """A model's memory, and when and for which signals it was taken."""

    memory: Memory
    signals: str
    wall: int
    monotonic: float
    synchronised: bool  # whether the wall clock was


def _record_type(types: list[str]) -> np.dtype[Any]:
    return np.dtype([("check", "<u4"), ("repeated", "?"), *((f"c{n}", kind) for n, kind in enumerate(types))])


def _checks(records: Array, first: int) -> list[int]:
    """Each takes in its row's number, so that a row from the ring's last turn does not pass."""
    data, width = records.tobytes(), records.itemsize
    return [zlib.crc32(data[n * width + 4 : (n + 1) * width], (first + n) & 0xFFFF_FFFF) for n in range(len(records))]


def _write_at(path: Path, parts: list[tuple[int, bytes]], length: int | None = None) -> None:
    with path.open("r+b" if path.exists() else "wb") as file:
        for offset, data in parts:
            file.seek(offset)
            file.write(data)
        if length is not None:
            file.truncate(length)


class WindowFiles:
    """The folder of one model. Text windows are not saved."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._head = folder, folder / "head"

    def write(self, saved: Saved, anew: bool) -> None:
        """`anew`: what the folder holds is of another time."""
        memory = saved.memory
        if anew:
            make_folder(self.folder)
            for path in (self._head, *self.folder.glob("*.rows")):
                path.unlink(missing_ok=True)
        windows = [rows for rows in memory.windows if not any(column.dtype.hasobject for column in rows.columns)]
        tensors = memory.state.tensors if memory.state else {}
        has_state = memory.state and not any(tensor.dtype.hasobject for tensor in tensors.values())
        head = {
            "format": FORMAT,
            **{key: getattr(saved, key) for key in ("signals", "wall", "monotonic", "synchronised")},
            **{key: getattr(memory, key) for key in ("version", "missed", "age", "was_active")},
            "windows": [self._write_rows(number, rows) for number, rows in enumerate(windows)],
            "state": memory.state[1:] if memory.state and has_state else None,
            "tensors": {name: [tensor.dtype.str, tensor.shape] for name, tensor in tensors.items() if has_state},
        }
        data = b"".join([json.dumps(head).encode(), b"\n", *(t.tobytes() for t in tensors.values() if has_state)])
        _write_at(self._head, [(0, b"%08x " % zlib.crc32(data) + data)], 9 + len(data))

    def read(self) -> Saved | None:
        """None if nothing was saved. Raises DamagedError."""
        try:
            content = self._head.read_bytes()
            line, _, data = content[9:].partition(b"\n")
            if int(content[:8], 16) != zlib.crc32(content[9:]) or (head := json.loads(line))["format"] != FORMAT:
                raise DamagedError(self._head)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError):
            raise DamagedError(self._head) from None
        tensors, offset, state = {}, 0, None
        for name, (kind, shape) in head["tensors"].items():
            tensors[name] = np.frombuffer(data, kind, int(np.prod(shape)), offset).reshape(shape).copy()
            offset += tensors[name].nbytes
        if head["state"]:
            gaps, uncertain_for, pending = head["state"]
            state = SavedState(tensors, [tuple(gap) for gap in gaps], uncertain_for, pending)
        windows = [self._read_rows(number, *window) for number, window in enumerate(head["windows"])]
        memory = Memory(head["version"], windows, state, head["missed"], head["age"], head["was_active"])
        return Saved(memory, head["signals"], head["wall"], head["monotonic"], head["synchronised"])

    def _write_rows(self, number: int, rows: Rows) -> list[Any]:
        types = [column.dtype.str for column in rows.columns]
        if count := len(rows.repeated):
            records, first = np.zeros(count, _record_type(types)), rows.newest - count
            records["repeated"] = rows.repeated
            for n, column in enumerate(rows.columns):
                records[f"c{n}"] = column
            records["check"] = _checks(records, first)
            slot = first % rows.size
            before_the_end = rows.size - slot
            parts = [(slot * records.itemsize, records[:before_the_end]), (0, records[before_the_end:])]
            _write_at(self.folder / f"{number}.rows", [(at, part.tobytes()) for at, part in parts if len(part)])
        return [rows.names, types, rows.size, rows.newest, rows.fill, rows.uncertain]

    def _read_rows(
        self, number: int, names: list[str], types: list[str], size: int, newest: int, fill: int, uncertain: Any
    ) -> Rows:
        path, kind = self.folder / f"{number}.rows", _record_type(types)
        try:
            data = path.read_bytes() if fill else b""
        except OSError:
            raise DamagedError(path) from None
        ring = np.frombuffer(data[: size * kind.itemsize].ljust(size * kind.itemsize, b"\0"), kind)
        first, numbers = newest - fill, np.arange(newest - fill, newest)
        records = ring[numbers % size]
        if len(wrong := np.flatnonzero(records["check"] != _checks(records, first))):
            # A kill between the rows and the head leaves newer rows in place of the oldest. Anything else is damage.
            newer = records[: wrong[-1] + 1]
            if (newer["check"] != _checks(newer, first + size)).any():
                raise DamagedError(path)
            records = records[len(newer) :]
        columns = [records[f"c{n}"] for n in range(len(types))]
        return Rows(
            tuple(names), size, newest, len(records), columns, records["repeated"], uncertain and tuple(uncertain)
        )
