"""HistoryRead by Part 11, on a store with values at minutes 0, 2, 3, 5 and 6, as in the examples of its 4.4."""

import asyncio
import json
import time

import pytest
from asyncua import ua

from opcua_onnx.storage.history.database import history_file
from opcua_onnx.ua.stack.limits import Limits
from tests.support.history import SECOND, Tape, history_read, moment
from tests.support.needs import node_script

ZERO = (time.time_ns() // SECOND - 3600) * SECOND
X, NO_BOUND = "M.Outputs.X", "BadBoundNotFound"
LATER = ["BadDataLost", "BadWaitingForInitialData"]  # at minute 10, and at this server's start

# Start, end, count and bounds; then the values, each of which is its minute.
CASES = [
    (0, 5, 0, True, [0, 2, 3, 5]),
    (0, 5, 0, False, [0, 2, 3]),
    (1, 4, 0, True, [0, 2, 3, 5]),
    (1, 4, 0, False, [2, 3]),
    (5, 0, 0, True, [5, 3, 2, 0]),
    (5, 0, 0, False, [5, 3, 2]),
    (4, 1, 0, True, [5, 3, 2, 0]),
    (4, 1, 0, False, [3, 2]),
    (-1, 5, 0, True, [NO_BOUND, 0, 2, 3, 5]),
    (5, 999, 0, True, [5, 6, *LATER, NO_BOUND]),
    (3, -1, 0, True, [3, 2, 0, NO_BOUND]),
    (-1, 7, 2, False, [0, 2, 3, 5, 6]),
    (0, None, 3, True, [0, 2, 3]),
    (1, None, 3, False, [2, 3, 5]),
    (6, None, 9, True, [6, *LATER, NO_BOUND]),
    (None, 6, 3, False, [6, 5, 3]),
    (None, 6, 9, True, [6, 5, 3, 2, 0, NO_BOUND]),
    (None, 4, 2, True, [5, 3]),
    (-2, -2, 0, True, [NO_BOUND, 0]),
    (-2, -2, 0, False, []),
    (0, 0, 0, True, [0, 2]),
    (0, 0, 0, False, [0]),
    (1, 1, 0, True, [0, 2]),
    (1, 1, 0, False, []),
    (998, 999, 0, True, [LATER[1], NO_BOUND]),
]


def at(minute):
    return None if minute is None else moment(ZERO + minute * 60 * SECOND)


@pytest.fixture
def start(serve, doubler, tmp_path):
    tape = Tape(history_file(tmp_path / "data"), zero=ZERO)
    tape.write(600, *((60 * minute, float(minute)) for minute in (0, 2, 3, 5, 6)))
    tape.store.finish()
    return lambda **limits: serve({"M": doubler()}, server={"history": {}}, limits=Limits(**limits))


@pytest.mark.parametrize("limits", [{}, {"history_values_per_node": 1}, {"history_bytes": 100}])
async def test_every_range_gives_the_same_values_however_it_is_paged(start, limits):
    served = await start(**limits)
    for first, last, count, bounds, expected in CASES:
        found, point = [], None
        while point or not found:
            result = await history_read(served, X, at(first), at(last), count, bounds, point)
            page, point = result.HistoryData.DataValues, result.ContinuationPoint
            assert result.StatusCode.name == ("Good" if expected else "GoodNoData") and len(page) <= (count or 9)
            found += page
            if not expected:
                break
        values = [each.Value.Value if each.StatusCode.is_good() else each.StatusCode.name for each in found]
        assert values == expected, (first, last, count, bounds)
        assert all(each.SourceTimestamp == at(int(each.Value.Value)) for each in found if each.StatusCode.is_good())
        if expected[-1:] == [NO_BOUND] and None not in (first, last):
            assert found[-1].SourceTimestamp == at(last)


async def test_what_is_not_a_raw_read_of_a_recorded_node_is_refused(start):
    served = await start(continuation_points=2)

    async def status(path=X, first=0, last=9, count=1, **options):
        return (await history_read(served, path, at(first), at(last), count, **options)).StatusCode.name

    for details in (
        ua.ReadEventDetails(),
        ua.ReadProcessedDetails(),
        ua.ReadAtTimeDetails(),
        ua.ReadRawModifiedDetails(True),
    ):
        assert await status(HistoryReadDetails=details) == "BadHistoryOperationUnsupported"
    assert [await status(path) for path in ("M.RunId", "M")] == ["BadHistoryOperationUnsupported"] * 2
    assert await status("M.Nothing") == "BadNodeIdUnknown"
    assert await status(last=None, count=0) == await status(first=None, last=None) == "BadHistoryOperationInvalid"
    with pytest.raises(ua.uaerrors.BadTimestampsToReturnInvalid):
        await status(TimestampsToReturn=ua.TimestampsToReturn.Neither)
    oldest, released, foreign = [(await history_read(served, X, at(0), at(9), 1)).ContinuationPoint for _ in range(3)]
    assert await status(point=released, ReleaseContinuationPoints=True) == "Good"
    for path, point in ((X, oldest), (X, released), ("M.Outputs.Y", foreign), (X, b"made up")):
        assert await status(path, point=point) == "BadContinuationPointInvalid"
    said = [served.client.get_node(number).read_value() for number in (11193, 11196, 11273, 2737)]
    assert await asyncio.gather(*said) == [True, False, 10_000, 2]  # access, insertion, values, continuation points


async def test_node_opcua_reads_with_continuation_points_bounds_and_in_reverse(start, tmp_path):
    command, served = node_script("history.js"), await start()
    reads = [
        (at(a).isoformat(), at(b).isoformat(), *rest)
        for a, b, *rest in ((1, 7, 2, True), (4, -1, 3, True), (6, 2, 0, False))
    ]
    arguments = served.url, f"ns=3;s={X}", tmp_path / "pki", json.dumps(reads)
    process = await asyncio.create_subprocess_exec(*command, *arguments, stdout=asyncio.subprocess.PIPE)
    output = (await process.communicate())[0].decode()
    forward, backward, plain = json.loads(output.splitlines()[-1])
    assert forward == [[0, 2], [3, 5], [6, "BadDataLost"]]
    assert (backward, plain) == ([[5, 3, 2], [0, NO_BOUND]], [[6, 5, 3]])
