"""Blocking work that must hold up neither the event loop nor a shutdown."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

_NAME = "off-loop"
_T = TypeVar("_T")


def is_at_work() -> bool:
    """Whether any such work is still going on, though nobody may be waiting for it."""
    return any(thread.name == _NAME for thread in threading.enumerate())


async def off_loop(work: Callable[[], _T]) -> _T:
    """Like asyncio.to_thread, whose few threads are shared by all and waited for at exit."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[_T] = loop.create_future()

    def settle(outcome: _T | Exception) -> None:
        if future.cancelled():
            return
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    def run() -> None:
        outcome: _T | Exception
        try:
            outcome = work()
        except Exception as error:
            outcome = error
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, outcome)

    threading.Thread(target=run, name=_NAME, daemon=True).start()
    return await future
