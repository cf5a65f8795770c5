"""Corrections through the real server: the method, the tags, links, and what swaps, restarts and damage leave."""

import logging
import math
import re
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from asyncua import ua

from opcua_onnx.engine.retained import store
from tests.engine.test_features import floats
from tests.engine.test_reconfiguring import edit
from tests.support import graphs
from tests.support.clients import visit
from tests.support.damages import DAMAGES
from tests.support.deploying import stage
from tests.support.history import stored
from tests.support.plcs import link
from tests.support.secured import login, secure
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_probe")

Y, C = "M.Outputs.Y", "M.Corrections.Y"
BIAS, HISTORY = f"{C}.Bias", {"history": {"every": "1ms"}}


@pytest.fixture
def model(tmp_path):
    """Y is A and its bias."""
    outputs = [{"name": "Y", "correct": {"gain": 0.5, "limit": 30, "maxDelay": "1h"}}]
    outputs += [{"name": "High", "above": 12, "correct": {"gain": 1}}, {"name": "Plain"}]
    return {"file": graphs.identity(tmp_path / "m.onnx", "1"), "inputs": [{"dataPoints": ["A"]}], "outputs": outputs}


async def run(served, value):
    """Gives the result's SourceTimestamp."""
    await served.cycle("M", A=float(value))
    return (await served.read(Y))[0].SourceTimestamp


async def result(served):
    await run(served, 10)
    return await served.values(Y, "M.Quality")


async def correct(served, measured, time=None, output="Y"):
    arguments = output, float(measured), time or datetime.now(UTC)
    status, values = await served.call("M.Correct", *map(ua.Variant, arguments))
    return values[0] if status == "Good" else status


async def reload(served, position, **keys):
    document = yaml.safe_load(served.config_path.read_text())
    document["models"]["M"]["outputs"][position] |= keys
    served.config_path.write_text(yaml.safe_dump(document, sort_keys=False))
    assert await served.call("M.Reload") == ("Good", [])


async def test_a_sample_meets_the_result_of_its_time_and_moves_runs_limits_and_predict(serve, model, caplog):
    caplog.set_level(logging.INFO, "opcua_onnx")
    served, runs = await serve({"M": model}, server=HISTORY), []
    served.app.plant.runners["M"].publisher.on_publish.subscribe(runs.append)
    first, second = await run(served, 10), await run(served, 100)

    assert [await correct(served, 14, first), await correct(served, 106, second)] == [2, 4]
    assert await correct(served, 13, first, "High") == 3
    assert await served.values(Y, BIAS) == [100, 4]
    assert await result(served) == [14, 192]
    assert await served.values(f"{C}.Uncorrected", "M.Outputs.High", "M.Outputs.Plain") == [10, True, 10]
    assert runs[-1].uncorrected == (10, False, 10)
    assert await served.call("M.Predict", floats(1)) == ("Good", [5, False, 1, 192])
    assert await correct(served, 14) == 4
    assert (await stored(served, BIAS))[-3:] == [0, 2, 4]
    assert "called ns=3;s=M.Correct: Good" in caplog.text
    assert "M: Y: a lab sample of 106" in caplog.text


async def test_what_is_refused_leaves_the_bias(serve, model, monkeypatch):
    served, before = await serve({"M": model}), datetime.now(UTC)
    good = await run(served, 10)
    await run(served, math.nan)
    bad, hour = datetime.now(UTC), timedelta(hours=1)
    await run(served, 10)

    for measured, time in ((11, before), (11, bad), (11, good - hour), (11, good + hour), (71, good), (math.nan, good)):
        assert await correct(served, measured, time) == "BadOutOfRange"
    assert await correct(served, 11, ua.get_win_epoch()) == "BadOutOfRange"
    assert await correct(served, 11, good, "Plain") == "BadInvalidArgument"
    assert await served.write({BIAS: 30.5}) == await served.write({BIAS: math.nan}) == ["BadOutOfRange"]
    with monkeypatch.context() as patch:
        patch.setattr(store, "write_entries", lambda *_: served.config_path.parent.write_text(""))
        assert await correct(served, 12, good) == "BadResourceUnavailable"
    assert await result(served) == [10, 192]
    assert await correct(served, 70, good) == 30


