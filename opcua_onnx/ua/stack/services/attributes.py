"""The Attribute service set (Part 4, 5.11): Read and Write. Each request is served in one step of the event loop."""

import asyncio
import logging
import struct
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.users import Role
from opcua_onnx.core.quality import BAD
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import EMPTY, NULL_LENGTH, NodeId, Reader, Variant, encode_data_value
from opcua_onnx.ua.stack.encoding.index_range import parse_range, select
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.space.handlers import WriteBatch
from opcua_onnx.ua.stack.space.nodes import OBJECT, POLLED_INTERVAL, VALUE, VARIABLE, Method, Node, Variable

LOGGED_REFUSALS = 20  # of one Write request

_READ, _WRITE, _HISTORY_READ, _STATUS_AND_TIMESTAMP_WRITE = 0x01, 0x02, 0x04, 0x60
_READ_PARAMETERS = struct.Struct("<dI")
_WHOLE_VALUE_AS_IT_IS = binary.WHOLE_VALUE + b"\0\0" + NULL_LENGTH

log = logging.getLogger(__name__)


def read_value_id(reader: Reader) -> tuple[NodeId, int, str, str]:
    """A node, an attribute, an index range and the name of an encoding."""
    identifier = reader.node_id()
    if reader.data.startswith(_WHOLE_VALUE_AS_IT_IS, reader.position):
        reader.position += len(_WHOLE_VALUE_AS_IT_IS)
        return identifier, VALUE, "", ""
    attribute, index_range = reader.uint32(), reader.string()
    reader.position += 2
    return identifier, attribute, index_range, reader.string()


def check_encoding(node: Node, attribute: int, encoding: str) -> None:
    if encoding and (attribute != VALUE or not isinstance(node, Variable)):
        raise ServiceError(StatusCodes.BadDataEncodingInvalid)
    if encoding not in ("", "Default Binary"):
        raise ServiceError(StatusCodes.BadDataEncodingUnsupported)


def read(request: Request) -> bytes:
    reader, server = request.reader, request.server
    max_age, stamps = reader.unpack(_READ_PARAMETERS)
    if not max_age >= 0:
        raise ServiceError(StatusCodes.BadMaxAgeInvalid)
    if stamps > binary.NEITHER:
        raise ServiceError(StatusCodes.BadTimestampsToReturnInvalid)
    nodes, room, results = server.space.nodes, request.room, []
    for _ in range(reader.operation_count(server.limits.nodes_per_request)):
        identifier, attribute, index_range, encoding = read_value_id(reader)
        try:
            if (node := nodes.get(identifier)) is None:
                raise ServiceError(StatusCodes.BadNodeIdUnknown)
            if encoding:
                check_encoding(node, attribute, encoding)
            if attribute == VALUE and isinstance(node, Variable):
                if node.refresh:
                    node.refresh()
                tag = node.tag
                value = (
                    select(tag.value, parse_range(index_range)) if index_range and tag.value is not None else tag.value
                )
                result = encode_data_value(node.kind, value, tag.status_code, tag.source_time, tag.server_time, stamps)
            else:
                kind, value = attribute_of(node, attribute, request.session.role)
                if index_range:
                    value = select(
                        value if attribute == ua.AttributeIds.ArrayDimensions else None, parse_range(index_range)
                    )
                result = encode_data_value(kind, value, 0, 0, server.clock.wall(), binary.without_source(stamps))
        except ServiceError as error:
            result = binary.encode_refusal(error.status)
        results.append(result)
        if (room := room - len(result)) < 0:
            raise ServiceError(StatusCodes.BadResponseTooLarge, "the values do not fit into one message")
    return binary.encode_array(results) + EMPTY


