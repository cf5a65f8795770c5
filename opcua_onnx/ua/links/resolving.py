"""Finds a link's tags on the PLC, and tries each for type and access without writing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.faults import suggest
from opcua_onnx.config.wiring import parse_address
from opcua_onnx.core.quality import BAD
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.operations import Item, Reading
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.client.structures import DataTypes, Structure, StructureError
from opcua_onnx.ua.links.remote_tag import RemoteTag, as_array, element
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.stack.encoding import binary

IGNORES_RANGES = "cannot be written, since the PLC ignores an IndexRange and would change other elements"

_READABLE, _WRITABLE = 1, 2
_NO_NAMESPACE = "is in a namespace that the PLC does not have"
_FAULTS = {StatusCodes.BadNodeIdUnknown: "does not exist", StatusCodes.BadAttributeIdInvalid: "is not a variable"}


class _Attributes(NamedTuple):
    """Named as in the specification."""

    DataType: Reading
    ValueRank: Reading
    ArrayDimensions: Reading
    AccessLevel: Reading
    UserAccessLevel: Reading
    Value: Reading


class _Shape(NamedTuple):
    kind: int
    is_array: bool
    structure: Structure | None = None


async def resolve(connection: Connection, tags: Sequence[RemoteTag], found: Callable[[RemoteTag], None]) -> None:
    """`found` is told at once of each tag that is fit."""
    nodes = {}
    for tag in tags:
        if (node := connection.node_id(parse_address(tag.address.node))) is None:
            tag.lose(_NO_NAMESPACE, StatusCodes.BadNodeIdUnknown)
        else:
            nodes[tag] = node
    if not nodes:
        return
    attributes = await _read_attributes(connection, list(dict.fromkeys(nodes.values())))
    ranged = {tag: Item(node, tag.address.index) for tag, node in nodes.items() if tag.written and tag.is_part}
    elements = (await connection.read_items([list(ranged.values())]))[0] if ranged else {}
    uris = dict(enumerate(connection.namespaces))
    for tag, node in nodes.items():
        if tag.namespace and (uri := uris.get(node.NamespaceIndex, tag.namespace)) != tag.namespace:
            raise PeerError(
                f"now has {uri!r:.200} at ns={node.NamespaceIndex}, where it had {tag.namespace!r:.200}: "
                "correct the addresses, best with nsu=, and restart"
            )
    types = DataTypes(connection)
    for tag, node in nodes.items():
        of_node = attributes[node]
        (_, data_type, _), status, _ = of_node.DataType
        if tag.namespace and node.NamespaceIndex not in uris:
            tag.lose(_NO_NAMESPACE, StatusCodes.BadNodeIdUnknown)
        elif status >= BAD or not isinstance(data_type, ua.NodeId):
            tag.lose(_FAULTS.get(status, f"answers {status_name(status)}"), max(status, BAD))
        else:
            try:
                shape = await _shape(tag, of_node, types)
            except StructureError as error:
                tag.lose(str(error), StatusCodes.BadTypeMismatch)
                continue
            if unfit := _unfit(tag, shape, of_node, elements[ranged[tag]] if tag in ranged else None):
                tag.lose(*unfit)
            elif _settle(connection, tag, node, shape, of_node):
                tag.namespace = uris.get(node.NamespaceIndex, "")
                found(tag)
    await connection.register([item for tag in nodes if tag.item for item in (tag.item, tag.items[0])])


async def _read_attributes(connection: Connection, nodes: list[Any]) -> dict[Any, _Attributes]:
    columns = []
    for name in _Attributes._fields:
        items = [Item(node, attribute=ua.AttributeIds[name]) for node in nodes]
        readings = await connection.read_items([[item] for item in items])
        columns.append([each[item] for item, each in zip(items, readings, strict=True)])
    return {node: _Attributes(*row) for node, row in zip(nodes, zip(*columns, strict=True), strict=True)}


async def _shape(tag: RemoteTag, node: _Attributes, types: DataTypes) -> _Shape:
    """The type of the variable, or of the part that the address names."""
    data_type, rank, current = node.DataType[0][1], node.ValueRank[0][1], node.Value[0]
    kind = await types.built_in(data_type) or current[0]  # an abstract DataType says too little
    is_array = rank >= 0 if rank is not None and rank >= -1 else current[2] is not None
    structure = None
    if (name := tag.address.member) is not None:
        if kind != binary.EXTENSION_OBJECT or is_array:
            described = binary.describe(kind, None) + " array" * is_array
            raise StructureError(f"does not exist, since the variable is a {described} and not a structure")
        structure = await types.structure(data_type)
        if (member := structure.leaves.get(name)) is None:
            raise StructureError(f"does not exist. {suggest(name, structure.leaves)}".rstrip("."))
        kind, is_array = member.kind, member.rank >= 0
    if kind == binary.BYTE_STRING and not tag.written and not is_array:
        kind, is_array = binary.BYTE, True
    if tag.address.index is not None:
        if not is_array or (rank or 0) > 1:
            raise StructureError("does not exist, since the variable is not an array of one dimension")
        if current[0] != binary.NULL:
            element(current, tag.address.index)
        is_array = False
    return _Shape(kind, is_array, structure)


def _unfit(tag: RemoteTag, shape: _Shape, node: _Attributes, ranged: Reading | None) -> tuple[str, int] | None:
    """`ranged` is what a Read with the IndexRange of a written element has given."""
    if why := tag.mismatch(shape.kind, shape.is_array):
        return why, StatusCodes.BadTypeMismatch
    needed = _WRITABLE if tag.written else _READABLE
    levels = [node.AccessLevel[0][1], node.UserAccessLevel[0][1]]
    if any(level is not None and not level & needed for level in levels):
        return f"may not be {'written' if tag.written else 'read'}", StatusCodes.BadUserAccessDenied
    if ranged and ranged[1] >= BAD:
        return f"answers {status_name(ranged[1])} to a Read, so that a Write of it cannot be checked", ranged[1]
    if ranged and (tag.ignores_range or as_array(ranged[0])[2] not in (None, (1,))):
        return IGNORES_RANGES, StatusCodes.BadWriteNotSupported
    return None


def _settle(connection: Connection, tag: RemoteTag, node: Any, shape: _Shape, attributes: _Attributes) -> bool:
    """False if the tag is as it was, and so keeps the fault that a Write has given it."""
    item, lengths = connection.item(node, tag.address.index if tag.written else None), attributes.ArrayDimensions[0]
    dimensions = tuple(map(int, lengths[1])) if lengths[2] else None
    if (tag.item, tag.kind, tag.dimensions) == (item, shape.kind, dimensions):
        return False
    tag.item, tag.kind, tag.dimensions, tag.structure, tag.fault = item, shape.kind, dimensions, shape.structure, ""
    tag.items = connection.item(node), *(shape.structure.definitions if shape.structure else ())
    tag.unproven = attributes.Value[0] if tag.written and tag.is_part else None
    return True
