"""The closures that a run goes through: one for each operation of a formula."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opcua_onnx.core.formulas.terms import (
    AtMost,
    Form,
    FormulaError,
    Kind,
    Measured,
    Operation,
    Term,
    Values,
    require_size,
)
from opcua_onnx.core.tensors.operand import Shape


def calling(compute: Callable[..., Any], terms: Sequence[Term]) -> Callable[[Values], Any]:
    match [term.run for term in terms]:
        case [only]:
            return lambda values: compute(only(values))
        case [first, second]:
            return lambda values: compute(first(values), second(values))
        case runs:
            return lambda values: compute(*[run(values) for run in runs])


def checking(operation: Operation, terms: Sequence[Term], checked: Sequence[Term]) -> Callable[[Values], Any]:
    """Apply the rule again to the lengths and sizes of this run, before anything is built from them."""
    runs, compute = [term.run for term in terms], operation.compute

    def check(*arguments: Any) -> Any:
        known = []
        for term, value in zip(terms, arguments, strict=True):
            axes = zip(term.form.shape, np.shape(value), strict=True)
            shape = tuple(Measured(found) if isinstance(most, AtMost) else found for most, found in axes)
            known.append(Term(Form(term.form.kind, shape), Term.of(term.form.kind, value).run, True))
        require_size(operation.rule(*known))
        return compute(*arguments)

    if len(terms) > 1 or checked:
        return lambda values: check(*[run(values) for run in runs])
    # The usual case is a statistic of what a mask selects, where only the length counts. Few different ones occur.
    passed: set[Shape] = set()

    def run_one(values: Values) -> Any:
        argument = runs[0](values)
        if argument.shape in passed:
            return compute(argument)
        result = check(argument)
        if len(passed) < 64:
            passed.add(argument.shape)
        return result

    return run_one


def picking(condition: Term, pick: Callable[[bool], Term], form: Form) -> Callable[[Values], Any]:
    """So that a condition can guard what would fail: `mean(x[x > 5]) if max(x) > 5 else 0`."""

    def run(values: Values) -> Any:
        decided = condition.run(values)
        if not math.isfinite(decided):
            if form.kind is Kind.TEXT:
                raise FormulaError("a condition is NaN or infinite", "Guard it with another.")
            return np.full(form.shape, np.nan)[()]
        chosen = pick(bool(decided))
        value = decided if chosen is condition else chosen.run(values)
        if form.kind is Kind.NUMBER:
            value = value.astype(np.float64, copy=False)
        if chosen.form.shape == form.shape:
            return value
        return np.broadcast_to(np.asarray(value, object if form.kind is Kind.TEXT else None), form.shape)

    return run
