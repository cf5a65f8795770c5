"""`active`: a model whose machine stands still, or has only just started, is Inactive. So is one that follows it."""

import math
from typing import Any

from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.formulas.numerics import local_seconds
from opcua_onnx.core.formulas.scope import LOCAL_TIME
from opcua_onnx.core.model import Model
from opcua_onnx.core.plan import ActivePlan
from opcua_onnx.core.quality import OK, ErrorCode, RunningUp, Status, worse
from opcua_onnx.core.tensors.casts import CastError

_HOLD = "active"


def _newest(point: Datapoint) -> Any:
    """As a formula sees it."""
    plan = point.plan
    value = point.value if plan.length is None else point.value[plan.length - 1]
    return value if isinstance(value, str) else float(value) * plan.scale + plan.offset


class Activity:
    """Whether one model stores its collects."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.has_started = False  # `when` has been true for `after`, as far as is known
        self._true_since = math.inf
        self._unknown_since = math.inf
        self._idle_sources: set[str] = set()

    @property
    def is_idle(self) -> bool:
        plan = self._model.plan
        return bool(self._idle_sources or (plan and plan.active and not self.has_started))

    def follow(self, source: str, heard: Status, keeps: bool) -> bool:
        """Hear the status of a model that it follows. Says whether that one is Inactive, or was until now."""
        was_idle, model = source in self._idle_sources, self._model
        is_idle = heard.code is ErrorCode.INACTIVE
        if is_idle or was_idle:
            status = Status(ErrorCode.INACTIVE, f"{source} is Inactive") if is_idle else OK
            if isinstance(heard, RunningUp):
                status = RunningUp(ErrorCode.INACTIVE, f"{status.reason} while it runs up")
            if is_idle != was_idle:
                self._idle_sources ^= {source}
            model.hold(f"{_HOLD} {source}", status)
            if not was_idle and not (model.plan.active.keep if model.plan and model.plan.active else keeps):
                model.reset(status)
        return is_idle or was_idle

    def resume(self) -> None:
        """The machine was running just before the restart, so `after` need not pass again."""
        self.has_started, self._true_since = True, -math.inf

    def judge(self) -> Status:
        """At each collect. Gives what is wrong with the values that `when` reads."""
        model, now = self._model, self._model.clock.monotonic()
        if not model.plan or not (plan := model.plan.active):
            return OK
        holds, status = self._evaluate(plan)
        if not status.code.quality:
            self._unknown_since = min(self._unknown_since, now)
            model.hold(_HOLD, status)
            return status
        unknown, self._unknown_since = now - self._unknown_since, math.inf
        max_gap = model.policy.max_gap or 0
        if unknown > max(plan.after, max_gap):  # the machine may have stopped and started meanwhile
            self._true_since = math.inf
        self._true_since = min(self._true_since, now) if holds else math.inf
        had_started, self.has_started = self.has_started, now - self._true_since >= plan.after - 1e-6
        if self.has_started:
            idle = OK
        elif holds:
            idle = RunningUp(ErrorCode.INACTIVE, f"`{plan.when.text}` has not yet held for {plan.after:g} s")
        else:
            idle = Status(ErrorCode.INACTIVE, f"`{plan.when.text}` does not hold")
        model.hold(_HOLD, idle)
        if (had_started and not self.has_started and not plan.keep) or (not had_started and unknown > max_gap > 0):
            model.reset(idle)
        return status

    def _evaluate(self, plan: ActivePlan) -> tuple[bool, Status]:
        model, status = self._model, OK
        model.inputs.expire()
        values: dict[str, Any] = dict(model.inputs.parameters)
        for name in sorted(plan.when.reads):
            if (point := model.inputs.datapoints.get(name)) is not None:
                status = worse(status, point.status)
                values[name] = _newest(point) if point.status.code.quality else None
            elif name == LOCAL_TIME and model.plan and model.plan.time_zone:
                values[name] = local_seconds(float(model.clock.wall() // 10**9), model.plan.time_zone)
        try:
            return bool(status.code.quality and plan.when.evaluate(values)), status
        except CastError as error:
            return False, Status(ErrorCode.BAD_INPUT, f"the condition `{plan.when.text}` {error}")
