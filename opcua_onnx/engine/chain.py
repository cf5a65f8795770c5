"""Models that follow other models. Quality passes along with the values."""

import contextlib
import functools
import graphlib
from typing import Any

import numpy as np

from opcua_onnx.config.rules import datapoints
from opcua_onnx.config.wiring import split_source
from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.collect.sources import Source
from opcua_onnx.core.handover import CHANGED
from opcua_onnx.core.listeners import Undo
from opcua_onnx.core.quality import BAD, OK, ErrorCode, Status
from opcua_onnx.core.run import Run
from opcua_onnx.core.tag import Clock
from opcua_onnx.core.tensors.casts import CastError, cast
from opcua_onnx.core.tensors.operand import Array
from opcua_onnx.engine.runner import Runner
from opcua_onnx.loading.sources import mismatch


def take_value(point: Datapoint, values: Array, status_code: int, source_time: int, clock: Clock, origin: str) -> None:
    """Give a datapoint a value of any numeric type, from a model or a PLC. One that does not fit is a bad sample."""
    plan, why = point.plan, ""
    value: Any = None
    try:
        if plan.length is not None and not plan.takes(values.size):
            raise CastError(f"has {values.size} elements, not {plan.length}")
        held = plan.data_type.tag_type
        value = values.item() if plan.length is None and values.dtype == held.dtype else None
        if value is None:
            converted = cast(values.ravel()[: plan.length], held, plan.clamp)
            value = converted.item() if plan.length is None else converted
    except CastError as error:
        status_code, why = ErrorCode.OUTPUT_RANGE.status_code, f"(from {origin}) {error}"
    point.write(value, status_code, source_time, clock.wall(), clock.monotonic(), why)


class Chains:
    """Passes results on. All followers get a result before any of them collects, and they collect upstream first."""

    def __init__(self, runners: dict[str, Runner]) -> None:
        self._runners = runners
        self._followers: dict[str, _Follower] = {}
        self._ordered: list[_Follower] = []
        self._subscriptions = contextlib.ExitStack()
        self._passing = False

    def attach(self, runner: Runner) -> Undo:
        """Note whom a model follows. It takes effect with the next `connect`."""
        stack, follower = contextlib.ExitStack(), _Follower(runner)
        for name, paths in follower.sources.items():
            stack.callback(runner.control.sources.attach(Source(f"the model {name}"), paths))
        if follower.sources or _after(runner):
            self._followers[runner.name] = follower
            stack.callback(self._followers.pop, runner.name)
        return stack.close

    def connect(self) -> None:
        """Join each follower to the models that there are now."""
        self._subscriptions.close()
        keep, runners, followers = self._subscriptions.callback, self._runners, self._followers
        heard = {name: follower.find_upstream(runners) for name, follower in followers.items()}
        order = graphlib.TopologicalSorter(heard).static_order()
        self._ordered = [followers[name] for name in order if name in followers]
        hearing: dict[str, list[_Follower]] = {}
        for follower in self._ordered:
            for name in heard[follower.runner.name]:
                hearing.setdefault(name, []).append(follower)
        for name in hearing | followers:
            runners[name].inference.is_chained = True
            keep(setattr, runners[name].inference, "is_chained", False)
        for name, listeners in hearing.items():
            upstream = runners[name]
            keep(upstream.publisher.on_publish.subscribe(functools.partial(self._pass_on, upstream, listeners)))
        for follower in self._ordered:
            present = {runners[name] for name in follower.sources if name in runners}
            for upstream in sorted(present, key=lambda runner: runner.name):
                catch_up = functools.partial(self._pass_on, upstream, [follower], None)
                keep(follower.runner.on_load.subscribe(catch_up))
                if upstream not in follower.known:
                    catch_up()
            follower.known = present

    def _pass_on(self, upstream: Runner, hearing: list["_Follower"], run: Run | None) -> None:
        nested, self._passing = self._passing, True
        try:
            for follower in hearing:
                follower.hear(upstream, run)
            for follower in () if nested else self._ordered:
                follower.act()
        finally:
            self._passing = nested


def _after(runner: Runner) -> str | None:
    return runner.settings.collect.after_run if runner.settings.collect else None


