"""The method Models.ReloadConfiguration."""

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.config.faults import FaultError
from opcua_onnx.engine.reconfiguring.reconfigurer import Outcome, Reconfigurer
from opcua_onnx.engine.swapping import StateError
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.changes import ModelChanges
from opcua_onnx.ua.stack.space.handlers import Call
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import Argument, Method

MAX_FAULTS = 940  # characters, since a DiagnosticInfo is cut at 1,000


def add_reload_configuration(builder: Builder, reconfigurer: Reconfigurer | None) -> None:
    """Without a reconfigurer, the node is there to be exported."""
    folder, name = builder.find("Models"), "ReloadConfiguration"
    description = "Reads the configuration again, and applies all of its changes or none."
    identifier = binary.node_id(f"Models.{name}", builder.namespace)
    method = Method(identifier, builder.namespace, name, description, role=Role.ENGINEER, audited=True, owner=folder)
    builder.space.add(method, folder)
    builder.declare_arguments(method, [], [Argument("Report", binary.STRING, "What has changed.")])
    if not reconfigurer:
        return

    def reload(call: Call) -> None:
        def answer(result: Outcome | FaultError | StateError) -> None:
            text = str(result)
            if isinstance(result, Outcome):
                call.answer(0, [text])
            elif isinstance(result, StateError):
                call.refuse(StatusCodes.BadInvalidState, text)
            else:
                more = " ...\nThe server's log has all the faults." * (len(text) > MAX_FAULTS)
                call.refuse(StatusCodes.BadConfigurationError, text[:MAX_FAULTS] + more)

        reconfigurer.reload(answer)

    changes = ModelChanges(builder.space)
    method.handler, reconfigurer.step = reload, changes.step
    reconfigurer.on_applied.subscribe(lambda _: changes.announce())
