"""Compiles the `let`, `features` and `scaler` of one input, and settles the shape that they form."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from opcua_onnx.config import schema
from opcua_onnx.config.document import Text
from opcua_onnx.config.faults import FaultKind, Place, Report
from opcua_onnx.core.formulas.features import Features, Scaler, Source, spread_over
from opcua_onnx.core.formulas.scope import Formula, Kind
from opcua_onnx.core.plan import DatapointPlan, InputKind
from opcua_onnx.core.tensors.casts import CastError, parse
from opcua_onnx.core.tensors.fitting import squeezed
from opcua_onnx.core.tensors.operand import Array, DataType, Operand, Shape, show_shape
from opcua_onnx.loading.formulas.names import ModelNames, compile_setting, declare, form_of

_NANOSECONDS_PER_ELEMENT = 8  # to take it from the buffer, or to scale and cast it


class FeaturePlanner:
    """Makes the Features of one input, and reports each formula that is wrong."""

    def __init__(
        self, block: schema.Input, points: tuple[DatapointPlan, ...], raw: Shape, names: ModelNames, report: Report
    ) -> None:
        """`raw` is the shape that the datapoints form."""
        self._block, self._raw, self._names, self._report = block, raw, names, report
        self._scope = names.for_input()
        each = raw if block.type is InputKind.TENSOR else raw[:-1]
        self._sources = [
            Source(p.name, column, each, p.data_type is DataType.STRING) for column, p in enumerate(points)
        ]
        for point in points:
            self._scope.add_datapoint(point.name, form_of(point, each))
        if names.has_time and block.type is InputKind.TIME_SERIES:
            self._scope.add_time(each)
        self._formulas: list[Formula] = []
        self._failed: list[str] = []

    def plan(self, data_type: DataType) -> Features | None:
        """None if a fault was reported."""
        before = len(self._report.faults)
        steps, features = self._entries("let", self._block.let), self._entries("features", self._block.features)
        if len(self._report.faults) > before or (shape := self._shape(features)) is None:
            return None
        scaler = self._scaler(self._block.scaler, shape) if self._block.scaler else None
        if len(self._report.faults) > before:
            return None
        own = [source.name for source in self._sources]
        shadowed = frozenset(filter(self._scope.is_datapoint, features))
        reads = frozenset[str]().union(*(formula.reads for formula in self._formulas))
        columns = list(features) or own
        if features and len(columns) != shape[-1]:
            columns = [f"{columns[0]}[{column}]" for column in range(shape[-1])]
        elements = math.prod(self._raw) + math.prod(shape)
        return Features(
            result=Operand(data_type, shape),
            columns=tuple(columns),
            sources=tuple(source for source in self._sources if source.name in reads),
            steps=tuple(steps.items()),
            features=tuple(features.items()),
            scaler=scaler,
            reads=reads.difference(own, steps, features.keys() - shadowed),
            shadowed=shadowed,
            cost=sum(formula.cost for formula in self._formulas) + _NANOSECONDS_PER_ELEMENT * elements,
        )

    def _place(self, key: str, name: str) -> Place:
        text = getattr(self._block, key)[name]
        return text.place if isinstance(text, Text) else self._block.place(key)

    def _entries(self, key: str, texts: Mapping[str, str]) -> dict[str, Formula]:
        found, is_step = {}, key == "let"
        for name, text in texts.items():
            place, what = self._place(key, name), "step" if is_step else "feature"
            if any(failed in text for failed in self._failed):  # it would only lack that name
                self._failed.append(name)
                continue
            formula = compile_setting(self._scope, text, place, f"the {what} {name}", self._report, is_step)
            if formula is None or (is_step and not self._names.is_free(name, place, self._report)):
                self._failed += [name] * (not self._scope.is_datapoint(name))
                continue
            if not self._scope.is_datapoint(name):
                declare(partial(self._scope.add_step, name, formula, f"a {what}"), place, self._report)
            found[name] = formula
            self._formulas.append(formula)
        return found

    def _shape(self, features: dict[str, Formula]) -> Shape | None:
        if not features:
            if texts := [source.name for source in self._sources if source.is_text]:
                remedy = f'Add `features`, with category({texts[0]}, ["A", "B"]) for it.'
                self._report.fault(self._block.place("scaler"), f"`{texts[0]}` is text, and cannot be scaled", remedy)
                return None
            return self._raw
        first, shape = next((name, formula.form.shape) for name, formula in features.items())
        for name, formula in features.items():
            cause = f"the feature {name} is {formula.form}"
            if formula.form.kind is Kind.TEXT:
                remedy = 'Make it a number with category(x, ["A", "B"]), or with x == "A".'
            elif formula.form.varies:
                cause, remedy = f"{cause}, but a tensor's shape is fixed", "Take a statistic of it, such as its sum."
            elif formula.form.shape != shape:
                cause += f", and {first} is {features[first].form}"
                remedy = "Features are all numbers, or all series of one length. For one flat list, write a single "
                remedy += "feature as concat(a, b, ...), with the parts under `let`."
            elif len(shape) > 1 and len(features) > 1:
                remedy = "A matrix must be the only feature."
            else:
                continue
            self._report.fault(self._place("features", name), cause, remedy, FaultKind.MISMATCH)
            return None
        return shape if len(shape) > 1 else (*shape, len(features))

    def _scaler(self, given: schema.Scaler, shape: Shape) -> Scaler | None:
        keys = ("mean", "std") if given.mean is not None else ("min", "max")
        first, second = (self._numbers(given, key, shape) for key in keys)
        if first is None or second is None:
            return None
        try:
            return Scaler(first, second, None if given.mean is not None else given.to or (0, 1))
        except CastError as error:
            remedy = f"See that `{keys[0]}` and `{keys[1]}` are not swapped."
            self._report.fault(given.place(keys[1]), f"the scaler {error}", remedy)
            return None

    def _numbers(self, scaler: schema.Scaler, key: str, shape: Shape) -> Array | Formula | None:
        given, place, subject = getattr(scaler, key), scaler.place(key), f"the scaler's `{key}`"
        numbers: Array | Formula
        if isinstance(given, list):
            try:
                numbers = np.array([parse(text, DataType.DOUBLE) for text in given])
            except CastError as error:
                remedy = "List plain numbers. A formula goes in single quotes as a whole: '[fit.a, fit.b]'."
                self._report.fault(place, f"an element of {subject} {error}", remedy)
                return None
            found = numbers.shape
        elif formula := compile_setting(self._scope, given, place, subject, self._report):
            if formula.form.kind is Kind.TEXT or formula.form.varies:
                self._report.fault(place, f"{subject} is {formula.form}", "Give numbers, of a fixed count.")
                return None
            self._formulas.append(formula)
            numbers, found = formula if formula.reads else formula.evaluate({}), formula.form.shape
        else:
            return None
        columns, elements = shape[-1] if shape else 1, math.prod(shape)
        if math.prod(found) == columns > 1 and found[-1] == 1 and columns in shape[:-1]:
            cause = f"{subject} is {show_shape(found)}, which could mean the rows of {show_shape(shape)} or its columns"
            self._report.fault(place, cause, "Give a flat list, which has a number for each column.")
            return None
        if squeezed(found) not in map(squeezed, [(), (columns,), (elements,), shape]):
            count = f"has {math.prod(found)} numbers" if len(found) < 2 else f"is {show_shape(found)}"
            what = "features" if self._block.features else "datapoints"
            remedy = f"Give one number, or one for each of the {columns} columns"
            remedy += f", or one for each element as {show_shape(shape)}." if elements > columns > 1 else "."
            if elements > columns == 1:
                remedy = f"Give one number, or one for each of the {elements} elements."
            cause = f"{subject} {count}, but the {what} form {show_shape(shape)}"
            self._report.fault(place, cause, remedy, FaultKind.MISMATCH)
            return None
        return numbers if isinstance(numbers, Formula) else spread_over(numbers, shape)
