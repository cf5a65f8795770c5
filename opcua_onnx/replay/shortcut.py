"""Runs a flawless row as Predict does, where the model's buffers and tags could add nothing to the result."""

from typing import Any

from pydantic import BaseModel

from opcua_onnx.config import schema
from opcua_onnx.core.collect.feeding import tensors_of
from opcua_onnx.core.outputs import Output, evaluate
from opcua_onnx.core.plan import InputKind
from opcua_onnx.core.predict import Predictor
from opcua_onnx.core.quality import OK, RefusedError, Status
from opcua_onnx.loading.models import Loaded
from opcua_onnx.replay.csv.reading import Bad, Sample, Signal

# The keys under which a result depends on its row alone. With any other, a new one too, each row takes the long way.
_SIGNAL = {"name", "data_type", "scale", "offset", "overflow", "unit", "range", "description", "max_age"}
_MODEL = {"file", "providers", "session_options", "threads", "timeout", "max_age", "collect", "run", "logger"}
_INPUT = {"name", "type", "size", "compute_delay", "data_type", "layout", "shape", "reshape", "value", "data_points"}
_DATAPOINT = _SIGNAL | {"initial", "constant", "source"}
_OUTPUT = _SIGNAL | {"tensor", "transform", "labels", "index", "class_", "above", "below", "hysteresis"}


def has_shortcut(settings: schema.Model, loaded: Loaded) -> bool:
    parts: list[tuple[BaseModel, set[str]]] = [(settings, _MODEL | {"inputs", "outputs"})]
    parts += [(block, _INPUT) for block in settings.inputs]
    parts += [(point, _DATAPOINT) for block in settings.inputs for point in block.data_points]
    parts += [(output, _OUTPUT) for output in settings.outputs]
    remembers = any(block.kind in (InputKind.TIME_SERIES, InputKind.STATE) for block in loaded.plan.inputs)
    if remembers or loaded.plan.has_formulas or not loaded.backend.steady:
        return False
    return all(part.model_fields_set <= keys for part, keys in parts)


class Shortcut:
    """It shares the model's outputs, so that a threshold's hysteresis runs on whichever way a row takes."""

    def __init__(self, loaded: Loaded, outputs: list[Output]) -> None:
        self._backend, self._fetched, self._outputs = loaded.backend, loaded.plan.fetched, outputs
        self._predictor = Predictor(loaded.plan)
        self._signals: list[Signal] = []

    def run(self, sample: Sample) -> tuple[list[Any], Status] | None:
        """None for a row with any flaw: the model judges that one."""
        if sample.uncertain or sample.logged is not None:
            return None
        try:
            if not self._signals:
                given = {signal.name: signal for signal in sample.values if not signal.is_truth}
                self._signals = [given[parameter.point.name] for parameter in self._predictor.parameters]
        except KeyError:  # a datapoint has only its `initial` value
            return None
        arguments = list(map(sample.values.__getitem__, self._signals))
        if Bad in map(type, arguments):
            return None
        try:
            prepared, status = self._predictor.feed(arguments)
            feeds = tensors_of(prepared)
            if status is not OK:
                return None
            results = self._backend.run(feeds, self._fetched, None)
        except RefusedError:
            return None
        return evaluate(self._outputs, results, feeds, remember=True)
