"""A value that each categorical column accepts. scikit-learn's one-hot encoder fails on any other, zeros included."""

import math
from typing import Any

Column = tuple[str, int]  # an input, and a position along its last axis

_KEEPING_COLUMNS = ("Cast", "Flatten", "Identity", "Imputer", "Reshape")


def first_categories(graph: Any) -> dict[Column, str | int]:
    if not any(node.op_type == "OneHotEncoder" for node in graph.node):
        return {}
    import onnx  # late, since it is slow

    indices = {
        tensor.name: onnx.numpy_helper.to_array(tensor).ravel().tolist()
        for tensor in graph.initializer
        if tensor.data_type == tensor.INT64 and not tensor.external_data
    }
    columns: dict[str, list[Column]] = {}
    for value in graph.input:
        width = math.prod(axis.dim_value or 1 for axis in value.type.tensor_type.shape.dim[1:])
        columns[value.name] = [(value.name, position) for position in range(min(width, 100_000))]
    found: dict[Column, str | int] = {}
    for node in graph.node:
        if not node.input or node.input[0] not in columns:
            continue
        source = columns[node.input[0]]
        if node.op_type in _KEEPING_COLUMNS:
            columns[node.output[0]] = source
        elif node.op_type == "Concat" and all(name in columns for name in node.input):
            columns[node.output[0]] = [column for name in node.input for column in columns[name]]
        elif node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[1] in indices:
            columns[node.output[0]] = [source[at] for at in indices[node.input[1]] if -len(source) <= at < len(source)]
        elif node.op_type == "OneHotEncoder":
            texts = [text.decode(errors="replace") for attribute in node.attribute for text in attribute.strings]
            if known := [*texts, *(number for attribute in node.attribute for number in attribute.ints)]:
                found |= dict.fromkeys(source, known[0])
    return found
