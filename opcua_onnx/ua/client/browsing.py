"""Lists another server's variables, with addresses that survive a change of its namespace indices."""

import base64
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from asyncua import ua

from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.operations import Item
from opcua_onnx.ua.client.structures import DataTypes, StructureError
from opcua_onnx.ua.stack.encoding.binary import EXTENSION_OBJECT, describe

MAX_ELEMENTS = 100  # that are listed for one array

_HAS_PROPERTY = ua.NodeId(ua.ObjectIds.HasProperty)


@dataclass(frozen=True, slots=True)
class Found:
    """A variable that browsing has found on another server."""

    path: str
    address: str | dict[str, str | int]  # the latter for an element or a member
    type: str
    writable: bool
    value: str
    parts: tuple["Found", ...] = ()


def _address(node: Any, namespaces: list[str]) -> str:
    identifier, index = node.Identifier, node.NamespaceIndex
    text = (
        f"b={base64.b64encode(identifier).decode()}"
        if isinstance(identifier, bytes)
        else ua.NodeId(identifier).to_string()
    )
    if 0 < index < len(namespaces):
        return f"nsu={namespaces[index].replace('%', '%25').replace(';', '%3B')};{text}"
    return f"ns={index};{text}"


async def variables(connection: Connection, max_nodes: int) -> AsyncIterator[Found | None]:
    """Depth first from Objects, leaving out the standard's own nodes. None comes last if `max_nodes` cut it short."""
    root = ua.NodeId(ua.ObjectIds.ObjectsFolder)
    stack, seen, types = [(root, "")], {root}, DataTypes(connection)
    while stack:
        parent, path = stack.pop()
        children, found = [], []
        for child in await connection.children(parent):
            node = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
            wanted = child.NodeClass in (ua.NodeClass.Object, ua.NodeClass.Variable) and node.NamespaceIndex
            is_standard_property = child.ReferenceTypeId == _HAS_PROPERTY and not child.BrowseName.NamespaceIndex
            if wanted and node not in seen and not is_standard_property:
                seen.add(node)
                children.append((node, f"{path}/{child.BrowseName.Name}"))
                found += children[-1:] if child.NodeClass == ua.NodeClass.Variable else []
        nodes = [node for node, _ in found]
        values, levels = await connection.read(nodes), await connection.read(nodes, ua.AttributeIds.UserAccessLevel)
        for (node, name), result, level in zip(found, values, levels, strict=True):
            variant = result.Value
            kind = describe(
                variant.VariantType.value,
                (variant.Dimensions or [len(variant.Value or [])]) if variant.is_array else None,
            )
            shown = str(variant.Value) if result.StatusCode.is_good() else result.StatusCode.name
            address, writable = _address(node, connection.namespaces), bool((level.Value.Value or 0) & 2)
            whole = Found(name[1:], address, kind, writable, shown[:40])
            if variant.VariantType.value != EXTENSION_OBJECT:
                yield replace(whole, parts=tuple(_elements(whole, address, variant)))
            else:
                yield replace(whole, parts=await _members(whole, address, node, connection, types))
        if len(seen) > max_nodes:
            yield None
            return
        stack += reversed(children)


def _elements(whole: Found, address: str, variant: Any) -> Iterator[Found]:
    if variant.is_array and len(variant.Dimensions or []) < 2:
        kind = describe(variant.VariantType.value, None)
        for index, value in enumerate((variant.Value or [])[:MAX_ELEMENTS]):
            part: dict[str, str | int] = {"node": address, "index": index}
            yield Found(f"{whole.path}[{index}]", part, kind, whole.writable, str(value)[:40])


async def _members(
    whole: Found, address: str, node: Any, connection: Connection, types: DataTypes
) -> tuple[Found, ...]:
    """None if a link could not read them either."""
    items = [Item(node, attribute=ua.AttributeIds.DataType), Item(node)]
    (readings,) = await connection.read_items([items])
    (_, data_type, _), value = (readings[item][0] for item in items)
    found = []
    with contextlib.suppress(StructureError):
        members = (await types.structure(data_type)).decode(value) if isinstance(data_type, ua.NodeId) else {}
        for name, (kind, content, dimensions) in members.items():
            shown = str(content.tolist() if isinstance(content, np.ndarray) else content)[:40]
            part: dict[str, str | int] = {"node": address, "member": name}
            found.append(Found(f"{whole.path}.{name}", part, describe(kind, dimensions), False, shown))
    return tuple(found)
