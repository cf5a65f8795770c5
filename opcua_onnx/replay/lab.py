"""`replay --lab`: gives the cells of a column to an output's `correct`, as lab samples that arrive late."""

from collections import deque
from typing import Any, NamedTuple

from opcua_onnx.core.model import Model
from opcua_onnx.core.trust.correction import SampleError, usable
from opcua_onnx.replay.csv.numerals import EMPTY
from opcua_onnx.replay.csv.reading import Bad, Notes, Sample, Signal
from opcua_onnx.replay.csv.samples import ABSENT


class _Drawn(NamedTuple):
    row: int
    line: int
    time: float
    measured: float
    uncorrected: float | None


class LabColumn:
    """The samples of one output of one model."""

    def __init__(self, signal: Signal, delay: int, model: Model, notes: Notes) -> None:
        """`delay` counts rows."""
        self.signal, self._delay, self._clock, self._notes = signal, delay, model.clock, notes
        self._correction = model.corrections[signal.name]
        self._on_the_way: deque[_Drawn] = deque()
        self._rows = self._accepted = self._refused = 0

    def follow(self, sample: Sample) -> None:
        """After its row has been played."""
        self._rows += 1
        measured, correction, now = sample.values[self.signal], self._correction, self._clock.monotonic()
        if measured.__class__ is not Bad:
            result = usable(correction.uncorrected.status_code, correction.uncorrected.value)
            self._on_the_way.append(_Drawn(self._rows, sample.line, now, measured, result))
        elif measured not in (EMPTY, ABSENT):
            self._refuse(sample.line, f"it {measured.why}")
        if self._on_the_way and self._on_the_way[0].row + self._delay == self._rows:
            drawn = self._on_the_way.popleft()
            try:
                correction.check_sample(drawn.measured, round(now - drawn.time, 6))
                correction.set_bias(correction.next_bias(drawn.measured, drawn.uncorrected))
                self._accepted += 1
            except SampleError as error:
                self._refuse(drawn.line, str(error))

    def summary(self) -> dict[str, Any]:
        return {"accepted": self._accepted, "refused": self._refused, "bias": self._correction.bias.value or 0.0}

    def _refuse(self, line: int, why: str) -> None:
        self._refused += 1
        name = self.signal.name
        self._notes.add(f"line {line}: a lab sample of {name} is refused, since {why}", f"lab {name}")
