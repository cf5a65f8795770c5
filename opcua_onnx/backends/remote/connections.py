"""Kept-alive HTTP connections that another thread can abort.

They are http.client's, which blocks as a worker wants, follows no redirect and takes no proxy from the environment.
docs/remote.md says why they are not aiohttp's.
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
    """An HTTP response that has been read to its end."""

    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Connection(http.client.HTTPConnection):
    """One connection, with or without TLS. It limits the size of each answer, and never repeats a POST."""

    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        super().__init__(address.host, address.port)
        self.default_port = 443 if tls else 80
        self.answered_at = -math.inf
        self._tls = tls
        self._socket: socket.socket | None = None  # `sock` is None while the last answer on it is being read
        self._aborted = False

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
        """Unlike the inherited one, this can be aborted."""
        candidates = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        for candidate in candidates:
            try:
                self._connect_to(candidate[0], candidate[4])
                return
            except OSError as error:
                if self._socket:
                    self._socket.close()
                if candidate is candidates[-1] or isinstance(error, ssl.SSLError):
                    raise

    def _connect_to(self, family: socket.AddressFamily, address: tuple[object, ...]) -> None:
        sock = socket.socket(family)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = sock = self._tls.wrap_socket(sock, server_hostname=self.host) if self._tls else sock
        sock.settimeout(CONNECT_SECONDS)
        self._raise_if_aborted()
        sock.connect(address)
        self._raise_if_aborted()
        sock.settimeout(None)  # from here on, the attempt bounds the whole exchange
        self.sock = sock

    def abort(self) -> None:
        self._aborted = True
        if self._socket:
            with contextlib.suppress(OSError):
                # Not SSLSocket's own, after which the other thread would go on writing in clear.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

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
        self._raise_if_aborted()
        self.request(method, path, body, headers)
        with self.getresponse() as response:
            chunks, size = [], 0
            # Not `read`, which takes a chunk of negative length as permission to read without end.
            while size + (response.length or 0) <= limit and (chunk := response.read1(1 << 18)):
                chunks.append(chunk)
                size += len(chunk)
            if size + (response.length or 0) > limit:
                raise MalformedError(f"it is longer than {limit:,} bytes")
            if response.length:
                raise ConnectionResetError("the answer broke off")
        self._raise_if_aborted()  # or a body with no stated length, cut by `abort`, would pass for whole
        self.answered_at = time.monotonic()
        return Answer(response.status, response.headers, b"".join(chunks))

    def _raise_if_aborted(self) -> None:
        if self._aborted:
            raise ConnectionAbortedError("given up")


class Pool:
    """The connections to one server. Threads share it, which a deque and a set allow without a lock."""

    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        self._address, self._tls = address, tls
        self._idle: deque[Connection] = deque()
        self._lent: set[Connection] = set()
        self._closed = False
        weakref.finalize(self, _close_all, self._idle)

    @contextlib.contextmanager
    def lend(self, attempt: Attempt) -> Iterator[Connection]:
        """A connection for one thread, which is aborted if the attempt is abandoned."""
        connection, reusable = self._take(), False
        self._lent.add(connection)
        if self._closed:
            connection.abort()
        attempt.stop_with(connection.abort)
        try:
            yield connection
            reusable = True
        finally:
            attempt.stop_with(lambda: None)  # before looking, so that no later `abandon` hits the next borrower
            self._lent.remove(connection)
            if reusable and not attempt.abandoned and len(self._idle) < MAX_IDLE:
                self._idle.append(connection)
            else:
                connection.close()
            if self._closed:
                self.close_idle()

    def close_idle(self) -> None:
        _close_all(self._idle)

    def close(self) -> None:
        """Abort the requests in progress and all later ones, and keep no connection."""
        self._closed = True
        for connection in self._lent.copy():
            connection.abort()
        self.close_idle()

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
