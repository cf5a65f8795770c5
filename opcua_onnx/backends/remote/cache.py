"""What a remote model last looked like, so that its nodes exist while its server is away."""

from pathlib import Path
from typing import Literal

import numpy as np

from opcua_onnx.backends.backend import Attempt, ModelInfo
from opcua_onnx.backends.remote.backend import RemoteBackend
from opcua_onnx.backends.remote.client import METADATA_BYTES
from opcua_onnx.backends.remote.protocol import Message, ModelMetadata, ServerMetadata, Sizes, parse
from opcua_onnx.core.plan import Plan
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.system.atomic import write_atomically


class Entry(Message):
    """The content of one cache file."""

    format: Literal[1]
    url: str
    server: ServerMetadata
    model: ModelMetadata
    fed: dict[str, Sizes]  # the shapes that the trial run was fed,
    results: dict[str, Sizes]  # and those that it gave


def cache_path(data_dir: Path, name: str) -> Path:
    return data_dir / "remote" / f"{name}.json"


def read_entry(path: Path) -> Entry | None:
    """Raises OSError or MalformedError."""
    try:
        with path.open("rb") as file:
            return parse(Entry, file.read(4 * METADATA_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_entry(path: Path, backend: RemoteBackend, plan: Plan) -> None:
    entry = Entry(
        format=1,
        url=backend.info.file,
        server=backend.server,
        model=backend.model,
        fed={block.name: list(block.fed.shape) for block in plan.inputs},
        results={name: list(result.shape) for name, result in plan.results.items()},
    )
    data = entry.model_dump_json(indent=1).encode()
    # A flapping connection must not wear out a flash disk.
    if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
        write_atomically(path, data)


class RecordedTrial:
    """Stands in for the back end while a plan is made. It knows the shapes of the results, and no values."""

    steady = False

    def __init__(self, entry: Entry, info: ModelInfo) -> None:
        self._entry, self.info = entry, info

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        try:
            if {name: list(tensor.shape) for name, tensor in feeds.items()} == self._entry.fed:
                return {name: np.broadcast_to(False, self._entry.results[name]) for name in fetched}
        except (KeyError, ValueError):
            pass
        raise RefusedError(ErrorCode.RUN_FAILED, "the recorded trial run was of other shapes")
