"""The writing side of the history file: it writes batches, keeps to the limits, and outlives any fault of the file."""

import contextlib
import math
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from opcua_onnx.core.history import HistoryError
from opcua_onnx.storage.history import retention
from opcua_onnx.storage.history.database import MINUTE, SECOND, is_damage, open_to_write, settle
from opcua_onnx.storage.history.spans import Batch, Spans
from opcua_onnx.storage.log_format import iso_time

MAX_DAMAGED_FILES = 3
MAX_RECENT = 50_000  # samples; every read goes through all of them
SPARE_DISK = 64_000_000  # bytes left to others, and to the store itself: even dropping needs room
MIN_SIZE = 1_000_000

_FAULTS = (sqlite3.Error, OSError, HistoryError)


class Store:
    """One thread calls all of this. No method raises for a fault of the file or the disk: see `warning`."""

    def __init__(self, path: Path, keep: float, max_bytes: int) -> None:
        self.path, self._max_bytes = path, max_bytes
        self._expire_every = min(max(int(keep * SECOND) // 100, SECOND), 10 * MINUTE)
        self._spans = Spans(int(keep * SECOND))
        self._database: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._chore: Iterator[None] | None = None
        self._now = self._recent = self._settled = self._expired = 0
        self._write_fault = self._chore_fault = ""
        self._held_at = math.inf  # its size when the disk became nearly full

    def write(self, batch: Batch) -> None:
        self._now = batch.until // 1000
        try:
            self._recent += self._spans.write(self._open(), batch)
            self._write_fault = ""
        except _FAULTS as error:
            self._spans.lose(batch)
            self._write_fault = self._meet(error)
        if self._database:
            self._chore = self._chore or self._chores(self._database)

    def tidy(self) -> bool:
        """Do one short step of filing and dropping. False when there is none left until the next `write`."""
        try:
            for _ in self._chore or ():
                return True
        except _FAULTS as error:
            self._chore_fault = self._meet(error)
        self._chore = None
        return False

    def set_aside(self) -> None:
        """Keep a damaged file under another name, so that a new one can begin."""
        ours = self._database is None or self._is_in_place()  # another server may have been quicker
        if ours and len(self._damaged_files()) < MAX_DAMAGED_FILES:
            if os.name == "nt":  # it cannot rename an open file; elsewhere, closing would write to it
                self.close()
            for suffix in ("-wal", "-shm", ""):
                with contextlib.suppress(OSError):
                    Path(f"{self.path}{suffix}").rename(f"{self._damaged_name()}{suffix}")
        self.close()

    def finish(self) -> None:
        """The server stops."""
        if self._database:
            with contextlib.suppress(*_FAULTS):
                self._spans.write(self._database, Batch(0, 0, frozenset(), [], []))  # which closes every span
        self.close()

    @property
    def is_recording(self) -> bool:
        """Whether the last write succeeded. Any thread may ask."""
        return not self._write_fault

    def close(self) -> None:
        self._spans.interrupt()
        self._chore = None
        if self._database:
            with contextlib.suppress(sqlite3.Error):
                self._database.close()
            self._database = None

    def warning(self) -> str:
        """What a person must look at. Empty if all is well."""
        found = []
        if fault := self._write_fault or self._chore_fault:
            state = "is not being recorded" if self._write_fault else "cannot be kept within its limits"
            found.append(f"History {state}: {self.path}: {fault}. Check the disk, and the rights to dataDir.")
        elif (resumes := max(self._spans.waits_until.values(), default=0)) > self._now + 2 * SECOND:
            found.append(f"History pauses until {iso_time(resumes * 1000)[:19]}Z, since the clock has gone back.")
        elif self._held_at < math.inf:
            found.append(f"History drops its oldest early, since the disk of {self.path} is nearly full.")
        if damaged := self._damaged_files():
            found.append(f"A damaged history file was kept as {damaged[-1]}. Move or delete it.")
        return " ".join(found)

    def _open(self) -> sqlite3.Connection:
        if self._database and not self._is_in_place():
            self.close()
        if self._database is None:
            if self._is_empty() and len(self._damaged_files()) < MAX_DAMAGED_FILES:
                self._damaged_name().touch()  # SQLite would take it for a new file, in silence
            try:
                self._database = open_to_write(self.path, self._max_bytes)
            finally:
                if not self._database and self._is_empty():  # the disk is full, which must not pass for damage later
                    self.path.unlink()
            self._opened = self.path.stat()
        return self._database

    def _is_empty(self) -> bool:
        return self.path.is_file() and not self.path.stat().st_size

    def _is_in_place(self) -> bool:
        try:
            return self._opened is not None and os.path.samestat(self._opened, self.path.stat())
        except OSError:
            return False

    def _chores(self, database: sqlite3.Connection) -> Iterator[None]:
        if self._recent >= min(MAX_RECENT, self._max_bytes // 400) or abs(self._now - self._settled) >= MINUTE:
            self._recent, self._settled = 0, self._now
            settle(database)
            self._chore_fault = ""
            yield
        if abs(self._now - self._expired) >= self._expire_every:
            self._expired = self._now
            yield from retention.drop_expired(database, self._now)
        size, free = retention.size(database), shutil.disk_usage(self.path.parent).free
        if free < SPARE_DISK and self._held_at == math.inf:
            self._held_at = max(size, MIN_SIZE)
        elif free > SPARE_DISK + size / 5:  # more than its own dropping frees
            self._held_at = math.inf
        for _ in range(10):
            if retention.size(database) <= min(retention.allowed_size(self._max_bytes), self._held_at):
                break
            yield from retention.make_room(database)

    def _meet(self, error: Exception) -> str:
        if is_damage(error):
            self.set_aside()
        return (error.strerror if isinstance(error, OSError) else None) or str(error)

    def _damaged_name(self) -> Path:
        stamp = iso_time(self._now * 1000).replace("-", "").replace(":", "")
        return self.path.with_name(f"damaged-{stamp}.sqlite")

    def _damaged_files(self) -> list[Path]:
        try:
            return sorted(self.path.parent.glob("damaged-*.sqlite"))
        except OSError:
            return []
