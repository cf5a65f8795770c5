"""The Correct method, and the tags under Corrections."""

import asyncio
import dataclasses
import functools
from datetime import UTC, datetime, timedelta
from typing import Any

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.core.text import printable
from opcua_onnx.core.trust.correction import SampleError
from opcua_onnx.engine.corrections.lab import Lab, Outcome, Refusal
from opcua_onnx.engine.corrections.sample_tags import SampleTags
from opcua_onnx.engine.runner import Runner
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.handlers import Call, Saving, WriteBatch
from opcua_onnx.ua.stack.space.instances import Builder, path_of
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT, Method, Node, Writable

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_REFUSALS = {Refusal.OUT_OF_RANGE: StatusCodes.BadOutOfRange, Refusal.UNAVAILABLE: StatusCodes.BadResourceUnavailable}


def add_corrections(runner: Runner, builder: Builder, model: Node, model_type: Node) -> None:
    """The variables get their tags with the rest of `runner.tags`."""
    lab, declared, correct = runner.lab, model_type.child("Corrections"), model_type.child("Correct")
    placeholder = declared and declared.child("<Output>")
    assert lab and declared and correct and placeholder
    folder = builder.add_member(model, HAS_COMPONENT, declared)
    for output, tags in runner.sample_tags.items():
        builder.add_member(folder, HAS_COMPONENT, placeholder, output)
        path = f"Corrections.{output}"
        for name, writable in _writables(lab, output, tags, f"{runner.name}.{path}.").items():
            if not runner.control.sources.of(f"{path}.{name}"):
                builder.variable(f"{runner.name}.{path}.{name}").writable = writable
    method = builder.add_member(model, HAS_COMPONENT, correct)
    assert isinstance(method, Method)
    *others, sampled_at = method.inputs
    method.inputs = (*others, dataclasses.replace(sampled_at, kind=binary.DATE_TIME))  # what a UtcTime is encoded as
    method.handler, method.audited = functools.partial(_correct, runner, lab), True


def _correct(runner: Runner, lab: Lab, call: Call) -> None:
    def answer(outcome: Outcome) -> None:
        if outcome.refusal:
            call.refuse(_REFUSALS[outcome.refusal], outcome.reason)
        else:
            call.answer(0, [outcome.bias])

    output, measured, sampled_at = call.arguments
    if output not in lab.corrections:
        reason = f"`{printable(output or '', 80)}` is not an output with `correct`: give {' or '.join(lab.corrections)}"
        call.refuse(StatusCodes.BadInvalidArgument, reason)
        return
    lab.take(output, measured, (runner.clock.wall() - (sampled_at - _EPOCH) // _MICROSECOND * 1000) / 1e9, answer)


def _writables(lab: Lab, output: str, tags: SampleTags, prefix: str) -> dict[str, Writable]:
    def request(number: int, status_code: int, source_time: int, batch: WriteBatch) -> Saving | None:
        refused = {prefix + "Measured", prefix + "Age"}.intersection(map(path_of, batch.refused))
        fault = f"the write to {min(refused)} in the same request was refused" if refused else ""
        if not tags.write_request(number, fault):
            return None
        given: Saving = asyncio.get_running_loop().create_future()
        given.set_result("")  # so that the write is audited. It is Ack that waits for the disk
        return given

    def bias(value: float, *_: Any) -> Saving:
        if lab.obstacle:
            raise ServiceError(StatusCodes.BadInvalidState, lab.obstacle)
        try:
            lab.corrections[output].check_bias(value)
        except SampleError as error:
            raise ServiceError(StatusCodes.BadOutOfRange, str(error)) from None
        saving: Saving = asyncio.get_running_loop().create_future()
        lab.biases.write(output, float(value), saving.set_result)
        return saving

    return {
        "Measured": Writable(Role.OPERATOR, lambda value, *_: tags.write(tags.measured, value)),
        "Age": Writable(Role.OPERATOR, lambda value, *_: tags.write(tags.age, value)),
        "Request": Writable(Role.OPERATOR, request, order=1, is_retained=True),
        "Bias": Writable(Role.ENGINEER, bias, is_retained=True),
    }
