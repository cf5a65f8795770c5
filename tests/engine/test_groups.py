"""A model's results do not depend on whether another is due with it."""

import asyncio
import zlib

import pytest

from opcua_onnx.engine.schedule import PHASES
from tests.engine.test_staleness import PERIOD, TIMED, running_sum
from tests.support.plcs import link
from tests.support.rigs import HandClock
from tests.support.waiting import until

BESIDE = next(name for name in "NOPQRSTUV" if zlib.crc32(name.encode()) % PHASES == zlib.crc32(b"M") % PHASES)


@pytest.fixture(autouse=True)
def on_the_loop(monkeypatch):
    monkeypatch.setattr("opcua_onnx.engine.worker.FAST_NS", 10**10)  # so that the machine's load decides nothing


async def test_delayed_runs_that_missed_ticks_release_together_are_all_made(serve, tmp_path):
    time, model = HandClock(), running_sum(tmp_path, memory=4) | TIMED
    model["inputs"][0]["computeDelay"] = 5
    served = await serve({"M": model, BESIDE: model}, clock=time.clock)
    for collects, periods in enumerate([*[1] * 8, 4], await served.value("M.Diagnostics.CollectCount") + 1):
        time.seconds += periods * PERIOD
        await served.wait_for("M.Diagnostics.CollectCount", collects)
    assert await served.values("M.Diagnostics.MissedCollectCount", "M.Diagnostics.SupersededCount") == [3, 0]


async def test_collects_that_wait_for_one_read_each_get_their_run(serve, plc, tmp_path, doubler):
    model = running_sum(tmp_path, memory=3) | {"run": {"everyCollects": 1}}
    model["inputs"][0] = {"name": "x", "dataPoints": ["A", "B"]}
    plcs = {"P": link(plc, ["M.Inputs.A", "M.Inputs.B", "N.Inputs.A", "N.Commands.Request"])}
    served = await serve({"M": model, "N": doubler()}, plcs=plcs)
    await served.wait_for("M.Inputs.B", 4)
    plc.freeze()
    calls = asyncio.gather(*(served.call("M.Collect") for _ in range(4)))
    await until(lambda: served.app.plant.runners["M"].control.unanswered == 4)
    plc.thaw()
    await calls
    assert await served.values("M.Quality", "M.RunCount", "M.Diagnostics.SupersededCount") == [192, 4, 0]
