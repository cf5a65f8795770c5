"""The three input types and the two tasks, as the Xentara ONNX Engine has them, and what this server adds."""

import math

import numpy as np
import pytest

from opcua_onnx.core import model
from opcua_onnx.core.quality import BAD, GOOD, ErrorCode, Status
from tests.support.rigs import Rig, block, state


def floats(*values):
    return np.array(values, np.float32)


def test_scalars_form_a_vector_in_the_configured_order():
    rig = Rig(block(names="CAB"))
    rig.cycle(A=1, B=2, C=3)
    assert rig.fed == [{"x": [3, 1, 2]}]


def test_arrays_form_size_by_datapoints_from_their_first_elements():
    rig = Rig(block("array", "BA", size=3))
    rig.cycle(A=floats(1, 2, 3), B=floats(4, 5, 6, math.nan))
    assert rig.fed == [{"x": [[4, 1], [5, 2], [6, 3]]}]


def test_a_single_array_forms_a_column():
    rig = Rig(block("array", "A", size=2))
    rig.cycle(A=floats(1, 2))
    assert rig.fed == [{"x": [[1], [2]]}]


def test_a_time_series_is_refused_until_full_and_then_slides():
    rig = Rig(block("timeSeries", size=3))
    for step in (1, 2):
        rig.cycle(A=step, B=-step)
        assert (rig.tags.ready.value, rig.model.inputs.fill_tags[0].value) == (False, step)
    assert (rig.answers, rig.fed) == ([(0, ErrorCode.NO_DATA)] * 2, [])
    assert rig.tags.error.value == "the window of x has 2 of 3 rows"

    rig.collect(A=3, B=-3)
    assert rig.tags.ready.value
    assert rig.fed == [], "a refused run is not queued"
    rig.run()
    rig.cycle(A=4, B=-4)
    assert rig.fed == [{"x": [[1, -1], [2, -2], [3, -3]]}, {"x": [[2, -2], [3, -3], [4, -4]]}]


def test_a_single_time_series_forms_a_column():
    rig = Rig(block("timeSeries", "A", size=2))
    rig.collect(A=1)
    rig.cycle(A=2)
    assert rig.fed == [{"x": [[1], [2]]}]


def test_a_run_waits_for_every_buffer_and_a_shared_datapoint_feeds_both():
    rig = Rig(block(), block("timeSeries", "A", size=2, name="w"))
    rig.cycle(A=1, B=2)
    rig.cycle(A=3)
    assert rig.fed == [{"x": [3, 2], "w": [[1], [3]]}]


@pytest.mark.parametrize(("kind", "size", "value"), [("scalar", None, 1), ("array", 1, floats(1))])
def test_one_collect_enables_scalar_and_array_runs(kind, size, value):
    rig = Rig(block(kind, size=size))
    rig.write(A=value, B=value)
    rig.run()
    rig.cycle()
    assert rig.answers == [(0, ErrorCode.NO_DATA), (1, ErrorCode.NONE)]


def test_a_run_neither_collects_nor_consumes():
    rig = Rig()
    rig.cycle(A=1, B=2)
    rig.write(A=9)
    rig.run()
    assert rig.fed == [{"x": [1, 2]}] * 2


def test_a_collect_stores_nothing_while_a_datapoint_has_never_had_a_value():
    rig = Rig(block("timeSeries", size=2))
    assert not rig.collect(A=1)
    assert (rig.tags.collect_count.value, rig.model.inputs.fill_tags[0].value) == (0, 0)
    assert rig.tags.error.value == "B has no value yet"


def test_outputs_change_and_has_run_is_raised_only_when_the_run_completes():
    rig = Rig(manual=True)
    rig.cycle(A=1, B=2)
    assert (rig.x.value, rig.events, rig.answers, rig.tags.busy.value) == (None, [], [], True)
    rig.finish()
    assert (rig.x.value, rig.y.value, rig.has_runs, rig.tags.busy.value) == (1, 2, [1], False)
    assert rig.tags.run_duration.value == 1234


def test_a_failed_run_raises_the_error_event_and_no_has_run():
    rig = Rig(manual=True)
    rig.model.fail(rig.cycle(A=1, B=2), Status(ErrorCode.RUN_FAILED, "it broke"))
    assert (rig.failures, rig.has_runs, rig.tags.error.value) == ([(1, ErrorCode.RUN_FAILED)], [], "it broke")


