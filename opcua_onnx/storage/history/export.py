"""A model's history as rows of CSV, read a page at a time while the server goes on writing."""

import functools
import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path

from opcua_onnx.core.history import Sample
from opcua_onnx.core.quality import QUALITY_BAD, ErrorCode
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.storage.history.database import Key
from opcua_onnx.storage.history.reading import reading
from opcua_onnx.storage.log_format import format_values, iso_time, mark_text

SAMPLES_IN_MEMORY = 100_000  # of all series together
MAX_ENTRIES = 200_000

_FIXED = ("timestamp", "quality", "error")
_LABELS = {int(code): code.label if code else "" for code in ErrorCode}


def value_rows(file: Path, keys: list[Key], since: int, until: int, now: int) -> Iterator[list[str]]:
    """The headings, a row for `since`, and one for each later change. A bad value has an empty cell."""
    paths = dict.fromkeys(["Quality", "ErrorCode", *(key.path for key in keys)])
    yield [*_FIXED, *map(_heading, list(paths)[2:])]
    # A path has several series if its type has changed. Only one of them has a value at a time.
    columns = [[index for index, key in enumerate(keys) if key.path == path] for path in paths]
    page, cells = max(SAMPLES_IN_MEMORY // len(keys), 100), [""] * len(keys)
    changes = heapq.merge(*(_changes(file, key, index, since, until, now, page) for index, key in enumerate(keys)))
    for time, together in itertools.groupby(changes, lambda change: change[0]):
        for _, index, cell in together:
            cells[index] = cell
        quality, code, *values = ("".join(cells[index] for index in column) for column in columns)
        error = _LABELS.get(int(code), code) if code else "NotRecorded"
        yield [iso_time(time), quality or str(QUALITY_BAD), error, *values]


def journal_rows(file: Path, model: str, since: int, until: int, now: int) -> Iterator[list[str]]:
    yield ["start", "end", "kind", "error", "text", "repeats"]
    with reading(file, now) as reader:
        entries = reader.journal(model, since, until, MAX_ENTRIES)
    for kind, start, end, code, text, repeats in reversed(entries):
        error = _LABELS.get(code, str(code))
        yield [iso_time(start), iso_time(end) if end else "", mark_text(kind), error, mark_text(text), str(repeats)]


def _heading(path: str) -> str:
    """Outputs go by their bare names, as in the results of `replay`, where no other column could have that name."""
    name = path.removeprefix("Outputs.")
    return mark_text(path if name in _FIXED or "." in name else name)


def _changes(
    file: Path, key: Key, index: int, since: int, until: int, now: int, page: int
) -> Iterator[tuple[int, int, str]]:
    read = functools.partial(_read, file, key, now)
    samples = [sample._replace(time=since) for sample in read(since, 1, True)] + read(since + 1, page)
    while samples:
        cells = format_values([sample.value for sample in samples], DataType[key.data_type])
        for sample, cell in zip(samples, cells, strict=True):
            if sample.time > until:
                return
            yield sample.time, index, cell
        samples = read(samples[-1].time + 1, page)


def _read(file: Path, key: Key, now: int, time: int, count: int, reverse: bool = False) -> list[Sample]:
    with reading(file, now) as reader:
        return reader.samples(key, time, count, reverse)
