"""The encoding of the operations in a Read or a Write (Part 4, 5.11), which is most of what a link sends."""

import struct
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary

from opcua_onnx.ua.client.channel import LIMITS
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import NULL_LENGTH, Reader, Variant, uint32

# A value, its status, and its SourceTimestamp in nanoseconds since 1970 if it has one.
Reading = tuple[Variant, int, int | None]
Texts = tuple[bytes, Variant]  # an array of strings, encoded and not

READ_PARAMETERS = struct.pack("<dI", 0, binary.SOURCE)  # MaxAge 0 asks for the present value

_TEXTS = binary.STRING | 0x80
_NO_ENCODING = b"\0\0" + NULL_LENGTH
_RESULT = struct.Struct("<12xI")
# The usual DataValue is one number. By its first two bytes; an absent status or SourceTimestamp is `0s`.
_PLAIN_VALUES = {
    bytes([mask, kind]): struct.Struct(
        f"<xB{code}{'I' if mask & 2 else '0s'}{'q' if mask & 4 else '0s'}{8 if mask & 8 else 0}x"
    )
    for mask in range(1, 16, 2)
    for kind, code in binary.CODES.items()
}
_PLAIN_HEADER_ENDS = (b"\0" + binary.EMPTY + b"\0\0\0", b"\0" + NULL_LENGTH + b"\0\0\0")

_T = TypeVar("_T")


class Item:
    """An attribute of a node, or one element of it, encoded once for many requests. It equals only itself."""

    __slots__ = ("_rest", "alias", "attribute", "index", "node", "to_read", "to_write")

    def __init__(self, node: Any, index: int | None = None, attribute: int = ua.AttributeIds.Value) -> None:
        self.node, self.index, self.attribute = node, index, attribute
        self._rest = uint32(attribute) + (NULL_LENGTH if index is None else binary.encode_string(str(index)))
        self.use_alias(None)

    def use_alias(self, alias: bytes | None) -> None:
        """Go by the NodeId that RegisterNodes has given, or with None by the node's own."""
        self.alias = alias
        target = (alias or ua_binary.nodeid_to_binary(self.node)) + self._rest
        # A value goes alone: S7 and Kepware servers refuse a status or a timestamp.
        self.to_read, self.to_write = target + _NO_ENCODING, target + b"\x01"


Readings = dict[Item, Reading]


def services(*names: str) -> list[bytes]:
    """What the requests of these services begin with."""
    return [binary.node_id(getattr(ua.ObjectIds, f"{name}Request_Encoding_DefaultBinary")) for name in names]


def encode_value(variant: Variant) -> bytes:
    kind, value, dimensions = variant
    if kind == binary.DATE_TIME:
        return bytes(ua_binary.variant_to_binary(ua.Variant(value, ua.VariantType.DateTime)))
    encoded = binary.encode_variant(kind, value)
    if dimensions and len(dimensions) > 1:
        return bytes([encoded[0] | 0x40]) + encoded[1:] + binary.encode_numbers(dimensions)
    return encoded


class Response(Reader):
    """Reads a response, from behind its header. A structure stays encoded: its encoding's NodeId, and its bytes."""

    __slots__ = ("status", "texts")

    def __init__(self, data: bytes, texts: Texts | None = None) -> None:
        """`texts` is the last array of them in the response before. Each Read ends with the same NamespaceArray."""
        super().__init__(data, LIMITS)
        self.texts = texts
        self.node_id()
        start = self.position
        self.status: int = self.unpack(_RESULT)[0]
        if data.startswith(_PLAIN_HEADER_ENDS, self.position):
            self.position += len(_PLAIN_HEADER_ENDS[0])
        else:
            self.position = start
            self.structure(ua.ResponseHeader)

    def results(self, count: int, decode: Callable[["Response"], _T]) -> list[_T]:
        self._expect(count)
        return [decode(self) for _ in range(count)]

    def statuses(self, count: int) -> tuple[int, ...]:
        self._expect(count)
        start, self.position = self.position, self.position + 4 * count
        return struct.unpack_from(f"<{count}I", self.data, start)

    def data_value(self) -> Reading:
        data, start = self.data, self.position
        form = _PLAIN_VALUES.get(data[start : start + 2])
        if form is None:
            return super().data_value()
        kind, value, status, source = form.unpack_from(data, start)
        self.position = start + form.size
        return (kind, value, None), status or 0, binary.nanoseconds(source) if source else None

    def asyncua_value(self) -> Reading:
        """In place of `data_value`: the value is one of asyncua's Variants."""
        result = ua_binary.struct_from_binary(ua.DataValue, buffer := Buffer(self.data, self.position))
        self.position = len(self.data) - len(buffer)
        return (binary.VARIANT, result.Value, None), result.StatusCode.value, None

    def _expect(self, count: int) -> None:
        if (given := self.count()) != count:
            raise PeerError(f"gave {given} results for {count} operations")

    def _unusual_variant(self) -> Variant:
        if self.data[start := self.position] == _TEXTS:
            if not self.texts or not self.data.startswith(self.texts[0], start):
                self.position += 1
                texts = np.array([self.string() for _ in range(self.count())], object)
                self.texts = self.data[start : self.position], (binary.STRING, texts, texts.shape)
            self.position = start + len(self.texts[0])
            return self.texts[1]
        if self.data[self.position] != binary.EXTENSION_OBJECT:
            return super()._unusual_variant()
        self.position += 1
        encoding = self.node_id()
        return binary.EXTENSION_OBJECT, (encoding, self.bytes() if self.boolean() else b""), None
