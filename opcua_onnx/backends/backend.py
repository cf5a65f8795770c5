"""What the engine needs from something that can run a model."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from opcua_onnx.core.tensors.fitting import Declared
from opcua_onnx.core.tensors.operand import DataType, Tensors, show_shape

REMOTE = "Remote"  # how the provider of a remote model begins

_LINGER_SECONDS = 0.1  # for which the watchdog's thread waits for the next attempt


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """An input or output as the model declares it."""

    name: str
    data_type: DataType | None  # None if it has no OPC UA form
    shape: Declared | None  # None if even the rank is open
    onnx_type: str = ""
    classes: tuple[str | int, ...] | None = None  # of a ZipMap
    class_numbers: tuple[int, ...] | None = None  # if it is a classifier's label: those that it can give

    @property
    def is_dynamic(self) -> bool:
        return any(not isinstance(axis, int) for axis in self.shape or ())

    def __str__(self) -> str:
        kind = self.data_type.name if self.data_type else self.onnx_type
        return f"{kind} {'of any shape' if self.shape is None else show_shape(self.shape)}"


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a back end knows of its model: its origin, its provider and its declared tensors."""

    file: str
    digest: str
    provider: str
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    metadata: dict[str, str] = field(default_factory=dict)
    # By input and column, a value that it accepts.
    categories: dict[tuple[str, int], str | int] = field(default_factory=dict)
    failed_providers: dict[str, str] = field(default_factory=dict)  # why each did not start, if that is known


class Attempt:
    """Lets one thread cancel an inference that another is running."""

    def __init__(self) -> None:
        self.abandoned = False
        self._stop: Callable[[], None] | None = None

    def stop_with(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        if self.abandoned:
            stop()

    def abandon(self) -> None:
        self.abandoned = True
        if self._stop:
            self._stop()


class _Watchdog:
    """One thread for the limits of all attempts, since a thread for each costs more than a small model's trial."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._deadlines: dict[Attempt, float] = {}
        self._wakes_at: float | None = None  # None while there is no thread

    def add(self, attempt: Attempt, deadline: float) -> None:
        with self._changed:
            if self._wakes_at is None:
                threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
                self._wakes_at = 0
            elif deadline < self._wakes_at:
                self._changed.notify()
            self._deadlines[attempt] = deadline

    def remove(self, attempt: Attempt) -> None:
        with self._changed:
            self._deadlines.pop(attempt, None)

    def _watch(self) -> None:
        with self._changed:
            try:
                while True:
                    self._wakes_at = min([time.monotonic() + _LINGER_SECONDS, *self._deadlines.values()])
                    self._changed.wait(self._wakes_at - time.monotonic())
                    if not self._deadlines and self._wakes_at <= time.monotonic():
                        return
                    for attempt in [each for each, end in self._deadlines.items() if end <= time.monotonic()]:
                        del self._deadlines[attempt]
                        attempt.abandon()
            finally:
                self._wakes_at = None


_watchdog = _Watchdog()


@contextlib.contextmanager
def limited(seconds: float) -> Iterator[Attempt]:
    """An attempt that is cancelled after this long, for callers off the event loop."""
    _watchdog.add(attempt := Attempt(), time.monotonic() + seconds)
    try:
        yield attempt
    finally:
        _watchdog.remove(attempt)


class Backend(Protocol):
    """Runs inferences for one loaded model."""

    info: ModelInfo
    steady: bool  # it works on the calling thread alone, for a time that does not depend on the data

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        """Block until the tensors named in `fetched` are there. Raises RefusedError."""
