"""A node on a PLC that one of our variables is linked to: finding it, and converting values for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.wiring import parse_address
from opcua_onnx.core.quality import BAD
from opcua_onnx.core.tensors.casts import CastError, can_cast, cast
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.ua.client.connection import Connection, PeerError
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.type_model import DATA_TYPES

_READABLE, _WRITABLE = 1, 2
_MAX_SUPERTYPES = 8
_NOT_LOOKED_FOR = "has not been looked for yet"
_NO_NAMESPACE = "is in a namespace that the PLC does not have"
_ENUMERATION = ua.NodeId(ua.ObjectIds.Enumeration)


@dataclass(slots=True, eq=False)
class RemoteTag:
    """One node in a PLC that is linked to a variable of ours."""

    path: str  # of our variable
    address: str
    data_type: DataType | None  # of our variable; None for a time, or for the heartbeat, which may be anything
    is_array: bool = False
    written: bool = False
    node: Any = None  # None until it has been found fit
    namespace: str = ""  # the URI that it was first found in. An index must keep that meaning
    kind: int = 0  # its built-in type on the PLC
    dimensions: list[int] | None = None
    fault: str = _NOT_LOOKED_FOR  # continues a sentence that begins with the address; never empty without a node
    fault_status: int = StatusCodes.BadNodeIdUnknown

    @property
    def member(self) -> str:
        return self.path.partition(".")[2]

    def complaint(self, plc: str) -> str:
        return f"{self.path} is linked to {self.address} on {plc}, which {self.fault}" if self.fault else ""

    def lose(self, fault: str, status: int) -> None:
        """It is looked for again before long."""
        self.node, self.fault, self.fault_status = None, fault, status

    def forget(self) -> None:
        self.lose(_NOT_LOOKED_FOR, StatusCodes.BadNodeIdUnknown)

    def mismatch(self, kind: int, is_array: bool) -> str:
        if self.data_type is None:
            fits = not self.written or (kind == binary.DATE_TIME and not is_array)
        else:
            fits = kind in DATA_TYPES and can_cast(DATA_TYPES[kind], self.data_type) and is_array == self.is_array
        if fits and self.member == "Quality" and DATA_TYPES[kind] in (DataType.BOOL, DataType.INT8):
            return f"is a {binary.describe(kind, None)}, and cannot hold 0, 64 and 192"
        if fits:
            return ""
        ours = (self.data_type.name if self.data_type else "DateTime") + " array" * self.is_array
        return f"is a {binary.describe(kind, None)}{' array' * is_array}, and does not convert to or from a {ours}"

    def values(self, variant: Any) -> Array | None:
        """What was read, in the PLC's own type. None, with `fault` set, if it can never convert."""
        kind, is_array, value = variant.VariantType.value, variant.is_array, variant.Value
        if kind == binary.BYTE_STRING and not is_array:  # how some servers send an array of Byte
            kind, is_array, value = binary.BYTE, True, list(value or b"")
        if kind == binary.NULL:
            self.fault, self.fault_status = "has no value", StatusCodes.BadNoData
        elif why := self.mismatch(kind, is_array):
            self.fault, self.fault_status = why, StatusCodes.BadTypeMismatch
        else:
            elements = (ua.flatten(value) or []) if is_array else [value]
            return np.array(
                [text or "" for text in elements] if kind == binary.STRING else elements, DATA_TYPES[kind].dtype
            )
        return None

    def variant(self, value: Any) -> Any:
        """Our value in the PLC's exact type. CastError if it does not fit."""
        if self.data_type is None:
            return ua.Variant(ua.win_epoch_to_datetime(binary.ticks(value)), ua.VariantType.DateTime)
        values = cast(np.asarray(value, self.data_type.dtype), DATA_TYPES[self.kind])
        if self.is_array and self.dimensions and all(self.dimensions):
            if values.size != np.prod(self.dimensions):
                raise CastError(f"has {values.size} elements, where the PLC has {np.prod(self.dimensions)}")
            values = values.reshape(self.dimensions)
        return ua.Variant(values.tolist(), ua.VariantType(self.kind), is_array=self.is_array)


