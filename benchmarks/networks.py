"""The small random networks that the benchmarks serve."""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
OUTPUTS = [{"name": f"y{index}", "index": index} for index in range(4)]
TAGS = [f"x{index}" for index in range(16)]


def write_network(path: Path, shape: list[int], layers: list[int]) -> onnxruntime.InferenceSession:
    """Dense tanh layers on the flattened input. Gives a session to check answers against."""
    width = int(np.prod(shape))
    weights = [numpy_helper.from_array(np.array([width]), "flat")]
    nodes = [helper.make_node("Reshape", ["x", "flat"], ["h0"])]
    for i, size in enumerate(layers):
        weights.append(numpy_helper.from_array(np.float32(RANDOM.normal(size=(width, size)) / width**0.5), f"w{i}"))
        nodes.append(helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"m{i}"]))
        nodes.append(helper.make_node("Tanh", [f"m{i}"], ["y" if i == len(layers) - 1 else f"h{i + 1}"]))
        width = size
    x, y = helper.make_tensor_value_info("x", 1, shape), helper.make_tensor_value_info("y", 1, [width])
    graph = helper.make_graph(nodes, path.stem, [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)
