"""The file's format, and how it is opened. docs/development.md describes the tables."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from opcua_onnx.core.history import HistoryError
from opcua_onnx.system.atomic import make_folder

FORMAT = 1
PAGE = 4096
SECOND = 1_000_000
MINUTE = 60 * SECOND
LOCK_SECONDS = 2  # to wait for another server that shares the file

_TABLES = (
    """series (id INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT, path TEXT, type TEXT, UNIQUE (model, path, type))""",
    """spans (id INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT, start INTEGER, until INTEGER, closed INTEGER,
        keep INTEGER, UNIQUE (model, start))""",
    """recent (series INTEGER, time INTEGER, status INTEGER, value)""",
    """samples (series INTEGER, time INTEGER, status INTEGER, value, PRIMARY KEY (series, time)) WITHOUT ROWID""",
    """minutes (series INTEGER, time INTEGER, low, high, bad INTEGER, uncertain INTEGER, stopped INTEGER,
        PRIMARY KEY (series, time)) WITHOUT ROWID""",
    """journal (model TEXT, start INTEGER, kind TEXT, until INTEGER, code INTEGER, text TEXT, repeats INTEGER,
        PRIMARY KEY (model, start, kind)) WITHOUT ROWID""",
)

OUT_OF_SERVICE = 0x808D_0000
_NUMBER = "CASE WHEN typeof(value) IN ('real', 'integer') THEN value END"
# What a row of `minutes` says of some samples. BadOutOfService stands apart, since an idle model is not at fault.
SUMMARY = f"""min({_NUMBER}), max({_NUMBER}), max(status >> 31 AND status != {OUT_OF_SERVICE}),
    max(status >> 30 = 1), max(status = {OUT_OF_SERVICE})"""


class Key(NamedTuple):
    """Names a series. A tag that changes its data type begins another, so no old value is read as the new type."""

    model: str
    path: str
    data_type: str


def history_file(data_dir: Path) -> Path:
    return data_dir / "history" / "history.sqlite"


def is_damage(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextlib.contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def stored_format(database: sqlite3.Connection) -> int:
    """0 for a file that has no tables yet."""
    number: int = database.execute("PRAGMA user_version").fetchone()[0]
    if number not in (0, FORMAT):
        raise HistoryError(f"it is in format {number}, which a later release has written")
    return number


def open_to_write(path: Path, max_bytes: int) -> sqlite3.Connection:
    make_folder(path.parent)
    database = sqlite3.connect(path, LOCK_SECONDS, isolation_level=None)
    try:
        if not stored_format(database):
            database.executescript(f"PRAGMA page_size = {PAGE}; PRAGMA auto_vacuum = INCREMENTAL")
        log_pages = min(1000, max_bytes // 10 // PAGE)
        # With a write-ahead log, readers never hold up the writer, and a power cut loses only the newest commits.
        database.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;
            PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = {log_pages};
            PRAGMA journal_size_limit = {log_pages * PAGE}"""
        )
        with transaction(database):
            if not stored_format(database):
                for table in _TABLES:
                    database.execute(f"CREATE TABLE {table}")
                database.execute(f"PRAGMA user_version = {FORMAT}")
    except BaseException:
        database.close()
        raise
    return database


def settle(database: sqlite3.Connection) -> None:
    """File the recent samples under their series. Done at each commit, that would rewrite a page for each series."""
    with transaction(database):
        database.execute("INSERT OR REPLACE INTO samples SELECT * FROM recent ORDER BY series, time")
        database.execute(
            f"""INSERT INTO minutes SELECT series, time / {MINUTE} * {MINUTE}, {SUMMARY} FROM recent GROUP BY 1, 2
            ON CONFLICT (series, time) DO UPDATE SET
                low = coalesce(min(low, excluded.low), low, excluded.low),
                high = coalesce(max(high, excluded.high), high, excluded.high),
                bad = bad | excluded.bad, uncertain = uncertain | excluded.uncertain,
                stopped = stopped | excluded.stopped"""
        )
        database.execute("DELETE FROM recent")
