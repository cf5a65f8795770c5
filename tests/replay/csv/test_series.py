"""Several units in one file are never taken for one in silence."""

import pytest

from tests.support import graphs

INFLUX = """#group,false,false,false,false,true,true
#datatype,string,long,dateTime:RFC3339,double,string,string
#default,_result,,,,,
,result,table,_time,_value,_field,pump
,,0,2024-03-14T08:00:00Z,20.5,P,P1
,,0,2024-03-14T08:01:00Z,21.5,P,P1
,,1,2024-03-14T08:00:0{0}Z,70.5,P,P2
,,1,2024-03-14T08:01:0{0}Z,71.5,P,P2
"""
TURNS = [f"08:0{row // 2}:0{row % 2},P{row % 2 + 1},{value}\n" for row, value in enumerate((20.5, 70.5, 21.5, 71.5))]


@pytest.fixture
def two_rows(tmp_path, window):
    inputs = [window["inputs"][0] | {"size": 2}]
    return window | {"file": graphs.identity(tmp_path / "two.onnx"), "inputs": inputs}


@pytest.mark.parametrize(
    ("data", "each"),
    [
        (INFLUX.format(0), "--reset-on pump"),
        (INFLUX.format(1), "--reset-on pump"),
        ("Time,pump,Value,Tag\n" + "".join(TURNS).replace("\n", ",P\n"), "--reset-on pump"),
        ("Time,pump,P\n" + "".join(TURNS).replace(":01,", ":00,"), "--reset-on pump --sort"),
    ],
)
def test_two_pumps_are_refused_with_the_options_that_part_them(replay, two_rows, data, each):
    refusal = replay(data, model=two_rows, refused=True)

    assert f"--where pump=P1 replays one, and {each} each" in " ".join(refusal.split())
    assert replay(data, "--where", "pump=P1", model=two_rows).columns["W"] == ["", "[20.5, 21.5]"]
    assert replay(data, *each.split(), model=two_rows).columns["W"] == ["", "[20.5, 21.5]", "", "[70.5, 71.5]"]


def test_units_one_after_the_other_are_told_and_reset(replay, two_rows):
    data = "Unit,Cycle,P\n1,1,10\n1,2,11\n2,1,90\n2,2,91\n"
    parted = replay(data, "--reset-on", "Unit", model=two_rows)

    assert "line 4: the column `Unit` holds `1` and `2`" in replay(data, model=two_rows).notes
    assert parted.columns["W"] == ["", "[10.0, 11.0]", "", "[90.0, 91.0]"]
    assert "separate series" not in parted.notes


def test_units_that_take_turns_in_a_wide_file_are_told(replay, two_rows):
    assert "--reset-on pump --sort each" in replay("Time,pump,P\n" + "".join(TURNS), model=two_rows).notes


def test_no_value_is_held_from_one_series_into_the_next(replay):
    data = "Time,Unit,Pressure,Oil Temp\n10:00,A,1,2\n10:01,,1,\n10:02,B,1,\n"

    assert replay(data, "--reset-on", "Unit", "--hold", "1h").columns["Y"] == ["2.0", "2.0", ""]


def test_a_counter_a_mode_or_a_column_that_the_user_vouches_for_is_no_series(replay, two_rows):
    rows = (f"10:{row:02},P,{row},{row},{'Hand' if 5 < row < 9 else 'Auto'}\n" for row in range(20))

    assert "series" not in replay("Time,Tag,Value,No,Mode\n" + "".join(rows), model=two_rows).notes
    assert replay(INFLUX.format(1), "--reset-on", "none", model=two_rows).columns["W"][1] == "[20.5, 70.5]"


def test_conditions_on_one_column_add_up_and_one_that_no_row_meets_is_refused(replay):
    data = "Unit,Shift,Pressure,Oil Temp\nA,1,1,0\nB,1,2,0\nC,1,3,0\nA,2,4,0\n"

    assert replay(data, "--where", "Unit=A", "--where", "unit=C", "--where", "Shift=1").columns["X"] == ["1.0", "3.0"]
    assert "are `A`, `B`, `C`" in replay(data, "--where", "Unit=D", refused=True)
    assert "no columns are called that" in replay(data, "--where", "Line=D", refused=True)
    assert "a second header" in replay(data + "Unit,Shift,Oil Temp,Pressure\n", "--where", "Unit=A", refused=True)
