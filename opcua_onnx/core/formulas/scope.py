"""The interface of the formula language: declare names in a Scope, compile text there, and evaluate the Formula.

scope = Scope()
scope.add_variable("Pressure", Form(Kind.NUMBER, (100,)))
formula = scope.compile("max(Pressure) - mean(Pressure)")    # FormulaError
formula.evaluate({"Pressure": samples})                      # CastError
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opcua_onnx.core.formulas.compiler import LOCAL_TIME, Budget, Compiler, Name
from opcua_onnx.core.formulas.file_values import FileValue, prepared
from opcua_onnx.core.formulas.operators import all_finite
from opcua_onnx.core.formulas.syntax import Source
from opcua_onnx.core.formulas.terms import Form, FormulaError, Kind, Term, Values
from opcua_onnx.core.tensors.casts import CastError, require_finite
from opcua_onnx.core.tensors.operand import Shape

__all__ = ["LOCAL_TIME", "Form", "Formula", "FormulaError", "Kind", "Scope", "Values"]


@dataclass(frozen=True, slots=True, eq=False)
class Formula:
    """A compiled formula. Any thread may evaluate it."""

    text: str
    form: Form
    reads: frozenset[str]  # the names whose values it needs. Empty for a constant
    cost: float  # the nanoseconds of an evaluation, roughly and at its largest sizes
    run: Callable[[Values], Any]  # unchecked, for a step on the way. Call it with numpy's warnings off

    def evaluate(self, values: Values) -> Any:
        """A finite numpy number or array, or text. Otherwise CastError, which continues a sentence about it.

        The result may be one of the values, or a constant of the formula: do not change it in place.
        """
        try:
            with np.errstate(all="ignore"):
                result = self.run(values)
        except FormulaError as error:
            raise CastError(f"cannot be computed: {error.cause}") from None
        if self.form.kind is Kind.TEXT:
            return result
        if not all_finite(result):
            require_finite(np.asarray(result))
        return result.astype(bool) if self.form.kind is Kind.BOOLEAN else result


class Scope:
    """The names that formulas may use. Each method raises FormulaError. The limits on work hold for a whole scope."""

    def __init__(self) -> None:
        self._names: dict[str, Name] = {}
        self._budget = Budget()

    def copy(self) -> "Scope":
        """A scope with these names, to which others can be added."""
        scope = Scope()
        scope._names, scope._budget = self._names.copy(), copy.copy(self._budget)
        return scope

    def is_datapoint(self, name: str) -> bool:
        return name in self._names and self._names[name].is_datapoint

    def add_variable(self, name: str, form: Form, what: str = "a parameter") -> None:
        """A name whose value each evaluation is given: Python's or numpy's numbers, Booleans or text."""
        self._add(name, Name(Term(form, _reader(name, form)), what))

    def add_datapoint(self, name: str, form: Form) -> None:
        """A variable that `tag("...")` finds too. It takes the place of an outer scope's datapoint of that name."""
        if self.is_datapoint(name):
            del self._names[name]
        self._add(name, Name(Term(form, _reader(name, form)), "a datapoint", True))

    def add_file(self, name: str, content: Any) -> None:
        """Mappings, lists, numbers and text as JSON has them, or numpy's arrays."""
        self._add(name, Name(FileValue(name, prepared(content)), "a file"))

    def add_time(self, shape: Shape = ()) -> None:
        """Allow `hour()` and its like. They read the value LOCAL_TIME, which `numerics.local_seconds` gives."""
        form = Form(Kind.NUMBER, shape)
        self._names[LOCAL_TIME] = Name(Term(form, _reader(LOCAL_TIME, form)), "the time")

    def add_step(self, name: str, formula: Formula, what: str = "a step") -> None:
        """Name a formula's result. Unless it is constant, put what `formula.run` gives among the values."""
        run = (lambda values: values[name]) if formula.reads else formula.run
        self._add(name, Name(Term(formula.form, run, not formula.reads), what))

    def compile(self, text: str, step: bool = False) -> Formula:
        """Only a `step` on the way may be complex, or a constant that is not finite."""
        source, budget = Source(text), copy.copy(self._budget)
        compiler = Compiler(source, self._names, budget)
        with np.errstate(all="ignore"):
            term = compiler.term(source.tree, fold=True)
        if term.form.kind is Kind.NONE or (term.form.kind is Kind.COMPLEX and not step):
            remedy = "Give a number." if term.form.kind is Kind.NONE else "Take its magnitude with abs(...)."
            raise FormulaError(f"the result is {term.form}", remedy, 1)
        formula = Formula(text, term.form, frozenset(() if term.constant else compiler.reads), compiler.cost, term.run)
        if term.constant and not step:
            try:
                formula.evaluate({})
            except CastError as error:
                raise FormulaError(f"the result {error} in every run", "Check the numbers that it uses.", 1) from None
        self._budget = budget
        return formula

    def _add(self, name: str, meaning: Name) -> None:
        if name in self._names or (name == "pi" and not meaning.is_datapoint):
            other = self._names[name].what if name in self._names else "a number"
            raise FormulaError(f"`{name}` is already the name of {other}", "Rename one of them.")
        self._names[name] = meaning


def _reader(name: str, form: Form) -> Callable[[Values], Any]:
    """Numbers become numpy's float64, which divides by zero without raising."""
    if form.kind is Kind.TEXT:
        return (lambda values: np.asarray(values[name], object)) if form.shape else (lambda values: values[name])
    return (lambda values: np.asarray(values[name], np.float64)) if form.shape else (lambda v: np.float64(v[name]))
