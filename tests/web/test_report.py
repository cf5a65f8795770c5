import base64
import json
import math
import socket
import subprocess
import sys

import numpy as np
import pytest
from asyncua import ua

from opcua_onnx.app import serving
from opcua_onnx.config.faults import FaultError
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.advice import ADVICE
from opcua_onnx.core.quality import ErrorCode
from opcua_onnx.core.run import ModelChanged
from opcua_onnx.loading.models import load_models
from opcua_onnx.web.activity import MAX_EVENTS, TREND_SECONDS, RecentActivity
from tests.backends.remote.stand_in import StandIn
from tests.support import graphs
from tests.support.plcs import QuickPlc, link
from tests.support.rigs import HandClock
from tests.support.secured import secure
from tests.support.servers import write_config
from tests.support.waiting import until


async def until_trend_ends_in(served, value):
    async def has_it():
        trend = (await served.report("M"))["cards"][0]["outputs"][0]["trend"]["values"]
        return np.frombuffer(base64.b64decode(trend), "<f8").tolist()[-2:] == [value, value]

    await until(has_it)


def test_every_error_code_has_plain_words_and_a_remedy():
    assert all(ADVICE[code].meaning and ADVICE[code].remedy for code in ErrorCode if code)


async def test_a_model_is_shown_with_its_inputs_window_times_and_version(site, tmp_path):
    model = graphs.pair(graphs.times(tmp_path / "m.onnx", shape="3,2"))
    model["inputs"] = [{"type": "timeSeries", "size": 3, "dataPoints": [{"name": "A", "unit": "bar"}, "B"]}]
    model["outputs"] = [{"name": "X", "index": 0, "range": [0, 100]}, {"name": "All"}]
    served = await site({"M": model})
    await served.cycle("M", A=1.26, B=2.0)

    (card,) = (await served.report("M", "NoSuchModel"))["cards"]
    assert (card["grade"], card["error"], card["reason"]) == ("Bad", "NoData", "the window of x has 1 of 3 rows")
    assert (card["windows"], card["runTime"]) == ([{"name": "x", "fill": 1, "size": 3}], None)
    assert (card["inputs"][0]["value"], card["inputs"][0]["unit"]) == ("1.260", "bar")
    assert 0 <= card["inputs"][0]["age"] < 60

    await served.cycle("M", A=3.0, B=4.0)
    await served.cycle("M", A=5.0, B=6.0)
    report = await served.report("M")
    (card,), (client,) = report["cards"], report["clients"]
    assert [(output["value"], output["grade"]) for output in card["outputs"]] == [("2.5", "Good"), ("6 values", "Good")]
    assert card["outputs"][1]["exact"] == "2.52, 4.0, 6.0, 8.0, …"
    digest, duration = await served.values("M.Info.Digest", "M.RunDuration")
    assert (card["digest"], card["runs"], card["runTime"]) == (digest, 1, [duration / 1e9] * 3)
    assert (client["user"], client["role"], client["mode"]) == ("anonymous", "engineer", "None")


async def test_nan_infinity_and_64_bit_integers_arrive_whole_in_strict_json(site, tmp_path):
    whole = graphs.pair(graphs.identity(tmp_path / "whole.onnx", element="int64"))
    served = await site({"Whole": whole, "Real": graphs.pair(graphs.identity(tmp_path / "real.onnx"))})
    await served.cycle("Whole", A=2**63 - 1, B=-(2**63))
    await served.cycle("Real", A=math.nan, B=-math.inf)

    text = await (await served.get("status.json?cards=Whole,Real")).text()

    whole, real = json.loads(text, parse_constant=pytest.fail)["cards"]
    assert [output["value"] for output in whole["outputs"]] == ["9223372036854775807", "-9223372036854775808"]
    assert [(point["value"], point["grade"]) for point in real["inputs"]] == [("nan", "Bad"), ("-inf", "Bad")]


async def test_a_result_or_an_input_past_its_max_age_is_not_good(site, tmp_path):
    model = graphs.pair(graphs.times(tmp_path / "m.onnx"), maxAge="1h")
    model["inputs"] = [{"dataPoints": [{"name": "A", "maxAge": "1h"}, "B"]}]
    time = HandClock()
    served = await site({"M": model}, clock=time.clock)
    await served.cycle("M", A=1.0, B=2.0)
    time.seconds += 3601  # the loop's timer has not fired

    report = await served.report("M")

    (card,) = report["cards"]
    assert (report["models"][0]["error"], card["grade"], card["outputs"][0]["grade"]) == ("Overdue", "Bad", "Stale")
    assert (card["inputs"][0]["grade"], card["inputs"][0]["age"] >= 3600) == ("Bad", True)


async def test_the_bad_input_among_hundreds_is_listed_first_and_in_plain_words(site, tmp_path):
    model = graphs.pair(graphs.times(tmp_path / "m.onnx", shape="150"))
    model["inputs"] = [{"dataPoints": [{"name": f"P{n}", "constant": 1} for n in range(149)] + ["Last"]}]
    served = await site({"M": model})
    await served.cycle("M", Last=ua.DataValue(None, ua.StatusCode(ua.StatusCodes.BadSensorFailure)))

    (card,) = (await served.report("M"))["cards"]

    assert (card["inputs"][0]["name"], len(card["inputs"]), card["omitted"]) == ("Last", 100, 50)
    assert card["plainly"] == "Last has no value: its sensor reports a failure"


