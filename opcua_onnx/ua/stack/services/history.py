"""HistoryRead of raw values (Part 4, 5.11.3; Part 11, 6.5.3). The store is read off the loop, a page at a time."""

import asyncio
import os
import struct
from dataclasses import dataclass, replace

from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.core.history import HistoryBusyError, HistoryError, Sample, TagHistory
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import EMPTY, NO_EXTENSION_OBJECT, NULL_ID, NULL_LENGTH, NodeId, Reader
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.attributes import check_encoding
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.space.nodes import VALUE, Variable

_RAW = binary.node_id(ObjectIds.ReadRawModifiedDetails_Encoding_DefaultBinary)
_HISTORY_DATA = binary.node_id(ObjectIds.HistoryData_Encoding_DefaultBinary) + b"\x01"
_RAW_DETAILS = struct.Struct("<?qqI?")
_RESULT_OVERHEAD = 50  # bytes, with a continuation point
_ENCODED_AT_ONCE = 500  # values; then the event loop gets its turn
_SECOND = 1_000_000_000

_running: set[asyncio.Task[None]] = set()  # the loop itself holds a task only weakly


@dataclass(frozen=True, slots=True)
class _Cursor:
    """What is left of one node's read. It is also what a continuation point stands for."""

    position: int  # the first time that is still to be read
    end: int | None  # not included
    step: int  # 1, or -1 in reverse
    count: int  # with an end, the most in one response, or 0; without, the most that are left
    bounds: bool
    begun: bool = False
    node: NodeId = NULL_ID

    def is_past(self, sample: Sample) -> bool:
        return self.end is not None and (sample.time - self.end) * self.step >= 0


def _details(reader: Reader) -> _Cursor | int:
    """Where every node's read begins, or the status that refuses it."""
    kind = reader.node_id()
    body = reader.bytes() if reader.boolean() else b""
    if kind != _RAW:
        return int(StatusCodes.BadHistoryOperationUnsupported if body else StatusCodes.BadHistoryOperationInvalid)
    modified, first, second, count, bounds = _RAW_DETAILS.unpack_from(body)
    start, end = binary.nanoseconds(first), binary.nanoseconds(second)
    if modified:
        return int(StatusCodes.BadHistoryOperationUnsupported)
    if start is not None and end is not None:
        return _Cursor(start, end + (start == end and not bounds), -1 if end < start else 1, count, bounds)
    if count and start is not None:
        return _Cursor(start, None, 1, count, bounds)
    if count and end is not None:
        return _Cursor(end, None, -1, count, bounds)
    return int(StatusCodes.BadHistoryOperationInvalid)  # two of the three are needed


async def _next_values(history: TagHistory, cursor: _Cursor, most: int) -> tuple[list[Sample], bool]:
    """At most this many, with the bounds of Part 11, 4.4, and whether more follow."""
    found, position, reverse = [], cursor.position, cursor.step < 0
    if cursor.bounds and not cursor.begun:
        found = await history.read(position, 1, not reverse) or [Sample(position, StatusCodes.BadBoundNotFound, None)]
        position += cursor.step
    ahead = await history.read(position, most + 1, reverse)
    past = next((index for index, sample in enumerate(ahead) if cursor.is_past(sample)), None)
    found += ahead if past is None else ahead[: past + cursor.bounds]
    if cursor.bounds and past is None and len(ahead) <= most:
        previous = found[-1].time if found else position - cursor.step
        time = previous + cursor.step * _SECOND if cursor.end is None else cursor.end
        found.append(Sample(time, StatusCodes.BadBoundNotFound, None))
    return found[:most], len(found) > most


def _after(cursor: _Cursor, given: list[Sample]) -> _Cursor | None:
    last = max if cursor.step > 0 else min
    position = last(given[-1].time, cursor.position - cursor.step * cursor.begun) + cursor.step
    count = cursor.count if cursor.end is not None else cursor.count - len(given)
    return replace(cursor, position=position, count=count, begun=True) if count or cursor.end is not None else None


