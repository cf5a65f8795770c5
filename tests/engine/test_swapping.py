import asyncio
import gc
import hashlib
import os
import sys
import types

import numpy as np
import onnx
import pytest
from asyncua import ua
from asyncua.ua.ua_binary import struct_from_binary

from benchmarks.networks import write_network
from benchmarks.processes import megabytes
from opcua_onnx.backends.local import LocalBackend
from opcua_onnx.loading import probe
from opcua_onnx.loading.versions.history import KEPT
from tests.support import graphs
from tests.support.clients import node_id, visit
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

GOOD, REFUSED = ("Good", []), ("BadConfigurationError", [])


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def looping(file, turns):
    text = """g (float[2] x) => (float[2] y) <int64 turns = {%d}, bool go = {1}> {
        y = Loop(turns, go, x) <body = turn (int64 i, bool on, float[2] a) => (bool again, float[2] b) {
            again = Identity(on)  b = Identity(a) }> }"""
    graphs.write_graph(file, text % turns)


async def factor(served):
    assert (await served.cycle("M", A=1.0, B=1.0))[0] == "Good"
    return await served.value("M.Outputs.X")


async def refusal(served, method):
    """The status of a call, and the reason that comes with it."""
    request = ua.CallRequest(Parameters=ua.CallParameters([ua.CallMethodRequest(node_id("M"), node_id(f"M.{method}"))]))
    response = struct_from_binary(ua.CallResponse, await served.client.uaclient.protocol.send_request(request))
    return response.Results[0].StatusCode.name, response.DiagnosticInfos[0].AdditionalInfo


async def test_reload_and_rollback_keep_nodes_and_subscriptions_and_tell_of_it(serve, file):
    served, first, seen = await serve({"M": graphs.pair(str(file))}), digest(file), []
    events = await served.events("M")
    handler = types.SimpleNamespace(datachange_notification=lambda node, value, data: seen.append(value))
    subscription = await served.client.create_subscription(20, handler)
    await subscription.subscribe_data_change(served.node("M.Outputs.X"), queuesize=10, sampling_interval=0)
    assert await refusal(served, "Rollback") == (
        "BadInvalidState",
        "there is no earlier version. Rollback undoes a Reload.",
    )
    loaded_at = await served.value("M.Info.LoadedAt")

    graphs.times(file, 3)
    assert await factor(served) == 2
    assert await served.call("M.Reload") == GOOD
    assert (await factor(served), await served.value("M.Info.Digest")) == (3, digest(file))
    assert await served.value("M.Info.LoadedAt") > loaded_at
    assert await served.call("M.Rollback") == GOOD
    assert (await factor(served), await served.value("M.Info.Digest")) == (2, first)

    await until(lambda: seen == [None, 2, 3, 2] and len(events) == 5)
    changes = [(event.OldDigest, event.NewDigest) for event in events if event.EventType == ua.NodeId(1103, 2)]
    assert changes == [(first, digest(file)), (digest(file), first)]


async def test_a_swap_keeps_the_window_and_resets_the_state(serve, file, quick_probe):
    def write(k):
        text = """g (float[2] x, float[1] s) => (float[1] y, float[1] t) <float k = {%d}> {
            total = ReduceSum(x)  scaled = Mul(total, k)  y = Add(scaled, s)  t = Identity(y) }"""
        graphs.write_graph(file, text % k)

    write(1)
    inputs = [
        {"name": "x", "type": "timeSeries", "size": 2, "dataPoints": ["A"]},
        {"name": "s", "type": "state", "from": "t"},
    ]
    served = await serve({"M": {"file": str(file), "inputs": inputs, "outputs": ["X"]}})
    for a in (1.0, 2.0, 3.0):
        await served.cycle("M", A=a)
    assert await served.value("M.Outputs.X") == 3 + 5
    write(10)
    assert await served.call("M.Reload") == GOOD
    await served.call("M.Run")
    assert await served.value("M.Outputs.X") == 50


async def test_the_switch_waits_for_the_run_in_progress(serve, file, quick_probe):
    served = await serve({"M": graphs.pair(graphs.slow(file), timeout="1h")})
    model, old = served.app.plant.runners["M"].model, digest(file)
    run = asyncio.create_task(served.cycle("M", A=1e15, B=0.0))
    await served.wait_for("M.Busy", True)
    graphs.times(file, 3)
    reload = asyncio.create_task(served.call("M.Reload"))
    await until(lambda: model._between_runs)
    assert await served.value("M.Info.Digest") == old
    assert await served.call("M.Reload") == ("BadServerTooBusy", [])

    await served.call("M.Reset")
    assert (await run, await reload, await factor(served)) == (("BadInvalidState", []), GOOD, 3)


async def test_whatever_is_wrong_with_the_new_file_the_old_model_serves_on(serve, file, quick_probe, caplog, tmp_path):
    model = graphs.pair(str(file), outputs=[{"name": "X", "index": 0}])
    served, valid = await serve({"M": model}), file.read_bytes()
    events = await served.events("M")
    failing = "g (float[2] x) => (float[2] y) <int64[2] i = {7, 7}> { y = Gather(x, i) }"
    wider = "g (float[2] x) => (double[2] y) { y = Cast <to = 11> (x) }"
    for invalidate, cause in (
        (lambda: file.write_bytes(valid[:40]), "truncated or corrupt"),
        (lambda: graphs.times(file, shape="3"), "this forms [2], but the input `x`"),
        (lambda: graphs.write_graph(file, failing), "trial run"),
        (lambda: graphs.write_graph(file, "g (float[2] x) => (float[2] y) { y = Unheard(x) }"), f"cannot load {file}"),
        (lambda: graphs.identity(file, element="double"), "the input x would change from FLOAT [2] to DOUBLE [2]"),
        (lambda: graphs.write_graph(file, wider), "the output X would change from FLOAT to DOUBLE"),
        (file.unlink, "No such file"),
        (lambda: os.mkfifo(file), "is not a file"),
    ):
        invalidate()
        status, reason = await refusal(served, "Reload")
        assert (status, cause in reason, reason in caplog.text) == ("BadConfigurationError", True, True), reason
        assert await factor(served) == 2
    await until(lambda: len(events) == 8)
    assert {event.EventType for event in events} == {ua.NodeId(1101, 2)}
    assert [path.name for path in tmp_path.glob("data/versions/M/*")] == ["history.json"]
    assert [path.name for path in tmp_path.glob("data/versions/.files/*")] == [hashlib.sha256(valid).hexdigest()]


