"""Whether a PLC holds what was written to it. Of all the answers to a Write, only a plain Good says so."""

import asyncio
from typing import Any

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.client.connection import Connection

_CODE = 0xFFFF_0000  # the severity and the subcode, without the flags (Part 4, 7.38.1)


def is_taken(status: int) -> bool:
    """After GoodClamped, GoodLocalOverride or any Uncertain code, the tag may hold something else."""
    return not status & _CODE


async def confirm(
    connection: Connection, writes: list[tuple[Any, Any]], statuses: list[int], clock: Clock, poll: float, limit: float
) -> None:
    """Turn each GoodCompletesAsynchronously into Good if its value can be read back within `limit` seconds.

    A gateway answers so when it does not know whether the device has the value (Part 4, 5.11.4.4).
    """
    pending = [at for at, status in enumerate(statuses) if status & _CODE == StatusCodes.GoodCompletesAsynchronously]
    deadline = clock.monotonic() + limit
    while pending:
        for at, result in zip(pending, await connection.read([writes[at][0] for at in pending]), strict=True):
            if is_taken(result.StatusCode.value) and _elements(result.Value) == _elements(writes[at][1]):
                statuses[at] = StatusCodes.Good
        if not (pending := [at for at in pending if statuses[at]]) or clock.monotonic() + poll > deadline:
            return
        await asyncio.sleep(poll)


def _elements(variant: Any) -> list[Any]:
    value = variant.Value
    if isinstance(value, bytes):  # how some servers send an array of Byte
        return list(value)
    if value is None and variant.VariantType is ua.VariantType.String:
        return [""]
    return ua.flatten(value) if isinstance(value, list) else [value]
