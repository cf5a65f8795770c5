"""From an uploaded file to the files of a version, all inside one folder. No ONNX is parsed in this process."""

import contextlib
import shutil
from collections.abc import Mapping
from pathlib import Path

from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.config.versioned import side_files
from opcua_onnx.loading.versions.archive import unpack
from opcua_onnx.loading.versions.shared import MODEL
from opcua_onnx.loading.versions.version import Files, Reader
from opcua_onnx.system.child import Child, EndedError

MAX_UPLOAD_BYTES = 1_000_000_000  # packed, and unpacked
UNPACK_SECONDS = 120
UNPACK_MEMORY = 500_000_000

_BASELINE = "baseline.file"


def open_upload(upload: Path, settings: schema.Model, served: Mapping[str, Path], reader: Reader) -> Files:
    """Replace the upload by its files, beside it. `served` has the live side files. Raises UnusableError or OSError."""
    (folder := upload.with_name("files")).mkdir()
    names = _spread(upload, folder)
    models = [name for name in names if name.lower().endswith(".onnx")]
    if len(models) != 1:
        remedy = "Pack one .onnx file, with its external data, `files` and baseline."
        raise UnusableError(f"the upload holds {len(models)} .onnx files", remedy)
    wanted, side = side_files(settings), {}
    for key, path in wanted.items():
        if twin := next((other for other in wanted.values() if other.name == path.name and other != path), None):
            raise UnusableError(f"{path} and {twin} have one base name", "Rename one in the configuration.")
        if path.name in names:
            side[key] = folder / path.name
        elif key == _BASELINE and key in served:
            side[key] = Path(shutil.copyfile(served[key], upload.with_name("baseline")))
        else:
            remedy = "Upload all of the model's `files` with it, so that a new network never meets an old scaler."
            raise UnusableError(f"the upload lacks {path.name}", remedy)
    reader.turn_to(settings.model_copy(update={"isolate": True}))
    known = [models[0], *reader.model(folder / models[0], Path(models[0])).external, *(p.name for p in wanted.values())]
    if others := [name for name in names if name not in known]:
        cause = (
            f"the upload holds {others[0]!r}, which is neither external data nor a file that the model's entry names"
        )
        raise UnusableError(cause, f"Upload only {', '.join(known)}.")
    return Files(folder / models[0], side)


def _spread(upload: Path, folder: Path) -> list[str]:
    with upload.open("rb") as file:
        is_zip = file.read(2) == b"PK"  # in ONNX, that would be the field 10, which a ModelProto does not have
    if not is_zip:
        upload.rename(folder / MODEL)
        return [MODEL]
    with contextlib.closing(Child(UNPACK_MEMORY)) as child, child.within(UNPACK_SECONDS):
        try:
            names = child.call(unpack, upload, folder, MAX_UPLOAD_BYTES)
        except EndedError as end:
            raise UnusableError(f"unpacking the upload did not succeed ({end})", "Pack it again.") from None
    upload.unlink()
    return names
