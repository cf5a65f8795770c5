"""Runs a server in this process until it is told to stop."""

import asyncio
import contextlib
import faulthandler
import logging
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable

from opcua_onnx.app import App
from opcua_onnx.system.logs import drain_log
from opcua_onnx.system.off_loop import is_at_work

if sys.platform == "win32":
    new_event_loop = asyncio.new_event_loop
else:
    from uvloop import new_event_loop  # takes about a seventh off a cycle

STOP_SECONDS = 4.3
LAST_RESORT_SECONDS = 4.8

log = logging.getLogger(__name__)


def _leave(why: str = "") -> None:
    """Exit without tearing the interpreter down: ONNX Runtime aborts if that happens under one of its calls."""
    if why:
        log.warning("%s, and is left behind", why)
    drain_log()
    os._exit(0)


async def leave_on(stop: asyncio.Event) -> None:
    """For the start, when nothing is served yet and a model may take minutes to load."""
    await stop.wait()
    log.info("stopped during the start")
    _leave()


def on_reload_signal(act: Callable[[], None]) -> None:
    """Call back on the loop at each SIGUSR1, which Windows lacks."""
    if sys.platform != "win32":
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGUSR1, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(act))


def run_until_stopped(main: Callable[[asyncio.Event], Awaitable[App]]) -> None:
    """`main` serves until the event is set, by SIGTERM or Ctrl-C. The process is gone within five seconds of that."""
    deadline = threading.Timer(STOP_SECONDS, _leave, ["some work did not end in time"])
    deadline.daemon = True

    async def until_signalled() -> App:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        first = iter([True])

        def on_signal(*_: object) -> None:
            if next(first, False) and not loop.is_closed():
                loop.call_soon_threadsafe(stop.set)
                with contextlib.suppress(RuntimeError):  # each takes a thread, and the stop must go ahead without
                    deadline.start()
                    # This one needs no interpreter lock, and outlasts the interpreter's threads.
                    nowhere = os.open(os.devnull, os.O_WRONLY)
                    faulthandler.dump_traceback_later(LAST_RESORT_SECONDS, file=nowhere, exit=True)

        for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
            if hasattr(signal, name):  # not loop.add_signal_handler, which Windows lacks
                signal.signal(getattr(signal, name), on_signal)
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
            signal.signal(signal.SIGHUP, on_signal)  # the terminal has closed, and the PLCs must still be told
        return await main(stop)

    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        try:
            app = runner.run(until_signalled())
        finally:
            drained = drain_log()
    if not app.stopped_cleanly:
        _leave("an inference would not stop")
    if is_at_work() or not drained:  # on a load or a request that nobody waits for, or stuck on stderr
        _leave()
    deadline.cancel()
