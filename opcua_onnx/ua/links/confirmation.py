"""Whether a PLC holds what was written to it. Of all the answers to a Write, only a plain Good says so."""

import asyncio
from typing import NamedTuple

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.tag import Clock
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.operations import Item, encode_value
from opcua_onnx.ua.client.structures import StructureError
from opcua_onnx.ua.links.remote_tag import RemoteTag, as_array, element
from opcua_onnx.ua.links.resolving import IGNORES_RANGES
from opcua_onnx.ua.stack.encoding.binary import Variant

_CODE = 0xFFFF_0000  # the severity and the subcode, without the flags (Part 4, 7.38.1)


class Write(NamedTuple):
    """One value for one tag. It has the tag's items, which the tag may lose while the Write is under way."""

    tag: RemoteTag
    item: Item
    whole: Item  # the variable, of which `item` may be an element
    variant: Variant


def is_taken(status: int) -> bool:
    """After GoodClamped, GoodLocalOverride or any Uncertain code, the tag may hold something else."""
    return not status & _CODE


async def confirm(
    connection: Connection, writes: list[Write], statuses: list[int], clock: Clock, poll: float, limit: float
) -> None:
    """Read back what is in doubt, for up to `limit` seconds, and correct `statuses`.

    A gateway answers GoodCompletesAsynchronously when it does not know whether the device has the value (Part 4,
    5.11.4.4). A PLC that ignores an IndexRange answers Good, so an element is in doubt until it has once changed.
    """
    pending = [
        at
        for at, status in enumerate(statuses)
        if status & _CODE == StatusCodes.GoodCompletesAsynchronously or (writes[at].tag.unproven and is_taken(status))
    ]
    deadline = clock.monotonic() + limit
    while pending:
        for at, readings in zip(
            pending, await connection.read_items([[writes[at].whole] for at in pending]), strict=True
        ):
            tag, (whole, status, _) = writes[at].tag, readings[writes[at].whole]
            if is_taken(status) and _holds(whole, writes[at]):
                statuses[at] = StatusCodes.Good
                if tag.unproven and not _holds(tag.unproven, writes[at]):
                    tag.unproven = None
            elif is_taken(statuses[at]) and is_taken(status):
                statuses[at], tag.ignores_range = StatusCodes.BadWriteNotSupported, True
                tag.lose(IGNORES_RANGES, statuses[at])
            elif is_taken(statuses[at]):
                statuses[at] = status
        pending = [at for at in pending if statuses[at] & _CODE == StatusCodes.GoodCompletesAsynchronously]
        if not pending or clock.monotonic() + poll > deadline:
            return
        await asyncio.sleep(poll)


def _holds(whole: Variant, write: Write) -> bool:
    held, written = as_array(whole), write.variant
    if (index := write.item.index) is not None:
        if write.tag.unproven and as_array(write.tag.unproven)[2] != held[2]:
            return False  # the element has replaced the array
        try:
            held, written = element(held, index), element(written, 0)
        except StructureError:
            return False
    # As bytes, since a Float is rounded only when it is encoded.
    return held[0] == written[0] and encode_value((*held[:2], None)) == encode_value((*written[:2], None))
