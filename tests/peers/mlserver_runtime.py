"""An MLServer runtime for ONNX files. It runs in .venv-mlserver."""

import asyncio

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceResponse


class OnnxModel(MLModel):
    async def load(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(self.settings.parameters.uri, options)
        return True

    async def predict(self, payload):
        feeds = {tensor.name: _decode(tensor) for tensor in payload.inputs}
        names = [tensor.name for tensor in payload.outputs]
        try:
            results = await asyncio.to_thread(self._session.run, names, feeds)
        except Exception as error:
            raise InferenceError(str(error)) from None
        return InferenceResponse(model_name=self.name, outputs=list(map(_encode, names, results)))


def _decode(tensor):
    if tensor.datatype == "BYTES":
        return np.array(StringCodec.decode_input(tensor), object).reshape(tensor.shape)
    return NumpyCodec.decode_input(tensor)


def _encode(name, result):
    if result.dtype == object:
        return StringCodec.encode_output(name, result.ravel().tolist(), use_bytes=False)
    return NumpyCodec.encode_output(name, result)
