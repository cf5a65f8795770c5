"""asyncua's decoder, bounded: left alone, a few bytes can make it loop, recurse or allocate without end."""

import math
from collections.abc import Callable
from typing import Any

from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits

_FIELDS_IN_A_CONTAINER = 8  # a Variant or an ExtensionObject takes as long to build, and all clients wait meanwhile
_NULL_ARRAYS = (0x80, 0xC0)  # elements that take no bytes, so that any count fits into a message


class Budget:
    """How many more fields, and levels of nesting, one request may have."""

    def __init__(self, limits: Limits) -> None:
        self.fields, self.depth = limits.decoded_fields, limits.nesting


class BoundedBuffer:
    """Takes the place of asyncua's Buffer, and counts each read against a Budget."""

    def __init__(self, data: bytes, position: int, end: int, budget: Budget) -> None:
        self.data, self.position, self.end, self.budget = data, position, end, budget

    def __len__(self) -> int:
        return self.end - self.position

    def skip(self, size: int) -> None:
        self.budget.fields -= 1
        if self.budget.fields < 0:
            raise ServiceError(StatusCodes.BadEncodingLimitsExceeded, "the request has too many fields")
        if not 0 <= size <= self.end - self.position:
            raise ServiceError(StatusCodes.BadDecodingError, "a length points outside the message")
        self.position += size

    def read(self, size: int) -> bytes:
        self.skip(size)
        return self.data[self.position - size : self.position]

    def copy(self, size: int) -> "BoundedBuffer":
        return BoundedBuffer(self.data, self.position, min(self.position + size, self.end), self.budget)


def _nested(decode: Callable[[Any], Any], is_variant: bool) -> Callable[[Any], Any]:
    def bounded(buffer: Any) -> Any:
        if not isinstance(buffer, BoundedBuffer):
            return decode(buffer)
        if is_variant and buffer and buffer.data[buffer.position] in _NULL_ARRAYS:
            raise ServiceError(StatusCodes.BadDecodingError, "an array has no type")
        if buffer.budget.depth <= 0:
            raise ServiceError(StatusCodes.BadEncodingLimitsExceeded, "the request is nested too deeply")
        buffer.budget.depth -= 1
        buffer.budget.fields -= _FIELDS_IN_A_CONTAINER
        value = decode(buffer)
        buffer.budget.depth += 1
        return value

    return bounded


def _reshape(flat: list[Any], dimensions: list[int] | None, reshape: Any = ua_binary._reshape) -> Any:
    """asyncua pads a matrix up to whatever its dimensions claim."""
    if not dimensions or not flat:
        return flat
    if len(dimensions) > 32 or min(dimensions) < 1 or math.prod(dimensions) != len(flat):
        raise ServiceError(StatusCodes.BadDecodingError, "a matrix has other dimensions than elements")
    return reshape(flat, dimensions)


# All recursion in the encoding passes through these two. The decoders that were built from them are cached.
ua_binary.variant_from_binary = _nested(ua_binary.variant_from_binary, is_variant=True)
ua_binary.extensionobject_from_binary = _nested(ua_binary.extensionobject_from_binary, is_variant=False)
ua_binary._reshape = _reshape
for _function in vars(ua_binary).values():
    if hasattr(_function, "cache_clear"):
        _function.cache_clear()
