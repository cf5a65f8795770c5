"""Kept-alive HTTP connections that another thread can break off.

They are http.client's, which blocks as a worker wants, follows no redirect and takes no proxy from the environment.
"""

import contextlib
import http.client
import math
import selectors
import socket
import ssl
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from opcua_onnx.backends.backend import Attempt
from opcua_onnx.backends.remote.protocol import MalformedError
from opcua_onnx.config.fields import Address

CONNECT_SECONDS = 3
# No server closes a connection for idleness this soon, or restarts without our seeing the connection end.
TRUSTED_SECONDS = 0.5
# A firewall may forget an idle connection and tell neither end, and a request on it would hang.
DISCARDED_SECONDS = 30
MAX_IDLE = 3  # one for runs, one for Predict, one for the watch


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Connection(http.client.HTTPConnection):
    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        super().__init__(address.host, address.port)
        self.default_port = 443 if tls else 80
        self.answered_at = -math.inf
        self._tls = tls
        self._wire: socket.socket | None = None  # `sock` is None while the last answer on it is being read
        self._broken_off = False

    @property
    def is_trusted(self) -> bool:
        """Whether a request that must not be repeated can go first."""
        return self.sock is not None and time.monotonic() - self.answered_at < TRUSTED_SECONDS

    @property
    def is_usable(self) -> bool:
        """An idle connection has something to read only when the server has closed it."""
        if self.sock is None or time.monotonic() - self.answered_at > DISCARDED_SECONDS:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self.sock, selectors.EVENT_READ)
            return not selector.select(0)

    def connect(self) -> None:
        """Unlike the inherited one, this can be broken off."""
        candidates = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        for candidate in candidates:
            try:
                self._connect_to(candidate[0], candidate[4])
                return
            except OSError as error:
                if self._wire:
                    self._wire.close()
                if candidate is candidates[-1] or isinstance(error, ssl.SSLError):
                    raise

    def _connect_to(self, family: socket.AddressFamily, address: tuple[object, ...]) -> None:
        wire = socket.socket(family)
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wire = wire = self._tls.wrap_socket(wire, server_hostname=self.host) if self._tls else wire
        wire.settimeout(CONNECT_SECONDS)
        self._require_wanted()
        wire.connect(address)
        self._require_wanted()
        wire.settimeout(None)  # from here on, the attempt bounds the whole exchange
        self.sock = wire

    def break_off(self) -> None:
        self._broken_off = True
        if self._wire:
            with contextlib.suppress(OSError):
                # Not SSLSocket's own, after which the other thread would go on writing in clear.
                socket.socket.shutdown(self._wire, socket.SHUT_RDWR)

    def get(self, path: str, headers: dict[str, str], limit: int) -> Answer:
        """Asks again on a new connection if the server turns out to have closed the old one."""
        if self.sock is not None:
            try:
                return self._exchange("GET", path, None, headers, limit)
            except (ConnectionError, ssl.SSLError):
                self.close()
        return self._exchange("GET", path, None, headers, limit)

    def post(self, path: str, body: bytes, headers: dict[str, str], limit: int) -> Answer:
        """Never sent twice."""
        return self._exchange("POST", path, body, headers, limit)

    def _exchange(self, method: str, path: str, body: bytes | None, headers: dict[str, str], limit: int) -> Answer:
        self._require_wanted()
        self.request(method, path, body, headers)
        with self.getresponse() as response:
            chunks, size = [], 0
            # Not `read`, which takes a chunk of negative length as leave to read without end.
            while size + (response.length or 0) <= limit and (chunk := response.read1(1 << 18)):
                chunks.append(chunk)
                size += len(chunk)
            if size + (response.length or 0) > limit:
                raise MalformedError(f"it is longer than {limit:,} bytes")
            if response.length:
                raise ConnectionResetError("the answer broke off")
        self._require_wanted()  # or a body with no stated length, cut by `break_off`, would pass for whole
        self.answered_at = time.monotonic()
        return Answer(response.status, response.headers, b"".join(chunks))

    def _require_wanted(self) -> None:
        if self._broken_off:
            raise ConnectionAbortedError("given up")


class Pool:
    """Shared by threads, which a deque allows without a lock."""

    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        self._address, self._tls = address, tls
        self._idle: deque[Connection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    @contextlib.contextmanager
    def lend(self, attempt: Attempt) -> Iterator[Connection]:
        connection, sound = self._take(), False
        attempt.stop_with(connection.break_off)
        try:
            yield connection
            sound = True
        finally:
            attempt.stop_with(lambda: None)  # before looking, so that no later `abandon` hits the next borrower
            if sound and not attempt.abandoned and len(self._idle) < MAX_IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    def close(self) -> None:
        _close_all(self._idle)

    def _take(self) -> Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_usable:
                connection.close()
            return connection
        return Connection(self._address, self._tls)


def _close_all(idle: deque[Connection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()
