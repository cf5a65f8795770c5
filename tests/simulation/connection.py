"""Stands in for `ua/client/connection.py`. Nothing else in the simulation knows how a link talks to its PLC."""

import asyncio
import contextlib
import functools

from asyncua import ua

from opcua_onnx.ua.client.connection import PeerError

_IDS = ua.AttributeIds


@functools.lru_cache(1000)
def _data_value(value, kind, status_code=0):
    variant = ua.Variant(list(value) if isinstance(value, tuple) else value, ua.VariantType[kind])
    return ua.DataValue(variant, ua.StatusCode(status_code))


@functools.cache
def _attribute(attribute, kind, is_array):
    if attribute == _IDS.DataType:
        return _data_value(ua.NodeId(ua.VariantType[kind].value), "NodeId")
    if attribute == _IDS.ValueRank:
        return _data_value(1 if is_array else -1, "Int32")
    return _data_value(None, "Null") if attribute == _IDS.ArrayDimensions else _data_value(3, "Byte")


class Connection:
    """A request takes effect when it is sent, and its answer takes a while."""

    max_read = max_write = 100
    identity = None

    def __init__(self, plc, timeout):
        self._plc, self._timeout = plc, timeout
        self.namespaces = ["http://opcfoundation.org/UA/", "urn:server", "urn:plc"]

    def node_id(self, address):
        return ua.NodeId(address.identifier, 2)

    async def read(self, nodes, attribute=_IDS.Value):
        await self._send()
        tags = [self._plc.read(node.Identifier) for node in nodes]
        await self._plc.delay()
        if attribute != _IDS.Value:
            return [_attribute(attribute, tag.kind, isinstance(tag.value, tuple)) for tag in tags]
        self._plc.answered({node.Identifier: tag for node, tag in zip(nodes, tags, strict=True)})
        return [_data_value(tag.value, tag.kind, tag.status_code) for tag in tags]

    async def write(self, values):
        await self._send()
        statuses = [self._plc.write(node.Identifier, variant.Value) for node, variant in values]
        await self._plc.delay()
        return statuses

    async def check_namespaces(self):
        await self._send()

    async def keep_channel(self):
        pass

    async def _send(self):
        if cut := self._plc.cut:
            await asyncio.sleep(self._timeout if cut == "silent" else 0.001)
            raise PeerError("did not answer")


@contextlib.asynccontextmanager
async def connect(target, get_credentials):
    connection = Connection(asyncio.get_running_loop().plc, target.timeout)
    await connection.check_namespaces()
    yield connection
