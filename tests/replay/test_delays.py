"""`onDelay` and `offDelay` go by the rows' times."""

from tests.support.alarms import worn

DELAYS = {"onDelay": "30s", "offDelay": "1m"}


def test_a_delay_goes_by_the_rows_times(replay, tmp_path):
    rows = {"00:00": 11, "00:10": 11, "00:29": 9, "00:30": 9, "00:31": 1, "01:30": 1, "01:31": 1}
    data = "time,A\n" + "".join(f"2024-01-01T00:{time}Z,{level}\n" for time, level in rows.items())
    assert "".join(replay(data, model=worn(tmp_path, DELAYS)).columns["Worn"]) == "0001110"


def test_rows_without_times_need_a_collect_period(replay, tmp_path):
    data = "A\n11\n11\n11\n"
    assert "`onDelay` needs the time of each row" in replay(data, model=worn(tmp_path, DELAYS), refused=True)
    assert replay(data, model=worn(tmp_path, DELAYS, collect={"every": "15s"})).columns["Worn"] == ["0", "0", "1"]