def test_update_time_follows_every_run_and_change_time_only_changes():
    rig = Rig()
    rig.cycle(A=1, B=2)
    first = rig.time.wall()
    rig.advance(1)
    rig.cycle()
    assert (rig.tags.update_time.value, rig.tags.change_time.value) == (rig.time.wall(), first)
    rig.advance(1)
    rig.cycle(B=3)
    assert (rig.x.change_time.value, rig.y.change_time.value) == (first, rig.time.wall())
    assert rig.tags.change_time.value == rig.time.wall()


def test_the_source_timestamp_is_the_collect_and_the_server_timestamp_the_end_of_the_run():
    rig = Rig()
    rig.collect(A=1, B=2)
    collected = rig.time.wall()
    rig.advance(5)
    rig.run()
    assert (rig.x.source_time, rig.x.server_time) == (collected, collected + 5 * 10**9)


def test_a_run_during_a_run_follows_it_with_its_own_snapshot():
    rig = Rig(manual=True)
    rig.cycle(A=1, B=0)
    rig.cycle(A=2)
    rig.collect(A=3)
    assert len(rig.fed) == 1
    rig.finish()
    assert (rig.x.value, rig.tags.busy.value) == (1, True)
    rig.finish()
    assert (rig.x.value, rig.has_runs) == (2, [1, 2])


def test_of_several_waiting_runs_the_newest_wins():
    rig = Rig(manual=True)
    for value in (1, 2, 3, 4):
        rig.cycle(A=value, B=0)
    rig.finish()
    rig.finish()
    assert [feeds["x"][0] for feeds in rig.fed] == [1, 4]
    assert rig.answers == [(2, None), (3, None), (1, ErrorCode.NONE), (4, ErrorCode.NONE)]
    assert (rig.tags.superseded_count.value, rig.failures) == (2, [])


def test_an_older_result_never_overwrites_a_newer_failure():
    rig = Rig(manual=True)
    rig.cycle(A=1, B=0)
    rig.cycle(A=math.nan)
    rig.finish()
    assert (rig.x.value, rig.code, rig.tags.run_id.value) == (None, ErrorCode.BAD_INPUT, 2)


def test_a_compute_delay_takes_the_snapshot_that_many_collects_later():
    rig = Rig(block("timeSeries", "A", size=2), compute_delay=5)
    rig.collect(A=-1)
    rig.cycle(A=0)
    for value in (1, 2, 3, 4):
        rig.collect(A=value)
    assert (rig.fed, rig.tags.busy.value) == ([], True)
    rig.collect(A=5)
    assert (rig.fed, rig.tags.busy.value) == ([{"x": [[4], [5]]}], False)


def test_each_delayed_request_keeps_its_own_due_collect():
    rig = Rig(compute_delay=2)
    rig.cycle(A=0, B=0)
    rig.cycle(A=1)
    for value in (2, 3, 4):
        rig.collect(A=value)
    assert ([feeds["x"][0] for feeds in rig.fed], rig.has_runs) == ([2, 3], [1, 2])


def test_delayed_requests_are_bounded():
    rig = Rig(compute_delay=1)
    rig.collect(A=0, B=0)
    for _ in range(model.SPARE_DELAYED_RUNS + 11):
        rig.run()
    assert (len(rig.model.pending), rig.tags.superseded_count.value) == (model.SPARE_DELAYED_RUNS + 1, 10)


def test_missed_ticks_are_filled_with_the_last_row_and_uncertain_until_they_slide_out():
    rig = Rig(block("timeSeries", "A", size=4))
    rig.collect(A=1)
    rig.model.miss(2)
    rig.cycle(A=2)
    assert (rig.all.value.tolist(), rig.code, rig.tags.missed_count.value) == ([1, 1, 1, 2], 5, 2)
    for value in (3, 4, 5):
        rig.cycle(A=value)
    assert [code for _, code in rig.answers] == [5, 5, 5, 0]


@pytest.mark.parametrize(("missed", "code"), [(29, ErrorCode.NONE), (30, ErrorCode.UNCERTAIN_INPUT)])
def test_tolerate_missed_is_a_fraction_of_the_window(missed, code):
    rig = Rig(block("timeSeries", "A", size=100), tolerate_missed=0.29)
    for _ in range(100):
        rig.collect(A=1)
    rig.model.miss(missed)
    rig.cycle()
    assert rig.code == code


