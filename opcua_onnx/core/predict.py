"""Predict: a run from a caller's arguments alone, which touches no buffer, output or event."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opcua_onnx.core.collect.datapoint import judge
from opcua_onnx.core.collect.feeding import Feeder, Feeds
from opcua_onnx.core.formulas.scope import Values
from opcua_onnx.core.outputs import Output
from opcua_onnx.core.plan import DatapointPlan, InputKind, InputPlan, Plan
from opcua_onnx.core.quality import OK, ErrorCode, RefusedError, Status, worse
from opcua_onnx.core.tensors.casts import CastError
from opcua_onnx.core.tensors.operand import DataType


@dataclass(frozen=True, slots=True)
class Parameter:
    """One input argument of Predict."""

    point: DatapointPlan
    length: int | None  # None for a scalar

    def takes(self, count: int) -> bool:
        return count == self.length if self.point.length is None else self.point.takes(count)


def parameters(plan: Plan) -> list[Parameter]:
    """One for each datapoint that a run needs and is not constant, at the longest length that any input takes."""
    needed = plan.reads.union(point.name for block in plan.inputs for point in block.datapoints)
    lengths = {name: point.length for name, point in plan.datapoints.items() if name in needed and not point.constant}
    for block in plan.inputs:
        if block.kind is InputKind.TIME_SERIES:
            for name in lengths.keys() & {point.name for point in block.datapoints}:
                lengths[name] = max(lengths[name] or 0, block.rows)
    points = plan.datapoints
    return [Parameter(points[name], length) for name, length in lengths.items()]


class Predictor:
    """Turns Predict's arguments into tensors, and the results into its outputs."""

    def __init__(self, plan: Plan) -> None:
        self.parameters = parameters(plan)
        self.outputs = [Output(output, 0) for output in plan.outputs]
        self._plan = plan
        self._constants = {block.name: block.value for block in plan.inputs if block.value is not None}
        self._feeder = Feeder(plan) if plan.has_formulas else None

    @functools.cached_property  # most models never get a call
    def _blocks(self) -> list[tuple[InputPlan, list[tuple[Any, ...]]]]:
        positions = {parameter.point.name: position for position, parameter in enumerate(self.parameters)}
        return [
            (block, [self._column(block, point, positions.get(point.name)) for point in block.datapoints])
            for block in self._plan.blocks
            if block.datapoints
        ]

    def feed(self, arguments: Sequence[Any], model_parameters: Values | None = None) -> tuple[Feeds, Status]:
        """The tensors for arguments of the parameters' types and lengths. RefusedError for a bad sample."""
        feeds, buffers, status = self._constants.copy(), [], OK
        for block, columns in self._blocks:
            converted = []
            for point, position, part, convert, judged in columns:
                value = point.initial if position is None else arguments[position]
                if part is not None:
                    value = value[part]
                try:
                    converted.append(convert(value))
                except CastError as error:
                    raise RefusedError(ErrorCode.BAD_INPUT, f"{point.name} {error}") from None
                if judged:
                    status = worse(status, judge(point, value))
            if block.kind is InputKind.SCALAR:
                values = np.array(converted, block.formed.data_type.dtype).ravel()
            else:
                values = np.empty((block.rows, len(columns)), block.formed.data_type.dtype)
                for column, value in enumerate(converted):
                    values[:, column] = value
            if self._feeder:
                buffers.append(values)
            else:
                feeds[block.name] = block.arrange(values)
        if status.code is ErrorCode.BAD_INPUT:
            raise RefusedError(*status)
        return self._feeder.prepare(buffers, feeds, model_parameters or {}) if self._feeder else feeds, status

    def _column(self, block: InputPlan, point: DatapointPlan, position: int | None) -> tuple[Any, ...]:
        """Where a datapoint's value comes from, the part of it that this input takes, and how it converts."""
        if position is None and not point.constant:  # one of the model's own that no formula of a run reads
            return point, None, None, lambda _: 0, False
        conversion = block.conversion(point)
        judged = point.range is not None or point.data_type is DataType.STRING
        if point.length is not None:
            return point, position, slice(block.rows), conversion.array, judged
        if position is None or self.parameters[position].length is None:
            return point, position, None, conversion.scalar(), judged
        if block.kind is InputKind.TIME_SERIES:
            return point, position, slice(-block.rows, None), conversion.array, judged
        return point, position, slice(-1, None), lambda newest: conversion.array(newest).item(), judged
