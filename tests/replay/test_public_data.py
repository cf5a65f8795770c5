"""Files that other people's plants wrote, against a plain reading of the same columns."""

import csv
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support.needs import ROOT, corpus


def mapped(first, second):
    return "--map", f"Pressure={first}", "--map", f"Oil Temp={second}"


def floats(cells):
    return [np.float32(cell) if cell else None for cell in cells]


@pytest.mark.parametrize(
    ("name", "skipped", "columns", "last_time"),
    [
        ("exports/campbell_toa5.csv", (0, 2, 3), ("Spd80mN", "T2m"), "2016-01-10T23:50:00.000000Z"),
        ("data/ur3_cobot/cobot_dataset_02052023.csv", (), ("Current_J0", "Speed_J0"), "2022-10-26T15:36:06.580000Z"),
        ("data/3w_dhsv/WELL-00011_20140530100015.csv", (), ("P-TPT", "T-TPT"), "2014-05-30T10:33:14.000000"),
    ],
)
def test_real_exports_give_their_own_values(replay, name, skipped, columns, last_time):
    path = corpus() / name
    lines = path.read_text("utf-8-sig").splitlines()
    rows = list(csv.DictReader(line for number, line in enumerate(lines) if number not in skipped))

    result = replay(path, *mapped(*columns))

    expected = [floats(row[name] if all(map(row.get, columns)) else "" for row in rows) for name in columns]
    assert [floats(result.columns[output]) for output in "XY"] == expected
    assert result.columns["timestamp"][-1] == last_time


def test_a_scope_export_replays_signals_of_one_rate_and_refuses_two_rates(replay):
    path = corpus() / "exports" / "beckhoff_twincat_scope.csv"

    result = replay(path, *mapped("var_REAL32", "func_units_scaled"))

    assert (len(result.rows), result.columns["X"][:3], result.columns["Y"][:3]) == (
        1000,
        ["0.0", "1.0", "2.0"],
        ["10.0", "0.0", "-10.0"],
    )
    assert "different times or rates" in replay(path, *mapped("func_OS", "var_REAL32"), refused=True)


def test_the_nox_example_trains_serves_and_gives_the_documented_error(tmp_path):
    command = [sys.executable, ROOT / "examples" / "train_nox_sensor.py", corpus() / "data" / "gas_turbine", tmp_path]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    output = subprocess.run(command, capture_output=True, text=True, check=True, env=one_thread).stdout

    assert "with Quality 192" in output
    *errors, corrected = re.findall(r"MAE (\d+\.\d\d)", output)
    assert float(corrected) < 5.5
    assert corrected in (ROOT / "docs" / "corrections.md").read_text("utf-8")
    assert len(errors) == 4
    assert [error for error in errors if error not in (ROOT / "docs" / "replay.md").read_text("utf-8")] == []
