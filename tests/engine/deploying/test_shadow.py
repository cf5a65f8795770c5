"""A staged candidate, beside the live model."""

import json
import os
import signal
import sys

import pytest

from opcua_onnx.backends import local, model_file
from tests.support import graphs
from tests.support.deploying import stage, until_clean, upload, zipped
from tests.support.servers import serve_in_process, write_config
from tests.support.waiting import until

GOOD = ("Good", [])
STAGED = ("Good", "the live model has not run since Stage")
SUM = """g (float[2] x, float[2] h) => (float[2] y, float[2] n) <float k = {%d}> {
    m = Mul(x, k)  y = Add(m, h)  n = Identity(y) }"""


async def both_run(served, **inputs):
    count = await served.value("M.Candidate.RunCount")
    assert (await served.cycle("M", **inputs))[0] == "Good"
    await served.wait_for("M.Candidate.RunCount", count + 1)
    return await served.values("M.Outputs.X", "M.Candidate.Outputs.X")


async def test_a_shadow_is_compared_and_promoted_lasts_and_is_rolled_back(tmp_path, doubler, no_children):
    outputs = [{"name": "X", "index": 0}, {"name": "High", "index": 0, "above": 5}, {"name": "All"}]
    outputs.append({"name": "Late", "index": 0, "above": 0, "onDelay": "1h"})
    models = {"M": doubler(deploy=True, outputs=outputs)}
    async with serve_in_process(tmp_path, models) as served:
        first, events = await served.value("M.Info.Version"), await served.events("M")
        assert await served.call("M.Candidate.Promote") == ("BadInvalidState", [])
        assert await stage(served, graphs.times(tmp_path / "new.onnx", 3)) == STAGED
        assert await served.status("M.Candidate.Differences.X") == "BadWaitingForInitialData"
        assert [await both_run(served, A=a, B=0.0) for a in (1.0, 2.0, 3.0, -6.0)][1] == [4, 6]
        names = ["Differences.X", "Differences.High", "Differences.All", "Differences.Late", "Quality", "Version"]
        *found, second = await served.values(*(f"M.Candidate.{name}" for name in names))
        assert found == [3, pytest.approx(0.25), 1.5, 0, 192]

        assert await served.call("M.Candidate.Promote") == GOOD
        assert await served.values("M.Info.Version", "M.Candidate.Version", "M.Warning") == [second, "", ""]
        assert await served.status("M.Candidate.Outputs.X") == "BadWaitingForInitialData"
        await until(lambda: any(getattr(event, "NewVersion", "") == second for event in events))
        await until_clean(tmp_path)
    async with serve_in_process(tmp_path, models) as served:
        await served.cycle("M", A=1.0, B=0.0)
        assert await served.values("M.Info.Version", "M.Outputs.X") == [second, 3]
        assert await served.call("M.Rollback") == GOOD
        await served.cycle("M", A=1.0, B=0.0)
        assert await served.values("M.Info.Version", "M.Outputs.X", "M.Warning") == [first, 2, ""]


async def test_a_candidate_makes_its_own_tensor_with_its_own_scaler_and_scaling(serve, tmp_path, doubler, no_children):
    def model(scale):
        points = [{"name": "A", "dataType": "INT16", "scale": scale}]
        block = {"type": "timeSeries", "size": 2, "dataPoints": points, "scaler": {"mean": "fit.mean", "std": 1}}
        return {"M": doubler(deploy=True, files={"fit": "fit.json"}, inputs=[block])}

    (tmp_path / "fit.json").write_text('{"mean": 1}')
    served = await serve(model(1))
    await served.cycle("M", A=5)
    write_config(tmp_path, model(10))
    assert "lacks fit.json" in (await stage(served, tmp_path / "m.onnx"))[1]
    assert await stage(served, zipped({"a.onnx": tmp_path / "m.onnx", "fit.json": b'{"mean": 3}'})) == STAGED
    assert await both_run(served, A=7) == [2 * (5 - 1), 2 * (50 - 3)]
    assert await served.call("M.Candidate.Promote") == GOOD
    for a in (5, 7):
        await served.cycle("M", A=a)
    assert await served.value("M.Outputs.X") == 2 * (50 - 3)
    assert json.loads((tmp_path / "fit.json").read_text()) == {"mean": 1}


