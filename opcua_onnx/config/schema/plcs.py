"""The keys of an entry under `plcs`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from opcua_onnx.config.document import Block, Text
from opcua_onnx.config.fields import Duration, Endpoint, Name, Period, Section, choice
from opcua_onnx.config.schema.entries import Entry
from opcua_onnx.config.schema.server import Mode


class PlcSecurity(Section):
    """How to log in to a PLC."""

    mode: Annotated[Mode, choice(Mode)]
    user: Name | None = None
    password_env: Name | None = None
    """The environment variable that holds the password."""
    accept_expired: bool = False
    """Accept an expired certificate that is itself in pki/trusted/."""

    @property
    def needs_certificate(self) -> bool:
        """A password is encrypted with the PLC's, even on a channel without security."""
        return self.mode != Mode.NONE or bool(self.user)


class NodePart(Section):
    """A variable of a PLC, or one element or member of it."""

    node: Name
    index: int | None = Field(None, ge=0, le=0x7FFF_FFFF)
    """An element of an array, counted from 0 whatever the PLC's lower bound."""
    member: Name | None = None
    """A member of a structure, such as Current or Motor.Current. It can only be read."""

    def __str__(self) -> str:
        if self.member is not None:
            return f"member {self.member} of {self.node}"
        return self.node if self.index is None else f"element {self.index} of {self.node}"


def _whole_node(value: Any) -> Any:
    if not isinstance(value, Text):
        return value
    block = Block(value.place)
    block["node"], block.places["node"] = value, value.place
    return block


# As the file has it: a NodeId alone stands for `{node: NodeId}`.
PlcAddress = Annotated[NodePart, BeforeValidator(_whole_node, json_schema_input_type=str | NodePart)]


class Heartbeat(Section):
    """How a stopped PLC program is noticed."""

    node: PlcAddress
    """A tag that the PLC program keeps changing."""
    max_age: Duration = 2


class Plc(Entry):
    """A link to a PLC's OPC UA server."""

    endpoint: Endpoint
    security: PlcSecurity
    timeout: Duration = 1
    poll: Period = 0.05
    """How often commands, an `onChange` datapoint and a heartbeat that stands still are read."""
    heartbeat: Heartbeat | None = None
    read: Mapping[str, PlcAddress] = Field(default_factory=dict)
    """Our variables, by path, and the PLC's nodes that they follow."""
    write: Mapping[str, PlcAddress] = Field(default_factory=dict)
    """Our variables, by path, and the PLC's nodes that they are written to."""


class Link(Section):
    """A model's variables on one PLC."""

    plc: Name
    """A name under `plcs`."""
    read: Mapping[str, PlcAddress] = Field(default_factory=dict)
    """The model's variables, such as Inputs.Pressure, and the PLC's nodes that they follow."""
    write: Mapping[str, PlcAddress] = Field(default_factory=dict)
    """The model's variables, such as Quality, and the PLC's nodes that they are written to."""