async def test_the_tags_give_a_sample_once(tmp_path, model):
    async def give(number, **values):
        await served.write({f"{C}.Request": number} | {f"{C}.{name}": value for name, value in values.items()})
        await served.wait_for(f"{C}.Ack", number)
        return await served.values(f"{C}.Accepted", BIAS)

    async with serve_in_process(tmp_path, {"M": model}) as served:
        await run(served, 10)
        assert await give(1) == [False, 0]
        assert await give(2, Measured=14.0) == await give(2, Measured=14.0) == [True, 2]
        assert await give(3, Measured=ua.Variant("18")) == [False, 2]
        assert await give(4, Age=600.0) == await give(0) == [False, 2]
        assert await give(4, Age=0.0) == [True, 3]
    async with serve_in_process(tmp_path, {"M": model}) as served:
        await run(served, 10)
        assert await give(4, Measured=14.0) == [False, 3]
        assert await give(5) == [True, 3.5]


async def test_a_plc_gives_samples_and_gets_the_ack_last(serve, plc, model):
    kinds = {"Measured": "Double", "Age": "Double", "Request": "UInt32", "Ack": "UInt32", "Accepted": "Boolean"}
    for name, kind in (kinds | {"Bias": "Double"}).items():
        plc.add(f"Lab{name}", kind, {"Measured": 14.0, "Request": 7, "Accepted": True}.get(name, 0))
    read, write = (
        {f"{C}.{name}": plc.address(f"Lab{name}") for name in names}
        for names in (("Request", "Measured", "Age"), ("Ack", "Accepted", "Bias"))
    )
    served = await serve({"M": model}, plcs={"P": link(plc) | {"read": read, "write": write}})
    await until(lambda: plc.get("LabAck", "LabAccepted") == [7, False])
    assert await served.write({f"{C}.Measured": 1.0, f"{C}.Request": 1}) == ["BadNotWritable"] * 2
    await run(served, 10)

    plc.set("LabRequest", 8)

    await until(lambda: plc.get("LabAck") == [8])
    assert (plc.writes[-1], plc.get("LabAccepted", "LabBias")) == ({"LabAck": 8}, [True, 2])


@pytest.mark.parametrize("server", [None, HISTORY])
async def test_a_bias_and_its_samples_belong_to_a_version(serve, model, server):
    served = await serve({"M": model}, server=server)
    await run(served, 10)
    old = datetime.now(UTC)
    assert await correct(served, 14, old) == 2
    await reload(served, 1, above=50)
    assert await correct(served, 14, old) == 3

    await reload(served, 0, scale=2)
    assert (await correct(served, 14, old), await correct(served, 14)) == ("BadOutOfRange",) * 2
    assert await served.call("M.Predict", floats(1)) == ("Good", [2, False, 1, 192])
    new = await run(served, 10)
    assert (await correct(served, 14, old), await correct(served, 18, new)) == ("BadOutOfRange", -1)

    assert await served.call("M.Rollback") == ("Good", [])
    assert await result(served) == [13, 192]
    assert await correct(served, 18, new) == "BadOutOfRange"
    assert await correct(served, 14, old) == (3.5 if server else "BadOutOfRange")


async def test_the_bias_survives_a_kill_and_with_history_so_do_the_results(tmp_path, model):
    path, url = write_config(tmp_path, {"M": model}, HISTORY)
    async with serve_as_command(path) as process, visit(url) as served:
        await run(served, 10)
        sampled = datetime.now(UTC)
        await run(served, 20)
        await stored(served, Y)  # which waits until the history is written
        assert await correct(served, 24) == 2
        process.kill()
        await process.wait()
    down = datetime.now(UTC)

    async with serve_in_process(tmp_path, {"M": model}, HISTORY) as served:
        assert await result(served) == [12, 192]
        assert (await correct(served, 14, down), await correct(served, 14, sampled)) == ("BadOutOfRange", 3)
    model["outputs"][0]["correct"]["limit"] = 1
    async with serve_in_process(tmp_path, {"M": model}) as served:
        assert await result(served) == [13, 64]
        assert "beyond the `limit`" in await served.value("M.Warning")
        assert (await served.write({BIAS: 1.0}), await result(served)) == (["Good"], [11, 192])


