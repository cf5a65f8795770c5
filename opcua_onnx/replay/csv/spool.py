"""Puts rows in another order on disk, so that memory does not grow with the file."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.replay.csv.reading import Progress


def in_order(rows: Iterable[tuple[int, int, Any]], progress: Progress) -> Iterator[Any]:
    """Sort by the two numbers that come with each row; equal ones keep their order. Rows go through JSON."""
    try:
        # With no name, SQLite makes a temporary file that goes away however the process ends.
        with contextlib.closing(sqlite3.connect("")) as store:
            store.execute("CREATE TABLE rows (series INTEGER, high REAL, low INTEGER, row TEXT)")
            entries = ((series, float(rank >> 32), rank & 0xFFFF_FFFF, json.dumps(row)) for series, rank, row in rows)
            count = store.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", entries).rowcount
            for done, (row,) in enumerate(store.execute("SELECT row FROM rows ORDER BY series, high, low, rowid")):
                if done % 256 == 0:
                    progress("replaying", done / count)
                yield json.loads(row)
    except sqlite3.Error as error:
        remedy = "Free some space in the temporary folder, or name another in TMPDIR."
        raise UnusableError(f"the rows cannot be sorted by time: {error}", remedy) from None