class _Reads:
    """The nodes of one request, which share the room in its response."""

    def __init__(self, request: Request, details: _Cursor | int, stamps: int, nodes: int) -> None:
        self._request, self._details, self._stamps = request, details, stamps
        limits = request.server.limits
        self._most = max(1, min(limits.history_values_per_node, limits.history_values // nodes))
        self._room = min(request.room, limits.history_bytes) // nodes - _RESULT_OVERHEAD

    async def read(self, identifier: NodeId, index_range: str, encoding: str, point: bytes) -> bytes:
        request = self._request
        cursor = request.session.history_points.pop(point, None) if point else self._details
        if (node := request.server.space.nodes.get(identifier)) is None:
            raise ServiceError(StatusCodes.BadNodeIdUnknown)
        if isinstance(cursor, int):
            raise ServiceError(cursor)
        if not isinstance(cursor, _Cursor) or cursor.node not in (NULL_ID, identifier):
            raise ServiceError(StatusCodes.BadContinuationPointInvalid)
        if not isinstance(node, Variable) or node.tag.history is None:
            raise ServiceError(StatusCodes.BadHistoryOperationUnsupported)
        check_encoding(node, VALUE, encoding)
        if index_range:
            raise ServiceError(StatusCodes.BadIndexRangeNoData)  # only scalars are recorded
        samples, more = await _next_values(node.tag.history, cursor, min(cursor.count or self._most, self._most))
        values = await self._encode(node.kind, samples)
        rest = _after(cursor, samples[: len(values)]) if more or len(values) < len(samples) else None
        point = self._keep(replace(rest, node=identifier)) if rest else b""
        return _result(0 if values else StatusCodes.GoodNoData, point, values)

    async def _encode(self, kind: int, samples: list[Sample]) -> list[bytes]:
        """As many as there is room for, and at least one."""
        values: list[bytes] = []
        room = self._room
        for time, status, value in samples:
            encoded = binary.encode_data_value(kind, value, status, time, time, self._stamps)
            if (room := room - len(encoded)) < 0 and values:
                break
            values.append(encoded)
            if not len(values) % _ENCODED_AT_ONCE:
                await asyncio.sleep(0)
        return values

    def _keep(self, cursor: _Cursor) -> bytes:
        """At the limit, the oldest point makes way (Part 4, 7.9)."""
        points, point = self._request.session.history_points, os.urandom(16)
        if len(points) >= self._request.server.limits.continuation_points:
            del points[next(iter(points))]
        points[point] = cursor
        return point


def _result(status: int, point: bytes = b"", values: list[bytes] | None = None) -> bytes:
    data = NO_EXTENSION_OBJECT if values is None else _HISTORY_DATA + binary.encode_bytes(binary.encode_array(values))
    return binary.uint32(status) + (binary.encode_bytes(point) if point else NULL_LENGTH) + data


def _operation(reader: Reader) -> tuple[NodeId, str, str, bytes]:
    identifier, index_range = reader.node_id(), reader.string()
    reader.position += 2  # the namespace of the encoding's name
    return identifier, index_range, reader.string(), reader.bytes()


async def _answer(request: Request, reads: _Reads, operations: list[tuple[NodeId, str, str, bytes]]) -> None:
    results = []
    try:
        for operation in operations:
            if request.channel.closed:
                return
            try:
                results.append(await reads.read(*operation))
            except ServiceError as error:
                results.append(_result(error.status))
            except HistoryBusyError as error:
                raise ServiceError(StatusCodes.BadServerTooBusy, str(error)) from None
            except HistoryError as error:
                audit.refused(request.session, "a HistoryRead", StatusCodes.BadDataUnavailable, str(error))
                results.append(_result(StatusCodes.BadDataUnavailable))
        request.respond(binary.encode_array(results) + EMPTY)
    except Exception as error:
        request.refuse("HistoryRead", error)
    finally:
        request.channel.pending_calls -= 1


def history_read(request: Request) -> bytes | None:
    reader, server, channel = request.reader, request.server, request.channel
    if not server.has_history:
        raise ServiceError(StatusCodes.BadServiceUnsupported, "this server keeps no history: see `server.history`")
    details, stamps, release = _details(reader), reader.uint32(), reader.boolean()
    operations = reader.operations(lambda: _operation(reader), server.limits.continuation_points)
    if release:
        points = request.session.history_points
        known = [not point or points.pop(point, None) for *_, point in operations]
        return (
            binary.encode_array([_result(0 if ok else StatusCodes.BadContinuationPointInvalid) for ok in known]) + EMPTY
        )
    if stamps >= binary.NEITHER:
        raise ServiceError(StatusCodes.BadTimestampsToReturnInvalid)
    if channel.pending_calls >= server.limits.pending_calls:
        raise ServiceError(StatusCodes.BadServerTooBusy, f"{channel.pending_calls} requests have no answer yet")
    channel.pending_calls += 1
    task = asyncio.create_task(_answer(request, _Reads(request, details, stamps, len(operations)), operations))
    _running.add(task)
    task.add_done_callback(_running.discard)
    return None
