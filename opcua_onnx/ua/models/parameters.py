"""What a Write does to a parameter."""

import asyncio

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.engine.retained.parameters import Parameters
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.space.handlers import Saving, WriteBatch
from opcua_onnx.ua.stack.space.nodes import Writable


def parameter_writer(parameters: Parameters, name: str) -> Writable:
    parameter = parameters.settings[name]

    def write(value: float, status_code: int, source_time: int, batch: WriteBatch) -> Saving:
        if not parameter.allows(value):
            wanted = "{} to {}".format(*parameter.range) if parameter.range else "a finite number"
            raise ServiceError(StatusCodes.BadOutOfRange, f"it takes {wanted}, not {value}")
        saving: Saving = asyncio.get_running_loop().create_future()
        parameters.write(name, float(value), saving.set_result)
        return saving

    return Writable(Role.OPERATOR, write, is_retained=True)
