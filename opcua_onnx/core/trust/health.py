"""A model's Health tags: how far its inputs are from its baseline."""

import sys
from collections import deque

import numpy as np

from opcua_onnx.core.plan import BaselinePlan, Plan
from opcua_onnx.core.publisher import Publisher
from opcua_onnx.core.quality import BAD, OK, ErrorCode, Status
from opcua_onnx.core.run import Run
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.tensors.operand import Tensors
from opcua_onnx.core.trust.columns import Columns


class Health:
    """The tags belong to the run that the outputs hold, and lose their values with those."""

    def __init__(self, publisher: Publisher, clock: Clock) -> None:
        self._publisher, self._clock, now = publisher, clock, clock.wall()
        publisher.on_publish.subscribe(self._follow)
        self.novelty, self.unfamiliar, self.suspect = self._all = Tag(None, now), Tag(None, now), Tag(None, now)
        self.tags = {
            "Health.Novelty": self.novelty,
            "Health.Unfamiliar": self.unfamiliar,
            "Health.Suspect": self.suspect,
        }
        self._plan: BaselinePlan | None = None
        self._recent: deque[bool] = deque()
        self._above = 0

    def adopt(self, plan: Plan) -> None:
        assert plan.baseline
        old, self._plan, self._columns = self._plan, plan.baseline, Columns(plan.inputs)
        if not old or not np.array_equal(old.baseline.covariance, plan.baseline.baseline.covariance):
            self.forget()

    def forget(self) -> None:
        self._recent.clear()
        self._above = 0

    def judge(self, feeds: Tensors, fed: Status, stamp: int) -> Status:
        """Count a run whose inputs had the status `fed`, and give the status of its result."""
        plan = self._plan
        assert plan
        inputs = self._columns.take(feeds)
        novelty = plan.baseline.novelty(inputs)
        if not novelty <= sys.float_info.max:  # an absurd DOUBLE has overflowed
            novelty = sys.float_info.max
        self._recent.append(novel := novelty > 1)
        self._above += novel - (self._recent.popleft() if len(self._recent) > plan.runs else 0)
        unfamiliar, suspect = 2 * self._above > plan.runs, plan.baseline.suspect(inputs) if novel else ""
        status_code, now = fed.code.status_code, self._clock.wall()
        self.novelty.set(novelty, status_code, stamp, now)
        self.unfamiliar.set(unfamiliar, status_code, stamp, now)
        self.suspect.set(suspect, status_code, stamp, now)
        if fed is OK and unfamiliar and plan.uncertain:
            return Status(ErrorCode.UNCERTAIN_INPUT, "the inputs are unlike those of the baseline")
        return fed

    def _follow(self, run: Run | None) -> None:
        status = run.value_status if run else self._publisher.status
        if run and status.code.quality:  # `judge` has set them. With no run, the one on show has come into doubt
            return
        status_code, now = status.code.status_code, self._clock.wall()
        for tag in self._all:
            if tag.status_code != status_code and (status_code >= BAD or tag.status_code < BAD):
                tag.set(None if status_code >= BAD else tag.value, status_code, now, now)
