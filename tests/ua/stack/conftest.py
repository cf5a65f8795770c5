"""`own` is this server with three small models. `site` is the same, unless OPCUA_ONNX_STOCK=1: then it is a stock
asyncua server with the same NodeIds, and each test that uses it must fail."""

import contextlib
import os

import pytest

from opcua_onnx.access.users import Role, User, Users, hash_password
from opcua_onnx.app import serving
from opcua_onnx.config.loader import load_config
from opcua_onnx.ua.stack.encoding.binary import node_id
from tests.support import graphs, wire
from tests.support.servers import free_port, write_config

PASSWORD = "a long enough password"


def models(folder):
    pair = graphs.pair(graphs.times(folder / "m.onnx"))
    pair["inputs"] = [{"dataPoints": [{"name": "A", "range": [0, 200]}, "B"]}]
    wave = {
        "file": graphs.times(folder / "w.onnx", shape="2048"),
        "inputs": [{"type": "array", "size": 2048, "dataPoints": ["Wave"]}],
        "outputs": [{"name": "Twice"}],
    }
    return {"M": pair, "W": wave, "Slow": graphs.pair(graphs.slow(folder / "slow.onnx"), timeout="60s")}


class Own:
    def __init__(self, stack, folder):
        self.stack, self.folder, self.url = stack, folder, None

    async def start(self, limits=None, users=()):
        settings = {"security": {"modes": ["None"]}} if users else None
        path, self.url = write_config(self.folder, models(self.folder), settings)
        if users:
            (self.folder / "data").mkdir()
            digest = hash_password(PASSWORD.encode())
            Users(self.folder / "data").write({name: User(name, Role.OPERATOR, digest) for name in users})
        self.app = await self.stack.enter_async_context(serving(load_config(path), limits=limits))
        self.server = self.app.server

    async def connect(self, user=None, **options):
        if self.url is None:
            await self.start()
        client = await wire.connect(self.url, *([user, PASSWORD] if user else []), **options)
        self.stack.callback(client.cut)
        return client

    async def set_value(self, path, value):
        now = self.server.clock.wall()
        self.server.space.nodes[node_id(path, 3)].tag.set(value, 0, now, now)

    async def delete(self, path):
        self.server.space.remove(self.server.space.nodes[node_id(path, 3)])


class Stock(Own):
    async def start(self, limits=None, users=()):
        from tests.support.stock_models import stock_server

        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self.server = await stock_server(self.url)
        await self.stack.enter_async_context(self.server)

    async def set_value(self, path, value):
        await self.server.write_attribute_value(wire.node(path), wire.write_value(path, value).Value)

    async def delete(self, path):
        await self.server.delete_nodes([self.server.get_node(wire.node(path))], recursive=True)


@pytest.fixture
async def own(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield Own(stack, tmp_path)


STOCK = pytest.param(Stock, marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason="stock asyncua"))


@pytest.fixture(params=[STOCK if os.environ.get("OPCUA_ONNX_STOCK") == "1" else Own])
async def site(request, tmp_path, monkeypatch):
    if request.param is Stock:
        monkeypatch.setattr(wire, "PATIENCE", 3)
    async with contextlib.AsyncExitStack() as stack:
        yield request.param(stack, tmp_path)
