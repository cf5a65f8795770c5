"""What a Write does to a model's datapoints, commands and SampleCount."""

import functools
from collections.abc import Callable
from typing import Any

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.control import COMMANDS
from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.text import printable
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.handlers import WriteBatch
from opcua_onnx.ua.stack.space.instances import Builder, path_of
from opcua_onnx.ua.stack.space.nodes import Writable


def _refused_data(runner: Runner, batch: WriteBatch) -> Status:
    """A refused write has left an old value, which must not pass for the one that the client meant."""
    prefixes = f"{runner.name}.Inputs.", f"{runner.name}.Parameters."
    for path in map(path_of, batch.refused):
        if path.startswith(prefixes):
            name = printable(path.removeprefix(prefixes[0]).removeprefix(prefixes[1]), 120, instead="")
            return Status(ErrorCode.BAD_INPUT, f"the write to {name} in the same request was refused")
    return OK


def datapoint_writer(runner: Runner, point: Datapoint) -> Writable | None:
    plan, publisher = point.plan, runner.publisher
    if plan.constant or runner.control.sources.of(f"Inputs.{plan.name}"):
        return None
    collects = runner.model.policy.on_change == plan.name

    def after_data(batch: WriteBatch) -> None:
        if collects:
            runner.control.collect_if_changed(_refused_data(runner, batch))
        runner.model.explain_wait()

    def write(value: Any, status_code: int, source_time: int, batch: WriteBatch) -> None:
        point.write(value, status_code, source_time, batch.now, batch.arrived)
        if collects or publisher.status.code is ErrorCode.NO_DATA:
            batch.after_data[after_data] = None

    def write_range(start: int, values: Any, status_code: int, source_time: int, batch: WriteBatch) -> None:
        if not point.write_range(start, values, status_code, source_time, batch.now, batch.arrived):
            raise ServiceError(StatusCodes.BadIndexRangeNoData, "the range runs past the end of the array")
        batch.after_data[after_data] = None

    if plan.length is None:
        return Writable(Role.OPERATOR, write, keeps_status=True)
    return Writable(Role.OPERATOR, write, write_range, plan.takes, plan.length, plan.shape, keeps_status=True)


def bind_commands(runner: Runner, builder: Builder) -> None:
    @functools.lru_cache(1)  # a request may hold thousands of commands, and as many refusals
    def refused_data(batch: WriteBatch) -> Status:
        return _refused_data(runner, batch)

    def command(name: str) -> Callable[[Any, int, int, WriteBatch], None]:
        def write(value: Any, status_code: int, source_time: int, batch: WriteBatch) -> None:
            if reason := runner.control.why_not(name):
                raise ServiceError(StatusCodes.BadInvalidState, reason)
            runner.control.command(name, value, refused_data(batch) if batch.refused else OK)

        return write

    def set_sample_count(value: int, *_: Any) -> None:
        if runner.loaded is None:
            raise ServiceError(StatusCodes.BadInvalidState, "the model has no inputs yet")
        try:
            runner.set_sample_count(value)
        except BusyError:
            raise ServiceError(StatusCodes.BadServerTooBusy, "earlier logs are still being completed") from None

    for order, name in enumerate(COMMANDS, 1):
        if not runner.control.sources.of(f"Commands.{name}"):
            builder.variable(f"{runner.name}.Commands.{name}").writable = Writable(
                Role.OPERATOR, command(name), order=order
            )
    builder.variable(f"{runner.name}.SampleCount").writable = Writable(Role.ENGINEER, set_sample_count)
