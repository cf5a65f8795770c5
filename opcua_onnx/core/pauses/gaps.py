"""`maxGap`: a short outage is filled with the last good row, and a longer one empties the windows and the state."""

import math

from opcua_onnx.core.model import Model
from opcua_onnx.core.quality import OK, ErrorCode, Status, worse

_HOLD = "maxGap"


class Gaps:
    """Measures the gap since a model's last row: in ticks under a collect timer, and otherwise by the clock."""

    def __init__(self, model: Model) -> None:
        assert model.policy.max_gap
        self._model, self._max_gap, self._period = model, model.policy.max_gap, model.policy.collect_every
        self.missed: int | None = None  # ticks since the last good row; None while there is none
        self.ticked = -math.inf  # when the newest row, good or filled in, was due
        self._reported = self._is_idle = False

    @property
    def deadline(self) -> float:
        """When a model without a timer has gone too long without a collect."""
        return math.inf if self._period or self._is_idle or self.missed is None else self.ticked + self._max_gap

    def expire(self) -> None:
        if self.deadline < self._model.clock.monotonic():
            self._empty()

    def fill(self, ticks: int) -> None:
        """These ticks gave no row."""
        if self.missed is None:
            return
        self.missed += ticks
        self.ticked += ticks * (self._period or 0)  # by the clock, each restart in a gap would add its own rounding
        self._model.miss(ticks)
        if self._period and round(self.missed * self._period, 6) > self._max_gap:
            self._empty()

    def idle(self) -> None:
        """The model is idle, which is no gap."""
        self.ticked, self._is_idle = self._model.clock.monotonic(), True
        self._end_outage()

    def admit(self, fault: Status) -> bool:
        """Whether to store this collect. One that is not is filled in, and the outputs are bad until one is."""
        model = self._model
        self.expire()
        status = worse(fault, model.inputs.samples()) if self._period else OK
        was_idle, self._is_idle = self._is_idle, False
        if status.code.quality or self.missed is None:
            self.ticked = model.clock.monotonic()
        if status.code.quality:
            self._end_outage()
            had_none, self.missed = self.missed is None, 0
            if had_none or was_idle:
                model.on_deadline.notify()
            return True
        model.hold(_HOLD, status)
        if not self._reported and model.obstacle.code.raises_event:  # no run will, under `everyCollects`
            self._reported = True
            model.publisher.report(model.obstacle)
        self.fill(1)
        return False

    def _end_outage(self) -> None:
        self._reported = False
        self._model.hold(_HOLD, OK)

    def _empty(self) -> None:
        self.missed = None
        reason = f"a gap was longer than maxGap ({self._max_gap:g} s)"
        self._model.reset(Status(ErrorCode.INTERRUPTED, reason))
