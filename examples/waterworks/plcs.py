"""The four simulated PLCs of config.yaml, on loopback: `python examples/waterworks/plcs.py [STOPPED_PUMP...]`.

They have 48 pumps, dealt out in turn: 1, 5, 9 ... on the first. Pump 7 cavitates now and then. To stop or start a pump,
write its `Running` with any client.
"""

import asyncio
import contextlib
import socket
import sys
from collections.abc import AsyncIterator, Container, Sequence
from typing import Any

import numpy as np

from opcua_onnx.access.users import Role
from opcua_onnx.core.tag import Tag
from opcua_onnx.system.timers import SYSTEM_CLOCK, Ticker
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.server import Product, Server
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import BASE_DATA_VARIABLE_TYPE, FOLDER_TYPE, OBJECTS_FOLDER, ORGANIZES, Writable
from opcua_onnx.ua.stack.transport.security import Security

PORTS = (4851, 4852, 4853, 4854)
PUMPS = 48
NAMESPACE = "urn:waterworks"
PUMP_TAGS = {
    "Running": (binary.BOOLEAN, True),
    "SuctionPressure": (binary.FLOAT, 0.0),
    "DischargePressure": (binary.FLOAT, 0.0),
    "Risk": (binary.FLOAT, 0.0),
    "Quality": (binary.UINT16, 0),
    "RunCount": (binary.UINT32, 0),
}

Block = dict[str, Tag]


def add_block(server: Server, name: str, members: dict[str, tuple[int, Any]]) -> Block:
    builder, standard = Builder(server.space, 2), server.space.standard
    folder = builder.add_object(standard(OBJECTS_FOLDER), ORGANIZES, name, name, "Simulated.", standard(FOLDER_TYPE))

    def add(member: str, kind: int, value: Any) -> Tag:
        tag = Tag(value, SYSTEM_CLOCK.wall())
        variable = builder.add_variable(folder, member, "Simulated.", tag, kind, BASE_DATA_VARIABLE_TYPE)
        variable.writable = Writable(Role.OPERATOR, lambda new, status, at, batch: tag.set(new, status, at, batch.now))
        return tag

    return {member: add(member, *declared) for member, declared in members.items()}


@contextlib.asynccontextmanager
async def simulating(ports: Sequence[int], stopped: Container[int] = ()) -> AsyncIterator[dict[int, Block]]:
    """Gives the tags of each pump."""
    product = Product("Simulated PLC", NAMESPACE, "1", 0, f"{NAMESPACE}:plc", (NAMESPACE,))
    servers = [Server(f"opc.tcp://127.0.0.1:{port}", product, Security(), Limits(), SYSTEM_CLOCK) for port in ports]
    programs = [add_block(server, "Program", {"Heartbeat": (binary.UINT32, 0)}) for server in servers]
    pumps = {n: add_block(servers[(n - 1) % len(servers)], f"Pump{n}", PUMP_TAGS) for n in range(1, PUMPS + 1)}
    for number, pump in pumps.items():
        pump["Running"].value = number not in stopped
    random = np.random.default_rng()

    def scan(missed: int) -> None:
        now = SYSTEM_CLOCK.wall()
        for program in programs:
            program["Heartbeat"].increment(now)
        for number, pump in pumps.items():
            noise = 0.06 if number == 7 and SYSTEM_CLOCK.monotonic() % 40 < 10 else 0.005
            suction = random.normal(1.2, noise)
            pump["SuctionPressure"].update(suction, now)
            pump["DischargePressure"].update(suction + 3.4 * pump["Running"].value + random.normal(0, 2 * noise), now)

    async with contextlib.AsyncExitStack() as stack:
        scan(0)
        stack.callback(Ticker(0.05, scan, SYSTEM_CLOCK, SYSTEM_CLOCK.monotonic()).cancel)
        for server, port in zip(servers, ports, strict=True):
            listener = socket.create_server(("127.0.0.1", port))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await server.start([listener])
            stack.push_async_callback(server.stop)
        yield pumps


async def main() -> None:
    async with simulating(PORTS, [int(number) for number in sys.argv[1:]]):
        print(
            f"Four simulated PLCs are on ports {PORTS[0]} to {PORTS[-1]} of 127.0.0.1. Ctrl-C stops them.", flush=True
        )
        await asyncio.Event().wait()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
