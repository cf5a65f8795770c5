"""One session with another OPC UA server. It never reconnects or queues: whoever owns it decides what a loss means."""

import contextlib
import ipaddress
import socket
import struct
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from asyncua import Client, ua
from asyncua.ua.status_codes import StatusCodes
from cryptography import x509

from opcua_onnx.access.certificates import default_application_uri, extensions_of
from opcua_onnx.access.trust import UntrustedError
from opcua_onnx.config.fields import Address
from opcua_onnx.config.wiring import NodeAddress
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.stack.transport.security import MODES, NO_POLICY, NONE, POLICIES, SIGN_AND_ENCRYPT, Credentials

USUAL_OPERATIONS = 1000  # in one request, where the server names no limit
LOGIN_TIMEOUT = 10  # a PLC takes seconds for the RSA of a secure channel
SESSION_TIMEOUT_MS = 20_000  # short, since a PLC has few sessions and a cut connection leaves one behind
NAMESPACE_ARRAY = ua.NodeId(ua.ObjectIds.Server_NamespaceArray)

_ADVICE = {
    StatusCodes.BadSecurityChecksFailed: "it must trust this server's certificate, from pki/own",
    StatusCodes.BadCertificateUntrusted: "it must trust this server's certificate, from pki/own",
    StatusCodes.BadUserAccessDenied: "check the user name and password",
    StatusCodes.BadIdentityTokenRejected: "check the user name and password",
    StatusCodes.BadIdentityTokenInvalid: "check the user name and password",
}

_T = TypeVar("_T")


