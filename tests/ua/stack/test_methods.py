import asyncio

from asyncua import ua

from opcua_onnx.ua.stack.encoding.binary import node_id
from tests.support.waiting import until
from tests.support.wire import floats, item, method, node, request, write_value

RUN_ON_THE_TYPE = ua.NodeId(6008, 2)


async def feed(client, model, a, b=0.0):
    await client.ask("Write", NodesToWrite=[write_value(f"{model}.Inputs.A", a), write_value(f"{model}.Inputs.B", b)])
    await client.call(method(f"{model}.Collect"))


def start_run(client):
    return client.post(client.encode(request("Call", MethodsToCall=[method("Slow.Run")])))


async def test_a_slow_method_stalls_neither_read_nor_publish_on_its_connection(site):
    client = await site.connect()
    await client.subscribe(item("M.Inputs.A"))
    await client.drain()
    await feed(client, "Slow", 1e12)

    run = start_run(client)

    await client.write("M.Inputs.A", 4.0)
    assert await client.values("M.Inputs.A") == [4.0]
    assert [value.Value.Value for _, value in await client.drain()] == [4.0]
    assert not run.done()


async def test_a_run_keeps_its_snapshot_and_outlives_its_caller(site):
    caller, other = await site.connect(), await site.connect()
    await feed(caller, "Slow", 200_000.0)
    start_run(caller)
    caller.post(caller.encode(request("Write", NodesToWrite=[write_value("Slow.Inputs.A", 1.0)])))
    caller.post(caller.encode(request("Call", MethodsToCall=[method("Slow.Collect")])))
    caller.writer.close()

    async def has_run():
        return await other.values("Slow.Outputs.X") == [200_000.0]

    await until(has_run)


async def test_methods_in_one_request_stay_in_order(own):
    client = await own.connect()
    await feed(client, "Slow", 50_000.0)

    results = await client.call(method("Slow.Run"), method("Slow.Reset"), method("Slow.Run"))

    assert [result.StatusCode.name for result in results] == ["Good", "Good", "BadWaitingForInitialData"]


async def test_a_call_is_checked_for_its_object_and_arguments(site):
    client = await site.connect()
    one = floats(1.0)
    cases = [
        (method("M.Predict", one), "BadArgumentsMissing"),
        (method("M.Collect", one), "BadTooManyArguments"),
        (method("M.Predict", one, ua.Variant("1")), "BadInvalidArgument"),
        (method("M.Predict", floats([1.0]), one), "BadInvalidArgument"),
        (method("W.Predict", floats([1.0])), "BadInvalidArgument"),
        (ua.CallMethodRequest(node("W"), node("M.Run")), "BadMethodInvalid"),
        (ua.CallMethodRequest(node("M"), node("M.Quality")), "BadMethodInvalid"),
        (ua.CallMethodRequest(node("Nothing"), node("M.Run")), "BadNodeIdUnknown"),
        (ua.CallMethodRequest(ua.NodeId(1001, 2), RUN_ON_THE_TYPE), "BadNotExecutable"),
        (method("M.Predict", one, one), "Good"),
    ]

    results = await client.call(*(call for call, _ in cases))

    assert [result.StatusCode.name for result in results] == [status for _, status in cases]
    assert [status.name for status in results[2].InputArgumentResults] == ["Good", "BadTypeMismatch"]
    assert [variant.Value for variant in results[-1].OutputArguments] == [2.0, 2.0, 192]


async def test_a_method_answers_to_its_id_on_the_type(site):
    client = await site.connect()
    await feed(client, "M", 3.0)
    subscription = ua.Variant(await client.subscribe(item("M.Inputs.A", 77)), ua.VariantType.UInt32)
    on_server_type = node(ua.ObjectIds.ServerType_GetMonitoredItems)

    run, items = await client.call(
        ua.CallMethodRequest(node("M"), RUN_ON_THE_TYPE),
        ua.CallMethodRequest(node(ua.ObjectIds.Server), on_server_type, [subscription]),
    )

    assert (run.StatusCode.name, await client.values("M.Outputs.X")) == ("Good", [6.0])
    assert [variant.Value for variant in items.OutputArguments] == [[client.created[0].MonitoredItemId], [77]]


async def test_a_late_answer_that_cannot_be_encoded_still_ends_the_call(own):
    client = await own.connect()
    run = own.server.space.nodes[node_id("M.Run", 3)]
    run.handler = lambda call: asyncio.get_running_loop().call_soon(call.answer, 0, [-1, 192])

    assert [result.StatusCode.name for result in await client.call(method("M.Run"))] == ["BadEncodingError"]
