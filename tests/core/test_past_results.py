import bisect
import math
import random

from opcua_onnx.core.trust.past_results import MAX_RESULTS, STEPS, PastResults


def test_a_result_holds_until_the_next_and_old_ones_go():
    past = PastResults(10, 0)
    for time in range(1, 1001):
        past.add(time, math.nan if time == 995 else time * 2)

    assert [past.at(time) for time in (990, 994.9, 995, 995.9, 996, 5000)] == [1980, 1988, None, None, 1992, 2000]
    assert len(past) < 20


def test_a_result_that_still_holds_is_kept_however_old():
    past = PastResults(10, 0)
    past.add(1, 7)
    for time in range(1000, 1009):
        past.add(time, time)

    assert past.at(999) == 7


def test_at_any_rate_it_stays_bounded_near_the_truth_and_keeps_the_bad_times():
    chance, past, times, values = random.Random(1), PastResults(span := 86400, 0), [0.0], [math.nan]
    for _ in range(4 * MAX_RESULTS):
        times.append(times[-1] + (500 if chance.random() < 0.0005 else chance.random()))
        values.append(math.nan if chance.random() < 0.001 else times[-1])
        past.add(times[-1], values[-1])
        assert len(past) < MAX_RESULTS

    known = 0
    for _ in range(5000):
        time = times[-1] - span * chance.random()
        true, found = values[bisect.bisect_right(times, time) - 1], past.at(time)
        assert found is None or 0 <= true - found <= span / STEPS
        known += found is not None
    assert known > 4800
