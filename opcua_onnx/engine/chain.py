"""Models that follow other models. Quality passes along with the values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opcua_onnx.config.rules import datapoints
from opcua_onnx.config.wiring import split_source
from opcua_onnx.core.casts import CastError, cast
from opcua_onnx.core.datapoint import Datapoint
from opcua_onnx.core.operand import Array, DataType
from opcua_onnx.core.quality import BAD, ErrorCode, Verdict
from opcua_onnx.core.tag import Clock
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.sources import mismatch


def take_value(point: Datapoint, values: Array, status: int, source_time: int, clock: Clock, origin: str) -> None:
    """Give a datapoint a value of any numeric type, from a model or a PLC. One that does not fit is a bad sample."""
    plan, why = point.plan, ""
    value: Any = None
    try:
        if plan.length is not None and not plan.takes(values.size):
            raise CastError(f"has {values.size} elements, not {plan.length}")
        held = DataType.FLOAT if plan.data_type is DataType.FLOAT16 else plan.data_type
        value = values.item() if plan.length is None and values.dtype == held.dtype else None
        if value is None:
            converted = cast(values.ravel()[: plan.length], held, plan.clamp)
            value = converted.item() if plan.length is None else converted
    except CastError as error:
        status, why = ErrorCode.OUTPUT_RANGE.status, f"(from {origin}) {error}"
    point.write(value, status, source_time, clock.wall(), clock.monotonic(), why)


def connect_chains(runners: dict[str, Runner]) -> None:
    followers = []
    for runner in runners.values():
        sources = {split_source(point.source)[0] for point in datapoints(runner.settings).values() if point.source}
        after = runner.settings.collect and runner.settings.collect.after_run
        for name in sorted(sources | ({after} if after else set())):
            follower = _Follower(runners[name], runner, fed=name in sources, collects=name == after).follow
            runners[name].publisher.listeners.append(follower)
            runner.load_listeners.append(follower)
            followers.append(follower)
    for catch_up in followers:
        catch_up()


class _Follower:
    def __init__(self, upstream: Runner, runner: Runner, fed: bool, collects: bool) -> None:
        self._upstream, self._runner, self._fed, self._collects = upstream, runner, fed, collects

    def follow(self, ended_run: bool = False) -> None:
        upstream, runner = self._upstream, self._runner
        verdict = upstream.publisher.verdict
        if self._fed:
            self._copy_outputs(verdict)
            lost = verdict.code is ErrorCode.NO_CONNECTION
            runner.model.set_outage(upstream.name, f"{upstream.name}: {verdict.reason}" if lost else "")
        if self._collects and ended_run:
            runner.collect()
        else:
            runner.collect_if_changed()
        if self._fed and self._collects and not ended_run and not verdict.code.quality:
            self._withdraw(Verdict(ErrorCode.BAD_INPUT, f"{upstream.name} is {verdict.code.label}: {verdict.reason}"))
        runner.model.explain_wait()

    def _withdraw(self, verdict: Verdict) -> None:
        """The upstream result is gone without a run, so no collect will come to show it."""
        model = self._runner.model
        model.inputs.spoil(verdict)
        if model.pending or any(output.status < BAD for output in model.publisher.outputs):
            model.revoke(verdict)

    def _copy_outputs(self, verdict: Verdict) -> None:
        clock = self._runner.clock
        outputs = {f"{self._upstream.name}.Outputs.{each.plan.name}": each for each in self._upstream.publisher.outputs}
        for point in self._runner.model.inputs.datapoints.values():
            if (output := outputs.get(point.plan.source or "")) is None:
                continue
            status, why = output.status, mismatch(point.plan, output.plan.data_type, output.plan.is_array)
            if why:  # only where a remote model was not known at the start
                status = ErrorCode.BAD_INPUT.status
            elif status >= BAD or status == ErrorCode.OVERDUE.status:
                status, why = (
                    status if status >= BAD else ErrorCode.BAD_INPUT.status,
                    f"is {verdict.code.label}: {verdict.reason}",
                )
            if why:
                point.write(
                    None,
                    status,
                    output.source_time,
                    clock.wall(),
                    clock.monotonic(),
                    f"follows {point.plan.source}, which {why}",
                )
            else:
                values = np.asarray(output.value, output.plan.data_type.dtype)
                take_value(point, values, status, output.source_time, clock, point.plan.source or "")
