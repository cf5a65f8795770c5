"""The timers read a clock that the tests advance, so a busy machine misses no tick of theirs."""

import asyncio

from opcua_onnx.system.timers import Ticker
from tests.support import graphs
from tests.support.rigs import HandClock
from tests.support.waiting import until

WINDOW = [{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}]
PERIOD = 1 / 64  # exact in floats
EVERY = {"every": f"{PERIOD}s"}


async def test_a_ticker_keeps_to_its_grid_and_counts_what_it_missed():
    time, ticks = HandClock(), asyncio.Queue()
    ticker = Ticker(PERIOD, ticks.put_nowait, time.clock, PERIOD)
    missed = []
    for periods in (1.9, 2, 5.5, 6):
        time.seconds = periods * PERIOD
        missed.append(await ticks.get())
    ticker.cancel()
    assert (missed, ticks.empty()) == ([0, 0, 2, 0], True)


async def test_a_ticker_that_begins_later_ticks_in_one_step_with_those_of_its_phase():
    time, steps, loop = HandClock(), [[]], asyncio.get_running_loop()

    def ticker(name, periods):
        def tick(missed):
            if not steps[-1]:
                loop.call_soon(steps.append, [])
            steps[-1].append((name, missed))

        return Ticker(PERIOD, tick, time.clock, periods * PERIOD)

    tickers = [ticker("old", 1)]
    for periods in (1.5, 2.5, 5.5, 6.5):
        time.seconds, before = periods * PERIOD, len(steps)
        await until(lambda before=before: len(steps) > before)
        tickers += [ticker("new", 4)] if len(tickers) == 1 else []
    for each in tickers:
        each.cancel()
    assert steps == [[("old", 0)], [("old", 0)], [("old", 2), ("new", 1)], [("old", 0), ("new", 0)], []]
    assert tickers[0]._timer is tickers[1]._timer


async def test_a_timer_collects_a_window_and_every_third_collect_runs(serve, tmp_path):
    time = HandClock()
    model = graphs.pair(graphs.identity(tmp_path / "m.onnx"), inputs=WINDOW, collect=EVERY, run={"everyCollects": 3})
    served = await serve({"M": model}, clock=time.clock)

    async def tick(count, periods=1):
        await served.write({"M.Inputs.A": float(count)})
        time.seconds += periods * PERIOD
        await served.wait_for("M.Diagnostics.CollectCount", count)
        await served.wait_for("M.Busy", False)
        return await served.value("M.Outputs.X")

    assert [await tick(count) for count in range(1, 9)] == [None, None, 2, 2, 2, 5, 5, 5]
    assert await tick(9, periods=4) == 8
    assert await served.values("M.Diagnostics.MissedCollectCount", "M.ErrorCode", "M.Quality") == [3, 5, 64]
    assert await served.call("M.Collect") == ("BadInvalidState", [])
    assert await served.write({"M.Commands.CollectRequest": 1}) == ["BadInvalidState"]


async def test_timed_runs_on_a_dead_clients_buffer_are_overdue_after_three_periods(serve, tmp_path):
    time = HandClock()
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"), run=EVERY)}, clock=time.clock)
    await served.write({"M.Inputs.A": 1.0, "M.Inputs.B": 2.0})
    await served.call("M.Collect")
    codes = []
    for count in range(1, 6):
        time.seconds += PERIOD
        await served.wait_for("M.RunCount", count)
        codes.append(await served.value("M.ErrorCode"))
    assert codes == [0, 0, 0, 6, 6]
    assert await served.status("M.Outputs.X") == "UncertainLastUsableValue"


async def test_both_timers_run_on_the_real_clock(serve, tmp_path):
    settings = {"collect": {"every": "10ms"}, "run": {"every": "20ms"}, "maxAge": "1m"}
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"), **settings)})
    for value in (1.0, 2.0):
        await served.write({"M.Inputs.A": value, "M.Inputs.B": 0.0})
        await served.wait_for("M.Outputs.X", 2 * value)
    assert await served.value("M.Quality") == 192
