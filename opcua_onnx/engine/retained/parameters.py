"""A model's parameters: their tags, the values that its formulas get, and what is retained of them."""

import logging
from collections.abc import Mapping

from opcua_onnx.config import schema
from opcua_onnx.core.model import Model
from opcua_onnx.core.quality import GOOD, ErrorCode
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.retained.store import Retained, Saved
from opcua_onnx.storage.retained_file import Entries, kept_copy

_WARNING = "parameters"

log = logging.getLogger(__name__)


class Parameters:
    """A written one is retained as `{configured, value}`. Its `value` is null if that was lost with a damaged file."""

    def __init__(self, name: str, settings: Mapping[str, schema.Parameter], model: Model) -> None:
        self._name, self.settings, self._model = name, settings, model
        self.tags = {name: Tag(parameter.value, model.clock.wall()) for name, parameter in settings.items()}
        self._retained: Retained | None = None
        self._entries: Entries = {}

    def restore(self, retained: Retained) -> None:
        self._retained = retained
        self._show_retained()

    def start(self) -> None:
        """Drop what the configuration has overruled, or it would come back with the old configuration."""
        if self._retained and (dropped := self._retained.entries.keys() - self._entries.keys()):
            log.warning("%s: the configuration has replaced what was written to %s", self._name, ", ".join(dropped))
            self._retained.save(self._entries)

    def write(self, name: str, value: float, then: Saved) -> None:
        """Give a value that the parameter allows. It applies at once, and is taken back if it cannot be saved."""
        self._save(self._entries | {name: {"configured": self.settings[name].value, "value": value}}, then)

    def accept(self) -> None:
        """After a Reload: the configured values stand for those that were lost."""
        if self._lost():
            self._save({name: entry for name, entry in self._entries.items() if entry["value"] is not None}, None)

    def _save(self, entries: Entries, then: Saved | None) -> None:
        def saved(failure: str) -> None:
            self._show_retained()
            if then:
                then(failure)

        assert self._retained
        self._retained.save(entries, saved)
        self._show(entries)

    def _lost(self) -> list[str]:
        return [name for name, entry in self._entries.items() if entry["value"] is None]

    def _show_retained(self) -> None:
        assert self._retained
        entries = {}
        for name, parameter in self.settings.items():
            lost = {"configured": parameter.value, "value": None}
            entry = self._retained.entries.get(name, lost if self._retained.damage else {})
            stands = entry.get("configured") == parameter.value
            if stands and (entry["value"] is None or parameter.allows(entry["value"])):
                entries[name] = entry
        self._show(entries)

    def _show(self, entries: Entries) -> None:
        self._entries, now = entries, self._model.clock.wall()
        lost = self._lost()
        for name, tag in self.tags.items():
            value = entries[name]["value"] if name in entries and name not in lost else self.settings[name].value
            status_code = ErrorCode.UNCERTAIN_INPUT.status_code if name in lost else GOOD
            self._model.inputs.parameters[name] = value
            if (value, status_code) != (tag.value, tag.status_code):
                tag.set(value, status_code, now, now)
        self._model.warnings.set(_WARNING, self._warning(lost) if lost else "", uncertain=True)

    def _warning(self, lost: list[str]) -> str:
        assert self._retained
        cause = self._retained.damage or f"{kept_copy(self._retained.path)} is damaged"
        return f"{cause}, so what was written to {', '.join(lost)} is lost: write each again, or Reload"
