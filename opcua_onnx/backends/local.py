"""Inference in this process, on ONNX Runtime."""

import contextlib
import weakref
from dataclasses import replace

from opcua_onnx.backends import providers
from opcua_onnx.backends.backend import Attempt
from opcua_onnx.backends.model_file import ModelFile
from opcua_onnx.backends.session import Options, Session
from opcua_onnx.config import schema
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.system import crashes

_sessions: weakref.WeakValueDictionary[object, Session] = weakref.WeakValueDictionary()


class LocalBackend:
    """One model's use of a session, which it shares with all others that have the same file and options."""

    def __init__(self, file: ModelFile, settings: schema.Model, shown_as: str) -> None:
        options = session_options(settings)
        alone = options.providers[0][0] == providers.CPU and options.threads == 1
        self._call = crashes.caller(settings.place().entry, file.digest, uses_threads=not alone)
        self.session = self._call(_shared_session, file, options)
        self.info = replace(self.session.info, file=shown_as)
        self.steady = file.steady and self.info.provider == providers.CPU and settings.threads == 1

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        return self._call(self.session.run, feeds, fetched, attempt)


def session_options(settings: schema.Model) -> Options:
    """Raises UnusableError if this build of ONNX Runtime has none of the providers."""
    chosen = tuple((name, tuple(sorted(each.items()))) for name, each in providers.available(settings.providers))
    return Options(chosen, settings.threads, tuple(sorted(settings.session_options.items())))


def _shared_session(file: ModelFile, options: Options) -> Session:
    external = []  # the file's digest does not cover these
    for name in file.external:
        with contextlib.suppress(OSError):
            status = (file.path.parent / name).stat()
            external.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    key = file.path, file.digest, tuple(external), options
    if session := _sessions.get(key):
        return session
    session = Session(file, options)
    # A Reload is to try a failed provider again, and a stuck run must not hold up other models.
    if not session.info.failed_providers and not session.takes_turns:
        _sessions[key] = session
    return session
