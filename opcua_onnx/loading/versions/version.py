"""What a version is: a model file, its side files, and the settings that decide what the numbers mean."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from opcua_onnx.backends.model_file import ModelFile, read_in_child, read_model_file
from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.config.versioned import side_files, version_paths, version_settings
from opcua_onnx.loading.formulas.files import MAX_NPZ_BYTES, require_size

_MAX_FILE_BYTES = 2**31  # the most that protobuf holds; more goes into external data
_QUICK_BYTES = 8_000_000  # protobuf holds the interpreter lock while it parses: some 5 ms for this much

# `assumed`: it was stored in format 1, without settings, and has those that were configured at the upgrade.
Origin = Literal["configured", "upload", "assumed"]


class Files(NamedTuple):
    """Where the files of one version are: at the configured paths, in an upload, or in the store."""

    model: Path
    side: Mapping[str, Path]  # by the names that `side_files` gives


def configured_side_files(settings: schema.Model, folder: Path) -> dict[str, Path]:
    return {name: folder / path for name, path in side_files(settings).items()}


def configured_files(settings: schema.Model, folder: Path) -> Files:
    """`folder` is that of the configuration."""
    assert settings.file
    return Files(folder / settings.file, configured_side_files(settings, folder))


class Version(BaseModel):
    """One version, as history.json holds it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str  # the key of the ONNX file with its external data
    files: dict[str, str]  # the SHA-256 of each side file
    settings: dict[str, Any]
    paths: dict[str, str]  # as they were configured
    origin: Origin = "configured"

    @classmethod
    def of(cls, settings: schema.Model, model: str, files: dict[str, str], origin: Origin = "configured") -> "Version":
        stored, paths = version_settings(settings), version_paths(settings)
        return cls(model=model, files=files, settings=stored, paths=paths, origin=origin)

    @functools.cached_property
    def digest(self) -> str:
        """Info.Version. PLCs and stored histories hold these, so the recipe must never change."""
        parts = [self.model, sorted(self.files.items()), self.settings]
        return hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()


class Reader:
    """Reads and hashes each file once, however many models name it. One serves a single start, check or swap."""

    def __init__(self, may_hold_up: bool = False) -> None:
        """`may_hold_up` says that nothing is being served, so that a large file needs no process to parse it."""
        self._may_hold_up, self._isolates = may_hold_up, False
        self._models: dict[Path, ModelFile] = {}
        self._by_content: dict[str, ModelFile] = {}
        self._digests: dict[Path, str] = {}
        self._last: tuple[schema.Model, Version] | None = None  # it is asked for again, from the stored copies

    def turn_to(self, settings: schema.Model) -> None:
        """The next files are this model's. If it is isolated, this process does not even parse them."""
        self._isolates = settings.isolate

    def model(self, path: Path, original: Path | None = None) -> ModelFile:
        if not (file := self._models.get(path)):
            file = self._models[path] = self._read(path, original or path)
        return file if file.original == (original or path) else replace(file, original=original or path)

    def _read(self, path: Path, original: Path) -> ModelFile:
        """What could hang the reading, or use up the memory, is refused first."""
        if not path.exists():
            return read_model_file(path, original)  # which says so
        if not path.is_file():
            raise UnusableError(f"{path} is not a file", "Name the .onnx file.")
        if (size := path.stat().st_size) > _MAX_FILE_BYTES:
            raise UnusableError(
                f"{path} is larger than 2 GiB, so it is not an ONNX model", "Copy the right file there."
            )
        with contextlib.suppress(KeyError, UnusableError):  # a stored copy is parsed no second time
            return replace(self._by_content[self.sha256(path)], path=path, original=original)
        apart = self._isolates or (size > _QUICK_BYTES and not self._may_hold_up)
        file = read_in_child(path, original) if apart else read_model_file(path, original)
        if not file.external:
            self._by_content[file.digest] = file
        return file

    def sha256(self, path: Path) -> str:
        if path not in self._digests:
            if not path.is_file():
                raise UnusableError(
                    f"there is no file {path}", "Check the path, which is relative to the configuration."
                )
            try:
                with path.open("rb") as file:
                    self._digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise UnusableError(f"cannot read {path}: {error.strerror}", "Check the rights to it.") from None
        return self._digests[path]

    def side_digests(self, paths: Mapping[str, Path]) -> dict[str, str]:
        """A file that formulas could not read is refused before it is hashed or stored."""
        for name, path in paths.items():
            if name.startswith("files.") and path.is_file():
                require_size(path.stat().st_size, MAX_NPZ_BYTES, path)
        return {name: self.sha256(path) for name, path in paths.items()}

    def model_key(self, path: Path) -> str:
        """The file's digest and, since retraining may leave that unchanged, one of its external data."""
        file = self.model(path)
        digests = "".join(self.sha256(path.parent / name) for name in sorted(file.external))
        return file.digest + (f"-{hashlib.sha256(digests.encode()).hexdigest()[:16]}" if digests else "")

    def forget(self, folder: Path) -> None:
        """What lies in this folder has been replaced."""
        prefix = f"{folder}{os.sep}"  # with 1,000 files, `is_relative_to` would take most of a first start
        for known in (self._models, self._digests):
            for path in [path for path in known if str(path).startswith(prefix)]:
                del known[path]

    def version(self, settings: schema.Model, files: Files, origin: Origin = "configured") -> Version:
        """Raises UnusableError."""
        self.turn_to(settings)
        side = self.side_digests(files.side)
        key, last = self.model_key(files.model), self._last
        if not last or last[0] is not settings or (last[1].model, last[1].files, last[1].origin) != (key, side, origin):
            last = self._last = settings, Version.of(settings, key, side, origin)
        return last[1]

    def fingerprint(self, settings: schema.Model, files: Files) -> Version:
        """Tells whether a version has changed, be its files valid, broken, unreadable or absent."""
        self.turn_to(settings)
        side = {name: self.any_digest(path) for name, path in files.side.items()}
        return Version.of(settings, self.any_model_key(files.model), side)

    def any_model_key(self, path: Path) -> str:
        with contextlib.suppress(Exception):  # a corrupt graph can raise anything
            return self.model_key(path)
        return self.any_digest(path)

    def any_digest(self, path: Path) -> str:
        with contextlib.suppress(OSError, UnusableError):
            return self.sha256(path) if path.is_file() else "absent"
        return "unreadable"
