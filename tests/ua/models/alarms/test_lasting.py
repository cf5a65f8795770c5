"""What an alarm outlasts: a restart, a kill, a swap, and a damaged or unwritable file."""

import math

import pytest

from opcua_onnx.engine.retained import alarms
from tests.support import graphs
from tests.support.alarms import WORN, alarm_item, worn
from tests.support.clients import visit
from tests.support.damages import DAMAGES
from tests.support.deploying import stage
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

TAGS = f"{WORN}.Active", f"{WORN}.Unacknowledged"


async def worn_after(served, level):
    await served.cycle("M", A=level)
    return await served.value("M.Outputs.Worn")


async def test_an_alarm_and_its_hysteresis_outlast_a_kill_and_a_swap(serve, watch, tmp_path, quick_probe):
    path, url = write_config(tmp_path, {"M": worn(tmp_path)})
    async with serve_as_command(path), visit(url) as served:
        served.url = url
        client = await watch(served)
        assert await worn_after(served, 11)
        await client.events()
        assert await client.acknowledge("Seen") == "Good"

    served = await serve({"M": worn(tmp_path, {"onDelay": "1h"})})
    assert await served.values(*TAGS) == [True, False]
    client = await watch(served)
    await client.refresh()
    _, event, _ = await client.events()
    assert (event["Comment"].Text, event["Quality"].name) == ("Seen", "BadWaitingForInitialData")
    assert await worn_after(served, 9)

    graphs.times(tmp_path / "m.onnx", 3, "1")
    assert (await served.call("M.Reload"))[0] == "Good"
    assert await worn_after(served, 3)
    await served.call("M.Reset")
    assert await worn_after(served, 3)
    assert await served.values(*TAGS) == [True, False]
    assert await worn_after(served, 2) is False
    assert await served.values(*TAGS) == [False, False]


async def test_a_models_own_alarm_and_a_disabled_one_outlast_a_restart(tmp_path):
    models = {"M": worn(tmp_path, alarm={"after": "10ms"})}
    async with serve_in_process(tmp_path, models) as served:
        await served.call(f"{WORN}.Disable")
        await served.cycle("M", A=math.nan)
        await served.wait_for("M.Alarm.Active", True)
    async with serve_in_process(tmp_path, models) as served:
        assert await served.values("M.Alarm.Active", "M.Alarm.Unacknowledged") == [True, True]
        assert (await served.value("M.Alarm.Message")).Text.startswith("M: BadInput: A ")
        assert await worn_after(served, 11)
        assert await served.values("M.Alarm.Active", "M.Alarm.Unacknowledged", *TAGS) == [False, True, False, False]
        assert await served.write({"M.Commands.Acknowledge": 1}) == ["Good"]
        assert await served.value("M.Alarm.Unacknowledged") is False


@pytest.mark.parametrize("damage", DAMAGES)
async def test_a_damaged_file_is_named_and_kept(serve, tmp_path, damage):
    file = tmp_path / "data" / "retained" / "M" / "alarms.json"
    file.parent.mkdir(parents=True)
    file.write_bytes(damaged := DAMAGES[damage](b'{"format": 1}'))
    served = await serve({"M": worn(tmp_path)})
    assert f"{file} is damaged" in await served.value("M.Warning")
    assert await worn_after(served, 11)
    await until(lambda: "Alarms.Worn" in file.read_text())
    assert file.with_name("alarms.json.damaged").read_bytes() == damaged
    assert await served.value("M.Warning")
    await served.write({"M.Commands.Acknowledge": 1})
    assert await served.value("M.Warning") == ""


async def test_alarms_work_while_their_file_cannot_be_written_and_are_saved_later(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(alarms, "RETRY_SECONDS", 0.02)
    served = await serve({"M": worn(tmp_path)})
    (obstacle := tmp_path / "data" / "retained").write_text("")
    assert await worn_after(served, 11)

    async def warns():
        return "cannot be written" in await served.value("M.Warning")

    await until(warns)
    assert await served.values(*TAGS) == [True, True]
    obstacle.unlink()
    await served.wait_for("M.Warning", "")
    assert '"is_present": true' in (obstacle / "M" / "alarms.json").read_text()


@pytest.mark.parametrize("keep", [False, True])
async def test_inactive_clears_an_alarm_and_its_hysteresis(serve, tmp_path, keep):
    served = await serve({"M": worn(tmp_path, active={"when": "A > 0", "keep": keep})})
    assert await worn_after(served, 11)
    await served.write({"M.Inputs.A": 0})
    await served.call("M.Collect")
    assert await served.values("M.ErrorCode", *TAGS) == [13, False, True]
    assert await worn_after(served, 9) is False


async def test_a_reload_of_the_configuration_keeps_the_state_and_the_subscribers(serve, watch, tmp_path, quick_probe):
    served = await serve({"M": worn(tmp_path)})
    client = await watch(served, alarm_item("M"))
    assert await worn_after(served, 11)
    await client.events()

    served.config_path.write_text(served.config_path.read_text().replace("severity: 700", "severity: 900"))
    assert (await served.call("Models.ReloadConfiguration"))[0] == "Good"
    newest = (await client.events())[-1]
    assert (newest["Severity"], newest["ActiveState/Id"], newest["Retain"]) == (900, True, True)
    assert await client.acknowledge() == "Good"
    assert await worn_after(served, 9)


async def test_a_candidate_goes_on_from_the_live_boolean_with_the_same_delays(serve, tmp_path, no_children):
    served = await serve({"M": worn(tmp_path, {"offDelay": "1h"}, deploy=True)})
    assert await worn_after(served, 11)
    await served.write({"M.Commands.Acknowledge": 1})
    await stage(served, graphs.times(tmp_path / "new.onnx", -1, "1"))
    assert await worn_after(served, 1)
    await served.wait_for("M.Candidate.RunCount", 1)
    assert await served.values("M.Candidate.Outputs.Worn", "M.Candidate.Differences.Worn", *TAGS) == [
        True,
        0,
        True,
        False,
    ]
    await served.call("M.Candidate.Discard")


async def test_alarms_that_were_all_taken_out_do_not_come_back_active(tmp_path):
    async with serve_in_process(tmp_path, {"M": worn(tmp_path)}) as served:
        assert await worn_after(served, 11)
    async with serve_in_process(tmp_path, {"M": worn(tmp_path) | {"outputs": [{"name": "Worn", "above": 10}]}}):
        pass
    async with serve_in_process(tmp_path, {"M": worn(tmp_path)}) as served:
        assert await served.values(*TAGS) == [False, False]


async def test_the_run_up_after_a_restart_clears_no_alarm_but_a_stop_within_it_does(tmp_path):
    async def collect(level):
        await served.write({"M.Inputs.A": level})
        await served.call("M.Collect")
        return await served.values("M.ErrorCode", TAGS[0], "F.ErrorCode", "F.Alarms.Worn.Active")

    inputs = [{"dataPoints": [{"name": "A", "source": "M.Outputs.Level"}]}]
    follower = worn(tmp_path, inputs=inputs, collect={"afterRun": "M"}, run={"everyCollects": 1})
    models = {"M": worn(tmp_path, active={"when": "A > 0"}), "F": follower}
    models["M"]["outputs"].append({"name": "Level"})
    async with serve_in_process(tmp_path, models) as served:
        assert await worn_after(served, 11)
        await served.wait_for("F.Alarms.Worn.Active", True)
    models["M"]["active"]["after"] = "1h"
    async with serve_in_process(tmp_path, models) as served:
        assert await collect(11.0) == [13, True, 13, True]
        assert await collect(0.0) == [13, False, 13, False]
