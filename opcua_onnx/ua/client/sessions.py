"""Our sessions on one server. A PLC has few, and one that a lost connection leaves behind may lock out the HMI."""

import contextlib
import math
import time
from dataclasses import dataclass, field
from typing import Any

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.client.channel import Channel
from opcua_onnx.ua.client.peer import PeerError, Target
from opcua_onnx.ua.stack.transport.security import NO_POLICY, SIGN_AND_ENCRYPT

MAX_SESSIONS = 2
MAX_HANG_UPS = 3  # then it is the server's way to refuse a session, and not bad luck
SESSION_TIMEOUT = 20  # seconds. Short, for a session that we cannot get back

_GONE = (StatusCodes.BadSessionIdInvalid, StatusCodes.BadSessionClosed)
_BUSY = (StatusCodes.BadServerTooBusy, StatusCodes.BadTooManyOperations, StatusCodes.BadTimeout)


@dataclass(slots=True, eq=False)
class Session:
    """A session that the server may hold."""

    timeout: float
    ends: float = math.inf  # once no connection uses it: when the server will have dropped it
    token: Any = None  # None if it cannot be asked for, as when the answer to CreateSession was lost
    nonce: bytes | None = None
    hang_ups: int = 0  # in a row, when we asked for it back
    logins: list[Any] = field(default_factory=list)  # the server's UserTokenPolicies
    registered: list[bytes] = field(default_factory=list)  # the NodeIds that RegisterNodes has given


class Sessions:
    """Outlives connections. It takes a session over to the next one (Part 4, 6.7), and never lets three exist."""

    def __init__(self) -> None:
        self._held: list[Session] = []
        self._timeout: float = SESSION_TIMEOUT  # as the server last revised it

    async def log_in(self, target: Target, client: Any, channel: Channel) -> Session:
        with channel.patient():
            for session in self._held[::-1]:
                if session.token is not None and await self._reactivate(session, target, client):
                    return session
            self._held = [session for session in self._held if session.ends > time.monotonic()]
            if len(self._held) >= MAX_SESSIONS:
                raise PeerError(
                    f"does not give back our last {MAX_SESSIONS} sessions, "
                    f"so the next must wait up to {self._timeout:g} s for one to time out",
                    refused=True,
                )
            return await self._create(target, client)

    async def close(self, session: Session, client: Any) -> None:
        """If that fails, the session still counts."""
        with contextlib.suppress(Exception):
            await _close_session(client)
            self._held.remove(session)

    def leave(self) -> None:
        """The connection has ended."""
        for session in self._held:
            session.ends = time.monotonic() + session.timeout if session.ends == math.inf else session.ends

    async def _create(self, target: Target, client: Any) -> Session:
        self._held.append(session := Session(self._timeout))
        client.session_timeout = SESSION_TIMEOUT * 1000
        client.uaclient.session.restore_authentication_token(ua.NodeId())
        try:
            await client.create_session()  # refuses a certificate other than the one that was validated
            session.timeout = self._timeout = client.session_timeout / 1000
            session.token = client.uaclient.protocol.authentication_token
            session.nonce, session.logins = client._server_nonce, client._policy_ids
            await _activate(session, target, client)
        except (PeerError, ua.UaError):
            if client.uaclient.protocol.authentication_token.is_null():
                self._held.remove(session)  # it has refused to create one
            else:
                await self.close(session, client)
            raise
        return session

    async def _reactivate(self, session: Session, target: Target, client: Any) -> bool:
        client.uaclient.session.restore_authentication_token(session.token)
        client._server_nonce, client._policy_ids = session.nonce, session.logins
        ends, session.ends = session.ends, math.inf  # if no answer comes, it may have begun anew
        try:
            await _activate(session, target, client)
        except ua.UaStatusCodeError as error:
            session.ends = ends
            if error.code in _BUSY and time.monotonic() < ends:
                raise
            if error.code in _GONE:
                self._held.remove(session)
            else:
                await self.close(session, client)
            return False
        except ConnectionError:
            session.hang_ups += 1
            if session.hang_ups >= MAX_HANG_UPS:
                session.token = None
            raise
        session.hang_ups = 0
        return True


async def _activate(session: Session, target: Target, client: Any) -> None:
    in_clear = client.server_policy(ua.UserTokenType.UserName).SecurityPolicyUri == NO_POLICY.URI
    if target.user and in_clear and client.security_policy.Mode != SIGN_AND_ENCRYPT:
        raise PeerError("would get the password in clear; use `mode: SignAndEncrypt`", True)
    session.nonce = (await client.activate_session(target.user, target.password)).ServerNonce


async def _close_session(client: Any) -> None:
    """asyncua's own does nothing for a session that another Client has created."""
    await client.uaclient.protocol.send_request(ua.CloseSessionRequest(DeleteSubscriptions=True))
