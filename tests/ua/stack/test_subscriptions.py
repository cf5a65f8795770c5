from asyncua import ua

from tests.support.waiting import until
from tests.support.wire import item, notifications

A, B = "M.Inputs.A", "M.Inputs.B"


async def publish_news(client):
    async def news():
        result = await client.ask("Publish")
        return result if result.NotificationMessage.NotificationData else None

    return await until(news, timeout=10)


async def test_republish_gives_a_message_until_it_is_acknowledged(site):
    client = await site.connect()
    subscription = await client.subscribe(item(A))
    message = (await publish_news(client)).NotificationMessage
    number = message.SequenceNumber

    assert await client.outcome("Republish", SubscriptionId=subscription, RetransmitSequenceNumber=99) == (
        "BadMessageNotAvailable"
    )
    again = await client.ask("Republish", SubscriptionId=subscription, RetransmitSequenceNumber=number)
    assert again.NotificationMessage == message

    pairs = [(subscription, number), (subscription, number), (subscription + 1, number)]
    result = await client.ask(
        "Publish", SubscriptionAcknowledgements=[ua.SubscriptionAcknowledgement(*pair) for pair in pairs]
    )
    assert [each.name for each in result.Results] == ["Good", "BadSequenceNumberUnknown", "BadSubscriptionIdInvalid"]
    assert (result.NotificationMessage.SequenceNumber, result.AvailableSequenceNumbers) == (number + 1, [])
    assert await client.outcome("Republish", SubscriptionId=subscription, RetransmitSequenceNumber=number) == (
        "BadMessageNotAvailable"
    )


async def test_an_anonymous_subscription_without_security_moves_only_once_its_owner_has_gone(site):
    await site.start()
    old, new = await site.connect(), await site.connect()
    await old.write(A, 1.0)
    subscription = await old.subscribe(item(A))

    async def transfer():
        (result,) = await new.ask("TransferSubscriptions", SubscriptionIds=[subscription], SendInitialValues=True)
        return result.StatusCode.name

    assert await transfer() == "BadUserAccessDenied"
    await old.ask("CloseSession", DeleteSubscriptions=False)
    assert await transfer() == "Good"
    assert [value.Value.Value for _, value in await new.drain()] == [1.0]


async def test_a_transferred_subscription_goes_on_for_the_same_user_alone(site):
    await site.start(users=["line", "office"])
    old, new, stranger = [await site.connect(user) for user in ("line", "line", "office")]
    await old.write(A, 1.0)
    subscription = await old.subscribe(item(A))
    unacknowledged = (await publish_news(old)).NotificationMessage.SequenceNumber

    async def transfer(client, initial=False):
        (result,) = await client.ask("TransferSubscriptions", SubscriptionIds=[subscription], SendInitialValues=initial)
        return result.StatusCode.name, result.AvailableSequenceNumbers

    assert await transfer(new) == ("Good", [unacknowledged])
    await new.write(A, 2.0)
    assert [value.Value.Value for _, value in await new.drain()] == [2.0]
    assert await transfer(stranger) == ("BadUserAccessDenied", [])
    (notice,) = (await old.ask("Publish")).NotificationMessage.NotificationData
    assert notice.Status.name == "GoodSubscriptionTransferred"

    await new.ask("CloseSession", DeleteSubscriptions=False)
    assert (await transfer(old, initial=True))[0] == "Good"
    assert [value.Value.Value for _, value in await old.drain()] == [2.0]


async def test_the_publishing_interval_and_lifetime_are_revised(site):
    client = await site.connect()
    for asked, revised in ((0.01, 10), (0, 10), (-5, 10), (float("nan"), 10), (250, 250), (float("inf"), 3_600_000)):
        created = await client.ask("CreateSubscription", RequestedPublishingInterval=asked)
        assert created.RevisedPublishingInterval == revised
        assert created.RevisedLifetimeCount >= 3 * created.RevisedMaxKeepAliveCount >= 3


async def test_a_subscription_that_nobody_asks_expires_and_says_so(site):
    client = await site.connect()
    subscription = await client.subscribe(interval=0, lifetime=0, keep_alive=0)

    async def is_gone():
        count = ua.ObjectIds.Server_ServerDiagnostics_ServerDiagnosticsSummary_CurrentSubscriptionCount
        return await client.values(count) == [0]

    await until(is_gone, timeout=10)
    result = await client.ask("Publish")
    assert result.SubscriptionId == subscription
    assert [notice.Status.name for notice in result.NotificationMessage.NotificationData] == ["BadTimeout"]
    assert await client.outcome("Publish") == "BadNoSubscription"


async def test_modify_subscription_takes_effect(site):
    client = await site.connect()
    subscription = await client.subscribe(item(A, 1), item(B, 2), interval=3_600_000)

    revised = await client.ask(
        "ModifySubscription",
        SubscriptionId=subscription,
        RequestedPublishingInterval=20,
        RequestedLifetimeCount=9000,
        RequestedMaxKeepAliveCount=2,
    )

    assert revised == ua.ModifySubscriptionResult(20, 9000, 2)
    assert [handle for handle, _ in await client.drain()] == [1, 2]
    await client.ask("SetPublishingMode", PublishingEnabled=False, SubscriptionIds=[subscription])
    await client.write(A, 1.0)
    assert await client.drain() == []
    await client.ask("SetPublishingMode", PublishingEnabled=True, SubscriptionIds=[subscription])
    assert [handle for handle, _ in await client.drain()] == [1]


async def test_a_message_holds_no_more_notifications_than_asked(site):
    client = await site.connect()
    await client.subscribe(*(item(A, handle) for handle in range(5)), per_message=2)

    results = [await publish_news(client)]
    while results[-1].MoreNotifications:
        results.append(await client.ask("Publish"))

    assert [[handle for handle, _ in notifications(result)] for result in results] == [[0, 1], [2, 3], [4]]


async def test_a_slow_client_sees_every_item_and_in_the_order_of_the_changes(own):
    client = await own.connect()
    await client.write(A, 0.0)
    await client.write(B, 0.0)
    await client.subscribe(item(A, 1, queue=1), item(B, 2, queue=1), per_message=1)

    seen = []
    for number in range(1, 7):
        seen += [(handle, value.Value.Value) for handle, value in notifications(await publish_news(client))]
        await client.write(A, float(number))
        await client.write(B, float(number))

    assert seen == [(1, 0), (2, 0), (1, 2), (2, 2), (1, 4), (2, 4)]


async def test_messages_are_cut_to_what_the_client_takes(own):
    client = await own.connect(max_message=8192)
    await client.write("W.Inputs.Wave", [1.0] * 2048)
    structures = [item(ua.ObjectIds.Server_ServerStatus_BuildInfo, handle) for handle in range(1, 101)]
    arguments = [item("M.Predict.OutputArguments", handle) for handle in range(101, 201)]
    await client.subscribe(item("W.Inputs.Wave"), *structures, *arguments)

    seen = await client.drain()

    assert [handle for handle, _ in seen] == list(range(201))
    assert [value.StatusCode.name for _, value in seen] == ["BadEncodingLimitsExceeded"] + ["Good"] * 200
