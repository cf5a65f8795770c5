import asyncio
import inspect
import time


async def until(condition, timeout=20, pause=0.01):
    """Wait for a function, plain or async, to give something true, and give that."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"still false after {timeout} s: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(pause)
