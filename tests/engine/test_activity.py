"""`active`: a machine that stands still is no fault, and gives no result."""

import asyncio
import csv
import math

import pytest
from asyncua import ua
from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support import graphs
from tests.support.rigs import HandClock
from tests.support.servers import write_config

WINDOW = [{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}]


@pytest.fixture
def pump(tmp_path):
    def model(when="Speed > 10", timing=None, **active):
        settings = {
            "inputs": WINDOW,
            "dataPoints": [{"name": "Speed", "scale": 0.1}],
            "active": {"when": when, **active},
        }
        return graphs.pair(graphs.identity(tmp_path / "m.onnx"), **settings, **(timing or {}))

    return model


async def request(served, number, **inputs):
    await served.write({f"M.Inputs.{name}": value for name, value in inputs.items()} | {"M.Commands.Request": number})
    await served.wait_for("M.Commands.Ack", number)
    return await served.values("M.ErrorCode", "M.Outputs.X", "M.Outputs.Y")


@pytest.mark.parametrize(("keep", "resumed"), [(False, [1, None, None]), (True, [0, 4, 7])])
async def test_nothing_is_stored_until_the_machine_has_run_for_a_while(serve, pump, keep, resumed):
    time = HandClock()
    served = await serve({"M": pump(after="60s", keep=keep)}, clock=time.clock)
    assert await request(served, 100, A=1.0) == [1, None, None]
    seen = []
    for number, (seconds, speed) in enumerate(
        [(0, 200), (59, 200), (1, 200), (1, 200), (1, 100), (1, 200), (60, 200)], 1
    ):
        time.seconds += seconds
        seen.append(await request(served, number, A=float(number), Speed=float(speed)))
    idle = [13, None, None]
    assert seen == [idle, idle, [1, None, None], [0, 3, 4], idle, idle, resumed]
    assert await served.value("M.ErrorCount") == 0


async def test_an_idle_model_is_no_fault_and_still_predicts(serve, pump):
    served = await serve({"M": pump()})
    await request(served, 1, A=math.nan, Speed=0.0)
    assert (await served.status("M.Outputs.X"), await served.call("M.Collect")) == (
        "BadOutOfService",
        ("BadOutOfService", []),
    )
    assert await served.call("M.Predict", ua.Variant([1.0, 2.0], ua.VariantType.Float)) == ("Good", [1, 2, 192])
    status = await asyncio.to_thread(CliRunner().invoke, main, ["status", served.url])
    assert (status.exit_code, "Idle" in status.output) == (0, True)
    assert await request(served, 2, A=1.0, Speed=math.nan) == [3, None, None]


async def test_a_row_of_unknown_activity_gives_no_result(serve, pump):
    served = await serve({"M": pump()})
    speeds = [200.0, 200.0, math.nan, 200.0, 200.0]
    codes = [(await request(served, number, A=1.0, Speed=speed))[0] for number, speed in enumerate(speeds, 1)]
    assert codes == [1, 0, 3, 3, 0]


@pytest.mark.parametrize(("keep", "resumed"), [(False, 1), (True, 0)])
async def test_a_follower_is_idle_with_its_source(serve, pump, doubler, keep, resumed):
    window = [{"type": "timeSeries", "size": 2, "dataPoints": [{"name": "A", "source": "M.Outputs.Y"}]}]
    follower = doubler(inputs=window, collect={"afterRun": "M"}, run={"everyCollects": 1})
    served = await serve({"M": pump(keep=keep), "Next": follower})
    codes = []
    for number, speed in enumerate([200.0, 200.0, 200.0, 0.0, 0.0, 200.0], 1):
        await request(served, number, A=1.0, Speed=speed)
        await served.wait_for("Next.Busy", False)
        codes.append(await served.value("Next.ErrorCode"))
    assert codes == [1, 1, 0, 13, 13, resumed]


@pytest.mark.parametrize(("when", "words"), [("Sped > 1", "Did you mean Speed?"), ("[1, 2]", "not true or false")])
def test_a_wrong_condition_is_refused(pump, tmp_path, when, words):
    result = CliRunner().invoke(main, ["check", "-c", str(write_config(tmp_path, {"M": pump(when)})[0])])
    assert (result.exit_code, words in result.output) == (2, True)


def test_replay_goes_by_the_rows_times(pump, tmp_path):
    timing = {"collect": {"every": "1s", "tolerateMissed": 0.5}, "run": {"everyCollects": 1}, "maxGap": "2s"}
    config, _ = write_config(tmp_path, {"M": pump(after="2s", timing=timing)})
    rows = {second: (second, 200) for second in (0, 1, 2, 3, 5, 6, 7, 11, 12, 13)} | {6: ("", 200), 13: (13, 0)}
    lines = [f"2024-01-01T00:00:{second:02}Z,{a},{speed}" for second, (a, speed) in rows.items()]
    (tmp_path / "data.csv").write_text("\n".join(["time,A,Speed", *lines]))
    arguments = ["replay", tmp_path / "data.csv", "-c", config, "--out", tmp_path / "out.csv"]
    assert CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    with (tmp_path / "out.csv").open() as file:
        results = [row["X"] and float(row["X"]) for row in csv.DictReader(file)]
    assert results == ["", "", "", 2, 3, "", 5, "", 11, ""]
