"""The keys of an entry under `plcs`."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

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


class Heartbeat(Section):
    """How a stopped PLC program is noticed."""

    node: Name
    """A tag that the PLC program keeps changing."""
    max_age: Duration = 2


class Plc(Entry):
    """A link to a PLC's OPC UA server."""

    endpoint: Endpoint
    security: PlcSecurity
    timeout: Duration = 1
    poll: Period = 0.05
    """How often commands, an `onChange` datapoint and the heartbeat are read."""
    heartbeat: Heartbeat | None = None
    read: Mapping[str, Name] = Field(default_factory=dict)
    """Our variables, by path, and the PLC's nodes that they follow."""
    write: Mapping[str, Name] = Field(default_factory=dict)
    """Our variables, by path, and the PLC's nodes that they are written to."""


class Link(Section):
    """A model's variables on one PLC."""

    plc: Name
    """A name under `plcs`."""
    read: Mapping[str, Name] = Field(default_factory=dict)
    """The model's variables, such as Inputs.Pressure, and the PLC's nodes that they follow."""
    write: Mapping[str, Name] = Field(default_factory=dict)
    """The model's variables, such as Quality, and the PLC's nodes that they are written to."""
