"""Takes a model's lab samples: finds the result at each one's time, and moves the bias."""

import asyncio
import enum
import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from opcua_onnx.core.history import HistoryError, Sample
from opcua_onnx.core.model import Model
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.core.trust.correction import SampleError, usable
from opcua_onnx.engine.corrections.biases import Biases
from opcua_onnx.engine.history.model_history import ModelHistory

MAX_PENDING = 64  # samples that wait for the history or the disk

_DIGEST = "Corrections.Version"  # in the history, which version each Uncorrected came from

log = logging.getLogger(__name__)


class Refusal(enum.Enum):
    OUT_OF_RANGE = enum.auto()
    UNAVAILABLE = enum.auto()  # the sample is not at fault, and may be given again


class Outcome(NamedTuple):
    """The bias after a sample, or why the sample was refused."""

    bias: float | None
    refusal: Refusal | None = None
    reason: str = ""


class Lab:
    """`runner.lab`, in a model that has a `correct`."""

    def __init__(self, name: str, model: Model, history: ModelHistory) -> None:
        self._name, self._model, self._clock, self._history = name, model, model.clock, history
        self.corrections, self.biases = model.corrections, Biases(model)
        self.counts: Counter[tuple[str, bool]] = Counter()  # of samples, by output and whether they were accepted
        self.last_refusal: dict[str, str] = {}  # by output, until a sample is accepted
        self._pending = 0
        self._lookups: set[asyncio.Task[None]] = set()
        history.record(_DIGEST, self.biases.digest, DataType.STRING)
        for output, correction in self.corrections.items():
            history.record(f"Corrections.{output}.Bias", correction.bias, each_change=True)
            history.record(f"Corrections.{output}.Uncorrected", correction.uncorrected)

    @property
    def obstacle(self) -> str:
        """Why no bias can be changed now."""
        if self._model.is_shut_down:  # the file may be a successor's by now
            return "the model has stopped"
        return "" if self.biases.digest.value else "the model is not loaded"

    def take(self, output: str, measured: float, age: float, then: Callable[[Outcome], None], request: int = 0) -> None:
        """A sample that was drawn `age` seconds ago. `then` is told once the bias is on disk, or of a refusal."""
        correction, digest = self.corrections[output], self.biases.digest.value
        moment = self._clock.monotonic() - age

        def end(outcome: Outcome) -> None:
            self._pending -= 1
            self.note(output, f"a lab sample of {measured:.6g}, {age:,.1f} s old,", outcome)
            then(outcome)

        def compare(uncorrected: float | None) -> None:
            if self.obstacle:
                end(Outcome(None, Refusal.UNAVAILABLE, self.obstacle))
                return
            try:
                bias = correction.next_bias(measured, uncorrected if digest == self.biases.digest.value else None)
            except SampleError as error:
                end(Outcome(None, Refusal.OUT_OF_RANGE, str(error)))
                return
            self.biases.follow_sample(
                output,
                bias,
                request,
                lambda why: end(Outcome(None, Refusal.UNAVAILABLE, why) if why else Outcome(bias)),
            )

        async def look_up(time: int) -> None:
            try:
                uncorrected = await self._recorded(output, time, digest)
            except HistoryError as error:
                end(Outcome(None, Refusal.UNAVAILABLE, f"the history cannot be read: {error}"))
            else:
                compare(uncorrected)

        self._pending += 1
        try:
            correction.check_sample(measured, age)
        except SampleError as error:
            end(Outcome(None, Refusal.OUT_OF_RANGE, str(error)))
            return
        if self._pending > MAX_PENDING:
            end(Outcome(None, Refusal.UNAVAILABLE, f"{MAX_PENDING} samples are waiting for the disk"))
        elif moment < correction.past.since and self._history.paths:
            task = asyncio.get_running_loop().create_task(look_up(self._clock.wall() - round(age * 1e9)))
            self._lookups.add(task)
            task.add_done_callback(self._lookups.discard)
        else:
            compare(correction.past.at(moment))

    def note(self, output: str, sample: str, outcome: Outcome) -> None:
        """Count and log how a sample has ended."""
        self.counts[output, not outcome.refusal] += 1
        self.last_refusal[output] = outcome.reason
        if outcome.refusal:
            log.warning("%s: %s: %s was refused: %s", self._name, output, sample, outcome.reason)
        else:
            log.info("%s: %s: %s has made the bias %.6g", self._name, output, sample, outcome.bias)

    async def _recorded(self, output: str, time: int, digest: str) -> float | None:
        version = await self._held(_DIGEST, time)
        result = await self._held(f"Corrections.{output}.Uncorrected", time)
        return usable(result.status_code, result.value) if result and version and version.value == digest else None

    async def _held(self, path: str, time: int) -> Sample | None:
        samples = [sample async for sample in self._history.samples(path, time, time)]
        return samples[-1] if samples else None
