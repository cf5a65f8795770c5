"""One service request, from its header (Part 4, 7.33) to its one response."""

import logging
import struct

from asyncua.ua import ua_binary
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding.binary import NO_EXTENSION_OBJECT, NULL_LENGTH, TICKS_AT_1970, NodeId, Reader, node_id
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.session import Session
from opcua_onnx.ua.stack.state import ServerState
from opcua_onnx.ua.stack.transport.channel import Channel

_SERVICE_FAULT = node_id(ObjectIds.ServiceFault_Encoding_DefaultBinary)
_HANDLE = struct.Struct("<8xI4x")
_PLAIN_HEADER = struct.Struct("<8xI4x4sI3s")
_RESPONSE_HEADER = struct.Struct("<qIIxi3x")  # no diagnostics, string table or additional header
HEADER_SIZE = 4 + _RESPONSE_HEADER.size
_ALWAYS_FITS = 1000
_OPENING = ("CreateSession", "ActivateSession", "a login")
_SECURITY_FAULTS = {
    StatusCodes.BadUserAccessDenied,
    StatusCodes.BadIdentityTokenInvalid,
    StatusCodes.BadIdentityTokenRejected,
    StatusCodes.BadSecurityChecksFailed,
    StatusCodes.BadSecurityModeInsufficient,
    StatusCodes.BadCertificateUriInvalid,
    StatusCodes.BadApplicationSignatureInvalid,
}

log = logging.getLogger(__name__)


class Request:
    """What a service is given. `session` is set for the services that need one."""

    __slots__ = (
        "_id",
        "channel",
        "handle",
        "reader",
        "response_type",
        "server",
        "service",
        "session",
        "timeout_hint",
        "token",
    )
    session: Session
    response_type: NodeId
    timeout_hint: int

    def __init__(self, server: ServerState, channel: Channel, request_id: int, reader: Reader) -> None:
        self.server, self.channel, self._id, self.reader = server, channel, request_id, reader
        self.handle = 0

    def read_header(self) -> None:
        reader = self.reader
        self.service, self.token = reader.node_id(), reader.node_id()
        self.handle, audit_entry, self.timeout_hint, additional = reader.unpack(_PLAIN_HEADER)
        if audit_entry != NULL_LENGTH or additional != NO_EXTENSION_OBJECT:
            reader.position -= _PLAIN_HEADER.size - _HANDLE.size
            reader.bytes()
            self.timeout_hint = reader.uint32()
            reader.by_asyncua(ua_binary.extensionobject_from_binary)

    @property
    def room(self) -> int:
        """The bytes that the client takes in a response, after its header."""
        session = getattr(self, "session", None)
        return min(self.channel.max_response, session.max_response if session else 2**32) - HEADER_SIZE

    @property
    def is_stalled(self) -> bool:
        """Whether the client has stopped reading."""
        return self.channel.stalled_since is not None

    def require_room(self, size: int) -> None:
        """Refuse before acting, if the client could not be told the results."""
        if size > _ALWAYS_FITS and size > self.room:
            raise ServiceError(StatusCodes.BadResponseTooLarge, "the results would not fit into one message")

    def respond(self, body: bytes) -> None:
        if len(body) > _ALWAYS_FITS and len(body) > self.room:
            self.fault(StatusCodes.BadResponseTooLarge)
        else:
            self._send(self.response_type, 0, body)

    def refuse(self, what: str, error: Exception) -> None:
        """Answer with a ServiceFault. A refusal that has a reason is logged; the protocol's everyday ones have none."""
        if isinstance(error, struct.error | IndexError):
            error = ServiceError(StatusCodes.BadDecodingError, "the request is cut short")
        elif not isinstance(error, ServiceError):
            log.error("%s from %s failed", what, self.channel, exc_info=error)
            error = ServiceError(StatusCodes.BadInternalError)
        if error.reason:
            audit.refused(getattr(self, "session", self.channel), what, error.status, error.reason)
        for counter in ("RejectedRequestsCount", *(["RejectedSessionCount"] if what in _OPENING else [])):
            self.server.counts[counter] += 1
            self.server.counts[f"Security{counter}"] += error.status in _SECURITY_FAULTS
        self.fault(error.status)

    def fault(self, status: int) -> None:
        self._send(_SERVICE_FAULT, status, b"")

    def _send(self, response_type: NodeId, status: int, body: bytes) -> None:
        now = self.server.clock.wall() // 100 + TICKS_AT_1970
        self.channel.send(self._id, response_type + _RESPONSE_HEADER.pack(now, self.handle, status, 0) + body)
