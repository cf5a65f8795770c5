"""What clients are told before they have a session, and when the server stops."""

import asyncio

from asyncua import Client, ua
from cryptography import x509

from opcua_onnx.access.certificates import application_uris, temporary_certificate
from tests.support import wire
from tests.support.wire import FaultError, item, notifications

Ids = ua.ObjectIds


async def test_a_stop_shows_in_the_state_and_then_answers_publish_with_bad_shutdown(own):
    client = await own.connect()
    await client.subscribe(item(Ids.Server_ServerStatus_State, 1), item(Ids.Server_ServerStatus, 2), interval=60_000)
    (subscription,) = own.server.subscriptions.values()
    first = client.ask("Publish")
    subscription.flush()
    assert dict(notifications(await first))[1].Value.Value == ua.ServerState.Running

    waiting = [client.ask("Publish") for _ in range(3)]
    await client.values("M.Quality")  # they have arrived
    await own.server.stop()
    last, *refused = await asyncio.gather(*waiting, return_exceptions=True)
    heard = {handle: value.Value.Value for handle, value in notifications(last)}
    assert heard[1] == heard[2].State == ua.ServerState.Shutdown
    assert [(type(error), str(error)) for error in refused] == [(FaultError, "BadShutdown")] * 2


async def test_an_open_server_offers_a_certificate_and_stores_none(own):
    client = await own.connect()
    (endpoint,) = (await client.ask("GetEndpoints", EndpointUrl=own.url)).Endpoints
    certificate = x509.load_der_x509_certificate(endpoint.ServerCertificate)
    certificate.verify_directly_issued_by(certificate)
    assert application_uris(certificate) == [endpoint.Server.ApplicationUri]
    assert [policy.TokenType for policy in endpoint.UserIdentityTokens] == [ua.UserTokenType.Anonymous]
    assert not (own.folder / "data" / "pki").exists()


async def test_one_asyncua_client_connects_again_when_the_temporary_certificate_has_changed(own):
    await own.start()
    client, offered = Client(own.url, timeout=30), set()
    for _ in range(2):
        async with client:
            offered.add((await client.get_endpoints())[0].ServerCertificate)
        temporary_certificate.cache_clear()  # as a restart does
    assert len(offered) == 2


async def test_discovery_without_a_url_answers_with_the_host_and_port_of_the_hello(own):
    await own.start()
    port = int(own.url.rpartition(":")[2])
    for hello, asked, answer in (
        ("opc.tcp://gateway:14840/any", "", "opc.tcp://gateway:14840"),
        ("opc.tcp://gateway:14840", None, "opc.tcp://gateway:14840"),
        ("opc.tcp://gateway:14840", "opc.tcp://other:1", "opc.tcp://other:1"),
        ("opc.tcp://[", "", own.url),
        (None, "", own.url),
    ):
        client = wire.Wire(*await asyncio.open_connection("127.0.0.1", port))
        await client.open(hello, 65535, 0)
        (endpoint,) = (await client.ask("GetEndpoints", EndpointUrl=asked)).Endpoints
        (server,) = (await client.ask("FindServers", EndpointUrl=asked)).Servers
        (in_session,) = (await client.ask("CreateSession", EndpointUrl=asked)).ServerEndpoints
        client.cut()
        assert [endpoint.EndpointUrl] == server.DiscoveryUrls == [in_session.EndpointUrl] == [answer]


async def test_a_client_that_fills_its_own_buffer_size_is_still_served(own):
    client = await own.connect()
    client._chunk_size = 65535  # more than the 65,520 that was announced
    assert len(await client.read(*["M.Quality"] * 4000)) == 4000
    assert client.largest_chunk <= 65520
