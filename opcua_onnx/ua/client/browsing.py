"""Lists another server's variables, with addresses that survive a change of its namespace indices."""

import base64
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from asyncua import ua

from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.stack.encoding.binary import describe

_HAS_PROPERTY = ua.NodeId(ua.ObjectIds.HasProperty)


@dataclass(frozen=True, slots=True)
class Found:
    """A variable that browsing has found on another server."""

    path: str
    address: str
    type: str
    writable: bool
    value: str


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
    stack, seen = [(root, "")], {root}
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
            yield Found(
                name[1:], _address(node, connection.namespaces), kind, bool((level.Value.Value or 0) & 2), shown[:40]
            )
        if len(seen) > max_nodes:
            yield None
            return
        stack += reversed(children)
