import itertools
import math

import numpy as np
import pytest
from asyncua import ua

from opcua_onnx.core import quality
from opcua_onnx.core.quality import BAD, GOOD, UNCERTAIN, ErrorCode, Status, worse
from tests.support.rigs import Rig, block

# Number: name, the outputs' status, Quality, whether a run that ends so raises an Error event.
TABLE = {
    0: ("None", "Good", 192, False),
    1: ("NoData", "BadWaitingForInitialData", 0, False),
    2: ("Logging", "BadOutOfService", 0, False),
    3: ("BadInput", "BadSensorFailure", 0, True),
    4: ("NoConnection", "BadNoCommunication", 0, True),
    5: ("UncertainInput", "UncertainSubNormal", 64, False),
    6: ("Overdue", "UncertainLastUsableValue", 0, False),
    7: ("RunFailed", "BadDeviceFailure", 0, True),
    8: ("Timeout", "BadTimeout", 0, True),
    9: ("OutputRange", "BadOutOfRange", 0, True),
    10: ("Interrupted", "BadInvalidState", 0, True),
}


def bring_about(rig, code):
    """End one run of a rig that holds good outputs in this code."""
    if code == 1:
        rig.model.reset()
    elif code == 2:
        rig.model.set_sample_count(5)
    elif code in (3, 5):
        rig.collect(BAD if code == 3 else UNCERTAIN, A=1)
    elif code == 4:
        rig.model.set_outage("Line1", "Line1 is unreachable")
    elif code == 6:
        rig.advance(11)
    request = rig.run()
    if code in (7, 8):
        rig.model.fail(request, Status(ErrorCode(code), "the back end says so"))
    elif code == 9:
        rig.finish(y=np.float32([math.nan, 2]))
    elif code == 10:
        rig.model.reset()
    elif rig.model.executing:
        rig.finish()


@pytest.mark.parametrize("code", TABLE)
def test_each_cause_gives_its_status_value_quality_and_event(code):
    name, status, level, raises = TABLE[code]
    rig = Rig(manual=True, max_age=10)
    rig.cycle(A=1, B=2)
    rig.finish()

    bring_about(rig, code)

    assert (rig.code, ErrorCode(code).label, ua.StatusCode(rig.x.status_code).name) == (code, name, status)
    assert (rig.tags.quality.value, rig.x.value) == (level, None if status.startswith("Bad") else 1)
    assert [failed for _, failed in rig.failures] == [code] * raises
    assert bool(rig.tags.error.value) == bool(code)
    assert {tag.status_code for tag in (rig.tags.quality, rig.tags.error_code, rig.tags.error)} == {GOOD}


def test_the_named_statuses_are_the_standard_numbers():
    names = [name for name in vars(quality) if name.startswith(("GOOD", "BAD", "UNCERTAIN"))]
    assert len(names) >= 7
    for name in names:
        assert getattr(quality, name) == getattr(ua.StatusCodes, name.title().replace("_", ""))


def test_of_several_causes_the_first_in_order_is_shown():
    statuses = [Status(ErrorCode(code), "") for code in (4, 2, 10, 1, 3, 8, 7, 9, 11, 6, 5, 0)]
    for first, second in itertools.combinations(statuses, 2):
        assert worse(first, second) is worse(second, first) is first


def test_causes_uncover_each_other_as_they_go():
    rig, shown = Rig(block("timeSeries", size=2, range=(0, 10)), max_age=1), []
    rig.collect(A=math.nan, B=99)
    rig.model.set_sample_count(9)
    rig.model.set_outage("Line1", "unreachable")
    for cure in (
        lambda: None,
        lambda: rig.model.set_outage("Line1", ""),
        lambda: rig.model.set_sample_count(0),
        lambda: rig.collect(A=1),
        lambda: (rig.collect(), rig.advance(2)),
        rig.collect,
        lambda: (rig.collect(B=1), rig.collect()),
    ):
        cure()
        rig.run()
        shown.append(rig.code)
    assert shown == [4, 2, 1, 3, 6, 5, 0]


def test_an_output_that_is_not_finite_invalidates_only_itself():
    rig = Rig(manual=True, max_age=1)
    rig.cycle(A=1, B=2)
    rig.finish(y=np.float32([math.inf, 2]))
    assert (rig.x.value, rig.y.value, rig.y.status_code, rig.has_runs) == (None, 2, GOOD, [1])
    assert rig.tags.error.value == "X is infinite"
    rig.advance(2)
    assert (rig.code, rig.x.status_code, rig.y.status_code) == (
        9,
        ErrorCode.OUTPUT_RANGE.status_code,
        ErrorCode.OVERDUE.status_code,
    )


def test_a_refused_plc_write_lowers_quality_and_leaves_the_outputs():
    rig = Rig()
    rig.cycle(A=1, B=2)
    rig.tags.set_write_failure("Line1", "refused")
    rig.run()
    assert (rig.code, rig.tags.quality.value, rig.x.value, rig.x.status_code) == (11, 0, 1, GOOD)
    rig.tags.set_write_failure("Line1", "")
    assert (rig.code, rig.tags.quality.value, rig.failures) == (0, 192, [(1, 11)])


