"""Inference in a child process, so that a model that crashes, hangs or eats memory harms only itself."""

import contextlib
import logging
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import replace

from opcua_onnx.backends import in_child, providers
from opcua_onnx.backends.backend import Attempt, ModelInfo
from opcua_onnx.backends.local import session_options
from opcua_onnx.backends.model_file import ModelFile
from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.system.child import Child, EndedError, describe_exit

LOAD_SECONDS = 120
COMPILING_SECONDS = 1800  # TensorRT and its like build their engine as they load, or in the first run
RESTART_DELAYS = (0, 1, 2, 4, 8, 16, 32, 60)  # a child that has lasted as long as the last starts the series again
GRACE_SECONDS = 1  # for a run that is given up before its timeout, by a Reset or a stop

log = logging.getLogger(__name__)


def load_seconds(settings: schema.Model) -> float:
    return LOAD_SECONDS if providers.full_name(settings.providers[0].name) == providers.CPU else COMPILING_SECONDS


class IsolatedBackend:
    """A session in a process of its own, which is started again when it ends, until this is closed or freed."""

    steady = False

    def __init__(self, file: ModelFile, settings: schema.Model, shown_as: str) -> None:
        """Blocks until the model has loaded. Raises UnusableError."""
        self._keeper = keeper = _Keeper(file, settings)
        self.close = weakref.finalize(self, keeper.close)
        self.info = replace(keeper.first_load(), file=shown_as)

    @property
    def pid(self) -> int | None:
        """Of the child, while it is ready for runs."""
        return child.pid if (child := self._keeper.ready) else None

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        return self._keeper.run(feeds, fetched, attempt or Attempt())


