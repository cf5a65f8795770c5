"""One TCP connection (Part 6, 7.1) and its secure channel (Part 6, 6.7), which is asyncua's."""

import asyncio
import contextlib
import logging
import math
import socket
import struct
from typing import Any, Protocol

from asyncua import ua
from asyncua.common.connection import MessageChunk, TransportLimits
from asyncua.crypto.security_policies import SecurityPolicyNone
from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes
from cryptography import x509

from opcua_onnx.access.trust import UntrustedError
from opcua_onnx.access.users import User
from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding.binary import Reader, encode_string, uint32
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.transport.secure_connection import FastSecureConnection
from opcua_onnx.ua.stack.transport.security import Security

MIN_BUFFER = 8192
BLOCK = 16  # of AES, in bytes
MAX_URL = 4096  # bytes (Part 6, 7.1.2.3)
CHUNKS_PER_TURN = 16  # then other connections get theirs
TOKEN_LIFETIMES = (1_000, 3_600_000)  # milliseconds
LINGER, MAX_LINGERING = 2.0, 32  # seconds, and connections

_HEADER = struct.Struct("<3scI")
_HELLO = struct.Struct("<5I")

log = logging.getLogger(__name__)


class ChannelOwner(Protocol):
    """What a channel needs of the server that accepted it."""

    limits: Limits
    clock: Clock
    security: Security
    channels: dict["Channel", None]
    lingering: dict["Channel", None]

    def get_new_channel_id(self) -> int: ...
    def admit(self, channel: "Channel") -> None: ...
    def dispatch(self, channel: "Channel", request_id: int, body: bytes) -> None: ...


class AttachedSession(Protocol):
    """What a channel needs of a session that uses it."""

    user: User | None

    def resume(self) -> None: ...
    def detach(self) -> None: ...


