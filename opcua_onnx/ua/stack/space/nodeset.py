"""Reads types from a NodeSet2 file (Part 6, annex F): as much of the format as this project's own file uses."""

from pathlib import Path
from xml.etree import ElementTree

from asyncua import ua

from opcua_onnx.core.tag import Tag
from opcua_onnx.ua.stack.encoding.binary import NodeId, node_id
from opcua_onnx.ua.stack.space.instances import arguments_variant
from opcua_onnx.ua.stack.space.nodes import OBJECT_TYPE, AddressSpace, Argument, Method, Node, Variable


def load_nodeset(space: AddressSpace, path: Path, namespace: int) -> None:
    """Add the file's nodes. Its one namespace gets this index."""
    root = ElementTree.parse(path).getroot()
    aliases = {alias.attrib["Alias"]: alias.text or "" for alias in root.iterfind("{*}Aliases/{*}Alias")}

    def identify(text: str | None) -> NodeId:
        parsed = ua.NodeId.from_string(aliases.get(text or "", text))
        return node_id(parsed.Identifier, namespace if parsed.NamespaceIndex else 0)

    references: dict[tuple[NodeId, NodeId, NodeId], None] = {}
    for element in root.iterfind("*[@NodeId]"):
        index, _, name = element.attrib["BrowseName"].rpartition(":")
        common = (
            identify(element.get("NodeId")),
            namespace if index else 0,
            name,
            element.findtext("{*}Description", ""),
        )
        kind = element.tag.rpartition("}")[2]
        if kind == "UAVariable":
            arguments = _arguments(element)
            if arguments:
                method = space.nodes[identify(element.get("ParentNodeId"))]
                setattr(method, "inputs" if name == "InputArguments" else "outputs", arguments)
            node: Node = Variable(
                *common,
                tag=Tag(arguments_variant(arguments) if arguments else ua.Variant(), space.clock.wall()),
                data_type=identify(element.get("DataType", "i=24")),
                rank=int(element.get("ValueRank", -1)),
                dimensions=(int(element.attrib["ArrayDimensions"]),) if "ArrayDimensions" in element.attrib else None,
            )
        elif kind == "UAObjectType":
            abstract = {int(ua.AttributeIds.IsAbstract): ua.Variant(element.get("IsAbstract") == "true")}
            node = Node(*common, OBJECT_TYPE, attributes=abstract)
        else:
            node = {"UAMethod": Method, "UAObject": Node}[kind](*common)
        space.add(node)
        for reference in element.iterfind("{*}References/{*}Reference"):
            ends = node.id, identify(reference.text)
            source, target = reversed(ends) if reference.get("IsForward") == "false" else ends
            references[source, identify(reference.get("ReferenceType")), target] = None
    for source, reference_type, target in references:
        space.link(space.nodes[source], reference_type, space.nodes[target])


def _arguments(element: ElementTree.Element) -> tuple[Argument, ...]:
    return tuple(
        Argument(
            argument.findtext("{*}Name", ""),
            ua.NodeId.from_string(argument.findtext("{*}DataType/{*}Identifier")).Identifier,
            argument.findtext("{*}Description/{*}Text", ""),
        )
        for argument in element.iterfind(".//{*}Argument")
    )
