"""Everything through scalar tags, as a PLC does it."""

import math

import pytest
from asyncua import ua

from tests.support import graphs
from tests.support.waiting import until

REQUEST, ACK, TRIGGER, DONE = (f"M.Commands.{name}" for name in ("Request", "Ack", "Trigger", "Done"))
COLLECT, RESET = "M.Commands.CollectRequest", "M.Commands.ResetRequest"
A, B, X, Y = "M.Inputs.A", "M.Inputs.B", "M.Outputs.X", "M.Outputs.Y"
COLLECTS = "M.Diagnostics.CollectCount"
A_DOUBLE = ua.Variant(9.0, ua.VariantType.Double)


def window(**settings):
    return [{"type": "timeSeries", "size": 2, "dataPoints": ["A"], **settings}]


@pytest.fixture
def start(serve, tmp_path):
    return lambda **settings: serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"), **settings)})


async def ask(served, number, data=None):
    """The command comes first in the request, where it must still act last."""
    statuses = await served.write({REQUEST: number, **(data or {})})
    await served.wait_for(ACK, number)
    return statuses


async def test_request_collects_runs_and_is_acknowledged(start):
    served = await start()
    await ask(served, 1)
    assert await served.values("M.ErrorCode", "M.RunId") == [1, 0], "a refusal is acknowledged too"

    await ask(served, 2, {A: 1.0, B: 2.0})
    assert await served.values(X, Y, "M.Quality") == [2, 4, 192]
    await ask(served, 2, {A: 5.0})
    assert await served.values(X, "M.RunCount") == [2, 1], "the same number is no change"
    await ask(served, 0xFFFF_FFFF, {A: math.nan})
    assert await served.values(X, "M.ErrorCode") == [None, 3]


async def test_a_plc_that_restarts_begins_with_zero_and_may_use_its_number_again(start):
    served = await start()
    await ask(served, 1, {A: 1.0, B: 2.0})
    await served.write({REQUEST: 0})
    assert await served.values(ACK, "M.RunCount", X) == [0, 1, 2]
    await ask(served, 1, {A: 3.0})
    assert await served.value(X) == 6


async def test_a_run_from_elsewhere_takes_ack_and_done_away(start):
    served = await start()
    await ask(served, 1, {A: 1.0, B: 2.0})
    await served.call("M.Run")
    assert await served.value(ACK) == 0
    await served.write({TRIGGER: True})
    await served.wait_for(DONE, True)
    await served.call("M.Run")
    assert await served.value(DONE) is False


async def test_trigger_runs_on_its_rising_edge_and_done_is_cleared_with_it(start):
    served = await start()
    for count, value in enumerate((1.0, 3.0), 1):
        await served.write({TRIGGER: True, A: value, B: 0.0})
        await served.wait_for(DONE, True)
        await served.write({TRIGGER: True, A: 99.0})
        await served.write({TRIGGER: False})
        assert await served.values(DONE, X, "M.RunCount", "M.Busy") == [False, 2 * value, count, False]


async def test_refused_data_makes_the_request_bad_input_for_that_model_alone(serve, tmp_path):
    file = graphs.times(tmp_path / "m.onnx")
    served = await serve({"M": graphs.pair(file), "M2": graphs.pair(file)})
    await ask(served, 1, {A: 1.0, B: 2.0})

    for number, path in ((2, A), (3, "M.Inputs.Misspelt")):
        await ask(served, number, {path: A_DOUBLE, B: 3.0})
        assert await served.values(X, Y, "M.ErrorCode") == [None, None, 3]
        assert path.removeprefix("M.Inputs.") in await served.value("M.Error")
    assert (await served.call("M.Run"))[0] == "BadSensorFailure", "the collect is invalid, not only the run"

    assert await ask(served, 4, {"M2.Inputs.A": A_DOUBLE}) == ["Good", "BadTypeMismatch"]
    assert await served.values(Y, "M.Quality") == [6, 192]


async def test_collect_request_and_reset_request_act_on_a_change_to_non_zero(start):
    served = await start(inputs=window())
    for number, value in ((1, 1.0), (1, 8.0), (0, 9.0), (1, 2.0)):
        await served.write({COLLECT: number, A: value})
    await served.call("M.Run")
    assert await served.values(X, Y, COLLECTS) == [2, 4, 2]

    await served.write({COLLECT: 2, RESET: 1})
    assert await served.values(X, "M.ErrorCode", "M.Tensors.Input1.Fill") == [None, 1, 1], "the reset comes first"
    for number in (1, 0):
        await served.write({RESET: number})
    assert await served.value("M.Tensors.Input1.Fill") == 1


async def test_under_a_compute_delay_ack_waits_for_the_further_collects(start):
    served = await start(inputs=window(computeDelay=2))
    await served.write({COLLECT: 1, A: 1.0})
    await served.write({REQUEST: 7, A: 2.0})
    for number in (3, 4):
        assert await served.values(ACK, "M.Busy") == [0, True]
        await served.write({COLLECT: number, A: float(number)})
    await served.wait_for(ACK, 7)
    assert await served.values(X, Y) == [6, 8]


async def test_a_model_that_runs_itself_has_no_handshake(start):
    served = await start(run={"everyCollects": 1})
    assert await served.write({REQUEST: 1, TRIGGER: True}) == ["BadInvalidState"] * 2
    assert await served.values(REQUEST, TRIGGER) == [0, False]


async def test_a_request_adds_no_row_to_a_window_that_collect_feeds(start):
    served = await start(inputs=window(), collect={"onChange": "A"})
    await served.write({A: 1.0})
    await ask(served, 1, {A: 2.0})
    await ask(served, 2)
    assert await served.values(X, Y, COLLECTS) == [2, 4, 2]


async def test_on_change_collects_once_per_change_and_sees_the_whole_write(start):
    served = await start(collect={"onChange": "A"}, run={"everyCollects": 1})
    await served.write({A: 1.0, B: 2.0})
    await served.wait_for(Y, 4)
    await served.write({A: 1.0, B: 3.0})
    assert await served.values(COLLECTS, Y) == [1, 4]
    await served.write({A: 2.0, B: 4.0})
    await served.wait_for(Y, 8)

    await served.write({A: 3.0, B: A_DOUBLE})
    await served.wait_for("M.ErrorCode", 3)


async def test_the_heartbeat_counts(start):
    served = await start()
    first = await served.value("M.Commands.Heartbeat")

    async def has_counted():
        return await served.value("M.Commands.Heartbeat") > first

    await until(has_counted)
