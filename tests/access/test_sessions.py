"""Who gets a session, and what another connection can do with it."""

import asyncio
import socket
import time

from asyncua import ua

from tests.access.wire import outcome
from tests.support.clients import node_id
from tests.support.secured import PASSWORD, party, trust
from tests.support.waiting import until


async def test_a_refused_activation_leaves_the_second_connection_with_nothing(start, wire):
    served = await start()
    owner = await (await wire(served)).login()
    await owner.write(1.0)
    second = (await wire(served)).take_over(owner)

    assert await outcome(second.activate(password="wrong")) == "BadUserAccessDenied"

    assert await outcome(second.write(2.0)) == "BadSessionIdInvalid"
    assert await owner.read() == 1.0


async def test_tokens_are_random_and_checked_on_every_request(start, wire):
    client = await (await wire(await start())).login()
    first = client.token
    client.token = ua.NodeId(1000)
    assert await outcome(client.read()) == "BadSessionIdInvalid"

    await client.create()
    assert await outcome(client.read()) == "BadSessionNotActivated"
    assert sum(a != b for a, b in zip(first.Identifier, client.token.Identifier, strict=True)) > 24


async def test_a_session_moves_only_with_the_same_certificate_mode_and_user(start, wire, data_dir):
    trust(data_dir, party("other"))
    served = await start(["None", "Sign", "SignAndEncrypt"])
    owner = await (await wire(served)).login("operator")

    for security in ({"who": party("other")}, {"mode": "Sign"}, {"mode": "None"}):
        second = (await wire(served, **security)).take_over(owner)
        assert await outcome(second.activate("operator")) == "BadSecurityChecksFailed"
    second = (await wire(served)).take_over(owner)
    assert await outcome(second.activate("engineer")) == "BadIdentityChangeNotSupported"
    assert await outcome(second.activate("operator", signed=b"else")) == "BadApplicationSignatureInvalid"
    await owner.write(1.0)

    await second.activate("operator")
    assert await second.read() == 1.0
    assert await outcome(owner.read()) == "BadSessionIdInvalid"


async def test_a_plain_channel_only_discovers_when_no_plain_endpoint_is_offered(start, wire):
    served = await start()
    plain = await wire(served, mode="None")
    endpoints = (await plain.ask("GetEndpoints", EndpointUrl=served.url)).Endpoints
    assert {endpoint.SecurityMode.name for endpoint in endpoints} == {"SignAndEncrypt"}
    assert len((await plain.ask("FindServers")).Servers) == 1

    assert await outcome(plain.create()) == "BadSecurityModeInsufficient"

    plain.take_over(await (await wire(served)).login())
    assert await outcome(plain.activate()) == "BadSecurityModeInsufficient"
    assert await outcome(plain.write(1.0)) == await outcome(plain.call("M.Reset")) == "BadSessionIdInvalid"
    assert await outcome(wire(served, mode="Sign")) == "BadSecurityModeRejected"


async def test_the_certificate_that_counts_is_the_channels(start, wire):
    served = await start()

    async def enter(who, named):
        await (await wire(served, who=who)).create(ClientCertificate=named)

    assert await outcome(enter(party("stranger"), None)) == "BadSecurityChecksFailed"
    assert await outcome(enter(party("stranger"), party("client").der)) == "BadSecurityChecksFailed"
    assert await outcome(enter(party("client"), None)) == "BadSecurityChecksFailed"
    assert await outcome(enter(party("client"), party("stranger").der)) == "BadSecurityChecksFailed"
    assert await outcome(enter(party("client"), party("client").der)) == "Good"


async def test_an_unknown_certificate_or_a_wrong_application_uri_is_refused(start, wire):
    served = await start(stock_defaults=True)
    assert await outcome(wire(served, who=party("stranger"))) == "BadSecurityChecksFailed"

    client, other = await wire(served), ua.ApplicationDescription(ApplicationUri="urn:other")
    assert await outcome(client.create(ClientDescription=other)) == "BadCertificateUriInvalid"
    assert await outcome(client.create(ClientNonce=b"short")) == "BadNonceInvalid"


async def test_admin_is_no_special_name_and_nobody_manages_nodes(start, wire):
    client = await wire(await start(stock_defaults=True))
    assert await outcome(client.login("admin", "anything")) == "BadUserAccessDenied"
    assert await outcome(client.activate(None)) == "BadIdentityTokenRejected"
    assert await outcome(client.activate(token=ua.X509IdentityToken("x", client.who.der))) == "BadIdentityTokenInvalid"

    await client.activate("engineer")
    delete = client.ask("DeleteNodes", NodesToDelete=[ua.DeleteNodesItem(node_id("M.Inputs.A"), True)])
    assert await outcome(delete) == "BadServiceUnsupported"
    for service in ("AddNodes", "AddReferences", "DeleteReferences", "RegisterServer", "RegisterServer2"):
        assert await outcome(client.ask(service)) == "BadServiceUnsupported"
    await client.write(1.0)


