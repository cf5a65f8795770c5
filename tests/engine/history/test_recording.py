"""History on a real server: what is recorded, and what becomes of it when things go wrong."""

import asyncio
import csv
import signal
import threading
import time
import weakref

import pytest
from asyncua import ua
from click.testing import CliRunner

from opcua_onnx.cli import main
from opcua_onnx.config.faults import FaultError
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.engine.history import recorder
from opcua_onnx.storage.history.store import Store
from tests.support import graphs
from tests.support.clients import visit
from tests.support.history import EPOCH, SECOND, history_read, stored
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

ON = {"history": {"keep": "7d", "every": "1ms"}}
WAITING, DOWN, NAN = "BadWaitingForInitialData", "BadDataLost", float("nan")


async def cycle(visitor, *values):
    for value in values:
        await asyncio.sleep(0.002)  # `every`
        await visitor.cycle("M", A=value, B=1.0)


def export(path, *options):
    out = path.with_name("out.csv")
    result = CliRunner().invoke(main, ["history", *options, "--out", str(out), "-c", str(path)])
    return list(csv.reader(out.read_text("utf-8-sig").splitlines())) if result.exit_code == 0 else result.output


async def test_values_faults_and_swaps_are_recorded_and_exported(tmp_path, quick_probe):
    outputs = [{"name": "X", "index": 0}, {"name": "=High", "index": 0, "above": 3}, {"name": "All"}]
    outputs.append({"name": "Class", "transform": "argmax", "labels": ["=A1", "größer"]})
    inputs = [{"dataPoints": [{"name": "A", "history": True}, "B"]}]
    models = {"M": {"file": graphs.times(tmp_path / "m.onnx"), "inputs": inputs, "outputs": outputs}}
    async with serve_in_process(tmp_path, models, ON) as served:
        await cycle(served, 0.1, 2.0, NAN)
        await served.cycle("M", A=2.0, B=NAN)
        graphs.times(tmp_path / "m.onnx", 3)
        assert (await served.call("M.Reload"))[0] == "Good"
        await cycle(served, 2.0)
        assert await stored(served, "M.Outputs.=High") == [WAITING, False, True, "BadSensorFailure", True]
        assert await stored(served, "M.Outputs.Class") == [WAITING, "größer", "=A1", "BadSensorFailure", "=A1"]
        assert await stored(served, "M.Inputs.A") == [WAITING, pytest.approx(0.1), 2.0, "BadOutOfRange", 2.0]
        assert await stored(served, "M.Quality") == [0, 192, 0, 192]
        for path, recorded in {"Outputs.X": True, "Inputs.A": True, "Inputs.B": False, "Outputs.All": False}.items():
            node = served.node(f"M.{path}")
            assert (await node.read_attribute(ua.AttributeIds.Historizing)).Value.Value is recorded
            assert (ua.AccessLevel.HistoryRead in await node.get_user_access_level()) is recorded
        history = served.app.plant.runners["M"].history
        history.note("alarm", "=High is active")
        buckets = await history.trend("Outputs.X", time.time_ns() - 300 * SECOND, time.time_ns(), 5)
        assert (max(bucket.high or 0 for bucket in buckets), buckets[-1].last, buckets[0].bad) == (6, 6, True)
    heading, *rows = export(served.config_path, "M", "--since", "1d")
    assert heading == ["timestamp", "quality", "error", "X", "'=High", "Class", "Inputs.A"]
    assert ["192", "", "0.2", "0", "größer", "0.1"] in [row[1:] for row in rows]
    assert [row[1:6] for row in rows[-3:]] == [
        ["192", "", "6.0", "1", "'=A1"],
        ["0", "Interrupted", "", "", ""],
        ["0", "NotRecorded", "", "", ""],
    ]
    lines = [row[2:5] for row in export(served.config_path, "M", "--since", "1d", "--journal")[1:]]
    assert [text for _, error, text in lines if error == "BadInput"] == ["A is NaN", "B is NaN"]
    assert [kind for kind, *_ in lines[-4:]] == ["swap", "alarm", "fault", "down"] and lines[-3][
        2
    ] == "'=High is active"
    assert "Did you mean" in export(served.config_path, "m", "--since", "1d")
    assert "such as 7d" in export(served.config_path, "M", "--since", "yesterday")
    assert len(export(served.config_path, "M", "--since", "2020-01-01", "--until", "2020-01-02T06:00Z")) == 1


async def test_a_further_tag_is_recorded_and_read_back_after_a_restart(tmp_path, doubler):
    for value in (1.5, 2.5):
        async with serve_in_process(tmp_path, {"M": doubler()}, ON) as served:
            history = served.app.plant.runners["M"].history
            history.record("Bias", Tag(value, 0))
            found = [sample.value async for sample in history.samples("Bias", 0, time.time_ns())]
    assert found == [1.5, None, 2.5]


