"""Replaces a file in one step, so that neither a reader nor a power cut ever meets half of it."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: Path, data: bytes, private: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")  # readable by its owner alone
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not private:
            temporary.chmod(0o644)
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # `sudo opcua-onnx user add` must not lock the service out
            folder = path.parent.stat()
            os.chown(temporary, folder.st_uid, folder.st_gid)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
