"""The protocol's messages, to and from bytes. A message that is not as it should be raises MalformedError."""

import hashlib
import json
import math
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from opcua_onnx.backends.backend import TensorInfo
from opcua_onnx.core.tensors.fitting import fit
from opcua_onnx.core.tensors.operand import Array, DataType, Tensors, show_shape

BINARY_EXTENSION = "binary_tensor_data"
HEADER_LENGTH = "Inference-Header-Content-Length"  # of the JSON that comes ahead of binary tensors

_RENAMED = {DataType.FLOAT16: "FP16", DataType.FLOAT: "FP32", DataType.DOUBLE: "FP64", DataType.STRING: "BYTES"}
_TYPES = {_RENAMED.get(kind, kind.name): kind for kind in DataType}
_NAMES = {kind.dtype: name for name, kind in _TYPES.items()}
# Checked, since numpy would take true for 1, 2.7 for 2 and "3" for 3. MLServer writes NaN and infinity as null.
_JSON_TYPES: dict[str, set[type]] = {"f": {float, int, type(None)}, "b": {bool}, "O": {str}}

_M = TypeVar("_M", bound=BaseModel)

Size = Annotated[int, Field(ge=0, le=0xFFFF_FFFF)]
Sizes = Annotated[list[Size], Field(max_length=16)]


class MalformedError(Exception):
    """A message that does not follow the protocol."""


class Message(BaseModel):
    """The base of the protocol's JSON messages."""

    model_config = ConfigDict(strict=True, frozen=True)


class ServerMetadata(Message):
    """The inference server's name, version and extensions."""

    name: str = ""
    version: str = ""
    extensions: list[str] | None = None


class Readiness(Message):
    """The answer to whether a model is ready."""

    ready: bool = True


class TensorMetadata(Message):
    """One input or output, as the server declares it."""

    name: str
    datatype: str
    shape: Annotated[list[Annotated[int, Field(ge=-1, le=0xFFFF_FFFF)]], Field(max_length=16)]

    @classmethod
    def of(cls, name: str, kind: DataType, shape: tuple[int, ...]) -> "TensorMetadata":
        return cls(name=name, datatype=_NAMES[kind.dtype], shape=list(shape))

    def info(self) -> TensorInfo:
        shape = tuple(None if axis < 0 else axis for axis in self.shape)
        return TensorInfo(self.name, _TYPES.get(self.datatype), shape, self.datatype)


class ModelMetadata(Message):
    """A model's name, versions and tensors, as the server declares them."""

    name: str
    versions: list[str] | None = None
    platform: str | None = None
    inputs: list[TensorMetadata] | None = None
    outputs: list[TensorMetadata] | None = None

    @property
    def tensors(self) -> tuple[dict[str, TensorInfo], dict[str, TensorInfo]]:
        """The inputs and the outputs, by name: two replicas need not list them in one order."""
        inputs, outputs = (sorted(side or (), key=lambda each: each.name) for side in (self.inputs, self.outputs))
        return {each.name: each.info() for each in inputs}, {each.name: each.info() for each in outputs}

    @property
    def digest(self) -> str:
        tensors = [[(name, str(tensor)) for name, tensor in side.items()] for side in self.tensors]
        facts = [self.name, sorted(self.versions or ()), self.platform or "", tensors]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


class _Parameters(Message):
    binary_data_size: Size | None = None


class _Output(Message):
    name: str
    datatype: str
    shape: Sizes
    parameters: _Parameters | None = None
    data: Any = None


class _Response(Message):
    id: str | None = None
    outputs: list[_Output]


def parse(kind: type[_M], body: bytes) -> _M:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise MalformedError(f"{place}: {first['msg']}" if place else first["msg"]) from None


