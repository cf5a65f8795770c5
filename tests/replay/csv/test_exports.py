"""One small table, as plants save it. Each form gives the same result, or a message that says what settles it."""

import pytest

TIMES = ["2024-02-13T23:59:59.000000", "2024-02-14T00:00:00.000000", "2024-02-14T00:00:01.000000"]
VALUES = {"X": ["1.5", "-2.25", "3.0"], "Y": ["1020.5", "21.0", "0.125"], "quality": ["192"] * 3, "error": [""] * 3}
CLEAN = """Time,Pressure,Oil Temp
2024-02-13 23:59:59,1.5,1020.5
2024-02-14 00:00:00,-2.25,21
2024-02-14 00:00:01,3,0.125
"""
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
UNTIMED = "Pressure,Oil Temp\n1.5,1020.5\n-2.25,21\n3,0.125\n"
LONG = [
    f"{time},{tag},{value}"
    for time, *values in (row.split(",") for row in ROWS)
    for tag, value in zip(("Pressure", "Oil Temp", "Other"), (*values, "text"), strict=True)
]


def lines(*rows):
    return "\n".join(rows) + "\n"


def timed(*times, header="Time"):
    return lines(f"{header},Pressure,Oil Temp", *(t + row[19:] for t, row in zip(times, ROWS, strict=True)))


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs in UTF-16": GERMAN.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "a BOM and old Mac line ends": CLEAN.replace("\n", "\r").encode("utf-8-sig"),
    "Windows-1252 and units in the names": GERMAN.replace("Temp", "Temp [°C]").encode("cp1252"),
    "quoted decimal commas": lines(*('"' + row.replace(";", '","') + '"' for row in GERMAN.splitlines())),
    "thousands and a typographic minus": GERMAN.replace("1020", "1.020").replace("-2,", "\u22122,"),
    "thousands spaces and a trailing minus": GERMAN.replace("1020", "1\u00a0020").replace("-2,25", "2,25-"),
    "titles and units": lines(
        "sep=,", "Pressure report; line 1", "Tag,Pressure", "", HEADER, ",bar,1", "TS,Avg,Avg", *ROWS
    ),
    "blank rows and trailing separators": lines(HEADER + ",,", ROWS[0] + ",", "", ",,,,", " ", *ROWS[1:], ",,"),
    "a header on each page, and footers": lines(HEADER, ROWS[0], HEADER, *ROWS[1:], "Total,2.25,1041.625", "EOF"),
    "a title that lists the tags": lines("Tags:,Oil Temp,Pressure", "Interval:,1 s", CLEAN),
    "another column of dates": lines(
        "Time,Pressure,Serviced,Oil Temp", *(",2020-01-01 10:00,".join(row.rsplit(",", 1)) for row in ROWS)
    ),
    "date and time as digits": timed("20240213,23.59.59", "20240214,00.00.00", "20240214,00.00.01", header="Date,Time"),
    "case and spacing": CLEAN.replace(HEADER, "TIME , PRESSURE , oil_temp "),
    "a name over two lines": CLEAN.replace("Oil Temp", '"Oil Temp\n(degC)"'),
    "stray quotes": lines(HEADER, '"""' + ROWS[0].replace(",", '""",', 1), '"' + ROWS[1], ROWS[2] + '"'),
    "each row in one cell": lines(*(f'"{row}"' for row in (HEADER, *ROWS))),
    "newest first": lines(HEADER, *reversed(ROWS)),
    "day first": timed("13/02/2024 23:59:59", "14/02/2024", "14/02/2024 0:00:01"),
    "month first": timed("2/13/2024 11:59:59 PM", "2/14/2024 12:00:00 AM", "2/14/2024 12:00:01 AM"),
    "short years": timed("13.02.24 23:59:59", "14.02.24 00:00", "14.02.24 00:00:01"),
    "month names": timed("13-Feb-24 23:59:59", "14 February 2024 00:00:00", '"Wed, Feb 14, 2024 00:00:01"'),
    "PLC literals": timed("DT#2024-02-13-23:59:59", "20240214T000000", "2024/02/14 00:00:01.000"),
    "date and time apart": timed(
        "13.02.2024,23:59:59", "14.02.2024,00:00:00", "14.02.2024,00:00:01", header="Datum,Zeit"
    ),
    "a time for each signal": lines(
        "Pressure Time,Pressure ValueY,Oil Temp Time,Oil Temp ValueY",
        *("{0},{1},{0},{2}".format(*row.split(",")) for row in ROWS),
    ),
    "long": lines("Time,TagName,Value", *LONG),
    "long, tag by tag": lines("Time,TagName,Value", *sorted(LONG, key=lambda row: row.split(",")[1])),
    "long, newest first, with other names": lines("Wann,Messstelle,Zahl", *reversed(LONG)),
    "long, with a tag in two spellings": lines("Time,Tag,Value", LONG[0].upper(), *LONG[1:]),
    "long, two exports that overlap": lines("Time,Tag,Value", *LONG[:6], *LONG),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_result(replay, form):
    assert replay(FORMS[form]).columns == VALUES | {"timestamp": TIMES}


