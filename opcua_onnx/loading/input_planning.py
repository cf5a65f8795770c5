"""Checks the configured inputs against the model's, and settles every type and shape."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opcua_onnx.backends.backend import ModelInfo, TensorInfo
from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind, Place, Report, suggest
from opcua_onnx.config.rules import datapoints
from opcua_onnx.core.formulas.features import Features
from opcua_onnx.core.plan import DatapointPlan, InputKind, InputPlan
from opcua_onnx.core.tensors.casts import CastError, can_cast, parse
from opcua_onnx.core.tensors.fitting import fit, is_batch, smallest, transposed, undo_channels_first
from opcua_onnx.core.tensors.operand import Array, DataType, Operand, Shape, show_shape
from opcua_onnx.loading.advice.digits import warn_of_lost_digits
from opcua_onnx.loading.advice.shapes import mixes_channels, remedy_for
from opcua_onnx.loading.formulas.features import FeaturePlanner
from opcua_onnx.loading.formulas.names import ModelNames

_OWN_POINTS = schema.Input()  # stands for the model's `dataPoints`, which are taken as a scalar input's are


class MismatchError(Exception):
    """A setting that does not fit the model."""

    def __init__(self, place: Place, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.place, self.cause, self.remedy = place, cause, remedy

    def add_to(self, report: Report) -> None:
        report.fault(self.place, self.cause, self.remedy, FaultKind.MISMATCH)


def require_form(tensor: TensorInfo, info: ModelInfo, place: Place) -> DataType:
    if tensor.data_type is None:
        cause = f"the tensor `{tensor.name}` of {info.file} is a {tensor.onnx_type}, which has no OPC UA form"
        raise MismatchError(place, cause, "Have the model exported with a plain tensor there, of FLOAT for instance.")
    return tensor.data_type


def signal_settings(signal: schema.Signal, data_type: DataType) -> dict[str, Any]:
    """The fields of a SignalPlan."""
    for key in ("unit", "range") if data_type in (DataType.STRING, DataType.BOOL) else ():
        if key in signal.given():
            raise MismatchError(
                signal.place(key), f"`{signal.name}` is a {data_type.name}, which has no {key}", "Remove it."
            )
    settings = {key: getattr(signal, key) for key in ("name", "scale", "offset", "unit", "range", "description")}
    return settings | {"data_type": data_type, "clamp": signal.overflow is schema.Overflow.CLAMP}


def require_cast(signal: schema.Signal, source: DataType, target: DataType) -> None:
    if not can_cast(source, target):
        cause = f"`{signal.name}` would turn {source.name} into {target.name}, and text and numbers do not convert"
        raise MismatchError(signal.place("dataType"), cause, "Remove `dataType` to take the tensor's own.")
    if source is DataType.STRING and (signal.scale != 1 or signal.offset != 0):
        raise MismatchError(
            signal.place("scale"), f"`{signal.name}` is text, which cannot be scaled", "Remove scale and offset."
        )


class InputPlanner:
    """Makes the InputPlans of one model, and reports each input that does not fit it."""

    def __init__(
        self, settings: schema.Model, info: ModelInfo, side: Mapping[str, Path], max_bytes: int, report: Report
    ) -> None:
        self._settings, self._info, self._max_bytes, self._report = settings, info, max_bytes, report
        self._points, self._side = datapoints(settings), side
        # Once `plan` has succeeded:
        self.names: ModelNames | None = None
        self.own_points: InputPlan | None = None

    def plan(self) -> tuple[InputPlan, ...] | None:
        """None if a fault was reported."""
        before = len(self._report.faults)
        formed: dict[str, tuple[schema.Input, Operand, Operand | None]] = {}  # formulas settle what is fed later
        named: set[str] = set()
        for block in self._settings.inputs:
            try:
                tensor = self._tensor(block, named)
                operand = self._formed(block, tensor)
                formed[tensor.name] = block, operand, None if block.is_computed else self._fed(block, tensor, operand)
            except MismatchError as error:
                error.add_to(self._report)
        if len(named) == len(self._settings.inputs):
            for name in [name for name in self._info.inputs if name not in named]:
                cause = f"nothing feeds the input `{name}` ({self._info.inputs[name]}) of {self._info.file}"
                remedy = f"Add `- name: {name}` under `inputs`, with datapoints or as a constant or a state."
                self._report.fault(self._settings.place("inputs"), cause, remedy, FaultKind.MISMATCH)
        uses: dict[str, list[tuple[schema.Input, Operand]]] = {}
        for block, operand, _ in formed.values():
            for point in block.data_points:
                uses.setdefault(point.name, []).append((block, operand))
        for point in self._settings.data_points:
            uses.setdefault(point.name, []).append((_OWN_POINTS, Operand(DataType.FLOAT, ())))
        points = {}
        for name, used in uses.items():
            try:
                points[name] = _plan_datapoint(self._points[name], used)
            except MismatchError as error:
                error.add_to(self._report)
        if len(points) == len(uses):
            faults = len(self._report.faults)
            names = ModelNames(self._settings, points, self._side, self._report)
            self.names = names if len(self._report.faults) == faults else None  # or each use would be a fault too
        if self.names and (own := tuple(points[point.name] for point in self._settings.data_points)):
            held = _held(own, (len(own),))
            self.own_points = InputPlan(name="dataPoints", kind=InputKind.SCALAR, formed=held, fed=held, datapoints=own)
        plans = []
        for name, (block, operand, fed) in formed.items():
            members = tuple(plan for point in block.data_points if (plan := points.get(point.name)))
            try:
                features = None
                if fed is None:
                    if not (features := self._features(block, members, operand)):
                        continue
                    fed = self._fed(block, self._info.inputs[name], features.result)
                    operand = _held(members, operand.shape)
                value = None if block.value is None else _literal(block.value, fed, block.place("value"), "`value`")
            except MismatchError as error:
                error.add_to(self._report)
                continue
            plans.append(
                InputPlan(
                    name=name,
                    kind=block.type,
                    formed=operand,
                    fed=fed,
                    datapoints=members,
                    features=features,
                    channels_first=block.layout is schema.Layout.CHANNELS_FIRST,
                    value=value,
                    state_from=block.state_from,
                    memory=block.memory,
                )
            )
        warn_of_lost_digits(tuple(plans), self._points, self._report)
        return tuple(plans) if len(self._report.faults) == before else None

    def _tensor(self, block: schema.Input, named: set[str]) -> TensorInfo:
        inputs, file, place = self._info.inputs, self._info.file, block.place("name")
        if block.name is None and len(inputs) != 1:
            raise MismatchError(
                place, f"{file} has {len(inputs)} inputs", f"Add `name:` with one of: {', '.join(inputs)}."
            )
        name = block.name or next(iter(inputs))
        if name not in inputs:
            raise MismatchError(place, f"{file} has no input `{name}`", suggest(name, inputs))
        if name in named:
            raise MismatchError(place, f"the input `{name}` is fed twice", "Keep one block for it.")
        named.add(name)
        return inputs[name]

    def _features(self, block: schema.Input, points: tuple[DatapointPlan, ...], formed: Operand) -> Features | None:
        if formed.data_type is DataType.STRING:
            key = "features" if block.features else "scaler"
            raise MismatchError(block.place(key), f"`{key}` gives numbers, and this input takes text", "Remove it.")
        if not self.names:
            return None
        return FeaturePlanner(block, points, formed.shape, self.names, self._report).plan(formed.data_type)

    def _formed(self, block: schema.Input, tensor: TensorInfo) -> Operand:
        """The tensor as the datapoints form it."""
        data_type = require_form(tensor, self._info, block.place())
        if block.data_type not in (None, data_type):
            remedy = f"Write {data_type.name}. For a variable of another type, set `dataType` on the datapoint."
            raise MismatchError(
                block.place("dataType"), f"the input `{tensor.name}` of {self._info.file} is {tensor}", remedy
            )
        formed = Operand(data_type, _formed_shape(block, tensor))
        self._require_size(tensor, formed, _size_place(block))
        return formed

    def _require_size(self, tensor: TensorInfo, formed: Operand, place: Place) -> None:
        if not formed.size:
            raise MismatchError(
                place, f"the input `{tensor.name}` is {tensor}, which is empty", "Dimensions must be positive."
            )
        if formed.nbytes > self._max_bytes:
            cause = f"the input `{tensor.name}` would be {formed}, which takes {formed.nbytes:,} bytes"
            raise MismatchError(
                place, cause, f"Make it smaller, or raise `server.maxTensorBytes` from {self._max_bytes:,}."
            )

    def _fed(self, block: schema.Input, tensor: TensorInfo, formed: Operand) -> Operand:
        """The tensor as the model gets it, from that which the datapoints or the features form."""
        place = block.place("features") if block.features else _size_place(block)
        self._require_size(tensor, formed, place)
        shape = transposed(formed.shape) if block.layout is schema.Layout.CHANNELS_FIRST else formed.shape
        if block.reshape is not None:
            if math.prod(block.reshape) != formed.size:
                cause = f"{show_shape(shape)} cannot be reshaped to {show_shape(block.reshape)}"
                cause += f", which does not have its {formed.size} elements"
                raise MismatchError(block.place("reshape"), cause, remedy_for(block, formed.shape, tensor.shape))
            shape, place = tuple(block.reshape), block.place("reshape")
        # A layout can move a leading 1 inward, so a shape that went through one is no longer the user's own.
        moved = block.layout is schema.Layout.CHANNELS_FIRST and len(shape) != 4
        spelled_out = (
            block.reshape is not None
            or block.value is not None
            or (block.shape is not None and not moved and not block.features)
        )
        fitted = fit(shape, tensor.shape, spelled_out)
        if fitted is None:
            cause = f"this forms {show_shape(shape)}, but the input `{tensor.name}` of {self._info.file} is {tensor}"
            raise MismatchError(place, cause, remedy_for(block, formed.shape, tensor.shape))
        if block.state_from:
            if block.state_from not in self._info.outputs:
                cause = f"{self._info.file} has no output `{block.state_from}`"
                raise MismatchError(block.place("from"), cause, suggest(block.state_from, self._info.outputs))
            require_form(self._info.outputs[block.state_from], self._info, block.place("from"))
        windowed = block.type in (InputKind.ARRAY, InputKind.TIME_SERIES) and len(formed.shape) == 2
        if windowed and mixes_channels(block, formed.shape):
            cause = f"`reshape` mixes the {formed.shape[1]} signals of `{tensor.name}` in the channels of the model"
            self._report.warn(place, cause, remedy_for(block, formed.shape, tensor.shape))
        elif windowed and block.layout is None and formed.shape[0] == formed.shape[1] > 1:
            cause = f"the input `{tensor.name}` is square ({show_shape(shape)}), so a transposition would go unnoticed"
            remedy = "Add `layout: channelsLast` if the model wants time first, else `layout: channelsFirst`."
            self._report.warn(place, cause, remedy)
        elif windowed and not spelled_out and _lands_on_batch(shape, fitted, tensor):
            cause = f"the input `{tensor.name}` is fed as {show_shape(fitted)}, but its first axis looks like a batch"
            remedy = f"Check `layout`. If that shape is meant, add `reshape: {show_shape(fitted)}`."
            self._report.warn(place, cause, remedy)
        return Operand(formed.data_type, fitted)


def _size_place(block: schema.Input) -> Place:
    return block.place("size" if "size" in block.given() else "shape" if block.shape else "dataPoints")


def _held(points: tuple[DatapointPlan, ...], shape: Shape) -> Operand:
    """How a buffer holds datapoints for formulas."""
    return Operand(DataType.STRING if any(p.data_type is DataType.STRING for p in points) else DataType.DOUBLE, shape)


def _lands_on_batch(shape: Shape, fitted: Shape, tensor: TensorInfo) -> bool:
    """[100, 3] fits [?, 3, ?] as 100 windows of one row each, where one window of 100 rows was meant."""
    declared = tensor.shape or ()
    if len(declared) <= len(shape) or isinstance(declared[0], int) or any(map(is_batch, declared)):
        return False
    return fitted[0] > 1 and fitted[-1] == 1 and not isinstance(declared[-1], int)


def _formed_shape(block: schema.Input, tensor: TensorInfo) -> Shape:
    if block.type is InputKind.SCALAR:
        return (len(block.data_points),)
    if block.size is not None:
        return block.size, len(block.data_points)
    if block.shape is not None:
        return tuple(block.shape)
    shape = smallest(tensor.shape or ())
    if isinstance(block.value, list) and tensor.shape is None:
        return (len(block.value),)
    if isinstance(block.value, list) and tensor.shape and tensor.is_dynamic and math.prod(shape):
        last = max(position for position, axis in enumerate(tensor.shape) if not isinstance(axis, int))
        return *shape[:last], max(len(block.value) // math.prod(shape), 1), *shape[last + 1 :]
    return undo_channels_first(shape) if block.layout is schema.Layout.CHANNELS_FIRST else shape


def _plan_datapoint(point: schema.Datapoint, uses: list[tuple[schema.Input, Operand]]) -> DatapointPlan:
    # What formulas take is first held as a DOUBLE, or as the text that it is.
    for_formulas = [block.is_computed or block is _OWN_POINTS for block, _ in uses]
    usual = uses[0][1].data_type
    data_type = point.data_type or (DataType.FLOAT if for_formulas[0] and usual is not DataType.DOUBLE else usual)
    buffered = data_type if data_type is DataType.STRING else DataType.DOUBLE
    targets = [buffered if computed else use[1].data_type for computed, use in zip(for_formulas, uses, strict=True)]
    for target in targets:
        require_cast(point, data_type, target)
    lengths = [_length(block, operand) for block, operand in uses]
    shapes = [operand.shape for block, operand in uses if block.type is InputKind.TENSOR and operand.shape]
    length = None if None in lengths else max(filter(None, lengths))
    if (length is None and any(lengths)) or any(math.prod(shape) != length for shape in shapes):
        cause = f"the inputs that name `{point.name}` need values of different shapes"
        raise MismatchError(point.place(), cause, "A datapoint is one variable: give each of them its own.")
    key, given = ("initial", point.initial) if point.constant is None else ("constant", point.constant)
    initial = None
    if given is not None:
        held = data_type.tag_type
        values = _literal(given, Operand(held, (length or 1,)), point.place(key), f"`{key}` of `{point.name}`")
        initial = values if length else values.item()
    plan = DatapointPlan(
        **signal_settings(point, data_type),
        length=length,
        shape=shapes[0] if shapes else None,
        max_age=point.max_age,
        max_flat=point.max_flat,
        initial=initial,
        constant=point.constant is not None,
        source=point.source,
    )
    for target in targets if given is not None else ():
        try:
            plan.conversion(target).array(values)
        except CastError as error:
            remedy = "Give a value that the model's tensor can hold."
            raise MismatchError(point.place(key), f"`{key}` of `{point.name}` {error}", remedy) from None
    return plan


def _length(block: schema.Input, formed: Operand) -> int | None:
    """The elements that an input takes from each of its datapoints; None for a scalar."""
    if block.type is InputKind.TENSOR:
        return formed.size if formed.shape else None
    return block.size if block.type is InputKind.ARRAY else None


def _literal(given: str | list[str], operand: Operand, place: Place, subject: str) -> Array:
    kind = operand.data_type
    if isinstance(given, list) and len(given) != operand.size:
        raise MismatchError(
            place, f"{subject} has {len(given)} elements", f"Give {operand.size}, or one value for all."
        )
    try:
        if isinstance(given, list):
            return np.array([parse(text, kind) for text in given], kind.dtype).reshape(operand.shape)
        return np.full(operand.shape, parse(given, kind), kind.dtype)
    except CastError as error:
        raise MismatchError(place, f"{subject} {error}", f"Give a finite {kind.name} value.") from None
