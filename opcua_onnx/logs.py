"""The server's own log: one line to a record, as text or JSON, and never a flood."""

import json
import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

MAX_KINDS = 4096


@dataclass(slots=True)
class _Allowance:
    lines: float
    updated: float
    dropped: int = 0


class RateLimit(logging.Filter):
    """Lets each kind of line through in a burst, and then at a slow rate. The next one says how many were dropped."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._monotonic = monotonic
        self._allowances: dict[tuple[object, ...], _Allowance] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        # A kind is a format and, in the engine's lines, the model or link that comes first in it.
        # The audit's first argument comes from clients, and so must not buy them a new allowance.
        audit = record.name == "opcua_onnx.audit"
        subject = str(record.args[0]) if isinstance(record.args, tuple) and record.args and not audit else ""
        burst, per_second = (1000, 5.0) if audit else (10, 1 / 60)
        key, now = (record.name, str(record.msg), subject), self._monotonic()
        allowance = self._allowances[key] = self._allowances.pop(key, _Allowance(burst, now))
        if len(self._allowances) > MAX_KINDS:
            del self._allowances[next(iter(self._allowances))]
        allowance.lines = min(burst, allowance.lines + (now - allowance.updated) * per_second)
        allowance.updated = now
        if allowance.lines < 1:
            allowance.dropped += 1
            return False
        allowance.lines -= 1
        record.dropped, allowance.dropped = allowance.dropped, 0
        return True


class LineFormat(logging.Formatter):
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
        if not message.isprintable():  # text from outside must not begin a line of its own
            message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
        note = f" ({dropped} lines like this were dropped)" if dropped else ""
        return f"{stamp} {record.levelname:7} {message}{note}" + "".join(f"\n    {line}" for line in trace.splitlines())


def start_logging(as_json: bool = False, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LineFormat(as_json))
    handler.addFilter(RateLimit())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("opcua_onnx").setLevel(level)
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # what matters of it reaches us as exceptions
