"""Compiles the `formula` of one output, and its `above` or `below`."""

from functools import partial

from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind, Report
from opcua_onnx.core.formulas.scope import Form, Formula, Kind, Scope
from opcua_onnx.core.plan import VALUE
from opcua_onnx.loading.formulas.names import ModelNames, compile_setting, declare

MAX_NANOSECONDS = 10_000_000  # of one formula, since it is computed on the event loop


class OutputFormulas:
    """The formulas of one output, once `compile` has succeeded."""

    def __init__(self, output: schema.Output, names: ModelNames | None, report: Report) -> None:
        """Without names, a fault has been reported already."""
        self._output, self._names, self._report = output, names, report
        self.formula: Formula | None = None
        self.limit: float | Formula | None = None

    def compile(self, value: Form) -> bool:
        """`value` is what the steps before give. False if a fault was reported."""
        output, limit = self._output, self._output.limit
        if output.formula is not None:
            if not self._names:
                return False
            scope = self._names.for_outputs()
            add = partial(scope.add_variable, VALUE, value, "the output's value")
            if declare(add, output.place("formula"), self._report):
                self.formula = self._compile(scope, "formula", output.formula)
            if not self.formula:
                return False
            if VALUE not in self.formula.reads:
                cause = f"the `formula` of {output.name} does not depend on the model"
                self._report.warn(output.place("formula"), cause, "Write `value` for the model's result.")
        if not isinstance(limit, str):
            self.limit = limit
        elif self._names:
            self.limit = self._limit(self._names.for_outputs(), limit, self.formula.form if self.formula else value)
        return limit is None or self.limit is not None

    def _limit(self, scope: Scope, text: str, compared: Form) -> float | Formula | None:
        key = "above" if self._output.above is not None else "below"
        if not (formula := self._compile(scope, key, text)):
            return None
        form = formula.form
        if form.kind is not Kind.NUMBER:
            remedy = "Give a number. A condition goes under `formula`."
        elif form.size != 1 and (
            not compared.shape or not (form.varies or compared.varies or form.size == compared.size)
        ):
            remedy = (
                f"The output is {compared}: give one number" + ", or one for each element" * bool(compared.shape) + "."
            )
        else:
            return formula if formula.reads or form.shape else float(formula.evaluate({}))
        cause = f"the `{key}` of {self._output.name} is {form}"
        self._report.fault(self._output.place(key), cause, remedy, FaultKind.MISMATCH)
        return None

    def _compile(self, scope: Scope, key: str, text: str) -> Formula | None:
        place, subject = self._output.place(key), f"the `{key}` of {self._output.name}"
        formula = compile_setting(scope, text, place, subject, self._report)
        if formula and formula.cost > MAX_NANOSECONDS:
            cause = f"{subject} may take {formula.cost / 1e6:.0f} ms, and the limit is {MAX_NANOSECONDS / 1e6:g} ms"
            self._report.fault(place, cause, "Make that step a part of the ONNX file.")
            return None
        return formula
