"""Which numbers of a run's tensors a baseline is about."""

import numpy as np

from opcua_onnx.core.plan import InputKind, InputPlan
from opcua_onnx.core.tensors.operand import Array, DataType, Tensors


class _Block:
    def __init__(self, plan: InputPlan) -> None:
        self.tensor, self._channels_first = plan.name, plan.channels_first
        columns = plan.features.columns if plan.features else tuple(point.name for point in plan.datapoints)
        self._count, self._rows = len(columns), plan.fed.size // len(columns)
        self._is_waveform = self._rows > 1 and plan.kind is not InputKind.TIME_SERIES
        self.names = (
            [f"{kind}({name})" for kind in ("mean", "std") for name in columns] if self._is_waveform else columns
        )

    def take(self, fed: Array) -> Array:
        if self._rows == 1:
            return fed.ravel()
        table = fed.reshape(self._count, -1).T if self._channels_first else fed.reshape(-1, self._count)
        if self._is_waveform:
            return np.concatenate((table.mean(0, np.float64), table.std(0, np.float64)))
        return np.asarray(table[-1])


class Columns:
    """The columns fed: of a time series its newest row, and of a waveform its mean and deviation. Text is left out."""

    def __init__(self, inputs: tuple[InputPlan, ...]) -> None:
        self._blocks = [
            _Block(plan) for plan in inputs if plan.datapoints and plan.fed.data_type is not DataType.STRING
        ]
        self.names = tuple(name for block in self._blocks for name in block.names)

    def take(self, feeds: Tensors) -> Array:
        parts = [block.take(feeds[block.tensor]) for block in self._blocks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
