"""Columns are found by their names, and each remedy for a name leads to the right values."""

import re
import shlex

import pytest

VALUES = (["20.5", "21.5"], ["1.0", "2.0"])
ROWS = "20.5,1\n21.5,2\n"
HOBO = """"Plot Title: shed"
"#","Date Time, GMT+02:00","Pressure, kPa (LGR S/N: 1)","Oil Temp, °C (LGR S/N: 1)"
1,06/14/24 08:00:00 AM,20.5,1
2,06/14/24 08:05:00 AM,21.5,2
"""
FACTORYTALK = """;Tagname,TTagIndex,TagType,TagDataTyp
Pressure,    0,2, 1,
Oil Temp,    1,2, 1,
;Date,Time,Millitm,TagIndex,Value,Status,Marker,Internal
03/14/2024,08:00:01,250,    0,  20.5, , ,  0,
03/14/2024,08:00:01,250,    1,  1.0, , ,  1,
03/14/2024,08:00:02,250,    0,  21.5, , ,  2,
03/14/2024,08:00:02,250,    1,  2.0, , ,  3,
"""
NUMBERED = "--map", "Pressure=#3", "--map", "Oil Temp=#4"


def values(result):
    return result.columns["X"], result.columns["Y"]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (HOBO, ()),
        (FACTORYTALK, ()),
        (FACTORYTALK, ("--tag-column", "TagIndex", "--map", "Pressure=0", "--map", "Oil Temp=1")),
        ("1 1 20.5 1.0  \n1 2 21.5 2.0  \n", NUMBERED),
        ("Test run\n  1  1  20,5  1,0\n  1  2  21,5  2,0\n", NUMBERED),
        ("3,4,20.5,1\n4,3,21.5,2\n", NUMBERED),
        ("3;4;20,5;1\n4;3;21,5;2\n", NUMBERED),
        ("A,B,C,D\n3,4,20.5,1\n4,3,21.5,2\n", NUMBERED),
        ("No  Pressure  Oil_Temp\n1  20.5  1\n2  21.5  2\n", ()),
    ],
)
def test_columns_are_found(replay, data, options):
    assert values(replay(data, *options)) == VALUES


@pytest.mark.parametrize(
    "data",
    [
        "Line Pressure,Oil Temperature\n" + ROWS,
        'Pressure,"Operator\'s Oil Temp\nsensor"\n' + ROWS,
        "Presure,Oil Temp 7,Oil Temp Quality\n20.5,1,Good\n21.5,2,Good\n",
        "Pressure,Oil Temp,Pressure\n20.5,1,0\n21.5,2,0\n",
        "Time,Tag,Value\n10:00,L1.Pressure,20.5\n10:00,L1.OilTemp,1\n10:01,L1.Pressure,21.5\n10:01,L1.OilTemp,2\n",
        "Time,Tag,Value\n"
        + "".join(f"10:0{n},pressure,2{n - 1}.5\n10:0{n},PRESSURE,0\n10:0{n},Oil Temp,{n}\n" for n in (1, 2)),
        "Oil Temp,Pressure_PV\n1,20.5\n2,21.5\n",
    ],
)
def test_the_options_in_a_remedy_give_the_right_values_as_printed(replay, data):
    options = shlex.split(" ".join(re.findall(r"--map '(?:[^']|'\\'')*'", replay(data, refused=True))))

    assert options
    assert values(replay(data, *options)) == VALUES


@pytest.mark.parametrize("header", ["Flow2,Flow3", "Flow2,Flow1 Quality", "Flow2,Flow12", "Flow2,A Flow1,B Flow1"])
def test_another_signals_column_is_never_offered(replay, pair, header):
    model = pair | {"inputs": [{"dataPoints": ["Flow1", "Flow2"]}]}

    assert "--map 'Flow1=COLUMN'" in replay(f"{header}\n{ROWS}", model=model, refused=True)


def test_a_file_without_a_header_is_told_how_to_name_its_columns(replay):
    assert "--map 'Pressure=#2'" in replay("1 1 20.5 1.0\n1 2 21.5 2.0\n", refused=True)


def test_spaces_separate_cells_only_where_that_is_clear(replay, window):
    assert replay("P report\nP\n1 000\n2 000\n3 000\n", model=window).columns["W"][-1] == "[1000.0, 2000.0, 3000.0]"
    assert "separated by spaces" in replay("Time Pressure Oil_Temp\n" + "2024-03-13 08:00 1 2\n" * 2, refused=True)
