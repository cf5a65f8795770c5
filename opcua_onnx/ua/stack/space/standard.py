"""Namespace 0, from the definitions that ship with asyncua."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from asyncua import ua
from asyncua.server.standard_address_space.standard_address_space_services import (
    create_standard_address_space_Services,
)

from opcua_onnx.core.tag import Tag
from opcua_onnx.ua.stack.encoding.binary import NodeId, from_asyncua
from opcua_onnx.ua.stack.space.nodes import (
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

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.references: dict[tuple[NodeId, NodeId, NodeId], None] = {}

    def add_nodes(self, items: list[Any]) -> None:
        for item in items:
            node = self._node(item)
            self.nodes.append(node)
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
            tag=Tag(value, 0),
            data_type=from_asyncua(given.DataType),
            rank=given.ValueRank,
            dimensions=tuple(given.ArrayDimensions or ()) or None,
        )


@functools.cache
def _definitions() -> _Collector:
    create_standard_address_space_Services(collector := _Collector())
    return collector


@functools.cache
def _makers() -> list[Callable[[], Node]]:
    """Each gives a new copy of one node, several times as fast as `dataclasses.replace`."""
    makers: list[Callable[[], Node]] = []
    for node in _definitions().nodes:
        given = [field.name for field in dataclasses.fields(node) if field.init and field.name != "references"]
        makers.append(functools.partial(type(node), **{name: getattr(node, name) for name in given}))
    return makers


def load_standard_nodes(space: AddressSpace) -> None:
    definitions, now = _definitions(), space.clock.wall()
    for make in _makers():
        node = make()
        if isinstance(node, Variable):
            node.tag = Tag(node.tag.value, now)
        space.add(node)
    for source, kind, target in definitions.references:
        if source in space.nodes and target in space.nodes:
            space.link(space.nodes[source], kind, space.nodes[target])
