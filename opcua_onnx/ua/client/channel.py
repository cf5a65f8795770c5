"""A client's secure channel (Part 6, 6.7 and 7.1). asyncua opens it and logs in; other requests go as plain bytes."""

import asyncio
import contextlib
import math
import socket
import struct
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from asyncua import Client, ua
from asyncua.client.ua_client import UASocketProtocol
from asyncua.common.connection import TransportLimits
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.client.peer import Explained, Target
from opcua_onnx.ua.stack.encoding.binary import NO_EXTENSION_OBJECT, NULL_LENGTH, node_id, ticks
from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.transport.secure_connection import FastSecureConnection

LOGIN_TIMEOUT = 10  # a PLC takes seconds for the RSA of a secure channel
LIMITS = Limits()  # on what a server sends us

_CHUNK_HEADER = struct.Struct("<3sxI")
_CHUNK_OVERHEAD = 128  # headers, padding and signature
_REQUEST_HEADER = struct.Struct("<qII4sI3s")  # what follows the session's token (Part 4, 7.33)
_SERVICE_FAULT = node_id(ua.ObjectIds.ServiceFault_Encoding_DefaultBinary)
_LAST_REQUEST_ID = 2**32 - 1000  # asyncua counts on from ours, and does not wrap


def _fault(status: int) -> bytes:
    return _SERVICE_FAULT + struct.pack("<12xIxi3x", status, 0)


class _Limits(TransportLimits):  # type: ignore[misc]
    """The Acknowledge's limits are on what the server receives (Part 6, 7.1.2.4). asyncua has them the other way."""

    max_request = math.inf

    def update_client_limits(self, msg: Any) -> None:
        self.max_send_buffer = min(msg.ReceiveBufferSize, LIMITS.chunk_size)
        in_chunks = msg.MaxChunkCount * (self.max_send_buffer - _CHUNK_OVERHEAD)
        self.max_request = min(msg.MaxMessageSize or math.inf, in_chunks or math.inf)


class _SecureConnection(FastSecureConnection):
    """Times tokens by our own clock, where asyncua trusts the server's, and tells of a response that is aborted."""

    _previous_ends = _current_ends = _next_ends = -math.inf

    def set_channel(self, params: Any, request_type: Any, client_nonce: bytes) -> None:
        super().set_channel(params, request_type, client_nonce)
        self._next_ends = time.monotonic() + params.SecurityToken.RevisedLifetime / 1000 * 1.25  # Part 4, 5.6.2
        if request_type == ua.SecurityTokenRequestType.Issue:
            self._current_ends = self._next_ends

    def revolve_tokens(self) -> None:
        super().revolve_tokens()
        self._previous_ends, self._current_ends = self._current_ends, self._next_ends

    def _check_sym_header(self, security_hdr: Any) -> None:
        if security_hdr.TokenId == self.security_token.TokenId:
            return
        if security_hdr.TokenId and security_hdr.TokenId == self.next_security_token.TokenId:
            self.revolve_tokens()
        elif security_hdr.TokenId != self.prev_security_token.TokenId or time.monotonic() > self._previous_ends:
            raise ua.UaError(f"the token {security_hdr.TokenId} is unknown or has expired")

    def _receive(self, msg: Any) -> Any:
        message = super()._receive(msg)
        if msg.MessageHeader.ChunkType != ua.ChunkType.Abort:
            return message
        # This is how BadResponseTooLarge comes from a server that finds it out while sending (Part 6, 6.7.3).
        msg.Body = _fault(ua_binary.struct_from_binary(ua.ErrorMessage, Buffer(msg.Body)).Error.value)
        return ua.Message([msg])


