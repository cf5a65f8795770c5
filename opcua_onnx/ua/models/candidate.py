"""The Candidate object of a model that has `deploy: true`."""

import contextlib
from collections.abc import Callable

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.core.listeners import Undo
from opcua_onnx.engine.deploying.candidate import Answer, Candidate
from opcua_onnx.engine.inference import BusyError
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import Swapper
from opcua_onnx.system.timers import Deadlines
from opcua_onnx.ua.models.methods import answer_swap, require_threads
from opcua_onnx.ua.models.upload import UploadFile
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.handlers import Call
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT, Node
from opcua_onnx.ua.type_model import KINDS, TYPES


def attach_candidate(
    runner: Runner, builder: Builder, model_type: Node, swapper: Swapper | None, deadlines: Deadlines
) -> Undo:
    """The nodes go with the model's own. Without a swapper, they are there to be exported."""
    if not (shadow := runner.shadow):
        return lambda: None
    path, declaration = f"{runner.name}.Candidate", model_type.child("Candidate")
    assert declaration
    node = builder.add_member(builder.find(runner.name), HAS_COMPONENT, declaration)
    file, file_type = builder.find(f"{path}.File"), builder.space.standard(ObjectIds.FileType)
    builder.space.remove(file)  # as a member, it has not got those of its standard type
    builder.add_object(node, HAS_COMPONENT, f"{path}.File", "File", file.description, file_type).namespace = TYPES
    for name, tag in shadow.tags.items():
        builder.variable(f"{path}.{name}").tag = tag

    def add_outputs() -> None:
        values, differences = builder.find(f"{path}.Outputs"), builder.find(f"{path}.Differences")
        if not runner.loaded or values.child(runner.loaded.plan.outputs[0].name):
            return
        shadow.declare(runner.loaded.plan)
        plain = ObjectIds.BaseDataVariableType
        for output in shadow.publisher.outputs:
            name, kind = output.plan.name, KINDS[output.plan.data_type]
            variable = builder.add_variable(values, name, f"The candidate's {name}.", output, kind, plain)
            variable.rank = 1 if output.plan.is_array else -1
            difference = shadow.differences[name]
            what = "The share of runs that disagree" if difference.is_share else "The mean absolute difference"
            builder.add_variable(differences, name, f"{what}, since Stage.", difference, binary.DOUBLE, plain)

    add_outputs()
    undo = contextlib.ExitStack()
    undo.callback(runner.on_load.subscribe(add_outputs))
    if swapper:
        candidate = Candidate(runner, swapper, deadlines)
        undo.callback(UploadFile(builder, f"{path}.File", candidate.receiver).close)
        _bind_methods(runner, candidate, builder)
        for stack in (undo, runner.until_stopped):
            stack.callback(candidate.close)
    return undo.close


def _bind_methods(runner: Runner, candidate: Candidate, builder: Builder) -> None:
    def promote(done: Answer) -> None:
        require_threads(runner)
        candidate.promote(done)

    def discard(done: Answer) -> None:
        candidate.discard()
        done(None)

    def handler(act: Callable[[Answer], None]) -> Callable[[Call], None]:
        def handle(call: Call) -> None:
            try:
                act(lambda failure: answer_swap(call, failure))
            except BusyError:
                call.refuse(StatusCodes.BadServerTooBusy, "a Stage, Promote, Reload or Rollback is under way")

        return handle

    for name, act in (("Stage", candidate.stage), ("Promote", promote), ("Discard", discard)):
        method = builder.method(f"{runner.name}.Candidate.{name}")
        method.handler, method.role, method.audited = handler(act), Role.ENGINEER, True