async def test_a_subscription_is_out_of_reach_of_other_sessions(start, wire):
    served = await start()
    owner, other = await (await wire(served)).login("operator"), await (await wire(served)).login("engineer")
    theirs = await owner.subscribe()

    deleted = await other.ask("DeleteSubscriptions", SubscriptionIds=[theirs])
    assert deleted.Results[0].name == "BadSubscriptionIdInvalid"
    transferred = await other.ask("TransferSubscriptions", SubscriptionIds=[theirs])
    assert transferred.Results[0].StatusCode.name == "BadUserAccessDenied"
    paused = await other.ask("SetPublishingMode", SubscriptionIds=[theirs], PublishingEnabled=False)
    assert paused.Results[0].name == "BadSubscriptionIdInvalid"
    for service, parameters in {
        "ModifySubscription": {},
        "Republish": {"RetransmitSequenceNumber": 1},
        "CreateMonitoredItems": {"ItemsToCreate": [ua.MonitoredItemCreateRequest()]},
        "ModifyMonitoredItems": {"ItemsToModify": [ua.MonitoredItemModifyRequest(1)]},
        "SetMonitoringMode": {"MonitoredItemIds": [1]},
        "DeleteMonitoredItems": {"MonitoredItemIds": [1]},
    }.items():
        assert await outcome(other.ask(service, SubscriptionId=theirs, **parameters)) == "BadSubscriptionIdInvalid"
    for method in (ua.ObjectIds.Server_GetMonitoredItems, ua.ObjectIds.Server_ResendData):
        arguments = [ua.Variant(theirs, ua.VariantType.UInt32)]
        call = ua.CallMethodRequest(ua.NodeId(ua.ObjectIds.Server), ua.NodeId(method), arguments)
        assert (await other.ask("Call", MethodsToCall=[call])).Results[0].StatusCode.is_bad()

    await owner.write(5.0)
    assert await owner.hears(5.0)


async def test_what_a_user_may_do_is_shown_and_enforced_and_follows_a_change_of_user(start, wire):
    client = await (await wire(await start())).login("operator")

    async def shown():
        level = await client.read(attribute=ua.AttributeIds.UserAccessLevel)
        return bool(level & 2), await client.read("M.Reset", attribute=ua.AttributeIds.UserExecutable)

    assert await shown() == (True, True)
    await client.activate("observer")
    assert await shown() == (False, False)
    assert await outcome(client.write(1.0)) == await outcome(client.call("M.Reset")) == "BadUserAccessDenied"


async def test_a_password_in_clear_is_never_accepted(start, wire):
    served = await start(["None", "SignAndEncrypt"])
    for mode in ("None", "SignAndEncrypt"):
        client, clear = await wire(served, mode=mode), ua.UserNameIdentityToken("user", "engineer", PASSWORD.encode())
        await client.create()
        assert await outcome(client.activate(token=clear)) == "BadIdentityTokenInvalid"
        await client.activate("engineer")


async def test_an_encrypted_password_is_good_for_one_login(start, wire):
    client = await wire(await start())
    await client.create()
    await client.activate(token=(used := client.user_token("engineer")))

    assert await outcome(client.activate(token=used)) == "BadIdentityTokenInvalid"
    await client.create()
    assert await outcome(client.activate(token=used)) == "BadIdentityTokenInvalid"
    used.Password = used.Password[:-1]
    assert await outcome(client.activate(token=used)) == "BadIdentityTokenInvalid"


async def test_repeated_wrong_passwords_are_slowed_down_while_others_are_served(start, wire):
    served = await start()
    healthy, client = await (await wire(served)).login("operator"), await wire(served)
    await client.create()
    for _ in range(4):
        began = time.monotonic()
        assert await outcome(client.activate(password="wrong")) == "BadUserAccessDenied"

    attempt = asyncio.create_task(client.activate())
    await healthy.write(1.0)
    await attempt
    assert time.monotonic() - began >= 0.5  # a lower bound, which load cannot break


async def test_sessions_that_nobody_logs_in_to_are_bounded_and_time_out(start, wire, skipping):
    served = await start(clock=skipping.clock)
    client = await wire(served)
    answers = await asyncio.gather(*(outcome(client.create(RequestedSessionTimeout=100_000)) for _ in range(50)))
    assert answers == ["Good"] * 10 + ["BadTooManySessions"] * 40

    skipping.skipped += 101
    await until(lambda: not served.app.server.sessions)
    assert await outcome(client.activate()) == "BadSessionIdInvalid"
    await client.login()


async def test_a_session_waits_for_its_activation_as_long_as_was_granted(locked, wire, skipping):
    served = await locked(clock=skipping.clock)
    patient, hasty = await wire(served), await wire(served)
    await patient.create(RequestedSessionTimeout=600_000)
    await hasty.create(RequestedSessionTimeout=500_000)
    skipping.skipped += 550  # somebody reads a certificate dialog
    await until(lambda: len(served.app.server.sessions) < 2)
    assert await outcome(patient.activate()) == "Good"


async def test_the_old_connection_does_not_take_a_moved_session_with_it(start, wire):
    served = await start()

    async def move(old):
        new = (await wire(served)).take_over(old)
        await new.activate()
        old.cut()
        await until(lambda: len(served.connections()) == 1)
        await new.ask("FindServers")  # a turn of the loop, for the server to clean up in
        return new

    second = await move(await (await wire(served)).login())
    assert await outcome(second.write(1.0)) == "Good"
    await second.subscribe()
    third = await move(second)
    await third.write(7.0)
    assert await third.hears(7.0)
    (connection,) = served.connections()
    assert connection.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