async def test_an_inactive_model_is_idle_in_its_trend_and_at_no_fault(serve, doubler):
    served = await serve({"M": doubler(active={"when": "A > 0"})}, server=ON)
    await cycle(served, 1.0)
    since = time.time_ns()
    await served.write({"M.Inputs.A": -1.0})
    await served.call("M.Collect")
    idle = time.time_ns()
    await until(lambda: time.time_ns() > idle + SECOND // 10)
    history = served.app.plant.runners["M"].history
    *_, bucket = await history.trend("Outputs.X", since, time.time_ns(), 2000)
    assert (bucket.idle, bucket.bad, bucket.last) == (True, False, None)
    assert [entry.code for entry in await history.journal(0, time.time_ns())] == [1]


async def test_a_removed_model_is_bad_until_it_is_added_again(serve, doubler):
    served = await serve({"M": doubler()}, server=ON)
    plant = served.app.plant
    settings, loaded = plant.runners["M"].settings, plant.runners["M"].loaded
    await cycle(served, 1.0)
    removed = weakref.ref(plant.runners["M"])
    plant.remove("M")
    assert removed() is None
    plant.add("M", settings, loaded)
    await cycle(served, 2.0)
    assert await stored(served, "M.Outputs.X") == [WAITING, 2.0, "BadInvalidState", DOWN, WAITING, 4.0]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
async def test_a_kill_keeps_what_was_written_and_leaves_the_time_after_it_bad(tmp_path, doubler):
    path, url = write_config(tmp_path, {"M": doubler()}, ON)
    async with serve_as_command(path), visit(url) as visitor:
        await cycle(visitor, 1.0)
        await until(lambda: export(path, "M", "--since", "1h")[-1][3:4] == ["2.0"], pause=0.2)
    killed = time.time()
    async with serve_in_process(tmp_path, {"M": doubler()}, ON) as served:
        assert await stored(served, "M.Outputs.X") == [WAITING, 2.0, DOWN, WAITING]
        result = await history_read(served, "M.Outputs.X", EPOCH, count=3)
    assert result.HistoryData.DataValues[2].SourceTimestamp.timestamp() <= killed


@pytest.mark.parametrize("step", [-3600, 3600])
async def test_a_step_of_the_clock_leaves_the_time_that_it_skips_bad(serve, doubler, step):
    offset = 0
    served = await serve({"M": doubler()}, server=ON, clock=Clock(time.monotonic, lambda: time.time_ns() + offset))
    await cycle(served, 1.0)
    before = await stored(served, "M.Outputs.X")
    offset = step * SECOND
    await cycle(served, 2.0)
    await served.app.plant.recorder.flush()
    await cycle(served, 3.0)
    assert before == [WAITING, 2.0]
    if step > 0:
        assert await stored(served, "M.Outputs.X") == [*before, DOWN, 4.0, 6.0]
    else:
        await served.app.plant.recorder.stop()
        assert await stored(served, "M.Outputs.X") == [4.0, 6.0, DOWN, *before, DOWN]


async def test_a_broken_store_sets_warning_and_stops_nothing(serve, doubler, tmp_path):
    (tmp_path / "data").mkdir()
    (folder := tmp_path / "data" / "history").write_text("in the way")
    served = await serve({"M": doubler()}, server=ON)
    await cycle(served, 1.0)
    assert (await history_read(served, "M.Outputs.X", EPOCH, count=9)).StatusCode.name == "BadDataUnavailable"
    assert "History is not being recorded" in await served.value("M.Warning")
    assert await served.values("M.Outputs.X", "M.Quality") == [2.0, 192]
    folder.unlink()
    await served.wait_for("M.Warning", "")
    assert await stored(served, "M.Outputs.X") == [2.0]


async def test_a_disk_that_hangs_costs_bounded_memory_and_leaves_a_bad_gap(serve, doubler, monkeypatch):
    served = await serve({"M": doubler()}, server=ON)
    await cycle(served, 1.0)
    await stored(served, "M.Outputs.X")
    entered, answers, write = threading.Event(), threading.Event(), Store.write
    monkeypatch.setattr(recorder, "MAX_QUEUED", 5)
    monkeypatch.setattr(Store, "write", lambda *given: entered.set() or (answers.wait(20) and write(*given)))
    await until(entered.is_set)
    await cycle(served, *map(float, range(2, 12)))
    answers.set()
    assert await stored(served, "M.Outputs.X") == [WAITING, 2.0, DOWN, 22.0]
    assert "History has a gap" in await served.value("M.Warning")


async def test_without_history_there_is_no_thread_file_or_service(serve, doubler, tmp_path):
    await until(lambda: "history" not in [thread.name for thread in threading.enumerate()])
    served = await serve({"M": doubler(inputs=[{"dataPoints": [{"name": "A", "history": True}, "B"]}])})
    assert any("`A` is not recorded" in warning.cause for warning in served.app.config.report.warnings)
    with pytest.raises(ua.uaerrors.BadServiceUnsupported):
        await stored(served, "M.Outputs.X")
    assert "history" not in [thread.name for thread in threading.enumerate()]
    assert "`history: {}`" in export(served.config_path, "M", "--since", "1d")


async def test_an_array_cannot_be_recorded(serve, doubler):
    inputs = [{"type": "array", "size": 2, "dataPoints": [{"name": "A", "history": True}]}]
    with pytest.raises(FaultError, match="history holds only scalars"):
        await serve({"M": doubler(inputs=inputs)}, server=ON)
