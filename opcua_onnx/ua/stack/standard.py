"""Namespace 0, from the definitions that ship with asyncua."""

from typing import Any

from asyncua import ua
from asyncua.server.standard_address_space.standard_address_space_services import (
    create_standard_address_space_Services,
)

from opcua_onnx.core.tag import Tag
from opcua_onnx.ua.stack.binary import NULL_ID, NodeId, from_asyncua
from opcua_onnx.ua.stack.nodes import (
    HAS_TYPE_DEFINITION,
    METHOD,
    VARIABLE,
    VARIABLE_TYPE,
    AddressSpace,
    Method,
    Node,
    Variable,
)

_TYPE_ATTRIBUTES = ("IsAbstract", "Symmetric", "InverseName")


class _Collector:
    """Takes the place of asyncua's node management service, whose checks make it ten times slower."""

    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self.references: dict[tuple[NodeId, NodeId, NodeId], None] = {}

    def add_nodes(self, items: list[Any]) -> None:
        for item in items:
            node = self._node(item)
            self._space.add(node)
            self.references[from_asyncua(item.ParentNodeId), from_asyncua(item.ReferenceTypeId), node.id] = None
            self.references[node.id, HAS_TYPE_DEFINITION, from_asyncua(item.TypeDefinition)] = None

    def add_references(self, items: list[Any]) -> None:
        for item in items:
            source, target = from_asyncua(item.SourceNodeId), from_asyncua(item.TargetNodeId)
            if not item.IsForward:
                source, target = target, source
            self.references[source, from_asyncua(item.ReferenceTypeId), target] = None

    def _node(self, item: Any) -> Node:
        given, node_class = item.NodeAttributes, int(item.NodeClass)
        common = (
            from_asyncua(item.RequestedNewNodeId),
            0,
            item.BrowseName.Name,
            given.Description.Text or "",
            node_class,
        )
        attributes = {
            int(ua.AttributeIds[name]): ua.Variant(getattr(given, name))
            for name in _TYPE_ATTRIBUTES
            if hasattr(given, name)
        }
        if node_class == METHOD:
            return Method(*common[:4])
        if node_class not in (VARIABLE, VARIABLE_TYPE):
            return Node(*common, attributes=attributes or None)
        value = given.Value if isinstance(given.Value, ua.Variant) else ua.Variant(given.Value)
        return Variable(
            *common[:4],
            node_class=node_class,
            attributes=attributes or None,
            tag=Tag(value, self._space.clock.wall()),
            data_type=from_asyncua(given.DataType),
            rank=given.ValueRank,
            dimensions=tuple(given.ArrayDimensions or ()) or None,
        )


def load_standard_nodes(space: AddressSpace) -> None:
    collector = _Collector(space)
    create_standard_address_space_Services(collector)
    for source, kind, target in collector.references:
        if NULL_ID not in (source, target) and source in space.nodes and target in space.nodes:
            space.link(space.nodes[source], kind, space.nodes[target])
