"""Finds datapoints whose FLOAT has too few digits left once a large mean has been taken from it."""

from collections.abc import Mapping

import numpy as np

from opcua_onnx.config import schema
from opcua_onnx.config.faults import Report
from opcua_onnx.core.plan import DatapointPlan, InputPlan
from opcua_onnx.core.tensors.operand import DataType

_MOST_MAGNIFIED = 1000  # which costs three of a FLOAT's seven digits


def warn_of_lost_digits(inputs: tuple[InputPlan, ...], given: Mapping[str, schema.Datapoint], report: Report) -> None:
    """Training scaled in float64, and rounded afterwards. A FLOAT variable is rounded before it is scaled."""
    causes: dict[str, str] = {}
    for block in inputs:
        for point in block.datapoints:
            if point.data_type.tag_type is not DataType.FLOAT or given[point.name].data_type:
                continue
            if _magnified_by_offset(point) >= _MOST_MAGNIFIED:
                causes[point.name] = "offset"
            elif _magnified_by_scaler(block, point) >= _MOST_MAGNIFIED:
                causes[point.name] = "scaler"
    for name, key in causes.items():
        cause = f"`{name}` is a FLOAT, which loses digits under this `{key}`, so results can differ from training"
        remedy = "Give it `dataType: DOUBLE`. If its source has no more digits than a FLOAT, write `dataType: FLOAT`."
        report.warn(given[name].place(key), cause, remedy)


def _magnified_by_offset(point: DatapointPlan) -> float:
    """Without a `range`, the model is taken to get numbers of about 1, as it does after standard scaling."""
    if not point.range or not point.offset:
        return abs(point.offset)
    scaled = [end * point.scale for end in point.range]
    return max(map(abs, scaled)) / (max(abs(end + point.offset) for end in scaled) or 1)


def _magnified_by_scaler(block: InputPlan, point: DatapointPlan) -> float:
    """Of the columns that are this datapoint as it is. What a formula does to digits is not known."""
    features = block.features
    if not features or not features.scaler or not features.scaler.fixed:
        return 0
    origin, spread = features.scaler.fixed
    texts = [formula.text.strip() for _, formula in features.features] or features.columns
    ratios = np.abs(origin - point.offset) / spread
    by_column = ratios.reshape(-1, len(texts) if ratios.size % len(texts) == 0 else 1).max(axis=0)
    own = [text in (point.name, f'tag("{point.name}")') for text in texts]
    return float(np.broadcast_to(by_column, len(texts))[own].max(initial=0))