def encode_request(request_id: str, feeds: Tensors, fetched: list[str], binary: bool) -> tuple[bytes, dict[str, str]]:
    """The body and its headers."""
    inputs, blobs = [], []
    for name, tensor in feeds.items():
        entry: dict[str, Any] = {"name": name, "shape": tensor.shape, "datatype": _NAMES[tensor.dtype]}
        if binary:
            blobs.append(_pack(tensor))
            entry["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            entry["data"] = tensor.ravel().tolist()  # Python's own integers, which JSON carries exactly
        inputs.append(entry)
    outputs = [{"name": name, **({"parameters": {"binary_data": True}} if binary else {})} for name in fetched]
    head = json.dumps({"id": request_id, "inputs": inputs, "outputs": outputs}, separators=(",", ":")).encode()
    if not binary:
        return head, {"Content-Type": "application/json"}
    return b"".join([head, *blobs]), {"Content-Type": "application/octet-stream", HEADER_LENGTH: str(len(head))}


def decode_response(request_id: str, body: bytes, head_length: str | None, wanted: list[TensorInfo]) -> Tensors:
    """The wanted tensors, each of the type and shape that the metadata declares."""
    position = len(body)
    if head_length is not None:
        if not head_length.isdecimal() or len(head_length) > 12 or int(head_length) > len(body):
            raise MalformedError(f"{HEADER_LENGTH} does not lie within the body")
        position = int(head_length)
    response = parse(_Response, body[:position])
    if response.id and response.id != request_id:
        raise MalformedError("it is the answer to another request")
    found: dict[str, tuple[_Output, bytes | None]] = {}
    for output in response.outputs:
        if output.name in found:
            raise MalformedError(f"the output `{output.name}` comes twice")
        size = output.parameters.binary_data_size if output.parameters else None
        found[output.name] = output, None if size is None else body[position : position + size]
        position += size or 0
    if position != len(body):
        raise MalformedError("the binary data has another length than its tensors")
    if missing := [tensor.name for tensor in wanted if tensor.name not in found]:
        raise MalformedError(f"the output `{missing[0]}` is missing")
    return {tensor.name: _decode(tensor, *found[tensor.name]) for tensor in wanted}


def _decode(declared: TensorInfo, output: _Output, blob: bytes | None) -> Array:
    # Axes of 1 may come and go, since MLServer turns [N] into [N, 1]. No element moves by that.
    kind, shape = declared.data_type, fit(tuple(output.shape), declared.shape)
    if kind is None or _TYPES.get(output.datatype) is not kind or shape is None:
        given = f"{output.datatype} {show_shape(output.shape)}"
        raise MalformedError(f"the output `{output.name}` is {given}, where the metadata says {declared}")
    try:
        values = _from_json(output, kind) if blob is None else _unpack(blob, kind)
        if values.size != math.prod(shape):
            raise ValueError(f"it has {values.size} elements")
        return values.reshape(shape)
    except (ValueError, OverflowError) as error:
        raise MalformedError(f"the output `{output.name}` is no {kind.name} {show_shape(shape)}: {error}") from None


def _from_json(output: _Output, kind: DataType) -> Array:
    if output.data is None:
        raise ValueError("it has no data")
    cells = np.array(output.data, object, ndmin=1)
    if cells.ndim > 1 and cells.shape != tuple(output.shape):
        raise ValueError(f"its data is nested as {show_shape(cells.shape)}")
    values = cells.ravel().tolist()
    if not set(map(type, values)) <= _JSON_TYPES.get(kind.dtype.kind, {int}):
        raise ValueError("an element is of another type")
    with np.errstate(over="ignore"):
        return np.array(values, kind.dtype)


def _pack(tensor: Array) -> bytes:
    if tensor.dtype != object:
        return tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes()
    texts = [text.encode() for text in tensor.flat]
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def _unpack(blob: bytes, kind: DataType) -> Array:
    if kind is DataType.BOOL and blob.translate(None, b"\0\1"):
        raise ValueError("an element is neither 0 nor 1")
    if kind is not DataType.STRING:
        return np.frombuffer(blob, kind.dtype.newbyteorder("<")).astype(kind.dtype)
    texts, end = [], 0
    while end < len(blob):
        start = end + 4
        end = start + int.from_bytes(blob[end:start], "little")
        if end > len(blob):
            raise ValueError("a text is cut short")
        texts.append(blob[start:end].decode())
    return np.array(texts, object)