class Channel(UASocketProtocol):  # type: ignore[misc]
    """One connection to a server."""

    timeout: float
    _request_id: int

    def __init__(self, timeout: float, policy: Any) -> None:
        super().__init__(timeout, policy)
        self._sizes = _Limits(LIMITS.chunk_size, LIMITS.chunk_size, 0, LIMITS.message_size)
        self._connection = _SecureConnection(policy, self._sizes)
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._token, self._encoded_token = None, b""
        self._waiting: dict[int, tuple[asyncio.Future[bytes], float]] = {}  # with the time by which it must come
        self._timer: asyncio.TimerHandle | None = None  # one for all requests, since few of them ever need it
        self._timer_at = math.inf
        self._failure: Exception = ConnectionError()

    async def exchange(self, service: bytes, parameters: bytes) -> bytes:
        """Send a request of the session, and give the response. One that does not come in time ends the connection."""
        if self.transport is None or self.transport.is_closing():
            raise self._failure
        if self._token is not self.authentication_token:
            self._token = self.authentication_token
            self._encoded_token = ua_binary.nodeid_to_binary(self._token)
        self._request_id = number = self._request_id % _LAST_REQUEST_ID + 1
        hint = min(int(self.timeout * 1000), 0xFFFF_FFFF)
        header = _REQUEST_HEADER.pack(ticks(time.time_ns()), number, 0, NULL_LENGTH, hint, NO_EXTENSION_OBJECT)
        request = service + self._encoded_token + header + parameters
        if len(request) > self._sizes.max_request:
            return _fault(StatusCodes.BadRequestTooLarge)
        self.revolve_security_token()
        self.transport.write(self._connection.encode_message(number, request))
        response: asyncio.Future[bytes] = self._loop.create_future()
        self._waiting[number] = response, (deadline := self._loop.time() + self.timeout)
        if deadline < self._timer_at:
            self._look_at(deadline)
        return await response

    async def settle(self) -> None:
        """Wait until every request has had its answer, even one whose sender has given up."""
        while self._waiting:
            await asyncio.sleep(0.01)

    def reset(self, failure: Exception) -> None:
        """End the connection so that the kernel does not go on sending a Write that we have given up."""
        if self.transport and not self.transport.is_closing():
            with contextlib.suppress(OSError):
                linger = struct.pack("ii", 1, 0)
                self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.transport.abort()
            self._fail_all_pending(failure)

    @contextlib.contextmanager
    def patient(self) -> Iterator[None]:
        """For requests that cost the server an RSA operation."""
        usual, self.timeout = self.timeout, max(self.timeout, LOGIN_TIMEOUT)
        try:
            with Explained(self.timeout):
                yield
        finally:
            self.timeout = usual

    def data_received(self, data: bytes) -> None:
        data, start = self._unread + data, 0
        try:
            while len(data) - start >= _CHUNK_HEADER.size:
                kind, size = _CHUNK_HEADER.unpack_from(data, start)
                if not _CHUNK_HEADER.size <= size <= LIMITS.chunk_size:
                    raise ua.UaError(f"a chunk declares {size} bytes")
                if len(data) - start < size:
                    break
                start += size
                if kind != b"MSG":
                    self._process_received_data(data[start - size : start])
                elif message := self._connection.decode_chunk(data[start - size : start]):
                    self._answer(*message)
        except Exception as error:  # asyncua and cryptography raise many kinds for a chunk that is not valid
            self.reset(error)
        self._unread = data[start:]

    def _look_at(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_at = deadline
        self._timer = self._loop.call_at(deadline, self._check_time) if deadline < math.inf else None

    def _check_time(self) -> None:
        first = min((deadline for _, deadline in self._waiting.values()), default=math.inf)
        if first <= self._timer_at:
            self.reset(TimeoutError())
        else:
            self._look_at(first)

    def _answer(self, number: int, body: bytes) -> None:
        if number not in self._waiting:
            self._call_callback(number, Buffer(body))
            return
        response, _ = self._waiting.pop(number)
        if not response.done():
            response.set_result(body)

    def _fail_all_pending(self, exc: Exception) -> None:
        super()._fail_all_pending(exc)
        self._failure = exc if self._waiting else self._failure
        self._look_at(math.inf)
        while self._waiting:
            response, _ = self._waiting.popitem()[1]
            if not response.done():
                response.set_exception(exc)


@contextlib.asynccontextmanager
async def open_channel(target: Target, policy: Any) -> AsyncIterator[tuple[Any, Channel]]:
    """Gives asyncua's Client, for the services that we leave to it, and the channel that it talks through."""
    client = Client(target.endpoint.url, timeout=target.timeout)
    client.security_policy = client.uaclient.security_policy = policy
    client.max_messagesize = LIMITS.message_size
    channel = client.uaclient.protocol = Channel(target.timeout, policy)
    try:
        with Explained(target.timeout):
            async with asyncio.timeout(target.timeout):
                host, port, _ = target.endpoint
                await asyncio.get_running_loop().create_connection(lambda: channel, host, port)
            await client.send_hello()
        with channel.patient():
            await client.open_secure_channel()
        yield client, channel
        with contextlib.suppress(Exception):
            await channel.close_secure_channel()
            channel.disconnect_socket()
    finally:
        channel.reset(ConnectionError())