def attribute_of(node: Node, attribute: int, role: int) -> tuple[int, Any]:
    """The built-in type and value of any attribute but Value, as this role sees it."""
    ids = ua.AttributeIds
    match attribute:
        case ids.NodeId:
            return binary.NODE_ID, node.id
        case ids.NodeClass:
            return binary.INT32, node.node_class
        case ids.BrowseName:
            return binary.VARIANT, ua.Variant(ua.QualifiedName(node.name, node.namespace))
        case ids.DisplayName:
            return binary.LOCALIZED_TEXT, node.name
        case ids.Description:
            return binary.LOCALIZED_TEXT, node.description
        case ids.WriteMask | ids.UserWriteMask:
            return binary.UINT32, 0
        case ids.EventNotifier if node.node_class == OBJECT:
            return binary.BYTE, int(node.event_sinks is not None)
        case ids.Executable | ids.UserExecutable if isinstance(node, Method):
            callable_here = node.handler is not None
            return binary.BOOLEAN, callable_here and (attribute == ids.Executable or role >= node.role)
        case ids.DataType if isinstance(node, Variable):
            return binary.NODE_ID, node.data_type
        case ids.ValueRank if isinstance(node, Variable):
            return binary.INT32, node.rank
        case ids.ArrayDimensions if isinstance(node, Variable):
            return binary.UINT32, np.array(node.dimensions or [0] * node.rank, np.uint32) if node.rank > 0 else None
    if isinstance(node, Variable) and node.node_class == VARIABLE:
        match attribute:
            case ids.AccessLevel | ids.AccessLevelEx:
                return binary.BYTE if attribute == ids.AccessLevel else binary.UINT32, access_level(node, Role.ENGINEER)
            case ids.UserAccessLevel:
                return binary.BYTE, access_level(node, role)
            case ids.MinimumSamplingInterval:
                return binary.DOUBLE, POLLED_INTERVAL * 1000 if node.polled else 0.0
            case ids.Historizing:
                return binary.BOOLEAN, node.tag.history is not None
    if node.attributes and attribute in node.attributes:
        return binary.VARIANT, node.attributes[attribute]
    raise ServiceError(StatusCodes.BadAttributeIdInvalid)


def access_level(variable: Variable, role: int) -> int:
    reading = _READ if variable.tag.history is None else _READ | _HISTORY_READ
    if variable.writable is None or role < variable.writable.role:
        return reading
    return reading | _WRITE | (_STATUS_AND_TIMESTAMP_WRITE if variable.writable.keeps_status else 0)


_Write = tuple[NodeId, int, str, Variant, int, int | None]


def _write_value(reader: Reader) -> _Write:
    identifier = reader.node_id()
    if plain := reader.plain_write():
        variant, status, source_time = plain
        return identifier, VALUE, "", variant, status, source_time
    return identifier, reader.uint32(), reader.string(), *reader.data_value()


def write(request: Request) -> bytes | None:
    reader, server = request.reader, request.server
    # All of it is decoded first: a request that is cut short changes nothing.
    writes = [_write_value(reader) for _ in range(reader.operation_count(server.limits.nodes_per_request))]
    request.require_room(4 * len(writes) + 8)
    batch = WriteBatch(server.clock.wall(), server.clock.monotonic())
    results, commands, nodes = [0] * len(writes), [], server.space.nodes
    for position, operation in enumerate(writes):
        node = nodes.get(operation[0])
        if isinstance(node, Variable) and node.writable and node.writable.order:
            commands.append((node.writable.order, position, node))
        else:
            results[position] = _apply(request, node, operation, batch, position)
    for step in batch.after_data:
        step(batch)
    for _, position, node in sorted(commands):
        results[position] = _apply(request, node, writes[position], batch, position)
    if batch.saving:
        _answer_when_saved(request, writes, results, batch)
        return None
    return binary.encode_numbers(results) + EMPTY