class Channel(asyncio.Protocol):
    """One client's connection. It turns chunks into requests for the server, and responses into chunks."""

    def __init__(self, server: ChannelOwner) -> None:
        self._server, self._limits = server, server.limits
        self.sessions: dict[AttachedSession, None] = {}
        self.certificates: list[x509.Certificate] = []  # the client's, then its issuers, on a secured channel
        self.max_response = self._limits.message_size
        self.hello_url = ""
        self.pending_calls = 0
        self.closed = False
        self.stalled_since: float | None = None
        self.idle_since = server.clock.monotonic()
        self._sizes = TransportLimits(MIN_BUFFER, MIN_BUFFER, 1, self._limits.message_size_without_session)
        self._secure = FastSecureConnection(SecurityPolicyNone(), self._sizes)
        self._secure._allow_prev_token = True  # for messages that are under way when we switch
        self._has_hello = False
        self._expires = self.idle_since + self._limits.handshake_timeout
        self._token_ends = self._switch_at = math.inf
        self._unsent = 0
        self._unread = b""
        self._unread_since: float | None = None
        self._paused = False

    @property
    def policy(self) -> Any:
        return self._secure.security_policy

    @property
    def _is_open(self) -> bool:
        """uvloop raises on a transport that has failed, even before it has said so."""
        return not self.closed and not self._transport.is_closing()

    def __str__(self) -> str:
        return self.peer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]
        host, port, *_ = transport.get_extra_info("peername") or ("unknown", 0)
        self.address, self.peer = str(host), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._transport.set_write_buffer_limits(high=256 * 1024)
        connection = transport.get_extra_info("socket")
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio skips this on a bound socket
            # These find a peer that has lost power within half a minute.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)):
                if hasattr(socket, option):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self._server.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._detach()

    def pause_writing(self) -> None:
        """The client is not reading, so it is neither read from nor sent notifications."""
        self.stalled_since, self._unsent = self._server.clock.monotonic(), self._transport.get_write_buffer_size()
        self._pause_reading()

    def resume_writing(self) -> None:
        self.stalled_since = None
        asyncio.get_running_loop().call_soon(self._resume)

    def data_received(self, data: bytes) -> None:
        if self.closed:
            return
        self._unread = self._unread + data if self._unread else data
        if not self._paused:
            self._consume()

    def allow_large_messages(self) -> None:
        self._sizes.max_message_size = self._limits.message_size

    def send(self, request_id: int, body: bytes) -> None:
        if self._is_open:
            if self._switch_at != math.inf and self._server.clock.monotonic() > self._switch_at:
                self._switch_token()
            self._transport.write(self._secure.encode_message(request_id, body))

    def refuse(self, status: int, reason: str, tell: bool = True) -> None:
        """End the connection with an Error message. With `tell` off, only the log has the reason."""
        if not self._is_open:
            self._detach()
        else:
            audit.refused(self, "the connection", status, reason)
            body = uint32(status) + encode_string(reason[:1000] if tell else "see the server's log")
            self._transport.write(_HEADER.pack(b"ERR", b"F", len(body) + 8) + body)
            if self._transport.get_write_buffer_size() or len(self._server.lingering) >= MAX_LINGERING:
                self.close()
            else:
                self._linger()

    def close(self) -> None:
        self._detach()
        if self._transport.get_write_buffer_size():
            self._transport.abort()  # or it would linger for as long as the client does not read
        else:
            self._transport.close()

    def check_time(self, now: float) -> None:
        unsent = self._transport.get_write_buffer_size()
        if self.stalled_since is not None and unsent < self._unsent:  # a slow link, but the client does read
            self.stalled_since = now
        self._unsent = unsent
        if now > self._switch_at:
            self._switch_token()
        if self.closed:
            if now > self._expires:
                self.close()
        elif self.stalled_since is not None and now > self.stalled_since + self._limits.stalled_timeout:
            self.refuse(StatusCodes.BadTimeout, "the client has stopped reading")
        elif self._unread_since is not None and now > self._unread_since + self._limits.handshake_timeout:
            self.refuse(StatusCodes.BadTimeout, "a message was left unfinished")
        elif now > self._expires:
            self.refuse(StatusCodes.BadSecureChannelClosed, "the secure channel was not opened or renewed in time")
        elif not self.sessions and now > self.idle_since + self._limits.sessionless_timeout:
            self.close()

    def _linger(self) -> None:
        """Closing on a client that is still sending would reset the connection, and it would never see the Error."""
        self._detach()
        self._server.lingering[self] = None
        self._expires = self._server.clock.monotonic() + LINGER
        with contextlib.suppress(OSError, RuntimeError):
            self._transport.resume_reading()
            self._transport.write_eof()

    def _switch_token(self) -> None:
        """A renewed token is in use from the client's first message with it, or the old one's end (Part 4, 5.6.2)."""
        self._switch_at = math.inf
        if self._secure.next_security_token.TokenId:
            self._secure.revolve_tokens()

    def _detach(self) -> None:
        self.closed, self._unread = True, b""
        self._server.channels.pop(self, None)
        self._server.lingering.pop(self, None)
        for session in list(self.sessions):
            session.detach()

    def _pause_reading(self) -> None:
        if not self._paused and self._is_open:
            self._paused, self._unread_since = True, None
            self._transport.pause_reading()

    def _resume(self) -> None:
        if self._paused and self._is_open and self.stalled_since is None:
            self._paused = False
            self._transport.resume_reading()
            for session in list(self.sessions):
                session.resume()
            self._consume()

    def _consume(self) -> None:
        data, start = self._unread, 0
        try:
            for _ in range(CHUNKS_PER_TURN):
                if len(data) - start < 8 or self._paused or not self._is_open:
                    break
                kind, _, size = _HEADER.unpack_from(data, start)
                if kind not in ((b"MSG", b"OPN", b"CLO") if self._has_hello else (b"HEL",)):
                    raise ServiceError(
                        StatusCodes.BadTcpMessageTypeInvalid, "this is not the OPC UA message that was due"
                    )
                if not 16 <= size <= self._sizes.max_recv_buffer:  # before any of it is kept
                    raise ServiceError(StatusCodes.BadTcpMessageTooLarge, f"a chunk declares {size} bytes")
                if len(data) - start < size:
                    break
                start += size
                self._receive(kind, data[start - size : start])
            else:
                self._pause_reading()
                asyncio.get_running_loop().call_soon(self._resume)
        except ServiceError as error:
            self.refuse(error.status, error.reason)
        except UntrustedError as error:
            self.refuse(StatusCodes.BadSecurityChecksFailed, str(error), tell=False)
        except ua.uaerrors.BadRequestTooLarge:
            self.refuse(
                StatusCodes.BadRequestTooLarge, f"a message is larger than {self._sizes.max_message_size} bytes"
            )
        except Exception as error:  # asyncua and cryptography raise many kinds for a chunk that is not valid
            self.refuse(
                StatusCodes.BadSecurityChecksFailed, f"an invalid chunk: {audit.quoted(repr(error))}", tell=False
            )
        self._unread = b"" if self.closed else data[start:]
        if not self._unread or self._paused:
            self._unread_since = None
        elif start or self._unread_since is None:
            self._unread_since = self._server.clock.monotonic()

    def _receive(self, kind: bytes, chunk: bytes) -> None:
        if kind == b"HEL":
            self._answer_hello(chunk)
        elif kind == b"OPN":
            self._open(chunk)
        elif not self._secure.is_open() or chunk[12:16] == b"\0\0\0\0":  # asyncua takes token 0 for one to come
            raise ServiceError(StatusCodes.BadTcpSecureChannelUnknown, "no secure channel is open with that token")
        elif message := self._secure.decode_chunk(chunk):
            if kind == b"CLO":
                self.close()
            else:
                self._server.dispatch(self, *message)

    def _answer_hello(self, chunk: bytes) -> None:
        _, receive, send, message_size, chunk_count = _HELLO.unpack_from(chunk, 8)
        if min(receive, send) < MIN_BUFFER:
            raise ServiceError(StatusCodes.BadTcpNotEnoughResources, f"buffers must hold at least {MIN_BUFFER} bytes")
        sizes, limits = self._sizes, self._limits
        # What the client sends is what we receive, and its limits are on our responses (Part 6, 7.1.2.4).
        # Both are announced in whole cipher blocks, or gopcua 0.8 overshoots. The odd bytes are still accepted.
        sizes.max_recv_buffer = min(send, limits.chunk_size)
        sizes.max_send_buffer = min(receive, limits.chunk_size) // BLOCK * BLOCK
        announced = sizes.max_recv_buffer // BLOCK * BLOCK
        sizes.max_chunk_count = limits.message_size // (announced - 128) + 1
        url_length = min(int.from_bytes(chunk[28:32], "little"), MAX_URL)
        self.hello_url = chunk[32 : 32 + url_length].decode(errors="replace")
        self._max_chunks = chunk_count
        self.max_response = min(self.max_response, message_size or self.max_response)
        self._has_hello = True
        body = _HELLO.pack(0, announced, sizes.max_send_buffer, limits.message_size, sizes.max_chunk_count)
        self._transport.write(_HEADER.pack(b"ACK", b"F", len(body) + 8) + body)

    def _open(self, chunk: bytes) -> None:
        reader = Reader(chunk, self._limits)
        reader.position = 12
        uri, sent = reader.string(), reader.bytes()
        security, renewing = self._server.security, self._secure.is_open()
        certificates = security.admit_channel(uri, sent)  # before any work with the private key
        if certificates:
            security.check_before_decrypting(reader.bytes(), len(chunk) - reader.position)
        if not renewing:
            self.certificates = certificates
            self._secure.security_policy = security.policy(uri, None, certificates)
            self._secure.select_policy = lambda *_: None  # it would choose again, by the policy's name alone
        elif uri != self.policy.URI or certificates[:1] != self.certificates[:1]:
            raise ServiceError(StatusCodes.BadSecurityChecksFailed, "a renewal changes the policy or the certificate")
        if chunk[3:4] != b"F" or (message := self._secure.decode_chunk(chunk)) is None:
            raise ServiceError(StatusCodes.BadTcpMessageTypeInvalid, "OpenSecureChannel must be a single chunk")
        request = Reader(message[1], self._limits).structure(ua.OpenSecureChannelRequest)
        parameters = request.Parameters
        if renewing != (parameters.RequestType == ua.SecurityTokenRequestType.Renew):
            raise ServiceError(StatusCodes.BadRequestTypeInvalid, "a channel is issued once, and then renewed")
        if not renewing:
            self._secure.security_policy = security.policy(uri, parameters.SecurityMode, certificates)
        elif parameters.SecurityMode != self.policy.Mode:
            raise ServiceError(StatusCodes.BadSecurityModeRejected, "a renewal changes the security mode")
        if certificates and len(parameters.ClientNonce or b"") != self.policy.secure_channel_nonce_length:
            raise ServiceError(StatusCodes.BadNonceInvalid, "the nonce has the wrong length")
        shortest, longest = TOKEN_LIFETIMES
        parameters.RequestedLifetime = min(max(parameters.RequestedLifetime or longest, shortest), longest)
        now, lifetime = self._server.clock.monotonic(), parameters.RequestedLifetime / 1000
        self._switch_token()  # the client has been silent since the last renewal
        self._switch_at, self._token_ends, self._expires = self._token_ends, now + lifetime, now + lifetime * 1.25
        response = ua.OpenSecureChannelResponse(Parameters=self._secure.open(parameters, self._server))
        response.ResponseHeader.RequestHandle = request.RequestHeader.RequestHandle
        if self._max_chunks:
            per_chunk = MessageChunk.max_body_size(self.policy.symmetric_cryptography, self._sizes.max_send_buffer)
            self.max_response = min(self.max_response, self._max_chunks * per_chunk)
        body = ua_binary.struct_to_binary(response)
        self._transport.write(self._secure.message_to_binary(body, ua.MessageType.SecureOpen, message[0]))
