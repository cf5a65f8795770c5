"""Data types, and the descriptor of a tensor (WebNN's MLOperandDescriptor)."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Tensors = dict[str, Array]


class DataType(enum.Enum):
    """An element type. The value is numpy's name for it."""

    FLOAT = "float32"
    DOUBLE = "float64"
    FLOAT16 = "float16"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    BOOL = "bool"
    STRING = "object"

    __hash__ = object.__hash__  # Enum's own is written in Python, and types are the keys of many tables

    def __init__(self, numpy_name: str) -> None:
        self.dtype = np.dtype(numpy_name)
        self.is_float = self.dtype.kind == "f"
        self.is_integer = self.dtype.kind in "iu"

    @property
    def tag_type(self) -> "DataType":
        """The type in which a tag holds and sends such a value. OPC UA has no FLOAT16, so that one is a FLOAT."""
        return DataType.FLOAT if self is DataType.FLOAT16 else self

    @classmethod
    def named(cls, name: str) -> "DataType":
        """Take ONNX's, WebNN's or numpy's name in any letter case; raise ValueError for any other."""
        return cls.__members__.get(name.upper()) or cls(name.lower())


@dataclass(frozen=True, slots=True)
class Operand:
    """The data type and shape of a tensor. A scalar has the empty shape."""

    data_type: DataType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.data_type.dtype.itemsize

    def filled(self, number: int) -> Array:
        """A tensor of zeros or ones; of empty texts or "1" for STRING."""
        value = str(number or "") if self.data_type is DataType.STRING else number
        return np.full(self.shape, value, self.data_type.dtype)

    def __str__(self) -> str:
        return f"{self.data_type.name} {show_shape(self.shape)}"


def show_shape(shape: Iterable[int | str | None]) -> str:
    return "[" + ", ".join("?" if axis is None else str(axis) for axis in shape) + "]"
