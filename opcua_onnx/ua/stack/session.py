"""One session (Part 4, 5.7): who has logged in, on which channel, and what is held for them."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from opcua_onnx.access.users import User
from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.stack.encoding.binary import NodeId, node_id
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.subscriptions.publishing import Publishing
from opcua_onnx.ua.stack.transport.channel import Channel

NONCE_LENGTH = 32


class Session:
    """A client's session. Once it is activated, it outlives its channel and can move to another."""

    def __init__(
        self, channel: Channel, parameters: Any, limits: Limits, clock: Clock, sessions: dict[NodeId, "Session"]
    ) -> None:
        """It is in `sessions`, by its token, from now until it is closed."""
        self.limits, self._clock, self._sessions = limits, clock, sessions
        self.token: NodeId = node_id(os.urandom(32))
        self.nonce = os.urandom(NONCE_LENGTH)
        self.user: User | None = None  # until it is activated
        self.role = 0
        self.application_name = (parameters.ClientDescription.ApplicationName.Text or "")[:120]
        self.application_uri = (parameters.ClientDescription.ApplicationUri or "")[:1000]
        self.security = security_of(channel)
        asked = parameters.RequestedSessionTimeout / 1000
        self.timeout = min(max(asked, limits.min_session_timeout), limits.max_session_timeout) if asked > 0 else 60.0
        self.max_response = parameters.MaxResponseMessageSize or limits.message_size
        self.created = self._clock.wall()
        self.last_seen = self._clock.monotonic()
        self.publishing = Publishing(limits, clock, self._note_activity)
        self.continuations: dict[bytes, Any] = {}
        self.history_points: dict[bytes, object] = {}  # the continuation points of HistoryRead
        self.on_close: dict[Callable[[], None], None] = {}  # releases what it holds elsewhere: open files
        self.activation: asyncio.Task[None] | None = None
        self.channel: Channel | None = None
        self.attach(channel)
        sessions[self.token] = self

    def __str__(self) -> str:
        return f"{self.user or 'a client'} at {self.peer}"

    def attach(self, channel: Channel) -> None:
        if channel is not self.channel:
            self._leave_channel()
            self.channel, self.peer = channel, channel.peer
            channel.sessions[self] = None

    def resume(self) -> None:
        """The client is reading again."""
        self.publishing.serve()

    def detach(self) -> None:
        """Its connection is gone. An activated session waits for the client to come back, until its timeout."""
        self._leave_channel()
        if self.user is None:
            self.close()

    def close(self, delete_subscriptions: bool = True) -> None:
        if self._sessions.pop(self.token, None):
            self.publishing.close(delete_subscriptions)
            self._leave_channel()
            for release in list(self.on_close):
                release()

    def has_timed_out(self, now: float) -> bool:
        """The timeout holds before activation too, when a person may be reading a certificate dialog."""
        return now > self.last_seen + self.timeout and not self.activation

    def _note_activity(self, now: float) -> None:
        self.last_seen = now

    def _leave_channel(self) -> None:
        if self.channel:
            del self.channel.sessions[self]
            self.channel.idle_since = self._clock.monotonic()
            self.channel = None
            self.publishing.requests.clear()


def security_of(channel: Channel) -> tuple[Any, ...]:
    """The policy, mode and client certificate, which a session keeps when it moves to another channel."""
    return channel.policy.URI, channel.policy.Mode, channel.certificates[:1]
