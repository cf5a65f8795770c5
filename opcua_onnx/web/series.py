"""Which of a model's tags can be drawn as a trend, and with which scale and limits."""

import math
from typing import Any, NamedTuple

from opcua_onnx.core.outputs import Output
from opcua_onnx.core.plan import OutputPlan, SignalPlan
from opcua_onnx.core.quality import BAD
from opcua_onnx.core.tag import Tag
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.engine.runner import Runner
from opcua_onnx.web.values import Json, cut

NOVELTY = "Health.Novelty"


class Series(NamedTuple):
    """A scalar tag, with the names of its values if it is a Boolean or a label."""

    path: str
    tag: Tag | None  # None where only the history is to be asked
    plan: SignalPlan
    steps: tuple[str, ...] = ()

    def number(self, value: Any) -> float:
        """Where the value is drawn. NaN for none, as for a label from before a swap."""
        if isinstance(value, str):
            return self.steps.index(value) if value in self.steps else math.nan
        return math.nan if value is None else float(value)

    def describe(self, runner: Runner) -> Json:
        plan = self.plan
        return {
            "path": self.path,
            "name": plan.name,
            "unit": plan.unit or "",
            "range": plan.range if plan.range and all(map(math.isfinite, plan.range)) else None,
            "steps": [cut(step) for step in self.steps] or None,
            "limits": [{"name": "Limit", "value": 1}] if self.path == NOVELTY else _limits(self.tag, runner),
        }


def live_series(runner: Runner) -> dict[str, Series]:
    """Novelty and the outputs, by path."""
    found = []
    for output in runner.publisher.outputs:
        plan = output.plan
        if not plan.is_array and (plan.data_type is not DataType.STRING or plan.labels):
            found.append(Series(f"Outputs.{plan.name}", output, plan, plan.labels or _steps(plan)))
    if runner.model.health:
        found.append(Series(NOVELTY, runner.model.health.novelty, _plain("Novelty")))
    return {each.path: each for each in found}


def recorded_series(runner: Runner) -> dict[str, Series]:
    """Those, and whatever other number or Boolean the history has."""
    found, points = live_series(runner), runner.model.inputs.datapoints
    for path in runner.history.paths:
        group, _, name = path.partition(".")
        if path not in found and name and group != "Outputs":
            plan = points[name].plan if group == "Inputs" and name in points else _plain(path)
            if plan.data_type is not DataType.STRING:
                found[path] = Series(path, None, plan, _steps(plan))
    return found


def limit_of(output: Output) -> float | None:
    """That of its `above` or `below`. One that is a formula is known while the output has a value."""
    limit: object = output.plan.limit
    if output.threshold and not isinstance(limit, int | float):
        limit = output.threshold.limit if output.status_code < BAD else None
    return limit if isinstance(limit, int | float) and math.isfinite(limit) else None


def _limits(tag: Tag | None, runner: Runner) -> list[Json]:
    """A limit belongs to a Boolean output. It is drawn with each output that gives the number which it compares."""
    if not isinstance(tag, Output) or tag.threshold or tag.plan.labels:
        return []
    found, plan = [], tag.plan
    for other in runner.publisher.outputs:
        if other.threshold and _number(other.plan) == _number(plan) and (limit := limit_of(other)) is not None:
            if not plan.formula and other.plan.scale:
                limit = (limit - other.plan.offset) / other.plan.scale * plan.scale + plan.offset
            found.append((other.plan.name, limit))
    return [{"name": name, "value": limit} for name, limit in found if math.isfinite(limit)]


def _number(plan: OutputPlan) -> object:
    """Equal for outputs that give the same number, or do but for their scale and offset."""
    return plan.tensor, plan.transform, plan.index or 0, plan.formula and (plan.formula.text, plan.scale, plan.offset)


def _steps(plan: SignalPlan) -> tuple[str, ...]:
    return ("false", "true") if plan.data_type is DataType.BOOL else ()


def _plain(name: str) -> SignalPlan:
    return SignalPlan(name=name, data_type=DataType.DOUBLE)
