"""A model's biases: which version each belongs to, and what is retained of them."""

import hashlib
import json
from collections.abc import Sequence

from opcua_onnx.core.model import Model
from opcua_onnx.core.outputs import Output
from opcua_onnx.core.quality import GOOD, ErrorCode, worse
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.retained.store import Retained, Saved
from opcua_onnx.loading.versions.version import Version
from opcua_onnx.storage.retained_file import Entries, kept_copy

MAX_VERSIONS = 100  # far more than Rollback reaches

_WARNING = "biases"


def bias_digest(version: Version) -> str:
    """The same for versions that differ only in the baseline, `above` or `below`. Stored, so it must never change."""
    files = sorted(item for item in version.files.items() if item[0] != "baseline.file")
    settings = {key: value for key, value in version.settings.items() if key != "baseline"}
    settings["outputs"] = [
        {key: value for key, value in output.items() if key not in ("above", "below")}
        for output in settings.get("outputs", ())
    ]
    return hashlib.sha256(json.dumps([version.model, files, settings], separators=(",", ":")).encode()).hexdigest()


class Biases:
    """Retained as `{versions: {digest: {output: {bias, lost}}}, requests: {output: number}, wasDamaged}`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.digest = Tag("", model.clock.wall())  # of the version being served; empty while there is none
        self._retained: Retained | None = None
        self._entries: Entries = {}
        self._predicted: Sequence[Output] = ()

    def restore(self, retained: Retained) -> None:
        self._retained = retained
        self._read()

    def adopt(self, version: Version, predicted: Sequence[Output]) -> None:
        """`predicted` are Predict's outputs. A call that is under way keeps those of its version, with their bias."""
        self._predicted, old, digest = predicted, self.digest.value, bias_digest(version)
        if digest != old:
            for correction in self._model.corrections.values():
                correction.start_over()
            self.digest.update(digest, self._model.clock.wall())
        if self._entries.get("wasDamaged") and digest not in self._versions:
            assert self._retained
            # A version that comes after the damage has lost nothing, and a Rollback to it must know that.
            self._entries = self._with(digest, self._all_lost() if self._retained.damage and not old else {})
            if old:
                self._save(self._entries)
        self._show()

    def expect_earlier(self, version: Version) -> None:
        """Before a Rollback: that version's biases may have been in a damaged file."""
        if self._entries.get("wasDamaged") and (digest := bias_digest(version)) not in self._versions:
            self._save(self._with(digest, self._all_lost()))

    def accept(self) -> None:
        """After a Reload: the present biases stand for those that were lost."""
        if self._lost():
            self._save(self._with(self.digest.value, {name: {"bias": own["bias"]} for name, own in self._own.items()}))

    def write(self, output: str, bias: float, then: Saved) -> None:
        """It applies at once, and is taken back if it cannot be saved."""
        self._save(self._with(self.digest.value, self._own | {output: {"bias": bias}}), then)

    def follow_sample(self, output: str, bias: float, request: int, then: Saved) -> None:
        """As `write`, but one sample does not make up for a lost bias. `request` is 0 unless it came by tags."""
        entries = self._with(self.digest.value, self._own | {output: self._own.get(output, {}) | {"bias": bias}})
        if request:
            entries["requests"] = entries.get("requests", {}) | {output: request}
        self._save(entries, then)

    def last_request(self, output: str) -> int:
        """The number of the last Request whose sample is in the bias."""
        return int(self._entries.get("requests", {}).get(output, 0))

    @property
    def _versions(self) -> Entries:
        versions: Entries = self._entries.get("versions", {})
        return versions

    @property
    def _own(self) -> Entries:
        own: Entries = self._versions.get(self.digest.value, {})
        return own

    def _with(self, digest: str, biases: Entries) -> Entries:
        others = [item for item in self._versions.items() if item[0] != digest]
        return self._entries | {"versions": dict([*others, (digest, biases)][-MAX_VERSIONS:])}

    def _all_lost(self) -> Entries:
        return {name: {"bias": 0.0, "lost": True} for name in self._model.corrections}

    def _lost(self) -> list[str]:
        return [name for name in self._model.corrections if self._own.get(name, {}).get("lost")]

    def _read(self) -> None:
        assert self._retained
        self._entries = self._retained.entries
        if self._retained.damage and not self._entries:
            self._entries = {"wasDamaged": True}
            if self.digest.value:
                self._entries = self._with(self.digest.value, self._all_lost())

    def _save(self, entries: Entries, then: Saved | None = None) -> None:
        def saved(failure: str) -> None:
            if failure:
                self._read()
            self._show()
            if then:
                then(failure)

        assert self._retained
        self._entries = entries
        self._retained.save(entries, saved)
        self._show()

    def _show(self) -> None:
        model, lost, texts = self._model, self._lost(), []
        if not (model.plan and self.digest.value):
            return
        assert self._retained
        if lost:
            cause = self._retained.damage or f"{kept_copy(self._retained.path)} is damaged"
            texts.append(f"{cause}, so the bias of {', '.join(lost)} is lost: write Bias, or Reload")
        for name, correction in model.corrections.items():
            bias = self._own.get(name, {}).get("bias", 0.0)
            if too_large := not correction.allows(bias):
                texts.append(f"the bias of {name}, {bias:.6g}, is beyond the `limit` now configured: write Bias")
            correction.set_bias(bias, ErrorCode.UNCERTAIN_INPUT.status_code if too_large or name in lost else GOOD)
        for output in self._predicted:
            if output.plan.name in model.corrections:
                output.bias = model.corrections[output.plan.name].bias.value
        model.warnings.set(_WARNING, "; ".join(texts), uncertain=True)
        for request in model.pending if texts else ():  # it was made before the swap, and is run after it
            if request.snapshot:
                request.snapshot.status = worse(request.snapshot.status, model.warnings.doubt)
