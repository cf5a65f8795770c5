"""A client that sends exactly what it is told to, on a channel without security, and decodes with asyncua."""

import asyncio
import contextlib
import itertools
import struct
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua import ua_binary

PATIENCE = 20  # seconds


class FaultError(AssertionError):
    """A ServiceFault, by the name of its status."""


def node(name):
    """A dotted path in the models' namespace, or the number of a standard node."""
    return name if isinstance(name, ua.NodeId) else ua.NodeId(name, 3 if isinstance(name, str) else 0)


def request(service, **parameters):
    built = getattr(ua, f"{service}Request")()
    for name, value in parameters.items():
        setattr(getattr(built, "Parameters", built), name, value)
    return built


def floats(value):
    return ua.Variant(value, ua.VariantType.Float)


def value_id(name, attribute=ua.AttributeIds.Value, index_range=None):
    return ua.ReadValueId(node(name), attribute, index_range)


def write_value(name, value, index_range=None):
    value = value if isinstance(value, ua.Variant | ua.DataValue) else floats(value)
    value = value if isinstance(value, ua.DataValue) else ua.DataValue(value)
    return ua.WriteValue(node(name), ua.AttributeIds.Value, index_range, value)


def method(path, *arguments):
    return ua.CallMethodRequest(node(path.rpartition(".")[0]), node(path), list(arguments))


def description(name, direction=ua.BrowseDirection.Forward, kind=ua.ObjectIds.HierarchicalReferences):
    return ua.BrowseDescription(node(name), direction, node(kind), True, 0, 63)


def item(target, handle=0, *, interval=0, queue=100, oldest=True, given=None, mode=ua.MonitoringMode.Reporting):
    target = target if isinstance(target, ua.ReadValueId) else value_id(target)
    return ua.MonitoredItemCreateRequest(target, mode, ua.MonitoringParameters(handle, interval, given, queue, oldest))


def field(name, kind=ua.ObjectIds.BaseEventType):
    path = [ua.QualifiedName.from_string(step) for step in name.split("/")]
    return ua.SimpleAttributeOperand(node(kind), path, ua.AttributeIds.Value)


def event_item(notifier, fields, where=(), handle=0, **options):
    clauses = [field(name) if isinstance(name, str) else name for name in fields]
    given = ua.EventFilter(clauses, ua.ContentFilter(list(where)))
    return item(value_id(notifier, ua.AttributeIds.EventNotifier), handle, given=given, **options)


def notifications(result):
    """The (handle, DataValue) and (handle, field values) pairs in a PublishResult."""
    found = []
    for data in result.NotificationMessage.NotificationData or []:
        found += [(each.ClientHandle, each.Value) for each in getattr(data, "MonitoredItems", [])]
        found += [(each.ClientHandle, [f.Value for f in each.EventFields]) for each in getattr(data, "Events", [])]
    return found


