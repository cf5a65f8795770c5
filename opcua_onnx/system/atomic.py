"""Replaces a file in one step, so that neither a reader nor a power cut ever meets half of it."""

import contextlib
import errno
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_LOCK_SECONDS = 30


def _hand_to_folder_owner(path: Path) -> None:
    """`sudo opcua-onnx user add` must not lock the service out."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        folder = path.parent.stat()
        with contextlib.suppress(OSError):  # a file system without owners
            os.chown(path, folder.st_uid, folder.st_gid)


def make_folder(path: Path) -> None:
    for folder in reversed(list(itertools.takewhile(lambda folder: not folder.is_dir(), (path, *path.parents)))):
        folder.mkdir(exist_ok=True)
        _hand_to_folder_owner(folder)


def sync_folder(folder: Path) -> None:
    """A new name outlasts a power cut only once its folder is on the disk. Windows cannot open a folder to ask that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: Path, data: bytes, private: bool = False) -> None:
    """An OSError names `path`, which that of a full disk would not."""
    make_folder(path.parent)
    try:
        _replace(path, data, private)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def changing(path: Path) -> Iterator[None]:
    """Lets one process at a time read a file and write it back. Raises OSError, also after waiting too long."""
    from filelock import FileLock, Timeout

    make_folder(path.parent)
    lock = path.with_name(f".{path.name}.lock")
    try:
        with FileLock(lock, timeout=_LOCK_SECONDS):
            _hand_to_folder_owner(lock)
            yield
    except Timeout:
        raise OSError(errno.EBUSY, "another command is still changing it", str(path)) from None


def _replace(path: Path, data: bytes, private: bool) -> None:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")  # readable by its owner alone
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not private:
            temporary.chmod(0o644)
        _hand_to_folder_owner(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
