"""The times of a window's rows, where the server has not seen each of them collected."""

from datetime import UTC

import numpy as np
import pytest

from opcua_onnx.core.collect.times import CollectTimes


@pytest.mark.parametrize(("period", "expected"), [(60, [880, 940, 1000]), (0, [np.nan, np.nan, 1000])])
def test_restored_rows_have_a_time_only_under_a_collect_timer(period, expected):
    times = CollectTimes(UTC, 3, period)
    times.repeat()
    times.collect(1000 * 10**9, windows=True)
    np.testing.assert_array_equal(times.values().rows, expected)


def test_a_handshakes_collect_leaves_the_rows_alone():
    times = CollectTimes(UTC, 1, 60)
    times.collect(1000 * 10**9, windows=True)
    times.collect(1030 * 10**9, windows=False)
    assert (times.values().newest, times.values().rows.tolist()) == (1030, [1000])
