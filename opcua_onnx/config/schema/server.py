"""The keys under `server`."""

import enum
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator

from opcua_onnx.config.fields import (
    AS_TEXT,
    Address,
    Endpoint,
    Section,
    address,
    choice,
)


class Mode(enum.StrEnum):
    """How OPC UA messages are protected."""

    NONE = "None"
    SIGN = "Sign"
    SIGN_AND_ENCRYPT = "SignAndEncrypt"


class Anonymous(enum.StrEnum):
    """The role of a client that gives no user name."""

    NONE = "none"
    OBSERVER = "observer"
    OPERATOR = "operator"
    ENGINEER = "engineer"


class Security(Section):
    """Who may connect, and how."""

    modes: Annotated[tuple[Annotated[Mode, choice(Mode)], ...], Field(min_length=1)] = (Mode.SIGN_AND_ENCRYPT,)
    anonymous: Annotated[Anonymous, choice(Anonymous)] = Anonymous.NONE
    """The role of a client that gives no user name."""


class Web(Section):
    """The status page and /metrics."""

    listen: Annotated[Address, PlainValidator(address("127.0.0.1:8080")), AS_TEXT] = Address("127.0.0.1", 8080, "")


class Server(Section):
    """The OPC UA server itself."""

    endpoint: Endpoint = Address("127.0.0.1", 4840, "opc.tcp://127.0.0.1:4840")
    data_dir: Path = Path("data")
    """Holds logs/, pki/, versions/ and users."""
    security: Security | None = None
    """Required on any address but loopback."""
    web: Web | None = None
    """The status page and /metrics. Absent: no web server."""
    max_tensor_bytes: Annotated[int, Field(gt=0)] = 256 * 2**20
