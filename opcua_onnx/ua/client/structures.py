"""The members of a server's own structures, found by their DataTypeDefinition (Part 3, 8.48; Part 6, 5.2.6)."""

import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from asyncua import ua
from asyncua.ua import ua_binary

from opcua_onnx.ua.client.channel import LIMITS
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.operations import Item, Readings
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import Reader, Variant
from opcua_onnx.ua.stack.errors import ServiceError

MAX_SUPERTYPES = MAX_NESTING = 8
MAX_MEMBERS = 10_000  # that are listed for one structure

_ENUMERATION = ua.NodeId(ua.ObjectIds.Enumeration)
_DEFINITION = binary.node_id(ua.ObjectIds.StructureDefinition_Encoding_DefaultBinary)
_SCALARS = {kind: struct.Struct("<" + code) for kind, code in enumerate("?bBhHiIqQfd", binary.BOOLEAN)}
_KINDS = ua.StructureType
_MALFORMED = (ServiceError, struct.error, IndexError, ValueError)


class StructureError(Exception):
    """The text continues a sentence about a variable."""


class Member(NamedTuple):
    """One field of a structure."""

    name: str
    kind: int  # its built-in type
    rank: int
    is_optional: bool
    inner: "Structure | None"  # if it is a structure itself


@dataclass(eq=False)
class Structure:
    """The layout of one structured DataType."""

    encoding: bytes  # the NodeId that its values carry
    form: Any  # a StructureType
    members: list[Member] = field(default_factory=list)
    # As they were read, those of the structures inside included. A value means nothing once one of them has changed.
    definitions: dict[Item, Variant] = field(default_factory=dict)
    _decoded: tuple[bytes | None, dict[str, Variant]] = None, {}

    @functools.cached_property
    def leaves(self) -> dict[str, Member]:
        """The members that can be addressed, by their paths."""
        return dict(leaf for leaf, _ in zip(self._leaves(""), range(MAX_MEMBERS), strict=False))

    def is_current(self, readings: Readings) -> bool:
        return all(item in readings and readings[item][0] == known for item, known in self.definitions.items())

    def decode(self, value: Variant) -> dict[str, Variant]:
        """The members' values by their paths. The last is kept, as one value feeds many datapoints."""
        kind, content, dimensions = value
        if kind != binary.EXTENSION_OBJECT or dimensions is not None or self.encoding not in (content[0], b"\0\0"):
            raise StructureError("has a value of another type than it declares")
        if content[1] != self._decoded[0]:
            reader = Reader(content[1], LIMITS)
            values: dict[str, Variant] = {}
            try:
                self._read(reader, "", values)
            except _MALFORMED:
                reader.position = -1
            if reader.position != len(content[1]):
                raise StructureError("has a value that does not match its DataTypeDefinition")
            self._decoded = content[1], values
        return self._decoded[1]

    def _leaves(self, prefix: str) -> Iterator[tuple[str, Member]]:
        for member in self.members:
            if member.inner is None:
                yield prefix + member.name, member
            elif member.rank < 0:
                yield from member.inner._leaves(f"{prefix}{member.name}.")

    def _read(self, reader: Reader, prefix: str, values: dict[str, Variant]) -> None:
        members = self.members
        if self.form in (_KINDS.Union, _KINDS.UnionWithSubtypedValues):
            members = [members[chosen - 1]] if (chosen := reader.uint32()) else []
        elif self.form == _KINDS.StructureWithOptionalFields:
            mask = reader.uint32()
            present = (mask >> bit & 1 for bit in range(len(members)))
            members = [member for member in members if not member.is_optional or next(present)]
        for name, kind, rank, _, inner in members:
            if rank < 0 and inner:
                inner._read(reader, f"{prefix}{name}.", values)
            elif rank < 0:
                values[prefix + name] = kind, _scalar(reader, kind), None
            else:
                shape = tuple(reader.count() for _ in range(reader.count())) if rank > 1 else (reader.count(),)
                if (count := int(np.prod(shape, dtype=object)) if shape else 0) > len(reader.data):
                    raise ValueError(name)
                if inner:
                    for _ in range(count):
                        inner._read(reader, "", {})
                else:
                    elements = [_scalar(reader, kind) for _ in range(count)]
                    values[prefix + name] = kind, np.array(elements, binary.DTYPES.get(kind, object)), shape


