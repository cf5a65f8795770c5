"""The keys that say where a model runs: execution providers and inference servers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator

from opcua_onnx.config.fields import AS_TEXT, Address, Name, Section, Setting, address


class Provider(Section):
    """An ONNX Runtime execution provider, with its options."""

    named = True

    name: Name
    """CPU, CUDA, TensorRT, CANN, MIGraphX, ROCm, OpenVINO, DirectML, or a provider's full name."""
    options: Mapping[str, Setting] = Field(default_factory=dict)


class Remote(Section):
    """A model that an inference server runs."""

    url: Annotated[Address, PlainValidator(address("http://host:8000", "http", "https")), AS_TEXT]
    """An Open Inference Protocol (KServe v2) server."""
    model: Name
    token_env: Name | None = None
    """The environment variable that holds a bearer token."""
    ca_file: Path | None = None
    """The certificates to trust for https, in place of the system's."""
