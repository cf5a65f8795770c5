"""The data logger's sample counter. The files are the sink's business."""

from collections.abc import Callable, Sequence
from typing import Protocol

from opcua_onnx.core.collect.buffers import Columns
from opcua_onnx.core.plan import InputPlan
from opcua_onnx.core.tag import Clock, Tag


class LogSink(Protocol):
    """One log: a file for each input with datapoints."""

    def append(self, stamp: int, quality: int, columns: list[Columns]) -> None: ...

    def close(self) -> None: ...


# Opens a log of these inputs that starts at this time. The sink calls back once, when its files are complete: with ""
# or with why it ended early.
OpenLog = Callable[[Sequence[InputPlan], int, Callable[[str], None]], LogSink]


class Logger:
    """Counts down the rows of one log at a time."""

    def __init__(self, open_log: OpenLog, failed: Callable[[str], None], clock: Clock) -> None:
        self.sample_count = Tag(0, clock.wall())
        self.pending = 0
        self._open_log, self._failed, self._clock = open_log, failed, clock
        self._sink: LogSink | None = None
        self._unfinished = 0

    def set_count(self, count: int, inputs: Sequence[InputPlan] = ()) -> None:
        """A log that starts is of these inputs."""
        if count and self._sink is None:
            self._open(inputs)
        self.pending = count
        if count:
            self.sample_count.update(count, self._clock.wall())
        elif self._sink is not None:
            # SampleCount keeps its last number until the files are complete: 0 tells a client to fetch them.
            sink, self._sink = self._sink, None
            sink.close()

    def record(self, stamp: int, quality: int, columns: list[Columns]) -> None:
        assert self._sink is not None
        self._sink.append(stamp, quality, columns)
        if self.pending:
            self.set_count(self.pending - 1)

    def _open(self, inputs: Sequence[InputPlan]) -> None:
        def ended(failure: str) -> None:
            self._unfinished -= 1
            if self._sink is sink:
                self._sink, self.pending = None, 0
            if not self._unfinished:
                self.sample_count.update(0, self._clock.wall())
            if failure:
                self._failed(failure)

        self._sink = sink = self._open_log(inputs, self._clock.wall(), ended)
        self._unfinished += 1
