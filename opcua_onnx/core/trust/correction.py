"""The `correct` of one output: a bias that follows lab samples."""

import math
from typing import Any

from opcua_onnx.core.formulas.scope import Values
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.outputs import Output, evaluate
from opcua_onnx.core.outputs.delays import Delays
from opcua_onnx.core.plan import CorrectionPlan, DelayPlan
from opcua_onnx.core.quality import BAD, BAD_WAITING_FOR_INITIAL_DATA, GOOD, UNCERTAIN_LAST_USABLE_VALUE
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.core.trust.past_results import PastResults

_ROUNDING = 1e-5  # seconds. A result's SourceTimestamp, cut to microseconds by a client, must still lead to it


class SampleError(Exception):
    """A lab sample or a bias that is refused. The text says why."""


def usable(status_code: int, value: float | None) -> float | None:
    """The value, if its status is Good or Uncertain and it is not Overdue."""
    return value if status_code < BAD and status_code != UNCERTAIN_LAST_USABLE_VALUE else None


class Correction:
    """The Bias and Uncorrected tags, the past results, and what a sample makes of the bias."""

    def __init__(self, plan: CorrectionPlan, delay: DelayPlan | None, clock: Clock) -> None:
        self.plan, self._clock = plan, clock
        self._delays = Delays({plan.output: delay} if delay else {})  # of the output as it would be with no bias
        self.bias, self.uncorrected = Tag(None, clock.wall()), Tag(None, clock.wall())
        self.past = PastResults(plan.max_delay, clock.monotonic())
        self._output: Output | None = None
        self._unwatch: Undo | None = None

    def adopt(self, output: Output) -> None:
        """Follow this output, whose plan may be another than before."""
        self.release()
        self._output, self._unwatch, self._unbiased = output, output.watch(self._follow), Output(output.plan, 0)
        self._delays.adopt([self._unbiased])

    def release(self) -> None:
        if self._unwatch:
            self._unwatch()
        self._output = self._unwatch = None

    def forget(self) -> None:
        """A Reset drops the memory of a threshold. The bias and the past results stay true."""
        if self._output:
            self._unbiased.forget()
            self._delays.forget()

    def start_over(self) -> None:
        """The results so far are another version's."""
        assert self._output
        self._output.uncorrected = None
        self._follow()
        self.past = PastResults(self.plan.max_delay, self._clock.monotonic())

    def without_bias(self, results: Tensors, feeds: Tensors, names: Values, is_usable: bool) -> Any:
        """What the output would hold with a bias of 0; None if it would have no value."""
        assert self._output
        values, _ = evaluate([self._unbiased], results, feeds, True, names)
        self._unbiased.status_code = self._output.status_code
        self._delays.apply(values, is_usable, self._clock.monotonic())
        return values[0]

    def set_bias(self, bias: float, status_code: int = GOOD) -> None:
        """It applies from the next result."""
        assert self._output
        self._output.bias = bias
        if (bias, status_code) != (self.bias.value, self.bias.status_code):
            self.bias.set(bias, status_code, now := self._clock.wall(), now)

    def check_sample(self, measured: float, age: float) -> None:
        """Raises SampleError. The age is in seconds."""
        if not (math.isfinite(measured) and math.isfinite(age)):
            raise SampleError("it is not a finite number")
        if age < 0:
            raise SampleError(f"its time is {-age:.3g} s in the future")
        if age > self.plan.max_delay:
            raise SampleError(f"it is {age:,.0f} s old, and maxDelay is {self.plan.max_delay:g} s")

    def check_bias(self, bias: float) -> None:
        """Raises SampleError."""
        if not math.isfinite(bias):
            raise SampleError("the bias would not be a finite number")
        if not self.allows(bias):
            raise SampleError(f"the bias would be {bias:.6g}, and its limit is {self.plan.limit:g}")

    def allows(self, bias: float) -> bool:
        return self.plan.limit is None or abs(bias) <= self.plan.limit

    def next_bias(self, measured: float, uncorrected: float | None) -> float:
        """The bias after a sample, given the result at its time. Raises SampleError."""
        assert self._output
        if uncorrected is None:
            raise SampleError("this version had no usable result at its time")
        bias = self._output.bias + self.plan.gain * (measured - uncorrected - self._output.bias)
        self.check_bias(bias)
        return bias

    def _follow(self) -> None:
        output, tag = self._output, self.uncorrected
        assert output
        status_code, value = output.status_code, output.uncorrected if output.status_code < BAD else None
        if value is None and status_code < BAD:
            status_code = BAD_WAITING_FOR_INITIAL_DATA
        now, wall = self._clock.monotonic(), self._clock.wall()
        tag.set(value, status_code, wall if value is None else output.source_time, wall)
        # A result counts from its collect. The memory keeps monotonic time, so that setting the clock cannot shift it.
        value, collected = usable(status_code, value), now - (wall - tag.source_time) / 1e9 - _ROUNDING
        is_new = value is not None and self.past.newest + _ROUNDING < collected < now
        self.past.add(collected if is_new else max(now, self.past.newest), math.nan if value is None else value)
