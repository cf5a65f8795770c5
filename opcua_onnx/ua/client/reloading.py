"""Calls ReloadConfiguration on a running opcua-onnx server, as any client could."""

import asyncio

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.wiring import NodeAddress
from opcua_onnx.core.text import printable
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.client.sessions import SESSION_TIMEOUT
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.type_model import MODELS_URI

WAIT_SECONDS = 1800  # a provider may compile each new model twice

_REFUSALS = {
    StatusCodes.BadUserAccessDenied: "That takes an engineer: give one with --user.",
    StatusCodes.BadMethodInvalid: "That release has no ReloadConfiguration: restart it instead.",
}


async def reload_configuration(connection: Connection) -> tuple[bool, str]:
    """Whether the configuration was applied, and the report or the faults."""
    if MODELS_URI not in connection.namespaces:
        raise PeerError("is not an opcua-onnx server")
    owner, method = (
        connection.node_id(NodeAddress(MODELS_URI, path)) for path in ("Models", "Models.ReloadConfiguration")
    )
    calling = asyncio.create_task(connection.call(owner, method, WAIT_SECONDS))
    while not (await asyncio.wait([calling], timeout=SESSION_TIMEOUT / 4))[0]:
        await connection.check_namespaces()  # any request keeps the session
    result, reason = calling.result()
    if status := result.StatusCode.value:
        text = reason or _REFUSALS.get(status) or f"The server answers {status_name(status)}."
    else:
        text = "".join(str(argument.Value) for argument in result.OutputArguments or ())
    return not status, "\n".join(printable(line, 10_000) for line in text.splitlines())
