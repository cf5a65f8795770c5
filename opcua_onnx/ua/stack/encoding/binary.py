"""The binary encoding (Part 6, 5.2) of what is common: NodeIds, numbers, numeric arrays. The rest goes to asyncua.

A NodeId is kept in its shortest encoded form, so that a request finds its node with one slice and one lookup.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.encoding.bounded import BoundedBuffer, Budget
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits

NodeId = bytes
# A built-in type, a scalar or flat array, and the array's dimensions. None for them means a scalar.
Variant = tuple[int, Any, tuple[int, ...] | None]

NULL, BOOLEAN, SBYTE, BYTE, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT, DOUBLE, STRING, DATE_TIME = range(14)
BYTE_STRING, NODE_ID, QUALIFIED_NAME, LOCALIZED_TEXT, EXTENSION_OBJECT, VARIANT = 15, 17, 20, 21, 22, 24
STATUS_CODE = 19
SOURCE, SERVER, BOTH, NEITHER = range(4)  # TimestampsToReturn

NULL_ID = b"\0\0"
NULL_LENGTH = b"\xff\xff\xff\xff"
EMPTY = b"\0\0\0\0"
NO_EXTENSION_OBJECT = b"\0\0\0"
TICKS_AT_1970 = 116444736000000000

CODES = dict(enumerate("?bBhHiIqQfd", BOOLEAN))
DTYPES = {kind: np.dtype("<" + code) for kind, code in CODES.items()}
_SCALARS = {kind: struct.Struct("<" + code) for kind, code in CODES.items()}
_TAGGED = {kind: struct.Struct("<B" + code).pack for kind, code in CODES.items()}
_INT32, _UINT32, _INT64 = _SCALARS[INT32], _SCALARS[UINT32], _SCALARS[INT64]
_STATUS_AND_TIMES, _TIMES, _STATUS_AND_TIME = (struct.Struct(form).pack for form in ("<Iqq", "<qq", "<Iq"))
_LAST_TICK = 2650467743999999999  # the end of the year 9999
uint32 = _UINT32.pack
ENCODING_ERRORS = (struct.error, OverflowError, ValueError, TypeError, AttributeError, KeyError, ua.UaError)
WHOLE_VALUE = uint32(13) + NULL_LENGTH  # the Value attribute, and no index range
# By the first ten bytes, for each choice of status, SourceTimestamp and ServerTimestamp. An absent field is `0s`.
_PLAIN_WRITES = {
    WHOLE_VALUE + bytes([mask, kind]): (
        kind,
        struct.Struct(f"<10x{code}{'I' if mask & 2 else '0s'}{'q' if mask & 4 else '0s'}{8 if mask & 8 else 0}x"),
    )
    for mask in range(1, 16, 2)
    for kind, code in CODES.items()
}

_STRING_ID = struct.Struct("<BHI")

_T = TypeVar("_T")


def node_id(identifier: Any, namespace: int = 0) -> NodeId:
    if isinstance(identifier, str):  # 200 times for each model
        text = identifier.encode(errors="surrogateescape")
        return _STRING_ID.pack(3, namespace, len(text)) + text
    if not namespace and isinstance(identifier, int) and identifier <= 0xFFFF:  # 70,000 times in each start
        return bytes((0, identifier)) if identifier <= 0xFF else b"\1\0" + identifier.to_bytes(2, "little")
    return bytes(ua_binary.nodeid_to_binary(ua.NodeId(identifier, namespace)))


def from_asyncua(identifier: Any) -> NodeId:
    return NULL_ID if identifier.Identifier is None else node_id(identifier.Identifier, identifier.NamespaceIndex)


def to_asyncua(identifier: NodeId) -> Any:
    return ua_binary.nodeid_from_binary(Buffer(identifier))


def ticks(nanoseconds: int) -> int:
    return nanoseconds // 100 + TICKS_AT_1970


def nanoseconds(ticks: int) -> int | None:
    return ((ticks if ticks < _LAST_TICK else _LAST_TICK) - TICKS_AT_1970) * 100 if ticks > 0 else None


def encode_bytes(data: bytes | None) -> bytes:
    return NULL_LENGTH if data is None else uint32(len(data)) + data


def encode_string(text: str) -> bytes:
    return encode_bytes(text.encode(errors="surrogateescape"))


def encode_array(encoded: Sequence[bytes]) -> bytes:
    return uint32(len(encoded)) + b"".join(encoded)


def encode_numbers(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers) + 1}I", len(numbers), *numbers)


def encode_structures(structures: Iterable[Any]) -> bytes:
    return encode_array([ua_binary.struct_to_binary(structure) for structure in structures])


def encode_variant(kind: int, value: Any) -> bytes:
    """Encode a tag's value. An array of any shape goes flat; a DateTime is nanoseconds since 1970."""
    if value is None:
        return b"\0"
    if isinstance(value, np.ndarray):
        if kind != STRING:
            elements = value.astype(DTYPES[kind], casting="safe", copy=False)  # nothing wraps or turns infinite
            return b"%c%b%b" % (kind | 0x80, uint32(value.size), elements.tobytes())
        return b"\x8c" + encode_array([encode_string(text) for text in value.flat])
    if kind in _TAGGED:
        return _TAGGED[kind](kind, value)
    if kind == STRING:
        return b"\x0c" + encode_string(value)
    if kind == DATE_TIME:
        return b"\x0d" + _INT64.pack(ticks(value) if value else 0)
    if kind == NODE_ID:
        return b"\x11" + bytes(value)
    if kind == BYTE_STRING:
        return b"\x0f" + encode_bytes(value)
    if kind == STATUS_CODE:
        return b"\x13" + uint32(value)
    if kind == LOCALIZED_TEXT:
        return b"\x15\x02" + encode_string(value)
    if kind == VARIANT and isinstance(value, list):
        return b"\x98" + encode_array([encode_variant(*element) for element in value])
    return bytes(ua_binary.variant_to_binary(value))


