"""The part of a dataDir that one server holds: a lock on each of its models, and their histories."""

import contextlib
import logging
import shutil
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.loading.versions.history import History
from opcua_onnx.loading.versions.shared import SharedFiles
from opcua_onnx.system.atomic import make_folder

log = logging.getLogger(__name__)


def uploads_of(data_dir: Path, name: str) -> Path:
    return data_dir / "uploads" / name


class Store:
    """A model's lock covers all that is kept under its name: versions, uploads, logs and a remote model's cache."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self.shared = SharedFiles(data_dir / "versions")
        self._locks: dict[str, FileLock] = {}
        self._histories: dict[str, History] = {}

    def lock(self, name: str) -> None:
        """Raises UnusableError if another server has the model. The system frees the lock of one that is killed."""
        if name in self._locks:
            return
        path = self._data_dir / "locks" / f"{name}.lock"
        lock = FileLock(path, blocking=False, thread_local=False)
        try:
            make_folder(path.parent)
            _allow_another_open_file()
            lock.acquire()
        except Timeout:
            cause = f"another server is serving a model named {name} from {self._data_dir}"
            raise UnusableError(cause, "Stop it, rename one of the models, or give each its own `dataDir`.") from None
        except OSError as error:  # a full or read-only disk must not keep the plant from starting
            log.warning("%s: cannot lock %s: %s", name, path, error.strerror)
            return
        self._locks[name] = lock
        shutil.rmtree(uploads_of(self._data_dir, name), ignore_errors=True)  # what a kill has left

    def history(self, name: str, configured: schema.Model) -> History:
        """Raises UnusableError."""
        if name not in self._histories:
            self._histories[name] = History(self._data_dir, name, configured)
        return self._histories[name]

    def release(self, name: str) -> None:
        self._histories.pop(name, None)
        if lock := self._locks.pop(name, None):
            lock.release()

    def close(self) -> None:
        for name in list(self._locks):
            self.release(name)


def _allow_another_open_file() -> None:
    """Under the usual limit of 1,024, a thousand models' locks would leave no descriptors for clients."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft not in (hard, resource.RLIM_INFINITY):
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft + 1, hard))
