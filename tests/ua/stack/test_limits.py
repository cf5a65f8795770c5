from asyncua import ua

import opcua_onnx
from opcua_onnx.ua.stack.limits import Limits
from tests.support.wire import description, event_item, item, method, node, request, value_id, write_value

A, WAVE = "M.Inputs.A", "W.Inputs.Wave"


async def advertised(client, name):
    return (await client.values(getattr(ua.ObjectIds, f"Server_ServerCapabilities_{name}")))[0]


async def test_the_advertised_operation_limits_are_enforced(site):
    await site.start(Limits(nodes_per_request=30, nodes_per_browse=20, methods_per_request=10))
    client = await site.connect()
    own = {"SubscriptionId": await client.subscribe()}
    services = [
        ("Read", "MaxNodesPerRead", "NodesToRead", value_id(A), {}),
        ("Write", "MaxNodesPerWrite", "NodesToWrite", write_value(A, 1.0), {}),
        ("Call", "MaxNodesPerMethodCall", "MethodsToCall", method("M.Reset"), {}),
        ("Browse", "MaxNodesPerBrowse", "NodesToBrowse", description(A), {}),
        ("RegisterNodes", "MaxNodesPerRegisterNodes", "NodesToRegister", node(A), {}),
        (
            "TranslateBrowsePathsToNodeIds",
            "MaxNodesPerTranslateBrowsePathsToNodeIds",
            "BrowsePaths",
            ua.BrowsePath(),
            {},
        ),
        ("CreateMonitoredItems", "MaxMonitoredItemsPerCall", "ItemsToCreate", item(A), own),
        ("DeleteMonitoredItems", "MaxMonitoredItemsPerCall", "MonitoredItemIds", 1, own),
    ]
    for service, name, parameter, operation, rest in services:
        limit = await advertised(client, f"OperationLimits_{name}")
        for count, status in ((limit + 1, "BadTooManyOperations"), (limit, "Good"), (0, "BadNothingToDo")):
            assert await client.outcome(service, **{parameter: [operation] * count}, **rest) == status, service


async def test_one_clients_quota_leaves_room_for_the_next(site):
    await site.start(
        Limits(subscriptions=3, subscriptions_per_session=2, monitored_items=5, monitored_items_per_session=3)
    )
    greedy, other = await site.connect(), await site.connect()
    names = ("MaxSubscriptions", "MaxSubscriptionsPerSession", "MaxMonitoredItems", "MaxMonitoredItemsPerSubscription")
    first, second = await greedy.subscribe(item(A)), await greedy.subscribe()

    async def statuses(client, subscription):
        return [result.StatusCode.name for result in await client.monitor(subscription, *[item(A)] * 3)]

    assert await greedy.outcome("CreateSubscription") == "BadTooManySubscriptions"
    assert await statuses(greedy, second) == ["Good", "Good", "BadTooManyMonitoredItems"]
    assert [await advertised(other, name) for name in names] == [3, 2, 5, 3]
    assert await statuses(other, await other.subscribe()) == ["Good", "Good", "BadTooManyMonitoredItems"]
    assert len(await other.drain()) == 2
    assert await other.outcome("CreateSubscription") == "BadTooManySubscriptions"
    await greedy.ask("DeleteSubscriptions", SubscriptionIds=[first])
    assert await statuses(other, await other.subscribe()) == ["Good", *["BadTooManyMonitoredItems"] * 2]


async def test_status_capabilities_and_diagnostics_are_filled_in(site):
    client = await site.connect()
    level, variables = [node(ua.ObjectIds.Server)], []
    while level:
        described = [description(each, kind=ua.ObjectIds.Aggregates) for each in level]
        found = [each for references in await client.browse(described) for each in references]
        level = [reference.NodeId for reference in found]
        variables += [reference for reference in found if reference.NodeClass == ua.NodeClass.Variable]

    values = await client.values(*(each.NodeId for each in variables))
    named = {each.BrowseName.Name: value for each, value in zip(variables, values, strict=True)}

    assert [name for name, value in named.items() if value is None] == []
    assert (named["ProductName"], named["SoftwareVersion"]) == ("opcua-onnx", opcua_onnx.__version__)
    assert (named["State"], named["CurrentSessionCount"], named["MaxSessions"]) == (0, 1, Limits().sessions)


async def test_queues_are_bounded_in_length_and_in_bytes(own):
    await own.start(Limits(queued_bytes_per_session=100_000, unacknowledged_messages=3))
    client = await own.connect()
    await client.subscribe(item(WAVE, 1, queue=2**32 - 1), event_item("M", ["Message"], queue=2**32 - 1))
    assert [result.RevisedQueueSize for result in client.created] == [Limits().data_queue, Limits().event_queue]

    for number in range(30):
        await client.write(WAVE, [float(number)] * 2048)
    reported = [value for _, value in await client.drain()]

    assert 10 < len(reported) < 15
    assert (reported[0].StatusCode.value, reported[-1].Value.Value[0]) == (0x480, 29)
    for number in range(5):
        await client.write(WAVE, [float(number)], "0")
        await client.drain()
    assert len((await client.ask("Publish")).AvailableSequenceNumbers) == 3


async def test_waiting_requests_and_continuation_points_are_bounded(own):
    await own.start(Limits(publish_requests=2, pending_calls=1, continuation_points=2))
    client, other = await own.connect(), await own.connect()
    await client.subscribe(interval=3_600_000)
    oldest, *_ = [client.post(client.encode(request("Publish"))) for _ in range(3)]
    await client.ask("Write", NodesToWrite=[write_value("Slow.Inputs.A", 1e12), write_value("Slow.Inputs.B", 0.0)])
    assert ua.StatusCodes.BadTooManyPublishRequests.to_bytes(4, "little") == oldest.result()[16:20]

    client.post(client.encode(request("Call", MethodsToCall=[method("Slow.Collect"), method("Slow.Run")])))
    assert await client.outcome("Call", MethodsToCall=[method("M.Reset")]) == "BadServerTooBusy"
    assert await other.outcome("Call", MethodsToCall=[method("M.Reset")]) == "Good"

    results = await client.ask("Browse", RequestedMaxReferencesPerNode=1, NodesToBrowse=[description("M")] * 3)
    assert [result.StatusCode.name for result in results] == ["Good", "Good", "BadNoContinuationPoints"]


async def test_nothing_is_done_if_its_results_could_not_be_sent(own):
    client = await own.connect(max_message=8192)
    subscription = await client.subscribe()

    assert await client.outcome("Write", NodesToWrite=[write_value(A, 1.0)] * 2100) == "BadResponseTooLarge"
    assert await client.outcome("CreateMonitoredItems", SubscriptionId=subscription, ItemsToCreate=[item(A)] * 400) == (
        "BadResponseTooLarge"
    )
    assert (await client.values(A), own.server.item_count) == ([None], 0)


async def test_the_largest_advertised_request_for_monitored_items_fits_the_decoders_budget(own):
    client = await own.connect()
    count = await advertised(client, "OperationLimits_MaxMonitoredItemsPerCall")
    await client.subscribe(*[item(A, given=ua.DataChangeFilter(1, 1, 0.5))] * count)
    assert len(client.created) == count
