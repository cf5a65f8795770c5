"""Builds instances from their types (Part 3, 6.4). An instance's NodeId is its dotted path."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from asyncua import ua
from asyncua.ua.object_ids import ObjectIds

from opcua_onnx.core.tag import Tag
from opcua_onnx.ua.stack.encoding.binary import DATE_TIME, STRING, VARIANT, NodeId, node_id
from opcua_onnx.ua.stack.space.nodes import (
    AGGREGATING,
    HAS_COMPONENT,
    HAS_MODELLING_RULE,
    HAS_PROPERTY,
    HAS_TYPE_DEFINITION,
    AddressSpace,
    Argument,
    Method,
    Node,
    Variable,
)

# The DataTypes whose values a tag holds as plain Python values, and their built-in types.
_KINDS = {node_id(kind): kind for kind in range(1, STRING + 1)} | {node_id(ObjectIds.UtcTime): DATE_TIME}
_ARGUMENT = node_id(ObjectIds.Argument)


def arguments_variant(arguments: Sequence[Argument]) -> Any:
    described = [_described(each.name, each.kind, each.is_array, each.length, each.description) for each in arguments]
    return ua.Variant(described, ua.VariantType.ExtensionObject)


@functools.lru_cache(1024)  # the models of a fleet have the same arguments
def _described(name: str, kind: int, is_array: bool, length: int, description: str) -> Any:
    return ua.Argument(
        Name=name,
        DataType=ua.NodeId(kind),
        ValueRank=1 if is_array else -1,
        ArrayDimensions=[length] if is_array else [],
        Description=ua.LocalizedText(description),
    )


def path_of(identifier: NodeId) -> str:
    """The text of a string NodeId; empty for any other."""
    return identifier[7:].decode(errors="replace") if identifier[0] == 3 else ""


def _mandatory_members(source: Node) -> Iterator[tuple[NodeId, Node]]:
    """Of a type or an instance declaration, with those that it inherits."""
    sources, seen = list(source.lineage()), set()
    if (kind := source.type_definition) and kind.namespace:  # the standard types of members here have no members
        sources += kind.lineage()
    for each in sources:
        for reference, forward, member in each.references:
            if forward and reference in AGGREGATING and member.name not in seen:
                seen.add(member.name)
                rule = next(member.targets(HAS_MODELLING_RULE), None)
                if rule and rule.name == "Mandatory":
                    yield reference, member


class Builder:
    """Adds and finds the nodes of one namespace, by their dotted paths."""

    def __init__(self, space: AddressSpace, namespace: int) -> None:
        self.space, self.namespace = space, namespace
        self._mandatory: dict[Node, list[tuple[NodeId, Node]]] = {}  # by type or instance declaration

    def find(self, path: str) -> Node:
        return self.space.nodes[node_id(path, self.namespace)]

    def variable(self, path: str) -> Variable:
        node = self.find(path)
        assert isinstance(node, Variable)
        return node

    def method(self, path: str) -> Method:
        node = self.find(path)
        assert isinstance(node, Method)
        return node

    def add_object(self, parent: Node, reference: NodeId, path: str, name: str, description: str, kind: Node) -> Node:
        """An object with its type's mandatory members. Optional ones and placeholders are left out."""
        node = Node(node_id(path, self.namespace), self.namespace, name, description)
        self.instantiate(node, parent, reference, kind)
        return node

    def instantiate(self, node: Node, parent: Node, reference: NodeId, kind: Node) -> None:
        """As `add_object`, for a node that the caller has made."""
        self.space.add(node, parent, reference)
        self.space.link(node, HAS_TYPE_DEFINITION, kind)
        self._add_members(node, kind)

    def add_variable(
        self, parent: Node, name: str, description: str, tag: Tag, kind: int, variable_type: int
    ) -> Variable:
        variable = Variable(
            self._below(parent, name), self.namespace, name, description, tag=tag, data_type=node_id(kind), kind=kind
        )
        self.space.add(variable, parent, HAS_COMPONENT)
        self.space.link(variable, HAS_TYPE_DEFINITION, self.space.standard(variable_type))
        return variable

    def add_property(self, parent: Node, name: str, description: str, data_type: int, value: Any) -> Variable:
        """A standard property with a fixed value, one of asyncua's variants."""
        tag = Tag(value, self.space.clock.wall())
        variable = Variable(self._below(parent, name), 0, name, description, tag=tag, data_type=node_id(data_type))
        if value.is_array:
            variable.rank, variable.dimensions = 1, (len(value.Value),)
        self.space.add(variable, parent, HAS_PROPERTY)
        self.space.link(variable, HAS_TYPE_DEFINITION, self.space.standard(ObjectIds.PropertyType))
        return variable

    def declare_arguments(self, method: Method, inputs: Sequence[Argument], outputs: Sequence[Argument]) -> None:
        method.inputs, method.outputs = tuple(inputs), tuple(outputs)
        for name, verb, arguments in (("InputArguments", "takes", inputs), ("OutputArguments", "returns", outputs)):
            if arguments:
                self.add_property(
                    method, name, f"What {method.name} {verb}.", ObjectIds.Argument, arguments_variant(arguments)
                )

    def add_member(self, parent: Node, reference: NodeId, declaration: Node, name: str | None = None) -> Node:
        """A copy of one instance declaration, with its own mandatory members. A variable has no value yet."""
        name = name or declaration.name
        description = declaration.description or f"The standard {name} of {parent.name}."
        common = self._below(parent, name), declaration.namespace, name, description
        node: Node
        if isinstance(declaration, Variable):
            kind = _KINDS.get(declaration.data_type, VARIANT)
            fixed = declaration.data_type == _ARGUMENT
            node = Variable(
                *common,
                tag=Tag(declaration.tag.value if fixed else None, self.space.clock.wall()),
                data_type=declaration.data_type,
                kind=kind,
                rank=declaration.rank,
                dimensions=declaration.dimensions,
            )
        elif isinstance(declaration, Method):
            node = Method(
                *common, inputs=declaration.inputs, outputs=declaration.outputs, owner=parent, declaration=declaration
            )
        else:
            node = Node(*common)
        self.space.add(node, parent, reference)
        if declaration.type_definition:
            self.space.link(node, HAS_TYPE_DEFINITION, declaration.type_definition)
        self._add_members(node, declaration)
        return node

    def _add_members(self, node: Node, source: Node) -> None:
        if source not in self._mandatory:
            self._mandatory[source] = list(_mandatory_members(source))
        for reference, member in self._mandatory[source]:
            self.add_member(node, reference, member)

    def _below(self, parent: Node, name: str) -> NodeId:
        return node_id(f"{path_of(parent.id)}.{name}", self.namespace)