async def test_a_candidate_has_its_own_state_and_goes_bad_with_the_live_model(serve, tmp_path, no_children):
    inputs = [{"name": "x", "dataPoints": ["A", "B"]}, {"name": "h", "type": "state", "from": "n"}]
    file = graphs.write_graph(tmp_path / "m.onnx", SUM % 1)
    outputs = [{"name": "X", "tensor": "y", "index": 0}]
    served = await serve({"M": graphs.pair(file, deploy=True, inputs=inputs, outputs=outputs, maxAge="500ms")})
    await served.cycle("M", A=100.0, B=0.0)
    assert await stage(served, graphs.write_graph(tmp_path / "new.onnx", SUM % 2)) == STAGED
    assert [await both_run(served, A=1.0) for _ in range(2)] == [[101, 2], [102, 4]]
    await served.wait_for("M.Quality", 0)
    assert await served.status("M.Candidate.Outputs.X") == "UncertainLastUsableValue"
    await served.call("M.Reset")
    assert await served.status("M.Candidate.Outputs.X") == "BadWaitingForInitialData"
    assert await both_run(served, A=1.0) == [1, 2]
    await served.cycle("M", A=float("nan"))
    assert await served.status("M.Candidate.Outputs.X") == "BadSensorFailure"


@pytest.mark.parametrize("end", ["M.Candidate.Discard", "M.Reload", "removal", "another entry"])
async def test_a_candidate_goes_with_its_files(serve, tmp_path, doubler, no_children, end):
    served = await serve({"M": doubler(deploy=True)})
    assert await stage(served, graphs.times(tmp_path / "new.onnx", 3)) == STAGED
    if end == "removal":
        served.app.plant.remove("M")
        assert await served.status("M.Candidate.Version") == "BadNodeIdUnknown"
    elif end == "another entry":
        await upload(served, b"half")
        write_config(tmp_path, {"M": doubler(deploy=True, timeout="3s")}, {"endpoint": served.url})
        assert (await served.call("Models.ReloadConfiguration"))[0] == "Good"
        assert await served.values("M.Candidate.Version", "M.Candidate.File.Size") == ["", 0]
        await until_clean(tmp_path)
        assert await stage(served, tmp_path / "new.onnx") == STAGED
        assert await both_run(served, A=1.0, B=1.0) == [2, 3]
        assert await served.call("M.Candidate.Promote") == GOOD
    else:
        assert await served.call(end) == GOOD
        assert await served.values("M.Candidate.Version", "M.Candidate.Quality") == ["", 0]
        assert await served.call("M.Candidate.Promote") == ("BadInvalidState", [])
    await until_clean(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
async def test_a_candidate_that_hangs_or_crashes_harms_nothing_and_is_not_promoted(
    serve, tmp_path, doubler, monkeypatch
):
    served = await serve({"M": doubler(deploy=True, timeout="500ms")})
    new, children = graphs.slow(tmp_path / "new.onnx"), set()
    monkeypatch.setattr(local, "Session", None)  # this process neither loads nor parses it
    monkeypatch.setattr("onnx.ModelProto", None)
    start = model_file.Child.__init__

    def note(child, *arguments):
        start(child, *arguments)
        children.add(child)

    monkeypatch.setattr(model_file.Child, "__init__", note)
    assert await stage(served, new) == STAGED
    assert await both_run(served, A=1.0, B=0.0) == [2, 1]
    for child in children:
        if child._process.poll() is None:
            os.kill(child.pid, signal.SIGSTOP)
    for a in (2.0, 3.0):
        assert (await served.cycle("M", A=a))[1][1] == 192
        assert await served.value("M.Outputs.X") == 2 * a

    async def fails():
        return await served.status("M.Candidate.Outputs.X") in ("BadTimeout", "BadDeviceFailure")

    await until(fails)
    for child in list(children):
        child.kill()
    assert (await served.cycle("M", A=4.0))[1][1] == 192
    assert await served.call("M.Candidate.Promote") == ("BadInvalidState", [])
    assert await served.values("M.Outputs.X", "M.ErrorCount", "M.Warning") == [8, 0, ""]
    assert await served.call("M.Candidate.Discard") == GOOD
    await until(lambda: all(child._process.poll() is not None for child in children))


async def test_a_candidate_is_compared_with_the_results_before_their_bias(serve, tmp_path, doubler, no_children):
    served = await serve({"M": doubler(deploy=True, outputs=[{"name": "X", "index": 0, "correct": {"gain": 1}}])})
    assert await served.write({"M.Corrections.X.Bias": 100.0}) == ["Good"]
    assert await stage(served, graphs.times(tmp_path / "new.onnx", 3)) == STAGED
    assert await both_run(served, A=1.0, B=1.0) == [102, 3]
    assert await served.value("M.Candidate.Differences.X") == 1
