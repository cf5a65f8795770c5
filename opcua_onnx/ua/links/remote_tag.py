"""A variable on a PLC, or a part of one, that a variable of ours is linked to, and how values convert for it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.config.schema import NodePart
from opcua_onnx.core.quality import BAD
from opcua_onnx.core.tensors.casts import CastError, Conversion, can_cast, cast
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.ua.client.operations import Item, Reading, Readings
from opcua_onnx.ua.client.structures import Structure, StructureError
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import Variant
from opcua_onnx.ua.type_model import DATA_TYPES

_NOT_LOOKED_FOR = "has not been looked for yet"


@dataclass(slots=True, eq=False)
class RemoteTag:
    """One variable, element or member in a PLC that is linked to a variable of ours."""

    path: str  # of our variable
    address: NodePart
    data_type: DataType | None  # of our variable; None for a time, or for the heartbeat, which may be anything
    is_array: bool = False
    written: bool = False
    item: Item | None = None  # what is read or written; None until it has been found fit
    items: tuple[Item, ...] = ()  # what must be read to have its value: the whole variable, and a structure's layout
    structure: Structure | None = None  # that it is a member of
    namespace: str = ""  # the URI that it was first found in. An index must keep that meaning
    kind: int = 0  # its built-in type on the PLC
    dimensions: tuple[int, ...] | None = None
    unproven: Variant | None = None  # the array as it was found, until a Write has been seen to change this element
    ignores_range: bool = False  # as a Write has shown, and so none follows on this connection
    fault: str = _NOT_LOOKED_FOR  # continues a sentence that begins with the address; never empty without an item
    fault_status: int = StatusCodes.BadNodeIdUnknown
    member: str = field(init=False)  # our variable's path below its model
    is_part: bool = field(init=False)

    def __post_init__(self) -> None:
        self.member = self.path.partition(".")[2]
        self.is_part = self.address.index is not None or self.address.member is not None

    def complaint(self, plc: str) -> str:
        return f"{self.path} is linked to {self.address} on {plc}, which {self.fault}" if self.fault else ""

    def lose(self, fault: str, status: int) -> None:
        """It is looked for again before long."""
        self.item, self.items, self.fault, self.fault_status = None, (), fault, status

    def forget(self) -> None:
        self.lose(_NOT_LOOKED_FOR, StatusCodes.BadNodeIdUnknown)
        self.ignores_range = False

    def mismatch(self, kind: int, is_array: bool) -> str:
        if self.data_type is None:
            fits = not self.written or (kind == binary.DATE_TIME and not is_array)
        else:
            fits = kind in DATA_TYPES and can_cast(DATA_TYPES[kind], self.data_type) and is_array == self.is_array
        if fits and self.member == "Quality" and DATA_TYPES[kind] in (DataType.BOOL, DataType.INT8):
            return f"is a {binary.describe(kind, None)}, and cannot hold 0, 64 and 192"
        if fits:
            return ""
        ours = (self.data_type.name if self.data_type else "DateTime") + " array" * self.is_array
        return f"is a {binary.describe(kind, None)}{' array' * is_array}, and does not convert to or from a {ours}"

    def reading(self, readings: Readings) -> Reading | None:
        """Its own part of what was read. None, with `fault` set, if there is nothing usable."""
        if self.item is None or (reading := readings.get(self.item)) is None:
            self.fault = self.fault or "was missing"  # it has been found since the Read began
            return None
        self.fault = ""
        if (status := reading[1]) >= BAD:
            self.fault, self.fault_status = f"answers {status_name(status)}", status
            return None
        if not self.is_part or reading[0][0] == binary.NULL:
            return reading
        try:
            return self._part(reading[0], readings), status, reading[2]
        except StructureError as error:
            self.fault, self.fault_status = str(error), StatusCodes.BadTypeMismatch
            if self.structure:
                self.lose(self.fault, self.fault_status)  # so that the layout is learnt anew
            return None

    def values(self, variant: Variant) -> Array | None:
        """What was read, in the PLC's own type. None, with `fault` set, if it can never convert."""
        kind, value, dimensions = as_array(variant)
        if kind == binary.NULL:
            self.fault, self.fault_status = "has no value", StatusCodes.BadNoData
        elif why := self.mismatch(kind, dimensions is not None):
            self.fault, self.fault_status = why, StatusCodes.BadTypeMismatch
        else:
            return np.array([value] if dimensions is None else value, DATA_TYPES[kind].dtype)
        return None

    def variant(self, value: Any) -> Variant:
        """Our value in the PLC's exact type. CastError if it does not fit."""
        if self.data_type is None:
            return binary.DATE_TIME, ua.win_epoch_to_datetime(binary.ticks(value)), None
        if not self.is_array:
            value = _converter(self.data_type, self.kind)(value)
            if self.is_part:  # an IndexRange takes an array, even of one (Part 4, 5.11.4.2)
                return self.kind, np.array([value], DATA_TYPES[self.kind].dtype), (1,)
            return self.kind, value, None
        values = cast(np.asarray(value, self.data_type.dtype), DATA_TYPES[self.kind])
        if not (self.dimensions and all(self.dimensions)):
            return self.kind, values, values.shape
        if values.size != math.prod(self.dimensions):
            raise CastError(f"has {values.size} elements, where the PLC has {math.prod(self.dimensions)}")
        return self.kind, values, self.dimensions

    def _part(self, whole: Variant, readings: Readings) -> Variant:
        if self.structure is None:
            assert self.address.index is not None
            return element(whole, self.address.index)
        if not self.structure.is_current(readings):
            raise StructureError("is in a structure whose definition has changed")
        assert self.address.member
        return self.structure.decode(whole).get(self.address.member, (binary.NULL, None, None))


def as_array(variant: Variant) -> Variant:
    """A ByteString is how some servers send an array of Byte."""
    kind, value, dimensions = variant
    if kind == binary.BYTE_STRING and dimensions is None:
        return binary.BYTE, np.frombuffer(value or b"", np.uint8), (len(value or b""),)
    return variant


def element(array: Variant, index: int) -> Variant:
    kind, values, dimensions = as_array(array)
    if dimensions is None or len(dimensions) != 1:
        raise StructureError("does not exist, since the variable is not an array of one dimension")
    if index >= len(values):
        raise StructureError(f"does not exist, since the array has {len(values)} elements, counted from 0")
    return kind, values.item(index) if isinstance(values, np.ndarray) else values[index], None


@functools.cache
def _converter(ours: DataType, kind: int) -> Callable[[Any], Any]:
    return Conversion(ours.tag_type, DATA_TYPES[kind]).scalar()