def test_a_filled_row_is_as_bad_as_the_one_that_it_repeats():
    rig = Rig(block("timeSeries", "A", size=2), tolerate_missed=1)
    rig.collect(BAD, A=None)
    rig.model.miss(10**9)
    rig.cycle(A=1)
    assert (rig.code, rig.fed) == (ErrorCode.BAD_INPUT, [])


def test_missed_ticks_count_towards_a_compute_delay():
    rig = Rig(block("timeSeries", "A", size=2), compute_delay=3)
    rig.collect(A=1)
    rig.cycle(A=2)
    rig.model.miss(3)
    assert rig.answers == [(1, ErrorCode.UNCERTAIN_INPUT)]


def test_reset_empties_the_buffers_and_keeps_the_datapoints():
    rig = Rig()
    rig.cycle(A=1, B=2)
    rig.model.reset()
    assert (rig.x.value, rig.code, rig.tags.ready.value, rig.failures) == (None, ErrorCode.NO_DATA, False, [])
    rig.run()
    rig.cycle()
    assert (rig.answers[1:], rig.x.value) == ([(0, ErrorCode.NO_DATA), (2, ErrorCode.NONE)], 1)


def test_reset_interrupts_pending_runs_and_their_late_results_are_discarded():
    rig = Rig(manual=True)
    first = rig.cycle(A=1, B=2)
    rig.run()
    rig.model.reset()
    rig.cycle(A=3)
    rig.finish(first)
    assert rig.answers == rig.failures == [(1, ErrorCode.INTERRUPTED), (2, ErrorCode.INTERRUPTED)]
    assert rig.x.value is None
    rig.finish()
    assert (rig.x.value, rig.x.status_code) == (3, GOOD)


def test_state_comes_from_the_last_successful_run_and_reset_zeroes_it():
    rig = Rig(block(), state(), manual=True)
    rig.cycle(A=1, B=2)
    rig.run()  # its snapshot is older than the state that it must be fed
    rig.finish(next=floats(7))
    rig.finish(next=floats(math.nan))
    assert (rig.code, rig.x.value) == (ErrorCode.OUTPUT_RANGE, None)
    rig.run()
    rig.model.reset()
    rig.cycle()
    assert [feeds["h"] for feeds in rig.fed] == [[0], [7], [7], [0]]


def test_an_overdue_run_leaves_the_state_as_it_was():
    rig = Rig(block(), state(), manual=True, max_age=1)
    rig.cycle(A=1, B=2)
    rig.finish(next=floats(7))
    rig.advance(2)
    rig.run(timed=True)
    rig.finish(next=floats(8))
    rig.cycle()
    assert [feeds["h"] for feeds in rig.fed] == [[0], [7], [7]]


def test_the_run_id_skips_zero_on_wrap_and_the_counters_do_not():
    rig = Rig()
    rig.model.last_run_id = rig.tags.run_count.value = 0xFFFF_FFFE
    rig.cycle(A=1, B=2)
    rig.run()
    assert (rig.has_runs, rig.tags.run_id.value, rig.tags.run_count.value) == ([0xFFFF_FFFF, 1], 1, 0)


@pytest.mark.parametrize(("value", "counter"), [(1.0, "run_count"), (math.nan, "error_count")])
def test_the_order_is_outputs_status_counters_acknowledgement_event(value, counter):
    rig, order = Rig(), []
    groups = {
        "outputs": rig.tags.outputs,
        "status": [rig.tags.quality, rig.tags.error_code, rig.tags.error, rig.tags.update_time, rig.tags.run_duration],
        "counters": [rig.tags.run_id, getattr(rig.tags, counter)],
        "acknowledgement": [rig.handshake.ack, rig.handshake.done],
    }
    rig.collect(A=value, B=2)
    for name, tags in groups.items():
        for tag in tags:
            tag.watchers[lambda name=name: order.append(name)] = None
    rig.tags.on_event.subscribe(lambda _: order.append("event"))
    rig.run(ack=7, done=True)
    expected = [*groups, "event"]
    assert order == sorted(order, key=expected.index)
    assert set(order) == set(expected)


def test_only_timed_runs_leave_out_repeated_error_events():
    rig = Rig()
    rig.collect(A=math.nan, B=0)
    for timed in (True, True, False, True):
        rig.run(timed=timed)
    rig.collect(A=1)
    rig.run(timed=True)
    rig.collect(A=math.inf)
    rig.run(timed=True)
    assert ([run_id for run_id, _ in rig.failures], rig.tags.error_count.value) == ([1, 3, 6], 3)