@pytest.mark.parametrize(("status", "value"), [(GOOD, math.nan), (GOOD, -math.inf), (BAD, 1.0), (0xC000_0000, 1.0)])
def test_a_bad_sample_invalidates_the_window_until_it_slides_out(status, value):
    rig = Rig(block("timeSeries", size=3))
    for _ in range(2):
        rig.collect(A=1, B=1)
    rig.cycle(status, B=value)
    assert rig.tags.error.value.startswith("B ")
    for _ in range(3):
        rig.cycle(B=2)
    assert ([code for _, code in rig.answers], len(rig.fed)) == ([3, 3, 3, 0], 1)


def test_an_initial_value_is_uncertain_until_written_and_a_constant_is_good():
    rig = Rig(block(initial=5.0), block(names="K", name="k", initial=2.0, constant=True))
    rig.cycle(A=1)
    assert (rig.y.value, rig.code, rig.tags.error.value) == (5, 5, "B still has its initial value")
    rig.cycle(B=5)
    assert rig.code == 0


def test_a_float_at_the_end_of_its_range_is_inside():
    rig = Rig(block(range=(0, 0.1)))
    rig.cycle(A=float(np.float32(0.1)), B=0)
    rig.cycle(B=-1e-9)
    assert [code for _, code in rig.answers] == [0, 5]


def test_max_age_counts_from_the_collect_and_ignores_the_wall_clock():
    rig = Rig(max_age=10)
    rig.collect(A=1, B=2)
    rig.advance(6)
    rig.run(ack=3)
    rig.time.wall_offset += 10**15
    rig.advance(3)
    assert rig.code == 0
    rig.time.wall_offset -= 2 * 10**15
    rig.advance(2)
    assert (rig.code, rig.x.value, rig.x.source_time) == (6, 1, rig.time.wall())
    assert (rig.tags.run_id.value, rig.handshake.ack.value, len(rig.events)) == (1, 3, 1)


def test_a_result_that_is_overdue_on_arrival_is_never_good():
    rig, statuses = Rig(manual=True, max_age=1), []
    rig.x.watchers[lambda: statuses.append(rig.x.status_code)] = None
    rig.cycle(A=1, B=2)
    rig.advance(2)
    rig.finish()
    assert statuses == [ErrorCode.OVERDUE.status_code]


def test_fresh_scalars_do_not_make_an_old_window_young():
    rig = Rig(block(), block("timeSeries", "A", size=1, name="w"), max_age=1)
    rig.collect(A=1, B=2)
    rig.advance(2)
    rig.model.collect(windows=False)
    rig.run()
    assert rig.code == ErrorCode.OVERDUE


def test_a_datapoint_past_its_max_age_is_a_bad_sample_even_before_the_alarm():
    rig = Rig(block(max_age=2))
    rig.write(A=1, B=2)
    rig.time.seconds += 3
    rig.cycle(A=1)
    assert (rig.code, rig.tags.error.value) == (3, "B has had no write for 2 s")
    rig.cycle(B=2)
    assert rig.code == 0


def test_samples_from_before_an_outage_give_no_result_after_it():
    rig = Rig()
    rig.cycle(A=1, B=2)
    rig.model.set_outage("Line1", "unreachable")
    assert (rig.code, rig.x.value, rig.tags.ready.value) == (4, None, False)
    rig.model.set_outage("Line1", "")
    rig.run()
    rig.cycle()
    assert [code for _, code in rig.answers] == [0, 3, 0]


def write_element(rig, index):
    now = rig.time.wall()
    return rig.points["A"].write_range(index, np.float32([index + 1]), GOOD, now, now, rig.time.seconds)


def test_an_array_written_in_ranges_has_no_value_until_every_element_is_set():
    rig = Rig(block("array", "A", size=2))
    assert write_element(rig, 1)
    assert not write_element(rig, 2)
    assert not rig.collect()
    write_element(rig, 0)
    rig.cycle()
    assert (rig.all.value.tolist(), rig.code) == ([1, 2], 0)


def test_an_element_does_not_stay_young_because_its_neighbour_is_written():
    rig = Rig(block("array", "A", size=2, max_age=2.5))
    rig.write(A=np.float32([1, 2]))
    for index in (0, 0, 0, 0, 1):
        rig.advance(1)
        write_element(rig, index)
        rig.cycle()
    rig.advance(2)
    rig.cycle()
    assert [code for _, code in rig.answers] == [0, 0, 3, 3, 0, 3]


def test_half_an_array_from_long_ago_is_not_completed_by_the_other_half():
    rig = Rig(block("array", "A", size=2, max_age=2))
    write_element(rig, 0)
    rig.advance(3600)
    write_element(rig, 1)
    rig.cycle()
    write_element(rig, 0)
    rig.cycle()
    assert [code for _, code in rig.answers] == [3, 0]
