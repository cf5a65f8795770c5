"""A KServe server for ONNX files. It runs in .venv-kserve, and takes a port and a JSON file that lists the models."""

import asyncio
import json
import sys
from pathlib import Path

import kserve
import onnxruntime
import uvicorn
from kserve.errors import InferenceError
from kserve.utils.utils import from_np_dtype, get_predict_input, get_predict_response


class BareModel(kserve.Model):
    """It answers through KServe's own helpers, and declares no tensors, as KServe's scikit-learn server does."""

    def __init__(self, name, settings):
        super().__init__(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.settings, self.session = settings, onnxruntime.InferenceSession(settings["file"], options)
        self.ready = True

    async def predict(self, payload, headers=None):
        (result,) = self.session.run(None, {self.session.get_inputs()[0].name: get_predict_input(payload)})
        return get_predict_response(payload, result, self.name)


class DeclaredModel(BareModel):
    async def get_input_types(self):
        return self.settings["inputs"]

    async def get_output_types(self):
        return self.settings["outputs"]

    async def predict(self, payload, headers=None):
        feeds = {tensor.name: tensor.as_numpy() for tensor in payload.inputs}
        names = [tensor.name for tensor in payload.request_outputs]
        try:
            results = await asyncio.to_thread(self.session.run, names, feeds)
        except Exception as error:
            raise InferenceError(str(error)) from None
        outputs = []
        for name, result in zip(names, results, strict=True):
            outputs.append(kserve.InferOutput(name, list(result.shape), from_np_dtype(result.dtype)))
            outputs[-1].set_data_from_numpy(result, binary_data=payload.use_binary_outputs)
        return kserve.InferResponse(
            payload.id,
            self.name,
            outputs,
            use_binary_outputs=payload.use_binary_outputs,
            requested_outputs=payload.request_outputs,
        )


class OnLoopback(uvicorn.Config):
    """KServe has no setting for its address."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings | {"host": "127.0.0.1"})


if __name__ == "__main__":
    uvicorn.Config = OnLoopback
    listed = json.loads(Path(sys.argv[2]).read_text())
    models = [(BareModel if name.startswith("bare") else DeclaredModel)(name, each) for name, each in listed.items()]
    kserve.ModelServer(http_port=int(sys.argv[1]), enable_grpc=False).start(models)
