"""A model that does not load still gets its nodes, from the tensors that its history has of the last one that did."""

import contextlib
from typing import Any

import numpy as np

from opcua_onnx.backends.backend import Attempt, ModelInfo, TensorInfo
from opcua_onnx.config.faults import Report
from opcua_onnx.config.loader import Config
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.operand import DataType, Tensors
from opcua_onnx.loading.models import Loaded
from opcua_onnx.loading.planning import make_plan
from opcua_onnx.loading.versions.version import Version


class StandIn:
    """A back end that knows the shapes of the results. Once the plan is made, it refuses every run."""

    steady = False

    def __init__(self, file: str, tensors: dict[str, Any]) -> None:
        inputs, outputs = ({name: _tensor(name, *t) for name, t in tensors[s].items()} for s in ("inputs", "outputs"))
        self.info = ModelInfo(file, "", "", inputs, outputs)
        self.results: dict[str, list[int]] = tensors["results"]

    def run(self, feeds: Tensors, fetched: list[str], attempt: Attempt | None = None) -> Tensors:
        if not self.results:
            raise RefusedError(ErrorCode.NOT_LOADED, "the model is not loaded")
        return {name: np.broadcast_to(False, self.results[name]) for name in fetched}


def tensors_of(loaded: Loaded) -> dict[str, Any]:
    """As history.json holds them."""
    info = loaded.backend.info
    return {
        "inputs": {name: _as_json(tensor) for name, tensor in info.inputs.items()},
        "outputs": {name: _as_json(tensor) for name, tensor in info.outputs.items()},
        "results": {name: list(result.shape) for name, result in loaded.plan.results.items()},
    }


def stand_in(config: Config, name: str, tensors: Any) -> Loaded | None:
    """None if the tensors are not known, or the configured settings do not fit them."""
    settings = config.models[name]
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError, RefusedError):  # no digest guards them
        backend = StandIn(str(settings.file), tensors)
        if plan := make_plan(settings, backend, config.server.max_tensor_bytes, Report(config.path)):
            backend.results = {}
            return Loaded(backend, plan, 0, settings, Version.of(settings, "absent", {}))
    return None


def _as_json(tensor: TensorInfo) -> list[Any]:
    shape, classes = (None if each is None else list(each) for each in (tensor.shape, tensor.classes))
    return [tensor.data_type.name if tensor.data_type else None, shape, classes]


def _tensor(name: str, data_type: str | None, shape: list[Any] | None, classes: list[Any] | None) -> TensorInfo:
    declared, listed = (None if each is None else tuple(each) for each in (shape, classes))
    return TensorInfo(name, DataType[data_type] if data_type else None, declared, classes=listed)
