"""The keys at the top of the file."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import Section
from opcua_onnx.config.schema.model import Model
from opcua_onnx.config.schema.plcs import Plc
from opcua_onnx.config.schema.server import Server


class Document(Section):
    """A whole configuration file."""

    server: Server = Server()
    models: Annotated[Mapping[str, Model], Field(min_length=1)]
    plcs: Mapping[str, Plc] = Field(default_factory=dict)