async def test_a_model_whose_every_run_would_time_out_is_refused(serve, file, quick_probe):
    served, old = await serve({"M": graphs.pair(str(file), timeout="1ms")}), digest(file)
    looping(file, turns=50_000)
    status, reason = await refusal(served, "Reload")
    assert (status, "`timeout` is 0.001 s" in reason) == ("BadConfigurationError", True)
    assert await served.value("M.Info.Digest") == old


async def test_a_file_that_hangs_the_loader_harms_nothing(serve, file, monkeypatch):
    served = await serve({"M": graphs.pair(str(file))})
    monkeypatch.setattr(probe, "LOAD_SECONDS", 3)
    looping(file, turns=10**15)
    reload = asyncio.create_task(refusal(served, "Reload"))
    while not reload.done():
        assert await factor(served) == 2
    assert reload.result() == ("BadConfigurationError", f"{file} had not loaded after 3 s. Have the model checked.")


async def test_a_crash_of_the_loader_harms_nothing(serve, file, monkeypatch):
    served = await serve({"M": graphs.pair(str(file))})
    monkeypatch.setattr(probe, "COMMAND", [sys.executable, "-S", "-c", "import os; os.kill(os.getpid(), 9)"])
    graphs.times(file, 3)
    assert "crashed the loader" in (await refusal(served, "Reload"))[1]
    assert await factor(served) == 2


async def test_a_rollback_lasts_across_restarts_until_a_reload_or_a_changed_file(file, tmp_path, quick_probe):
    async def session(*steps):
        async with serve_in_process(tmp_path, {"M": graphs.pair(str(file))}) as served:
            for step in steps:
                assert (await served.call(f"M.{step}") == GOOD) if isinstance(step, str) else step()
            return await factor(served)

    assert await session(lambda: graphs.times(file, 3), "Reload", "Rollback") == 2
    assert await session() == 2
    assert await session("Reload") == 3
    assert await session("Rollback") == 2
    graphs.times(file, 4)
    assert await session() == 4
    assert await session(lambda: file.write_bytes(b"half a copy"), "Rollback") == 2
    assert await session() == 2

    (tmp_path / "data/versions/M/history.json").write_text("{")
    async with serve_in_process(tmp_path, {"M": graphs.pair(str(file))}) as served:
        assert await served.value("M.ErrorCode") == 14
        assert "history.json is unreadable" in await served.value("M.Error")


async def test_external_data_is_kept_with_its_version_and_overwriting_it_changes_nothing(serve, file, quick_probe):
    def write(k):
        model = onnx.load(graphs.write_graph(file, "g (float[2] x) => (float[4096] y) { y = MatMul(x, w) }"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((2, 4096), k / 2, np.float32), "w"))
        file.with_name("weights.bin").write_bytes(b"")
        onnx.save(model, file, save_as_external_data=True, location="weights.bin")
        return digest(file)

    first = write(2)
    served = await serve({"M": graphs.pair(str(file), sessionOptions={"session.disable_prepacking": "1"})})
    assert write(6) == first
    assert await factor(served) == 2
    assert (await served.call("M.Reload"), await factor(served)) == (GOOD, 6)
    assert (await served.call("M.Rollback"), await factor(served)) == (GOOD, 2)


async def test_a_hundred_swaps_under_continuous_runs_lose_no_call_and_keep_no_old_model(
    serve, file, quick_probe, tmp_path
):
    served, answers = await serve({"M": graphs.pair(str(file))}), []
    await factor(served)

    async def swap():
        for number in range(100):
            graphs.times(file, number + 3)
            assert await served.call("M.Rollback" if number % 4 == 2 else "M.Reload") == GOOD

    swapping = asyncio.create_task(swap())
    while not swapping.done():
        answers.append(await served.call("M.Run"))
    await swapping

    assert answers == [("Good", [run_id, 192]) for run_id in range(2, len(answers) + 2)]
    assert (len(answers) > 100, await factor(served)) == (True, 102)
    gc.collect()
    assert sum(isinstance(each, LocalBackend) and each.info.file == str(file) for each in gc.get_objects()) == 1
    assert len(list((tmp_path / "data/versions/.files").iterdir())) == KEPT


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_the_memory_of_replaced_models_goes_back_to_the_system(file, tmp_path):
    write_network(file, [2], [*[1000] * 8, 2])
    path, url = write_config(tmp_path, {"M": graphs.pair(str(file))})
    async with serve_as_command(path) as server, visit(url) as visitor:
        allowed = megabytes(server.pid) + 3.5 * file.stat().st_size / 1e6  # left to itself, glibc keeps about 7 copies
        for _ in range(6):
            assert await visitor.call("M.Reload") == GOOD
        await until(lambda: megabytes(server.pid) < allowed)
