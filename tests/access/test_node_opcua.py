"""A second OPC UA stack as the client."""

import asyncio
import contextlib
import itertools
import json
import os

from asyncua import ua

from opcua_onnx.ua.stack.services.identity import identify
from tests.access.test_roles import browse_all
from tests.support.needs import node_script
from tests.support.secured import PASSWORD, POLICIES, login, party
from tests.support.servers import running
from tests.support.waiting import until


class Relay:
    """A cable that can be pulled. The server is not told, and keeps a half-open connection."""

    def __init__(self, url):
        self._port, self._clients, self._servers = int(url.rpartition(":")[2]), [], []
        self._cut = set()
        self.plugged = asyncio.Event()
        self.plugged.set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = f"opc.tcp://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for writer in self._clients + self._servers:
            writer.transport.abort()

    def pull(self):
        self.plugged.clear()
        for writer in self._clients:
            if not writer.is_closing():
                writer.write_eof()  # after a reset, node-opcua 2.157 sends no more Publish requests to any server
        self._cut.update(self._clients + self._servers)

    async def _connect(self, from_client, to_client):
        await self.plugged.wait()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._clients.append(to_client), self._servers.append(to_server)
        await asyncio.gather(self._copy(from_client, to_server), self._copy(from_server, to_client))
        to_client.close()

    async def _copy(self, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if writer not in self._cut and not writer.is_closing():
                    writer.write(data)
            if writer in self._clients:
                writer.close()


async def test_node_opcua_logs_in_browses_subscribes_and_recovers(locked, tmp_path, monkeypatch):
    command, log = node_script("secured_client.js"), tmp_path / "node.log"
    served = await locked(["Sign", "SignAndEncrypt"])
    (tmp_path / "certificate.pem").write_bytes(party("client").pem)
    (tmp_path / "key.pem").write_bytes(party("client").key_pem)

    def steps(name):
        lines = [json.loads(line[5:]) for line in log.read_text().split("\n")[:-1] if line.startswith("STEP ")]
        return [line for line in lines if line["step"] == name]

    def heard():
        return [step["value"] if step["status"] == "Good" else step["status"] for step in steps("changed")]

    async def write(*values):
        for value in values:
            assert await visitor.write({"M.Inputs.A": value}) == ["Good"]
            await asyncio.sleep(0.03)  # more than the shortest sampling interval

    async def slow_login(*arguments):
        """As on a busy machine: the client's Publish requests come before its session has moved."""
        refused = served.app.server.counts["RejectedRequestsCount"]
        await until(lambda: served.app.server.counts["RejectedRequestsCount"] >= refused + 5)
        return await identify(*arguments)

    async with Relay(served.url) as relay, login(served.url) as visitor:
        home = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}  # it makes a PKI folder there
        async with running([*command, relay.url, tmp_path, "operator", PASSWORD], log, '"changed"', env=home):
            assert [(step["policy"], step["mode"], step["status"]) for step in steps("wrote")] == list(
                itertools.product(POLICIES, ["Sign", "SignAndEncrypt"], ["Good"])
            )
            (browsed,) = steps("browsed")
            ours = {reference.NodeId for _, reference in (await browse_all(visitor.client)).values()}
            assert {node.to_string() for node in ours if node.NamespaceIndex} < set(browsed["nodes"])
            assert browsed["bad"] == [] and browsed["count"] > 1000

            failed = ua.DataValue(ua.Variant(1.5, ua.VariantType.Float), ua.StatusCode(ua.StatusCodes.BadSensorFailure))
            await write(0.5, 1.0, 1.5, failed, 1.5)
            await until(lambda: len(heard()) >= 4)
            assert heard() == [0, 1.5, "BadSensorFailure", 1.5]
            subscriptions = list(served.app.server.subscriptions)

            monkeypatch.setattr("opcua_onnx.ua.stack.services.sessions.identify", slow_login)
            relay.pull()
            await write(10.0, 10.5, 20.0)
            relay.plugged.set()
            await until(lambda: steps("reconnected"), timeout=60)
            await write(30.0)
            await until(lambda: 30 in heard())
            assert heard()[4:] == [10, 20, 30]
            assert list(served.app.server.subscriptions) == subscriptions
