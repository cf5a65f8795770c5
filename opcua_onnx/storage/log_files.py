"""A model's log folder, and the thread that writes one log. A file is named .csv only once it is complete."""

import asyncio
import contextlib
import itertools
import logging
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

from opcua_onnx.core.collect.buffers import Columns
from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.plan import InputPlan
from opcua_onnx.storage import log_format
from opcua_onnx.system.atomic import make_folder

UNFINISHED = ".part"
DAMAGED = ".damaged"
MAX_QUEUED_VALUES = 8_000_000  # waiting for a slow disk; a single row may be larger
MAX_QUEUED_ROWS = 20_000
MAX_OPEN_LOGS = 16  # only the newest takes rows; the others are being completed
SYNC_SECONDS = 0.5

log = logging.getLogger(__name__)


class LogFolder:
    """One model's folder of logs: it lists the finished ones, opens new ones, and completes those cut short."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path, self.max_bytes = path, max_bytes
        self.on_complete: Listeners[()] = Listeners()
        self.writers: list[LogWriter] = []

    def finished(self) -> list[str]:
        try:
            with os.scandir(self.path) as found:  # on the loop: for thousands of logs, `glob` is too slow
                return sorted(e.name for e in found if e.name.endswith(".csv") and e.name.isprintable() and e.is_file())
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            log.error("cannot list the logs in %s: %s", self.path, error.strerror)
            return []

    def take_over(self, earlier: "LogFolder") -> None:
        """Go on where a removed model of this name left off. Its last logs may still be on their way to the disk."""
        self.writers, self.on_complete = earlier.writers, earlier.on_complete

    def recover(self) -> None:
        """Complete what a kill left behind."""
        if self.writers:  # taken over: that has been done, and the unfinished files are theirs
            return
        unfinished = sorted(self.path.glob(f"*.csv{UNFINISHED}"))
        for start, paths in itertools.groupby(unfinished, lambda path: path.name.partition("_")[0]):
            try:
                _complete_together(list(paths))
            except OSError as error:
                log.error("cannot complete the unfinished log %s: %s", self.path / start, error.strerror)
        self.on_complete.notify()

    def open(self, inputs: Sequence[InputPlan], start: int, ended: Callable[[str], None]) -> "LogWriter":
        def on_end(failure: str) -> None:
            self.writers.remove(writer)
            try:
                self.on_complete.notify()
            finally:
                ended(failure)

        writer = LogWriter(self, [plan for plan in inputs if plan.datapoints], start, on_end)
        self.writers.append(writer)
        return writer


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # someone is moving logs away
        return 0


def _line_ends(path: Path) -> Generator[int, None, None]:
    """The length up to each line break that is not inside a quoted cell."""
    position = quotes = 0
    with path.open("rb") as file:
        for line in file:
            position += len(line)
            quotes += line.count(b'"')
            if quotes % 2 == 0 and line.endswith(b"\n"):
                yield position


def _complete_together(paths: list[Path]) -> None:
    """A row is whole only if it is in all the files of its log. Replay refuses files that differ in that."""
    lines = {path: _line_ends(path) for path in paths}
    headers = {path: end for path, ends in lines.items() if (end := next(ends, 0))}
    last_row = deque(zip(*(lines[path] for path in headers), strict=False), maxlen=1)
    for ends in lines.values():
        ends.close()  # Windows renames no open file
    for path, length in zip(headers, last_row[0] if last_row else headers.values(), strict=True):
        os.truncate(path, length)
    for path in paths:
        if path in headers:
            path.rename(path.with_suffix(""))
            log.warning("completed the unfinished log %s", path.with_suffix(""))
        elif _size(path):  # a power cut can leave nothing but zeros
            kept = path.replace(path.with_suffix(DAMAGED))
            log.warning("the unfinished log %s has no header, and is kept as %s", path, kept.name)
        else:
            path.unlink()  # not even the header had been written


class LogWriter:
    """Writes the rows of one log on a thread of its own, to one file for each input."""

    def __init__(self, folder: LogFolder, inputs: list[InputPlan], start: int, ended: Callable[[str], None]) -> None:
        self.folder, self._inputs, self._start, self._ended = folder, inputs, start, ended
        self._capacity = min(MAX_QUEUED_ROWS, MAX_QUEUED_VALUES // (1 + sum(plan.formed.size for plan in inputs)) + 1)
        self._rows: queue.SimpleQueue[tuple[int, int, list[Columns]] | None] = queue.SimpleQueue()
        self._files: list[FileIO] = []
        self._overrun = False
        self._taken = self._stored = self._room = 0
        self._loop = asyncio.get_running_loop()
        earlier = [writer.thread for writer in folder.writers]
        self.thread: threading.Thread = threading.Thread(target=self._work, args=(earlier,), daemon=True)
        self.thread.start()

    @property
    def backlog(self) -> int:
        return self._taken - self._stored

    def append(self, stamp: int, quality: int, columns: list[Columns]) -> None:
        if self._overrun:
            return
        if self._rows.qsize() >= self._capacity:
            self._overrun = True
            self.close()
        else:
            self._taken += 1
            self._rows.put((stamp, quality, columns))

    def close(self) -> None:
        self._rows.put(None)

    def _work(self, earlier: list[threading.Thread]) -> None:
        for thread in earlier:  # so that their bytes are counted
            thread.join()
        try:
            self._create()
            self._write([log_format.header(plan) for plan in self._inputs])
            self._drain()
            failure = "the disk could not keep up with the rows" if self._overrun else ""
        except OSError as error:
            failure = error.strerror or str(error)
        except Exception as error:  # SampleCount must come back to 0 whatever happens
            log.exception("the log in %s failed", self.folder.path)
            failure = repr(error)
        for file in self._files:
            try:
                self._complete(file)
            except OSError as error:
                failure = failure or f"cannot complete {file.name}: {error.strerror}"
        if failure:
            failure = f"the log in {self.folder.path} ended after {self._stored} rows: {failure}"
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._ended, failure)

    def _create(self) -> None:
        folder = self.folder.path
        make_folder(folder)
        self._room = self.folder.max_bytes - sum(map(_size, folder.glob("*.csv*")))
        milliseconds = self._start // 1_000_000
        while True:
            stem = f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y%m%dT%H%M%S}.{milliseconds % 1000:03}Z"
            if not any(folder.glob(f"{stem}_*")):
                break
            milliseconds += 1
        for label in log_format.file_labels(self._inputs):
            self._files.append(FileIO(folder / f"{stem}_{label}.csv{UNFINISHED}", "x"))

    def _drain(self) -> None:
        sync_due = None
        while True:
            with contextlib.suppress(queue.Empty):
                row = self._rows.get(timeout=None if sync_due is None else max(0, sync_due - time.monotonic()))
                if row is None:
                    return
                stamp, quality, columns = row
                pairs = zip(self._inputs, columns, strict=True)
                self._write([log_format.row(plan, stamp, quality, values) for plan, values in pairs])
                self._stored += 1
                sync_due = sync_due or time.monotonic() + SYNC_SECONDS
            if sync_due and time.monotonic() >= sync_due:
                sync_due = None
                for file in self._files:
                    os.fsync(file.fileno())

    def _write(self, lines: list[bytes]) -> None:
        """Add a line to every file, or to none."""
        self._room -= sum(map(len, lines))
        if self._room < 0:
            raise OSError(
                f"the model's logs would pass maxBytes ({self.folder.max_bytes:,}); move some away, or raise it"
            )
        ends = [file.tell() for file in self._files]
        try:
            for file, line in zip(self._files, lines, strict=True):
                while line:
                    line = line[file.write(line) :]
        except OSError:
            for file, end in zip(self._files, ends, strict=True):
                file.truncate(end)
            raise

    def _complete(self, file: FileIO) -> None:
        path = Path(str(file.name))
        with file:
            os.fsync(file.fileno())
        if path.stat().st_size:
            path.rename(path.with_suffix(""))
        else:
            path.unlink()  # not even the header fitted