def _lineage(name: str | None, runners: dict[str, Runner]) -> list[str]:
    """The model, the one that it collects after, and so on."""
    return [name, *_lineage(_after(runners[name]), runners)] if name and name in runners else []


class _Follower:
    def __init__(self, runner: Runner) -> None:
        self.runner, self._after = runner, _after(runner)
        self.sources: dict[str, list[str]] = {}  # each model that it takes values from, and the variables that do
        for point in datapoints(runner.settings).values():
            if point.source:
                self.sources.setdefault(split_source(point.source)[0], []).append(f"Inputs.{point.name}")
        self.known: set[Runner] = set()  # the sources whose outputs it has taken
        self._branches: list[Runner] = []
        self._beside: set[Runner] = set()
        self._awaited: set[Runner] | None = None  # while a collect is due: those beside that have not published since
        self._has_news = False

    def find_upstream(self, runners: dict[str, Runner]) -> set[str]:
        """The models whose results it must hear of."""
        trunk, sources = _lineage(self._after, runners), sorted(name for name in self.sources if name in runners)
        # A diamond: the sources that one run sets off, by different ways.
        ways = [way for source in sources if (way := _lineage(source, runners))[-1] in trunk]
        self._branches = [runners[name] for way in ways for name in way if not all(name in other for other in ways)]
        self._beside = {runners[name] for way in ways for name in way if name not in trunk}
        if self._awaited:
            self._awaited &= self._beside
        return {*sources, *trunk[:1], *(each.name for each in self._beside)}

    def hear(self, upstream: Runner, run: Run | None) -> None:
        model, status = self.runner.model, upstream.publisher.status
        self._has_news = True
        idles = False
        if (activity := self.runner.control.activity) and (
            upstream.name in self.sources or upstream.name == self._after
        ):
            keeps = bool(upstream.settings.active and upstream.settings.active.keep)
            idles = activity.follow(upstream.name, status, keeps)
        if upstream.name in self.sources:
            self._copy_outputs(upstream)
            lost = status.code is ErrorCode.NO_CONNECTION
            # A PLC may have a model's name.
            reason = f"{upstream.name}: {status.reason}" if lost else ""
            model.set_outage(f"the model {upstream.name}", reason, since=upstream.model.doubted_since)
            if run is None and not status.code.quality and not idles:
                self._withdraw(f"{upstream.name} is {status.code.label}: {status.reason}", self._missed(upstream))
        if upstream.name != self._after or run is None:
            if self._awaited:
                self._awaited.discard(upstream)
        else:
            if missed := run.skipped_runs + (self._awaited is not None):  # the collect that is due serves for this run
                self.runner.control.miss(missed)
            if self._awaited is None:
                self._awaited = set(self._beside)

    def act(self) -> None:
        if not self._has_news:
            return
        self._has_news = False
        if self._awaited is not None and not any(each.model.executing for each in self._awaited):
            self._awaited = None
            self.runner.control.collect_tick(0, self._lag())
        self.runner.control.collect_if_changed()
        self.runner.model.explain_wait()

    def _lag(self) -> Status:
        """A branch that has further work shows an earlier run than the others."""
        for branch in self._branches:
            if any(request.snapshot for request in branch.model.pending):
                return Status(ErrorCode.UNCERTAIN_INPUT, f"{branch.name} lags, so the sources are of different runs")
        return OK

    def _missed(self, upstream: Runner) -> int | None:
        """How many rows it costs that this source has withdrawn its result. None if there is no telling."""
        if not self._after:  # its rows keep a time of their own, and none is lost yet
            return 0
        if upstream.name != self._after:
            return None
        status = upstream.publisher.status
        if status == CHANGED:  # its successor is heard in the same step
            return 0
        is_successor = upstream not in self.known and status.code is ErrorCode.NO_DATA
        return upstream.control.missed_runs if is_successor else None

    def _withdraw(self, reason: str, missed: int | None) -> None:
        """The upstream result is gone without a run, so a collect may never come to show it."""
        model, status = self.runner.model, Status(ErrorCode.BAD_INPUT, reason)
        if missed is not None:
            if missed:
                model.inputs.count_as_missed(missed)
            model.inputs.lapse(reason)
            model.expire()
            return
        model.inputs.invalidate(status)
        model.inputs.state.skip(1)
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
