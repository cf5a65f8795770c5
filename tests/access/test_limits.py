"""Past a limit the client gets the proper status, and a healthy client notices nothing."""

import asyncio
import contextlib
import itertools

from asyncua import ua

from opcua_onnx.ua.stack.limits import Limits
from opcua_onnx.ua.stack.transport.channel import MAX_LINGERING
from tests.access.wire import outcome
from tests.support.waiting import until


@contextlib.asynccontextmanager
async def bystander(wire, served):
    """Writes throughout the block, and must hear of each value."""
    client, going = await (await wire(served)).login(RequestedSessionTimeout=3_600_000), True
    client.protocol.timeout = 1000  # its hint must outlast what a test skips
    await client.subscribe()

    async def work():
        for value in itertools.count():
            await client.write(float(value))
            assert await client.hears(float(value))
            if not going:
                return

    task = asyncio.create_task(work())
    try:
        yield
    finally:
        going = False
        await task


async def test_connections_without_a_login_give_way_and_then_newcomers_are_refused(locked, wire, tcp):
    served = await locked(limits=Limits(connections=3))
    async with bystander(wire, served):
        oldest, idle = await tcp(served), await tcp(served)
        await idle.hello()
        await (await wire(served)).login()
        assert await oldest.error() == "BadTcpServerTooBusy"
        last = await (await wire(served)).login()
        assert await idle.error() == "BadTcpServerTooBusy"

        newcomers = [await tcp(served) for _ in range(2 * MAX_LINGERING)]
        assert {await newcomer.error() for newcomer in newcomers} == {"BadTcpServerTooBusy"}
        assert len(served.app.server.lingering) <= MAX_LINGERING

        last.cut()
        await until(lambda: len(served.app.server.channels) == 2)
        await (await wire(served)).login()


async def test_sessions_give_way_only_if_nobody_uses_them(locked, wire):
    served = await locked(limits=Limits(sessions=2))
    server = served.app.server
    async with bystander(wire, served):
        idle, first, second = await wire(served), await wire(served), await wire(served)
        await idle.create()
        await first.login()
        assert await outcome(idle.activate()) == "BadSessionIdInvalid"
        assert await outcome(second.create()) == "BadTooManySessions"

        first.cut()
        await until(lambda: len(server.channels) == 3)
        assert await outcome(second.login(password="wrong")) == "BadUserAccessDenied"
        back = (await wire(served)).take_over(first)
        await back.activate()
        assert await outcome(second.activate()) == "BadTooManySessions"

        back.cut()
        await until(lambda: len(server.channels) == 3)
        await second.activate()
        assert await outcome((await wire(served)).take_over(back).activate()) == "BadSessionIdInvalid"
        assert len(server.sessions) == 2


async def test_a_request_that_is_too_large_gets_its_status_and_the_session_survives(locked, wire):
    served = await locked(limits=Limits(message_size=400_000))
    async with bystander(wire, served):
        stranger = await wire(served, mode="None")
        assert await outcome(stranger.ask("GetEndpoints", EndpointUrl="x" * 200_000)) == "BadRequestTooLarge"

        client = await (await wire(served)).login()
        assert await outcome(client.write(bytes(200_000), kind=ua.VariantType.ByteString)) == "BadTypeMismatch"
        assert await outcome(client.write(bytes(8 * 2**20), kind=ua.VariantType.ByteString)) == "BadRequestTooLarge"
        await (await wire(served)).take_over(client).activate()


async def test_whatever_is_left_unfinished_times_out(locked, wire, tcp, skipping):
    served = await locked(clock=skipping.clock, limits=Limits(handshake_timeout=100, sessionless_timeout=200))
    server = served.app.server
    async with bystander(wire, served):
        silent, greeted, foreign = await tcp(served), await tcp(served), await tcp(served)
        await greeted.hello()
        foreign.writer.write(b"GET / HTTP/1.1\r\n\r\n")
        assert await foreign.error() == "BadTcpMessageTypeInvalid"
        sessionless, not_activated = await wire(served), await wire(served)
        await not_activated.create(RequestedSessionTimeout=90_000)
        cut_short, idle, unrenewed = [await (await wire(served)).login() for _ in range(3)]
        await idle.login(RequestedSessionTimeout=90_000)
        cut_short.protocol.transport.write(b"MSGF\x00\x01\x00\x00half")
        unrenewed.client.secure_channel_timeout = 70_000
        await unrenewed.client.open_secure_channel(renew=True)

        skipping.skipped += 101
        assert await silent.error() == await greeted.error() == "BadSecureChannelClosed"
        await until(lambda: cut_short.protocol.is_closed and unrenewed.protocol.is_closed)
        assert await outcome(not_activated.activate()) == await outcome(idle.read()) == "BadSessionIdInvalid"
        await sessionless.ask("FindServers")

        skipping.skipped += 100
        await until(lambda: sessionless.protocol.is_closed and not server.lingering)


async def test_logins_that_wait_are_bounded_and_end_with_their_connections(locked, wire, monkeypatch):
    monkeypatch.setattr("opcua_onnx.access.logins.MAX_PENDING_PER_ADDRESS", 2)
    served = await locked()
    logins = served.app.server.security.credentials.logins
    async with bystander(wire, served):
        clients = [await wire(served) for _ in range(3)]
        for client in clients:
            await client.create()
        async with logins._hashing:
            waiting = asyncio.gather(*(c.activate(password="wrong") for c in clients[:2]), return_exceptions=True)
            await until(lambda: logins._pending.total() == 2)
            assert await outcome(clients[2].activate()) == "BadServerTooBusy"
            clients[0].cut(), clients[1].cut()
            await until(lambda: len(served.app.server.channels) == 2)
        await waiting
        await until(lambda: not logins._pending)
        assert not logins._failures  # neither was hashed
        await clients[2].activate()
