"""Models that follow other models. Quality passes along with the values."""

import functools
import graphlib
from typing import Any

import numpy as np

from opcua_onnx.config.rules import datapoints
from opcua_onnx.config.wiring import split_source
from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.quality import BAD, OK, ErrorCode, Status
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.tensors.casts import CastError, cast
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.engine.runner import Runner
from opcua_onnx.loading.sources import mismatch


def take_value(point: Datapoint, values: Array, status_code: int, source_time: int, clock: Clock, origin: str) -> None:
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
        status_code, why = ErrorCode.OUTPUT_RANGE.status_code, f"(from {origin}) {error}"
    point.write(value, status_code, source_time, clock.wall(), clock.monotonic(), why)


def connect_chains(runners: dict[str, Runner]) -> None:
    followers = {name: _Follower(runner, runners) for name, runner in runners.items()}
    order = graphlib.TopologicalSorter({name: each.heard for name, each in followers.items()}).static_order()
    chain = _Chain([followers[name] for name in order if followers[name].heard])
    for name, runner in runners.items():
        if hearing := [follower for follower in chain.followers if name in follower.heard]:
            runner.publisher.listeners.append(functools.partial(chain.pass_on, runner, hearing))
    for follower in chain.followers:
        for name in sorted(follower.sources):
            catch_up = functools.partial(chain.pass_on, runners[name], [follower], False)
            follower.runner.load_listeners.append(catch_up)
            catch_up()


def _lineage(name: str | None, runners: dict[str, Runner]) -> list[str]:
    """The model, the one that it collects after, and so on."""
    if not name:
        return []
    collect = runners[name].settings.collect
    return [name, *_lineage(collect.after_run if collect else None, runners)]


class _Chain:
    """All followers get a result before any of them collects, and they collect upstream first."""

    def __init__(self, followers: list["_Follower"]) -> None:
        self.followers = followers
        self._passing = False

    def pass_on(self, upstream: Runner, hearing: list["_Follower"], ended_run: bool) -> None:
        nested, self._passing = self._passing, True
        try:
            for follower in hearing:
                follower.hear(upstream, ended_run)
            for follower in () if nested else self.followers:
                follower.act()
        finally:
            self._passing = nested


class _Follower:
    def __init__(self, runner: Runner, runners: dict[str, Runner]) -> None:
        self.runner = runner
        self.sources = {split_source(point.source)[0] for point in datapoints(runner.settings).values() if point.source}
        trunk = _lineage(runner.name, runners)[1:]
        self._after = trunk[0] if trunk else None
        # A diamond: the sources that one run sets off, by different ways.
        ways = [way for source in sorted(self.sources) if (way := _lineage(source, runners))[-1] in trunk]
        self._sides = [runners[name] for way in ways for name in way if not all(name in other for other in ways)]
        self._beside = {runners[name] for way in ways for name in way if name not in trunk}
        self.heard = {*self.sources, *trunk[:1], *(each.name for each in self._beside)}
        self._awaited: set[Runner] | None = None  # while a collect is due: those beside that have not published since
        self._has_news = False

    def hear(self, upstream: Runner, ended_run: bool) -> None:
        model, status = self.runner.model, upstream.publisher.status
        self._has_news = True
        if upstream.name in self.sources:
            self._copy_outputs(upstream)
            lost = status.code is ErrorCode.NO_CONNECTION
            # A PLC may have a model's name.
            model.set_outage(f"the model {upstream.name}", f"{upstream.name}: {status.reason}" if lost else "")
            if self._after and not ended_run and not status.code.quality:
                reason = f"{upstream.name} is {status.code.label}: {status.reason}"
                self._withdraw(Status(ErrorCode.BAD_INPUT, reason))
        if upstream.name != self._after or not ended_run:
            if self._awaited:
                self._awaited.discard(upstream)
        elif self._awaited is None:
            self._awaited = set(self._beside)
        elif any(each.model.executing for each in self._awaited):
            model.miss(1)

    def act(self) -> None:
        if not self._has_news:
            return
        self._has_news = False
        if self._awaited is not None and not any(each.model.executing for each in self._awaited):
            self._awaited = None
            self.runner.collect(self._lag())
        self.runner.collect_if_changed()
        self.runner.model.explain_wait()

    def _lag(self) -> Status:
        """A side that has further work shows an earlier run than the others."""
        for side in self._sides:
            if any(request.snapshot for request in side.model.pending):
                return Status(ErrorCode.UNCERTAIN_INPUT, f"{side.name} lags, so the sources are of different runs")
        return OK

    def _withdraw(self, status: Status) -> None:
        """The upstream result is gone without a run, so no collect will come to show it."""
        model = self.runner.model
        model.inputs.invalidate(status)
        if model.pending or any(output.status_code < BAD for output in model.publisher.outputs):
            model.interrupt(status)

    def _copy_outputs(self, upstream: Runner) -> None:
        clock, status = self.runner.clock, upstream.publisher.status
        outputs = {f"{upstream.name}.Outputs.{each.plan.name}": each for each in upstream.publisher.outputs}
        for point in self.runner.model.inputs.datapoints.values():
            if (output := outputs.get(point.plan.source or "")) is None:
                continue
            status_code, why = output.status_code, mismatch(point.plan, output.plan.data_type, output.plan.is_array)
            if why:  # only where a remote model was not known at the start
                status_code = ErrorCode.BAD_INPUT.status_code
            elif status_code >= BAD or status_code == ErrorCode.OVERDUE.status_code:
                status_code, why = (
                    status_code if status_code >= BAD else ErrorCode.BAD_INPUT.status_code,
                    f"is {status.code.label}: {status.reason}",
                )
            if why:
                point.write(
                    None,
                    status_code,
                    output.source_time,
                    clock.wall(),
                    clock.monotonic(),
                    f"follows {point.plan.source}, which {why}",
                )
            else:
                values = np.asarray(output.value, output.plan.data_type.dtype)
                take_value(point, values, status_code, output.source_time, clock, point.plan.source or "")