class _Keeper:
    """Keeps one child running, from a thread of its own, and lets runs use it in turn."""

    def __init__(self, file: ModelFile, settings: schema.Model) -> None:
        self._file, self._settings, self._options = file, settings, session_options(settings)
        self._changed = threading.Condition()  # guards all that follows
        self.ready: Child | None = None
        self._child: Child | None = None  # from its start, and so while it loads too
        self._user: Attempt | None = None  # of the run that the child is in
        self._outage = ""  # why runs are refused. While a child loads, they wait for it
        self._killed_for: str | None = None  # empty if that was no fault of the model
        self._is_closed = False
        self._first: tuple[ModelInfo, list[str]] | UnusableError | None = None
        self._warm_up: tuple[in_child.Packed, list[str]] | None = None  # the trial run

    def first_load(self) -> ModelInfo:
        threading.Thread(target=self._keep, name="isolated", daemon=True).start()
        with self._changed:
            first = self._changed.wait_for(lambda: self._first)
        assert first
        if isinstance(first, UnusableError):
            raise UnusableError(first.cause, first.remedy)
        return first[0]

    def close(self) -> None:
        with self._changed:
            self._is_closed, self._outage = True, "the model has been unloaded"
            self._changed.notify_all()
            if self._child:
                self._child.kill()

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt) -> Tensors:
        packed = in_child.pack(feeds)
        with self._turn(attempt) as child:
            deadline = time.monotonic() + self._settings.timeout
            attempt.stop_with(lambda: self._give_up(attempt, deadline))
            try:
                results = child.call(in_child.run, packed, fetched)
            except EndedError as end:
                with self._changed:
                    self.ready = None
                raise RefusedError(ErrorCode.RUN_FAILED, self._explain(end.status)) from None
            except MemoryError:
                raise RefusedError(ErrorCode.RUN_FAILED, f"the model ran out of memory{self._limit()}") from None
            except RefusedError as refusal:
                if "alloc" in str(refusal):
                    raise RefusedError(ErrorCode.RUN_FAILED, f"{refusal}{self._limit()}") from None
                raise
            finally:
                attempt.stop_with(lambda: None)  # or the attempt would refer to itself, and wait for the collector
        self._warm_up = self._warm_up or (packed, fetched)
        return in_child.unpack(results)

    @contextlib.contextmanager
    def _turn(self, attempt: Attempt) -> Iterator[Child]:
        attempt.stop_with(self._wake)
        with self._changed:
            while not (child := self.ready) or self._user or self._outage or attempt.abandoned:
                if self._outage or attempt.abandoned:
                    raise RefusedError(ErrorCode.RUN_FAILED, self._outage or "the run was given up")
                self._changed.wait()
            self._user = attempt
        try:
            yield child
        finally:
            with self._changed:
                self._user = None
                self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _give_up(self, attempt: Attempt, deadline: float) -> None:
        """A run that lost its time by waiting for its turn must not cost a healthy child its life."""
        left = deadline - time.monotonic()

        def kill() -> None:
            with self._changed:
                if self._user is attempt and self.ready:
                    late = f"the model's process was killed after its timeout of {self._settings.timeout:g} s"
                    self._killed_for = late if left <= GRACE_SECONDS else ""
                    self.ready.kill()
                    self.ready = None

        timer = threading.Timer(min(left, GRACE_SECONDS), kill)
        timer.daemon = True
        try:
            timer.start()
        except RuntimeError:  # no thread is to be had
            kill()

    def _keep(self) -> None:
        failures = 0
        while not self._is_closed:
            try:
                cause, lasted = self._live()
            except Exception as error:
                failure = self._as_unusable(error)
                cause, lasted = failure.cause, 0
                with self._changed:
                    if not self._first:
                        self._first = failure
                        self._changed.notify_all()
                        return
            if lasted >= RESTART_DELAYS[-1]:
                failures = 0
            if cause and not self._is_closed:
                self._pause(cause, RESTART_DELAYS[min(failures, len(RESTART_DELAYS) - 1)])
                failures += 1

    def _live(self) -> tuple[str, float]:
        """The life of one child: why it ended, and for how long it was ready."""
        child = Child(self._settings.max_memory)
        try:
            with self._changed:
                self._child, self._killed_for = child, None
                if self._is_closed:
                    child.kill()
            with child.within(load_seconds(self._settings)):
                loaded = child.call(in_child.load, self._file, self._options)
                if isinstance(self._first, tuple) and loaded[1] != self._first[1]:
                    raise UnusableError(f"{self._file.path} has changed since it was first loaded", "Call Reload.")
                if self._warm_up:  # a first run may take longer than `timeout`
                    child.call(in_child.run, *self._warm_up)
            with self._changed:
                self.ready, self._first = child, self._first or loaded
                self._changed.notify_all()
            since, status = time.monotonic(), child.wait()
            return "" if self._killed_for == "" else self._explain(status), time.monotonic() - since
        finally:
            with self._changed:
                self.ready = None
                self._changed.wait_for(lambda: not self._user)
            child.close()

    def _pause(self, cause: str, delay: float) -> None:
        name = self._settings.place().entry or self._file.original
        log.warning("%s: %s, and is started again in %g s", name, cause, delay, extra={"kind": cause})
        with self._changed:
            if delay and not self._is_closed:
                self._outage = f"{cause}; it is started again after {delay:g} s"
                self._changed.notify_all()
                if not self._changed.wait_for(lambda: self._is_closed, delay):
                    self._outage = ""

    def _explain(self, status: int) -> str:
        return self._killed_for or f"the model's process ended ({describe_exit(status)})"

    def _limit(self) -> str:
        return f" (`maxMemory` is {self._settings.max_memory:,} bytes)" if self._settings.max_memory else ""

    def _as_unusable(self, error: Exception) -> UnusableError:
        """Why a child did not get ready."""
        file, limit = self._file.original, self._limit()
        remedy = "Raise `maxMemory`, or have the model checked." if limit else "Have the model checked."
        if isinstance(error, UnusableError):
            return UnusableError(error.cause + limit, remedy) if limit and "alloc" in error.cause else error
        if not isinstance(error, EndedError):
            return UnusableError(f"a process for {file} did not start: {error!r}{limit}", remedy)
        if self._child and self._child.is_late:
            return UnusableError(f"{file} had not loaded after {load_seconds(self._settings):g} s", remedy)
        return UnusableError(f"{file} crashed the loader ({error}){limit}", remedy)