def encode_data_value(kind: int, value: Any, status: int, source_time: int, server_time: int, stamps: int) -> bytes:
    """A value that cannot be encoded gives a Bad status, and does not affect the others."""
    try:
        variant = encode_variant(kind, value)
    except ENCODING_ERRORS:
        variant, status = b"\0", StatusCodes.BadEncodingError
    if stamps == BOTH:
        source, server = source_time // 100 + TICKS_AT_1970, server_time // 100 + TICKS_AT_1970
        if status:
            return b"\x0f" + variant + _STATUS_AND_TIMES(status, source, server)
        return b"\x0d" + variant + _TIMES(source, server)
    if stamps == SOURCE:
        return b"\x07" + variant + _STATUS_AND_TIME(status, ticks(source_time))
    if stamps == SERVER:
        return b"\x0b" + variant + _STATUS_AND_TIME(status, ticks(server_time))
    return b"\x03" + variant + uint32(status)


def encode_refusal(status: int) -> bytes:
    """A DataValue that has a status and nothing else."""
    return b"\x02" + uint32(status)


class Reader:
    """Reads a request. On one that is cut short it raises ServiceError, struct.error or IndexError."""

    __slots__ = ("_budget", "data", "limits", "position")

    def __init__(self, data: bytes, limits: Limits) -> None:
        self.data, self.position, self.limits = data, 0, limits
        self._budget: Budget | None = None

    def unpack(self, form: struct.Struct) -> tuple[Any, ...]:
        values = form.unpack_from(self.data, self.position)
        self.position += form.size
        return values

    def uint32(self) -> int:
        return self.unpack(_UINT32)[0]  # type: ignore[no-any-return]

    def boolean(self) -> bool:
        self.position += 1
        return self.data[self.position - 1] != 0

    def count(self) -> int:
        """The length of an array; a null one is empty."""
        length: int = _INT32.unpack_from(self.data, self.position)[0]
        self.position += 4
        if length > len(self.data) - self.position:
            raise ServiceError(StatusCodes.BadDecodingError, "a length points outside the message")
        return length if length > 0 else 0

    def operation_count(self, limit: int) -> int:
        count = self.count()
        if not count:
            raise ServiceError(StatusCodes.BadNothingToDo)
        if count > limit:
            raise ServiceError(
                StatusCodes.BadTooManyOperations, f"{count} operations in one request; the limit is {limit}"
            )
        return count

    def operations(self, read: Callable[[], _T], limit: int) -> list[_T]:
        return [read() for _ in range(self.operation_count(limit))]

    def bytes(self) -> bytes:
        length = self.count()
        self.position += length
        return self.data[self.position - length : self.position]

    def string(self) -> str:
        return self.bytes().decode(errors="surrogateescape")

    def node_id(self) -> NodeId:
        data, start = self.data, self.position
        form = data[start]
        if form in (3, 5) and 0 <= (length := _INT32.unpack_from(data, start + 3)[0]) <= len(data) - start - 7:
            self.position = end = start + 7 + length
        elif form == 1 and (data[start + 3] or data[start + 1]):
            self.position = end = start + 4
        elif form == 0 and start + 1 < len(data):
            self.position = end = start + 2
        elif form in (3, 5) and length == -1:  # legal (Part 3, 8.2.4), though asyncua refuses it
            self.position = start + 7
            return NULL_ID
        else:
            return from_asyncua(self.by_asyncua(ua_binary.nodeid_from_binary))
        return data[start:end]

    def variant(self) -> Variant:
        data, start = self.data, self.position
        tag = data[start]
        if scalar := _SCALARS.get(tag):
            self.position = start + 1 + scalar.size
            return tag, scalar.unpack_from(data, start + 1)[0], None
        kind = tag & 0x3F
        if not (tag & 0x80 and kind in DTYPES):
            return self._unusual_variant()
        self.position += 1
        count, dtype = self.count(), DTYPES[kind]
        if count * dtype.itemsize > len(data) - self.position:
            raise ServiceError(StatusCodes.BadDecodingError, "an array is longer than the message")
        # A copy is aligned, and does not keep the whole message alive.
        values = np.frombuffer(data, np.uint8 if kind == BOOLEAN else dtype, count, self.position).astype(dtype)
        self.position += count * dtype.itemsize
        rank = self.count() if tag & 0x40 else 0
        if rank > self.limits.nesting:
            raise ServiceError(StatusCodes.BadEncodingLimitsExceeded, "a matrix has too many dimensions")
        return kind, values, tuple(self.unpack(_INT32)[0] for _ in range(rank)) if rank else (count,)

    def data_value(self) -> tuple[Variant, int, int | None]:
        """The value, its status, and its SourceTimestamp in nanoseconds since 1970 if it has one."""
        mask = self.data[self.position]
        self.position += 1
        variant = self.variant() if mask & 1 else (NULL, None, None)
        status = self.uint32() if mask & 2 else 0
        source = self.unpack(_INT64)[0] if mask & 4 else 0
        if mask & 0x38:  # the ServerTimestamp is ours to set, and picoseconds are not kept
            self.position += (8 if mask & 8 else 0) + (2 if mask & 0x10 else 0) + (2 if mask & 0x20 else 0)
            if self.position > len(self.data):
                raise ServiceError(StatusCodes.BadDecodingError, "a value is cut short")
        return variant, status, nanoseconds(source)

    def plain_write(self) -> tuple[Variant, int, int | None] | None:
        """In one step, the rest of the usual WriteValue: a whole Value, one number. Gives what `data_value` would."""
        start = self.position
        if (plain := _PLAIN_WRITES.get(self.data[start : start + 10])) is None:
            return None
        kind, form = plain
        value, status, source = form.unpack_from(self.data, start)
        self.position = start + form.size
        return (kind, value, None), status or 0, nanoseconds(source) if source else None

    def structure(self, kind: Any) -> Any:
        return self.by_asyncua(lambda buffer: ua_binary.struct_from_binary(kind, buffer))

    def by_asyncua(self, decode: Callable[[Any], Any]) -> Any:
        self._budget = self._budget or Budget(self.limits)
        buffer = BoundedBuffer(self.data, self.position, len(self.data), self._budget)
        try:
            value = decode(buffer)
        except ServiceError:
            raise
        except Exception as error:  # it raises whatever its constructors do
            raise ServiceError(StatusCodes.BadDecodingError, type(error).__name__) from None
        self.position = buffer.position
        return value

    def _unusual_variant(self) -> Variant:
        variant = self.by_asyncua(ua_binary.variant_from_binary)
        kind, value = variant.VariantType.value, variant.Value
        if not variant.is_array:
            return kind, (value or "") if kind == STRING else value, None
        elements = ua.flatten(value) or []
        dimensions = tuple(variant.Dimensions or [len(elements)])
        return kind, np.array([text or "" for text in elements], object) if kind == STRING else elements, dimensions


