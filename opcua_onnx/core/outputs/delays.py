"""The Booleans that remember their value: those of outputs with `onDelay`, `offDelay` or `alarm`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opcua_onnx.core.outputs.output import Output
from opcua_onnx.core.plan import DelayPlan
from opcua_onnx.core.quality import GOOD, ErrorCode

USABLE = (GOOD, ErrorCode.UNCERTAIN_INPUT.status_code)  # the StatusCodes of an output that holds a present result

_ROUNDING = 1e-6  # seconds. Ten steps of 0.1 s fall short of 1 s


@dataclass(slots=True)
class _Boolean:
    plan: DelayPlan
    value: bool = False
    opposed_since: float = math.inf  # every result from then on has said the opposite


class Delays:
    """All those of one model. One with an alarm keeps its value through all but a result or Inactive."""

    def __init__(self, plans: Mapping[str, DelayPlan]) -> None:
        self._booleans = {name: _Boolean(plan) for name, plan in plans.items()}
        self._outputs: list[tuple[int, Output, _Boolean]] = []

    def adopt(self, outputs: list[Output]) -> None:
        """At each load."""
        self._outputs = [
            (position, output, self._booleans[output.plan.name])
            for position, output in enumerate(outputs)
            if output.plan.name in self._booleans
        ]
        self.forget()

    def apply(self, values: list[Any], is_usable: bool, now: float) -> None:
        """Put each Boolean in the place of what this run says. Call it before the run is published."""
        for position, output, boolean in self._outputs:
            if (said := values[position]) is None:
                continue
            if said == boolean.value or not is_usable:
                boolean.opposed_since = math.inf
            elif boolean.opposed_since > now or output.status_code not in USABLE:  # a time with no result is a break
                boolean.opposed_since = now
            if now - boolean.opposed_since >= (boolean.plan.on if said else boolean.plan.off) - _ROUNDING:
                boolean.value, boolean.opposed_since = said, math.inf
            if not is_usable:
                _resume_hysteresis(output, boolean.value)
            values[position] = boolean.value

    def resume(self, name: str, value: bool) -> None:
        """Go on from a value that was reached elsewhere, such as an alarm's state before a restart."""
        self._booleans[name].value = value
        for _, output, boolean in self._outputs:
            if output.plan.name == name:
                _resume_hysteresis(output, boolean.value)

    def forget(self) -> None:
        """After a Reset or a swap."""
        for _, output, boolean in self._outputs:
            boolean.value &= boolean.plan.has_alarm
            boolean.opposed_since = math.inf
            _resume_hysteresis(output, boolean.value)

    def idle(self) -> None:
        """The model is Inactive, which clears its alarms."""
        for boolean in self._booleans.values():
            if boolean.plan.has_alarm:
                boolean.value = False
        for _, output, boolean in self._outputs:
            if boolean.plan.has_alarm:
                output.forget()


def _resume_hysteresis(output: Output, value: bool) -> None:
    if output.threshold:
        output.threshold.state = np.array([value])
