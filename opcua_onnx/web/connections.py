"""Accepts connections within a bound. asyncio's own server would not count those still in their TLS handshake."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable

MAX_CONNECTIONS = 64
HANDSHAKE_SECONDS = 10


class Connections:
    """The web server's open connections. At the limit, the oldest is closed to make room."""

    def __init__(
        self, listeners: list[socket.socket], protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        self._protocol, self._tls = protocol, tls
        self._open: dict[socket.socket, bool] = {}  # oldest first, each with whether a request on it has been accepted
        self._tasks = {asyncio.create_task(self._accept(listener)) for listener in listeners}

    def favour(self, transport: asyncio.BaseTransport | None) -> None:
        """A request on it has been accepted, so at the limit it is closed only after those that have had none."""
        if transport and (handle := transport.get_extra_info("socket")):
            for connection in self._open:
                if connection.fileno() == handle.fileno():
                    self._open[connection] = True

    async def close(self) -> None:
        for connection in list(self._open):
            self._disconnect(connection)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _accept(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:  # the peer has left, or the process is out of files
                await asyncio.sleep(0.1)
                continue
            self._open = {each: let_in for each, let_in in self._open.items() if each.fileno() >= 0}
            if len(self._open) >= MAX_CONNECTIONS:
                self._disconnect(min(self._open, key=self._open.__getitem__))
            self._open[connection] = False
            self._tasks.add(task := asyncio.create_task(self._handshake(connection)))
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)  # with a backlog, sock_accept never lets the loop run

    async def _handshake(self, connection: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                self._protocol,
                connection,
                ssl=self._tls,
                ssl_handshake_timeout=HANDSHAKE_SECONDS if self._tls else None,
            )
        except OSError:  # such as a browser that does not trust the certificate yet
            connection.close()

    def _disconnect(self, connection: socket.socket) -> None:
        """Its transport then sees the end, at whatever stage it is, and closes it."""
        del self._open[connection]
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
