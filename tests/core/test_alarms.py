"""Delays and a model's own alarm, on a clock that the test advances."""

import math

from opcua_onnx.core.alarms.watching import AlarmWatch
from opcua_onnx.core.plan import AlarmPlan, DelayPlan, OutputPlan, Plan
from opcua_onnx.core.quality import OK, UNCERTAIN, ErrorCode, Status
from opcua_onnx.core.tensors.operand import DataType
from tests.support.rigs import FLOAT, Rig, block


class AlarmRig(Rig):
    """X is true above A = 10, and until A is 8."""

    def __init__(self, on=0, off=0, has_alarm=True, **policy):
        alarms = (AlarmPlan("", after=30), *[AlarmPlan("X")] * has_alarm)
        super().__init__(block(names="A"), delays={"X": DelayPlan(on, off, has_alarm)}, alarms=alarms, **policy)
        common = {"data_type": DataType.BOOL, "tensor": "y", "tensor_type": FLOAT, "above": 10, "hysteresis": 2}
        outputs = tuple(OutputPlan(name=name, **common) for name in ("X", "Y", "All"))
        self.plan = Plan(inputs=self.model.plan.inputs, outputs=outputs)
        self.model.adopt(self.plan)
        self.watch = AlarmWatch("M", self.model)
        self.own, self.alarm = self.watch.alarms[0], self.watch.alarms[-1]
        self.tags.on_publish.subscribe(self.watch.follow_outputs)
        self.tags.error_code.watch(self.watch.follow_status)

    def advance(self, seconds):
        super().advance(seconds)
        self.watch.expire()

    def play(self, *levels, step=1):
        """X after each: 1, 0, or - where it has no value."""
        shown = ""
        for level in levels:
            self.advance(step)
            self.cycle(A=level)
            shown += {True: "1", False: "0", None: "-"}[self.x.value]
        return shown


def test_a_boolean_changes_once_every_result_for_the_delay_has_said_so():
    rig = AlarmRig(on=2, off=3)
    assert rig.play(11, 11, 7, 11, 9, 9) == "000001"
    assert rig.play(7, 7, 7, 11, 7, 9, 9, 9) == "11111110"
    assert AlarmRig(on=1).play(*[11] * 11, step=0.1) == "0" * 10 + "1"


def test_a_time_without_a_result_starts_the_delay_again():
    rig = AlarmRig(on=2, off=2, max_age=5)
    assert rig.play(11, 11, math.nan, 11, 11, 11) == "00-001"
    assert rig.play(7, 7, 7, step=6) == "111"  # each was Overdue before the next came
    assert rig.play(7, 7) == "10"


def test_an_overdue_run_neither_clears_an_alarm_nor_spends_its_hysteresis():
    rig = AlarmRig(max_age=5)
    rig.play(11)
    rig.collect(A=1)
    rig.advance(6)
    rig.run()
    assert (rig.code, rig.alarm.is_active, rig.alarm.quality) == (6, True, ErrorCode.OVERDUE.status_code)
    assert rig.play(9) == "1"
    rig.cycle(UNCERTAIN, A=1)
    assert not rig.alarm.is_active


def test_only_a_boolean_with_an_alarm_outlasts_a_reset_or_a_swap():
    for has_alarm, after in ((True, "1"), (False, "0")):
        for forget in (lambda rig: rig.model.reset(), lambda rig: rig.model.adopt(rig.plan)):
            rig = AlarmRig(on=1, has_alarm=has_alarm)
            assert rig.play(11, 11) == "01"
            forget(rig)
            assert rig.play(9) == after


def test_a_models_alarm_counts_bad_time_alone_and_only_a_result_or_inactive_clears_it():
    rig = AlarmRig()
    rig.advance(100)
    rig.play(math.nan)
    rig.advance(29)
    rig.play(1, math.nan, step=0)
    rig.advance(20)
    rig.model.reset()
    rig.advance(100)
    rig.play(math.nan, step=0)
    rig.advance(9)
    assert not rig.own.is_active
    rig.advance(1)
    assert rig.own.is_active and rig.own.message.startswith("M: BadInput: A ")

    rig.model.reset()
    assert (rig.code, rig.own.is_active, rig.own.quality) == (1, True, ErrorCode.NO_DATA.status_code)
    rig.model.hold("active", Status(ErrorCode.INACTIVE, "it stands"))
    rig.advance(100)
    assert (rig.own.is_active, rig.own.is_unacknowledged) == (False, True)
    rig.model.hold("active", OK)
    rig.advance(100)
    assert not rig.own.is_active
