"""Nodes that are removed, or given another tag, while clients subscribe to them."""

import pytest
from asyncua import ua

from opcua_onnx.core.tag import Tag
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.instances import Builder
from tests.support.wire import event_item, item


def add_views(own, tag, *names):
    builder = Builder(own.server.space, 3)
    parent, kind = builder.find("M"), ua.ObjectIds.BaseDataVariableType
    return [builder.add_variable(parent, name, "", tag, binary.INT32, kind) for name in names]


async def reported(client):
    return [(handle, value.Value.Value, value.StatusCode.name) for handle, value in await client.drain()]


async def test_removing_a_variable_leaves_a_shared_tag_to_the_others(own):
    client, tag = await own.connect(), Tag(1, 0)
    gone, _ = add_views(own, tag, "Gone", "Kept")
    await client.subscribe(item("M.Gone", handle=0), item("M.Kept", handle=1))
    await client.drain()

    own.server.space.remove(gone)

    assert (tag.value, tag.status_code, len(tag.watchers)) == (1, 0, 1)
    tag.update(2, 0)
    assert await reported(client) == [(0, None, "BadNodeIdUnknown"), (1, 2, "Good")]
    assert Builder(own.server.space, 3).find("M").child("Gone") is None


async def test_subscribers_follow_a_variable_to_another_tag(own):
    client, old, new = await own.connect(), Tag(1, 0), Tag(2, 0)
    (variable,) = add_views(own, old, "Shown")
    subscription = await client.subscribe(item("M.Shown", handle=0))
    await client.drain()

    variable.show(new)
    old.update(-1, 0)
    assert await reported(client) == [(0, 2, "Good")]
    new.update(3, 0)
    assert await reported(client) == [(0, 3, "Good")]

    await client.ask("DeleteSubscriptions", SubscriptionIds=[subscription])
    assert not old.watchers and not new.watchers


@pytest.mark.parametrize("mode", [ua.MonitoringMode.Disabled, ua.MonitoringMode.Reporting])
async def test_a_removed_notifier_lets_go_of_its_subscribers_and_its_members(own, mode):
    client = await own.connect()
    subscription = await client.subscribe(event_item("M", ["EventId"]))
    notifier = Builder(own.server.space, 3).find("M")
    sinks, ids = notifier.event_sinks, [client.created[0].MonitoredItemId]
    assert sinks

    own.server.space.remove(notifier)

    (result,) = await client.ask(
        "SetMonitoringMode", SubscriptionId=subscription, MonitoringMode=mode, MonitoredItemIds=ids
    )
    assert result.is_good()
    assert not sinks and not notifier.references
