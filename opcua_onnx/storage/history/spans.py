"""Writes samples, and the spans of time in which each model was recorded without a break.

Whatever lies outside a span reads as Bad, so a kill or a failed write needs no repair. Spans never overlap: a clock
that has stepped back records nothing while it passes through time that is already stored.
"""

import math
import sqlite3
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opcua_onnx.core.history import Entry, HistoryError
from opcua_onnx.storage.history.database import SECOND, Key, transaction

MAX_UNSAVED_ENTRIES = 10_000  # of the journals, while writes fail
_ROWS_AT_ONCE = 240  # each statement must win the interpreter lock back, so one for each row would starve

# Where a fault was still open when its server ended, it ends with the span that it was last seen in.
END_OF_OPEN_ENTRY = """max(start, coalesce(
    (SELECT until FROM spans WHERE spans.model = journal.model ORDER BY id DESC LIMIT 1), start))"""


class Batch(NamedTuple):
    """All that happened to these models between two times. Its times are nanoseconds."""

    since: int
    until: int
    models: frozenset[str]
    samples: list[tuple[Key, int, int, Any]]  # with the time, the StatusCode and the value
    entries: list[tuple[str, Entry]]  # new or changed, with their models
    continues: bool = True  # False: the time since the batch before is unknown, and `samples` has every series


@dataclass(slots=True)
class _Span:
    id: int
    start: int
    limit: float  # where the next stored span begins
    series: dict[Key, list[int]] = field(default_factory=dict)  # the id, and the time of the newest sample


class Spans:
    """Turns batches into rows. It remembers each series' newest sample, with which a span begins."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._open: dict[str, _Span] = {}
        self._newest: dict[str, dict[Key, tuple[int, Any]]] = {}
        self._lasting: dict[str, Entry] = {}
        self._unsaved: dict[tuple[str, str, int], Entry] = {}
        self.waits_until: dict[str, int] = {}  # by model: the end of the stored time that the clock is in

    def write(self, database: sqlite3.Connection, batch: Batch) -> int:
        """Gives the number of samples written. If this raises, call `lose`."""
        since, until = batch.since // 1000, batch.until // 1000
        self._note_entries(batch)
        with transaction(database):
            for model, span in list(self._open.items()):
                if not batch.continues or model not in batch.models or until + SECOND > span.limit:
                    database.execute("UPDATE spans SET closed = 1 WHERE id = ?", (self._open.pop(model).id,))
            self.waits_until = {}
            samples = []
            for model in batch.models - self._open.keys():
                if self._begin(database, model, since, until) and batch.continues:
                    samples += [(key, 0, *sample) for key, sample in self._newest.get(model, {}).items()]
            rows = self._rows(database, samples + batch.samples, until)
            for first in range(0, len(rows), 4 * _ROWS_AT_ONCE):
                part = rows[first : first + 4 * _ROWS_AT_ONCE]
                database.execute(f"INSERT INTO recent VALUES {','.join(['(?,?,?,?)'] * (len(part) // 4))}", part)
            ids = ",".join(str(span.id) for span in self._open.values())
            extend = f"UPDATE spans SET until = max(until, ?) WHERE id IN ({ids})"
            if database.execute(extend, (max([until, *rows[1::4]]),)).rowcount != len(self._open):
                raise HistoryError("another program has changed it")
            for (model, kind, start), entry in self._unsaved.items():
                end = entry.end and entry.end // 1000
                row = model, start // 1000, kind, end, entry.code, entry.text, entry.repeats
                database.execute("INSERT OR REPLACE INTO journal VALUES (?,?,?,?,?,?,?)", row)
        self._unsaved.clear()
        self._remember(batch)
        return len(rows) // 4

    def lose(self, batch: Batch) -> None:
        """This batch was not written, so the next begins new spans."""
        self._open.clear()
        self._note_entries(batch)
        self._remember(batch)

    def interrupt(self) -> None:
        """The file is another one from now on."""
        self._open.clear()

    def _begin(self, database: sqlite3.Connection, model: str, since: int, until: int) -> bool:
        stored = "SELECT until FROM spans WHERE model = ? AND start < ? ORDER BY start DESC LIMIT 1"
        before = database.execute(stored, (model, until + SECOND)).fetchone()
        start = max(since, before[0] + 2) if before else since  # the microsecond between two spans is the Bad one
        if start > until:
            self.waits_until[model] = start
            return False
        (limit,) = database.execute(
            "SELECT min(start) FROM spans WHERE model = ? AND start > ?", (model, start)
        ).fetchone()
        database.execute(f"UPDATE journal SET until = {END_OF_OPEN_ENTRY} WHERE model = ? AND until IS NULL", (model,))
        database.execute("UPDATE spans SET closed = 1 WHERE model = ? AND NOT closed", (model,))
        added = database.execute("INSERT INTO spans VALUES (NULL, ?, ?, ?, 0, ?)", (model, start, start, self._keep))
        assert added.lastrowid
        self._open[model] = _Span(added.lastrowid, start, math.inf if limit is None else limit)
        if entry := self._lasting.get(model):
            self._unsaved[model, entry.kind, entry.start] = entry
        return True

    def _rows(self, database: sqlite3.Connection, samples: list[tuple[Key, int, int, Any]], until: int) -> list[Any]:
        """The cells of `recent`, in one flat list. Each series' times rise strictly, and lie within its span."""
        cells: list[Any] = []
        for key, nanoseconds, status, value in samples:
            if (span := self._open.get(key.model)) is None:
                continue
            if (series := span.series.get(key)) is None:
                series = span.series[key] = [_series_id(database, key), span.start - 1]
            series[1] = max(min(nanoseconds // 1000, until), series[1] + 1)
            cells += *series, status, value
        return cells

    def _remember(self, batch: Batch) -> None:
        newest = self._newest = {
            model: self._newest.get(model, {}) if batch.continues else {} for model in batch.models
        }
        for key, _, status, value in batch.samples:
            if key.model in newest:
                newest[key.model][key] = status, value

    def _note_entries(self, batch: Batch) -> None:
        for model, entry in batch.entries:
            name = model, entry.kind, entry.start
            if name in self._unsaved or len(self._unsaved) < MAX_UNSAVED_ENTRIES:
                self._unsaved[name] = entry
            if entry.end is None:
                self._lasting[model] = entry
            elif model in self._lasting and self._lasting[model][:2] == entry[:2]:
                del self._lasting[model]


def _series_id(database: sqlite3.Connection, key: Key) -> int:
    found = database.execute("SELECT id FROM series WHERE model = ? AND path = ? AND type = ?", key).fetchone()
    return int(found[0] if found else database.execute("INSERT INTO series VALUES (NULL,?,?,?)", key).lastrowid or 0)
