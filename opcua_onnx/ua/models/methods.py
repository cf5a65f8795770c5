"""A model's methods."""

import functools
from typing import Any

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.plan import SignalPlan
from opcua_onnx.core.predict import Parameter
from opcua_onnx.core.quality import BAD, QUALITY_BAD, ErrorCode, Status
from opcua_onnx.core.run import Request
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import StateError, Swapper
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.handlers import Call
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import Argument, Method, Node
from opcua_onnx.ua.type_model import KINDS


def _answer(call: Call, status: Status, values: list[Any]) -> None:
    code = status.code
    if code.status_code >= BAD:
        call.answer(code.status_code)
    else:
        call.answer(0, [*values, code.quality])


def require_threads(runner: Runner) -> None:
    """Good must not be the answer where the model would still not work."""
    if obstacle := runner.inference.obstacle:
        raise ServiceError(StatusCodes.BadResourceUnavailable, obstacle.reason)


def bind_methods(runner: Runner, builder: Builder) -> None:
    def collect(call: Call) -> None:
        def answer(stored: bool) -> None:
            if stored:
                call.answer(0, [runner.publisher.ready.value])
            else:
                call.answer(runner.model.obstacle.code.status_code)

        if reason := runner.control.why_not("CollectRequest"):
            raise ServiceError(StatusCodes.BadInvalidState, reason)
        runner.control.collect(then=answer)

    def run(call: Call) -> None:
        def answer(run_id: int, status: Status | None) -> None:
            if status is None:
                call.answer(StatusCodes.BadServerTooBusy)
            else:
                _answer(call, status, [run_id])

        runner.model.run(request := Request(answer))
        if request.due:  # under a compute delay, the RunId tag and the event tell when it is done
            request.answer = None
            call.answer(0, [request.run_id, QUALITY_BAD])

    def reset(call: Call) -> None:
        runner.control.reset()
        runner.inference.renew()
        require_threads(runner)
        call.answer()

    for name, handler in (("Collect", collect), ("Run", run), ("Reset", reset)):
        builder.method(f"{runner.name}.{name}").handler = handler


def _describe(plan: SignalPlan, default: str, note: str = "") -> str:
    unit = f"In {plan.unit}." if plan.unit else ""
    limits = f"From {plan.range[0]:g} to {plan.range[1]:g}." if plan.range else ""
    return " ".join(filter(None, (plan.description or default, unit, limits, note)))


def _input_argument(parameter: Parameter) -> Argument:
    point, length, default = parameter.point, parameter.length, f"The datapoint {parameter.point.name}."
    if length is None:
        return Argument(point.name, KINDS[point.data_type], _describe(point, default))
    note = f"{length} samples, the oldest first." if point.length is None else f"{length} elements, row by row."
    return Argument(
        point.name, KINDS[point.data_type], _describe(point, default, note), True, length, parameter.takes, point.shape
    )


def bind_predict(runner: Runner, builder: Builder, method: Node) -> None:
    def predict(call: Call) -> None:
        try:
            runner.inference.predict(
                call.arguments,
                lambda values, status: _answer(call, status, values),
                runner.warnings.doubt,
                runner.model.inputs.parameters,
            )
        except BusyError:
            raise ServiceError(StatusCodes.BadServerTooBusy, "too many Predict calls are waiting") from None

    assert runner.inference.predictor and runner.loaded and isinstance(method, Method)
    outputs = [
        Argument(plan.name, KINDS[plan.data_type], _describe(plan, f"The output {plan.name}."), plan.is_array)
        for plan in runner.loaded.plan.outputs
    ]
    good, uncertain = ErrorCode.NONE.quality, ErrorCode.UNCERTAIN_INPUT.quality
    quality = Argument("Quality", binary.UINT16, f"{good}, or {uncertain} if an argument is outside its range.")
    builder.declare_arguments(
        method, list(map(_input_argument, runner.inference.predictor.parameters)), [*outputs, quality]
    )
    method.handler = predict


def answer_swap(call: Call, failure: UnusableError | None) -> None:
    if failure is None:
        call.answer()
    elif isinstance(failure, StateError):
        call.refuse(StatusCodes.BadInvalidState, str(failure))
    else:
        call.refuse(StatusCodes.BadConfigurationError, str(failure))


def bind_swaps(runner: Runner, swapper: Swapper, builder: Builder) -> None:
    def swap(call: Call, back: bool) -> None:
        require_threads(runner)
        try:
            swapper.swap(runner, back, functools.partial(answer_swap, call))
        except BusyError:
            raise ServiceError(
                StatusCodes.BadServerTooBusy, "a Reload, Rollback or Promote of this model is under way"
            ) from None

    for name, back in (("Reload", False), ("Rollback", True)):
        method = builder.method(f"{runner.name}.{name}")
        method.handler, method.role, method.audited = functools.partial(swap, back=back), Role.ENGINEER, True
