"""The demo's simulated pump as a real OPC UA server, standing in for a PLC."""

import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import numpy as np

import opcua_onnx
from opcua_onnx.access.users import Role
from opcua_onnx.core.quality import QUALITY_BAD
from opcua_onnx.core.tag import Tag
from opcua_onnx.demo import pump
from opcua_onnx.system.timers import SYSTEM_CLOCK, Ticker
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.server import Product, Server
from opcua_onnx.ua.stack.space.handlers import WriteBatch
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import (
    BASE_DATA_VARIABLE_TYPE,
    FOLDER_TYPE,
    OBJECTS_FOLDER,
    ORGANIZES,
    Variable,
    Writable,
)
from opcua_onnx.ua.stack.transport.security import Security

NAMESPACE = "urn:opcua-onnx:pump"
_SENSOR_FAILURE = 0x808C_0000
_RESULTS = {
    "Efficiency": (binary.FLOAT, 0.0),
    "BearingDamage": (binary.FLOAT, 0.0),
    "CavitationAlarm": (binary.BOOLEAN, False),
}
_RESULTS |= {f"{model}Quality": (binary.UINT16, QUALITY_BAD) for model in ("Efficiency", "Bearing", "Cavitation")}
_RESULTS |= {f"{model}RunCount": (binary.UINT32, 0) for model in ("Efficiency", "Bearing", "Cavitation")}


def _plain_memory(tag: Tag) -> Writable:
    def write(value: Any, status: int, source_time: int, batch: WriteBatch) -> None:
        tag.set(value, status, source_time, batch.now)

    return Writable(Role.OPERATOR, write)


@contextlib.asynccontextmanager
async def serving_pump(url: str, sockets: list[socket.socket]) -> AsyncIterator[Tag]:
    """Gives the tag that says what the simulation is doing."""
    clock, random = SYSTEM_CLOCK, np.random.default_rng()
    product = Product("Simulated pump", NAMESPACE, opcua_onnx.__version__, 0, f"{NAMESPACE}:server", (NAMESPACE,))
    server = Server(url, product, Security(), Limits(), clock)
    builder, objects, folder = (
        Builder(server.space, 2),
        *map(server.space.standard, (OBJECTS_FOLDER, FOLDER_TYPE)),
    )
    sensors = builder.add_object(objects, ORGANIZES, "Pump", "Pump", "A simulated pump.", folder)
    results = builder.add_object(objects, ORGANIZES, "Results", "Results", "What the models write back.", folder)

    def add(parent: Any, name: str, kind: int, value: Any) -> Variable:
        return builder.add_variable(
            parent, name, f"Simulated: {name}.", Tag(value, clock.wall()), kind, BASE_DATA_VARIABLE_TYPE
        )

    readings = {name: add(sensors, name, binary.FLOAT, None) for name in pump.SENSORS}
    readings["Vibration"].rank = 1
    heartbeat, condition = (
        add(sensors, "Heartbeat", binary.UINT32, 0).tag,
        add(sensors, "Condition", binary.STRING, "").tag,
    )
    for name, (kind, value) in _RESULTS.items():
        variable = add(results, name, kind, value)
        variable.writable = _plain_memory(variable.tag)
    start = clock.monotonic()

    def scan(missed: int) -> None:
        now, state = clock.wall(), pump.state_at(clock.monotonic() - start)
        for name, value in pump.measure(state, random).items():
            failed = name == "Flow" and state.flow_meter_failed
            readings[name].tag.set(None if failed else value, _SENSOR_FAILURE if failed else 0, now, now)
        heartbeat.increment(now)
        condition.update(state.condition, now)

    scan(0)
    ticker = Ticker(0.05, scan, clock, start)
    await server.start(sockets)
    try:
        yield condition
    finally:
        ticker.cancel()
        await server.stop()
