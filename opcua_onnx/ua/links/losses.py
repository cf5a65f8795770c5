"""What a conversion between one of our variables and a PLC's tag can lose, for `check --connect` to warn of."""

import numpy as np

from opcua_onnx.core.quality import ErrorCode
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.ua.links.remote_tag import RemoteTag
from opcua_onnx.ua.type_model import DATA_TYPES

_LARGEST = {"Quality": ErrorCode.NONE.quality, "ErrorCode": max(ErrorCode)}  # they use little of their type


def lossy(tag: RemoteTag) -> tuple[str, str] | None:
    """The cause and the remedy, for a tag that has been found fit."""
    if tag.data_type is None:
        return None
    ours, theirs = tag.data_type, DATA_TYPES[tag.kind]
    source, target = (ours, theirs) if tag.written else (theirs, ours)
    if not (loss := _loss(source, target, _LARGEST.get(tag.member))):
        return None
    if tag.written and tag.member.endswith(("Count", "RunId", "Heartbeat")) and not tag.member.startswith("Outputs."):
        cause = f"{tag.path} counts to 4,294,967,295, and will outgrow the {theirs.name} at {tag.address}"
        return cause, "Make it a UDINT in the PLC."
    way = "written to" if tag.written else "read from"
    cause = f"{tag.path}, of type {ours.name}, is {way} the {theirs.name} at {tag.address}: {loss}"
    return cause, "Give both the same type, unless that is intended."


def _loss(source: DataType, target: DataType, largest: int | None) -> str:
    """By the casting rule. Empty if every value arrives unchanged."""
    if source is target or source is DataType.BOOL:
        return ""
    if target is DataType.BOOL:
        return "every value but 0 becomes true"
    if source.is_float and target.is_integer:
        return "the fraction is cut off, so that 0.9 becomes 0, and a value that does not fit is refused"
    if source.is_float:
        narrower = np.finfo(target.dtype).bits < np.finfo(source.dtype).bits
        return f"it is rounded to about {np.finfo(target.dtype).precision + 1} digits" if narrower else ""
    low, high = (0, largest) if largest else (np.iinfo(source.dtype).min, np.iinfo(source.dtype).max)
    if target.is_float:
        exact = 2 ** (np.finfo(target.dtype).nmant + 1)
        return f"whole numbers beyond {exact:,} are rounded" if high > exact else ""
    held = np.iinfo(target.dtype)
    if held.min <= low and high <= held.max:
        return ""
    return f"a value outside {max(low, held.min):,} to {min(high, held.max):,} is refused"
