"""Finds the model that crashed the server, at no cost to a run but one more call.

At a fatal signal, faulthandler appends the stack to <dataDir>/crashes.log. Each model calls ONNX Runtime through a
function that is named after it and its file, so the stack says which it was. A kill or a power cut writes nothing.
Like a signal's handler, what is kept here belongs to the whole process.
"""

import ctypes
import faulthandler
import logging
import os
import re
import signal
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from opcua_onnx.system.atomic import make_folder
from opcua_onnx.system.logs import drain_log

FILE = "crashes.log"
MAX_BYTES = 1_000_000  # past this, a start drops the older half

_MARK = "model-format-1"
_NOTICED = "(found by the next start)\n"
_HEADING = re.compile(r"(?:Fatal Python error|Windows fatal exception): (.*)")

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_blamed: set[str] = set()
_file: tuple[Path, int] | None = None
_is_damaged = False


class Caller(Protocol):
    def __call__(self, function: Callable[..., _T], /, *arguments: Any) -> _T: ...


def caller(model: str, digest: str, uses_threads: bool) -> Caller:
    """A function that calls another, and is to blame for a crash meanwhile."""
    if _file and uses_threads:  # a thread of ONNX Runtime's has no stack of Python's, so all the others must tell
        faulthandler.enable(_file[1], all_threads=True)
    return types.FunctionType(_call.__code__.replace(co_name=_label(model, digest)), globals())


def is_blamed(model: str, digest: str) -> bool:
    """Whether this model has crashed a server of this dataDir, with this file."""
    return bool(_blamed) and _label(model, digest) in _blamed


def warning(model: str, digest: str) -> str:
    """For a model that its configuration does not isolate."""
    if _file and is_blamed(model, digest):
        remedy = "set `isolate: true`, or replace its file"
        return f"it has crashed the server, and so runs isolated (see {_file[0]}): {remedy}"
    if _file and _is_damaged:
        return f"{_file[0]} is damaged, so a model that has crashed may no longer be isolated: delete it, and restart"
    return ""


def watch(data_dir: Path) -> None:
    """Read what earlier crashes have left, and see that the next one leaves the same."""
    global _file
    path = data_dir / FILE
    try:
        make_folder(data_dir)
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o644)  # several servers may share it
        _recall(path, descriptor)
    except OSError as error:  # a full or read-only disk must not keep the plant from starting
        log.warning("a model that crashes the server will not be found: %s: %s", path, error.strerror)
        return
    _file = path, descriptor
    if sys.platform != "win32":
        # faulthandler passes a signal on to the handler that it found. Not SIGSEGV and SIGABRT, which may come from
        # inside malloc: running Python there could hang the server in place of ending it.
        faulthandler.disable()
        for number in (signal.SIGFPE, signal.SIGILL, signal.SIGBUS):
            ctypes.CDLL(None).signal(number, _HANDLER)
    faulthandler.enable(descriptor, all_threads=False)


def culprits(dump: str) -> list[str]:
    """The labels in the thread that crashed or, if that was not Python's, in all threads."""
    own = re.search(r"^Current thread .*?(?:\n\n|\Z)", dump, re.MULTILINE | re.DOTALL)
    return re.findall(rf" in ({_MARK} .*)", own[0] if own else dump)


def _call(function: Callable[..., _T], /, *arguments: Any) -> _T:
    return function(*arguments)


def _label(model: str, digest: str) -> str:
    """As faulthandler would write it."""
    return f"{_MARK} {digest[:16]} {model}".encode("ascii", "backslashreplace").decode()[:400]


def _model(label: str) -> str:
    return label.split(" ", 2)[-1].encode().decode("unicode_escape", "replace")


def _recall(path: Path, descriptor: int) -> None:
    global _is_damaged
    status = os.fstat(descriptor)
    os.lseek(descriptor, max(0, status.st_size - MAX_BYTES), os.SEEK_SET)
    text = os.read(descriptor, MAX_BYTES).decode("ascii", "replace").replace("\r", "")
    _is_damaged = "\0" in text
    _, *parts = _HEADING.split(text)
    for cause, dump in zip(parts[::2], parts[1::2], strict=True):
        labels = culprits(dump)
        _blamed.update(labels)
        if _NOTICED not in dump:
            when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(status.st_mtime))
            where = f"in the model {' or '.join(map(_model, labels))}" if labels else "outside any model"
            log.error("the server crashed at %s (%s), %s; %s has the stack", when, cause, where, path)
    try:
        if status.st_size > MAX_BYTES:
            os.ftruncate(descriptor, 0)
            os.write(descriptor, text[-MAX_BYTES // 2 :].encode("ascii", "replace"))
        if parts and _NOTICED not in parts[-1]:
            os.write(descriptor, f"\n{_NOTICED}\n".encode())
            os.fsync(descriptor)
    except OSError as error:
        log.warning("cannot write %s: %s", path, error.strerror)


def _last_words(number: int) -> None:
    """Runs on the thread that crashed, once the stack has been saved."""
    libc = ctypes.CDLL(None)
    try:
        libc.signal(number, None)
        signal.alarm(2)  # ends the process if anything below should block
        frame: types.FrameType | None = sys._getframe()
        while frame and not frame.f_code.co_name.startswith(_MARK):
            frame = frame.f_back
        where = f" in the model {_model(frame.f_code.co_name)}, which the next start isolates" if frame else ""
        log.critical("the server has crashed (%s)%s", signal.Signals(number).name, where)
        drain_log()
    finally:
        getattr(libc, "raise")(number)


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)(_last_words)
