"""What the web server is told of the OPC UA side."""

from collections.abc import Callable
from typing import NamedTuple

from opcua_onnx.core.tag import Tag


class LinkView(NamedTuple):
    name: str
    endpoint: str
    connected: Tag
    error: Tag
    reconnect_count: Tag


class ClientView(NamedTuple):
    application: str
    user: str
    role: str
    address: str
    mode: str
    since: int  # wall time


class ServerView(NamedTuple):
    endpoint: str
    links: list[LinkView]
    clients: Callable[[], list[ClientView]]
