"""The names that all formulas of one model share, and the compiling of a setting with its faults reported."""

import keyword
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from opcua_onnx.config import schema
from opcua_onnx.config.columns import place_in
from opcua_onnx.config.document import Text
from opcua_onnx.config.faults import FaultKind, Place, Report, UnusableError
from opcua_onnx.core.formulas.scope import Form, Formula, FormulaError, Kind, Scope
from opcua_onnx.core.plan import DatapointPlan
from opcua_onnx.core.tensors.operand import DataType, Shape
from opcua_onnx.loading.formulas.files import read_values


def form_of(point: DatapointPlan, shape: Shape = ()) -> Form:
    """A datapoint as formulas see it, after `scale` and `offset`."""
    is_boolean = point.data_type is DataType.BOOL and (point.scale, point.offset) == (1, 0)
    return Form(Kind.TEXT if point.data_type is DataType.STRING else Kind.BOOLEAN if is_boolean else Kind.NUMBER, shape)


def is_word(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def compile_setting(
    scope: Scope, text: str, place: Place, subject: str, report: Report, step: bool = False
) -> Formula | None:
    """None if a fault was reported. `place` serves where the text does not know its own, as in a stored version."""
    try:
        return scope.compile(text, step)
    except FormulaError as error:
        place = place_in(text, error.column - 1, Path(report.file)) if isinstance(text, Text) else place
        report.fault(place, f"in {subject}: {error.cause}", error.remedy)
        return None


def declare(add: Callable[[], None], place: Place, report: Report) -> bool:
    """Add a name to a scope, or report the clash."""
    try:
        add()
    except FormulaError as error:
        report.fault(place, error.cause, error.remedy)
        return False
    return True


class ModelNames:
    """A model's `files`, `parameters`, `dataPoints` and `timeZone`. Each scope that it gives is a new one."""

    def __init__(
        self, settings: schema.Model, points: Mapping[str, DatapointPlan], side: Mapping[str, Path], report: Report
    ) -> None:
        """`points` are all of its datapoints. `side` says where its files are, by the names that `side_files` gives."""
        self._points, self._own, self._scope = points, [point.name for point in settings.data_points], Scope()
        if settings.time_zone:
            self._scope.add_time()
        self.has_time = bool(settings.time_zone)
        for name, configured in settings.files.items():
            place = settings.places("files").get(name, settings.place("files"))
            if self.is_free(name, place, report):
                try:
                    self._scope.add_file(name, read_values(side[f"files.{name}"], configured))
                except FormulaError as error:
                    report.fault(place, error.cause, error.remedy)
                except UnusableError as error:
                    report.fault(place, error.cause, error.remedy, FaultKind.MODEL_FILE)
                except RecursionError:
                    report.fault(place, f"{configured} is nested too deeply", "Flatten it.", FaultKind.MODEL_FILE)
        for name in settings.parameters:
            place = settings.places("parameters").get(name, settings.place("parameters"))
            if self.is_free(name, place, report):
                declare(partial(self._scope.add_variable, name, Form()), place, report)

    def is_free(self, name: str, place: Place, report: Report) -> bool:
        """Whether formulas could write this name, and no datapoint has it. If not, that is reported."""
        if name in self._points:
            report.fault(place, f"`{name}` is already the name of a datapoint", "Rename one of them.")
        elif not is_word(name):
            report.fault(place, f"a formula could not name `{name}`", "Use letters, digits and _, with a letter first.")
        return name not in self._points and is_word(name)

    def for_input(self) -> Scope:
        """With the model's own datapoints. The input adds its own."""
        return self._with(self._own)

    def for_outputs(self) -> Scope:
        """With every datapoint, as its newest sample. Put what a formula `reads` into the plan's `reads`."""
        return self._with(self._points)

    def _with(self, names: Iterable[str]) -> Scope:
        scope = self._scope.copy()
        for name in names:
            scope.add_datapoint(name, form_of(self._points[name]))
        return scope
