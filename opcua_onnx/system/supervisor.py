"""Tells systemd that the server is ready, alive and stopping (sd_notify). Under anything else it does nothing."""

import contextlib
import os
import socket
from collections.abc import Iterator

from opcua_onnx.core.tag import Clock
from opcua_onnx.system.timers import Ticker


def _notify(state: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notice:
            notice.setblocking(False)
            notice.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)


@contextlib.contextmanager
def supervised(status: str, clock: Clock) -> Iterator[None]:
    """The watchdog is fed from the event loop, so it trips when that hangs, and not when a model is merely bad."""
    _notify(f"READY=1\nSTATUS={status}")
    microseconds, ticker = os.environ.get("WATCHDOG_USEC", ""), None
    if microseconds.isdecimal() and int(microseconds) and os.environ.get("WATCHDOG_PID") in (None, str(os.getpid())):
        ticker = Ticker(int(microseconds) / 3e6, lambda _: _notify("WATCHDOG=1"), clock, clock.monotonic())
    try:
        yield
    finally:
        if ticker:
            ticker.cancel()
        _notify("STOPPING=1")
