"""The View service set (Part 4, 5.9)."""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack.encoding.binary import (
    EMPTY,
    NULL_ID,
    NULL_LENGTH,
    NodeId,
    Reader,
    encode_array,
    encode_bytes,
    encode_string,
    uint32,
)
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.space.nodes import HAS_SUBTYPE, REFERENCE_TYPE, AddressSpace, Node, Reference

MAX_PATH_LENGTH = 32
FORWARD, INVERSE, BOTH = range(3)

_RESULT_BYTES = 28  # a status, a continuation point and a count
_VIEW_AND_MAXIMUM = struct.Struct("<12xI")
_MASKS = struct.Struct("<?II")
_PATH_STEP = struct.Struct("<??H")


class _Remainder(NamedTuple):
    references: list[Reference]
    page_size: int
    result_mask: int


class _Filters:
    """Tests for reference types, each worked out once in a request."""

    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._known: dict[tuple[NodeId, bool], set[NodeId]] = {}

    def matching(self, kind: NodeId, subtypes: bool) -> Callable[[NodeId], bool]:
        if kind == NULL_ID:
            return lambda _: True
        if (kind, subtypes) not in self._known:
            root = self._space.nodes.get(kind)
            if root is None or root.node_class != REFERENCE_TYPE:
                raise ServiceError(StatusCodes.BadReferenceTypeIdInvalid)
            members = [root]
            for member in members if subtypes else ():
                members += member.targets(HAS_SUBTYPE)
            self._known[kind, subtypes] = {member.id for member in members}
        return self._known[kind, subtypes].__contains__


def _describe(reference: Reference, mask: int) -> bytes:
    kind, forward, node = reference
    name = encode_string(node.name)
    return b"".join(
        (
            kind if mask & 1 else NULL_ID,
            b"\1" if forward and mask & 2 else b"\0",
            node.id,
            node.namespace.to_bytes(2, "little") + name if mask & 8 else b"\0\0" + NULL_LENGTH,
            b"\2" + name if mask & 16 else b"\0",
            uint32(node.node_class if mask & 4 else 0),
            node.type_definition.id if mask & 32 and node.type_definition else NULL_ID,
        )
    )


class _Pages:
    """Cuts the results of one request to the client's maximum and ours."""

    def __init__(self, request: Request, count: int) -> None:
        self._points, self._limits = request.session.continuations, request.reader.limits
        self._left = self._limits.references_per_response
        self._room = request.room - 8 - count * _RESULT_BYTES
        self._made = 0

    def page(self, remainder: _Remainder) -> bytes:
        references, page_size, mask = remainder
        described: list[bytes] = []
        for reference in references[: min(page_size, self._left)]:
            encoded = _describe(reference, mask)
            if (described or self._left < self._limits.references_per_response) and len(encoded) > self._room:
                break
            described.append(encoded)
            self._room -= len(encoded)
        self._left -= len(described)
        point = None
        if len(described) < len(references):
            if self._made >= self._limits.continuation_points:
                return _no_references(StatusCodes.BadNoContinuationPoints)
            if len(self._points) >= self._limits.continuation_points:  # an earlier request's is released (Part 4, 7.9)
                del self._points[next(iter(self._points))]
            self._made += 1
            self._points[point := os.urandom(16)] = remainder._replace(references=references[len(described) :])
        return uint32(0) + encode_bytes(point) + encode_array(described)


def _no_references(status: int) -> bytes:
    return uint32(status) + NULL_LENGTH + EMPTY


def browse(request: Request) -> bytes:
    reader, space = request.reader, request.server.space
    if reader.node_id() != NULL_ID:
        raise ServiceError(StatusCodes.BadViewIdUnknown)
    limit = reader.limits.references_per_node
    page_size = min(reader.unpack(_VIEW_AND_MAXIMUM)[0] or limit, limit)
    operations = reader.operations(
        lambda: (space.nodes.get(reader.node_id()), reader.uint32(), reader.node_id(), reader.unpack(_MASKS)),
        reader.limits.nodes_per_browse,
    )
    filters, pages, results = _Filters(space), _Pages(request, len(operations)), []
    for node, direction, kind, (subtypes, classes, mask) in operations:
        try:
            if node is None:
                raise ServiceError(StatusCodes.BadNodeIdUnknown)
            if direction > BOTH:
                raise ServiceError(StatusCodes.BadBrowseDirectionInvalid)
            matches = filters.matching(kind, subtypes)
            references = [
                reference
                for reference in node.references
                if (direction == BOTH or reference.forward == (direction == FORWARD))
                and matches(reference.kind)
                and (not classes or classes & reference.target.node_class)
            ]
            results.append(pages.page(_Remainder(references, page_size, mask)))
        except ServiceError as error:
            results.append(_no_references(error.status))
    return encode_array(results) + EMPTY


def browse_next(request: Request) -> bytes:
    reader, results = request.reader, []
    release, points = reader.boolean(), reader.operations(reader.bytes, reader.limits.nodes_per_browse)
    pages = _Pages(request, len(points))
    for remainder in [request.session.continuations.pop(point, None) for point in points]:
        if remainder is None:
            results.append(_no_references(StatusCodes.BadContinuationPointInvalid))
        else:
            results.append(_no_references(0) if release else pages.page(remainder))
    return encode_array(results) + EMPTY


def translate_browse_paths(request: Request) -> bytes:
    reader, space = request.reader, request.server.space
    filters, results = _Filters(space), []
    for _ in range(reader.operation_count(reader.limits.nodes_per_browse)):
        start, steps = space.nodes.get(reader.node_id()), _path(reader)
        try:
            targets = [node.id + NULL_LENGTH for node in _follow(start, steps, filters)]
            results.append(uint32(0) + encode_array(targets))
        except ServiceError as error:
            results.append(uint32(error.status) + EMPTY)
    return encode_array(results) + EMPTY


_Step = tuple[NodeId, bool, bool, int, str]


def _path(reader: Reader) -> list[_Step]:
    if (length := reader.count()) > MAX_PATH_LENGTH:
        raise ServiceError(StatusCodes.BadQueryTooComplex, f"a browse path has more than {MAX_PATH_LENGTH} steps")
    steps = []
    for _ in range(length):
        kind, (inverse, subtypes, namespace) = reader.node_id(), reader.unpack(_PATH_STEP)
        steps.append((kind, inverse, subtypes, namespace, reader.string()))
    return steps


def _follow(start: Node | None, steps: list[_Step], filters: _Filters) -> list[Node]:
    if start is None:
        raise ServiceError(StatusCodes.BadNodeIdUnknown)
    if not steps:
        raise ServiceError(StatusCodes.BadNothingToDo)
    nodes = [start]
    for kind, inverse, subtypes, namespace, name in steps:
        if not name:
            raise ServiceError(StatusCodes.BadBrowseNameInvalid)
        matches = filters.matching(kind, subtypes)
        found = {
            target: None
            for node in nodes
            for reference_type, forward, target in node.references
            if target.name == name and target.namespace == namespace and forward != inverse and matches(reference_type)
        }
        if not (nodes := list(found)):
            raise ServiceError(StatusCodes.BadNoMatch)
    return nodes


def register_nodes(request: Request) -> bytes:
    """The same ids come back: they already are one lookup away, and stay valid across a reconnect."""
    reader = request.reader
    return encode_array(reader.operations(reader.node_id, reader.limits.nodes_per_request))


def unregister_nodes(request: Request) -> bytes:
    register_nodes(request)
    return b""
