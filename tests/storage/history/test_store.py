"""The file alone: breaks in the record, faults of the disk, and the two limits."""

import contextlib
import random
import sqlite3
import types

import pytest

from opcua_onnx.core.history import Entry, HistoryError
from opcua_onnx.storage.history import retention, store
from opcua_onnx.storage.history.trends import trend
from tests.support.damages import DAMAGES
from tests.support.history import ERROR_CODE, Tape, X

BAD, OUT_OF_SERVICE, UNCERTAIN = 0x808C_0000, 0x808D_0000, 0x4095_0000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history" / "history.sqlite"


@pytest.mark.parametrize("stop", ["finish", "close"], ids=["stopped", "killed"])
def test_the_time_between_two_runs_is_bad_and_ends_an_open_fault(path, stop):
    first = Tape(path)
    first.write(10, (1, 1.5), entries=[Entry("fault", first.at(5), None, 5, "A is Uncertain")])
    with first.reading() as reader:
        assert [entry.end for entry in reader.journal("M", 0, first.at(99), 9)] == [None]
    getattr(first.store, stop)()
    second = Tape(path, 100)
    assert second.read() == [(1, 1.5), (10, None)]
    second.write(101, (100, 2.5))
    assert second.read() == [(1, 1.5), (10, None), (100, 2.5)]
    with second.reading() as reader:
        down, fault = reader.journal("M", 0, first.at(200), 9)
    assert (down.kind, down.start, down.end) == ("down", first.at(10.000001), first.at(100))
    assert (fault.text, fault.end) == ("A is Uncertain", first.at(10))


def test_a_clock_that_steps_back_neither_overwrites_nor_mixes_with_what_is_stored(path):
    ahead = Tape(path, 100)
    ahead.write(200, (100, 1.0), (150, None, BAD))
    ahead.store.close()
    tape = Tape(path, 50)
    tape.write(60, (50, 2.0))
    for until in range(61, 211):
        tape.write(until, *([(160, 3.0)] if until == 160 else []))
        assert ("clock has gone back" in tape.store.warning()) == (100 <= until <= 198)
    assert tape.read() == [(50, 2.0), (99, None), (100, 1.0), (150, None), (200, None), (200, 3.0)]


def test_a_full_disk_gives_a_warning_and_a_bad_gap_and_loses_no_fault(path):
    tape = Tape(path)
    tape.write(1, (0, 1.0))
    tape.store._database.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk
    fault = Entry("fault", tape.at(2), tape.at(3), 3, "A is NaN")
    tape.write(10, *((1 + n / 1000, float(n)) for n in range(1, 2001)), entries=[fault])
    assert "disk is full" in tape.store.warning()
    assert tape.read() == [(0, 1.0), (1, None)]
    tape.store._database.execute("PRAGMA max_page_count = 100000")
    tape.write(11)
    assert (tape.store.warning(), tape.read()) == ("", [(0, 1.0), (1, None), (10, 2000.0)])
    with tape.reading() as reader:
        assert fault in reader.journal("M", 0, tape.at(99), 9)


@pytest.mark.parametrize(
    "damage", [*DAMAGES.values(), lambda data: b"x" * len(data), lambda data: data[:4096] + b"\xff" * len(data[4096:])]
)
def test_a_damaged_file_is_kept_and_a_new_one_begun(path, damage):
    first = Tape(path)
    first.write(1, (0, 1.0))
    first.store.finish()
    path.write_bytes(damaged := damage(path.read_bytes()))
    tape = Tape(path, 10)
    tape.write(11, (10, 2.0))
    tape.write(12)
    (kept,) = path.parent.glob("damaged-*.sqlite")
    assert kept.read_bytes() == damaged and kept.name in tape.store.warning()
    assert tape.read() == [(11 if damaged else 10, 2.0)]  # an empty file fails no write
    kept.unlink()
    assert tape.store.warning() == ""


def test_a_disk_that_damages_every_file_is_not_filled_with_them(path):
    path.parent.mkdir()
    tape = Tape(path)
    for second in range(1, 7):
        path.write_bytes(b"x" * 5000)
        tape.write(second, (second, 1.0))
    assert len(list(path.parent.glob("damaged-*.sqlite"))) == store.MAX_DAMAGED_FILES
    assert "is not being recorded" in tape.store.warning()


def test_a_first_start_on_a_full_disk_is_not_taken_for_damage(path, monkeypatch):
    def leave_empty(path, _):
        path.parent.mkdir(exist_ok=True)
        path.touch()
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(store, "open_to_write", leave_empty)
        tape = Tape(path)
        tape.write(1, (0, 1.0))
        assert "disk is full" in tape.store.warning()
    tape = Tape(path, 10)
    tape.write(11, (10, 2.0))
    assert (tape.read(), tape.store.warning()) == ([(10, 2.0)], "")


def test_a_later_format_is_left_as_it_is(path):
    path.parent.mkdir()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before, tape = path.read_bytes(), Tape(path)
    tape.write(1, (0, 1.0))
    assert "format 2" in tape.store.warning() and path.read_bytes() == before
    with pytest.raises(HistoryError, match="format 2"):
        tape.read()


