import math

from asyncua import ua

from tests.support.waiting import until
from tests.support.wire import floats, item, value_id

A, B, WAVE = "M.Inputs.A", "M.Inputs.B", "W.Inputs.Wave"
OVERFLOW = 0x480


def deadband(width, kind=ua.DeadbandType.Absolute, trigger=ua.DataChangeTrigger.StatusValue):
    return ua.DataChangeFilter(trigger, kind, width)


async def watch(site, watched, first=0.0):
    """A client that has had the item's first value."""
    client = await site.connect()
    await client.write(watched.ItemToMonitor.NodeId, first)
    client.subscription = await client.subscribe(watched)
    assert len(await client.drain()) == 1
    return client


async def after(client, path, values):
    """What is reported after these writes."""
    for value in values:
        assert await client.write(path, value) == "Good"
    return [value for _, value in await client.drain()]


def plain(reported):
    return [value.Value.Value for value in reported]


async def modify(client, **options):
    change = ua.MonitoredItemModifyRequest(client.created[0].MonitoredItemId, item(A, **options).RequestedParameters)
    (result,) = await client.ask("ModifyMonitoredItems", SubscriptionId=client.subscription, ItemsToModify=[change])
    return result


async def test_a_change_of_status_passes_a_deadband(site):
    client = await watch(site, item(A, given=deadband(10)))
    names = ["UncertainSensorNotAccurate", "BadSensorFailure", "Good"]
    values = [ua.DataValue(floats(1.0), ua.StatusCode(getattr(ua.StatusCodes, name))) for name in names]

    assert [value.StatusCode.name for value in await after(client, A, values)] == names
    assert math.isnan(*plain(await after(client, A, [math.nan, math.nan])))


async def test_a_slow_ramp_passes_a_deadband(site):
    client = await watch(site, item(A, given=deadband(2.5)))
    assert plain(await after(client, A, map(float, range(1, 11)))) == [3.0, 6.0, 9.0]


async def test_a_deadband_holds_for_each_element_of_an_array(site):
    zeros = [0.0] * 2047
    client = await watch(site, item(WAVE, given=deadband(1)), [*zeros, 0.0])
    assert plain(await after(client, WAVE, [[*zeros, last] for last in (0.5, 1.0, 1.5, 2.0)])) == [[*zeros, 1.5]]


async def test_a_percent_deadband_is_of_the_range(site):
    client = await watch(site, item(A, given=deadband(5, ua.DeadbandType.Percent)))
    assert plain(await after(client, A, [6.0, 10.0, 11.0, 20.0])) == [11.0]

    refused = [
        (item(B, given=deadband(5, ua.DeadbandType.Percent)), "BadDeadbandFilterInvalid"),
        (item(A, given=deadband(101, ua.DeadbandType.Percent)), "BadDeadbandFilterInvalid"),
        (item(A, given=deadband(-1)), "BadDeadbandFilterInvalid"),
        (item("M.Error", given=deadband(1)), "BadFilterNotAllowed"),
        (item(value_id(A, ua.AttributeIds.DisplayName), given=deadband(1)), "BadFilterNotAllowed"),
        (item(A, given=ua.AggregateFilter()), "BadMonitoredItemFilterUnsupported"),
        (item(A, mode=3), "BadMonitoringModeInvalid"),
        (item("Nothing"), "BadNodeIdUnknown"),
    ]
    results = await client.monitor(client.subscription, *(each for each, _ in refused))
    assert [result.StatusCode.name for result in results] == [status for _, status in refused]


async def test_the_trigger_decides_what_a_change_is(own):
    client = await watch(own, item(A))
    assert plain(await after(client, A, [0.0, 1.0, 1.0])) == [1.0]
    await modify(client, given=deadband(0, 0, ua.DataChangeTrigger.StatusValueTimestamp))
    assert plain(await after(client, A, [1.0, 1.0])) == [1.0, 1.0]
    await modify(client, given=deadband(0, 0, ua.DataChangeTrigger.Status))
    assert await after(client, A, [2.0]) == []


async def test_a_queue_size_of_0_keeps_the_newest_value_alone(site):
    client = await watch(site, item(A, queue=0))
    assert client.created[0].RevisedQueueSize == 1
    assert [(each.Value.Value, each.StatusCode.value) for each in await after(client, A, [1.0, 2.0])] == [(2.0, 0)]


async def test_a_full_queue_discards_as_asked_and_sets_the_overflow_bit(site):
    async def reported():
        return [(each.Value.Value, each.StatusCode.value) for each in await after(client, A, [1.0, 2.0, 3.0, 4.0, 5.0])]

    client = await watch(site, item(A, queue=3))
    assert await reported() == [(3.0, OVERFLOW), (4.0, 0), (5.0, 0)]
    await modify(client, queue=3, oldest=False)
    assert await reported() == [(1.0, 0), (2.0, 0), (5.0, OVERFLOW)]


async def test_the_sampling_interval_is_kept_and_a_shorter_one_applies_at_once(site):
    client = await watch(site, item(A, interval=3_600_000))
    assert await after(client, A, [1.0, 2.0]) == []
    assert client.created[0].RevisedSamplingInterval == 3_600_000

    assert (await modify(client, interval=0.5)).RevisedSamplingInterval == 10
    assert plain(await after(client, A, [])) == [2.0]
    await client.write(A, 3.0)
    assert plain(await until(lambda: after(client, A, []))) == [3.0]


async def test_sampling_mode_queues_without_reporting_and_disabled_forgets(site):
    client = await watch(site, item(A))

    async def set_mode(name):
        identifiers = [client.created[0].MonitoredItemId]
        mode = ua.MonitoringMode[name]
        await client.ask(
            "SetMonitoringMode", SubscriptionId=client.subscription, MonitoringMode=mode, MonitoredItemIds=identifiers
        )

    await set_mode("Sampling")
    assert await after(client, A, [1.0, 2.0]) == []
    await set_mode("Reporting")
    assert plain(await after(client, A, [])) == [1.0, 2.0]
    await set_mode("Disabled")
    assert await after(client, A, [3.0, 4.0]) == []
    await set_mode("Reporting")
    assert plain(await after(client, A, [])) == [4.0]


async def test_the_servers_clock_is_polled_and_deleted_items_leave_nothing_behind(own):
    client = await own.connect()
    subscription = await client.subscribe(item(ua.ObjectIds.Server_ServerStatus_CurrentTime), item(A, 1, interval=1e6))
    await client.write(A, 1.0)
    times = set()

    async def has_ticked():
        times.update(value.Value.Value for handle, value in await client.drain() if handle == 0)
        return len(times) >= 3

    await until(has_ticked)
    assert client.created[0].RevisedSamplingInterval == 100

    identifiers = [result.MonitoredItemId for result in client.created]
    results = await client.ask("DeleteMonitoredItems", SubscriptionId=subscription, MonitoredItemIds=identifiers * 2)
    assert [result.name for result in results] == ["Good"] * 2 + ["BadMonitoredItemIdInvalid"] * 2
    held = own.server.subscriptions[subscription]
    assert (held._sampling, held.queued_bytes, own.server.item_count) == ({}, 0, 0)
