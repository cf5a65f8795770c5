"""The stored files of all models, in <dataDir>/versions/.files, each once and named by its content.

A model is served from its copy here. ONNX Runtime maps external data into memory, so a model that was served from the
user's own files would change, or crash, when those are overwritten.

Several servers may share the folder. A copy is kept while the history or the pins of any model name it. Pinning,
copying and deleting happen under one lock, and reading needs none.
"""

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.loading.versions.version import Reader
from opcua_onnx.system.atomic import make_folder, sync_folder

KEY = re.compile(r"[0-9a-f]{64}(?:-[0-9a-f]{16})?")
MODEL, SIDE = "model.onnx", "content"
HISTORY, PINS = "history.json", "pins"

MAX_DAMAGED = 5

_LOCK_SECONDS = 600  # another server may be copying gigabytes


class SharedFiles:
    """The copies under one dataDir."""

    def __init__(self, versions: Path) -> None:
        self._versions, self._folder = versions, versions / ".files"

    def model(self, key: str) -> Path:
        return self._folder / key / MODEL

    def side(self, digest: str) -> Path:
        return self._folder / f"{digest}.side" / SIDE

    def locked(self) -> FileLock:
        make_folder(self._folder)
        return FileLock(self._versions / ".files.lock", timeout=_LOCK_SECONDS)

    def put_model(self, source: Path, key: str, reader: Reader) -> None:
        """With the lock held."""
        files = {name: source.parent / name for name in reader.model(source).external} | {MODEL: source}
        self._put(files, self.model(key), reader, lambda reader, path: reader.any_model_key(path) == key)

    def put_side(self, source: Path, digest: str, reader: Reader) -> None:
        """With the lock held."""
        self._put({SIDE: source}, self.side(digest), reader, lambda reader, path: reader.any_digest(path) == digest)

    def set_aside(self, copy: Path) -> None:
        """With the lock held: move a damaged copy's folder to .damaged, which keeps the last few."""
        kept = self._versions / ".damaged"
        make_folder(kept)
        shutil.rmtree(kept / copy.name, ignore_errors=True)
        os.utime(copy.rename(kept / copy.name))
        for old in sorted(kept.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-MAX_DAMAGED]:
            shutil.rmtree(old, ignore_errors=True)

    def sweep(self, pause: float = 0.001) -> None:
        """Delete what no model names, and a copy that a kill cut short. While a history is damaged, all is kept.

        Without the `pause` after each model, this would share the interpreter equally with the models that run.
        """
        if not self._folder.is_dir():
            return
        with contextlib.suppress(OSError, ValueError, TypeError), self.locked():
            named: set[str] = set()
            for model in self._versions.iterdir():
                # Pins first: a model drops a pin, without the lock, once its history names that copy.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    named.update(KEY.findall((model / PINS).read_text("latin-1")))
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    named.update(KEY.findall(str(dict(json.loads((model / HISTORY).read_bytes())).get("history"))))
                time.sleep(pause)
            for copy in self._folder.iterdir():
                if copy.stem not in named:
                    shutil.rmtree(copy, ignore_errors=True)

    def _put(
        self, files: Mapping[str, Path], target: Path, reader: Reader, is_intact: Callable[[Reader, Path], bool]
    ) -> None:
        if is_intact(reader, target):
            return
        incoming = self._folder / "incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            for name, original in files.items():
                make_folder((incoming / name).parent)
                with original.open("rb") as reading, (incoming / name).open("xb") as writing:
                    shutil.copyfileobj(reading, writing)
                    writing.flush()
                    os.fsync(writing.fileno())
                sync_folder((incoming / name).parent)
            if target.parent.exists():
                self.set_aside(target.parent)
            incoming.rename(target.parent)
            sync_folder(self._folder)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
        reader.forget(target.parent)
        if not is_intact(reader, target):
            shutil.rmtree(target.parent, ignore_errors=True)
            cause = f"{files[target.name]} changed while it was being read"
            raise UnusableError(cause, "Try again once it has been copied.")
