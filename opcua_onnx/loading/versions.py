"""The last few versions of a model, in <dataDir>/versions/<Model>: a folder for each, and their order in history.json.

A model is served from its copy here. ONNX Runtime maps external data into memory, so a model that was served from the
user's own files would change, or crash, when those are overwritten.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from opcua_onnx.backends.model_file import read_model_file
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.system.atomic import make_folder, write_atomically

KEPT = 5  # the one being served among them
FORMAT = 1
UNCOPIED = ""  # in place of a key, while the configured file itself is served

_RESERVE_BYTES = 16_384
_MAX_FILE_BYTES = 2**31  # the most that protobuf holds; more goes into external data
_MODEL, _INCOMING = "model.onnx", "incoming"
_KEY = re.compile(r"[0-9a-f]{64}(-[0-9a-f]{16})?")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(path: Path, external: Iterable[str]) -> str:
    """The file's digest and, since retraining may leave that unchanged, one of its external data."""
    digests = "".join(_sha256(path.parent / name) for name in sorted(external))
    return _sha256(path) + (f"-{hashlib.sha256(digests.encode()).hexdigest()[:16]}" if digests else "")


def _external(path: Path) -> Iterable[str]:
    """The names of a model's data files. What could hang the reading, or use up the memory, is refused first."""
    if path.exists() and not path.is_file():
        raise UnusableError(f"{path} is not a file", "Name the .onnx file.")
    if path.exists() and path.stat().st_size > _MAX_FILE_BYTES:
        raise UnusableError(f"{path} is larger than 2 GiB, so it is not an ONNX model", "Copy the right file there.")
    return read_model_file(path).external


def _sync(folder: Path) -> None:
    """A new name outlasts a power cut only once its folder is on the disk. Windows cannot open a folder to ask that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def fingerprint(path: Path) -> str:
    """Tells whether a file has changed, be it a valid model, a broken one, an unreadable one or none at all."""
    with contextlib.suppress(Exception):  # a corrupt graph can raise anything
        return _key(path, _external(path))
    with contextlib.suppress(OSError):
        return _sha256(path) if path.is_file() else "absent"
    return "unreadable"


class Versions:
    """The stored versions of one model, and which of them is served."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history: list[str] = []  # the one being served is last
        self.skipped: str | None = None  # the fingerprint of a configured file that a start is not to serve
        self.index = folder / "history.json"
        try:
            stored = json.loads(self.index.read_bytes())
            if stored["format"] != FORMAT or not all(map(_KEY.fullmatch, stored["history"])):
                raise ValueError("unknown format")
            self.history, self.skipped = list(stored["history"]), stored["passedOver"]
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, KeyError, TypeError) as error:
            # It may hold a rollback, and so serving the configured file could bring back what was rejected.
            raise UnusableError(
                f"{self.index} is unreadable ({error})", "Delete it to serve the configured file."
            ) from None
        self._saved = self.history, self.skipped

    def path(self, key: str) -> Path:
        return self.folder / key / _MODEL

    def checked(self, key: str) -> str:
        """The key, if its copy is still intact."""
        if fingerprint(self.path(key)) != key:
            raise UnusableError(
                f"the stored version {self.path(key)} is missing or damaged", f"Delete {self.index}, and restart."
            )
        return key

    def store(self, source: Path) -> str:
        """Copy a model with its external data, and give its key. It joins the history only by `record`."""
        external = _external(source)
        key = _key(source, external)
        if fingerprint(self.path(key)) == key:
            return key
        incoming = self.folder / _INCOMING
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            for name, original in {**{name: source.parent / name for name in external}, _MODEL: source}.items():
                make_folder((incoming / name).parent)
                with original.open("rb") as reading, (incoming / name).open("xb") as writing:
                    shutil.copyfileobj(reading, writing)
                    writing.flush()
                    os.fsync(writing.fileno())
                _sync((incoming / name).parent)
            if _key(incoming / _MODEL, external) != key:
                raise UnusableError(f"{source} changed while it was being read", "Try again once it has been copied.")
            shutil.rmtree(self.folder / key, ignore_errors=True)
            incoming.rename(self.folder / key)
            _sync(self.folder)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
        return key

    def record(self, key: str) -> None:
        """This version is served from now on, in place of the last."""
        self._save(self._followed_by(key), None)

    def assume(self, key: str) -> None:
        """As `record`, where the disk will not take it. A later Rollback must still know what came before."""
        self.history = self._followed_by(key)

    def skip(self, key: str) -> None:
        """While the configured file is this version, a start serves the last one in its place."""
        self._save(self.history, key)

    def record_rollback(self, configured: Path) -> None:
        self._save(self.history[:-1], fingerprint(configured))

    def prune(self) -> None:
        """Delete the versions that can no longer be rolled back to, and a copy that a kill cut short."""
        kept = {*self.history, *self._saved[0]}
        with contextlib.suppress(OSError):
            for folder in self.folder.iterdir():
                if folder.name == _INCOMING or (_KEY.fullmatch(folder.name) and folder.name not in kept):
                    shutil.rmtree(folder, ignore_errors=True)

    def _followed_by(self, key: str) -> list[str]:
        copied = [each for each in self.history if each != UNCOPIED]
        return copied if copied[-1:] == [key] else [*copied, key][-KEPT:]

    def _save(self, history: list[str], skipped: str | None) -> None:
        copied = [key for key in history if key != UNCOPIED]
        if (copied, skipped) != self._saved:
            stored = {"format": FORMAT, "history": copied, "passedOver": skipped}
            data, reserve = json.dumps(stored, indent=2).encode(), self.folder / "reserve"
            try:
                write_atomically(self.index, data)
            except OSError:  # logs may have filled the disk, and a Rollback must still be possible
                reserve.unlink(missing_ok=True)
                write_atomically(self.index, data)
            with contextlib.suppress(OSError):
                reserve.write_bytes(bytes(_RESERVE_BYTES))
            _sync(self.folder)
        self._saved = copied, skipped
        self.history, self.skipped = history, skipped
