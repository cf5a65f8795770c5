"""Stands in for `ua/client/connection.py`. Nothing else in the simulation knows how a link talks to its PLC."""

import asyncio
import contextlib
import functools

import numpy as np
from asyncua import ua

from opcua_onnx.ua.client.operations import Item
from opcua_onnx.ua.client.peer import PeerError, ServiceFaultError
from opcua_onnx.ua.stack.encoding import binary

_IDS = ua.AttributeIds


def _variant(tag, attribute, is_element):
    if is_element:
        tag = tag._replace(value=(-1.0, tag.value, -1.0))
    kind, is_array = ua.VariantType[tag.kind].value, isinstance(tag.value, tuple)
    if attribute == _IDS.Value:
        return (kind, np.array(tag.value), (len(tag.value),)) if is_array else (kind, tag.value, None)
    if attribute == _IDS.DataType:
        return binary.NODE_ID, ua.NodeId(kind), None
    if attribute == _IDS.ValueRank:
        return binary.INT32, 1 if is_array else -1, None
    return (binary.NULL, None, None) if attribute == _IDS.ArrayDimensions else (binary.BYTE, 3, None)


class Connection:
    """A request takes effect when it is sent, and its answer takes a while."""

    max_read = max_write = 100
    identity = None

    def __init__(self, plc, timeout):
        self._plc, self._timeout = plc, timeout
        self.namespaces = ["http://opcfoundation.org/UA/", "urn:server", "urn:plc"]
        self._items = functools.cache(Item)

    def node_id(self, address):
        return ua.NodeId(address.identifier, 2)

    def item(self, node, index=None):
        return self._items(node, index)

    async def register(self, items):
        pass

    async def read_items(self, groups):
        await self._send()
        if self._plc.is_busy:
            await asyncio.sleep(self._timeout / 2)
            raise ServiceFaultError(ua.StatusCodes.BadServerTooBusy)
        tags = {item: self._plc.read(item.node.Identifier) for group in groups for item in group}
        await self._plc.delay()
        values = {item: tag for item, tag in tags.items() if item.attribute == _IDS.Value}
        self._plc.answered({item.node.Identifier: tag for item, tag in values.items()})
        readings = {
            item: (
                _variant(tag, item.attribute, item.node.Identifier in self._plc.elements),
                tag.status_code if item in values else 0,
                None,
            )
            for item, tag in tags.items()
        }
        return [readings] * len(groups)

    async def write(self, values):
        await self._send()
        statuses = [self._plc.write(item.node.Identifier, value) for item, (_, value, _) in values]
        await self._plc.delay()
        return statuses

    async def check_namespaces(self):
        await self._send()

    async def settle(self):
        pass

    async def keep_channel(self):
        pass

    async def _send(self):
        if cut := self._plc.cut:
            await asyncio.sleep(self._timeout if cut == "silent" else 0.001)
            raise PeerError("did not answer")


@contextlib.asynccontextmanager
async def connect(target, get_credentials, account):
    connection = Connection(asyncio.get_running_loop().plc, target.timeout)
    await connection.check_namespaces()
    yield connection
