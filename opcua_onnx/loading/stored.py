"""Loads a stored version: its copies, under its own settings."""

from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Report, UnusableError
from opcua_onnx.config.loader import Config
from opcua_onnx.config.versioned import restored, side_files
from opcua_onnx.loading.models import Loaded, load_file
from opcua_onnx.loading.versions.history import History
from opcua_onnx.loading.versions.version import Files, Reader, Version


class Stored(NamedTuple):
    """All that is needed to load a version, in this process or in another."""

    settings: schema.Model
    files: Files
    original: Path  # what messages call the model file
    max_bytes: int

    def load(self, report: Report, reader: Reader | None = None) -> Loaded | None:
        model, side = self.files
        return load_file(model, self.settings, self.max_bytes, report, self.original, side, reader)


def settings_of(version: Version, current: schema.Model) -> schema.Model:
    """The version's own settings, and the current ones for all that lies outside a version."""
    try:
        settings = restored(current, version.settings, version.paths)
    except ValidationError:
        cause = f"version {version.digest[:12]} has settings that this release does not know"
        raise UnusableError(cause, "Use the release that stored it, or Reload.") from None
    if missing := side_files(settings).keys() - version.files.keys():
        raise UnusableError(f"version {version.digest[:12]} was stored without `{min(missing)}`", "Reload instead.")
    return settings


def open_stored(history: History, version: Version, current: schema.Model, config: Config, reader: Reader) -> Stored:
    """Raises UnusableError if a copy is damaged."""
    reader.turn_to(current)
    files, original = history.checked_files(version, reader), config.resolve(Path(version.paths["file"]))
    return Stored(settings_of(version, current), files, original, config.server.max_tensor_bytes)