@pytest.mark.parametrize("damage", [*DAMAGES.values(), lambda data: data.replace(b"7.0", b"8.0")])
async def test_a_damaged_file_is_kept_and_named_and_no_version_reverts_in_silence(tmp_path, model, damage):
    async with serve_in_process(tmp_path, {"M": model}) as served:
        await served.write({BIAS: 5.0})
        await reload(served, 0, offset=100)
        await served.write({BIAS: 7.0})
    model["outputs"][0]["offset"] = 100
    (file,) = tmp_path.rglob("biases.json")
    file.write_bytes(damaged := damage(file.read_bytes()))

    async with serve_in_process(tmp_path, {"M": model}) as served:
        assert await result(served) == [110, 64]
        assert f"{file} is damaged, so the bias of Y, High is lost" in await served.value("M.Warning")
        assert await served.call("M.Predict", floats(1)) == ("Good", [101, False, 1, 64])
        assert (await correct(served, 112), await result(served)) == (1, [111, 64])
        await served.write({"M.Corrections.High.Bias": 0.0})
    assert file.with_name("biases.json.damaged").read_bytes() == damaged
    async with serve_in_process(tmp_path, {"M": model}) as served:
        assert await result(served) == [111, 64]
        assert (await served.write({BIAS: 7.0}), await result(served)) == (["Good"], [117, 192])
        assert await served.call("M.Rollback") == ("Good", [])
        assert await result(served) == [10, 64]
        await reload(served, 0, offset=0)
        assert (await result(served), await served.value("M.Warning")) == ([10, 192], "")


async def test_an_operator_gives_samples_and_only_an_engineer_writes_the_bias(serve, tmp_path, model, caplog):
    caplog.set_level(logging.INFO, "opcua_onnx.audit")
    served, denied = await serve({"M": model}, server=secure(tmp_path, anonymous="observer")), "BadUserAccessDenied"
    writes = {f"{C}.Measured": 14.0, f"{C}.Age": 0.0, f"{C}.Request": 1, BIAS: 1.0, f"{C}.Ack": 1}
    async with login(served.url, None) as observer, login(served.url, "operator") as operator:
        await run(operator, 10)
        assert await observer.write(writes) == [denied] * 4 + ["BadNotWritable"]
        assert await operator.write(writes) == ["Good"] * 3 + [denied, "BadNotWritable"]
        assert (await correct(observer, 14), await correct(operator, 14)) == (denied, 3)
    assert re.search(rf"'operator' at \S+ wrote '1' to ns=3;s={C}.Request", caplog.text)


async def test_the_bias_outlasts_a_changed_configuration_and_a_candidate_has_none(serve, tmp_path, model, no_children):
    served = await serve({"M": model | {"deploy": True}})
    await served.write({BIAS: 5.0})
    edit(served.config_path, lambda document: document["models"]["M"]["outputs"][0]["correct"].update(gain=1))
    assert (await served.call("Models.ReloadConfiguration"))[0] == "Good"
    assert (await result(served), await correct(served, 14)) == ([15, 192], 4)

    await stage(served, graphs.times(tmp_path / "new.onnx", 2, "1"))
    await run(served, 10)
    await served.wait_for("M.Candidate.RunCount", 1)
    assert await served.values(Y, "M.Candidate.Outputs.Y", "M.Candidate.Differences.Y") == [14, 20, 10]
    assert (await served.call("M.Candidate.Promote"), await result(served)) == (("Good", []), [20, 192])
    assert (await served.call("M.Rollback"), await result(served)) == (("Good", []), [14, 192])
