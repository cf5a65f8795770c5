"""SetTriggering, by the rules of Part 4, 5.13.1.6."""

import pytest
from asyncua import ua

from opcua_onnx.ua.stack.limits import Limits
from tests.support.wire import event_item, item, method

Mode = ua.MonitoringMode
A, B, INVALID = "M.Inputs.A", "M.Inputs.B", "BadMonitoredItemIdInvalid"


class Pair:
    """A is item 1 and has handle 1, and B is item 2."""

    async def start(self, own, first=Mode.Reporting, second=Mode.Sampling):
        self.client = client = await own.connect()
        await client.write(A, 1.0), await client.write(B, 10.0)
        self.id = await client.subscribe(item(A, 1, mode=first), item(B, 2, mode=second))
        await client.drain()
        return self

    async def link(self, add=(), remove=(), source=1):
        result = await self.client.ask(
            "SetTriggering",
            SubscriptionId=self.id,
            TriggeringItemId=source,
            LinksToAdd=list(add),
            LinksToRemove=list(remove),
        )
        return [status.name for status in result.AddResults], [status.name for status in result.RemoveResults]

    async def after(self, path, value):
        await self.client.write(path, value)
        return [(handle, heard.Value.Value) for handle, heard in await self.client.drain()]

    async def delete(self, identifier):
        await self.client.ask("DeleteMonitoredItems", SubscriptionId=self.id, MonitoredItemIds=[identifier])


@pytest.mark.parametrize(
    ("first", "second", "heard"),
    [
        (Mode.Reporting, Mode.Sampling, [(2, 10.0), (1, 2.0)]),
        (Mode.Sampling, Mode.Sampling, [(2, 10.0)]),
        (Mode.Disabled, Mode.Sampling, []),
        (Mode.Reporting, Mode.Reporting, [(1, 2.0)]),
        (Mode.Reporting, Mode.Disabled, [(1, 2.0)]),
    ],
)
async def test_what_a_trigger_reports_depends_on_both_modes(own, first, second, heard):
    pair = await Pair().start(own, first, second)
    assert await pair.link([2]) == (["Good"], [])
    assert await pair.client.drain() == []  # a notification from before the link is no trigger
    assert await pair.after(A, 2.0) == heard


async def test_a_trigger_holds_for_one_message_and_ends_with_its_link(own):
    pair = await Pair().start(own, Mode.Sampling)
    await pair.link([2])
    assert await pair.after(A, 2.0) == [(2, 10.0)]
    assert await pair.after(A, 3.0) == []
    assert await pair.after(B, 11.0) == await pair.after(B, 12.0) == []
    assert await pair.after(A, 4.0) == [(2, 11.0), (2, 12.0)]

    assert await pair.link([2, 9], [2, 2, 9]) == (["Good", INVALID], ["Good", INVALID, INVALID])  # removed first
    assert await pair.after(B, 13.0) == []
    assert await pair.after(A, 5.0) == [(2, 13.0)]
    assert await pair.link(remove=[2]) == ([], ["Good"])
    assert await pair.after(B, 14.0) == await pair.after(A, 6.0) == []


async def test_an_event_triggers_too(own):
    pair = await Pair().start(own)
    await pair.client.monitor(pair.id, event_item("M", ["Message"], handle=3, mode=Mode.Sampling))
    await pair.link([2], source=3)
    await pair.client.call(method("M.Collect"), method("M.Run"))
    assert [(handle, heard.Value.Value) for handle, heard in await pair.client.drain()] == [(2, 10.0)]


async def test_links_are_checked_bounded_and_deleted_with_either_item(own):
    await own.start(Limits(triggering_links_per_session=2, nodes_per_request=4))
    pair = await Pair().start(own)
    await pair.client.monitor(pair.id, item(B, 3, mode=Mode.Sampling), item(B, 4, mode=Mode.Sampling))
    for changes, refusal in (
        ({"LinksToAdd": []}, "BadNothingToDo"),
        ({"LinksToAdd": [2] * 5}, "BadTooManyOperations"),
        ({"TriggeringItemId": 9}, INVALID),
        ({"SubscriptionId": pair.id + 1}, "BadSubscriptionIdInvalid"),
    ):
        request = {"SubscriptionId": pair.id, "TriggeringItemId": 1, "LinksToAdd": [2]} | changes
        assert await pair.client.outcome("SetTriggering", **request) == refusal

    assert (await pair.link([2, 3, 3, 4]))[0] == ["Good", "Good", "Good", "BadResourceUnavailable"]
    await pair.delete(2)
    assert (await pair.link([4]))[0] == ["Good"]
    assert await pair.after(A, 2.0) == [(3, 10.0), (4, 10.0), (1, 2.0)]
    await pair.delete(1)
    assert own.server.subscriptions[pair.id].links.count == 0
