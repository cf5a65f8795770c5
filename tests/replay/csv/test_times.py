"""Times are read right, or the user is told. None is converted while another is not, and no option is passed over."""

import pytest

CLOCKS = [f"2024-11-03 01:{minute:02}:00" for minute in (0, 15, 30, 45)] * 2
NAMED = [f"{time} {'EDT' if row < 4 else 'EST'}" for row, time in enumerate(CLOCKS)]
IN_UTC = [f"2024-11-03T0{hour}:{minute:02}:00.000000Z" for hour in (5, 6) for minute in (0, 15, 30, 45)]
NEW_YORK = "--timezone", "America/New_York"


def wide(times, header="Time"):
    return f"{header},Pressure,Oil Temp\n" + "".join(f"{time},{row},0\n" for row, time in enumerate(times))


def long(times, by_tag=False):
    rows = [f"{tag},{time},{row}\n" for row, time in enumerate(times) for tag in ("Pressure", "Oil Temp")]
    return "Tag,Time,Value\n" + "".join(sorted(rows, key=lambda row: by_tag and row[0]))


def stamps(result):
    return [text.replace(".000000", "") for text in result.columns["timestamp"]]


@pytest.mark.parametrize(
    ("header", "cells", "options", "expected"),
    [
        (
            "Date,Period",
            [f"03 Jun 2024,{period}" for period in ("08:00-08:29", "08:30-08:59", "09:00-09:29")],
            [],
            ["2024-06-03T08:00:00", "2024-06-03T08:30:00", "2024-06-03T09:00:00"],
        ),
        ("Time", ["2024-06-03 08:00-09:00", "2024-06-03 09:00-10:00"], [], ["T08:00:00", "T09:00:00"]),
        ("Time", ["2024-06-03 08:00-09:00", "2024-06-03 09:00-09:00"], [], ["T17:00:00Z", "T18:00:00Z"]),
        ("Time", ["2024-06-03 08:00:00-08:00:29", "2024-06-03 08:00:30-08:00:59"], [], ["T08:00:00", "T08:00:30"]),
        ("MTU", ["13.06.2024 23:45 - 14.06.2024 00:00"], [], ["2024-06-13T23:45:00"]),
        ("Date/Time", ["14 03 2024 08:00", "14 03 2024 11:20"], [], ["2024-03-14T08:00:00", "2024-03-14T11:20:00"]),
        ("Date/Time", ["14 03 2024 08:00"], ["--time-format", "%d %m %Y %H:%M"], ["2024-03-14T08:00:00"]),
        ("Serviced,When", ["2020-01-01,74 of 2024"], ["--time-format", "%j of %Y"], ["2024-03-14T00:00:00"]),
        ("t_stamp", ['"Thu Mar 14 08:00:00 UTC 2024"', "Thu Mar 14 09:01:00 CET 2024"], [], ["08:00:00Z", "08:01:00Z"]),
        ("Date", ["30 juin 2024 23:50", "01 juil. 2024 00:00"], [], ["2024-06-30T23:50:00", "2024-07-01T00:00:00"]),
        ("Date", ["1 März 2024", "1 jui 2024", "1 marraskuu 2024"], [], ["2024-03-01T00:00:00", "", ""]),
        ("Time", ["74 2024 08 UTC"], ["--time-format", "%j %Y %H %Z", *NEW_YORK], ["2024-03-14T08:00:00Z"]),
        ("Date", ["24-Feb-13"], ["--date-order", "ymd"], ["2024-02-13T00:00:00"]),
        ("Time", ["1999999999", "4000000001"], [], ["2033-05-18T03:33:19Z", "2096-10-02T07:06:41Z"]),
        ("Time", ["45336.5"], ["--time-unit", "excel", *NEW_YORK], ["2024-02-14T17:00:00Z"]),
        (
            "Time",
            ["2024-07-01 12:00Z", "2024-07-01 12:00", "2024-07-01 12:00 EST"],
            NEW_YORK,
            ["12:00:00Z", "16:00:00Z", "17:00:00Z"],
        ),
        (
            "Time",
            [f"2024-11-03 0{hour}:00:00" for hour in (0, 1, 1, 2)],
            NEW_YORK,
            [f"0{h}:00:00Z" for h in range(4, 8)],
        ),
        (
            "Time",
            ["2024-11-03 01:59:58.5", "2024-11-03 01:59:59", "2024-11-03 01:00:01", "2024-11-03 01:00:02"],
            NEW_YORK,
            ["05:59:58.500000Z", "05:59:59Z", "06:00:01Z", "06:00:02Z"],
        ),
    ],
)
def test_a_time_is_read_as_it_was_meant(replay, header, cells, options, expected):
    found = stamps(replay(wide(cells, header), *options))

    assert [text[-len(end) :] if end else text for text, end in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize("form", [wide, long, lambda times: long(times, by_tag=True)])
@pytest.mark.parametrize("times", [NAMED, CLOCKS])
def test_the_time_zone_settles_the_repeated_hour(replay, form, times):
    result = replay(form(times), *NEW_YORK)

    assert (result.columns["timestamp"], result.columns["X"]) == (IN_UTC, [f"{row}.0" for row in range(8)])


def test_the_repeated_hour_is_settled_with_the_newest_row_first(replay):
    early = [f"2024-11-02 {hour}:{minute:02}:00" for hour in range(12, 24) for minute in (0, 15, 30, 45)]

    assert replay(wide(reversed(early + CLOCKS)), *NEW_YORK).columns["timestamp"][-8:] == IN_UTC


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (wide(NAMED), [], "--timezone America/New_York"),
        (long(NAMED), [], "--timezone America/New_York"),
        (long(CLOCKS), [], "--timezone"),
        (wide(["2024-11-03 01:00 CDT", "2024-11-03 01:00 CST"]), [], "--timezone America/Chicago"),
        (wide(["2024-11-03 01:00Z", "2024-11-03 02:00"]), [], ":3: `2024-11-03 02:00` and `2024-11-03 01:00Z`"),
        (wide(["2024-03-10 01:30", "2024-03-10 02:30"]), NEW_YORK, ":3: the clocks of America/New_York skip"),
        (wide(CLOCKS), ["--timezone", "new_york"], "such as America/New_York"),
        (wide("12", "No"), ["--time-unit", "s"], "--time-unit is given, but no column"),
        (wide("12", "No"), NEW_YORK, "Name it with --time"),
        (wide(CLOCKS), ["--time-format", "%d.%m.%Y"], "is not a known time"),
    ],
)
def test_times_that_cannot_be_placed_are_refused(replay, data, options, message):
    assert message in replay(data, *options, refused=True)


@pytest.mark.parametrize(
    ("data", "options", "note"),
    [
        (wide(["week 11 08:00"], "Stand"), [], "`week 11 08:00` under `Stand` looks like a time"),
        (wide(["2024-03-14,8h00"], "Day,Hour"), [], "`8h00` under `Hour` looks like a time"),
        (wide(["2024-03-14,1:00 - 2:00 PM"], "Day,Slot"), [], "under `Slot` looks like a time"),
        (wide(["08h00"]), ["--time-format", "%Hh%M", *NEW_YORK], "--timezone has no effect"),
        (wide(CLOCKS), ["--time-unit", "s"], "--time-unit has no effect"),
        (wide(CLOCKS), ["--date-order", "dmy"], "--date-order has no effect"),
        (wide(["10:00"]), NEW_YORK, "--timezone has no effect"),
    ],
)
def test_what_is_not_used_is_told(replay, data, options, note):
    assert note in replay(data, *options).notes


def test_a_last_row_that_is_cut_off_within_its_time_is_only_bad(replay):
    data = wide(f"2024-03-14T08:0{minute}:00Z" for minute in range(3)) + "2024-03-14T08:03"

    assert replay(data).columns["quality"] == ["192"] * 3 + ["0"]
