"""The last few versions of a model, in <dataDir>/versions/<Model>: a folder for each, and their order in history.json.

A model is served from its copy here. ONNX Runtime maps external data into memory, so a model that was served from the
user's own files would change, or crash, when those are overwritten.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.engine.atomic import write_atomically
from opcua_onnx.engine.model_file import read_model_file

KEPT = 5  # the one being served among them
FORMAT = 1

_MODEL = "model.onnx"
_KEY = re.compile(r"[0-9a-f]{64}(-[0-9a-f]{16})?")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _key(path: Path, external: Iterable[str]) -> str:
    """The file's digest and, since retraining may leave that unchanged, one of its external data."""
    digests = "".join(_sha256(path.parent / name) for name in sorted(external))
    return _sha256(path) + (f"-{hashlib.sha256(digests.encode()).hexdigest()[:16]}" if digests else "")


def fingerprint(path: Path) -> str:
    """Tells whether a file has changed, be it a sound model, a broken one or none at all."""
    if not path.is_file():
        return "absent"
    try:
        return _key(path, read_model_file(path).external)
    except UnusableError:
        return _sha256(path)


class Versions:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history: list[str] = []  # the one being served is last
        self.passed_over: str | None = None  # after a rollback, the fingerprint of the configured file
        self._index = folder / "history.json"
        try:
            stored = json.loads(self._index.read_bytes())
            if stored["format"] != FORMAT or not all(map(_KEY.fullmatch, stored["history"])):
                raise ValueError("unknown format")
            self.history, self.passed_over = list(stored["history"]), stored["passedOver"]
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, KeyError, TypeError) as error:
            # It may hold a rollback, and so serving the configured file could bring back what was rejected.
            raise UnusableError(
                f"{self._index} is unreadable ({error})", "Delete it to serve the configured file."
            ) from None

    def path(self, key: str) -> Path:
        """The stored model, checked against its key."""
        path = self.folder / key / _MODEL
        if fingerprint(path) != key:
            raise UnusableError(
                f"the stored version {path} is missing or damaged", f"Delete {self._index}, and restart."
            )
        return path

    def store(self, source: Path) -> str:
        """Copy a model with its external data, and give its key. It joins the history only by `record`."""
        if source.exists() and not source.is_file():
            raise UnusableError(f"{source} is not a file", "Name the .onnx file.")
        external = read_model_file(source).external
        key = _key(source, external)
        if (self.folder / key).is_dir() and fingerprint(self.folder / key / _MODEL) == key:
            return key
        incoming = self.folder / "incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            for name, original in {**{name: source.parent / name for name in external}, _MODEL: source}.items():
                (incoming / name).parent.mkdir(parents=True, exist_ok=True)
                with original.open("rb") as reading, (incoming / name).open("xb") as writing:
                    shutil.copyfileobj(reading, writing)
                    writing.flush()
                    os.fsync(writing.fileno())
            if _key(incoming / _MODEL, external) != key:
                raise UnusableError(f"{source} changed while it was being read", "Try again once it has been copied.")
            shutil.rmtree(self.folder / key, ignore_errors=True)
            incoming.rename(self.folder / key)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
        return key

    def record(self, key: str) -> None:
        """This version is served from now on, in place of the last."""
        self._save(self.history if self.history[-1:] == [key] else [*self.history, key][-KEPT:], None)

    def record_rollback(self, configured: Path) -> None:
        self._save(self.history[:-1], fingerprint(configured))

    def prune(self) -> None:
        """Delete the versions that can no longer be rolled back to."""
        for folder in self.folder.glob("*"):
            if _KEY.fullmatch(folder.name) and folder.name not in self.history:
                shutil.rmtree(folder, ignore_errors=True)

    def _save(self, history: list[str], passed_over: str | None) -> None:
        if (history, passed_over) != (self.history, self.passed_over):
            stored = {"format": FORMAT, "history": history, "passedOver": passed_over}
            write_atomically(self._index, json.dumps(stored, indent=2).encode())
            self.history, self.passed_over = history, passed_over
