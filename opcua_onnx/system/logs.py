"""The server's own log: one line to a record, as text or JSON, and never a flood."""

import contextlib
import copy
import json
import logging
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TextIO

from opcua_onnx.core.text import escaped

MAX_KINDS = 4096
MAX_QUEUED_LINES = 5000
RELEASE_SECONDS = 5  # between looks for a held line that may go out
DRAIN_SECONDS = 0.3


@dataclass(slots=True)
class _Allowance:
    burst: int
    per_second: float
    lines: float
    updated: float
    dropped: int = 0
    held: logging.LogRecord | None = None  # the last one dropped

    def take(self, now: float) -> bool:
        self.lines = min(self.burst, self.lines + (now - self.updated) * self.per_second)
        self.updated, allowed = now, self.lines >= 1
        self.lines -= allowed
        return allowed


class RateLimit(logging.Filter):
    """Lets each kind of line through in a burst, and then at a slow rate. The next one says how many were dropped."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._monotonic = monotonic
        self._allowances: dict[tuple[object, ...], _Allowance] = {}
        self._lock = threading.RLock()

    def filter(self, record: logging.LogRecord) -> bool:
        # A kind is a place in the code, any `kind` that it gives and, in our own lines, the model or link named first.
        # The audit's arguments come from clients and a library's text varies, so neither counts as a new kind.
        audit = record.name == "opcua_onnx.audit"
        named = record.name.startswith("opcua_onnx") and not audit and isinstance(record.args, tuple)
        subject = str(record.args[0]) if named and record.args else ""  # type: ignore[index]
        burst, per_second = (1000, 5.0) if audit else (10, 1 / 60)
        key = record.pathname, record.lineno, getattr(record, "kind", None), subject
        with self._lock:
            now = self._monotonic()
            allowance = self._allowances[key] = self._allowances.pop(key, _Allowance(burst, per_second, burst, now))
            if len(self._allowances) > MAX_KINDS:
                del self._allowances[next(iter(self._allowances))]
            if allowance.take(now):
                record.dropped, allowance.dropped, allowance.held = allowance.dropped, 0, None
                return True
            allowance.dropped += 1
            allowance.held = held = copy.copy(record)
            held.msg, held.args, held.exc_info = record.getMessage(), None, None  # so that it keeps nothing alive
            return False

    def release(self, ending: bool = False) -> list[logging.LogRecord]:
        """The last lines of floods that have ended, since they show the current state."""
        records = []
        with self._lock:
            for allowance in self._allowances.values():
                if (record := allowance.held) and (ending or allowance.take(self._monotonic())):
                    record.dropped, allowance.dropped, allowance.held = allowance.dropped - 1, 0, None
                    records.append(record)
        return sorted(records, key=lambda record: record.created)


class LineFormat(logging.Formatter):
    """Formats a record as one line of text or JSON, with its time in UTC."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        stamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        message, dropped = record.getMessage(), getattr(record, "dropped", 0)
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            fields = {"time": stamp, "level": record.levelname, "logger": record.name, "message": message}
            return json.dumps(fields | ({"dropped": dropped} if dropped else {}) | ({"trace": trace} if trace else {}))
        message = escaped(message)  # text from outside must not begin a line of its own
        note = f" ({dropped} lines like this were dropped)" if dropped else ""
        return f"{stamp} {record.levelname:7} {message}{note}" + "".join(f"\n    {line}" for line in trace.splitlines())


class QueuedLines(logging.Handler):
    """Writes from a thread. A pipe that nobody reads, or a selection in a Windows console, must not stop the plant."""

    def __init__(self, stream: TextIO, limit: RateLimit) -> None:
        super().__init__()
        self._stream, self._limit, self._lost, self._ended = stream, limit, 0, False
        self._lines: queue.SimpleQueue[str | threading.Event] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() >= MAX_QUEUED_LINES:
            self._lost += 1
            return
        if self._lost:
            note, self._lost = f"{self._lost} lines were lost while stderr was not being read", 0
            self._lines.put(self.format(logging.LogRecord(__name__, logging.WARNING, "", 0, note, None, None)))
        try:
            self._lines.put(self.format(record))
        except Exception:
            self.handleError(record)

    def drain(self) -> bool:
        """Write all that is queued or held back. False if the stream has not taken it in time."""
        for record in self._limit.release(ending=True):
            self.emit(record)
        self._lines.put(reached := threading.Event())
        return reached.wait(DRAIN_SECONDS)

    def close(self) -> None:
        self._ended = True
        self.drain()
        super().close()

    def _work(self) -> None:
        due = time.monotonic() + RELEASE_SECONDS
        while not self._ended or not self._lines.empty():
            with contextlib.suppress(queue.Empty, OSError, ValueError):  # a full disk, or a closed stream
                line = self._lines.get(timeout=max(0, due - time.monotonic()))
                if isinstance(line, threading.Event):
                    line.set()
                else:
                    self._stream.write(line + "\n")
                    self._stream.flush()
            if time.monotonic() >= due:
                due = time.monotonic() + RELEASE_SECONDS
                for record in self._limit.release():
                    self.emit(record)


def drain_log() -> bool:
    return all(handler.drain() for handler in logging.root.handlers if isinstance(handler, QueuedLines))


def start_logging(as_json: bool = False, level: int = logging.INFO, queued: bool = False) -> None:
    limit = RateLimit()
    handler = QueuedLines(sys.stderr, limit) if queued else logging.StreamHandler(sys.stderr)
    handler.setFormatter(LineFormat(as_json))
    handler.addFilter(limit)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("opcua_onnx").setLevel(level)
    logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # what matters of it reaches us as exceptions
