"""Whether an output can feed the datapoint that names it as its `source`."""

from opcua_onnx.config.faults import FaultKind
from opcua_onnx.config.loader import Config
from opcua_onnx.config.rules import datapoints
from opcua_onnx.config.wiring import split_source
from opcua_onnx.core.plan import DatapointPlan, Plan
from opcua_onnx.core.tensors.casts import can_cast
from opcua_onnx.core.tensors.operand import DataType


def mismatch(point: DatapointPlan, data_type: DataType, is_array: bool) -> str:
    """Why values of this kind can never feed the datapoint; empty if they can."""
    if can_cast(data_type, point.data_type) and is_array == (point.length is not None):
        return ""
    wanted = point.data_type.name + " array" * (point.length is not None)
    return f"is a {data_type.name}{' array' * is_array}, which does not convert to a {wanted}"


def check_sources(config: Config, plans: dict[str, Plan]) -> None:
    for name, plan in plans.items():
        for point in plan.datapoints.values():
            other, output_name = split_source(point.source or "")
            for output in plans[other].outputs if other in plans else ():
                if output.name == output_name and (why := mismatch(point, output.data_type, output.is_array)):
                    place = datapoints(config.models[name])[point.name].place("source")
                    remedy = "Change the output's `index`, or this input's `type`."
                    config.report.fault(place, f"{point.source} {why}", remedy, FaultKind.MISMATCH)
