"""What a formula is made of: terms, each with a form that is known at load, and the operations that join them."""

import enum
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opcua_onnx.core.tensors.operand import Shape

MAX_ELEMENTS = 4_000_000  # of one array
MAX_AXES = 8

Values = Mapping[str, Any]  # what the variables hold in one run, by name


class FormulaError(Exception):
    """Why a formula cannot be used, and what to do about it. `column` counts from 1, in the formula's text."""

    def __init__(self, cause: str, remedy: str, column: int = 0) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.column = cause, remedy, column


class Kind(enum.Enum):
    """The type of a value's elements."""

    NUMBER = "a number"  # float64
    BOOLEAN = "true or false"  # bool; or 0.0 and 1.0, with NaN where a comparison could not be decided
    COMPLEX = "a complex number"
    TEXT = "text"  # str, or an array of objects
    NONE = "None"  # an argument that is left out


class AtMost(int):
    """The length of an axis that only a run settles, such as what a mask selects. The number is its upper bound."""


class Measured(int):
    """What a run has found such a length to be."""


class Form(NamedTuple):
    """The kind and the shape of a value."""

    kind: Kind = Kind.NUMBER
    shape: Shape = ()

    @property
    def varies(self) -> bool:
        return AtMost in map(type, self.shape)

    @property
    def size(self) -> int:
        """The most elements that it can have."""
        size = math.prod(self.shape)
        return min(size, MAX_ELEMENTS) if self.varies else size

    def __str__(self) -> str:
        if not self.shape:
            return self.kind.value
        axes = [f"up to {int(axis)}" if isinstance(axis, AtMost) else str(int(axis)) for axis in self.shape]
        kind = "" if self.kind is Kind.NUMBER else self.kind.name.lower() + " "
        return f"a {kind}series of {axes[0]}" if len(axes) == 1 else f"a {kind}matrix of [{', '.join(axes)}]"


@dataclass(slots=True, eq=False)
class Term:
    """A compiled part of a formula."""

    form: Form
    run: Callable[[Values], Any]
    constant: bool = False

    @classmethod
    def of(cls, kind: Kind, value: Any) -> "Term":
        return cls(Form(kind, np.shape(value)), lambda _: value, True)

    def fold(self) -> Any:
        """The value of a constant, which is computed only once."""
        value = self.run({})
        self.run = lambda _: value
        return value


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator or a function.

    `rule` takes the arguments' terms and gives the result's form, or raises FormulaError. It is applied at load, and
    again in each run where a length or a checked argument is known only then. So `compute` need check nothing.
    """

    compute: Callable[..., Any]
    rule: Callable[..., Form]
    cost: float = 1  # nanoseconds for each element, roughly
    checked_from: int | None = None  # the rule looks at the values of the arguments from this position on
    keeps_booleans: bool = False  # otherwise they arrive as the numbers 0 and 1


def require_size(form: Form) -> Form:
    if len(form.shape) > MAX_AXES:
        raise FormulaError(f"this would have {len(form.shape)} axes", f"An array can have {MAX_AXES}.")
    if form.size > MAX_ELEMENTS:
        cause = f"this would be {form}, and an array can have {MAX_ELEMENTS:,} elements"
        raise FormulaError(cause, "Use a shorter series or window.")
    return form


def require_numbers(*terms: Term, complex_too: bool = False) -> Kind:
    """The kind that arithmetic on these gives."""
    kind = Kind.NUMBER
    for term in terms:
        if term.form.kind is Kind.COMPLEX:
            if not complex_too:
                raise FormulaError("this takes real numbers, and `rfft` gives complex ones", "Write abs(rfft(...)).")
            kind = Kind.COMPLEX
        elif term.form.kind is Kind.TEXT:
            raise FormulaError("this takes numbers, not text", 'Compare text with ==, or use category(x, ["A", "B"]).')
        elif term.form.kind is Kind.NONE:
            raise FormulaError("this takes numbers, not None", "Give a number.")
    return kind


def length(term: Term, least: int = 1) -> int:
    """That of a series, or of a matrix's last axis."""
    if not term.form.shape:
        remedy = "A datapoint is a series in an input of type array or timeSeries. Numbers are joined as [a, b]."
        raise FormulaError(f"this takes a series, not {term.form}", remedy)
    if (found := term.form.shape[-1]) < least:
        cause = f"this takes at least {least} element{'s' * (least > 1)}, and gets {int(found)}"
        raise FormulaError(cause, "Use a longer series.")
    return found


def number(term: Term, name: str, low: float = -math.inf, high: float = math.inf) -> float | None:
    """An argument that is one number within bounds. None while only a run knows it."""
    require_numbers(term)
    if term.form.shape:
        raise FormulaError(f"{name} is {term.form}", "Give one number.")
    if not term.constant:
        return None
    value = float(term.fold())
    if not math.isfinite(value):
        raise FormulaError(f"{name} is {value}", "Give a finite number.")
    if not low <= value <= high:
        bounds = f"{low:.10g} to {high:.10g}" if high < math.inf else f"{low:.10g} or more"
        raise FormulaError(f"{name} is {value:.10g}, and must be {bounds}", f"Give {bounds}.")
    return value


def whole(term: Term, name: str, low: int, high: int) -> int | None:
    """Likewise, a whole number."""
    value = number(term, name, low, high)
    if value is not None and not value.is_integer():
        raise FormulaError(f"{name} is {value!r}, which is not a whole number", "Use round(...), or // to divide.")
    return None if value is None else int(value)


def broadcast(*terms: Term) -> Shape:
    """The shape of an operation on each element, by numpy's rules, but a mask that selects one is not stretched."""
    shape: Shape = ()
    for term in terms:
        short, long = (shape, term.form.shape) if len(shape) < len(term.form.shape) else (term.form.shape, shape)
        axes = list(long)
        for position, axis in enumerate(short, len(long) - len(short)):
            if (common := _common_length(axes[position], axis)) is None:
                cause = f"the lengths {int(shape[position - len(long)])} and "
                cause += f"{int(term.form.shape[position - len(long)])} differ"
                remedy = "Cut the longer one, as in x[1:]: `diff`, `rolling` and `rfft` give fewer than they take."
                raise FormulaError(cause, remedy)
            axes[position] = common
        shape = tuple(axes)
    return shape


def _common_length(one: int, other: int) -> int | None:
    for first, second in ((one, other), (other, one)):
        if type(first) is int and first == 1:
            return second
    if isinstance(one, AtMost) and one >= other:
        return other
    if isinstance(other, AtMost) and other >= one:
        return one
    return one if one == other else None
