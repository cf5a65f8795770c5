"""Two PLCs to link to: node-opcua in a process of its own, and a quick one in the test's loop."""

import asyncio
import contextlib
import json
import socket

import numpy as np
from asyncua import ua

from opcua_onnx.access.users import Role
from opcua_onnx.core.tag import Tag
from opcua_onnx.system.timers import SYSTEM_CLOCK
from opcua_onnx.ua.stack.encoding.binary import node_id
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.server import Product, Server
from opcua_onnx.ua.stack.space.instances import Builder, path_of
from opcua_onnx.ua.stack.space.nodes import DATA_TYPE, HAS_SUBTYPE, ORGANIZES, Node, Writable
from opcua_onnx.ua.stack.transport.security import Security
from tests.support.needs import node_script
from tests.support.servers import free_port


class NodePlc:
    def __init__(self, folder):
        self.port, self._pki, self.process = free_port(), str(folder / "plc-pki"), None
        self.url = f"opc.tcp://127.0.0.1:{self.port}"

    @staticmethod
    def address(name):
        return f'nsu=urn:test:plc;s="DB1"."{name}"'

    async def start(self, **options):
        command = [*node_script("plc.js"), json.dumps({"port": self.port, "pki": self._pki, **options})]
        pipe = asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=2**24)
        assert await self._answer() == "ready"

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    async def ask(self, command, argument=None):
        self.process.stdin.write(json.dumps([command, argument]).encode() + b"\n")
        return await self._answer()

    async def _answer(self):
        async for line in self.process.stdout:
            if line.startswith(b">"):
                return json.loads(line[1:])
        raise AssertionError("the PLC has exited")


class QuickPlc:
    """`writes` has the names and values of each Write request. The tags in `refusing` refuse.

    `on_write` is told of each write, with None for one that is refused.
    """

    def __init__(self):
        product = Product("PLC", "urn:test", "1", 0, "urn:test:server", ("urn:test:plc",))
        self.server = Server("", product, Security(), Limits(), SYSTEM_CLOCK)
        self._own_nodes = []
        self.clear()

    def clear(self):
        """As good as a new one, which takes a while to build."""
        self.port, self.writes, self.refusing, self.tags = free_port(), [], set(), {}
        self.url = self.server.url = f"opc.tcp://127.0.0.1:{self.port}"
        self.on_write, self._batch = lambda name, value: None, None
        self.server.security, self.server.clock, space = Security(), SYSTEM_CLOCK, self.server.space
        self.server.counts.clear()
        for node in self._own_nodes:
            space.remove(node)
        self.set_namespaces("urn:test:plc")
        self._builder = Builder(space, 2)
        self._folder = self._builder.add_object(space.standard(85), ORGANIZES, "DB", "DB", "", space.standard(61))
        self._own_nodes = [self._folder]

    @staticmethod
    def address(name):
        return f"ns=2;s=DB.{name}"

    def add(self, name, type_name, value=0, writable=True):
        def write(value, status, source_time, batch):
            if name in self.refusing:
                self.on_write(name, None)
                raise ServiceError(ua.StatusCodes.BadOutOfService)
            if batch is not self._batch:
                self._batch = batch
                self.writes.append({})
            self.writes[-1][name] = value
            self.set(name, value)
            self.on_write(name, value)

        self.tags[name] = Tag(value, SYSTEM_CLOCK.wall())
        variable = self._builder.add_variable(
            self._folder, name, "", self.tags[name], ua.VariantType[type_name].value, 63
        )
        variable.writable = Writable(Role.OPERATOR, write) if writable else None
        if isinstance(value, np.ndarray):
            variable.rank, variable.dimensions = 1, value.shape
        return variable

    def variable(self, name):
        return self._folder.child(name)

    def remove(self, name):
        self.server.space.remove(self.variable(name))

    def add_data_type(self, name, parent):
        """Gives its NodeId."""
        node = Node(node_id(name, 2), 2, name, node_class=DATA_TYPE)
        self.server.space.add(node, self.server.space.nodes[parent], HAS_SUBTYPE)
        self._own_nodes.append(node)
        return node.id

    def set_namespaces(self, *uris):
        """From index 2 on. The tags move with urn:test:plc."""
        nodes = self.server.space.nodes
        names = ["http://opcfoundation.org/UA/", "urn:test:server", *uris]
        nodes[node_id(ua.ObjectIds.Server_NamespaceArray)].tag.value = ua.Variant(names)
        for node in map(self.variable, self.tags):
            del nodes[node.id]
            node.id = node_id(path_of(node.id), names.index("urn:test:plc"))
            nodes[node.id] = node

    def freeze(self):
        """Read no requests until `thaw`."""
        for channel in self.server.channels:
            channel.pause_writing()

    def thaw(self):
        for channel in list(self.server.channels):
            channel.resume_writing()

    def hang_up(self):
        for channel in list(self.server.channels):
            channel.close()

    @contextlib.asynccontextmanager
    async def beating(self, max_age):
        """Gives the `heartbeat` setting. Beat counts while `running` is true."""

        async def beat():
            while True:
                await asyncio.sleep(0.005)
                self.set("Beat", self.tags["Beat"].value + self.running)

        self.add("Beat", "UInt32")
        self.running, task = True, asyncio.create_task(beat())
        try:
            yield {"node": self.address("Beat"), "maxAge": max_age}
        finally:
            task.cancel()

    def set(self, name, value, status=0, source_time=None):
        self.tags[name].set(value, status, source_time or SYSTEM_CLOCK.wall(), SYSTEM_CLOCK.wall())

    def get(self, *names):
        return [self.tags[name].value for name in names]

    async def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer waits for the one before it
        await self.server.start([listener])

    async def stop(self):
        await self.server.stop()


def link(plc, read=(), write=(), **settings):
    """The `plcs` entry that links each of our paths to the PLC's tag of the same last name."""
    return {
        "endpoint": plc.url,
        "security": {"mode": "None"},
        "timeout": "20s",
        "poll": "10ms",
        "read": {path: plc.address(path.rpartition(".")[2]) for path in read},
        "write": {path: plc.address(path.rpartition(".")[2]) for path in write},
        **settings,
    }


@contextlib.asynccontextmanager
async def relay(port):
    """A cable to a loopback port. Gives its URL, and a function that cuts every connection through it.

    Cut silently, they just carry nothing more.
    """
    transports, dead = set(), set()

    async def copy(reader, writer):
        transports.add(writer.transport)
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if writer.transport not in dead:
                    writer.write(data)
        writer.close()

    async def join(near_reader, near_writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            near_writer.close()
            return
        await asyncio.gather(copy(near_reader, far_writer), copy(far_reader, near_writer))

    def cut(silently=False):
        dead.update(transports if silently else ())
        while transports and not silently:
            transports.pop().abort()

    server = await asyncio.start_server(join, "127.0.0.1", 0)
    try:
        yield f"opc.tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}", cut
    finally:
        server.close()
        cut()
