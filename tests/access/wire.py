"""Clients that send exactly what a test says. asyncua's own would refuse most of it before the server could."""

import asyncio
import os
import struct

from asyncua import ua
from asyncua.crypto import security_policies
from asyncua.ua.ua_binary import struct_from_binary

from tests.support.clients import node_id
from tests.support.secured import PASSWORD, party, secured_client, the_server


async def outcome(awaitable):
    """The name of the status that it ends in."""
    try:
        await awaitable
    except ua.UaStatusCodeError as error:
        return ua.StatusCode(error.code).name
    return "Good"


class Wire:
    """A secure channel on which the test makes each request."""

    def __init__(self, url, **security):
        self.client, self.who = secured_client(url, **security), security.get("who") or party("client")
        self.token, self.nonce = ua.NodeId(), b""

    async def open(self):
        await self.client.connect_sessionless()
        self.protocol = self.client.uaclient.protocol
        return self

    def cut(self):
        if (protocol := self.client.uaclient.protocol) and protocol.transport:
            protocol.transport.abort()

    def take_over(self, other):
        self.token, self.nonce = other.token, other.nonce
        return self

    async def ask(self, service, **parameters):
        request = getattr(ua, f"{service}Request")()
        for name, value in parameters.items():
            holder = getattr(request, "Parameters", request)
            assert hasattr(holder, name), name
            setattr(holder, name, value)
        self.protocol.authentication_token = self.token
        response = struct_from_binary(getattr(ua, f"{service}Response"), await self.protocol.send_request(request))
        response.ResponseHeader.ServiceResult.check()
        return getattr(response, "Parameters", response)

    async def create(self, **changes):
        parameters = {
            "ClientDescription": ua.ApplicationDescription(ApplicationUri=self.who.uri),
            "ClientCertificate": self.who.der,
            "ClientNonce": os.urandom(32),
            "RequestedSessionTimeout": 600_000,
        }
        result = await self.ask("CreateSession", **parameters | changes)
        self.token, self.nonce = result.AuthenticationToken, result.ServerNonce
        return result

    def user_token(self, user, password=PASSWORD, nonce=None):
        if user is None:
            return ua.AnonymousIdentityToken("anonymous")
        policy, secret = self.client.security_policy, password.encode() + (nonce or self.nonce)
        uri = policy.URI if policy.AsymmetricEncryptionURI else security_policies.SecurityPolicyBasic256Sha256.URI
        plain = struct.pack("<I", len(secret)) + secret
        sealed, algorithm = security_policies.encrypt_asymmetric(the_server().key.public_key(), plain, uri)
        return ua.UserNameIdentityToken("username", user, sealed, algorithm)

    async def activate(self, user="engineer", password=PASSWORD, token=None, signed=None):
        policy = self.client.security_policy
        signature = policy.asymmetric_cryptography.signature(signed or the_server().der + self.nonce)
        result = await self.ask(
            "ActivateSession",
            ClientSignature=ua.SignatureData(policy.AsymmetricSignatureURI, signature),
            UserIdentityToken=token or self.user_token(user, password),
        )
        self.nonce = result.ServerNonce

    async def login(self, user="engineer", password=PASSWORD, **changes):
        await self.create(**changes)
        await self.activate(user, password)
        return self

    async def read(self, path="M.Inputs.A", times=1, attribute=ua.AttributeIds.Value):
        response = await self.ask("Read", NodesToRead=[ua.ReadValueId(node_id(path), attribute)] * times)
        return response.Results[0].Value.Value

    async def write(self, value, path="M.Inputs.A", kind=ua.VariantType.Float):
        write = ua.WriteValue(node_id(path), ua.AttributeIds.Value, Value=ua.DataValue(ua.Variant(value, kind)))
        (await self.ask("Write", NodesToWrite=[write])).Results[0].check()

    async def call(self, path):
        call = ua.CallMethodRequest(node_id(path.rpartition(".")[0]), node_id(path))
        (await self.ask("Call", MethodsToCall=[call])).Results[0].StatusCode.check()

    async def subscribe(self):
        subscription = await self.ask(
            "CreateSubscription",
            RequestedPublishingInterval=20,
            RequestedLifetimeCount=30_000,
            RequestedMaxKeepAliveCount=10,
            PublishingEnabled=True,
        )
        item = ua.MonitoredItemCreateRequest(
            ua.ReadValueId(node_id("M.Inputs.A"), ua.AttributeIds.Value),
            ua.MonitoringMode.Reporting,
            ua.MonitoringParameters(ClientHandle=1, QueueSize=100),
        )
        await self.ask("CreateMonitoredItems", SubscriptionId=subscription.SubscriptionId, ItemsToCreate=[item])
        return subscription.SubscriptionId

    async def hears(self, value):
        for _ in range(50):
            changes = (await self.ask("Publish")).NotificationMessage.NotificationData or []
            if any(item.Value.Value.Value == value for change in changes for item in change.MonitoredItems):
                return True
        return False


class Tcp:
    """A connection below the secure channel (Part 6, 7.1)."""

    async def open(self, url):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
        return self

    def cut(self):
        self.writer.transport.abort()

    def send(self, kind, body, size=None):
        self.writer.write(kind + b"F" + struct.pack("<I", size or len(body) + 8) + body)

    async def receive(self, timeout=20):
        async with asyncio.timeout(timeout):
            header = await self.reader.readexactly(8)
            return header[:3], await self.reader.readexactly(int.from_bytes(header[4:], "little") - 8)

    def say_hello(self, receive=65535, send=65535):
        self.send(b"HEL", struct.pack("<5Ii", 0, receive, send, 0, 0, -1))

    async def hello(self, **sizes):
        """The Acknowledge's receive buffer, send buffer and message size."""
        self.say_hello(**sizes)
        kind, body = await self.receive()
        assert kind == b"ACK"
        return struct.unpack("<5I", body)[1:4]

    async def error(self, timeout=20):
        """The status in the Error message, after which the server must hang up."""
        try:
            kind, body = await self.receive(timeout)
        except (TimeoutError, asyncio.IncompleteReadError):
            return "no Error message"
        assert kind == b"ERR" and await self.reader.read() == b""
        return ua.StatusCode(int.from_bytes(body[:4], "little")).name
