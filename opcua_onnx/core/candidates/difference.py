"""How far a candidate's output has been from the live model's."""

from typing import Any

import numpy as np

from opcua_onnx.core.plan import OutputPlan, Transform
from opcua_onnx.core.quality import BAD_WAITING_FOR_INITIAL_DATA, GOOD
from opcua_onnx.core.tag import Tag
from opcua_onnx.core.tensors.operand import DataType


def is_class(plan: OutputPlan) -> bool:
    """Whether two values can only agree or not: class 7 is no further from class 1 than class 2 is."""
    if plan.data_type in (DataType.BOOL, DataType.STRING) or plan.limit is not None:
        return True
    is_whole = plan.transform is Transform.ARGMAX or not (plan.transform or plan.tensor_type.is_float)
    return is_whole and not plan.formula and (plan.scale, plan.offset) == (1, 0)


class Difference(Tag):
    """The mean absolute difference or, for a class, the share of runs that disagree."""

    __slots__ = ("_runs", "is_share")

    def __init__(self, plan: OutputPlan, now: int) -> None:
        super().__init__(None, now)
        self.is_share, self._runs = is_class(plan), 0

    def clear(self, now: int) -> None:
        self._runs = 0
        self.set(None, BAD_WAITING_FOR_INITIAL_DATA, now, now)

    def add(self, live: Any, candidate: Any, now: int) -> None:
        """A run counts if both have a value. Arrays of numbers must also have one length."""
        if live is None or candidate is None:
            return
        if self.is_share:
            difference = float(not np.array_equal(live, candidate))
        elif np.size(live) and np.shape(live) == np.shape(candidate):
            with np.errstate(over="ignore"):
                difference = float(np.nan_to_num(np.abs(np.subtract(live, candidate, dtype=np.float64)).mean()))
        else:
            return
        self._runs += 1
        mean = self.value or 0.0
        self.set(mean + (difference - mean) / self._runs, GOOD, now, now)