@pytest.mark.parametrize(
    "data",
    [
        UNTIMED,
        UNTIMED.replace("Temp\n", "Temp\n-,-\n").replace("21\n", "21\nPressure,Oil Temp\n-,-\n"),
        UNTIMED.replace("Temp\n", "Temp\nbar,degC\n") + "End of export\n",
        "No,Pressure,Oil Temp\nScale,1,1\n0,1.5,1020.5\n1,-2.25,21\n2,3,0.125\nSum,2.25,1041.625\n",
    ],
)
def test_data_without_times_gives_no_timestamp(replay, data):
    assert replay(data).columns == VALUES


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "#DIV/0!", "about 3", "1_0", "1e39", "1.2.3", "10²"])
def test_a_cell_without_a_number_is_a_bad_sample_even_in_the_first_row(replay, cell):
    result = replay(UNTIMED.replace("1.5", cell))

    assert (result.columns["quality"], result.columns["X"]) == (["0", "192", "192"], ["", "-2.25", "3.0"])
    assert result.rows[0]["error"].startswith("Pressure is ")
    assert "line 2: Pressure is " in result.notes


def test_a_cut_off_row_is_bad_and_a_lone_word_is_a_footer_only_at_the_end(replay):
    data = "Pressure,Oil Temp,Flow\n1,200,3\nOVER,,\n1,200,3\n1,20\nEnd,,\n"

    assert replay(data).columns["Y"] == ["200.0", "", "200.0", ""]


def test_a_circular_log_is_told_and_can_be_sorted(replay):
    data = lines(HEADER, ROWS[2], *ROWS[:2])

    assert "line 3: time goes back by 2 s; --sort" in replay(data).notes
    assert replay(data, "--sort").columns == VALUES | {"timestamp": TIMES}


def test_a_row_that_is_shifted_or_has_no_time_is_bad(replay):
    result = replay(lines(HEADER, ROWS[0], "2024-02-14 00:00:00,2,25,21", "2024-02-31 00:00:00,1,1", ROWS[2]))

    assert result.columns["X"] == ["1.5", "", "", "3.0"]


@pytest.mark.parametrize(
    ("data", "message", "options", "column", "first"),
    [
        ("Pressure;Oil Temp\n1;2\n1,234;3\n", ":3: `1,234` may be 1.234 or 1234", ["--decimal", "comma"], "X", "1.234"),
        ("Pressure;Oil Temp\n1;2\n1.234;3\n", ":3: `1.234` may be", ["--decimal", "comma"], "X", "1234.0"),
        ("Pressure;Oil Temp\n1;2,5\n1.5;3\n", ":3: `1.5` and `2,5` on line 2", ["--decimal", "point"], "X", "1.5"),
        (
            timed("01/02/2024", "01/03/2024", "01/04/2024"),
            ":2: `01/02/2024` may be 1 February 2024 or 2 January 2024",
            ["--date-order", "mdy"],
            "timestamp",
            "2024-01-04T00:00:00.000000",
        ),
        (
            timed("day 1 of 2024", "day 2 of 2024", "day 45 of 2024"),
            "is not a known time",
            ["--time-format", "day %j of %Y"],
            "timestamp",
            TIMES[1],
        ),
        (
            CLEAN.replace("Oil Temp", "TT_101"),
            ":1: there is no column for Oil Temp",
            ["--map", "Oil Temp=tt 101"],
            "Y",
            "0.125",
        ),
        (
            "Pressure,Oil Temp,Pressure\n1,2,3\n",
            ":1: 2 columns could be Pressure",
            ["--map", "Pressure=#3"],
            "X",
            "3.0",
        ),
        (
            "Time,Tag,Min,Max\n10:00,Pressure,1,2\n10:00,Oil Temp,3,4\n",
            "its value's column is not clear",
            ["--value-column", "max"],
            "Y",
            "4.0",
        ),
        ("Time,Tag,Value\n10:00,Pressure,1\n10:01,Oil Temp,3\n", "times of their own", ["--hold", "1m"], "X", "1.0"),
    ],
)
def test_a_doubt_is_refused_with_the_option_that_settles_it(replay, data, message, options, column, first):
    refusal = replay(data, refused=True)

    assert message in refusal
    assert options[0] in refusal
    assert replay(data, *options).columns[column][-1] == first


