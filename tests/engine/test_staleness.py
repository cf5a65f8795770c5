"""A result is Good only as long as all that it rests on: its senders, its sources, and every sample of its state."""

import math

import pytest

from opcua_onnx.config.loader import load_config
from opcua_onnx.core.quality import ErrorCode, Status
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.plcs import link
from tests.support.rigs import HandClock, Rig, block
from tests.support.servers import write_config
from tests.support.waiting import until

PERIOD = 1 / 64  # exact in floats
TIMED = {"collect": {"every": f"{PERIOD}s"}, "run": {"everyCollects": 1}}
CONSTANTS = [{"dataPoints": [{"name": "A", "constant": 1}, {"name": "B", "constant": 0}]}]
FOLLOWING = [{"dataPoints": [{"name": "A", "source": "First.Outputs.X"}, {"name": "B", "constant": 0}]}]


async def tick(served, time, model, periods=1):
    counter = f"{model}.Diagnostics.CollectCount"
    count = await served.value(counter)
    time.seconds += periods * PERIOD
    await served.wait_for(counter, count + 1)
    await served.wait_for(f"{model}.Busy", False)


def running_sum(folder, **state):
    text = "g (float[2] x, float[2] h) => (float[2] y, float[2] next) { y = Add(x, h) next = Identity(y) }"
    inputs = [{"name": "x", **CONSTANTS[0]}, {"name": "h", "type": "state", "from": "next", **state}]
    return graphs.pair(graphs.write_graph(folder / "sum.onnx", text), inputs=inputs)


async def test_a_result_lapses_with_its_sender_in_the_plc_too_and_returns_with_the_same_value(serve, plc, doubler):
    time, inputs = HandClock(), [{"dataPoints": [{"name": "A", "maxAge": "500ms"}, {"name": "B", "constant": 0}]}]
    model = doubler(inputs=inputs, collect={"onChange": "A"}, run={"everyCollects": 1})
    served = await serve({"M": model}, plcs={"P": link(plc, write=["M.Outputs.X", "M.Quality"])}, clock=time.clock)
    await served.wait_for("Plcs.P.Connected", True)
    for _ in range(2):
        for _ in range(3):  # a steady signal is no dead sender
            await served.write({"M.Inputs.A": 1.0})
            time.seconds += 0.4
            assert await served.values("M.Outputs.X", "M.Quality") == [2, 192]
        await until(lambda: plc.tags["Quality"].value == 192)
        time.seconds += 0.2
        assert await served.values("M.ErrorCode", "M.Error") == [6, "A has had no write for 0.5 s"]
        await until(lambda: plc.tags["Quality"].value == 0)


@pytest.mark.parametrize("collect", [{"afterRun": "First"}, {"onChange": "A"}])
@pytest.mark.parametrize("last", [math.nan, 6.0])
async def test_a_follower_that_waits_for_further_collects_does_not_outlast_its_source(serve, doubler, collect, last):
    time, follower = HandClock(), doubler(inputs=FOLLOWING, collect=collect, run={"everyCollects": 5})
    served = await serve({"First": doubler(maxAge="1s"), "Second": follower}, clock=time.clock)
    for value in range(1, 6):
        await served.cycle("First", A=float(value), B=0.0)
    await served.wait_for("Second.Outputs.X", 20)
    assert await served.value("Second.Quality") == 192
    await served.cycle("First", A=last)
    time.seconds += 1.1
    assert await served.values("First.Quality", "Second.Quality") == [0, 0]


@pytest.mark.parametrize(("tolerated", "uncertain"), [(0, 9), (0.2, 7), (0.3, 0)])
async def test_a_state_is_uncertain_while_it_remembers_a_pause(serve, tmp_path, tolerated, uncertain):
    time, model = HandClock(), running_sum(tmp_path, memory=10) | TIMED
    model["collect"] = model["collect"] | {"tolerateMissed": tolerated}
    served = await serve({"M": model}, clock=time.clock)
    qualities = []
    for periods in (1, 1, 4, *[1] * 10):
        await tick(served, time, "M", periods)
        qualities.append(await served.value("M.Quality"))
    assert qualities == [192] * 2 + [64] * uncertain + [192] * (11 - uncertain)


