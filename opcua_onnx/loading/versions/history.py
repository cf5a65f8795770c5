"""The last few versions of one model, in <dataDir>/versions/<Model>/history.json. docs/lifecycle.md has the format."""

import contextlib
import json
import shutil
from pathlib import Path
from typing import Any

from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.loading.versions.shared import HISTORY, KEY, MODEL, PINS, SharedFiles
from opcua_onnx.loading.versions.version import Files, Reader, Version
from opcua_onnx.system.atomic import make_folder, sync_folder, write_atomically

KEPT = 5  # the one being served among them
FORMAT = 2

_RESERVE_BYTES = 16_384  # beyond the size of the history


class History:
    """The stored versions of one model, and which of them is served. Only the holder of its lock may change it."""

    def __init__(self, data_dir: Path, name: str, configured: schema.Model) -> None:
        self.folder = data_dir / "versions" / name
        self.index = self.folder / HISTORY
        self.shared = SharedFiles(self.folder.parent)
        self.versions: list[Version] = []  # the one being served is last
        self.passed_over: Version | None = None  # while this is what is configured, a start serves the last one
        self.tensors: Any = None  # of the last version that was loaded; saved with the next change
        self.lost = ""  # why the file is of no use. It is left as it is until a version is recorded
        self._uncopied: Version | None = None  # is served from the configured files, for want of room
        self._saved: Any = None
        try:
            self._saved = json.loads(self.index.read_bytes())
            self._read(self._saved, configured)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, KeyError, TypeError) as error:
            self.lost = f"{self.index} is unreadable ({str(error).splitlines()[0]})"
            self._saved, self.versions, self.passed_over = None, [], None

    def _read(self, stored: Any, configured: schema.Model) -> None:
        if stored["format"] == 1:
            # It kept no settings, and served every version under the configured ones. They are fixed at the first
            # start that finds it, so that no later change of the configuration reaches these versions.
            self.versions = [Version.of(configured, key, {}, "assumed") for key in stored["history"]]
            self.passed_over = Version.of(configured, stored["passedOver"], {}) if stored["passedOver"] else None
        elif stored["format"] == FORMAT:
            self.versions = list(map(_from_json, stored["history"]))
            self.passed_over = stored["passedOver"] and _from_json(stored["passedOver"])
            self.tensors = stored.get("tensors")
        else:
            raise ValueError("unknown format")
        if not all(KEY.fullmatch(key) for version in self.versions for key in _keys(version)):
            raise ValueError("a version has no digest")

    def holds_back(self, configured: Version) -> bool:
        """Whether a Rollback, an upload or a failed trial has put the last version in the place of this one."""
        return bool(self.versions and self.passed_over and self.passed_over.digest == configured.digest)

    def files(self, version: Version) -> Files:
        own = self.folder / version.model / MODEL  # where format 1 kept it
        side = {name: self.shared.side(digest) for name, digest in version.files.items()}
        return Files(own if own.parent.is_dir() else self.shared.model(version.model), side)

    def checked_files(self, version: Version, reader: Reader) -> Files:
        """The copies, if they are still intact."""
        if damaged := self.damaged(version, reader):
            cause = f"the stored version {damaged} is missing or damaged"
            raise UnusableError(cause, "Put that version's files at the configured paths, and call Reload.")
        return self.files(version)

    def require_weights(self, version: Version, source: Files, reader: Reader) -> None:
        """A power cut can leave a file at its full size with only zeros in it. As external data, that would load."""
        if not self.versions or self.versions[-1].model == version.model:
            return
        before = self.files(self.versions[-1]).model.parent
        for name in reader.model(source.model).external:
            path = source.model.parent / name
            if reader.sha256(path) != reader.any_digest(before / name) and _is_all_zeros(path):
                remedy = f"Copy it again. If it is meant to, delete {self.index} and restart."
                raise UnusableError(f"{path} holds only zeros", remedy)

    def store(self, version: Version, source: Files, reader: Reader) -> None:
        """Copy a version's files, which are kept until `prune`. It joins the history only by `record`."""
        if self._is_recorded(version) and not self.damaged(version, reader):
            return
        with self.shared.locked():
            make_folder(self.folder)
            with (self.folder / PINS).open("a") as pins:  # not synced: they matter only while this server runs
                print(json.dumps(_keys(version)), file=pins)
            self.shared.put_model(source.model, version.model, reader)
            for name, digest in version.files.items():
                self.shared.put_side(source.side[name], digest, reader)
            own = self.folder / version.model
            if own.is_dir() and reader.any_model_key(own / MODEL) != version.model:
                self.shared.set_aside(own)
        shutil.rmtree(own, ignore_errors=True)

    def record(self, version: Version, in_place_of: Version | None = None) -> None:
        """This version is served from now on. Unless it is the configured one, `in_place_of` says which that is."""
        self._save(self._followed_by(version), in_place_of)

    def assume(self, version: Version, copied: bool) -> None:
        """As `record`, where the disk will not take it. A later Rollback must still know what came before."""
        self.versions = self._followed_by(version)
        self._uncopied = None if copied else version

    def pass_over(self, configured: Version) -> None:
        """While this version is the configured one, a start serves the last one in its place."""
        if not self.lost:
            self._save(self.versions, configured)

    def record_rollback(self, configured: Version) -> None:
        self._save(self.versions[:-1], configured)

    def prune(self) -> None:
        """Give up the copies that can no longer be rolled back to. `SharedFiles.sweep` then deletes them."""
        if self.lost:
            return
        kept = {version.model for version in self.versions}
        with contextlib.suppress(OSError):
            for own in self.folder.iterdir():
                if own.name == "incoming" or (KEY.fullmatch(own.name) and own.name not in kept | self._recorded()):
                    shutil.rmtree(own, ignore_errors=True)
            if all(self._is_recorded(version) for version in self.versions if version is not self._uncopied):
                (self.folder / PINS).unlink(missing_ok=True)

    def _recorded(self) -> set[str]:
        return set(KEY.findall(str(self._saved["history"]))) if self._saved else set()

    def _is_recorded(self, version: Version) -> bool:
        return self._recorded().issuperset(_keys(version))

    def damaged(self, version: Version, reader: Reader) -> Path | None:
        """A copy that is not as it was stored. For a model with external data, that is the folder of both."""
        files = self.files(version)
        if reader.any_model_key(files.model) != version.model:
            return files.model.parent if "-" in version.model else files.model
        return next((path for name, path in files.side.items() if reader.any_digest(path) != version.files[name]), None)

    def _followed_by(self, version: Version) -> list[Version]:
        copied = [each for each in self.versions if each is not self._uncopied]
        return [*(copied[:-1] if copied and copied[-1].digest == version.digest else copied), version][-KEPT:]

    def _save(self, versions: list[Version], passed_over: Version | None) -> None:
        copied = [_as_json(version) for version in versions if version is not self._uncopied]
        stored = {"format": FORMAT, "history": copied, "passedOver": passed_over and _as_json(passed_over)}
        if self.tensors:
            stored["tensors"] = self.tensors
        if self.lost:
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(self.index, f"{self.index}.damaged")
        if stored != self._saved:
            data, reserve = json.dumps(stored, indent=1).encode(), self.folder / "reserve"
            try:
                write_atomically(self.index, data)
            except OSError:  # logs may have filled the disk, and a Rollback must still be possible
                reserve.unlink(missing_ok=True)
                write_atomically(self.index, data)
            if self._saved:  # a first version has no Rollback, and a start would record it again
                with contextlib.suppress(OSError):
                    reserve.write_bytes(bytes(_RESERVE_BYTES + len(data)))
                sync_folder(self.folder)
        self._saved, self.versions, self.passed_over, self.lost = stored, versions, passed_over, ""


def _is_all_zeros(path: Path) -> bool:
    with path.open("rb") as file:
        return not any(block.strip(b"\0") for block in iter(lambda: file.read(2**20), b""))


def _keys(version: Version) -> list[str]:
    return [version.model, *version.files.values()]


def _as_json(version: Version) -> dict[str, Any]:
    return {"version": version.digest, **version.model_dump()}


def _from_json(entry: dict[str, Any]) -> Version:
    version = Version.model_validate({key: entry[key] for key in Version.model_fields})
    if version.digest != entry["version"] or "file" not in version.paths:
        raise ValueError("a version does not match its digest")
    return version
