"""Policies, modes, token renewal, and the sizes that a connection agrees on."""

import asyncio
import itertools
from unittest import mock

import pytest
from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary

from opcua_onnx.ua.stack.limits import Limits
from tests.access.wire import Wire, outcome
from tests.support.clients import node_id
from tests.support.secured import POLICIES, login, party, secured_client
from tests.support.waiting import until

NAMESPACES = ua.ReadValueId(ua.NodeId(ua.ObjectIds.Server_NamespaceArray), ua.AttributeIds.Value)
SECURED = ["Sign", "SignAndEncrypt"]
EVERY = [{"policy": policy, "mode": mode} for policy, mode in itertools.product(POLICIES, SECURED)]


async def test_every_policy_and_mode_is_offered_and_runs_a_model(locked):
    served = await locked(["None", *SECURED])
    endpoints = await secured_client(served.url, mode="None").connect_and_get_server_endpoints()
    offered = {(e.SecurityPolicyUri.rpartition("#")[2], e.SecurityMode.name) for e in endpoints}
    assert offered == {("None", "None_"), *itertools.product(POLICIES, SECURED)}
    best = max(endpoints, key=lambda endpoint: endpoint.SecurityLevel)
    assert (best.SecurityPolicyUri[-6:], best.SecurityMode.name) == ("RsaPss", "SignAndEncrypt")

    for number, security in enumerate([{"mode": "None"}, *EVERY], 1):
        async with login(served.url, "operator", **security) as visitor:
            assert await visitor.cycle("M", A=float(number), B=0.0) == ("Good", [number, 192])
            assert await visitor.values(*["M.Outputs.X"] * 3000) == [2.0 * number] * 3000  # several chunks each way


async def test_tokens_are_renewed_under_load(locked, wire):
    served = await locked(SECURED)
    for security in EVERY:
        client = await (await wire(served, **security)).login()
        await client.subscribe()
        first, renewing = client.protocol._connection.security_token.TokenId, True

        async def load(client=client):
            while renewing:  # noqa: B023
                await client.read(times=20)

        readers = [asyncio.create_task(load()) for _ in range(4)]
        for value in range(3):
            await client.client.open_secure_channel(renew=True)
            await client.write(float(value))
            assert await client.hears(float(value))
        renewing = False
        await asyncio.gather(*readers)
        assert client.protocol._connection.security_token.TokenId == first + 3


async def test_a_silent_client_is_sent_the_new_token_once_the_old_one_has_ended(locked, wire, skipping):
    served = await locked(clock=skipping.clock)
    client = await (await wire(served)).login()
    secure = client.protocol._connection
    first = secure.security_token.TokenId
    await client.client.open_secure_channel(renew=True)
    client.client.secure_channel_timeout = 100_000
    await client.client.open_secure_channel(renew=True)  # twice, with no message between
    client.client.secure_channel_timeout = 600_000
    await client.client.open_secure_channel(renew=True)
    assert secure.next_security_token.TokenId == first + 3

    skipping.skipped += 101
    (channel,) = served.app.server.channels
    await until(lambda: channel._secure.security_token.TokenId == first + 3)
    await client.write(1.0)


async def test_a_channel_that_is_not_valid_is_refused(locked, wire, audit):
    served = await locked(SECURED)
    assert await outcome(wire(served, server=party("client").certificate)) == "BadSecurityChecksFailed"
    assert "another certificate for this server" in audit()[-1]

    outdated = Wire(served.url)
    outdated.client.security_policy.URI = "http://opcfoundation.org/UA/SecurityPolicy#Basic256"
    assert await outcome(outdated.open()) == "BadSecurityPolicyRejected"

    impostor = party("client", key="another")
    impostor = type(impostor)(party("client").certificate, impostor.key, impostor.uri)
    assert await outcome(wire(served, who=impostor)) == "BadSecurityChecksFailed"

    long = Wire(served.url)
    await long.client.connect_socket()
    await long.client.send_hello()
    request = ua.OpenSecureChannelRequest()
    request.RequestHeader.AuditEntryId = "x" * 5000
    sent = long.client.uaclient.protocol.send_request(request, message_type=ua.MessageType.SecureOpen)
    assert await outcome(sent) == "BadTcpMessageTooLarge"

    client = await wire(served)
    client.client.security_policy.Mode = ua.MessageSecurityMode.Sign
    assert await outcome(client.client.open_secure_channel(renew=True)) == "BadSecurityModeRejected"


