"""A row that goes past the model's buffers gives what it would have given through them."""

import random

import pytest

from opcua_onnx.replay import player, shortcut

POINTS = [
    {"name": "Pressure", "scale": 1e30, "range": [-5, 8], "maxAge": "1s"},
    {"name": "Oil Temp", "dataType": "INT16", "offset": 0.1},
]
OUTPUTS = [
    {"name": "X", "index": 0, "dataType": "INT8", "scale": 3e-29},
    {"name": "High", "index": 1, "above": 3, "hysteresis": 4},
    {"name": "Class", "transform": "argmax", "labels": ["a", "b"]},
    "All",
]


@pytest.mark.parametrize("settings", [{}, {"maxAge": "1ms", "collect": {"every": "1s"}, "run": {"everyCollects": 1}}])
def test_both_ways_give_the_same_rows(replay, pair, monkeypatch, settings):
    chance, taken, run = random.Random(3), [], shortcut.Shortcut.run
    cells, grades = [*map(str, range(-6, 10)), "", "2.5", "1e20", "x"], ["Good"] * 12 + ["Uncertain", "Bad"]
    rows = (
        f"{row // 50},{chance.choice(cells)},{chance.choice(cells)},{chance.choice(grades)}\n" for row in range(300)
    )
    data = "Unit,Pressure,Oil Temp,Quality\n" + "".join(rows)
    model = pair | {"inputs": [{"dataPoints": POINTS}], "outputs": OUTPUTS} | settings
    monkeypatch.setattr(shortcut.Shortcut, "run", lambda *given: taken.append(run(*given)) or taken[-1])

    short = replay(data, "--reset-on", "Unit", model=model)
    monkeypatch.setattr(player, "has_shortcut", lambda *_: False)
    long = replay(data, "--reset-on", "Unit", model=model)

    assert (short.rows, short.report) == (long.rows, long.report)
    assert 100 < sum(map(bool, taken)) < 250
    assert {"BadInput", "UncertainInput", "OutputRange"} <= short.report["errors"].keys()