def test_a_file_that_is_deleted_under_the_server_is_begun_again(path):
    tape = Tape(path)
    tape.write(1, (0, 1.0))
    for file in path.parent.iterdir():
        file.unlink()
    tape.write(2)
    assert tape.read() == [(1, 1.0)]


def test_what_is_too_old_goes_but_a_value_that_still_holds_stays(path, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 3)
    tape = Tape(path, keep=100)
    tape.write(20, *((n, float(n)) for n in range(20)), entries=[Entry("swap", tape.at(5), tape.at(5), 0, "")])
    tape.write(115.5)
    assert tape.read() == [(15.5, 15.0), (16, 16.0), (17, 17.0), (18, 18.0), (19, 19.0)]
    tape.write(500)
    assert tape.read() == [(400, 19.0)]
    tape.store.close()
    later = Tape(path, 650, keep=100)  # no value held at 551, so none is carried there
    later.write(651, (650, 7.0))
    assert later.read() == [(650, 7.0)]
    with later.reading() as reader:
        assert reader.journal("M", 0, later.at(999), 9) == []


def test_the_oldest_goes_to_keep_the_folder_within_max_bytes(path):
    tape = Tape(path, max_bytes=200_000)
    for second in range(100):
        tape.write(second + 1, *((second + n / 100, second + n / 7) for n in range(100)))
        assert sum(file.stat().st_size for file in path.parent.iterdir() if "shm" not in file.name) <= 200_000
    times = [time for time, _ in tape.read()]
    assert (
        times[-1] == 99.99 and len(times) > 2500 and times[1:] == [n / 100 for n in range(10_001 - len(times), 10_000)]
    )


def test_on_a_disk_that_is_nearly_full_the_file_stops_growing_and_keeps_the_newest(path, monkeypatch):
    tape, disk = Tape(path), types.SimpleNamespace(free=10**9)
    monkeypatch.setattr(store.shutil, "disk_usage", lambda _: disk)
    monkeypatch.setattr(store, "MIN_SIZE", 0)
    for minute in range(40):
        disk.free = 10**9 if minute < 20 else 10**6
        tape.write(60 * minute + 60, *((60 * minute + n / 5, n / 7) for n in range(300)))
    times = [time for time, _ in tape.read()]
    assert "nearly full" in tape.store.warning() and 900 < times[0] < 1500 and times[-1] == 2399.8
    disk.free = 10**9
    tape.write(2401)
    assert tape.store.warning() == ""


def test_two_servers_share_the_file_and_each_keeps_its_own_time(path):
    brief, long = Tape(path, keep=10, model="Brief"), Tape(path, keep=1000, model="Long")
    for second in range(50):
        for tape in (brief, long):
            tape.write(second + 1, (second, float(second)))
    assert [time for time, _ in brief.read()] == list(range(40, 50))
    assert [time for time, _ in long.read()] == list(range(50))
    brief.store.close()
    long.write(70)
    with long.reading() as reader:
        assert reader.models() == ["Long"]


@pytest.mark.parametrize("count", [7, 40, 900])
def test_a_trend_agrees_with_the_samples_behind_it(path, count):
    rng = random.Random(count)
    for start in (0, 4000):
        tape = Tape(path, start)
        tape.write(start, (start, 0, 0, ERROR_CODE))
        for second in range(start, start + 3500, 35):
            status = rng.choices([0, UNCERTAIN, BAD, OUT_OF_SERVICE], [30, 1, 1, 2])[0]
            code = rng.choice([2, 13]) if status == OUT_OF_SERVICE else 0
            time, value = second + rng.uniform(0, 30), rng.gauss(0, 1) if status < BAD else None
            tape.write(second + 35, *([(time, value, status), (time, code, 0, ERROR_CODE)] * (rng.random() < 0.7)))
    with tape.reading() as reader:
        buckets = trend(reader, X, ERROR_CODE, tape.at(100), tape.at(9999), count)
        samples, codes = (reader.samples(key, 0, 999) for key in (X, ERROR_CODE))
    width = buckets[1].start - buckets[0].start
    assert 0.7 * count <= len(buckets) <= 1.3 * count and buckets[-1].start + width >= tape.at(7500)

    def held(series, start):
        before = [each for each in series if each.time <= start][-1:] or [(0, BAD, None)]
        return before + [each for each in series if start < each.time < start + width]

    for bucket in buckets:
        _, statuses, values = zip(*held(samples, bucket.start), strict=True)
        numbers = [value for value in values if value is not None]
        idle = any(code == 13 for *_, code in held(codes, bucket.start))
        bad = any(status >= 2**31 and not (idle and status == OUT_OF_SERVICE) for status in statuses)
        low, high = min(numbers, default=None), max(numbers, default=None)
        assert bucket[1:] == (low, high, values[-1], bad, UNCERTAIN in statuses, idle)