async def resolve(connection: Connection, tags: Sequence[RemoteTag], found: Callable[[RemoteTag], None]) -> None:
    """Try each tag for existence, type and access, without writing. `found` is told at once of each that is fit."""
    asked = []
    for tag in tags:
        address = parse_address(tag.address)
        if (node := connection.node_id(address)) is None:
            tag.lose(_NO_NAMESPACE, StatusCodes.BadNodeIdUnknown)
        else:
            asked.append((tag, node))
    ids, nodes = ua.AttributeIds, [node for _, node in asked]
    attributes = (ids.DataType, ids.ValueRank, ids.ArrayDimensions, ids.AccessLevel, ids.UserAccessLevel, ids.Value)
    columns = [await connection.read(nodes, attribute) for attribute in attributes]
    uris = dict(enumerate(connection.namespaces))
    for tag, node in asked:
        if tag.namespace and (uri := uris.get(node.NamespaceIndex, tag.namespace)) != tag.namespace:
            raise PeerError(
                f"now has {uri!r:.200} at ns={node.NamespaceIndex}, where it had {tag.namespace!r:.200}: "
                "correct the addresses, best with nsu=, and restart"
            )
    for (tag, node), results in zip(asked, zip(*columns, strict=True), strict=True):
        if tag.namespace and node.NamespaceIndex not in uris:
            tag.lose(_NO_NAMESPACE, StatusCodes.BadNodeIdUnknown)
            continue
        data_type, rank, dimensions, access, user_access, _ = (result.Value.Value for result in results)
        status, current = results[0].StatusCode.value, results[-1].Value
        if status >= BAD or not isinstance(data_type, ua.NodeId):
            faults = {
                StatusCodes.BadNodeIdUnknown: "does not exist",
                StatusCodes.BadAttributeIdInvalid: "is not a variable",
            }
            tag.lose(faults.get(status, f"answers {status_name(status)}"), max(status, BAD))
            continue
        # An abstract DataType says too little; then the value that is there now has to.
        kind = await _built_in_type(connection, data_type) or current.VariantType.value
        is_array = rank >= 0 if rank is not None and rank >= -1 else current.is_array
        if kind == binary.BYTE_STRING and not tag.written:
            kind, is_array = binary.BYTE, True
        needed = _WRITABLE if tag.written else _READABLE
        if why := tag.mismatch(kind, is_array):
            tag.lose(why, StatusCodes.BadTypeMismatch)
        elif any(level is not None and not level & needed for level in (access, user_access)):
            tag.lose(f"may not be {'written' if tag.written else 'read'}", StatusCodes.BadUserAccessDenied)
        elif (tag.node, tag.kind, tag.dimensions) != (node, kind, dimensions):
            tag.node, tag.kind, tag.dimensions, tag.fault = node, kind, dimensions, ""
            tag.namespace = uris.get(node.NamespaceIndex, "")
            found(tag)


async def _built_in_type(connection: Connection, data_type: Any) -> int:
    """Follow a vendor's type, such as an S7's WORD, up to the built-in one. 0 if there is none."""
    for _ in range(_MAX_SUPERTYPES):
        if data_type == _ENUMERATION:
            return binary.INT32
        if data_type.NamespaceIndex == 0 and isinstance(data_type.Identifier, int) and data_type.Identifier < 29:
            return int(data_type.Identifier) if data_type.Identifier <= binary.EXTENSION_OBJECT else 0
        if not (parents := await connection.children(data_type, ua.ObjectIds.HasSubtype, inverse=True)):
            break
        data_type = ua.NodeId(parents[0].NodeId.Identifier, parents[0].NodeId.NamespaceIndex)
    return 0
