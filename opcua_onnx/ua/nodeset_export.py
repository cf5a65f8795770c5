"""Writes the configured instances as a NodeSet2 file (Part 6, annex F), for TIA Portal and UaModeler."""

import copy
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from asyncua import ua

from opcua_onnx.access.users import Role
from opcua_onnx.core.text import printable
from opcua_onnx.ua.stack.encoding.binary import NodeId, to_asyncua
from opcua_onnx.ua.stack.services.attributes import access_level
from opcua_onnx.ua.stack.space.nodes import AGGREGATING, AddressSpace, Method, Node, Variable
from opcua_onnx.ua.type_model import MODELS, MODELS_URI, NODESET

_NODESET_XMLNS = "http://opcfoundation.org/UA/2011/03/UANodeSet.xsd"
_TYPES_XMLNS = "http://opcfoundation.org/UA/2008/02/Types.xsd"
_XML_ENCODINGS = {"Argument": 297, "Range": 885, "EUInformation": 888}


def export_nodeset(space: AddressSpace, with_types: bool) -> bytes:
    """The types' own file, with the instances added. A file's indices leave out the server's namespace 1."""
    root = ElementTree.parse(NODESET).getroot()
    for element in root.iter():  # prefixes confuse some importers, so each namespace is the default where it applies
        element.tag = element.tag.rpartition("}")[2]
    root.set("xmlns", _NODESET_XMLNS)
    for value in root.iterfind("*/Value/*"):
        value.set("xmlns", _TYPES_XMLNS)
    uris, models = root[0], root[1]
    SubElement(uris, "Uri").text = MODELS_URI
    published = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    types, instances = (
        models[0],
        SubElement(models, "Model", ModelUri=MODELS_URI, Version="1.0.0", PublicationDate=published),
    )
    instances.extend([copy.copy(types[0]), Element("RequiredModel", types.attrib)])
    if not with_types:
        models.remove(types)
        for element in root.findall("*[@NodeId]"):
            root.remove(element)
    root.extend(_element(node) for node in space.nodes.values() if to_asyncua(node.id).NamespaceIndex == MODELS)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _text(identifier: NodeId) -> str:
    node = to_asyncua(identifier)
    return str(ua.NodeId(node.Identifier, max(node.NamespaceIndex - 1, 0)).to_string())


def _element(node: Node) -> Element:
    kind = "UAVariable" if isinstance(node, Variable) else "UAMethod" if isinstance(node, Method) else "UAObject"
    element = Element(
        kind, NodeId=_text(node.id), BrowseName=f"{node.namespace - 1}:{node.name}" if node.namespace else node.name
    )
    element.set("ParentNodeId", _text(next(node.targets(*AGGREGATING, forward=False)).id))
    SubElement(element, "DisplayName").text = node.name
    SubElement(element, "Description").text = printable(node.description)
    references = SubElement(element, "References")
    for reference_type, forward, target in node.references:
        direction = {} if forward else {"IsForward": "false"}
        SubElement(references, "Reference", {"ReferenceType": _text(reference_type)} | direction).text = _text(
            target.id
        )
    if node.event_sinks is not None:
        element.set("EventNotifier", "1")
    if isinstance(node, Method) and node.declaration:
        element.set("MethodDeclarationId", _text(node.declaration.id))
    if isinstance(node, Variable):
        element.set("DataType", _text(node.data_type))
        element.set("ValueRank", str(node.rank))
        if node.rank > 0:
            element.set("ArrayDimensions", ",".join(map(str, node.dimensions or [0])))
        for attribute in ("AccessLevel", "UserAccessLevel"):
            element.set(attribute, str(access_level(node, Role.ENGINEER)))
        if node.tag.history is not None:
            element.set("Historizing", "true")
        if isinstance(node.tag.value, ua.Variant):  # the fixed values: arguments, units and ranges
            _add_value(SubElement(element, "Value"), node.tag.value)
    return element


def _add_value(parent: Element, variant: Any) -> None:
    if variant.is_array:
        parent = SubElement(parent, "ListOfExtensionObject")
    for structure in variant.Value if variant.is_array else [variant.Value]:
        name, wrapper = type(structure).__name__, SubElement(parent, "ExtensionObject")
        _add_field(wrapper, "TypeId", ua.NodeId(_XML_ENCODINGS[name]))
        body = SubElement(SubElement(wrapper, "Body"), name)
        for field in structure.__dataclass_fields__:
            _add_field(body, field, getattr(structure, field))
    (parent if variant.is_array else parent[0]).set("xmlns", _TYPES_XMLNS)


def _add_field(parent: Element, name: str, value: Any) -> None:
    element = SubElement(parent, name)
    if isinstance(value, ua.NodeId):
        SubElement(element, "Identifier").text = value.to_string()
    elif isinstance(value, ua.LocalizedText):
        SubElement(element, "Text").text = printable(value.Text)
    elif isinstance(value, list):
        for number in value:
            SubElement(element, "UInt32").text = str(number)
    else:
        element.text = str(value)
