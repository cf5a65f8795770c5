"""What the web server knows of the OPC UA server."""

from collections.abc import Callable
from typing import NamedTuple

from opcua_onnx.access.trust import TrustList
from opcua_onnx.core.tag import Tag


class LinkView(NamedTuple):
    """A PLC link, with its status tags."""

    name: str
    endpoint: str
    connected: Tag
    error: Tag
    reconnect_count: Tag


class ClientView(NamedTuple):
    """One connected OPC UA session."""

    application: str
    user: str
    role: str
    address: str
    mode: str
    since: int  # wall time


class ServerView(NamedTuple):
    """The OPC UA server's endpoint, links, sessions and certificates."""

    endpoint: str
    links: list[LinkView]
    clients: Callable[[], list[ClientView]]
    trust: TrustList | None = None
