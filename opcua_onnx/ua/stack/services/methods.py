"""The Method service set (Part 4, 5.12). One wrapper checks object, role and arguments for every method.

A handler answers when it is ready, and the connection goes on meanwhile. Methods in one request stay in order.
"""

import logging
from collections.abc import Sequence
from typing import Any

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import EMPTY, NodeId, Reader, Variant
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.space.conditions import CONDITION_METHODS, Condition
from opcua_onnx.ua.stack.space.handlers import Caller
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT, Method

log = logging.getLogger(__name__)

_ADDITIONAL_INFO = b"\x10"  # the mask of a DiagnosticInfo that has only this field

_Operation = tuple[NodeId, NodeId, list[Variant]]


class _Call:
    """One operation of a Call request, as its handler sees it."""

    __slots__ = ("_calls", "_method", "arguments", "session")

    def __init__(self, calls: "_Calls", method: Method, arguments: list[Any]) -> None:
        self._calls, self._method, self.arguments = calls, method, arguments
        self.session: Caller = calls.request.session

    @property
    def room(self) -> int:
        return self._calls.room

    def refuse(self, status: int, reason: str) -> None:
        self._calls.explain(reason)
        self.answer(status)

    def answer(self, status: int = 0, values: Sequence[Any] = ()) -> None:
        method = self._method
        try:
            outputs = [binary.encode_variant(o.kind, value) for o, value in zip(method.outputs, values, strict=False)]
        except binary.ENCODING_ERRORS:  # or a late answer would never be sent
            status, outputs = StatusCodes.BadEncodingError, []
        if method.audited:
            audit.log.info("%s called %r: %s", self.session, method, audit.status_name(status))
        self._calls.add(binary.uint32(status) + EMPTY + EMPTY + binary.encode_array(outputs))


class _Calls:
    __slots__ = ("_advancing", "_operations", "_reasons", "_results", "request", "room")

    def __init__(self, request: Request, operations: list[_Operation]) -> None:
        self.request, self._operations = request, operations
        self._results: list[bytes] = []
        self.room = request.room
        self._reasons: dict[int, bytes] = {}
        self._advancing = False

    def explain(self, reason: str) -> None:
        self._reasons[len(self._results)] = _ADDITIONAL_INFO + binary.encode_string(reason[:1000])

    def add(self, result: bytes) -> None:
        self.room -= len(result)
        self._results.append(result if self.room >= 0 else b"")
        if not self._advancing:
            self.advance()

    def advance(self) -> None:
        self._advancing = True
        while (done := len(self._results)) < len(self._operations) and self.room >= 0:
            self._start(*self._operations[done])
            if len(self._results) == done:
                self._advancing = False
                return
        self.request.channel.pending_calls -= 1
        if self.room < 0:
            self.request.fault(StatusCodes.BadResponseTooLarge)
        else:
            reasons = [self._reasons.get(index, b"\0") for index in range(len(self._results))] if self._reasons else []
            self.request.respond(binary.encode_array(self._results) + binary.encode_array(reasons))

    def _start(self, object_id: NodeId, method_id: NodeId, variants: list[Variant]) -> None:
        session, done = self.request.session, len(self._results)
        statuses: list[int] = []
        try:
            method = self._find(object_id, method_id)
            if session.role < method.role:
                raise ServiceError(StatusCodes.BadUserAccessDenied, f"it takes an {method.role.name.lower()}")
            if method.handler is None:
                raise ServiceError(StatusCodes.BadNotExecutable)
            if len(variants) != len(method.inputs):
                status = (
                    StatusCodes.BadArgumentsMissing
                    if len(variants) < len(method.inputs)
                    else StatusCodes.BadTooManyArguments
                )
                raise ServiceError(status, f"it takes {len(method.inputs)} arguments, not {len(variants)}")
            method.handler(_Call(self, method, self._arguments(method, variants, statuses) if variants else []))
            return
        except ServiceError as error:
            status = error.status
            name = audit.quoted(binary.to_asyncua(method_id).to_string())
            audit.refused(session, f"a call of {name}", status, error.reason)
        except Exception:
            log.exception("a method failed")
            status = StatusCodes.BadInternalError
        if len(self._results) == done:
            self.add(binary.uint32(status) + binary.encode_numbers(statuses) + EMPTY + EMPTY)

    def _find(self, object_id: NodeId, method_id: NodeId) -> Method:
        """The object's own method, named by its own NodeId or by that of its declaration on the type."""
        nodes = self.request.server.space.nodes
        owner, method = nodes.get(object_id), nodes.get(method_id)
        if owner is None:
            raise ServiceError(StatusCodes.BadNodeIdUnknown, "the object does not exist")
        if method_id in CONDITION_METHODS and not isinstance(owner, Condition):  # Part 9, 5.7.3
            raise ServiceError(StatusCodes.BadNodeIdInvalid, f"{owner!r} is not an alarm")
        if isinstance(method, Method):
            if method.owner is owner:
                return method
            for member in owner.targets(HAS_COMPONENT):
                if isinstance(member, Method) and method in (member, member.declaration):
                    return member
        raise ServiceError(StatusCodes.BadMethodInvalid, f"{owner!r} has no such method")

    def _arguments(self, method: Method, variants: list[Variant], statuses: list[int]) -> list[Any]:
        """The values. If any is wrong, `statuses` gets a status for each."""
        values, wrong = [], {}
        for position, (argument, variant) in enumerate(zip(method.inputs, variants, strict=True)):
            if variant[0] == argument.kind != binary.STRING and variant[2] is None and not argument.is_array:
                values.append(variant[1])
                continue
            try:
                value = binary.conform(
                    variant, argument.kind, argument.is_array, argument.matrix, self.request.reader.limits
                )
                if argument.takes and not argument.takes(len(value)):
                    raise ServiceError(StatusCodes.BadTypeMismatch)
                values.append(value)
            except ServiceError as error:
                wrong[position] = error.status
        if wrong:
            statuses += [wrong.get(position, 0) for position in range(len(variants))]
            argument, variant = method.inputs[min(wrong)], variants[min(wrong)]
            wanted = binary.describe(argument.kind, [argument.length] if argument.is_array else None)
            reason = f"{argument.name} takes {wanted}, not {binary.describe(variant[0], variant[2])}"
            raise ServiceError(StatusCodes.BadInvalidArgument, reason)
        return values


def _operations(reader: Reader) -> list[_Operation]:
    operations, left = [], reader.limits.decoded_fields // 4
    for _ in range(reader.operation_count(reader.limits.methods_per_request)):
        object_id, method_id, count = reader.node_id(), reader.node_id(), reader.count()
        if (left := left - count) < 0:
            raise ServiceError(StatusCodes.BadEncodingLimitsExceeded, "the request has too many arguments")
        operations.append((object_id, method_id, [reader.variant() for _ in range(count)]))
    return operations


def call(request: Request) -> None:
    channel = request.channel
    operations = _operations(request.reader)
    if channel.pending_calls >= request.server.limits.pending_calls:
        raise ServiceError(
            StatusCodes.BadServerTooBusy, f"{channel.pending_calls} calls on this connection have no answer yet"
        )
    request.require_room(16 * len(operations) + 8)
    request.reader.data = b""  # the arguments are copies, and the answer may be long in coming
    channel.pending_calls += 1
    _Calls(request, operations).advance()