def test_one_cell_far_down_settles_the_decimal_mark_and_the_date_order(replay):
    data = "Time;Pressure;Oil Temp\n" + "01/02/2024 10:00;1,234;1\n" * 1500 + "13/02/2024 10:00;0,5;1\n"

    first = replay(data).rows[0]

    assert (first["timestamp"], first["X"]) == ("2024-02-01T10:00:00.000000", "1.234")


def test_time_that_runs_on_over_midnight_settles_the_date_order_aloud(replay):
    result = replay(timed("01/02/2024 23:59:59", "01/03/2024 00:00:00", "01/03/2024 00:00:01"))

    assert result.columns["timestamp"][1] == "2024-01-03T00:00:00.000000"
    assert "month first" in result.notes


@pytest.mark.parametrize(
    ("cell", "options", "timestamp"),
    [
        ("2024-02-14T01:30:00.25+01:30", [], "2024-02-14T00:00:00.250000Z"),
        ("1707868800250", [], "2024-02-14T00:00:00.250000Z"),
        ("45336.5", ["--time-unit", "excel"], "2024-02-14T12:00:00.000000"),
        ("12.5", [], "12.5"),
        ("9:05:01 pm", [], "21:05:01.000000"),
    ],
)
def test_times_are_written_in_one_form(replay, cell, options, timestamp):
    assert replay(f"{HEADER}\n{cell},1,2\n", *options).columns["timestamp"] == [timestamp]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "the file is empty"),
        (b"PK\x03\x04\x14\x00", "a workbook"),
        (HEADER, ":1: there are no rows"),
        (lines(*ROWS), "no line names the columns"),
        ("Pressure,Oil Temp\n1,5,2,5\n", ":2: the row has 4 cells"),
        (timed("13/02/2024", "02/14/2024", "02/15/2024"), ":3: `02/14/2024` has its day and month in another order"),
        ("t,Pressure,t,Oil Temp\n0,1,0,1\n1,1,5,1\n", ":3: the signals have separate time columns"),
        (lines(HEADER, ROWS[0], "Time,Oil Temp,Pressure", ROWS[1]), ":3: a second header"),
        (lines("Pressure,Oil Temp", "1,2", "Oil Temp,Pressure", "2,1"), ":3: a second header"),
        (lines("Time,Tag,Value", *LONG, LONG[0] + "1"), ":11: `Pressure` has another value"),
    ],
)
def test_a_file_that_cannot_be_replayed_is_refused_with_its_cause(replay, data, message):
    assert message in replay(data, refused=True)


@pytest.mark.parametrize(
    "codes",
    [
        ("Good", "Uncertain", "BadSensorFailure"),
        ("192", "64", "0"),
        ("192.0", "64.0", "0.0"),
        ("0", "0x40900000", "2147483648"),
    ],
)
def test_an_exports_quality_column_counts(replay, codes):
    data = lines(HEADER + ",Pressure Quality", *(f"{row},{code}" for row, code in zip(ROWS, codes, strict=True)))

    assert replay(data).columns["quality"] == ["192", "64", "0"]


def test_a_products_quality_is_not_taken_for_the_datas(replay):
    result = replay(lines(HEADER + ",Quality", *(row + ",7" for row in ROWS)))

    assert result.columns["quality"] == ["192"] * 3
    assert "`Quality` is ignored" in result.notes


def test_a_tag_without_a_row_is_bad_or_held_for_its_max_age(replay, pair):
    data = "Time,Tag,Value\n10:00:00,Oil Temp,7\n" + "".join(f"10:00:0{second},Pressure,1\n" for second in range(4))
    aging = pair | {"inputs": [{"dataPoints": ["Pressure", {"name": "Oil Temp", "maxAge": "2s"}]}]}

    assert replay(data).columns["Y"] == ["7.0", "", "", ""]
    assert replay(data, model=aging).columns["Y"] == ["7.0", "7.0", "7.0", ""]
    assert replay(data, "--hold", "1s").columns["Y"] == ["7.0", "7.0", "", ""]


def test_a_single_column_may_have_decimal_commas(replay, window):
    assert replay("P\n1,5\n2\n0,25\n", model=window).columns["W"] == ["", "", "[1.5, 2.0, 0.25]"]
