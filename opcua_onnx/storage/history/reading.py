"""Reads the history file, beside its writer or without one. Times in and out are nanoseconds."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opcua_onnx.core.history import NOT_RECORDED, Entry, HistoryError, Sample
from opcua_onnx.storage.history.database import LOCK_SECONDS, SECOND, Key, stored_format
from opcua_onnx.storage.history.spans import END_OF_OPEN_ENTRY

READ_SECONDS = 10  # for one read; a longer one would let the write-ahead log grow
LIVE = 5 * SECOND  # a span that has not been extended for this long has lost its server

_HAS_ENDED = "(closed OR abs(spans.until - :now) > :live)"
# With `samples`, these are all that a series has: its recent samples, and a Bad one after each span.
UNFILED = f"""
    SELECT time, status, value FROM recent WHERE series = :series AND time BETWEEN :first AND :last UNION ALL
    SELECT until + 1, {NOT_RECORDED}, NULL FROM spans
        WHERE model = :model AND until + 1 BETWEEN :first AND :last AND {_HAS_ENDED}"""
FILED = "SELECT time, status, value FROM samples WHERE series = :series AND time BETWEEN :first AND :last"
_LAST_TIME = 2**62


class Reader:
    """One consistent view of the file."""

    def __init__(self, database: sqlite3.Connection, now: int, recording: bool) -> None:
        self.database, self.now = database, now // 1000
        self._present = {"now": self.now, "live": LIVE if recording else -1}

    def keys(self, model: str) -> list[Key]:
        rows = self.database.execute("SELECT model, path, type FROM series WHERE model = ? ORDER BY id", (model,))
        return [Key(*row) for row in rows]

    def models(self) -> list[str]:
        return [model for (model,) in self.database.execute("SELECT DISTINCT model FROM series")]

    def names(self, key: Key) -> dict[str, Any] | None:
        """The parameters of FILED and UNFILED but for the range. None if nothing of this series is stored."""
        found = self.database.execute("SELECT id FROM series WHERE model = ? AND path = ? AND type = ?", key).fetchone()
        return found and {"series": found[0], "model": key.model, **self._present}

    def samples(self, key: Key, time: int, count: int, reverse: bool = False) -> list[Sample]:
        """The first ones at or after this time or, in reverse, at or before it."""
        if (names := self.names(key)) is None:
            return []
        names |= (
            {"first": -_LAST_TIME, "last": time // 1000} if reverse else {"first": -(-time // 1000), "last": _LAST_TIME}
        )
        query = f"{FILED} UNION ALL {UNFILED} ORDER BY 1 {'DESC' if reverse else ''} LIMIT {count:d}"
        rows = self.database.execute(query, names)
        return [Sample(moment * 1000, status, restored(key, value)) for moment, status, value in rows]

    def journal(self, model: str, since: int, until: int, count: int) -> list[Entry]:
        """The newest entries that touch this range, newest first."""
        names = {"model": model, "first": since // 1000, "last": until // 1000, **self._present}
        live = self.database.execute(f"SELECT 1 FROM spans WHERE model = :model AND NOT {_HAS_ENDED}", names).fetchone()
        rows = self.database.execute(
            f"""SELECT * FROM (
                SELECT kind, start, coalesce(until, {"NULL" if live else END_OF_OPEN_ENTRY}) AS until, code, text,
                    repeats FROM journal WHERE model = :model UNION ALL
                SELECT 'down', until + 1, (SELECT min(start) FROM spans AS later
                        WHERE later.model = :model AND later.start > spans.start), 0, 'nothing was recorded', 0
                    FROM spans WHERE model = :model AND {_HAS_ENDED}
            ) WHERE start <= :last AND (until IS NULL OR until >= :first) ORDER BY start DESC LIMIT {count:d}""",
            names,
        )
        return [Entry(kind, start * 1000, end and end * 1000, *rest) for kind, start, end, *rest in rows]


def restored(key: Key, value: Any) -> Any:
    """SQLite has no Boolean, and no integer of 2**63 or more, which is stored as its digits."""
    if value is None or key.data_type not in ("BOOL", "UINT64"):
        return value
    return bool(value) if key.data_type == "BOOL" else int(value)


@contextlib.contextmanager
def reading(path: Path, now: int, recording: bool = True) -> Iterator[Reader]:
    """Raises HistoryError, also for what fails inside the block. Unless `recording`, every span has ended."""
    deadline = time.monotonic() + READ_SECONDS
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, LOCK_SECONDS, isolation_level=None, uri=True)) as database:
            database.set_progress_handler(lambda: time.monotonic() > deadline, 1_000_000)
            database.executescript("PRAGMA temp_store = MEMORY; BEGIN")
            if not stored_format(database):
                raise HistoryError("nothing has been recorded yet")
            yield Reader(database, now, recording)
    except sqlite3.Error as error:
        late = time.monotonic() > deadline
        raise HistoryError(f"the read took more than {READ_SECONDS} s" if late else str(error)) from error
