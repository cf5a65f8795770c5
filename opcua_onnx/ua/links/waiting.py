"""How a link's tasks wait for work."""

import asyncio


async def wait(event: asyncio.Event, seconds: float) -> None:
    """Until the event is set, which the time's end does too. The loop always gets a turn."""
    if seconds <= 0 or event.is_set():
        await asyncio.sleep(0)
        return
    timer = asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
