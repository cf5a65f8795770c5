"""NumericRange (Part 4, 7.27)."""

import re
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.errors import ServiceError

_DIMENSION = re.compile(r"([0-9]{1,10})(?::([0-9]{1,10}))?")


def parse_range(text: str) -> slice:
    parts = []
    for dimension in text.split(",", 32):
        match = _DIMENSION.fullmatch(dimension)
        if not match or (match[2] and int(match[2]) <= int(match[1])):
            raise ServiceError(StatusCodes.BadIndexRangeInvalid, "the index range is not `first` or `first:last`")
        parts.append(slice(int(match[1]), int(match[2] or match[1]) + 1))
    if len(parts) > 1:
        raise ServiceError(StatusCodes.BadIndexRangeNoData, "every array here has one dimension")
    return parts[0]


def select(value: Any, part: slice) -> Any:
    """The elements that exist within the range."""
    if isinstance(value, ua.Variant):
        return ua.Variant(select(value.Value, part), value.VariantType)
    if isinstance(value, np.ndarray):
        value = value.ravel()
    if not isinstance(value, np.ndarray | list | str | bytes) or part.start >= len(value):
        raise ServiceError(StatusCodes.BadIndexRangeNoData)
    return value[part]
