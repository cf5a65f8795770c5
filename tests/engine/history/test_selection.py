"""Which changes are stored, and which lines a journal gets."""

import random

import pytest

from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.engine.history.journal import BURST, Journal
from opcua_onnx.engine.history.series import Series, storable

BAD = 0x808C_0000


class Rig:
    def __init__(self):
        self.now, self.changes, self.lines = 0, [], {}
        clock = Clock(lambda: self.now, lambda: round(self.now * 1e9))
        self.tag = Tag(None, 0)
        self.series = Series(None, self.tag, 1, clock.monotonic, lambda change: self.changes.append(change[1:]))
        self.tag.watch(self.series.changed)
        self.journal = Journal(clock, lambda entry: self.lines.update({entry[:2]: entry}), lambda: ["Zone 1", "Zone 2"])

    def set(self, now, value, status=0):
        self.now = now
        self.tag.set(value, status, 0, now)

    def show(self, now, reason, code=ErrorCode.BAD_INPUT):
        self.now = now
        self.journal.show(Status(code, reason) if reason else OK)


def test_a_number_is_stored_once_a_period_and_a_status_always():
    rig = Rig()
    for now, value in ((0, 1.0), (0.2, 2.0), (0.4, 3.0), (0.9, 3.0)):
        rig.set(now, value)
    rig.series.release(0.99)
    assert rig.changes == [(0, 0, 1.0)]
    rig.series.release(1)
    for now, value, status in ((1.1, 4.0, 0), (1.2, 4.0, BAD), (1.3, 5.0, 0), (9, 6.0, 0)):
        rig.set(now, value, status)
    assert rig.changes[1:] == [(0.4, 0, 3.0), (1.1, 0, 4.0), (1.2, BAD, None), (1.3, 0, 5.0), (9, 0, 6.0)]


def test_a_model_that_runs_once_a_period_loses_no_value_to_jitter():
    rig, rng = Rig(), random.Random(1)
    for second in range(500):
        rig.set(second + rng.uniform(0, 0.05), float(second))
        rig.series.release(second + 0.5)
    rig.series.release(999)
    assert [value for *_, value in rig.changes] == list(range(500))


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "x" * 1001, "\udc80", None])
def test_what_cannot_be_stored_whole_is_not_stored_as_good(value):
    status, stored = storable(0, value)
    assert status >= 2**31 and stored is None


def test_another_cause_is_another_fault_but_another_count_is_not():
    rig = Rig()
    reasons = [
        "x has 1 of 60 rows",
        "x has 2 of 60 rows",
        "Zone 1 is NaN",
        "Zone 2 is NaN",
        "T1 is NaN",
        "T2 is NaN",
        "",
    ]
    for now, reason in enumerate(reasons):
        rig.show(now, reason)
    lines = [(line.start / 1e9, line.end / 1e9, line.text) for line in rig.lines.values()]
    assert lines == [(0, 2, reasons[0]), *((n, n + 1, reasons[n]) for n in range(2, 6))]


def test_only_a_lasting_wait_for_a_datapoint_gets_a_line_of_its_own():
    rig = Rig()
    for now, name in ((0, "A"), (0.1, "B"), (0.2, "C"), (60, "D")):
        rig.show(now, f"{name} has no value yet", ErrorCode.NO_DATA)
    assert [(line.start / 1e9, line.text[0]) for line in rig.lines.values()] == [(0, "C"), (60, "D")]


def test_a_flapping_fault_keeps_its_start_and_its_count_in_few_lines():
    rig = Rig()
    for turn in range(6000):
        rig.show(1 + turn / 10, ["A is NaN", "", "B is NaN", ""][turn % 4])
        rig.journal.note("alarm", f"text {turn}")
    faults = [line for line in rig.lines.values() if line.kind == "fault"]
    assert len(faults) <= BURST + 10 and len(rig.lines) <= 2 * (BURST + 10)
    assert faults[0].start == 10**9 and all(line.end for line in faults)
    for text in ("A is NaN", "B is NaN"):
        assert sum(1 + line.repeats for line in faults if line.text == text) == 1500
