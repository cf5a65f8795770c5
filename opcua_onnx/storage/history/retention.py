"""Drops the oldest history, in short steps between which new samples can be written."""

import sqlite3
from collections.abc import Iterator

from opcua_onnx.storage.history.database import MINUTE, PAGE, settle, transaction

ROWS_AT_ONCE = 20_000
SHARE_DROPPED = 0.03  # of the stored time, whenever the file is full
LOG_BYTES = 32_000_000  # room for the write-ahead log, within `maxBytes`


def size(database: sqlite3.Connection) -> int:
    return _pages(database, "page_count") * PAGE


def allowed_size(max_bytes: int) -> int:
    return max_bytes - min(max_bytes // 3, LOG_BYTES)


def drop_expired(database: sqlite3.Connection, now: int) -> Iterator[None]:
    """Each model keeps what its own server asked for, which may be another that shares the file."""
    settle(database)
    for model, keep, _ in database.execute("SELECT model, keep, max(id) FROM spans GROUP BY model").fetchall():
        yield from _drop(database, model, now - keep)
    yield from _shrink(database)


def make_room(database: sqlite3.Connection) -> Iterator[None]:
    """Drop the oldest few per cent, whichever model they belong to."""
    settle(database)
    stored = database.execute("SELECT model, min(start), sum(until - start) FROM spans GROUP BY model").fetchall()
    if stored:
        cutoff = min(start for _, start, _ in stored) + int(max(length for *_, length in stored) * SHARE_DROPPED) + 1
        for model, *_ in stored:
            yield from _drop(database, model, cutoff)
    yield from _shrink(database)


def _drop(database: sqlite3.Connection, model: str, cutoff: int) -> Iterator[None]:
    names = {"model": model, "cutoff": cutoff}
    if not database.execute("SELECT 1 FROM spans WHERE model = :model AND start < :cutoff", names).fetchone():
        return
    for (series,) in database.execute("SELECT id FROM series WHERE model = ?", (model,)).fetchall():
        while _drop_samples(database, model, series, cutoff) < cutoff:
            yield
        yield
    with transaction(database):  # last, since the end of a span is what makes the time after it Bad
        database.execute("DELETE FROM spans WHERE model = :model AND until < :cutoff", names)
        database.execute("UPDATE spans SET start = :cutoff WHERE model = :model AND start < :cutoff", names)
        database.execute("DELETE FROM journal WHERE model = :model AND start < :cutoff AND until < :cutoff", names)
        if not database.execute("SELECT 1 FROM spans WHERE model = :model", names).fetchone():
            database.execute("DELETE FROM series WHERE model = :model", names)
            database.execute("DELETE FROM journal WHERE model = :model", names)


def _drop_samples(database: sqlite3.Connection, model: str, series: int, cutoff: int) -> int:
    """Gives the time up to which they are gone. The value that held at that time is kept, with that time."""
    names = {"model": model, "series": series, "cutoff": cutoff}
    older = "FROM samples WHERE series = :series AND time < :cutoff"
    with transaction(database):
        if step := database.execute(
            f"SELECT time {older} ORDER BY time LIMIT 1 OFFSET {ROWS_AT_ONCE}", names
        ).fetchone():
            names["cutoff"] = cutoff = step[0]
        database.execute(
            f"""INSERT OR IGNORE INTO samples SELECT series, :cutoff, status, value {older} AND time >= (
                SELECT start FROM spans WHERE model = :model AND start <= :cutoff AND until >= :cutoff)
            ORDER BY time DESC LIMIT 1""",
            names,
        )
        database.execute(f"DELETE {older}", names)
        database.execute(f"DELETE FROM minutes WHERE series = :series AND time < :cutoff AND {_PAST_MINUTE}", names)
    return cutoff


# The minute that the cutoff lies in stays, unless nothing of it is left.
_PAST_MINUTE = f"""(time + {MINUTE} <= :cutoff OR NOT EXISTS (
    SELECT 1 FROM samples WHERE series = :series AND samples.time < minutes.time + {MINUTE}))"""


def _shrink(database: sqlite3.Connection) -> Iterator[None]:
    for _ in range(0, _pages(database, "freelist_count"), 500):
        database.executescript("PRAGMA incremental_vacuum(500)")
        yield


def _pages(database: sqlite3.Connection, which: str) -> int:
    return int(database.execute(f"PRAGMA {which}").fetchone()[0])
