"""Parameters through the real server: writes, what they apply to, and what a restart or a damaged file leaves."""

import asyncio
import contextlib
import logging
import math
import threading

import pytest

from opcua_onnx.engine.retained import store
from opcua_onnx.storage.retained_file import DamagedError, read_entries, write_entries
from tests.engine.test_features import configure, floats
from tests.engine.test_swapping import refusal
from tests.support import graphs
from tests.support.clients import visit
from tests.support.history import stored
from tests.support.secured import login, secure
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_probe")

GAIN, SHIFT, Y = "M.Parameters.Gain", "M.Parameters.Shift", "M.Outputs.Y"


def model(folder, **gain):
    """Y is A * Gain + Shift."""
    return {
        "file": graphs.identity(folder / "m.onnx", "1"),
        "parameters": {"Gain": {"value": 2, "range": [1, 10], "unit": "bar", **gain}, "Shift": 0},
        "inputs": [{"dataPoints": ["A"], "features": {"Scaled": "A * Gain"}}],
        "outputs": [{"name": "Y", "formula": "value + Shift"}, {"name": "High", "above": "Shift"}],
    }


async def result(served):
    await served.cycle("M", A=1.0)
    return await served.values(Y, "M.Quality")


async def test_a_write_applies_to_features_outputs_limits_and_predict_and_is_audited(serve, tmp_path, caplog):
    caplog.set_level(logging.INFO, "opcua_onnx.audit")
    served = await serve({"M": model(tmp_path)}, server={"history": {}})
    assert (await result(served), await served.value("M.Outputs.High")) == ([2, 192], True)
    assert (await served.value(f"{GAIN}.EURange")).High == 10
    assert await served.write({GAIN: 3.0, SHIFT: 5.0}) == ["Good", "Good"]
    assert await served.values(GAIN, Y) == [3, 2]
    assert (await result(served), await served.value("M.Outputs.High")) == ([8, 192], False)
    assert await served.call("M.Predict", floats(2)) == ("Good", [11, True, 192])
    assert f"wrote '3.0' to ns=3;s={GAIN}" in caplog.text
    await served.write({"M.Commands.Request": 7, GAIN: 10.0})
    await served.wait_for("M.Commands.Ack", 7)
    assert await served.value(Y) == 15
    assert "Parameters.Gain" in served.app.plant.runners["M"].history.paths


async def test_on_a_secured_server_it_takes_an_operator_and_audit_and_history_tell_of_it(serve, tmp_path, caplog):
    caplog.set_level(logging.INFO, "opcua_onnx.audit")
    served = await serve({"M": model(tmp_path)}, server=secure(tmp_path) | {"history": {"every": "10ms"}})
    async with login(served.url, "observer") as observer, login(served.url, "operator") as operator:
        assert await observer.write({GAIN: 5.0}) == ["BadUserAccessDenied"]
        assert [await operator.write({GAIN: value}) for value in (11.0, 3.0)] == [["BadOutOfRange"], ["Good"]]
        assert await result(operator) == [3, 192]
        lines = [record.getMessage() for record in caplog.records if GAIN in record.getMessage()]
        told = [("'observer'", "refused"), ("'operator'", "BadOutOfRange"), ("'operator'", "wrote '3.0'")]
        assert [who in line and what in line for line, (who, what) in zip(lines, told, strict=True)] == [True] * 3

        async def is_stored():
            return await stored(observer, GAIN) == [2, 3]

        await until(is_stored)


async def test_reload_names_a_parameter_that_it_cannot_add(serve, tmp_path):
    served = await serve({"M": (settings := model(tmp_path))})
    settings["parameters"]["Extra"], settings["outputs"][0]["formula"] = 1, "value + Extra"
    configure(served.config_path, settings)
    assert "the parameter Extra would be added" in (await refusal(served, "Reload"))[1]


async def test_a_refused_value_changes_nothing_and_spoils_a_request_that_came_with_it(serve, tmp_path):
    served = await serve({"M": model(tmp_path)})
    for path, value in ((GAIN, 0.99), (GAIN, math.nan), (SHIFT, math.nan), (SHIFT, math.inf)):
        assert await served.write({path: value}) == ["BadOutOfRange"]
    assert await result(served) == [2, 192]
    await served.write({GAIN: 11.0, "M.Commands.Request": 7})
    await served.wait_for("M.Commands.Ack", 7)
    assert await served.values("M.Quality", "M.Error") == [0, "the write to Gain in the same request was refused"]


