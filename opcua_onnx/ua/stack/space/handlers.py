"""What the code behind a writable variable or a method is given."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from opcua_onnx.access.users import User
from opcua_onnx.ua.stack.encoding.binary import NodeId
from opcua_onnx.ua.stack.limits import Limits

Saving = asyncio.Future[str]  # why a written value is not on disk; empty if it is


class WriteBatch:
    """What the writes of one request share."""

    __slots__ = ("after_data", "arrived", "now", "refused", "saving")

    def __init__(self, now: int, arrived: float) -> None:
        self.now, self.arrived = now, arrived
        self.refused: list[NodeId] = []
        self.saving: dict[int, Saving] = {}  # by position in the request, whose answer waits for them
        self.after_data: dict[Callable[[WriteBatch], None], None] = {}  # run once, between the data and the commands


class Caller(Protocol):
    """The session that calls a method. Its `str` names the user and the address."""

    user: User | None
    limits: Limits
    on_close: dict[Callable[[], None], None]  # called when the session ends


class Call(Protocol):
    """One call of a method. The handler calls `answer` or `refuse` once, now or later, or raises ServiceError."""

    arguments: list[Any]
    session: Caller

    @property
    def room(self) -> int:
        """The bytes that are left in the response."""

    def answer(self, status: int = 0, values: Sequence[Any] = ()) -> None:
        """Give the status and the output arguments."""

    def refuse(self, status: int, reason: str) -> None:
        """Answer with the reason as the operation's DiagnosticInfo."""
