"""Values that outlast a restart or a kill, such as parameters. They are written off the event loop, in order."""

import asyncio
import functools
import logging
import weakref
from collections.abc import Callable
from pathlib import Path

from opcua_onnx.storage.retained_file import DamagedError, Entries, read_entries, retained_file, write_entries
from opcua_onnx.system.off_loop import off_loop

Saved = Callable[[str], None]  # told why the values are not on disk; empty if they are

log = logging.getLogger(__name__)


class Retained:
    """One kind of one model's values. Their owner gives `save` all of them each time, and never changes those given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: Entries = {}  # what is on disk, or on its way there
        self.damage = ""  # why the file was of no use. It stays until the next save, which keeps a copy of it
        try:
            self.entries = read_entries(path)
        except DamagedError as error:
            self.damage = str(error)
        self._on_disk = self.entries
        self._waiting: list[Saved | None] = []
        self.writing: asyncio.Task[None] | None = None

    def save(self, entries: Entries, then: Saved | None = None) -> None:
        """Saves that wait for the disk become one. If it fails, so do they all, and `entries` is what is on disk."""
        if entries == self._on_disk and not (self.writing or self.damage):  # a client may write in every cycle
            if then:
                then("")
            return
        self.entries = entries
        if then or not self._waiting:
            self._waiting.append(then)
        self.writing = self.writing or asyncio.get_running_loop().create_task(self._write())

    async def _write(self) -> None:
        while self._waiting:
            entries, told, self._waiting, failure = self.entries, self._waiting, [], ""
            try:
                await off_loop(functools.partial(write_entries, self.path, entries, bool(self.damage)))
                self._on_disk, self.damage = entries, ""
            except Exception as error:  # also if no thread can be started
                failure = f"{self.path} cannot be written ({getattr(error, 'strerror', None) or error})"
                log.error("%s", failure, extra={"kind": failure})
                self.entries, told, self._waiting = self._on_disk, told + self._waiting, []
            for then in filter(None, told):
                try:
                    then(failure)
                except Exception:
                    log.exception("an internal error, after saving %s", self.path)
        self.writing = None


class RetainedStore:
    """`plant.retained`. A model that is added again gets what its predecessor is still writing."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._open: weakref.WeakValueDictionary[Path, Retained] = weakref.WeakValueDictionary()

    def open(self, model: str, kind: str) -> Retained:
        """Reads the file, which is small. Nothing is written until the first `save`."""
        path = retained_file(self._data_dir, model, kind)
        if (retained := self._open.get(path)) is None or not retained.writing:
            retained = self._open[path] = Retained(path)
        return retained

    async def finish(self, seconds: float) -> None:
        """Wait for the saves that are under way."""
        if writing := [each.writing for each in self._open.values() if each.writing]:
            await asyncio.wait(writing, timeout=seconds)
