"""What an array costs grows neither with what is written past its size, nor with its monitored items."""

from asyncua import ua

from opcua_onnx.ua.stack.encoding.binary import node_id
from opcua_onnx.ua.stack.space import comparing
from tests.support.wire import item, value_id

WAVE = "W.Inputs.Wave"


async def test_an_array_is_compared_once_for_all_items_with_one_range_and_deadband(own, monkeypatch):
    client = await own.connect()
    deadband = ua.DataChangeFilter(ua.DataChangeTrigger.StatusValue, 1, 5)
    kinds = [item(WAVE, 0), item(WAVE, 1, given=deadband), item(value_id(WAVE, index_range="0:1"), 2)]
    subscription = await client.subscribe()
    for _ in range(4):  # items that are made at different times begin with different arrays
        await client.write(WAVE, [0.0] * 2048)
        await client.monitor(subscription, *kinds)
    await client.drain()
    compared, compare = [], comparing.compare
    monkeypatch.setattr(comparing, "compare", lambda *given: compared.append(given) or compare(*given))

    for first, last, handles in ((0, 0, []), (0, 3, [0]), (0, 6, [0, 1]), (1, 6, [0, 2]), (1, 6, [])):
        compared.clear()
        await client.write(WAVE, [float(first), *[0.0] * 2046, float(last)])
        assert sorted(handle for handle, _ in await client.drain()) == sorted(handles * 4)
        assert len(compared) == len(kinds)


async def test_a_datapoint_keeps_only_the_elements_that_count(own):
    client = await own.connect()
    counted = [float(number) for number in range(2048)]
    assert await client.write(WAVE, counted + [-1.0] * 20_000) == "Good"
    assert await client.values(WAVE) == [counted]
    held = own.server.space.nodes[node_id(WAVE, 3)].tag.value
    assert held.base is None