class PeerError(Exception):
    """Why the other server cannot be used now. The text continues a sentence that begins with its name."""

    def __init__(self, reason: str, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused  # it answered, and asking again soon would not help


@dataclass(frozen=True, slots=True)
class Target:
    """Where to connect, in which security mode, and as whom."""

    endpoint: Address
    mode: str | None = "None"  # None: without security if that is offered, else the safest mode
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    timeout: float = 5
    accept_expired: bool = False


@contextlib.contextmanager
def _explained(timeout: float) -> Iterator[None]:
    try:
        yield
    except PeerError:
        raise
    except UntrustedError as error:
        raise PeerError(f"is refused: {error}") from None
    except TimeoutError:
        raise PeerError(f"did not answer within {timeout:g} s") from None
    except ua.UaStatusCodeError as error:
        advice = _ADVICE.get(error.code)
        raise PeerError(
            f"answered {status_name(error.code)}" + (f"; {advice}" if advice else ""), bool(advice)
        ) from None
    except ConnectionRefusedError:
        raise PeerError("refuses the connection") from None
    except ConnectionError:
        raise PeerError("closed the connection") from None
    except OSError as error:
        raise PeerError(f"cannot be reached: {error.strerror or error}") from None
    except Exception as error:  # asyncua raises bare exceptions for an answer that it cannot decode or verify
        raise PeerError(f"gave an invalid answer: {error!r:.200}") from None


def batches(items: Sequence[_T], size: int) -> list[Sequence[_T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Connection:
    """An open session with another OPC UA server."""

    def __init__(self, client: Any, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self.max_read = self.max_write = 1
        self.namespaces: list[str] = []
        self.identity: Hashable = None  # the same at each of the server's addresses; None if it cannot be told
        self._renewed = time.monotonic()

    async def learn(self) -> None:
        """Read what the server says of itself: its operation limits, its namespaces, and which server it is."""
        ids = ua.ObjectIds
        limits = (
            ids.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
            ids.Server_ServerCapabilities_OperationLimits_MaxNodesPerWrite,
        )
        nodes = [*map(ua.NodeId, limits), ua.NodeId(ids.Server_ServerStatus_StartTime), NAMESPACE_ARRAY]
        *found, started, namespaces = await self._read(nodes)
        self.max_read, self.max_write = (
            min(limit.Value.Value or USUAL_OPERATIONS, USUAL_OPERATIONS) for limit in found
        )
        self.namespaces = namespaces.Value.Value or []
        # Namespace 1 is the ApplicationUri. PLCs that were loaded from one project share it, and may well start in the
        # same second, so only a finer StartTime tells them apart.
        if getattr(started.Value.Value, "microsecond", 0):
            self.identity = *self.namespaces[1:2], started.Value.Value

    async def check_namespaces(self) -> None:
        """Raises PeerError if an index that we hold has got another meaning."""
        self._follow_namespaces(*await self._read([NAMESPACE_ARRAY]))

    def _follow_namespaces(self, result: Any) -> None:
        """A server may add namespaces. If it moves one, no index that we hold can be trusted."""
        namespaces = result.Value.Value or []
        if namespaces[: len(self.namespaces)] != self.namespaces:
            raise PeerError("has changed its namespaces")
        self.namespaces = namespaces

    def node_id(self, address: NodeAddress) -> Any:
        """None if the server does not have that namespace."""
        if isinstance(address.namespace, int):
            return ua.NodeId(address.identifier, address.namespace)
        if address.namespace in self.namespaces:
            return ua.NodeId(address.identifier, self.namespaces.index(address.namespace))
        return None

    async def read(self, nodes: Sequence[Any], attribute: int = ua.AttributeIds.Value) -> list[Any]:
        """The NamespaceArray is read behind any values, so that none comes from another namespace's node."""
        if attribute != ua.AttributeIds.Value or not nodes:
            return await self._read(nodes, attribute)
        *results, namespaces = await self._read([*nodes, NAMESPACE_ARRAY])
        self._follow_namespaces(namespaces)
        return results

    async def _read(self, nodes: Sequence[Any], attribute: int = ua.AttributeIds.Value) -> list[Any]:
        results = []
        for batch in batches(nodes, self.max_read):
            parameters = ua.ReadParameters(
                0, ua.TimestampsToReturn.Source, [ua.ReadValueId(node, attribute) for node in batch]
            )
            with _explained(self._timeout):
                try:
                    answer = await self._client.uaclient.read(parameters)
                except ua.uaerrors.BadTooManyOperations:  # its limit is lower than it said
                    if len(batch) == 1:
                        raise
                    self.max_read = len(batch) // 2
                    answer = await self._read(batch, attribute)
            results += _whole(answer, batch)
        return results

    async def write(self, values: Sequence[tuple[Any, Any]]) -> list[int]:
        """Write variants to nodes, and give the statuses. S7 and Kepware servers refuse a status or a timestamp."""
        statuses = []
        for batch in batches(values, self.max_write):
            writes = [
                ua.WriteValue(node, ua.AttributeIds.Value, Value=ua.DataValue(variant, None)) for node, variant in batch
            ]
            with _explained(self._timeout):
                try:
                    answer = [status.value for status in await self._client.uaclient.write(ua.WriteParameters(writes))]
                except ua.UaStatusCodeError as error:
                    answer = [error.code] * len(batch)
                    if error.code == StatusCodes.BadTooManyOperations and len(batch) > 1:
                        self.max_write = len(batch) // 2
                        answer = await self.write(batch)
            statuses += _whole(answer, batch)
        return statuses

    async def children(
        self, node: Any, reference: int = ua.ObjectIds.HierarchicalReferences, inverse: bool = False
    ) -> list[Any]:
        """The ReferenceDescriptions of a node; none if it may not be browsed."""
        direction = ua.BrowseDirection.Inverse if inverse else ua.BrowseDirection.Forward
        with _explained(self._timeout):
            return list(await self._client.get_node(node).get_references(reference, direction) or [])

    async def keep_channel(self) -> None:
        """Renew the secure channel when three quarters of its lifetime are over (Part 4, 5.6.2)."""
        if time.monotonic() - self._renewed > self._client.secure_channel_timeout / 1000 * 0.75:
            self._renewed = time.monotonic()
            with _explained(LOGIN_TIMEOUT), _patience(self._client, self._timeout):
                await self._client.open_secure_channel(renew=True)


def _whole(answer: list[_T], asked: Sequence[object]) -> list[_T]:
    if len(answer) != len(asked):
        raise PeerError(f"gave {len(answer)} results for {len(asked)} operations")
    return answer


@contextlib.contextmanager
def _patience(client: Any, usual: float) -> Iterator[None]:
    protocol = client.uaclient.protocol
    protocol.timeout = max(usual, LOGIN_TIMEOUT)
    yield
    protocol.timeout = usual


@contextlib.asynccontextmanager
async def _channel(target: Target, policy: Any) -> AsyncIterator[Any]:
    client = Client(target.endpoint.url, timeout=target.timeout)
    client.security_policy = client.uaclient.security_policy = policy
    client.uaclient.pre_request_hook = None  # it would hold requests back for asyncua's own reconnect
    transport = None
    try:
        with _explained(target.timeout):
            await client.uaclient.connect_socket(target.endpoint.host, target.endpoint.port)
            transport = client.uaclient.protocol.transport
            await client.send_hello()
        with _explained(LOGIN_TIMEOUT), _patience(client, target.timeout):
            await client.open_secure_channel()
        yield client
        with contextlib.suppress(Exception):
            await client.close_secure_channel()
    except BaseException:
        if transport and not transport.is_closing():
            # A reset, so that the kernel does not go on sending a Write that we have given up.
            with contextlib.suppress(OSError):
                transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
            transport.abort()
        raise
    finally:
        client.disconnect_socket()


@contextlib.asynccontextmanager
async def connect(target: Target, get_credentials: Callable[[], Credentials | None]) -> AsyncIterator[Connection]:
    """The credentials are asked for only if the endpoint has security, or there is a password."""
    async with _channel(target, NO_POLICY()) as client:
        with _explained(target.timeout):
            endpoints = await client.get_endpoints()
    endpoint = _choose(target, endpoints)
    plain = endpoint.SecurityMode == NONE and target.user is None
    credentials = None if plain else get_credentials()
    with _explained(target.timeout):
        policy = NO_POLICY() if plain else _policy(target, endpoint, credentials)
    async with _channel(target, policy) as client:
        client.name = client.description = "opcua-onnx"
        client.product_uri, client.session_timeout = "urn:opcua-onnx", SESSION_TIMEOUT_MS
        client.application_uri = credentials.identity.application_uri if credentials else default_application_uri()
        connection = Connection(client, target.timeout)
        with _explained(LOGIN_TIMEOUT), _patience(client, target.timeout):
            await client.create_session()  # refuses a certificate other than the one that was validated
            try:
                _refuse_clear_password(target, client)
                await client.activate_session(target.user, target.password)
            except (PeerError, ua.UaStatusCodeError):
                with contextlib.suppress(Exception):
                    await client.close_session()
                raise
        await connection.learn()
        yield connection
        with contextlib.suppress(Exception):
            await client.close_session()


def _choose(target: Target, endpoints: list[Any]) -> Any:
    """The endpoint with the strongest of our policies in the mode asked for."""
    strength = [NO_POLICY.URI, *POLICIES]
    usable = [
        each
        for each in endpoints
        if each.SecurityPolicyUri in strength and (each.EndpointUrl or "").startswith("opc.tcp")
    ]
    if target.mode:
        usable = [each for each in usable if each.SecurityMode == MODES[target.mode]]
    if not usable:
        offered = sorted(
            {f"{each.SecurityMode.name.rstrip('_')} {each.SecurityPolicyUri.rpartition('#')[2]}" for each in endpoints}
        )
        raise PeerError(
            f"does not offer {target.mode or 'any mode'} with a current policy; it has {', '.join(offered)}", True
        )
    plain_first = target.user is None
    return max(
        usable,
        key=lambda e: (plain_first and e.SecurityMode == NONE, e.SecurityMode, strength.index(e.SecurityPolicyUri)),
    )


def _policy(target: Target, endpoint: Any, credentials: Credentials | None) -> Any:
    if credentials is None:
        raise PeerError("needs a certificate: give a configuration with -c, whose dataDir holds it", True)
    certificate = credentials.trust.admit(endpoint.ServerCertificate or b"", target.accept_expired)[0]
    pinned = [credentials.identity.certificate, *(known for _, known in credentials.trust.certificates("trusted"))]
    if certificate not in pinned and not _names_host(certificate, target.endpoint.host):
        raise UntrustedError(f"its certificate is from a trusted CA, but not for {target.endpoint.host}")
    if endpoint.SecurityMode == NONE:
        return NO_POLICY(certificate)
    own = credentials.identity
    return POLICIES[endpoint.SecurityPolicyUri](
        certificate, own.certificate, own.key, endpoint.SecurityMode, host_cert_chain=own.issuers
    )


def _names_host(certificate: x509.Certificate, host: str) -> bool:
    names = [
        name.value
        for each in extensions_of(certificate)
        if isinstance(each.value, x509.SubjectAlternativeName)
        for name in each.value
    ]
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in names
    return host.lower() in [str(name).lower() for name in names]


def _refuse_clear_password(target: Target, client: Any) -> None:
    in_clear = client.server_policy(ua.UserTokenType.UserName).SecurityPolicyUri == NO_POLICY.URI
    if target.user and in_clear and client.security_policy.Mode != SIGN_AND_ENCRYPT:
        raise PeerError("would get the password in clear; use `mode: SignAndEncrypt`", True)
