"""Checks one configured output against the model's tensor, and settles the type and shape of each of its steps."""

import numpy as np

from opcua_onnx.backends.backend import ModelInfo, TensorInfo
from opcua_onnx.config import schema
from opcua_onnx.config.faults import Report, suggest
from opcua_onnx.core.formulas.scope import Form, Formula, Kind
from opcua_onnx.core.formulas.terms import AtMost
from opcua_onnx.core.outputs.output import MAX_VARYING_ELEMENTS
from opcua_onnx.core.outputs.transforms import class_axis, transformed_type
from opcua_onnx.core.plan import InputPlan, OutputPlan, Transform
from opcua_onnx.core.tensors.fitting import alike, squeezed
from opcua_onnx.core.tensors.operand import Array, DataType, Operand, show_shape
from opcua_onnx.loading.formulas.names import ModelNames
from opcua_onnx.loading.formulas.outputs import OutputFormulas
from opcua_onnx.loading.input_planning import MismatchError, require_cast, require_form, signal_settings

_KINDS = {DataType.STRING: Kind.TEXT, DataType.BOOL: Kind.BOOLEAN}


def output_tensor(output: schema.Output, settings: schema.Model, info: ModelInfo) -> TensorInfo:
    states = {block.state_from for block in settings.inputs}
    choices = [name for name in info.outputs if name not in states] or list(info.outputs)
    place = output.place("tensor")
    if output.tensor is None and len(choices) > 1:
        cause = f"{info.file} has {len(choices)} outputs, and `{output.name}` names none"
        raise MismatchError(place, cause, f"Add `tensor:` with one of: {', '.join(choices)}.")
    name = output.tensor or choices[0]
    if name not in info.outputs:
        raise MismatchError(place, f"{info.file} has no output `{name}`", suggest(name, info.outputs))
    require_form(info.outputs[name], info, place)
    return info.outputs[name]