def _answer_when_saved(request: Request, writes: list[_Write], results: list[int], batch: WriteBatch) -> None:
    """The connection goes on meanwhile."""
    written = {at: (repr(request.server.space.nodes.get(writes[at][0])), writes[at][3][1]) for at in batch.saving}

    def answer(_: object) -> None:
        request.channel.pending_calls -= 1
        for position, (node, value) in written.items():
            if failure := batch.saving[position].result():
                results[position] = StatusCodes.BadResourceUnavailable
                audit.refused(request.session, f"a write to {node}", results[position], failure)
            else:
                audit.log.info("%s wrote %s to %s", request.session, audit.quoted(value), node)
        request.respond(binary.encode_numbers(results) + EMPTY)

    request.reader.data = b""
    request.channel.pending_calls += 1
    asyncio.gather(*batch.saving.values()).add_done_callback(answer)


def _apply(request: Request, node: Node | None, operation: _Write, batch: WriteBatch, position: int) -> int:
    identifier, attribute, index_range, variant, status, source_time = operation
    try:
        if node is None:
            raise ServiceError(StatusCodes.BadNodeIdUnknown)
        if attribute != VALUE or not isinstance(node, Variable):
            attribute_of(node, attribute, 0)
            raise ServiceError(StatusCodes.BadNotWritable)
        if (writable := node.writable) is None:
            raise ServiceError(StatusCodes.BadNotWritable)
        if request.session.role < writable.role:
            raise ServiceError(StatusCodes.BadUserAccessDenied, f"it takes an {writable.role.name.lower()}")
        if status and not writable.keeps_status:
            raise ServiceError(StatusCodes.BadWriteNotSupported, "it takes no StatusCode")
        stamp = batch.now if source_time is None else source_time
        if index_range:
            part = parse_range(index_range)
            if writable.write_range is None:
                raise ServiceError(StatusCodes.BadIndexRangeNoData, "it is not an array")
            values = _conform(request, node, variant, whole=False)
            if len(values) != part.stop - part.start:
                raise ServiceError(StatusCodes.BadIndexRangeDataMismatch, "the range and the array differ in length")
            writable.write_range(part.start, values, status, stamp, batch)
        elif writable.is_retained:
            if request.channel.pending_calls >= request.server.limits.pending_calls:
                raise ServiceError(StatusCodes.BadServerTooBusy, "earlier requests are still waiting for the disk")
            if saving := writable.write(_conform(request, node, variant, whole=True), status, stamp, batch):
                batch.saving[position] = saving
        elif variant[0] == node.kind != binary.STRING and variant[2] is None and node.rank < 0:
            writable.write(variant[1], status, stamp, batch)
        elif variant[0] == binary.NULL and status >= BAD:
            writable.write(None, status, stamp, batch)
        else:
            writable.write(_conform(request, node, variant, whole=True), status, stamp, batch)
    except ServiceError as error:
        batch.refused.append(identifier)
        if len(batch.refused) <= LOGGED_REFUSALS:
            name = audit.quoted(binary.to_asyncua(identifier).to_string())
            audit.refused(request.session, f"a write to {name}", error.status, error.reason)
        return error.status
    except Exception:  # the writes before it have been applied, so the client must still get each result
        batch.refused.append(identifier)
        log.exception("a write to %r failed", node)
        return int(StatusCodes.BadInternalError)
    if writable.role is Role.ENGINEER and not writable.is_retained:
        audit.log.info("%s wrote %s to %r", request.session, audit.quoted(variant[1]), node)
    return 0


def _conform(request: Request, node: Variable, variant: Variant, whole: bool) -> Any:
    assert node.writable
    writable = node.writable
    try:
        value = binary.conform(
            variant, node.kind, node.rank > 0, writable.matrix if whole else None, request.reader.limits
        )
        if whole and writable.takes and not writable.takes(len(value)):
            raise ServiceError(StatusCodes.BadTypeMismatch)
    except ServiceError as error:
        wanted = binary.describe(node.kind, [writable.length] if node.rank > 0 else None)
        raise ServiceError(
            error.status, error.reason or f"it takes {wanted}, not {binary.describe(variant[0], variant[2])}"
        ) from None
    return value
