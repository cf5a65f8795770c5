import math

from opcua_onnx.core.quality import UNCERTAIN, ErrorCode
from tests.support.rigs import Rig, block


def test_the_logger_is_off_until_asked():
    rig = Rig()
    rig.cycle(A=1, B=2)
    assert (rig.model.logger.sample_count.value, rig.logs) == (0, [])


def test_each_run_adds_a_stamped_row_and_counts_down_and_collects_add_none():
    rig = Rig(block(), block("timeSeries", "A", size=2, name="w"))
    count = rig.model.logger.sample_count
    rig.model.set_sample_count(2)
    rig.cycle(A=1, B=2)  # refused, so it has no snapshot
    assert count.value == 2
    rig.cycle(A=3)
    (log,) = rig.logs
    ((stamp, quality, (scalars, window)),) = log.rows
    assert (stamp, quality, scalars, window[0].tolist()) == (rig.time.wall(), 192, [[3], [2]], [1, 3])

    rig.run()
    rig.run()
    assert (len(log.rows), log.closed, count.value) == (2, True, 1)
    log.end("")
    assert count.value == 0, "only once the files are complete"


def test_another_number_continues_the_log_and_one_after_zero_opens_another():
    rig = Rig()
    rig.collect(A=1, B=2)
    for count in (1000, 2, 5, 0, 1):
        rig.model.set_sample_count(count)
        rig.run()
    assert [(len(log.rows), log.closed) for log in rig.logs] == [(3, True), (1, True)]


def test_logging_interrupts_runs_and_takes_the_outputs_away_at_once():
    rig = Rig()
    rig.cycle(A=1, B=2)
    rig.model.set_sample_count(1)
    assert (rig.x.value, rig.code) == (None, ErrorCode.LOGGING)
    rig.run()
    rig.run()
    assert ([code for _, code in rig.answers], len(rig.fed), rig.failures) == ([0, 2, 0], 2, [])


def test_runs_that_were_pending_when_logging_began_give_no_values():
    rig = Rig(manual=True)
    rig.cycle(A=1, B=2)
    rig.run()
    rig.model.set_sample_count(1)
    rig.finish()
    assert (rig.answers, len(rig.fed)) == ([(1, ErrorCode.LOGGING), (2, ErrorCode.LOGGING)], 1)


def test_keep_running_logs_and_infers():
    rig = Rig(keep_running=True)
    rig.model.set_sample_count(2)
    rig.cycle(A=1, B=2)
    assert (rig.x.value, rig.code, len(rig.logs[0].rows)) == (1, 0, 1)


def test_a_row_has_the_quality_of_its_samples_and_an_overdue_one_is_not_good():
    rig = Rig(max_age=1)
    rig.model.set_sample_count(9)
    rig.cycle(A=1, B=2)
    rig.advance(2)
    rig.run()
    rig.cycle(UNCERTAIN, A=1)
    rig.cycle(A=math.nan)
    assert [quality for _, quality, _ in rig.logs[0].rows] == [192, 0, 64, 0]
    assert rig.logs[0].rows[-1][2] == [[[None], [2]]]


def test_a_failed_log_raises_an_event_and_lets_runs_resume():
    rig = Rig()
    rig.model.set_sample_count(9)
    rig.logs[0].end("the disk is full")
    rig.cycle(A=1, B=2)
    assert (rig.failures, rig.model.logger.sample_count.value, rig.code) == ([(0, ErrorCode.LOG_FAILED)], 0, 0)
