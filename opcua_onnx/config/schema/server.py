"""The keys under `server`."""

import enum
from pathlib import Path
from typing import Annotated

from pydantic import Field, PlainValidator

from opcua_onnx.config.fields import (
    AS_TEXT,
    Address,
    Duration,
    Endpoint,
    Period,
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
    accept_expired: bool = False
    """Accept an expired certificate that is itself in pki/trusted/."""


class Web(Section):
    """The status page and /metrics."""

    listen: Annotated[Address, PlainValidator(address("127.0.0.1:8080")), AS_TEXT] = Address("127.0.0.1", 8080, "")


class History(Section):
    """What is kept of the outputs' past, in dataDir."""

    keep: Duration = 30 * 24 * 3600
    """Anything older is dropped."""
    max_bytes: Annotated[int, Field(ge=200_000, le=2**60)] = 2_000_000_000
    """The oldest is dropped to keep the store below this size."""
    every: Period = 1
    """A changing number is stored at most once in this time. Every other change is stored."""


class Server(Section):
    """The OPC UA server itself."""

    endpoint: Endpoint = Address("127.0.0.1", 4840, "opc.tcp://127.0.0.1:4840")
    data_dir: Path = Path("data")
    """Holds logs/, pki/, versions/ and users."""
    security: Security | None = None
    """Required on any address but loopback."""
    web: Web | None = None
    """The status page and /metrics. Absent: no web server."""
    history: History | None = None
    """HistoryRead, trends and `opcua-onnx history`. Absent: no history."""
    max_tensor_bytes: Annotated[int, Field(gt=0)] = 256 * 2**20