async def test_a_state_is_uncertain_while_it_remembers_an_uncertain_sample(serve, tmp_path):
    model = running_sum(tmp_path, memory=3)
    model["inputs"][0]["dataPoints"] = [{"name": "A", "range": [0, 5]}, {"name": "B", "constant": 0}]
    served = await serve({"M": model})
    qualities = []
    for value in (1.0, 9.0, 1.0, 1.0, 1.0):
        await served.write({"M.Inputs.A": value})
        await served.call("M.Collect")
        await served.call("M.Run")
        qualities.append(await served.value("M.Quality"))
    assert qualities == [192, 64, 64, 64, 192]


async def test_under_a_compute_delay_a_state_skips_a_missed_tick_when_its_run_was_due(serve, tmp_path):
    time, model = HandClock(), running_sum(tmp_path, memory=3) | TIMED
    model["inputs"][0]["computeDelay"] = 5
    served = await serve({"M": model}, clock=time.clock)
    results = []
    for periods in (*[1] * 7, 2, *[1] * 7):
        count = await served.value("M.Diagnostics.CollectCount")
        time.seconds += periods * PERIOD
        await served.wait_for("M.Diagnostics.CollectCount", count + 1)
        await until(lambda: not served.app.plant.runners["M"].model.executing)
        results.append(await served.values("M.Outputs.X", "M.Quality"))
    sums, qualities = zip(*results[-5:], strict=True)
    assert [each - sums[0] for each in sums] == [0, 0, 1, 2, 3]
    assert qualities == (192, 192, 64, 64, 192)


async def test_a_state_counts_the_delayed_runs_that_were_given_up(serve, tmp_path):
    model = running_sum(tmp_path, memory=2) | {"run": {"everyCollects": 1}}
    model["inputs"][0]["computeDelay"] = 3
    served = await serve({"M": model})
    for _ in range(4):
        await served.call("M.Collect")
    await served.wait_for("M.Quality", 192)
    served.app.plant.runners["M"].model.interrupt(Status(ErrorCode.BAD_INPUT, "its source has been reset"))
    for _ in range(4):
        await served.call("M.Collect")
    await served.wait_for("M.Outputs.X", 2)
    assert await served.value("M.Quality") == 64


@pytest.mark.parametrize("how", ["replaced", "bad sample"])
async def test_a_state_counts_the_runs_that_did_not_reach_it(serve, tmp_path, how):
    model = running_sum(tmp_path)
    model["inputs"][0]["dataPoints"] = ["A", "B"]
    served = await serve({"M": model | {"run": {"everyCollects": 1}}})
    runner = served.app.plant.runners["M"]
    await served.write({"M.Inputs.A": 1.0, "M.Inputs.B": 0.0})
    await served.call("M.Collect")
    await served.wait_for("M.Quality", 192)
    if how == "replaced":
        runner.loaded.backend.steady = False  # so that the first run is still executing when the third is asked for
        for _ in range(3):
            runner.control.collect()
    else:
        for value in (math.nan, 1.0, 1.0):
            await served.write({"M.Inputs.A": value})
            await served.call("M.Collect")
            await served.wait_for("M.Busy", False)
    await served.wait_for("M.RunId", 4)
    assert await served.values("M.Outputs.X", "M.Quality") == [3, 64]
    await served.call("M.Reset")
    await served.call("M.Collect")
    await served.wait_for("M.Quality", 192)


@pytest.mark.parametrize("how", ["missed", "replaced"])
async def test_a_window_counts_the_runs_that_its_source_skipped(serve, doubler, how):
    time, window = HandClock(), [{"type": "timeSeries", "size": 2, "dataPoints": FOLLOWING[0]["dataPoints"][:1]}]
    second = doubler(inputs=window, collect={"afterRun": "First"}, run={"everyCollects": 1})
    served = await serve({"First": doubler(inputs=CONSTANTS, **TIMED), "Second": second}, clock=time.clock)
    for _ in range(2):
        await tick(served, time, "First")
    await served.wait_for("Second.Quality", 192)
    if how == "missed":
        await tick(served, time, "First", periods=3)
    else:
        first = served.app.plant.runners["First"]
        first.loaded.backend.steady = False
        for _ in range(4):
            first.control.collect()
    await served.wait_for("Second.Quality", 64)
    assert await served.value("Second.Diagnostics.MissedCollectCount") == 2
    await tick(served, time, "First")
    await served.wait_for("Second.Quality", 192)


