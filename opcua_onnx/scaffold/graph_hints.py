"""What the operators of a graph suggest about the meaning of its inputs and outputs. Only `init` goes by these."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_MOVING = {"Cast", "Concat", "Expand", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose"}
_MOVING |= {"Unsqueeze"}
_KEEPING_AXES = {"Add", "BatchNormalization", "Cast", "Clip", "DequantizeLinear", "Div", "Identity", "Mul", "Pad"}
_KEEPING_AXES |= {"InstanceNormalization", "QuantizeLinear", "Sub"}
_STATE_SLOTS = {5: 1, 6: 2}  # initial_h and Y_h, initial_c and Y_c


@dataclass(slots=True)
class Hints:
    """What a graph's operators suggest about its inputs and outputs."""

    sources: dict[str, set[str]] = field(default_factory=dict)  # of each output, the inputs that it depends on
    continues: dict[str, set[str]] = field(default_factory=dict)  # of each output, the inputs that began that RNN state
    channels: dict[str, int] = field(default_factory=dict)  # of each input that goes straight into a convolution
    compared: dict[str, int] = field(default_factory=dict)  # a number that the graph tests this input for
    classes: tuple[str, ...] = ()  # of a classifier of the ai.onnx.ml domain
    sizes: set[int] = field(default_factory=set)  # the axes of its weights, and the numbers in its small constants


def read_hints(path: Path) -> Hints:
    import onnx

    graph, hints = onnx.ModelProto.FromString(path.read_bytes()).graph, Hints()
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    numbers = {
        name: onnx.numpy_helper.to_array(tensor).ravel().tolist()
        for name, tensor in constants.items()
        if tensor.data_type in (tensor.INT32, tensor.INT64) and sum(tensor.dims) <= 8 and not tensor.external_data
    }
    hints.sizes = {size for sizes in (*numbers.values(), *(t.dims for t in constants.values())) for size in sizes}

    inputs = {value.name: {value.name} for value in graph.input if value.name not in constants}
    # For each value, the inputs that it depends on, is a rearrangement of, has the axes of, and is the next state of.
    sources, moved, aligned = (defaultdict[str, set[str]](set, inputs) for _ in range(3))
    continues = defaultdict[str, set[str]](set)
    for node in _in_order(graph):
        used = list(_used(node))
        for traced, passes in (
            (sources, True),
            (moved, node.op_type in _MOVING),
            (continues, node.op_type in _MOVING),
            (aligned, node.op_type in _KEEPING_AXES),
        ):
            if passes:
                traced.update(dict.fromkeys(filter(None, node.output), set().union(*(traced[name] for name in used))))
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type in ("LSTM", "GRU", "RNN"):
            for slot, result in _STATE_SLOTS.items():
                if slot < len(node.input) and result < len(node.output) and node.output[result]:
                    continues[node.output[result]] = moved[node.input[slot]]
        elif node.op_type == "Conv":
            dims = list(constants[node.input[1]].dims) if node.input[1] in constants else []
            groups = attributes["group"].i if "group" in attributes else 1
            hints.channels |= dict.fromkeys(aligned[node.input[0]], dims[1] * groups if len(dims) > 1 else 0)
        elif node.op_type == "Equal" and numbers.get(node.input[1]):
            hints.compared = dict.fromkeys(moved[node.input[0]], numbers[node.input[1]][0]) | hints.compared
        elif node.op_type.endswith("Classifier"):
            listed = [attribute for name, attribute in attributes.items() if name.startswith("classlabels")]
            texts = [text.decode(errors="replace") for attribute in listed for text in attribute.strings]
            hints.classes = (*texts, *(str(number) for attribute in listed for number in attribute.ints))
    hints.sources = {value.name: sources[value.name] for value in graph.output}
    hints.continues = {value.name: continues[value.name] for value in graph.output}
    return hints


def _in_order(graph: Any) -> list[Any]:
    """Some converters leave their nodes unsorted, and ONNX Runtime takes them all the same."""
    nodes = list(graph.node)
    makers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    needs = {place: {makers.get(name, place) for name in _used(node)} - {place} for place, node in enumerate(nodes)}
    try:
        return [nodes[place] for place in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:  # a branch has reused an outer name
        return nodes


def _used(node: Any) -> Iterator[str]:
    """The values that a node reads, in its branches and loop bodies too."""
    yield from node.input
    for attribute in node.attribute:
        yield from (value.name for value in attribute.g.output)
        for inner in attribute.g.node:
            yield from _used(inner)
