"""Reduces a series to the few hundred steps of a chart, keeping every spike and every bad moment."""

from typing import Any

from opcua_onnx.core.history import NOT_RECORDED, Bucket
from opcua_onnx.core.quality import BAD, UNCERTAIN, ErrorCode
from opcua_onnx.storage.history.database import MINUTE, OUT_OF_SERVICE, SUMMARY, Key
from opcua_onnx.storage.history.reading import FILED, UNFILED, Reader, restored

MAX_BUCKETS = 2000

_RANGE = "WHERE series = :series AND time BETWEEN :first AND :last"
_OF_SAMPLES = f"SELECT {SUMMARY} FROM samples {_RANGE}"
_OF_MINUTES = f"SELECT min(low), max(high), max(bad), max(uncertain), max(stopped) FROM minutes {_RANGE}"


def trend(reader: Reader, key: Key, error_code: Key, since: int, until: int, count: int) -> list[Bucket]:
    """About `count` buckets of one width, from `since` or just before it, until `until` or the present."""
    first, last = max(since // 1000, 0), min(until // 1000, reader.now)
    width = max(-(-(last - first) // min(max(count, 1), MAX_BUCKETS)), 1000)
    if width > MINUTE * 3 // 4:
        width = round(width / MINUTE) * MINUTE
    starts = range(first // width * width, last, width)
    buckets = []
    for own, code in zip(_reduce(reader, key, starts), _reduce(reader, error_code, starts), strict=True):
        idle = ErrorCode.INACTIVE in (code.low, code.high)  # the data logger gives BadOutOfService too
        buckets.append(own._replace(bad=own.bad or (own.idle and not idle), idle=idle))
    return buckets


def _reduce(reader: Reader, key: Key, starts: range) -> list[Bucket]:
    """In these, `idle` stands for BadOutOfService. SQLite does the long work, without the interpreter lock."""
    names, run, width = reader.names(key), reader.database.execute, starts.step
    if names is None or not starts:
        return [Bucket(start * 1000, None, None, None, True, False, False) for start in starts]
    unfiled: dict[int, list[Any]] = {}
    for row in run(UNFILED, names | {"first": starts[0], "last": starts[-1] + width - 1}):
        unfiled.setdefault(row[0] // width * width, []).append(row)
    before = reader.samples(key, starts[0] * 1000, 1, reverse=True)
    held = (0, *before[0][1:]) if before else (0, NOT_RECORDED, None)
    buckets = []
    for start in starts:
        names |= {"first": start, "last": start + width - 1}
        low, high, bad, uncertain, stopped = run(_OF_SAMPLES if width % MINUTE else _OF_MINUTES, names).fetchone()
        rows = [held, *unfiled.get(start, ()), *run(f"{FILED} ORDER BY time DESC LIMIT 1", names)]
        held = max(rows, key=lambda row: row[0])
        numbers = [value for value in (low, high, *(row[2] for row in rows)) if isinstance(value, int | float)]
        statuses = {row[1] for row in rows}
        buckets.append(
            Bucket(
                start * 1000,
                float(min(numbers)) if numbers else None,
                float(max(numbers)) if numbers else None,
                restored(key, held[2]),
                bool(bad) or any(status >= BAD for status in statuses - {OUT_OF_SERVICE}),
                bool(uncertain) or any(UNCERTAIN <= status < BAD for status in statuses),
                bool(stopped) or OUT_OF_SERVICE in statuses,
            )
        )
    return buckets
