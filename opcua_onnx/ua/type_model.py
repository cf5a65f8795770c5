"""Our two namespaces, the types in the NodeSet file, and how the core's data types travel."""

from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.system.bundle import BUNDLE
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.nodes import OBJECT_TYPE, AddressSpace, Node
from opcua_onnx.ua.stack.space.nodeset import load_nodeset

TYPES_URI, TYPES = "urn:opcua-onnx:types", 2
MODELS_URI, MODELS = "urn:opcua-onnx:models", 3
NODESET = BUNDLE / "nodesets" / "OpcuaOnnx.NodeSet2.xml"

_KINDS = {
    DataType.BOOL: binary.BOOLEAN,
    DataType.INT8: binary.SBYTE,
    DataType.UINT8: binary.BYTE,
    DataType.INT16: binary.INT16,
    DataType.UINT16: binary.UINT16,
    DataType.INT32: binary.INT32,
    DataType.UINT32: binary.UINT32,
    DataType.INT64: binary.INT64,
    DataType.UINT64: binary.UINT64,
    DataType.FLOAT: binary.FLOAT,
    DataType.DOUBLE: binary.DOUBLE,
    DataType.STRING: binary.STRING,
}
KINDS = {data_type: _KINDS[data_type.tag_type] for data_type in DataType}
DATA_TYPES = {kind: data_type for data_type, kind in _KINDS.items()}


def load_types(space: AddressSpace) -> dict[str, Node]:
    """The object types, by name."""
    load_nodeset(space, NODESET, TYPES)
    return {
        node.name: node for node in space.nodes.values() if node.namespace == TYPES and node.node_class == OBJECT_TYPE
    }