class Wire:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.token = ua.NodeId()
        self.largest_chunk = 0
        self._ids, self._sequence = itertools.count(1), itertools.count(1)
        self._waiting = {}

    async def open(self, url, buffer, max_message):
        hello = ua.Hello(0, buffer, buffer, max_message, 0, url)
        self.writer.write(ua_binary.uatcp_to_binary(ua.MessageType.Hello, hello))
        self._chunk_size = min(buffer, struct.unpack_from("<I", await self._chunk(), 12)[0])
        opening = request("OpenSecureChannel", SecurityMode=ua.MessageSecurityMode.None_, RequestedLifetime=3_600_000)
        header = ua_binary.struct_to_binary(ua.AsymmetricAlgorithmHeader())
        body = bytes(4) + header + struct.pack("<II", next(self._sequence), 1) + ua_binary.struct_to_binary(opening)
        self.writer.write(b"OPNF" + struct.pack("<I", len(body) + 8) + body)
        answer = Buffer((await self._chunk())[12:])
        ua_binary.struct_from_binary(ua.AsymmetricAlgorithmHeader, answer)
        answer.skip(8)
        token = ua_binary.struct_from_binary(ua.OpenSecureChannelResponse, answer).Parameters.SecurityToken
        self._channel = token.ChannelId, token.TokenId
        self.listening = asyncio.create_task(self._listen())

    async def log_in(self, url, user=None, password=None, timeout=120):
        created = await self.ask("CreateSession", EndpointUrl=url, RequestedSessionTimeout=timeout * 1000)
        self.token = created.AuthenticationToken
        kind = ua.UserTokenType.UserName if user else ua.UserTokenType.Anonymous
        policy = next(p for p in created.ServerEndpoints[0].UserIdentityTokens if p.TokenType == kind)
        identity = ua.AnonymousIdentityToken(policy.PolicyId)
        if user:
            identity = ua.UserNameIdentityToken(policy.PolicyId, user, password.encode())
        if user and created.ServerCertificate:
            key = uacrypto.x509_from_der(created.ServerCertificate).public_key()
            secret = ua_binary.Primitives.Bytes.pack(identity.Password + created.ServerNonce)
            identity.Password, identity.EncryptionAlgorithm = security_policies.encrypt_asymmetric(
                key, secret, policy.SecurityPolicyUri
            )
        await self.ask("ActivateSession", UserIdentityToken=identity)

    def cut(self):
        self.listening.cancel()
        self.writer.transport.abort()

    def encode(self, message):
        message.RequestHeader.AuthenticationToken, message.RequestHeader.TimeoutHint = self.token, 0
        return ua_binary.struct_to_binary(message)

    def frame(self, body, request_id):
        chunks, step = [], self._chunk_size - 24
        for start in range(0, len(body) or 1, step):
            part, kind = body[start : start + step], b"MSGF" if start + step >= len(body) else b"MSGC"
            chunks += [kind, struct.pack("<5I", len(part) + 24, *self._channel, next(self._sequence), request_id), part]
        return b"".join(chunks)

    def post(self, body):
        """Send a request's bytes now. Gives the future of the response's."""
        request_id = next(self._ids) + 1
        self._waiting[request_id] = answer = asyncio.get_running_loop().create_future()
        self.writer.write(self.frame(body, request_id))
        return answer

    async def receive(self, answer, service):
        """The response's results. All of its bytes must decode."""
        await asyncio.wait([answer, self.listening], timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        assert answer.done(), f"no answer to {service}"
        header = Buffer(answer.result())
        ua_binary.nodeid_from_binary(header)
        if not (status := ua_binary.struct_from_binary(ua.ResponseHeader, header).ServiceResult).is_good():
            raise FaultError(status.name)
        body = Buffer(answer.result())
        response = ua_binary.struct_from_binary(getattr(ua, f"{service}Response"), body)
        assert not len(body), f"{len(body)} bytes follow the response to {service}"
        results = getattr(response, "Parameters", response)
        return results if service in ("Publish", "ActivateSession") else getattr(results, "Results", results)

    def ask(self, service, **parameters):
        """Sends at once, and can be awaited later."""
        return self.receive(self.post(self.encode(request(service, **parameters))), service)

    async def outcome(self, service, body=None, **parameters):
        """The name of the ServiceResult."""
        try:
            await (self.ask(service, **parameters) if body is None else self.receive(self.post(body), service))
        except FaultError as fault:
            return str(fault)
        return "Good"

    async def read(self, *targets, stamps=ua.TimestampsToReturn.Both):
        targets = [target if isinstance(target, ua.ReadValueId) else value_id(target) for target in targets]
        return await self.ask("Read", TimestampsToReturn=stamps, NodesToRead=targets)

    async def values(self, *targets):
        return [result.Value.Value for result in await self.read(*targets)]

    async def write(self, name, value, index_range=None):
        return (await self.ask("Write", NodesToWrite=[write_value(name, value, index_range)]))[0].name

    async def call(self, *methods):
        return await self.ask("Call", MethodsToCall=list(methods))

    async def browse(self, described, maximum=0):
        """For each description, its references from all pages."""
        results = await self.ask("Browse", RequestedMaxReferencesPerNode=maximum, NodesToBrowse=described)
        found = [[] for _ in described]
        pages = list(zip(found, results, strict=True))
        while pages:
            for references, result in pages:
                assert result.StatusCode.is_good(), result.StatusCode.name
                assert not maximum or len(result.References) <= maximum, "a page is longer than was asked"
                references += result.References
            more = [(references, result.ContinuationPoint) for references, result in pages if result.ContinuationPoint]
            results = more and await self.ask(
                "BrowseNext", ReleaseContinuationPoints=False, ContinuationPoints=[point for _, point in more]
            )
            pages = [(references, result) for (references, _), result in zip(more, results, strict=True)]
        return found

    async def subscribe(self, *items, interval=10, lifetime=100_000, keep_alive=2, per_message=0, enabled=True):
        """The subscription's id. `created` then holds the items' results."""
        created = await self.ask(
            "CreateSubscription",
            RequestedPublishingInterval=interval,
            RequestedLifetimeCount=lifetime,
            RequestedMaxKeepAliveCount=keep_alive,
            MaxNotificationsPerPublish=per_message,
            PublishingEnabled=enabled,
        )
        if items:
            self.created = await self.monitor(created.SubscriptionId, *items)
            assert {result.StatusCode.name for result in self.created} == {"Good"}
        return created.SubscriptionId

    async def monitor(self, subscription, *items):
        stamps = ua.TimestampsToReturn.Both
        return await self.ask(
            "CreateMonitoredItems", SubscriptionId=subscription, TimestampsToReturn=stamps, ItemsToCreate=list(items)
        )

    async def drain(self):
        """All notifications up to the next keep-alive. With one subscription, nothing is then left to send."""
        found = []
        while batch := notifications(await self.ask("Publish")):
            found += batch
        return found

    async def _chunk(self):
        header = await self.reader.readexactly(8)
        chunk = header + await self.reader.readexactly(int.from_bytes(header[4:], "little") - 8)
        self.largest_chunk = max(self.largest_chunk, len(chunk))
        return chunk

    async def _listen(self):
        parts = []
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while (chunk := await self._chunk())[:3] == b"MSG":
                parts.append(chunk[24:])
                if chunk[3:4] == b"F":
                    self._waiting.pop(int.from_bytes(chunk[20:24], "little")).set_result(b"".join(parts))
                    parts = []


async def connect(url, *login, buffer=65535, max_message=0, **session):
    address = urlsplit(url)
    wire = Wire(*await asyncio.open_connection(address.hostname, address.port))
    await wire.open(url, buffer, max_message)
    await wire.log_in(url, *login, **session)
    return wire
