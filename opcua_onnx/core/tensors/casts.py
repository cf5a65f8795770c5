"""The one casting rule: floats truncate toward zero, 64-bit integers stay exact, and nothing wraps."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from opcua_onnx.core.tensors.operand import Array, DataType

_BOUNDS = {kind: (int(np.iinfo(kind.dtype).min), int(np.iinfo(kind.dtype).max)) for kind in DataType if kind.is_integer}
_LARGEST = {kind: float(np.finfo(kind.dtype).max) for kind in DataType if kind.is_float}
_EXACT_IN_DOUBLE = 2**53


class CastError(ValueError):
    """A value that is not finite or does not fit. The text continues a sentence about that value."""


def can_cast(source: DataType, target: DataType) -> bool:
    """Text and numbers do not convert into each other."""
    return (source is DataType.STRING) == (target is DataType.STRING)


def require_finite(values: Array) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise CastError("is NaN" if np.isnan(values).any() else "is infinite")


def cast(values: Array, target: DataType, clamp: bool = False) -> Array:
    """Convert an array, which may hold Python numbers. NaN and infinity are refused even with `clamp`."""
    require_finite(values)
    if values.dtype == target.dtype or not values.size:
        return values.astype(target.dtype, copy=False)
    if target is DataType.BOOL:
        return np.asarray(values != 0)
    if target.is_float:
        with np.errstate(over="ignore"):
            result = values.astype(target.dtype)
        overflowed = np.isinf(result)
        if not overflowed.any():
            return result
        if not clamp:
            raise CastError(f"is {values[overflowed].item(0)}, which does not fit {target.name}")
        return np.asarray(np.clip(result, -_LARGEST[target], _LARGEST[target]))
    # Python's integers compare exactly; numpy would round a 64-bit bound to a float first.
    low, high = _BOUNDS[target]
    if low <= int(values.min()) and int(values.max()) <= high:
        return values.astype(target.dtype)
    whole = np.trunc(values.astype(np.float64)) if values.dtype.kind == "f" else values
    under, over = whole < low, whole >= high + 1  # both are 0 or a power of two, and so exact as floats too
    if not clamp:
        raise CastError(f"is {values[under | over].item(0)}, which does not fit {target.name}")
    clamped: Array = np.where(under | over, 0, whole).astype(target.dtype)
    clamped[under], clamped[over] = low, high
    return clamped


def _scale_exactly(values: Array, scale: float, offset: float) -> Array:
    """For integers, and in decimals as typed: 100 x 0.29 is 29, where floats would truncate to 28."""
    factor, term = Fraction(str(scale)), Fraction(str(offset))
    divisor = math.lcm(factor.denominator, term.denominator)
    times, plus = int(factor * divisor), int(term * divisor)
    largest = max(-int(values.min(initial=0)), int(values.max(initial=1)))
    fits = max(largest * max(abs(times), 1) + abs(plus), divisor) < 2**63
    scaled = values.ravel().astype(np.int64 if fits else object) * times + plus
    whole: Array = np.where(scaled < 0, -(-scaled // divisor), scaled // divisor)
    return whole.reshape(values.shape)


@dataclass(frozen=True, slots=True)
class Conversion:
    """value x scale + offset, then the cast."""

    source: DataType
    target: DataType
    scale: float = 1
    offset: float = 0
    clamp: bool = False

    @property
    def scales(self) -> bool:
        return self.scale != 1 or self.offset != 0

    def array(self, values: Array) -> Array:
        if self.source.tag_type is not self.source:  # the tag can hold more than the datapoint's type can
            values = cast(values, self.source, self.clamp)
        if not self.scales:
            return cast(values, self.target, self.clamp)
        require_finite(values)
        if self.source.is_integer and self.target.is_integer:
            return cast(_scale_exactly(values, self.scale, self.offset), self.target, self.clamp)
        with np.errstate(over="ignore"):
            scaled = np.asarray(values.astype(np.float64) * self.scale + self.offset)
        if self.clamp:
            scaled = np.nan_to_num(scaled)
        return cast(scaled, self.target, self.clamp)

    @functools.lru_cache(1024)  # noqa: B019 - equal conversions share one function, and a site has thousands
    def scalar(self) -> Callable[[Any], Any]:
        """A function that does for one Python value what `array` does, once stored in an array of the target type."""
        wire = self.source.tag_type.dtype

        def general(value: Any) -> Any:
            return self.array(np.array([value], wire)).item()

        if self.source.tag_type is not self.source or DataType.STRING in (self.source, self.target):
            return general
        if self.target.is_float and self.scales:
            scale, offset, largest = self.scale, self.offset, _LARGEST[self.target]
            return lambda value: scaled if abs(scaled := value * scale + offset) <= largest else general(value)
        if self.target.is_float:
            high = _LARGEST[self.target] if self.source.is_float else min(_LARGEST[self.target], _EXACT_IN_DOUBLE)
            return lambda value: value if -high <= value <= high else general(value)
        if self.target.is_integer and not self.scales:
            least, most = _BOUNDS[self.target]
            return lambda value: int(value) if least <= value <= most else general(value)
        return general


def parse(text: str, target: DataType) -> Any:
    """Read a value as a person or a file wrote it. Whole numbers never pass through a float."""
    if target is DataType.STRING:
        return text
    text = {"true": "1", "false": "0"}.get(text.strip().lower(), text)
    try:
        number = float(text)
    except ValueError:
        raise CastError(f"is {text!r}, which is not a number") from None
    if not (target.is_integer and math.isfinite(number) and number):
        return cast(np.array([number]), target).item()
    return cast(np.array([int(Decimal(text))], object), target).item()
