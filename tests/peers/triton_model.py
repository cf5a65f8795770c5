"""A model for Triton's Python back end that runs the ONNX file beside it. It runs in .venv-triton."""

from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(Path(__file__).with_name("graph.onnx"), options)

    def execute(self, requests):
        return list(map(self._answer, requests))

    def _answer(self, request):
        feeds = {tensor.name(): _convert(tensor.as_numpy(), bytes.decode) for tensor in request.inputs()}
        names = list(request.requested_output_names())
        try:
            results = self._session.run(names, feeds)
        except Exception as error:
            return triton.InferenceResponse([], triton.TritonError(str(error)))
        tensors = [triton.Tensor(name, _convert(each, str.encode)) for name, each in zip(names, results, strict=True)]
        return triton.InferenceResponse(tensors)


def _convert(tensor, convert_text):
    return np.vectorize(convert_text, [object])(tensor) if tensor.dtype == object else tensor
