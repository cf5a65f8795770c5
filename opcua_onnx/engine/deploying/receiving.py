"""The file that a client uploads, from its first byte until Stage takes it."""

import asyncio
import logging
import shutil
import tempfile
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from opcua_onnx.core.listeners import Listeners
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.loading.versions.upload import MAX_UPLOAD_BYTES
from opcua_onnx.system.off_loop import off_loop

IDLE_SECONDS = 600  # without a Write or a Stage, after which it counts as abandoned
MAX_WAITING_BYTES = 64 * 2**20  # received, and not yet on the disk

log = logging.getLogger(__name__)


def delete_folder(folder: Path) -> None:
    """Deleting a gigabyte takes too long for the event loop. The process waits for it before it exits."""
    try:
        threading.Thread(target=shutil.rmtree, args=(folder, True), daemon=False).start()
    except RuntimeError:  # no thread is to be had
        shutil.rmtree(folder, ignore_errors=True)


class TooLargeError(Exception):
    """The upload has passed a limit."""


class Receiver:
    """Holds at most one upload, in a folder of its own. Whatever goes wrong with it deletes it."""

    def __init__(self, model: str, parent: Path, clock: Clock) -> None:
        self._model, self._parent, self._clock = model, parent, clock
        self.size = Tag(0, clock.wall())
        self.on_drop: Listeners[()] = Listeners()
        self._file: Path | None = None
        self._is_complete, self._waiting = False, 0
        self._turn = asyncio.Lock()
        self._dropped: list[Path] = []
        self._timer: asyncio.TimerHandle | None = None

    def begin(self) -> None:
        """In place of an earlier one. Raises OSError."""
        self.drop("another has begun")
        self._parent.mkdir(parents=True, exist_ok=True)
        self._file = Path(tempfile.mkdtemp(dir=self._parent)) / "upload"
        self._touch()

    def write(self, position: int, data: bytes) -> Coroutine[Any, Any, None]:
        """Raises TooLargeError at once. What it gives writes in the order of the calls, or raises OSError."""
        assert self._file
        if position + len(data) > MAX_UPLOAD_BYTES:
            raise TooLargeError(f"an upload may have {MAX_UPLOAD_BYTES:,} bytes")
        if self._waiting > MAX_WAITING_BYTES:
            raise TooLargeError(f"more than {MAX_WAITING_BYTES:,} bytes wait for the disk")
        self._waiting += len(data)
        self.size.update(max(self.size.value, position + len(data)), self._clock.wall())
        self._touch()
        return self._write(self._file, position, data)

    async def complete(self) -> bool:
        """Wait for the writes. False if the upload has been dropped meanwhile."""
        file = self._file
        async with self._turn:
            if not file or file != self._file:
                return False
        self._is_complete = True
        self._touch()
        return True

    def take(self) -> Path | None:
        """A complete upload. Its folder is the caller's from now on."""
        file = self._file if self._is_complete and self.size.value else None
        if file:
            self._forget()
        return file

    def drop(self, why: str) -> None:
        if file := self._file:
            log.info("%s: an upload of %d bytes is deleted, since %s", self._model, self.size.value, why)
            self._forget()
            if not self._turn.locked():
                delete_folder(file.parent)
            else:  # a thread is writing, and Windows deletes no open file
                self._dropped.append(file.parent)
            self.on_drop.notify()

    async def _write(self, file: Path, position: int, data: bytes) -> None:
        def to_disk() -> None:
            file.touch()
            with file.open("r+b") as writing:
                writing.seek(position)
                writing.write(data)

        try:
            async with self._turn:
                if file == self._file:
                    await off_loop(to_disk)
        except (OSError, RuntimeError) as error:  # the latter if no thread can be started
            if file == self._file:
                self.drop(f"it could not be written: {error}")
            raise OSError(str(error)) from None
        finally:
            self._waiting -= len(data)
            while self._dropped and not self._turn.locked():
                delete_folder(self._dropped.pop())

    def _touch(self) -> None:
        if self._timer:
            self._timer.cancel()
        why = f"nothing has been done with it for {IDLE_SECONDS:g} s"
        self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.drop, why)

    def _forget(self) -> None:
        assert self._timer
        self._timer.cancel()
        self._file, self._timer, self._is_complete = None, None, False
        self.size.update(0, self._clock.wall())
