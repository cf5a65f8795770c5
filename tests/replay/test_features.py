"""Formulas in a replay: from exports, and from the raw values in a server's log."""

import json

import pytest

from tests.engine.test_features import echo

HOURS = {"type": "timeSeries", "size": 2, "dataPoints": ["P"], "features": {"Hour": "hour()"}}


def outputs(result):
    return [json.loads(cell) if cell else None for cell in result.columns["Fed"]]


async def test_the_log_has_raw_values_and_its_replay_gives_the_live_results(serve, replay, tmp_path):
    block = {
        "type": "timeSeries",
        "size": 2,
        "dataPoints": [{"name": "P", "dataType": "INT16", "scale": 0.1}],
        "features": {"Rise": "diff(P)[0] / Speed", "Kind": 'category(Type, ["H", "L"])'},
        "scaler": {"mean": 1, "std": 3},
    }
    model = echo(tmp_path, block, dataPoints=["Speed", {"name": "Type", "dataType": "STRING"}])
    served, live = await serve({"M": model | {"logger": {"keepRunning": True}}}), []
    await served.cycle("M", P=10, Speed=1.0, Type="H")
    await served.write({"M.SampleCount": 3})
    for pressure, speed in ((30, 0.7), (70, 0.0), (20, 2.0)):
        await served.cycle("M", P=pressure, Speed=speed, Type="L")
        live.append(await served.value("M.Outputs.Fed"))
    await served.wait_for("M.SampleCount", 0)
    own, window = sorted((served.app.config.data_dir / "logs/M").glob("*.csv"))
    assert [line.split(",", 2)[2] for line in window.read_text().splitlines()[:2]] == ["P[0],P[1]", "10,30"]
    assert own.name.endswith("_dataPoints.csv")
    assert live[1] is None
    assert outputs(replay(window, config=served.config_path)) == [row and pytest.approx(row) for row in live]


@pytest.mark.parametrize(("zone", "expected"), [("Z", [[1, 3], [3, 5]]), ("", [[0, 1], [1, 3]])])
def test_a_time_without_a_zone_is_the_plants_own(replay, tmp_path, zone, expected):
    data = "time,P\n" + "".join(f"2024-03-31T0{hour}:30:00{zone},1\n" for hour in (0, 1, 3))
    assert outputs(replay(data, model=echo(tmp_path, HOURS, timeZone="Europe/Berlin"))) == [None, *expected]


def test_the_rows_of_a_logged_window_and_missed_collects_get_their_times_from_the_period(replay, tmp_path):
    model, log = (
        echo(tmp_path, HOURS, timeZone="UTC"),
        "timestamp,quality,P[0],P[1]\n2024-01-01T05:30:00.000000Z,192,1,1\n",
    )
    assert "collect.every" in replay(log, model=model, refused=True)
    assert "the rows have none" in replay("P\n1\n2\n", model=model, refused=True)
    model["collect"] = {"every": "1h"}
    assert outputs(replay(log, model=model)) == [[4, 5]]
    data = "time,P\n" + "".join(f"2024-01-01T{hour:02}:30:00Z,1\n" for hour in (1, 2, 3, 4, 12))
    assert outputs(replay(data, model=model))[-1] == [11, 12]