@pytest.mark.parametrize("damage", ["altered", "repeated"])
async def test_a_message_that_was_altered_or_repeated_ends_the_connection(locked, wire, damage):
    served = await locked(["Sign"])
    healthy, client = await (await wire(served, mode="Sign")).login(), await (await wire(served, mode="Sign")).login()
    transport, sent = client.protocol.transport, []
    client.protocol.transport = tap = mock.Mock(wraps=transport)
    tap.write = lambda data: (sent.append(data), transport.write(data))
    await client.write(1.0)
    await healthy.write(2.0)

    if damage == "repeated":
        transport.write(sent[0])
    else:
        tap.write = lambda data: transport.write(data.replace(b"Inputs.B", b"Inputs.A"))
    assert await outcome(client.write(3.0, "M.Inputs.B")) == "BadSecurityChecksFailed"
    assert await healthy.read() == 2.0


async def test_the_acknowledge_crosses_the_buffer_sizes_over(start, tcp):
    served = await start()
    assert (await (await tcp(served)).hello(receive=8192, send=20_000))[:2] == (20_000, 8192)
    assert await (await tcp(served)).hello(receive=2**20, send=2**20) == (65520, 65520, 16 * 2**20)
    assert (await (await tcp(served)).hello(receive=8207, send=20_001))[:2] == (20_000, 8192)
    small = await tcp(served)
    small.say_hello(receive=1024)
    assert await small.error() == "BadTcpNotEnoughResources"


async def test_a_response_keeps_to_the_sizes_that_the_client_gave(start):
    served = await start()
    for message, chunks, response in ((20_000, 0, 0), (0, 1, 0), (0, 0, 20_000)):
        client = Wire(served.url)
        client.client.max_messagesize, client.client.max_chunkcount = message, chunks
        await (await client.open()).login(MaxResponseMessageSize=response)
        client.protocol._connection._limits.max_message_size = 0  # or the client would be the one to refuse
        try:
            assert await outcome(client.ask("Read", NodesToRead=[NAMESPACES] * 1000)) == "BadResponseTooLarge"
            await client.ask("Read", NodesToRead=[NAMESPACES] * 10)
        finally:
            client.cut()


async def test_a_chunk_is_refused_by_its_declared_size(start, tcp):
    client = await tcp(await start())
    await client.hello(send=8192)
    client.send(b"MSG", bytes(100), size=8193)
    assert await client.error(timeout=5) == "BadTcpMessageTooLarge"


async def test_a_client_that_does_not_read_is_not_buffered_for_and_is_dropped(start, wire):
    served = await start(["None"], limits=Limits(stalled_timeout=1))
    client = await (await wire(served, mode="None")).login()
    (connection,) = served.connections()
    healthy = await (await wire(served, mode="None")).login()
    request = ua.ReadRequest(Parameters=ua.ReadParameters(NodesToRead=[NAMESPACES] * 2000))
    request.RequestHeader.AuthenticationToken = client.token
    body = struct_to_binary(request)
    client.protocol.transport.pause_reading()
    for number in range(200):
        client.protocol.transport.write(client.protocol._connection.message_to_binary(body, request_id=100 + number))

    async def dropped():
        assert connection.get_write_buffer_size() < 2**20
        await healthy.ask("Read", NodesToRead=[ua.ReadValueId(node_id("M.Inputs.A"), ua.AttributeIds.Value)])
        return connection not in served.connections()

    await until(dropped, timeout=60)
