"""Runs a server in this process until it is told to stop."""

import asyncio
import logging
import os
import signal
from collections.abc import Awaitable, Callable

from opcua_onnx.app import App

log = logging.getLogger(__name__)


def run_until_stopped(main: Callable[[asyncio.Event], Awaitable[App]]) -> None:
    """`main` serves until the event is set, by SIGTERM or Ctrl-C."""

    async def supervised() -> App:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
            if hasattr(signal, name):  # not loop.add_signal_handler, which Windows lacks
                signal.signal(getattr(signal, name), lambda *_: loop.is_closed() or loop.call_soon_threadsafe(stop.set))
        return await main(stop)

    if not asyncio.run(supervised()).stopped_cleanly:
        log.warning("an inference would not stop, and is left behind")
        logging.shutdown()
        os._exit(0)  # ONNX Runtime aborts if the interpreter is torn down under a run
