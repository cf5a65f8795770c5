"""One session with another OPC UA server. It never reconnects or queues: whoever owns it decides what a loss means."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from datetime import UTC, datetime
from typing import Any

from asyncua import ua
from asyncua.ua import ua_binary
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.certificates import default_application_uri
from opcua_onnx.config.wiring import NodeAddress
from opcua_onnx.core.quality import BAD
from opcua_onnx.ua.client.batch_size import BatchSize, batches, fill_request
from opcua_onnx.ua.client.channel import Channel, open_channel
from opcua_onnx.ua.client.endpoints import choose_endpoint, security_policy
from opcua_onnx.ua.client.operations import (
    READ_PARAMETERS,
    Item,
    Reading,
    Readings,
    Response,
    Texts,
    encode_value,
    services,
)
from opcua_onnx.ua.client.peer import Explained, PeerError, ServiceFaultError, Target
from opcua_onnx.ua.client.sessions import Session, Sessions
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.encoding.binary import Variant, encode_array
from opcua_onnx.ua.stack.transport.security import NO_POLICY, NONE, Credentials

FIRST_PAUSE = 0.01  # before a Read or a Browse that was refused is sent again
TOO_LARGE_SECONDS = 60  # for which a value that fits into no response is not asked for again
REFERENCES_AT_ONCE, MAX_REFERENCES = 1000, 1_000_000  # of one node

_IDS = ua.ObjectIds
_READ, _WRITE, _REGISTER, _UNREGISTER, _BROWSE, _BROWSE_NEXT = services(
    "Read", "Write", "RegisterNodes", "UnregisterNodes", "Browse", "BrowseNext"
)
_NO_VALUE: Variant = binary.NULL, None, None
_UNKNOWN_NODE = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadNodeIdInvalid)
_TOO_MUCH = {
    StatusCodes.BadTooManyOperations,
    StatusCodes.BadResponseTooLarge,
    StatusCodes.BadRequestTooLarge,
    StatusCodes.BadEncodingLimitsExceeded,
    StatusCodes.BadTcpMessageTooLarge,
}
_SESSION_LOST = {
    StatusCodes.BadSessionIdInvalid,
    StatusCodes.BadSessionClosed,
    StatusCodes.BadSessionNotActivated,
    StatusCodes.BadSecureChannelIdInvalid,
    StatusCodes.BadSecureChannelClosed,
    StatusCodes.BadSecureChannelTokenUnknown,
    StatusCodes.BadShutdown,
}


class Account:
    """What we hold on one server and have learnt of it, kept from one connection to the next."""

    def __init__(self, target: Target) -> None:
        self.sessions = Sessions()
        self.reads, self.writes = (BatchSize(target.endpoint.url, name, target.timeout) for name in ("Read", "Write"))


class Connection:
    """An open session with another OPC UA server."""

    def __init__(self, client: Any, channel: Channel, session: Session, account: Account) -> None:
        self._client, self._channel, self._session, self._timeout = client, channel, session, channel.timeout
        self._explained = Explained(channel.timeout)
        self._reads, self._writes = account.reads, account.writes
        self.namespaces: list[str] = []
        self.identity: Hashable = None  # the same at each of the server's addresses; None if it cannot be told
        self.clock_skew = 0.0  # the seconds that its clock is ahead of ours
        self._renewed = time.monotonic()
        self._namespace_array = Item(ua.NodeId(_IDS.Server_NamespaceArray))
        self._items: dict[Hashable, Item] = {}
        self._aliases: dict[Any, bytes | None] = {}  # of each node that has been offered to RegisterNodes
        self._too_large: dict[Item, float] = {}
        self._texts: Texts | None = None
        self._namespace_value: Any = None  # as it was last read

    @property
    def max_read(self) -> int:
        return self._reads.limit

    @property
    def max_write(self) -> int:
        return self._writes.usual

    async def learn(self) -> None:
        """Read what the server says of itself: its operation limits, its namespaces, its clock, and which it is."""
        numbers = (
            _IDS.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
            _IDS.Server_ServerCapabilities_OperationLimits_MaxNodesPerWrite,
            _IDS.Server_ServerStatus_StartTime,
            _IDS.Server_ServerStatus_CurrentTime,
        )
        *limits, started, now = (each.Value.Value for each in await self.read([*map(ua.NodeId, numbers)]))
        for size, limit in zip((self._reads, self._writes), limits, strict=True):
            size.declare(limit)
        if isinstance(now, datetime):
            self.clock_skew = (now - datetime.now(UTC)).total_seconds()
        # Namespace 1 is the ApplicationUri. PLCs that were loaded from one project share it, and may well start in the
        # same second, so only a finer StartTime tells them apart.
        if getattr(started, "microsecond", 0):
            self.identity = *self.namespaces[1:2], started
        left, self._session.registered = self._session.registered, []  # by the last connection of this session
        for batch in batches(left, self._reads.usual):
            await self._ask(_UNREGISTER, encode_array(batch))

    def node_id(self, address: NodeAddress) -> Any:
        """None if the server does not have that namespace."""
        if isinstance(address.namespace, int):
            return ua.NodeId(address.identifier, address.namespace)
        if address.namespace in self.namespaces:
            return ua.NodeId(address.identifier, self.namespaces.index(address.namespace))
        return None

    def item(self, node: Any, index: int | None = None, attribute: int = ua.AttributeIds.Value) -> Item:
        """The same one each time, so that what several tags share is read once."""
        if (key := (node, index, attribute)) not in self._items:
            self._items[key] = Item(node, index, attribute)
            self._items[key].use_alias(self._aliases.get(node))
        return self._items[key]

    async def register(self, items: Sequence[Item]) -> None:
        """Let the server prepare for nodes that are used often (Part 4, 5.9.5). One that will not is used as it is."""
        nodes = list(dict.fromkeys(item.node for item in items if item.node not in self._aliases))
        self._aliases |= dict.fromkeys(nodes)
        for batch in batches(nodes, self._reads.usual):
            response = await self._ask(_REGISTER, encode_array([ua_binary.nodeid_to_binary(node) for node in batch]))
            with self._explained:
                if response.status >= BAD or response.count() != len(batch):
                    break
                aliases = [response.node_id() for _ in batch]
            self._session.registered += aliases
            self._aliases.update(zip(batch, aliases, strict=True))
        for item in items:
            item.use_alias(self._aliases[item.node])

    async def check_namespaces(self) -> None:
        """Raises PeerError if an index that we hold has got another meaning."""
        await self.read_items([])

    async def read(self, nodes: Sequence[Any], attribute: int = ua.AttributeIds.Value) -> list[Any]:
        """asyncua's DataValues, for what is read only once."""
        items = [Item(node, attribute=attribute) for node in nodes]
        found = (await self.read_items([items], Response.asyncua_value))[0] if items else {}
        return [ua.DataValue(found[item][0][1], ua.StatusCode(found[item][1])) for item in items]

    async def read_items(
        self, groups: Sequence[Sequence[Item]], decode: Callable[[Response], Reading] = Response.data_value
    ) -> list[Readings]:
        """Each group's readings, from one request if it can be. An item that groups share is read once in each.

        The NamespaceArray is read behind them, so that none comes from another namespace's node.
        """
        if self._too_large:
            self._too_large = {item: end for item, end in self._too_large.items() if end > time.monotonic()}
        groups, results = [*groups, [self._namespace_array]], list[Readings]()
        while len(results) < len(groups):
            items, count = fill_request(groups[len(results) :], self._reads)
            readings: Readings = {}
            if self._too_large:
                readings = dict.fromkeys(self._too_large, (_NO_VALUE, StatusCodes.BadResponseTooLarge, None))
                items = [item for item in items if item not in readings]
            whole = len(items)
            while items:
                batch = items[: whole if whole <= self._reads.limit else self._reads.usual]
                if await self._read_batch(batch, readings, decode):
                    del items[: len(batch)]
                elif count > 1:
                    break  # fill a smaller one
            else:
                results += [readings] * count
        if (value := results.pop()[self._namespace_array][0][1]) is None or value is not self._namespace_value:
            self._follow_namespaces(value)
            self._namespace_value = value
        return results

    async def write(self, values: Sequence[tuple[Item, Variant]]) -> list[int]:
        """The status of each. A Write that is refused is not sent again, since by then it may be out of date."""
        statuses: list[int] = []
        while batch := values[len(statuses) : len(statuses) + self._writes.limit]:
            operations = encode_array([item.to_write + encode_value(variant) for item, variant in batch])
            response = await self._ask(_WRITE, operations, self._writes, len(batch))
            if response.status < BAD:
                with self._explained:
                    statuses += response.statuses(len(batch))
            elif response.status in _TOO_MUCH and len(batch) > 1:
                self._writes.refused(len(batch), status_name(response.status))
            else:
                statuses += [response.status] * len(batch)
        if any(statuses):
            self._drop_aliases([each[0] for each, code in zip(values, statuses, strict=True) if code in _UNKNOWN_NODE])
        return statuses

    async def children(
        self, node: Any, reference: int = _IDS.HierarchicalReferences, inverse: bool = False
    ) -> list[Any]:
        """The ReferenceDescriptions of a node; none if it may not be browsed."""
        direction = ua.BrowseDirection.Inverse if inverse else ua.BrowseDirection.Forward
        wanted = ua.BrowseDescription(node, direction, ua.NodeId(reference), True, 0, ua.BrowseResultMask.All)
        service, parameters = _BROWSE, ua.BrowseParameters(ua.ViewDescription(), REFERENCES_AT_ONCE, [wanted])
        references: list[Any] = []
        for _ in range(MAX_REFERENCES // REFERENCES_AT_ONCE):
            response = await self._insist(service, ua_binary.struct_to_binary(parameters))
            if response.status >= BAD:
                raise ServiceFaultError(response.status)
            with self._explained:
                (result,) = response.results(1, lambda reader: reader.structure(ua.BrowseResult))
            references += result.References or []
            if not result.ContinuationPoint:
                break
            service, parameters = _BROWSE_NEXT, ua.BrowseNextParameters(False, [result.ContinuationPoint])
        return references

    async def call(self, owner: Any, method: Any, seconds: float, *arguments: Any) -> tuple[Any, str]:
        """A method, which may take this long. Gives its CallMethodResult, and any reason with it."""
        request = ua.CallRequest()
        request.Parameters.MethodsToCall = [ua.CallMethodRequest(owner, method, list(arguments))]
        self._channel.timeout = seconds
        try:
            service = ua_binary.nodeid_to_binary(request.TypeId)
            response = await self._ask(service, ua_binary.struct_to_binary(request.Parameters))
        finally:
            self._channel.timeout = self._timeout
        if response.status >= BAD:
            raise ServiceFaultError(response.status)
        with self._explained:
            (result,) = response.results(1, lambda reader: reader.structure(ua.CallMethodResult))
            reason = response.structure(ua.DiagnosticInfo).AdditionalInfo if response.count() else ""
        return result, reason or ""

    async def keep_channel(self) -> None:
        """Renew the secure channel when three quarters of its lifetime are over (Part 4, 5.6.2)."""
        if time.monotonic() - self._renewed > self._client.secure_channel_timeout / 1000 * 0.75:
            self._renewed = time.monotonic()
            with self._channel.patient():
                await self._client.open_secure_channel(renew=True)

    async def settle(self) -> None:
        """Wait for the answers to the requests that were given up."""
        await self._channel.settle()

    async def _read_batch(self, batch: list[Item], readings: Readings, decode: Callable[[Response], Reading]) -> bool:
        """False if it must be smaller."""
        operations = READ_PARAMETERS + encode_array([item.to_read for item in batch])
        response = await self._insist(_READ, operations, self._reads, len(batch))
        if response.status < BAD:
            with self._explained:
                answers = response.results(len(batch), decode)
            self._texts = response.texts
            for at, answer in enumerate(answers):
                readings[batch[at]] = answer
                if answer[1] and answer[1] in _UNKNOWN_NODE:
                    self._drop_aliases([batch[at]])
        elif response.status in _TOO_MUCH and len(batch) > 1:
            self._reads.refused(len(batch), status_name(response.status))
            return False
        elif response.status in _TOO_MUCH - {StatusCodes.BadTooManyOperations} and self._namespace_array not in batch:
            readings[batch[0]] = _NO_VALUE, response.status, None
            self._too_large[batch[0]] = time.monotonic() + TOO_LARGE_SECONDS
            self._reads.forget_refusal()  # that value was the cause, and not their number
        else:
            raise ServiceFaultError(response.status)
        return True

    async def _insist(
        self, service: bytes, parameters: bytes, size: BatchSize | None = None, count: int = 1
    ) -> Response:
        """For a request that changes nothing: a server that is busy is asked again, for half of the timeout."""
        pause, deadline = FIRST_PAUSE, time.monotonic() + self._timeout / 2
        while True:
            response = await self._ask(service, parameters, size, count)
            is_final = response.status < BAD or (response.status in _TOO_MUCH and count > 1)
            if is_final or response.status == StatusCodes.BadResponseTooLarge or time.monotonic() + pause > deadline:
                return response
            await asyncio.sleep(pause)
            pause *= 2

    async def _ask(self, service: bytes, parameters: bytes, size: BatchSize | None = None, count: int = 1) -> Response:
        """A ServiceFault is a response like any other, unless it says that the session is lost."""
        start = time.monotonic()
        with self._explained:
            try:
                response = Response(await self._channel.exchange(service, parameters), self._texts)
            except TimeoutError:
                if size:
                    size.timed_out(count)
                raise
            except ua.UaStatusCodeError as error:  # an Error message, with which it has ended the connection
                if size and error.code in _TOO_MUCH and count > 1:
                    size.refused(count, status_name(error.code))
                raise
        if response.status in _SESSION_LOST:
            raise PeerError(f"answered {status_name(response.status)}")
        if size and response.status < BAD:
            size.answered(count, time.monotonic() - start)
        elif size and response.status == StatusCodes.BadTimeout:
            size.timed_out(count)
        return response

    def _drop_aliases(self, unknown: list[Item]) -> None:
        """A download may void an alias and keep the node."""
        for item in unknown:
            if item.alias:
                self._aliases[item.node] = None
                item.use_alias(None)

    def _follow_namespaces(self, value: Any) -> None:
        """A server may add namespaces. If it moves one, no index that we hold can be trusted."""
        value = value.Value if isinstance(value, ua.Variant) else value
        namespaces = [] if value is None else [uri or "" for uri in value]
        if namespaces[: len(self.namespaces)] != self.namespaces:
            raise PeerError("has changed its namespaces")
        self.namespaces = namespaces


@contextlib.asynccontextmanager
async def connect(
    target: Target, get_credentials: Callable[[], Credentials | None], account: Account | None = None
) -> AsyncIterator[Connection]:
    """The credentials are asked for only if the endpoint has security, or there is a password.

    With an `account`, a failure resets the connection at once, and the next connection takes over the session.
    """
    async with open_channel(target, NO_POLICY()) as (client, _):
        with Explained(target.timeout):
            endpoints = await client.get_endpoints()
    endpoint = choose_endpoint(target, endpoints)
    plain = endpoint.SecurityMode == NONE and target.user is None
    credentials = None if plain else get_credentials()
    with Explained(target.timeout):
        policy = NO_POLICY() if plain else security_policy(target, endpoint, credentials)
    comes_back, account = account is not None, account or Account(target)
    async with open_channel(target, policy) as (client, channel):
        client.name = client.description = "opcua-onnx"
        client.product_uri = "urn:opcua-onnx"
        client.application_uri = credentials.identity.application_uri if credentials else default_application_uri()
        session = None
        try:
            session = await account.sessions.log_in(target, client, channel)
            connection = Connection(client, channel, session, account)
            await connection.learn()
            yield connection
            comes_back = False
        finally:
            if session and not comes_back:
                await account.sessions.close(session, client)
            account.sessions.leave()
