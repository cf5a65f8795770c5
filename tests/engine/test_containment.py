"""An exception, or a model that only seemed fast, costs one run at most."""

import asyncio
import contextlib
import threading
import types

import pytest
from asyncua import ua

from opcua_onnx.core.quality import ErrorCode, RefusedError
from opcua_onnx.engine import inference
from opcua_onnx.engine import worker as workers
from tests.support import graphs
from tests.support.clients import node_id
from tests.support.rigs import Rig


def fail(*_):
    raise MemoryError


async def test_an_exception_anywhere_in_a_run_leaves_no_stale_value_and_no_stuck_model(serve, tmp_path, monkeypatch):
    served = await serve({"M": graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="1h")})
    runner = served.app.plant.runners["M"]
    model, publisher = runner.model, runner.publisher
    for run, invalidate in enumerate(
        (
            lambda patch: patch.setattr(threading.Thread, "start", fail),
            lambda patch: patch.setattr(model.inputs, "snapshot", fail),
            lambda patch: patch.setattr(model.inputs, "feed", fail),
            lambda patch: patch.setattr("opcua_onnx.core.model.evaluate", fail),
            lambda patch: patch.setitem(publisher.outputs[0].watchers, fail, None),
            lambda patch: patch.setitem(publisher.run_id.watchers, fail, None),
        )
    ):
        with monkeypatch.context() as patch:
            invalidate(patch)
            assert (await served.cycle("M", A=1.0, B=0.0))[0] == "BadDeviceFailure", run
        assert await served.values("M.Quality", "M.Outputs.X", "M.Outputs.Y", "M.Busy") == [0, None, None, False]
        assert (await served.cycle("M", A=2.0, B=0.0))[0] == "Good"

    with monkeypatch.context() as patch:
        patch.setattr(inference, "evaluate", fail)
        arguments = [ua.Variant(0.0, ua.VariantType.Float)] * 2
        assert await served.call("M.Predict", *arguments) == ("BadDeviceFailure", [])

    with monkeypatch.context() as patch:
        patch.setattr(model.inputs, "collect", fail)
        await served.write({"M.Commands.Request": 7})
        assert await served.values("M.Commands.Ack", "M.ErrorCode") == [7, 7]
    await served.call("M.Collect")

    heard = []
    for listeners in (publisher.on_publish, publisher.on_event, runner.on_load):
        listeners.subscribe(fail)
        listeners.subscribe(lambda *_: heard.append(True))
    assert await asyncio.gather(served.call("M.Run"), served.call("M.Run")) == [("Good", [n, 192]) for n in (14, 15)]
    assert await served.call("M.Reload") == ("Good", [])
    assert len(heard) == 2 + 3 + 1

    runner.logs.on_complete.subscribe(fail)
    await served.write({"M.SampleCount": 1})
    await served.call("M.Run")
    await served.wait_for("M.SampleCount", 0)


async def test_a_reset_spares_the_run_that_follows_in_the_interrupted_request(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.slow(tmp_path / "m.onnx"), timeout="1h")})
    await served.write({"M.Inputs.A": 1e15, "M.Inputs.B": 0.0})
    methods = [ua.CallMethodRequest(node_id("M"), node_id(f"M.{name}")) for name in ("Collect", "Run") * 2]
    calls = asyncio.create_task(served.client.uaclient.call(methods))
    await served.wait_for("M.Busy", True)
    await served.write({"M.Inputs.A": 1.0})
    await served.call("M.Reset")
    assert [result.StatusCode.name for result in await calls] == ["Good", "BadInvalidState", "Good", "Good"]

    served.app.plant.interrupt()
    assert await served.call("M.Predict", *[ua.Variant(0.0, ua.VariantType.Float)] * 2) == ("BadInvalidState", [])


def test_a_run_that_a_swap_sets_off_and_one_that_follows_an_answer_both_end():
    rig = Rig(manual=True)
    rig.cycle(A=1.0, B=1.0).answer = lambda *_: rig.run()
    rig.model.between_runs(rig.run)
    while rig.model.executing:
        rig.finish()
    assert (sorted(run_id for run_id, _ in rig.answers), rig.model.pending) == ([2, 3], [])


@pytest.mark.parametrize("misleading", ["failures", "the version before"])
async def test_a_slow_model_does_not_reach_the_loop_by_quick_runs_that_are_not_its_own(monkeypatch, misleading):
    monkeypatch.setattr(workers, "_effort_ns", lambda: 0)
    threads, outcomes = [], asyncio.Queue()

    def run(feeds, *_):
        threads.append(threading.current_thread().name)
        if misleading == "failures":
            raise RefusedError(ErrorCode.RUN_FAILED, "an index is out of range")
        return feeds

    with contextlib.closing(workers.InferenceWorker("worker", timeout=60)) as worker:
        for count in (workers.FAST_RUNS_TO_RETURN, 1):
            for _ in range(count):
                worker.submit(types.SimpleNamespace(steady=True, run=run), {}, [], lambda *_: outcomes.put_nowait(None))
            if misleading != "failures":
                worker.expect(seconds=5)
            for _ in range(count):
                await outcomes.get()
    assert set(threads) == {"worker"}
