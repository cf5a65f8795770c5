"""What the child process of an isolated model does. It imports little, since that is paid at each restart."""

import hashlib
from typing import Any

import numpy as np

from opcua_onnx.backends.backend import ModelInfo
from opcua_onnx.backends.model_file import ModelFile
from opcua_onnx.backends.session import Options, Session
from opcua_onnx.core.tensors.operand import Tensors

Packed = dict[str, Any]  # tensors, of which the small ones are a shape, a type and bytes

_SMALL_BYTES = 65_536

_session: Session


def load(file: ModelFile, options: Options) -> tuple[ModelInfo, list[str]]:
    """The files' digests keep a later child from serving other weights under the same version."""
    global _session
    _session, digests = Session(file, options), []
    for path in (file.path, *(file.path.parent / name for name in file.external)):
        with path.open("rb") as content:
            digests.append(hashlib.file_digest(content, "sha256").hexdigest())
    return _session.info, digests


def run(feeds: Packed, fetched: list[str]) -> Packed:
    return pack(_session.run(unpack(feeds), fetched))


def pack(tensors: Tensors) -> Packed:
    """Pickling a small array takes longer than a small model's run. A large one is spared the further copy."""
    return {
        name: (tensor.shape, tensor.dtype.str, bytearray(tensor.tobytes()))
        if tensor.nbytes <= _SMALL_BYTES and not tensor.dtype.hasobject
        else tensor
        for name, tensor in tensors.items()
    }


def unpack(packed: Packed) -> Tensors:
    return {name: np.ndarray(*each) if isinstance(each, tuple) else each for name, each in packed.items()}
