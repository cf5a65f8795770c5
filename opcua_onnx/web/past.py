"""A model's past as the page gets it: from its history or, where that is off, from the last minutes in memory.

Times are milliseconds since 1970. A trend has a letter for the state of each step: Good, Uncertain, Bad, Idle, or
Not recorded.
"""

import math
from collections.abc import Iterable

from opcua_onnx.core.advice import ADVICE
from opcua_onnx.core.history import Bucket, Entry
from opcua_onnx.core.quality import QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN, ErrorCode
from opcua_onnx.web.activity import IDLE, ModelActivity, code_grade
from opcua_onnx.web.series import Series, live_series, recorded_series
from opcua_onnx.web.values import MAX_SIGNALS, Json, cut, without_user

STEPS = 600
MAX_LINES = 200

_MS = 10**6
_LETTERS: dict[float, str] = {QUALITY_GOOD: "G", QUALITY_UNCERTAIN: "U", QUALITY_BAD: "B", IDLE: "I"}
_TITLES = {"alarm": ("Alarm", "Alarm"), "swap": ("Note", "Model swapped"), "down": ("Unknown", "Not recorded")}


async def overview(model: ModelActivity, since: int, until: int, with_users: bool) -> Json:
    """What can be drawn, and the faults, alarms and swaps of this range. Raises HistoryError."""
    runner = model.runner
    if recorded := bool(runner.history.paths):
        entries = await runner.history.journal(since * _MS, until * _MS, MAX_LINES + 1)
        lines = [_line(entry, with_users) for entry in entries]
    else:
        lines = [
            {"grade": each.grade, "title": each.title, "text": cut(each.detail), "times": each.count}
            | {"start": each.first // _MS, "end": each.time // _MS}
            for each in reversed(model.journal.entries)
        ]
    return {
        "recorded": recorded,
        "series": [each.describe(runner) for each in list(_series(model).values())[:MAX_SIGNALS]],
        "journal": lines[:MAX_LINES],
        "more": len(lines) > MAX_LINES,
    }


async def trend(model: ModelActivity, path: str, since: int, until: int) -> Json | None:
    """None if the model has no such series. Raises HistoryError."""
    history, series = model.runner.history, _series(model).get(path)
    if series is None:
        return None
    if not history.paths:
        return _remembered(model, path)
    times = since * _MS, min(until * _MS, model.runner.clock.wall())  # so that both reads have the same steps
    count = min(STEPS, (times[1] - times[0]) // 10**9 + 1) if times[1] - times[0] > 60 * 10**9 else STEPS
    buckets = await history.trend(path, *times, count)
    doubtful = any(bucket.bad or bucket.uncertain for bucket in buckets)
    quality = {each.start: each for each in await history.trend("Quality", *times, count)} if doubtful else {}
    last = [series.number(bucket.last) for bucket in buckets]
    return {
        "times": [bucket.start / _MS for bucket in buckets] + [times[1] / _MS],
        "low": _numbers(end if each.low is None else each.low for each, end in zip(buckets, last, strict=True)),
        "high": _numbers(end if each.high is None else each.high for each, end in zip(buckets, last, strict=True)),
        "last": _numbers(last),
        "states": "".join(_state(bucket, quality.get(bucket.start), path.startswith("Outputs.")) for bucket in buckets),
    }


def _series(model: ModelActivity) -> dict[str, Series]:
    if model.runner.history.paths:
        return recorded_series(model.runner)
    return {path: each for path, each in live_series(model.runner).items() if path in model.trended}


def _state(own: Bucket, quality: Bucket | None, is_output: bool) -> str:
    """The Quality tag is itself Bad only while nothing is recorded. An Overdue output is Uncertain, with Quality 0."""
    was_bad = quality is not None and quality.low == QUALITY_BAD
    if own.bad:  # an output that was Bad while its model was not had not been configured yet
        return "N" if quality and not was_bad and (quality.bad or is_output) else "B"
    if own.uncertain:
        return "B" if quality and was_bad and (not own.idle or quality.high == QUALITY_BAD) else "U"
    return "I" if own.idle else "G"


def _remembered(model: ModelActivity, path: str) -> Json:
    rows, now = model.trends(), model.runner.clock.wall() / _MS
    values = _numbers(rows[1 + model.trended.index(path)].tolist())
    return {
        "times": [now - 1000 * back for back in range(len(values), -1, -1)],
        "low": values,
        "high": values,
        "last": values,
        "states": "".join(_LETTERS.get(quality, "N") for quality in rows[0].tolist()),
    }


def _numbers(values: Iterable[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values]


def _line(entry: Entry, with_users: bool) -> Json:
    text = entry.text if with_users else without_user(entry.text)
    if entry.kind == "fault":
        code = ErrorCode(entry.code)
        level, title = code_grade(code), ADVICE[code].meaning
    else:
        level, title = _TITLES.get(entry.kind, ("Note", entry.kind.capitalize()))
    return {
        "grade": level,
        "title": title,
        "text": "The server was down, or could not write its history." if entry.kind == "down" else text,
        "times": entry.repeats + 1,
        "start": entry.start // _MS,
        "end": entry.end and entry.end // _MS,
    }