def conform(variant: Variant, kind: int, is_array: bool, matrix: tuple[int, ...] | None, limits: Limits) -> Any:
    """The value, if it has this type and rank (Part 4, 5.11.4). An array may also come as this one matrix."""
    given, value, dimensions = variant
    if given == BYTE_STRING and kind == BYTE and is_array and dimensions is None:
        return np.frombuffer(value or b"", np.uint8)
    if given != kind or is_array != (dimensions is not None):
        raise ServiceError(StatusCodes.BadTypeMismatch)
    if dimensions and (math.prod(dimensions) != len(value) or (len(dimensions) > 1 and dimensions != matrix)):
        raise ServiceError(StatusCodes.BadTypeMismatch)
    if kind == STRING and max(map(len, value if is_array else [value]), default=0) > limits.string_length:
        raise ServiceError(StatusCodes.BadOutOfRange, f"a text is longer than {limits.string_length} characters")
    return value


def describe(kind: int, dimensions: Iterable[object] | None) -> str:
    name = ua.VariantType(kind).name if kind <= 25 else f"type {kind}"
    return name if dimensions is None else f"{name}[{', '.join(map(str, dimensions))}]"


def without_source(stamps: int) -> int:
    """Only the Value attribute has a SourceTimestamp."""
    return SERVER if stamps in (SERVER, BOTH) else NEITHER
