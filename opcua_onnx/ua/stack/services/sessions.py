"""The Session service set (Part 4, 5.7)."""

import asyncio
import os
import uuid
from typing import Any

from asyncua import ua
from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes
from cryptography.exceptions import InvalidSignature

from opcua_onnx.access.certificates import application_uris, der, parse_certificates
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.encoding.binary import EMPTY, encode_bytes, to_asyncua
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.services.discovery import endpoints_for
from opcua_onnx.ua.stack.services.identity import identify
from opcua_onnx.ua.stack.services.request import Request
from opcua_onnx.ua.stack.session import NONCE_LENGTH, Session, security_of
from opcua_onnx.ua.stack.state import ServerState
from opcua_onnx.ua.stack.transport.channel import Channel


def create_session(request: Request) -> bytes:
    channel, server = request.channel, request.server
    parameters = request.reader.structure(ua.CreateSessionParameters)
    signature = ua.SignatureData()
    if channel.certificates:
        signature.Algorithm = channel.policy.AsymmetricSignatureURI
        signed = _check_application(channel, parameters) + parameters.ClientNonce
        signature.Signature = channel.policy.asymmetric_cryptography.signature(signed)
    _make_room(server, channel)
    session = Session(channel, parameters, server.limits, server.clock, server.sessions)
    server.counts["CumulatedSessionCount"] += 1
    result = ua.CreateSessionResult(
        SessionId=ua.NodeId(uuid.uuid4(), 1),
        AuthenticationToken=to_asyncua(session.token),
        RevisedSessionTimeout=session.timeout * 1000,
        ServerNonce=session.nonce,
        # Not an open server's temporary one: asyncua's client would refuse the next one, after a restart.
        ServerCertificate=server.security.certificate,
        ServerEndpoints=endpoints_for(request, parameters.EndpointUrl),
        ServerSignature=signature,
        MaxRequestMessageSize=server.limits.message_size,
    )
    return bytes(ua_binary.struct_to_binary(result))


def _check_application(channel: Channel, parameters: Any) -> bytes:
    """Check the request against the channel's certificate, which has been validated. Gives that certificate."""
    certificate = channel.certificates[0]
    try:
        named = parse_certificates(parameters.ClientCertificate or b"")[0]
    except ValueError:
        named = None
    if named != certificate:
        raise ServiceError(StatusCodes.BadSecurityChecksFailed, "ClientCertificate is not the secure channel's")
    uri = parameters.ClientDescription.ApplicationUri
    if uri not in application_uris(certificate):
        raise ServiceError(
            StatusCodes.BadCertificateUriInvalid, f"its certificate lacks the ApplicationUri {audit.quoted(uri)}"
        )
    if len(parameters.ClientNonce or b"") < NONCE_LENGTH:
        raise ServiceError(StatusCodes.BadNonceInvalid, "the nonce is too short")
    return der(certificate)


def _make_room(server: ServerState, channel: Channel) -> None:
    """At the limit, a session that never logged in is closed, and then one whose connection is gone."""
    if len(channel.sessions) >= server.limits.sessions_per_connection:
        raise ServiceError(StatusCodes.BadTooManySessions, f"this connection has {len(channel.sessions)} sessions")
    if len(server.sessions) >= server.limits.sessions:
        # Only a client that has logged in may push out another's; see _evict_disconnected.
        spare = next((session for session in server.sessions.values() if session.user is None), None)
        if spare:
            spare.close()
        elif all(session.channel for session in server.sessions.values()):
            raise ServiceError(StatusCodes.BadTooManySessions, f"the server has {len(server.sessions)} sessions")


def _evict_disconnected(server: ServerState) -> None:
    if len(server.sessions) > server.limits.sessions:
        orphans = [session for session in server.sessions.values() if session.channel is None]
        if not orphans:  # its client has come back since _make_room
            raise ServiceError(StatusCodes.BadTooManySessions, f"the server has {server.limits.sessions} sessions")
        oldest = min(orphans, key=lambda session: session.last_seen)
        audit.log.info("the session of %s, which has no connection, is closed to make room for a new one", oldest)
        oldest.close(delete_subscriptions=False)


def activate_session(request: Request) -> None:
    channel, server = request.channel, request.server
    parameters = request.reader.structure(ua.ActivateSessionParameters)
    session = server.sessions.get(request.token)
    if session is None:
        raise ServiceError(StatusCodes.BadSessionIdInvalid, "there is no such session")
    if session.channel is not channel:
        if session.user is None or session.security != security_of(channel):
            raise ServiceError(
                StatusCodes.BadSecurityChecksFailed, "the session belongs to another certificate or mode"
            )
        if len(channel.sessions) >= server.limits.sessions_per_connection:
            raise ServiceError(StatusCodes.BadTooManySessions, f"this connection has {len(channel.sessions)} sessions")
    if session.activation:
        raise ServiceError(StatusCodes.BadServerTooBusy, "the session is being activated")
    if channel.certificates:
        try:
            signed = (server.security.certificate or b"") + session.nonce
            channel.policy.asymmetric_cryptography.verify(signed, parameters.ClientSignature.Signature or b"")
        except InvalidSignature:
            raise ServiceError(StatusCodes.BadApplicationSignatureInvalid, "the client's signature is wrong") from None
    session.activation = asyncio.create_task(_activate(request, session, parameters.UserIdentityToken))


async def _activate(request: Request, session: Session, token: Any) -> None:
    """Nothing about the session changes until every check has passed."""
    channel, server = request.channel, request.server
    try:
        user = await identify(token, server.security, channel, session.nonce)
        if channel.closed or session.token not in server.sessions:
            raise ServiceError(StatusCodes.BadSessionClosed, "the session ended during the login")
        if session.channel is not channel and user != session.user:
            raise ServiceError(StatusCodes.BadIdentityChangeNotSupported, f"the session is not that of {user}")
        if session.user is None:
            _evict_disconnected(server)
    except Exception as error:
        request.refuse("a login", error)
        return
    finally:
        session.activation = None
    session.user, session.role, session.nonce = user, user.role, os.urandom(NONCE_LENGTH)
    session.last_seen = server.clock.monotonic()
    session.attach(channel)
    channel.allow_large_messages()
    audit.log.info(
        "login by %s as %s, with %s, %s %s",
        session,
        user.role.name.lower(),
        audit.quoted(session.application_name),
        channel.policy.URI.rpartition("#")[2],
        channel.policy.Mode.name.rstrip("_"),
    )
    request.respond(encode_bytes(session.nonce) + EMPTY + EMPTY)


def close_session(request: Request) -> bytes:
    request.session.close(delete_subscriptions=request.reader.boolean())
    return b""


def cancel(request: Request) -> bytes:
    """Nothing is ever cancelled: a caller that gives up does not stop a run."""
    request.reader.uint32()
    return EMPTY
