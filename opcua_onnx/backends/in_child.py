"""What the child process of an isolated model does. It imports little, since that is paid at each restart."""

import hashlib

from opcua_onnx.backends.backend import ModelInfo
from opcua_onnx.backends.model_file import ModelFile
from opcua_onnx.backends.session import Options, Session
from opcua_onnx.core.tensors.operand import Tensors

_session: Session


def load(file: ModelFile, options: Options) -> tuple[ModelInfo, list[str]]:
    """The files' digests keep a later child from serving other weights under the same version."""
    global _session
    _session, digests = Session(file, options), []
    for path in (file.path, *(file.path.parent / name for name in file.external)):
        with path.open("rb") as content:
            digests.append(hashlib.file_digest(content, "sha256").hexdigest())
    return _session.info, digests


def run(feeds: Tensors, fetched: list[str]) -> Tensors:
    return _session.run(feeds, fetched)
