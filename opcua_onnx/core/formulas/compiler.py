"""Turns a formula's tree into one term: checks every form, counts the work, and folds what is constant."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opcua_onnx.core.formulas import indexing, operators, running
from opcua_onnx.core.formulas.file_values import FileValue
from opcua_onnx.core.formulas.functions import FUNCTIONS, GROUPS, Function
from opcua_onnx.core.formulas.syntax import Source
from opcua_onnx.core.formulas.terms import (
    AtMost,
    Form,
    FormulaError,
    Kind,
    Operation,
    Term,
    require_size,
    whole,
)
from opcua_onnx.core.suggestions import suggest

MAX_TOTAL_ELEMENTS = 64_000_000  # of all arrays that the formulas of one scope build
MAX_TOTAL_NANOSECONDS = 2e9
STEP_NANOSECONDS = 2000  # what a call of numpy costs, whatever its size
LOCAL_TIME = "\tlocal time"  # its key among the values. No datapoint can have this name

_NONE = Term.of(Kind.NONE, None)
_USUAL_MISTAKES = {
    "min": "The smaller of two is minimum(a, b).",
    "max": "The larger of two is maximum(a, b).",
}


class Name(NamedTuple):
    """What a name stands for, and what it is in words: "a datapoint"."""

    value: Term | FileValue
    what: str
    is_datapoint: bool = False


@dataclass(slots=True)
class Budget:
    """What has been spent, at load and in a run together, in the worst case."""

    elements: int = 0
    nanoseconds: float = 0

    def spend(self, elements: int, nanoseconds: float) -> None:
        self.elements += elements
        self.nanoseconds += nanoseconds
        remedy = "Use shorter series or windows, or compute a step once under `let`."
        if self.elements > MAX_TOTAL_ELEMENTS:
            raise FormulaError(f"the formulas up to here would build over {MAX_TOTAL_ELEMENTS:,} elements", remedy)
        if self.nanoseconds > MAX_TOTAL_NANOSECONDS:
            raise FormulaError(f"the formulas up to here could take over {MAX_TOTAL_NANOSECONDS / 1e9:g} s", remedy)


class Compiler:
    """Compiles one formula. Afterwards `reads` has the variables that it uses, and `cost` a run's nanoseconds."""

    def __init__(self, source: Source, names: Mapping[str, Name], budget: Budget) -> None:
        self._source, self._names, self._budget = source, names, budget
        self.reads: set[str] = set()
        self.cost = 0.0

    def term(self, node: ast.expr | None, fold: bool = False) -> Term:
        if node is None:
            return _NONE
        try:
            found = self._value(node)
            term = found.term() if isinstance(found, FileValue) else found
            if fold and term.constant:
                term.fold()
            return term
        except FormulaError as error:
            error.column = error.column or self._source.column(node)
            raise

    def _value(self, node: ast.expr) -> Term | FileValue:
        match node:
            case ast.Constant():
                return _literal(node.value)
            case ast.Name():
                return self._named(self._source.text(node))
            case ast.Attribute():
                owner, key = self._value(node.value), self._source.text(node).rpartition(".")[2].strip()
                if not isinstance(owner, FileValue):
                    remedy = f'Write a function as {key}(x), and a datapoint with a dot in its name as tag("a.b").'
                    raise FormulaError(f"`.{key}` can only follow the name of a file", remedy)
                return owner.member(key, self._source.text(node))
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
            case ast.List():
                return self._apply(operators.LIST, [self.term(item) for item in node.elts])
            case ast.UnaryOp():
                return self._apply(operators.OPERATORS[type(node.op)], [self.term(node.operand)])
            case ast.BinOp():
                return self._apply(operators.OPERATORS[type(node.op)], [self.term(node.left), self.term(node.right)])
            case ast.BoolOp():
                return self._logic(node)
            case ast.Compare():
                terms = [self.term(operand) for operand in (node.left, *node.comparators)]
                return self._apply(operators.comparison(node.ops, terms), terms)
            case ast.IfExp():
                return self._choice(self.term(node.test), self.term(node.body), self.term(node.orelse))
        raise FormulaError("a comma cannot stand here", "Write a list as [a, b], and a decimal number as 1.5.")

    def _named(self, name: str, datapoint: bool = False) -> Term | FileValue:
        found = self._names.get(name)
        if name == "pi" and not datapoint:
            if found:
                raise FormulaError("`pi` is a number and a datapoint", 'Write tag("pi"), or 3.141592653589793.')
            return _literal(math.pi)
        if found is None or (datapoint and not found.is_datapoint):
            known = [key for key, one in self._names.items() if key != LOCAL_TIME and one.is_datapoint >= datapoint]
            remedy = suggest(name, known if datapoint else [*known, "pi", "True", "False"])
            if name in FUNCTIONS:
                remedy = f"Call the function as {FUNCTIONS[name].signature}."
            elif spelt := [key for key in known if key.startswith(name) and not key.isidentifier()]:
                remedy = f'Did you mean tag("{spelt[0]}")?'
            raise FormulaError(f"there is no {'datapoint' if datapoint else 'name'} `{name}` here", remedy)
        if isinstance(found.value, Term) and not found.value.constant:
            self.reads.add(name)
        return found.value

    def _logic(self, node: ast.BoolOp) -> Term:
        """Pairs are joined in a balanced tree, so that a long chain is not a deep one."""
        operation, stops_at = operators.OPERATORS[type(node.op)], isinstance(node.op, ast.Or)

        def join(terms: list[Term]) -> Term:
            if len(terms) == 1:
                return terms[0]
            left, right = join(terms[: len(terms) // 2]), join(terms[len(terms) // 2 :])
            return self._apply(operation, [left, right], lambda decided: left if decided is stops_at else right)

        return join([self.term(operand) for operand in node.values])

    def _choice(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        terms = [condition, if_true, if_false]
        return self._apply(operators.WHERE, terms, lambda decided: if_true if decided else if_false)

    def _call(self, node: ast.Call) -> Term | FileValue:
        if not isinstance(node.func, ast.Name):
            name = getattr(node.func, "attr", "")
            remedy = f"Write {FUNCTIONS[name].signature}." if name in FUNCTIONS else suggest(name, FUNCTIONS)
            raise FormulaError("a formula has no methods or modules", remedy)
        name = node.func.id
        if name == "tag":
            match node.args, node.keywords:
                case [ast.Constant(str(spelt))], []:
                    return self._named(spelt, datapoint=True)
            raise FormulaError("`tag` takes a datapoint's name in quotes", 'Write tag("Oil Temp").')
        if name not in FUNCTIONS:
            raise FormulaError(f"there is no function `{name}`", suggest(name, [*FUNCTIONS, "tag"]))
        function = FUNCTIONS[name]
        terms = [self.term(argument) for argument in _bind(function, node)]
        if function in GROUPS["Time"]:
            if LOCAL_TIME not in self._names:
                remedy = "Give the model a `timeZone`, such as Europe/Berlin."
                raise FormulaError(f"`{name}()` needs to know the time zone", remedy)
            time = self._named(LOCAL_TIME)
            assert isinstance(time, Term)
            terms = [time]
        if function.operation is operators.WHERE:
            return self._choice(*terms)
        if name == "len" and terms[0].form.shape and not isinstance(terms[0].form.shape[-1], AtMost):
            return _literal(terms[0].form.shape[-1])
        return self._apply(function.operation, terms)

    def _subscript(self, node: ast.Subscript) -> Term | FileValue:
        owner = self._value(node.value)
        if isinstance(owner, FileValue):
            if isinstance(owner.content, dict | list):
                return self._entry(owner, self.term(node.slice), self._source.text(node))
            owner = owner.term()
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        axis, series, rank = 0, 0, len(owner.form.shape)
        for item in items:
            before = len(owner.form.shape)
            if isinstance(item, ast.Slice):
                ends = [self.term(end) for end in (item.lower, item.upper, item.step)]
                from_end = self._from_end(item.lower, ends[0]), self._from_end(item.upper, ends[1])
                owner = self._apply(indexing.part(axis, from_end), [owner, *ends])
            elif (index := self.term(item)).form.kind is Kind.NONE:
                owner, before = self._apply(indexing.new_axis(axis), [owner]), before + 1
            else:
                series += bool(index.form.shape)
                if series > 1 or (len(items) > 1 and index.form.shape and max(rank, len(items)) > 2):
                    raise FormulaError("a list or a mask cannot be combined with this", "Take one step at a time.")
                if index.form.kind is Kind.BOOLEAN:
                    owner, before = self._apply(indexing.mask(axis), [owner, index]), before - len(index.form.shape) + 1
                else:
                    owner = self._apply(indexing.positions(axis, self._from_end(item, index)), [owner, index])
            axis += 1 + len(owner.form.shape) - before
        return owner

    def _entry(self, owner: FileValue, key: Term, path: str) -> FileValue:
        if key.constant and isinstance(owner.content, list):
            position = whole(key, "the index", -len(owner.content), len(owner.content) - 1)
            return FileValue(path, owner.content[position or 0])
        if not key.constant or key.form != Form(Kind.TEXT):
            remedy = 'Write the key in quotes. To choose in a run, index a list: fit.limits[category(x, ["A", "B"])].'
            raise FormulaError(f"`{owner.path}` takes only a fixed key", remedy)
        return owner.member(key.fold(), path)

    def _from_end(self, node: ast.expr | None, term: Term) -> bool | None:
        return None if node is None or term.constant else self._source.text(node).lstrip("( ").startswith("-")

    def _apply(self, operation: Operation, terms: Sequence[Term], pick: Callable[[bool], Term] | None = None) -> Term:
        """With `pick`, the first term is a condition. If that is one value, only the term that it picks is run."""
        if not operation.keeps_booleans:
            terms = [self._as_number(term) for term in terms]
        form = require_size(operation.rule(*terms))
        if 0 in form.shape:
            raise FormulaError("this never has any elements", "Check the ends of the slice, or the mask's limits.")
        cost = STEP_NANOSECONDS + operation.cost * max(form.size, *(term.form.size for term in terms))
        self._budget.spend(form.size, cost)
        checked = () if operation.checked_from is None else terms[operation.checked_from :]
        unsure = any(term.form.varies for term in terms) or not all(term.constant for term in checked)
        # A constant array is computed only when a run needs it, so that a limit further out refuses it unbuilt.
        constant = all(term.constant for term in terms)
        if not constant:
            self.cost += cost + 2 * STEP_NANOSECONDS * unsure
            for term in terms:
                if term.constant:
                    term.fold()
        run = running.checking(operation, terms, checked) if unsure else running.calling(operation.compute, terms)
        if pick and not terms[0].form.shape and not unsure:
            run = running.picking(terms[0], pick, form)
        result = Term(form, run, constant)
        if constant and not form.shape:
            result.fold()
        return result

    def _as_number(self, term: Term) -> Term:
        return self._apply(operators.AS_NUMBER, [term]) if term.form.kind is Kind.BOOLEAN else term


def _literal(value: object) -> Term:
    if value is None:
        return _NONE
    if isinstance(value, bool):
        return Term.of(Kind.BOOLEAN, np.bool_(value))
    if isinstance(value, str):
        return Term(Form(Kind.TEXT), lambda _: value, True)
    if not isinstance(value, int | float) or abs(value) > 1e308:
        raise FormulaError("this is not a finite number or text", "Write a number as 1.5 or 2e-3, and text in quotes.")
    return Term.of(Kind.NUMBER, np.float64(value))


def _bind(function: Function, call: ast.Call) -> list[ast.expr]:
    """The arguments in the order of the signature, with its defaults."""
    declared, remedy = function.parameters, f"Write {function.signature}."
    if declared.vararg and not call.keywords:  # numpy's way to call it, concat([a, b]), means the same
        listed = call.args[0] if len(call.args) == 1 else None
        return listed.elts if isinstance(listed, ast.List | ast.Tuple) else call.args
    names = [parameter.arg for parameter in declared.args + declared.kwonlyargs]
    if len(call.args) > len(declared.args) and not declared.vararg:
        raise FormulaError(f"`{function.name}` has too many arguments", _USUAL_MISTAKES.get(function.name, remedy))
    given = dict(zip(names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg == "axis":
            raise FormulaError(f"`{function.name}` has no `axis`", "Remove it: functions work along the last axis.")
        if keyword.arg not in names or keyword.arg in given:
            raise FormulaError(f"`{function.name}` cannot take `{keyword.arg or '**'}` here", remedy)
        given[keyword.arg] = keyword.value
    defaults = dict(zip(reversed(names), reversed([*declared.defaults, *declared.kw_defaults]), strict=False))
    for name in names:
        if name not in given:
            if (default := defaults.get(name)) is None:
                raise FormulaError(f"`{function.name}` lacks its argument `{name}`", remedy)
            given[name] = default
    return [given[name] for name in names]
