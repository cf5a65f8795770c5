"""The keys that say where a model runs: execution providers and inference servers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator

from opcua_onnx.config.fields import AS_TEXT, Address, Name, Section, Setting, TypeName, address


class Provider(Section):
    """An ONNX Runtime execution provider, with its options."""

    named = True

    name: Name
    """CPU, CUDA, TensorRT, CANN, MIGraphX, ROCm, OpenVINO, DirectML, or a provider's full name."""
    options: Mapping[str, Setting] = Field(default_factory=dict)


class RemoteTensor(Section):
    """An input or output of a model whose inference server does not declare it."""

    name: Name
    data_type: TypeName
    shape: Annotated[tuple[Annotated[int, Field(ge=-1, le=0xFFFF_FFFF)], ...], Field(max_length=16)]
    """-1 stands for an axis of any size."""


class Remote(Section):
    """A model that an inference server runs."""

    url: Annotated[Address, PlainValidator(address("http://host:8000", "http", "https")), AS_TEXT]
    """An Open Inference Protocol (KServe v2) server."""
    model: Name
    token_env: Name | None = None
    """The environment variable that holds a bearer token."""
    ca_file: Path | None = None
    """The certificates to trust for https, in place of the system's."""
    binary: bool | None = None
    """Whether tensors travel as binary data, and not as JSON. Default: as the server declares."""
    inputs: tuple[RemoteTensor, ...] = Field(default_factory=tuple)
    """The model's input tensors, for a server that declares none."""
    outputs: tuple[RemoteTensor, ...] = Field(default_factory=tuple)
    """The model's output tensors, for a server that declares none."""