async def test_active_reads_a_parameter(serve, tmp_path):
    served = await serve({"M": model(tmp_path) | {"active": {"when": "A > Shift"}}})
    assert await result(served) == [2, 192]
    await served.write({SHIFT: 1.0})
    await served.call("M.Collect")
    assert await served.status(Y) == "BadOutOfService"


async def test_the_answer_waits_for_the_disk_and_other_requests_do_not(serve, tmp_path, monkeypatch):
    served, disk, failures = await serve({"M": model(tmp_path)}), threading.Event(), [None, OSError(28, "No space")]

    def slow(*arguments):
        disk.wait(30)
        if failure := failures.pop(0):
            raise failure
        write_entries(*arguments)

    monkeypatch.setattr(store, "write_entries", slow)
    writing = asyncio.create_task(served.write({GAIN: 3.0}))
    await served.wait_for(GAIN, 3)
    assert (await result(served), writing.done()) == ([3, 192], False)
    disk.set()
    assert await writing == ["Good"]
    assert await served.write({GAIN: 3.0}) == ["Good"]  # which needs no disk
    assert await served.write({GAIN: 4.0}) == ["BadResourceUnavailable"]
    assert (await served.value(GAIN), await result(served)) == (3, [3, 192])


async def test_a_value_written_just_before_a_kill_is_there_after_it(tmp_path):
    path, url = write_config(tmp_path, models := {"M": model(tmp_path)})
    async with serve_as_command(path) as process, visit(url) as visitor:
        await visitor.write({GAIN: 7.0})
        process.kill()
    async with serve_in_process(tmp_path, models) as served:
        assert (await served.value(GAIN), await result(served)) == (7, [7, 192])


@pytest.mark.parametrize(("change", "gain"), [({"value": 3}, 3), ({"range": [1, 5]}, 2), ({"range": [0, 7]}, 7)])
async def test_a_written_value_lasts_until_the_configuration_overrules_it(tmp_path, change, gain):
    async with serve_in_process(tmp_path, {"M": model(tmp_path)}) as served:
        await served.write({GAIN: 7.0, SHIFT: 1.0})
    for settings, expected in ((change, gain), ({}, 7 if gain == 7 else 2)):
        async with serve_in_process(tmp_path, {"M": model(tmp_path, **settings)}) as served:
            assert await served.values(GAIN, SHIFT) == [expected, 1]


@pytest.mark.parametrize("ending", ["write", "Reload"])
async def test_a_damaged_file_is_kept_and_named_and_results_are_uncertain_until_somebody_decides(tmp_path, ending):
    models = {"M": model(tmp_path)}
    async with serve_in_process(tmp_path, models) as served:
        await served.write({GAIN: 7.0})
    (file,) = tmp_path.rglob("parameters.json")
    file.write_bytes(damaged := file.read_bytes().replace(b"7.0", b"9.0"))
    async with serve_in_process(tmp_path, models) as served:
        assert await result(served) == [2, 64]
        assert f"{file} is damaged, so what was written to Gain, Shift is lost" in await served.value("M.Warning")
        await served.write({GAIN: 4.0})
    async with serve_in_process(tmp_path, models) as served:
        assert (await result(served), await served.call("M.Predict", floats(1))) == ([4, 64], ("Good", [4, True, 64]))
        assert (await served.status(GAIN), (await served.status(SHIFT))[:9]) == ("Good", "Uncertain")
        await (served.write({SHIFT: 0.0}) if ending == "write" else served.call("M.Reload"))
        assert (await result(served), await served.value("M.Warning")) == ([4, 192], "")
    assert file.with_suffix(".json.damaged").read_bytes() == damaged
    assert None not in [entry["value"] for entry in read_entries(file).values()]


def test_no_cut_or_flipped_file_gives_other_values(tmp_path):
    write_entries(file := tmp_path / "f.json", entries := {"Gain": {"configured": 2.0, "value": 0.1}})
    data = file.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            file.write_bytes(damaged)
            with contextlib.suppress(DamagedError):
                assert read_entries(file) == entries
