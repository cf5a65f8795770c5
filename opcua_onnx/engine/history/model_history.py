"""A model's history, as its features see it. Without `server.history`, nothing is kept and every read is empty."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from opcua_onnx.core.history import Bucket, Entry, Sample
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.tag import Tag
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.engine.history.journal import Journal
from opcua_onnx.engine.history.recorder import Recorder
from opcua_onnx.storage.history.database import Key
from opcua_onnx.storage.history.trends import trend

MAX_ENTRIES = 1000  # in one read of the journal
SAMPLES_AT_ONCE = 5000


class _Stored(NamedTuple):
    recorder: Recorder
    key: Key

    async def read(self, time: int, count: int, reverse: bool = False) -> list[Sample]:
        return await self.recorder.read(lambda reader: reader.samples(self.key, time, count, reverse))


class ModelHistory:
    """`runner.history`. Paths are those of the nodes, such as `Outputs.Score`. Reads raise HistoryError."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._wanted: dict[str, tuple[Key, Tag, bool]] = {}
        self._undo: dict[str, Undo] = {}
        self._recorder: Recorder | None = None
        self._journal: Journal | None = None

    @property
    def paths(self) -> list[str]:
        """What is being recorded. Empty if, and only if, history is off."""
        return list(self._undo)

    def record(self, path: str, tag: Tag, data_type: DataType = DataType.DOUBLE, each_change: bool = False) -> None:
        """Record this scalar tag until the model is removed. Any node that shows it then answers HistoryRead."""
        each_change |= data_type in (DataType.BOOL, DataType.STRING)
        wanted = Key(self._model, path, data_type.name), tag, each_change
        if self._wanted.get(path) != wanted:
            self._stop(path)
            self._wanted[path] = wanted
            self._start(path)

    def note(self, kind: str, text: str) -> None:
        """Add a line to the journal, such as `note("alarm", "Worn was acknowledged by anna")`."""
        if self._journal:
            self._journal.note(kind, text)

    async def trend(self, path: str, since: int, until: int, count: int = 600) -> list[Bucket]:
        """About `count` buckets, 2,000 at most. The time that this takes hardly depends on the range."""
        if not self._recorder or path not in self._wanted:
            return []
        key, error_code = self._wanted[path][0], self._wanted["ErrorCode"][0]
        return await self._recorder.read(lambda reader: trend(reader, key, error_code, since, until, count))

    async def journal(self, since: int, until: int, count: int = 200) -> list[Entry]:
        """The newest faults, alarms, swaps and down times that touch this range, newest first."""
        if not self._recorder:
            return []
        count = min(max(count, 0), MAX_ENTRIES)
        return await self._recorder.read(lambda reader: reader.journal(self._model, since, until, count))

    async def samples(self, path: str, since: int, until: int) -> AsyncIterator[Sample]:
        """The sample that held at `since`, then each one up to `until`, the Bad ones included."""
        if not self._recorder or path not in self._wanted:
            return
        stored = _Stored(self._recorder, self._wanted[path][0])
        page = await stored.read(since, 1, reverse=True) + await stored.read(since + 1, SAMPLES_AT_ONCE)
        while page:
            for sample in page:
                if sample.time > until:
                    return
                yield sample
            page = await stored.read(max(page[-1].time, since) + 1, SAMPLES_AT_ONCE)

    def connect(self, recorder: Recorder, journal: Journal) -> Undo:
        self._recorder, self._journal = recorder, journal
        for path in self._wanted:
            self._start(path)

        def disconnect() -> None:
            for path in self.paths:
                self._stop(path)
            self._recorder = self._journal = None
            self._wanted.clear()

        return disconnect

    def _start(self, path: str) -> None:
        if self._recorder:
            key, tag, each_change = self._wanted[path]
            tag.history = _Stored(self._recorder, key)
            self._undo[path] = self._recorder.add(key, tag, each_change)

    def _stop(self, path: str) -> None:
        with contextlib.suppress(KeyError):
            self._undo.pop(path)()
            self._wanted[path][1].history = None
