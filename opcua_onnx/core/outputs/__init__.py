"""From a model's result tensors to the values of its outputs. `output.py` has the steps, in their order."""

from opcua_onnx.core.outputs.output import Output, evaluate

__all__ = ["Output", "evaluate"]
