"""Arithmetic, comparisons, logic and lists.

numpy lets a comparison turn NaN into False, and so into a plausible result. Here such a comparison gives NaN, which
spreads like any other until a condition leaves it out, as `b != 0 and a / b > 1` does.
"""

import ast
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opcua_onnx.core.formulas.terms import Form, FormulaError, Kind, Operation, Term, broadcast, require_numbers


def all_finite(values: Any) -> bool:
    if isinstance(values, float):
        return math.isfinite(values)
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


def each(*terms: Term) -> Form:
    """The rule of a function of each real element."""
    return Form(require_numbers(*terms), broadcast(*terms))


def _arithmetic(*terms: Term) -> Form:
    return Form(require_numbers(*terms, complex_too=True), broadcast(*terms))


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, float) and exponent != 0 and not math.isnan(exponent):
        return np.square(base) if exponent == 2 else base**exponent
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)[()]  # else NaN**0 and 1**NaN are 1


def _branches(condition: Term, *branches: Term) -> Form:
    require_numbers(condition)
    kinds = {branch.form.kind for branch in branches}
    shared = kinds in ({Kind.TEXT}, {Kind.BOOLEAN})
    return Form(kinds.pop() if shared else require_numbers(*branches), broadcast(condition, *branches))


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    decided = condition.dtype == bool or all_finite(condition)
    if isinstance(if_true, str) or if_true.dtype == object:
        if not decided:
            raise FormulaError("a condition is NaN or infinite", "Guard it with another.")
        return np.where(condition, np.asarray(if_true, object), np.asarray(if_false, object))[()]
    chosen = np.where(condition, if_true, if_false)
    return (chosen if decided else np.where(np.isfinite(condition), chosen, np.nan))[()]


def _and(left: Any, right: Any) -> Any:
    return left & right if left.dtype == right.dtype == bool else _where(left, right, left)


def _or(left: Any, right: Any) -> Any:
    return left | right if left.dtype == right.dtype == bool else _where(left, left, right)


def _not(values: Any) -> Any:
    return ~values if values.dtype == bool else _where(values, np.False_, np.True_)


def _either(left: Term, right: Term) -> Form:
    """As in Python, `and` and `or` give one of their operands: `std(x) or 1` is a number."""
    require_numbers(left, right)
    return _branches(left, left, right)


def _negation(term: Term) -> Form:
    return Form(Kind.BOOLEAN, each(term).shape)


def _booleans(*terms: Term) -> Form:
    for term in terms:
        if term.form.kind is not Kind.BOOLEAN:
            remedy = "Put each comparison in parentheses: (a > 1) & (b < 2). Bit 3 of a word is Word // 2**3 % 2."
            raise FormulaError(f"&, | and ~ take true or false, not {term.form}", remedy)
    return Form(Kind.BOOLEAN, broadcast(*terms))


_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def comparison(symbols: Sequence[ast.cmpop], terms: Sequence[Term]) -> Operation:
    """A chain such as `low < x <= high`."""
    tests = [_COMPARISONS[type(symbol)] for symbol in symbols]
    texts = [term.form.kind is Kind.TEXT for term in terms]

    def rule(*terms: Term) -> Form:
        if not any(texts):
            require_numbers(*terms)
        elif not all(texts):
            remedy = "Put text in quotes, and numbers without. A datapoint holds text with `dataType: STRING`."
            raise FormulaError("this compares text with a number", remedy)
        elif not {operator.eq, operator.ne}.issuperset(tests):
            raise FormulaError("text has no order", "Compare it with == or !=.")
        return Form(Kind.BOOLEAN, broadcast(*terms))

    def compare(test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
        if texts[0]:
            return np.asarray(test(np.asarray(left, object), np.asarray(right, object)))[()]
        if all_finite(left) and all_finite(right):
            return test(left, right)
        return np.where(np.isfinite(left) & np.isfinite(right), test(left, right), np.nan)[()]

    def compute(*values: Any) -> Any:
        result = compare(tests[0], values[0], values[1])
        for position in range(1, len(tests)):
            result = _and(result, compare(tests[position], values[position], values[position + 1]))
        return result

    return Operation(compute if tests[1:] else partial(compare, tests[0]), rule, len(tests) * (30 if texts[0] else 2))


def _list(*terms: Term) -> Form:
    kinds = {term.form.kind for term in terms}
    if not terms:
        raise FormulaError("the list is empty", "Give at least one element.")
    for term in terms:
        if term.form.varies or term.form.shape != terms[0].form.shape:
            raise FormulaError(f"a list cannot hold {terms[0].form} and {term.form}", "Join them with concat(a, b).")
    kind = kinds.pop() if kinds in ({Kind.TEXT}, {Kind.BOOLEAN}) else require_numbers(*terms, complex_too=True)
    return Form(kind, (len(terms), *terms[0].form.shape))


LIST = Operation(lambda *items: np.array(items, object if isinstance(items[0], str) else None), _list, 2, None, True)
WHERE = Operation(_where, _branches, 4, keeps_booleans=True)
AS_NUMBER = Operation(lambda values: values.astype(np.float64), each, keeps_booleans=True)

OPERATORS: dict[type, Operation] = {
    ast.Add: Operation(operator.add, _arithmetic),
    ast.Sub: Operation(operator.sub, _arithmetic),
    ast.Mult: Operation(operator.mul, _arithmetic),
    ast.Div: Operation(operator.truediv, _arithmetic, 2),
    ast.FloorDiv: Operation(operator.floordiv, each, 30),
    ast.Mod: Operation(operator.mod, each, 30),
    ast.Pow: Operation(_power, _arithmetic, 20),
    ast.USub: Operation(operator.neg, _arithmetic),
    ast.UAdd: Operation(operator.pos, _arithmetic),
    ast.And: Operation(_and, _either, 4, keeps_booleans=True),
    ast.Or: Operation(_or, _either, 4, keeps_booleans=True),
    ast.Not: Operation(_not, _negation, keeps_booleans=True),
    ast.BitAnd: Operation(_and, _booleans, keeps_booleans=True),
    ast.BitOr: Operation(_or, _booleans, keeps_booleans=True),
    ast.Invert: Operation(_not, _booleans, keeps_booleans=True),
}