class OutputPlanner:
    """Makes the OutputPlan of one output, from the tensor that a trial run gave or the model declares."""

    def __init__(self, output: schema.Output, tensor: TensorInfo, result: Operand, info: ModelInfo) -> None:
        self._output, self._tensor, self._result, self._info = output, tensor, result, info
        self._subject = f"the output `{tensor.name}` of {info.file}"

    def plan(self, inputs: tuple[InputPlan, ...] | None, names: ModelNames | None, report: Report) -> OutputPlan | None:
        """Raises MismatchError. None if a fault was reported, here or before: then there are no inputs or names."""
        output, result = self._output, self._result
        if result.data_type is DataType.STRING and output.transform:
            remedy = "Remove `transform`, or name another tensor."
            raise MismatchError(output.place(), f"{self._subject} is text", remedy)
        fed = self._reconstructed(inputs) if inputs is not None and output.transform in Transform.errors() else None
        if output.transform in (Transform.INPUT_ERRORS, Transform.WORST_INPUT) and not fed:
            return None
        columns = _column_names(fed) if fed else ()
        value, index = self._selected(len(columns))
        formulas = OutputFormulas(output, names, report)
        if not formulas.compile(value):
            return None
        form = formulas.formula.form if formulas.formula else value
        if formulas.limit is not None and form.kind is Kind.TEXT:
            remedy = 'Remove the limit, and write `formula: value == "..."`; or name another tensor.'
            raise MismatchError(output.place(), f"{self._subject} is text, which has no limit", remedy)
        if output.correct:
            self._require_number(form)
        labels, classes = self._labels(form, columns)
        natural = DataType.STRING if labels else self._natural_type(formulas.formula)
        data_type = output.data_type or natural
        self._require_cast(natural, data_type)
        self._require_boolean(data_type, is_array=bool(form.shape))
        return OutputPlan(
            **signal_settings(output, data_type),
            tensor=self._tensor.name,
            tensor_type=result.data_type,
            is_array=bool(form.shape),
            transform=output.transform,
            labels=labels,
            classes=classes,
            reconstructs=fed.name if fed else None,
            columns=_columns(fed) if fed and output.transform is not Transform.RECONSTRUCTION_ERROR else None,
            index=index,
            formula=formulas.formula,
            value_form=value,
            is_corrected=output.correct is not None,
            above=formulas.limit if output.above is not None else None,
            below=formulas.limit if output.below is not None else None,
            hysteresis=output.hysteresis,
        )

    def _require_number(self, form: Form) -> None:
        output, cause = self._output, "`correct` adds a bias to one measured number, and `{}` is {}"
        if form.shape:
            remedy = "Add an output with the `index` of one element, and correct that."
            raise MismatchError(output.place("correct"), cause.format(output.name, "an array"), remedy)
        is_class = output.labels or (
            output.transform in (Transform.ARGMAX, Transform.WORST_INPUT) and not output.formula
        )
        if form.kind is not Kind.NUMBER or is_class:
            what = "a class" if is_class else "text" if form.kind is Kind.TEXT else "a Boolean"
            raise MismatchError(output.place("correct"), cause.format(output.name, what), "Remove `correct`.")

    def _require_cast(self, natural: DataType, data_type: DataType) -> None:
        """The scale comes first, so for that it is the tensor that must not be text."""
        source = transformed_type(self._output.transform, self._result.data_type)
        require_cast(self._output, source, source)
        require_cast(self._output.model_copy(update={"scale": 1, "offset": 0}), natural, data_type)

    def _require_boolean(self, data_type: DataType, is_array: bool) -> None:
        output = self._output
        for key, given in (("alarm", output.alarm), ("onDelay", output.on_delay), ("offDelay", output.off_delay)):
            if given and (is_array or data_type is not DataType.BOOL):
                cause = (
                    f"`{key}` needs one Boolean, but `{output.name}` is {'an array' if is_array else data_type.name}"
                )
                remedy = "Remove `dataType`." if output.data_type else "Add `above:` or `below:`."
                if is_array:
                    remedy = "Choose an element with `index`, or reduce it with a `formula` such as max(value)."
                raise MismatchError(output.place(key), cause, remedy)

    def _selected(self, columns: int) -> tuple[Form, int | None]:
        """What `transform`, `index` and `scale` give, and the index."""
        output, tensor, result, inputs = self._output, self._tensor, self._result, self._info.inputs.values()
        follows_input = tensor.classes or any(other.is_dynamic or other.shape is None for other in inputs)
        varies = not result.size or (tensor.is_dynamic and not follows_input)
        count, several = result.size, any(isinstance(axis, int) and axis > 1 for axis in tensor.shape or ())
        if output.transform is Transform.ARGMAX:
            count, several = result.size // (self._class_count or 1), False
            varies = varies and sum(axis != 1 for axis in tensor.shape or result.shape) > 1
        elif output.transform in Transform.errors():
            several, varies = output.transform is Transform.INPUT_ERRORS, False
            count = columns if several else 1
        if output.index is not None and output.index >= count and not varies:
            cause = f"`index` {output.index} is past the end: {self._subject} gives {count} element{'s' * (count != 1)}"
            raise MismatchError(output.place("index"), cause, f"Indices count from 0: use 0 to {max(count - 1, 0)}.")
        index = output.index if output.class_ is None else self._class_index()
        is_array = index is None and (count > 1 or several or varies)
        length = AtMost(max(count, MAX_VARYING_ELEMENTS)) if varies else count
        kind = _KINDS.get(result.data_type, Kind.NUMBER)
        if kind is Kind.BOOLEAN and (output.transform or (output.scale, output.offset) != (1, 0)):
            kind = Kind.NUMBER
        return Form(kind, (length,) if is_array else ()), index

    @property
    def _class_count(self) -> int:
        shape = self._result.shape
        return shape[class_axis(shape)] if shape else 1

    def _class_index(self) -> int:
        output, subject = self._output, self._subject
        place, classes = output.place("class"), [str(each) for each in self._tensor.classes or ()]
        if output.index is not None or output.transform not in (None, Transform.SOFTMAX):
            key = "index" if output.index is not None else f"transform: {output.transform}"
            raise MismatchError(place, f"`class` and `{key}` exclude each other", "Keep one of them.")
        if not classes:
            raise MismatchError(place, f"{subject} is not a ZipMap, so it names no classes", "Use `index`.")
        if output.class_ not in classes:
            cause = f"{subject} has no class `{output.class_}`"
            raise MismatchError(place, cause, suggest(output.class_ or "", classes))
        return classes.index(output.class_)

    def _labels(self, form: Form, columns: tuple[str, ...]) -> tuple[tuple[str, ...] | None, tuple[int, ...] | None]:
        """The labels, and the numbers that they stand for if those do not count from 0."""
        output, place = self._output, self._output.place("labels")
        is_worst = output.transform is Transform.WORST_INPUT
        if not output.labels:
            as_number = output.formula or output.limit is not None or output.data_type not in (None, DataType.STRING)
            if is_worst and not as_number and (output.scale, output.offset) != (1, 0):
                raise MismatchError(output.place("scale"), "a name cannot be scaled", "Remove scale and offset.")
            return columns if is_worst and not as_number else None, None
        source = transformed_type(output.transform, self._result.data_type)
        if form.kind is Kind.TEXT:
            raise MismatchError(place, f"`{output.name}` is text already", "Remove `labels`.")
        if output.formula:
            return output.labels, None
        if source.is_float:
            remedy = "Add `transform: argmax` for scores, or a formula such as `value > 0.5` for one probability."
            cause = f"`labels` name whole numbers, such as those of an argmax, and {self._subject} gives fractions"
            raise MismatchError(place, cause, remedy)
        classes = None if output.transform else self._tensor.class_numbers
        count = len(columns) if is_worst else self._class_count if output.transform else len(classes or output.labels)
        if len(output.labels) != count and self._result.size:
            what = "columns" if is_worst else "classes"
            cause = f"{self._subject} has {count} {what}, but there are {len(output.labels)} labels"
            if count == 1 and output.transform is Transform.ARGMAX:  # the argmax of one number is always 0
                instead = ". For a probability, add `formula: value > 0.5`" * self._result.data_type.is_float
                raise MismatchError(place, cause, f"Remove `transform`, which needs a score for each class{instead}.")
            raise MismatchError(place, cause, "Give one label for each class, in the model's order.")
        return output.labels, classes

    def _natural_type(self, formula: Formula | None) -> DataType:
        """The data type of an output that names none."""
        output, tensor_type = self._output, self._result.data_type
        if output.limit is not None or (formula and formula.form.kind is Kind.BOOLEAN):
            return DataType.BOOL
        if formula and formula.form.kind is Kind.TEXT:
            return DataType.STRING
        transformed = transformed_type(output.transform, tensor_type)
        computed = output.scale != 1 or output.offset != 0 or (output.transform and transformed.is_float)
        if not (formula or output.correct) and (tensor_type is DataType.STRING or not computed):
            return transformed
        return DataType.FLOAT if np.can_cast(tensor_type.dtype, np.float32) else DataType.DOUBLE

    def _reconstructed(self, inputs: tuple[InputPlan, ...]) -> InputPlan:
        shape = self._result.shape
        fed = [plan for plan in inputs if plan.datapoints and plan.fed.data_type is not DataType.STRING]
        same = [plan for plan in fed if squeezed(plan.fed.shape) == squeezed(shape)]
        same = same or [plan for plan in fed if alike(plan.fed.shape, shape)]
        if len(same) != 1:
            shapes = ", ".join(f"{plan.name} {show_shape(plan.fed.shape)}" for plan in fed)
            cause = (
                f"a reconstruction error needs exactly one input shaped like {show_shape(shape)}; there are {shapes}"
            )
            remedy = "Name the tensor that reconstructs the input, with `tensor:`."
            raise MismatchError(self._output.place("transform"), cause, remedy)
        return same[0]


def _column_names(fed: InputPlan) -> tuple[str, ...]:
    return fed.features.columns if fed.features else tuple(point.name for point in fed.datapoints)


def _columns(fed: InputPlan) -> Array:
    """The column that each element of the flattened tensor belongs to, wherever `layout` has put it."""
    return fed.arrange(np.arange(fed.fed.size) % len(_column_names(fed))).ravel()