def _scalar(reader: Reader, kind: int) -> Any:
    if kind in _SCALARS:
        return reader.unpack(_SCALARS[kind])[0]
    if kind == binary.STRING:
        return reader.string()
    return reader.by_asyncua(lambda buffer: ua_binary.unpack_uatype(ua.VariantType(kind), buffer))


class DataTypes:
    """What a server's DataTypes are. Each is asked about once, so make a new one when they may have changed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._parents: dict[Any, Any] = {}
        self._structures: dict[Any, Structure | str] = {}  # or why there is none

    async def built_in(self, data_type: Any) -> int:
        """Follow a vendor's type, such as an S7's WORD, up to the built-in one. 0 if there is none."""
        for _ in range(MAX_SUPERTYPES):
            if data_type == _ENUMERATION:
                return binary.INT32
            if data_type.NamespaceIndex == 0 and isinstance(data_type.Identifier, int) and data_type.Identifier < 29:
                return int(data_type.Identifier) if data_type.Identifier <= binary.EXTENSION_OBJECT else 0
            if data_type not in self._parents:
                found = await self._connection.children(data_type, ua.ObjectIds.HasSubtype, inverse=True)
                parent = found[0].NodeId if found else None
                self._parents[data_type] = parent and ua.NodeId(parent.Identifier, parent.NamespaceIndex)
            if (data_type := self._parents[data_type]) is None:
                break
        return 0

    async def structure(self, data_type: Any, depth: int = 0) -> Structure:
        if data_type not in self._structures:
            try:
                self._structures[data_type] = await self._define(data_type, depth)
            except StructureError as error:
                self._structures[data_type] = str(error)
        if isinstance(found := self._structures[data_type], str):
            raise StructureError(found)
        return found

    async def _define(self, data_type: Any, depth: int) -> Structure:
        if depth > MAX_NESTING:
            raise StructureError(f"has structures nested more than {MAX_NESTING} deep")
        item = self._connection.item(data_type, attribute=ua.AttributeIds.DataTypeDefinition)
        kind, content, dimensions = variant = (await self._connection.read_items([[item]]))[0][item][0]
        try:
            if kind != binary.EXTENSION_OBJECT or dimensions is not None or content[0] != _DEFINITION:
                raise ValueError(kind)
            definition = Reader(content[1], LIMITS).structure(ua.StructureDefinition)
        except _MALFORMED:
            name = data_type.to_string()
            raise StructureError(f"needs a DataTypeDefinition (OPC UA 1.04) of {name}, and the PLC has none") from None
        structure = Structure(binary.from_asyncua(definition.DefaultEncodingId), definition.StructureType)
        structure.definitions[item] = variant
        subtyped = structure.form in (_KINDS.StructureWithSubtypedValues, _KINDS.UnionWithSubtypedValues)
        for each in definition.Fields or []:
            kind, inner = await self.built_in(each.DataType) or binary.VARIANT, None
            is_abstract = each.DataType == ua.NodeId(kind) or (subtyped and each.IsOptional)
            if kind == binary.EXTENSION_OBJECT and not is_abstract:
                inner = await self.structure(each.DataType, depth + 1)
                structure.definitions |= inner.definitions
            elif kind != binary.EXTENSION_OBJECT and subtyped and each.IsOptional:
                kind = binary.VARIANT
            structure.members.append(Member(each.Name or "", kind, each.ValueRank, each.IsOptional, inner))
        return structure
