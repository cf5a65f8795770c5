"""Indices, slices and masks, one axis at a time.

A constant index means what it does in numpy. One that a run computes never wraps round or is cut short: it counts from
the end only if it is written with a leading minus, so `x[argmax(x) - 1]` cannot become the last element.
"""

from typing import Any

import numpy as np

from opcua_onnx.core.formulas.operators import all_finite
from opcua_onnx.core.formulas.terms import (
    MAX_ELEMENTS,
    AtMost,
    Form,
    FormulaError,
    Kind,
    Operation,
    Term,
    require_numbers,
    whole,
)
from opcua_onnx.core.tensors.operand import Shape

_ALL = slice(None)


def _axis(term: Term, axis: int) -> int:
    if axis >= len(term.form.shape):
        remedy = "Remove it. A datapoint is a series in an input of type array or timeSeries."
        raise FormulaError(f"this is one index too many for {term.form}", remedy)
    return term.form.shape[axis]


def _replaced(term: Term, axis: int, by: Shape, axes: int = 1) -> Form:
    return Form(term.form.kind, (*term.form.shape[:axis], *by, *term.form.shape[axis + axes :]))


def new_axis(axis: int) -> Operation:
    """`None` as an index."""

    def rule(term: Term) -> Form:
        _axis(term, max(axis - 1, 0))
        return _replaced(term, axis, (1,), 0)

    return Operation(lambda values: np.expand_dims(values, axis), rule, 0, keeps_booleans=True)


def positions(axis: int, from_end: bool | None) -> Operation:
    """One index, or a series of them. `from_end` is None for a constant, which may count from either end."""

    def rule(term: Term, index: Term) -> Form:
        count = _axis(term, axis)
        if not count:
            raise FormulaError("there is no element to take", "Guard it with len(...) > 0.")
        low, high = 0 if from_end is False else -count, -1 if from_end else count - 1
        require_numbers(index)
        if not index.form.shape:
            whole(index, "the index", low, high)
        elif index.constant:
            given = index.fold()
            for wrong in given[~((given >= low) & (given <= high) & (given == np.trunc(given)))][:1]:
                whole(Term.of(Kind.NUMBER, wrong), "an index", low, high)
        return _replaced(term, axis, index.form.shape)

    before = (_ALL,) * axis
    return Operation(lambda values, index: values[*before, index.astype(np.intp)], rule, 5, 1, True)


def mask(axis: int) -> Operation:
    def rule(term: Term, chosen: Term) -> Form:
        if not chosen.form.shape:
            raise FormulaError("the mask is one true or false", "Compare a series, or write `a if condition else b`.")
        for position, given in enumerate(chosen.form.shape, axis):
            count = _axis(term, position)
            if count != given and not isinstance(max(count, given), AtMost):
                cause = f"the mask's length is {int(given)}, and that of the series {int(count)}"
                raise FormulaError(cause, "Make the mask from a series of the same length. For a spectrum: rfftfreq.")
        if not chosen.constant:
            return _replaced(term, axis, (AtMost(chosen.form.size),), len(chosen.form.shape))
        flags = _decided(chosen.fold())
        return _replaced(term, axis, (int(np.count_nonzero(flags)),), len(chosen.form.shape))

    before = (_ALL,) * axis
    return Operation(lambda values, flags: values[*before, _decided(flags)], rule, 4, keeps_booleans=True)


def _decided(flags: Any) -> Any:
    if flags.dtype == bool:
        return flags
    if not all_finite(flags):
        raise FormulaError("the mask compares NaN or infinity", "Guard it, as in (b != 0) & (a / b > 1).")
    return flags.astype(bool)


def part(axis: int, from_end: tuple[bool | None, bool | None]) -> Operation:
    """A slice. `from_end` is as for an index, of its start and of its stop."""

    def rule(term: Term, start: Term, stop: Term, step: Term) -> Form:
        count = _axis(term, axis)
        anywhere = -MAX_ELEMENTS, MAX_ELEMENTS
        bounds = {None: anywhere, True: (-count, -1), False: (0, count)}
        ends = [
            None if given.form.kind is Kind.NONE else whole(given, f"the slice's {name}", *within)
            for given, name, within in (
                (start, "start", bounds[from_end[0]]),
                (stop, "stop", bounds[from_end[1]]),
                (step, "step", anywhere),
            )
        ]
        if ends[2] == 0:
            raise FormulaError("the slice's step is 0", "Give 1 or more.")
        known = start.constant and stop.constant and step.constant and not isinstance(count, AtMost)
        return _replaced(term, axis, (len(range(count)[slice(*ends)]) if known else AtMost(count),))

    def compute(values: Any, *ends: Any) -> Any:
        return values[*(_ALL,) * axis, slice(*(None if end is None else int(end) for end in ends))]

    return Operation(compute, rule, 0, 1, True)