async def test_a_link_that_drops_is_shown_and_becomes_an_event(site, tmp_path):
    plc = QuickPlc()
    plc.add("A", "Float", 1.0)
    await plc.start()
    try:
        models = {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}
        served = await site(models, plcs={"Line": link(plc, read=["M.Inputs.A"])})
        await served.wait_for("Plcs.Line.Connected", True)
        assert (await served.report())["links"][0]["state"] == "Connected"
        assert 'opcua_onnx_link_connected{plc="Line"} 1.0' in await (await served.get("metrics")).text()
    finally:
        await plc.stop()
    await served.wait_for("M.ErrorCode", 4)

    report = await served.report()

    assert (report["links"][0]["grade"], report["models"][0]["error"]) == ("Bad", "NoConnection")
    events = {(event["subject"], event["title"]) for event in report["events"]}
    assert events >= {("PLC Line", "Not connected"), ("M", "A connection is lost")}
    assert 'opcua_onnx_link_connected{plc="Line"} 0.0' in await (await served.get("metrics")).text()


async def test_trends_are_bounded_have_gaps_and_keep_a_short_fault(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    await served.cycle("M", A=1.0, B=2.0)
    history = RecentActivity(served.app.plant, [])
    history.stop()
    model = history.models["M"]
    for _ in range(2 * TREND_SECONDS + 7):
        model.sample(0)
    for value in (math.nan, 3.0):  # both within one second
        await served.cycle("M", A=value)
    model.sample(0)
    model.sample(1)
    await served.cycle("M", A=math.nan)

    trends = model.trends()

    assert trends.shape == (3, TREND_SECONDS)
    np.testing.assert_equal(trends[:2, -5:], [[192, 0, math.nan, 192, 0], [2, 6, math.nan, 6, math.nan]])


async def test_a_remote_model_is_shown_before_it_has_any_variables_and_gets_its_trends_later(site):
    stand_in = StandIn()
    served = await site({"M": stand_in.model()})
    (card,) = (await served.report("M"))["cards"]
    assert (card["error"], card["inputs"], card["outputs"], card["loadedAt"]) == ("NoConnection", [], [], 0)
    assert 'opcua_onnx_error_code{model="M"} 4.0' in await (await served.get("metrics")).text()
    stand_in.start()
    try:
        await served.wait_for("M.ErrorCode", 1)
        await served.cycle("M", A=1.5, B=2.0)
        await until_trend_ends_in(served, 3.0)
    finally:
        stand_in.stop()


async def test_a_swap_is_an_event_and_changes_the_version(site, tmp_path):
    served = await site({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    old = await served.value("M.Info.Version")
    graphs.times(tmp_path / "m.onnx", 3)
    runner = served.app.plant.runners["M"]
    runner.adopt(load_models(served.app.config)["M"])
    runner.publisher.on_event.notify(ModelChanged("", "", old, runner.info.version.value))

    report = await served.report("M")

    new = report["cards"][0]["version"]
    assert (new != old, report["events"][0]["detail"]) == (True, f"from {old[:12]} to {new[:12]}")


async def test_a_model_that_flaps_is_counted_and_pushes_out_no_other_events(site, tmp_path):
    file = graphs.times(tmp_path / "m.onnx")
    served = await site({"Quiet": graphs.pair(file), "Flapping": graphs.pair(file), "Varied": graphs.pair(file)})
    await served.cycle("Quiet", A=math.nan, B=1.0)
    for turn in range(30):
        await served.cycle("Flapping", A=(math.nan, 1.0)[turn % 2], B=1.0)
    publisher = served.app.plant.runners["Varied"].publisher
    for turn in range(100):
        publisher.set_write_failure("Line", f"refusal {turn}")
        publisher.set_write_failure("Line", "")

    events = (await served.report())["events"]

    counts = {name: [e["count"] for e in events if e["subject"] == name] for name in ("Quiet", "Flapping", "Varied")}
    assert (counts["Quiet"], counts["Flapping"]) == ([1], [15, 15])
    assert 0 < len(counts["Varied"]) <= MAX_EVENTS
    assert events[-1]["subject"] == "Quiet"


async def test_a_web_port_in_use_is_reported_with_the_other_faults(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        path, _ = write_config(tmp_path, {"M": graphs.pair("missing.onnx")}, {"web": {"listen": f"127.0.0.1:{port}"}})
        with pytest.raises(FaultError) as raised:
            async with serving(load_config(path)):
                pass
    assert f"config.yaml:4: port {port} on 127.0.0.1 is in use" in str(raised.value)
    assert "missing.onnx" in str(raised.value)


def test_a_server_without_the_page_does_not_import_it(tmp_path):
    path, _ = write_config(tmp_path, {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    script = """if True:
        import asyncio, pathlib, sys
        from opcua_onnx.app import serving
        from opcua_onnx.config.loader import load_config
        async def main():
            async with serving(load_config(pathlib.Path(sys.argv[1]))):
                print(*{"opcua_onnx.web", "prometheus_client", "opcua_onnx.app"} & sys.modules.keys())
        asyncio.run(main())
    """
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == ["opcua_onnx.app"]


async def test_a_visitor_who_has_not_logged_in_does_not_learn_who_handled_an_alarm(site, tmp_path):
    model = graphs.pair(graphs.times(tmp_path / "m.onnx"), alarm={"after": "1s"})
    served = await site({"M": model}, secure(tmp_path, anonymous="observer") | {"history": {}})
    (alarm,) = served.app.plant.runners["M"].alarms
    alarm.follow(True, 0)
    alarm.acknowledge("anna")
    alarm.add_comment("anna", "seen")
    alarm.set_enabled(False, "anna")
    alarm.set_enabled(True, "anna")

    for route in ("status.json?cards=M", "past.json?model=M&since=0&until=8000000000000"):
        text = await (await served.get(route)).text()
        assert ("was acknowledged" in text, "was enabled" in text, "anna" in text) == (True, True, False)
