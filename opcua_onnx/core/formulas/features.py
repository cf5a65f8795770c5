"""An input tensor that is computed: from the datapoints through `let`, `features` and `scaler` to the cast."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opcua_onnx.core.formulas.operators import all_finite
from opcua_onnx.core.formulas.scope import Formula, FormulaError, Values
from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.core.tensors.casts import CastError, cast, require_finite
from opcua_onnx.core.tensors.operand import Array, DataType, Operand, Shape


class Scaler:
    """(x - mean) / std; or with `to`, what takes min and max to these two ends."""

    def __init__(self, first: Array | Formula, second: Array | Formula, to: tuple[float, float] | None) -> None:
        """Mean and std, or min and max. Arrays come from `spread_over`. CastError if their spread is negative."""
        self.to, self._parts = to, (first, second)
        self.fixed = None if isinstance(first, Formula) or isinstance(second, Formula) else self._terms(first, second)

    def apply(self, table: Array, values: Values) -> Array:
        origin, spread = self.fixed or self._terms(
            *(
                spread_over(part.evaluate(values), table.shape) if isinstance(part, Formula) else part
                for part in self._parts
            )
        )
        scaled: Array = (table - origin) / spread
        return scaled * (self.to[1] - self.to[0]) + self.to[0] if self.to else scaled

    def _terms(self, first: Array, second: Array) -> tuple[Array, Array]:
        spread = second - first if self.to else second
        if (spread < 0).any():
            raise CastError("has a `max` below its `min`" if self.to else "has a negative `std`")
        return first, np.where(spread == 0, 1, spread)


def spread_over(numbers: Any, shape: Shape) -> Array:
    """One number, one for each column, or one for each element, shaped so that it applies to a table."""
    array = np.asarray(numbers, np.float64)
    return array.reshape(shape if shape and array.size not in (1, shape[-1]) else -1 if shape else ())


class Source(NamedTuple):
    """Where a datapoint that the formulas read is, in its input's buffer."""

    name: str
    column: int
    shape: Shape
    is_text: bool

    def take(self, raw: Array) -> Any:
        if not self.shape:
            return raw.item(self.column)
        return np.ascontiguousarray(raw[:, self.column], object if self.is_text else np.float64).reshape(self.shape)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Features:
    """The formulas of one input, compiled. Any thread may compute them."""

    result: Operand  # before `layout` and `reshape`
    columns: tuple[str, ...]  # Tensors/InputN/Names
    sources: tuple[Source, ...] = ()
    steps: tuple[tuple[str, Formula], ...] = ()  # `let`
    features: tuple[tuple[str, Formula], ...] = ()  # none: the scaler takes the datapoints as they are
    scaler: Scaler | None = None
    reads: frozenset[str] = frozenset()  # the names that come from outside this input
    shadowed: frozenset[str] = frozenset()  # features that have a datapoint's name, which goes on meaning that
    cost: float = 0  # nanoseconds, roughly

    def compute(self, raw: Array, outer: Values) -> tuple[Array, dict[str, Any]]:
        """The tensor, and each feature before the scaler. RefusedError, as a BadInput, names one that has no value."""
        values, found, name = dict(outer), {}, ""
        for source in self.sources:
            values[source.name] = source.take(raw)
        with np.errstate(all="ignore"):
            try:
                for name, formula in self.steps:
                    values[name] = formula.run(values)
                for name, formula in self.features:
                    found[name] = formula.run(values)
                    if name not in self.shadowed:
                        values[name] = found[name]
            except FormulaError as error:
                what = "step" if name in dict(self.steps) else "feature"
                raise _bad(f"the {what} {name} cannot be computed: {error.cause}") from None
            table = (np.array(list(found.values()), np.float64) if found else raw).astype(np.float64, copy=False)
            table = (table.T if len(found) > 1 else table).reshape(self.result.shape)
            try:
                scaled = self.scaler.apply(table, values) if self.scaler else table
            except CastError as error:
                raise _bad(self._blame(table, table) or f"the scaler {error}") from None
            target = self.result.data_type
            if target.is_float and all_finite(tensor := np.asarray(scaled).astype(target.dtype, order="C")):
                return tensor, found  # the common case, in one check
            try:
                return np.ascontiguousarray(cast(np.asarray(scaled), target)), found
            except CastError:
                raise _bad(self._blame(table, scaled, target)) from None

    def _blame(self, table: Array, scaled: Array, target: DataType = DataType.DOUBLE) -> str:
        """What is wrong with the first column that has no value."""
        before, after = (np.reshape(each, (-1, len(self.columns))) for each in (table, scaled))
        for column, name in enumerate(self.columns):
            subject = f"the feature {name}" if self.features else name
            try:
                require_finite(before[:, column])
                subject += ", scaled," * bool(self.scaler)
                cast(after[:, column], target)
            except CastError as error:
                return f"{subject} {error}"
        return ""


def _bad(reason: str) -> RefusedError:
    return RefusedError(ErrorCode.BAD_INPUT, reason)
