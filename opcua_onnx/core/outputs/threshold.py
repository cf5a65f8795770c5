"""The `above` or `below` of an output, with its hysteresis."""

import numpy as np

from opcua_onnx.core.formulas.scope import Formula, Values
from opcua_onnx.core.plan import OutputPlan
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.core.tensors.operand import Array


class Threshold:
    """Compares numbers with a limit. `numbers` and `limit` are those behind the output's value, while it has one."""

    __slots__ = ("_hysteresis", "_setting", "is_below", "limit", "numbers", "state")

    def __init__(self, plan: OutputPlan) -> None:
        assert plan.limit is not None
        self._setting, self._hysteresis, self.is_below = plan.limit, plan.hysteresis, plan.below is not None
        self.numbers: Array | None = None  # flat, and so of one element for a scalar output
        self.limit: float | Array | None = None  # an array if each element has its own
        self.state: Array | None = None  # the memory of the hysteresis: where the limit had been passed

    def forget(self) -> None:
        self.state = None

    def compare(self, numbers: Array, names: Values, remember: bool) -> Array:
        """Where the limit is passed. Only with `remember` is the memory used, or anything kept."""
        limit = self._limit(numbers, names)
        with np.errstate(over="ignore"):
            passed = numbers < limit if self.is_below else numbers > limit
            if remember:
                if self.state is not None and self.state.shape == passed.shape:
                    margin = self._hysteresis
                    passed |= self.state & (numbers < limit + margin if self.is_below else numbers > limit - margin)
                self.numbers, self.limit, self.state = numbers, limit, passed
        return passed

    def _limit(self, numbers: Array, names: Values) -> float | Array:
        if not isinstance(self._setting, Formula):
            return self._setting
        try:
            limit = np.asarray(self._setting.evaluate(names), np.float64).ravel()
        except CastError as error:
            raise CastError(f"has a limit that {error}") from None
        if limit.size not in (1, numbers.size):
            raise CastError(f"has {numbers.size} elements, but {limit.size} limits")
        # numpy compares a Python float at the numbers' own precision, as it does a limit that is a plain number.
        return float(limit[0]) if limit.size == 1 else limit