@pytest.mark.parametrize(("collects_in_the_cut", "code"), [(0, 0), (1, 3)])
async def test_a_cut_costs_a_timers_window_only_the_rows_that_it_spans(serve, plc, doubler, collects_in_the_cut, code):
    time, window = HandClock(), [{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}]
    plcs = {"P": link(plc, ["M.Inputs.A"])}
    served = await serve(
        {"M": doubler(inputs=window, **TIMED | {"collect": {"every": "1s"}})}, plcs=plcs, clock=time.clock
    )
    await served.wait_for("Plcs.P.Connected", True)
    for seconds in (0.1, 1):
        await tick(served, time, "M", seconds / PERIOD)
    await plc.stop()
    time.seconds += 0.2
    await served.wait_for("M.ErrorCode", 4)
    for _ in range(collects_in_the_cut):
        await tick(served, time, "M", 1 / PERIOD)
    await plc.start()
    await served.wait_for("Plcs.P.Connected", True)
    await tick(served, time, "M", 1 / PERIOD)
    assert await served.value("M.ErrorCode") == code


@pytest.mark.parametrize(("stood_since", "code"), [(1.5, 3), (2.5, 0)])
def test_a_row_from_a_plc_that_had_already_stopped_gives_no_result(stood_since, code):
    rig = Rig(block("timeSeries", size=2), collect_every=1)
    for _ in range(2):
        rig.advance(1)
        rig.collect(A=1, B=1)
    rig.model.set_outage("P", "its heartbeat stands still", since=stood_since)
    rig.model.set_outage("P", "")
    rig.cycle()
    assert rig.code == code


def warnings(folder, models, **sections):
    config = load_config(write_config(folder, models, **sections)[0])
    load_models(config)
    return [warning.cause for warning in config.report.warnings if warning.model == "M"]


@pytest.mark.parametrize(
    ("settings", "a", "b", "warning"),
    [
        ({}, {}, {}, "the client that makes it run dies"),
        ({"maxAge": "1s"}, {}, {}, None),
        ({}, {"maxAge": "1s"}, {}, None),
        ({"run": {"every": "1s"}}, {}, {}, None),
        ({"run": {"everyCollects": 1}}, {}, {}, "the client that makes it run dies"),
        ({"collect": {"onChange": "A"}, "run": {"everyCollects": 1}}, {}, {}, "the client that makes it run dies"),
        (TIMED | {"maxAge": "1s"}, {"maxAge": "1s"}, {}, "the client that writes B dies"),
        (TIMED, {"maxAge": "1s"}, {"constant": 1}, None),
        ({"collect": {"every": "1s"}}, {"constant": 1}, {"constant": 1}, "the client that makes it run dies"),
        (TIMED | {"collect": {"afterRun": "First"}}, {"source": "First.Outputs.X"}, {}, "that writes B dies"),
        (TIMED | {"collect": {"afterRun": "First"}}, {"source": "First.Outputs.X"}, {"constant": 1}, None),
        (TIMED | {"collect": {"afterRun": "First"}}, {"constant": 1}, {"constant": 1}, "First stops running"),
        (TIMED | {"collect": {"onChange": "A"}}, {"source": "First.Outputs.X"}, {}, "that writes B dies"),
    ],
)
def test_check_warns_wherever_a_dead_sender_would_leave_a_result_good(doubler, tmp_path, settings, a, b, warning):
    model = doubler(inputs=[{"dataPoints": [{"name": "A", **a}, {"name": "B", **b}]}], **settings)
    found = warnings(tmp_path, {"First": doubler(), "M": model})
    assert [warning in cause for cause in found] == [True] if warning else found == []


@pytest.mark.parametrize("before", [1, 4])
async def test_a_state_remembers_a_missed_tick_at_which_a_delayed_run_fell_due(serve, tmp_path, before):
    time, model = HandClock(), running_sum(tmp_path, memory=3) | TIMED
    model["inputs"][0]["computeDelay"] = 1
    served = await serve({"M": model}, clock=time.clock)
    qualities = []
    for periods in (*[1] * before, 2, 1, 1, 1, 1):
        await tick_with_a_delay(served, time, periods)
        qualities.append(await served.value("M.Quality"))
    assert qualities[before:] == [64, 64, 64, 192, 192]


async def tick_with_a_delay(served, time, periods):
    """Busy stays true, since a request always waits."""
    model = served.app.plant.runners["M"].model
    count = model.publisher.collect_count.value
    time.seconds += periods * PERIOD
    await until(lambda: model.publisher.collect_count.value > count and not model.executing)
