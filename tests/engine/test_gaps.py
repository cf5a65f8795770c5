"""`maxGap` on a clock that is advanced by hand: what an outage, a restart and a kill cost a day's window at 1 Hz."""

import asyncio
import contextlib
import math
import shutil

import pytest

from opcua_onnx.core.quality import GOOD
from opcua_onnx.storage import window_files
from opcua_onnx.system import clock_state
from tests.support import graphs
from tests.support.damages import DAMAGES
from tests.support.plcs import link
from tests.support.rigs import HandClock
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

DAY = 86_400


class Pump:
    """A real server whose model gives back its window of A, which counts the seconds. The test makes the ticks."""

    def __init__(self, folder, stack, monkeypatch):
        self.folder, self.time, self._stack, self._saves = folder, HandClock(), stack, []
        monkeypatch.setattr("opcua_onnx.engine.schedule.Ticker", lambda *_: Stopped())
        monkeypatch.setattr(
            "opcua_onnx.engine.saving.Ticker", lambda _, save, *__: self._saves.append(save) or Stopped()
        )
        self.count = 0

    async def start(self, size=10, tolerated=0.5, point=None, **settings):
        inputs = [{"type": "timeSeries", "size": size, "dataPoints": [{"name": "A", "maxAge": "1h", **(point or {})}]}]
        model = {"file": graphs.identity(self.folder / "m.onnx", "?"), "inputs": inputs, "outputs": ["W"]}
        model |= {"collect": {"every": "1s", "tolerateMissed": tolerated}, "maxGap": "5s"} | settings
        self._server = await self._stack.enter_async_context(contextlib.AsyncExitStack())
        serving = serve_in_process(self.folder, {"M": {k: v for k, v in model.items() if v}}, clock=self.time.clock)
        self.served = await self._server.enter_async_context(serving)
        self.runner = self.served.app.plant.runners["M"]

    def wait(self, seconds):
        self.time.seconds += seconds
        self.count += seconds

    def tick(self, times=1, value=None):
        for _ in range(times):
            self.wait(1)
            now = self.time.wall()
            self.runner.model.inputs.datapoints["A"].write(
                value or float(self.count), GOOD, now, now, self.time.seconds
            )
            self.runner.control.collect_tick(0)

    async def save(self):
        self._saves[-1](0)
        await asyncio.wrap_future(self.served.app.plant._saver._pool.submit(int))
        await asyncio.sleep(0)

    async def stop(self):
        await self._server.aclose()

    async def kill(self):
        """Only what was on the disk before the stop remains."""
        saved = self.folder / "data" / "windows"
        shutil.copytree(saved, self.folder / "at the kill")
        await self.stop()
        shutil.rmtree(saved)
        (self.folder / "at the kill").rename(saved)

    async def run(self, rows=5):
        """The ErrorCode, and the newest rows as their age in seconds."""
        await self.served.call("M.Run")
        code, window = await self.served.values("M.ErrorCode", "M.Outputs.W")
        return code, window and [self.count - row for row in window[-rows:]]


class Stopped:
    def cancel(self):
        pass


@pytest.fixture
async def pump(tmp_path, monkeypatch):
    async with contextlib.AsyncExitStack() as stack:
        yield Pump(tmp_path, stack, monkeypatch)


async def test_a_cut_a_bad_sample_a_restart_and_a_kill_cost_a_days_window_only_their_own_length(pump, monkeypatch):
    settings = {"size": DAY, "tolerated": 0.01, "maxGap": "5m"}
    await pump.start(**settings)
    pump.tick(DAY)
    assert await pump.run() == (0, [4, 3, 2, 1, 0])

    pump.runner.model.set_outage("P", "is cut off")
    pump.tick(2, math.nan)
    assert await pump.run() == (4, None)
    pump.runner.model.set_outage("P", "")
    pump.tick()
    assert await pump.run() == (0, [4, 3, 3, 3, 0])

    pump.tick(1, math.nan)
    assert await pump.served.values("M.ErrorCode", "M.Error") == [3, "A is NaN"]
    pump.tick()
    assert await pump.run(3) == (0, [2, 2, 0])

    await pump.stop()
    pump.wait(3)
    await pump.start(**settings)
    pump.tick()
    assert await pump.run(7) == (0, [6, 6, 4, 4, 4, 4, 0])

    written, write_at = [], window_files._write_at
    monkeypatch.setattr(window_files, "_write_at", lambda *given: written.extend(given[1]) or write_at(*given))
    pump.tick(2)
    await pump.save()
    assert 0 < sum(len(data) for _, data in written) < 500
    pump.tick()
    await pump.kill()
    pump.wait(1)
    await pump.start(**settings)
    pump.tick()
    assert await pump.run() == (0, [4, 3, 3, 3, 0])
    assert (await pump.run(DAY))[1][:2] == [DAY - 1, DAY - 2]


@pytest.mark.parametrize("how", ["bad samples", "pause", "restart"])
@pytest.mark.parametrize(("seconds", "tolerated", "code"), [(5, 0.5, 0), (5, 0.4, 5), (6, 1, 1)])
async def test_filled_rows_count_as_missed_and_a_longer_outage_empties_the_window(pump, how, seconds, tolerated, code):
    await pump.start(tolerated=tolerated)
    pump.tick(10)
    if how == "bad samples":
        pump.tick(seconds, math.nan)
    elif how == "pause":
        pump.wait(seconds)
        pump.runner.control.miss(seconds)
    else:
        await pump.stop()
        pump.wait(seconds)
        await pump.start(tolerated=tolerated)
    pump.tick()
    assert (await pump.run())[0] == code
    pump.tick(9)
    assert await pump.run() == (0, [4, 3, 2, 1, 0])


@pytest.mark.parametrize(("shift", "code"), [(0.4, 1), (-0.4, 0)])
async def test_restarts_within_one_gap_do_not_add_up_their_rounding(pump, shift, code):
    await pump.start(tolerated=1)
    pump.tick(10)
    for _ in range(5):  # a gap of 7 s, or of 3 s
        await pump.stop()
        await pump.start(tolerated=1)
        pump.wait(shift)  # the new timer has another phase
        pump.tick(1, math.nan)
    pump.tick()
    result, ages = await pump.run()
    assert result == code
    assert code or ages == pytest.approx([4, 4, 4, 4, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("scale", 0),
        ("type", 1),
        ("period", 1),
        ("clock back", 1),
        ("Reset", 1),
        ("reboot", 5),
        ("synchronised reboot", 0),
    ],
)
async def test_what_is_restored_after_each_kind_of_change(pump, monkeypatch, change, code):
    monkeypatch.setattr(clock_state, "is_synchronised", lambda: change != "reboot")
    await pump.start()
    pump.tick(10)
    await pump.save()
    if change == "Reset":
        await pump.served.call("M.Reset")
        await asyncio.wrap_future(pump.served.app.plant._saver._pool.submit(int))
    await pump.kill()
    if change == "clock back":
        pump.time.seconds += 60
        pump.time.wall_offset -= 59 * 10**9
    elif "reboot" in change:
        pump.time.seconds, pump.time.wall_offset = 0, pump.time.wall()
    settings = {"scale": {"point": {"scale": 2}}, "type": {"point": {"dataType": "DOUBLE"}}}
    settings["period"] = {"collect": {"every": "2s"}}
    await pump.start(**settings.get(change, {}))
    pump.tick()
    assert (await pump.run())[0] == code
    if change == "scale":
        assert await pump.served.value("M.Outputs.W") == [2 * count for count in range(2, 12)]
    pump.tick(9)
    assert (await pump.run())[0] == 0


@pytest.mark.parametrize("name", ["head", "0.rows"])
@pytest.mark.parametrize("damage", [*DAMAGES.values(), lambda data: data[: len(data) // 2]])
async def test_a_damaged_file_is_kept_and_named_and_gives_no_row(pump, name, damage):
    await pump.start()
    pump.tick(10)
    await pump.stop()
    path = pump.folder / "data" / "windows" / "M" / name
    path.write_bytes(damaged := damage(path.read_bytes()))
    await pump.start()
    pump.tick(9)
    await pump.save()
    assert await pump.run() == (1, None)
    assert str(path) in await pump.served.value("M.Warning")
    assert path.with_name(f"{name}.damaged").read_bytes() == damaged
    path.with_name(f"{name}.damaged").unlink()
    await pump.save()
    await pump.served.wait_for("M.Warning", "")


async def test_a_state_survives_a_restart_with_the_gap_counted(pump):
    text = "g (float[1] x, float[1] h) => (float[1] y, float[1] next) { y = Add(x, h) next = Identity(y) }"
    inputs = [{"name": "x", "dataPoints": ["A"]}, {"name": "h", "type": "state", "from": "next", "memory": 3}]
    model = {"file": graphs.write_graph(pump.folder / "sum.onnx", text), "inputs": inputs, "run": {"everyCollects": 1}}
    seen = []
    for _ in range(2):
        await pump.start(tolerated=0, **model)
        for _ in range(3):
            pump.tick(value=1.0)
            await pump.served.wait_for("M.Busy", False)
            seen.append(await pump.served.values("M.Outputs.W", "M.Quality"))
        await pump.stop()
        pump.wait(2)
    assert seen == [[1, 192], [2, 192], [3, 192], [4, 64], [5, 64], [6, 192]]


async def test_a_clients_pause_longer_than_max_gap_empties_the_window(pump):
    await pump.start(size=2, collect=None)
    for pause, code in ((0, 1), (5, 0), (6, 1), (1, 0)):
        pump.wait(pause)
        await pump.served.cycle("M", A=1.0)
        assert await pump.served.value("M.ErrorCode") == code
    pump.wait(6)
    assert await pump.served.values("M.ErrorCode", "M.Tensors.Input1.Fill") == [1, 0]


async def test_a_real_cut_is_filled_and_raises_one_error_event(serve, plc, doubler):
    window = [{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}]
    timing = {"collect": {"every": "20ms", "tolerateMissed": 1}, "run": {"everyCollects": 1}, "maxGap": "1h"}
    served = await serve({"M": doubler(inputs=window, **timing)}, plcs={"P": link(plc, ["M.Inputs.A"])})
    await served.wait_for("M.Quality", 192)
    errors, publisher = await served.value("M.ErrorCount"), served.app.plant.runners["M"].publisher
    await plc.stop()
    await served.wait_for("M.ErrorCode", 4)
    missed = publisher.missed_count.value
    await until(lambda: publisher.missed_count.value > missed + 3)
    first = []
    publisher.on_publish.subscribe(lambda run: run and run.has_values and first.append(run.values))
    plc.set("A", 5.0)
    await plc.start()
    assert (await until(lambda: first))[0] == (3, 10)
    assert await served.value("M.ErrorCount") - errors in (1, 2)  # two, if the cut met a pending run


async def test_a_tick_just_after_a_quick_restart_adds_no_row(pump):
    await pump.start()
    pump.tick(10)
    await pump.stop()
    await pump.start()
    pump.runner.control.collect_tick(0)
    pump.tick()
    assert await pump.run() == (0, [4, 3, 2, 1, 0])


@pytest.mark.parametrize(("keep", "expected"), [(False, (0, [47, 47, 47])), (True, (1, None))])
async def test_restored_rows_never_get_the_times_of_a_pause_that_was_left_out(pump, keep, expected):
    """The clock starts at 46 min 40 s past an hour."""
    block = {"type": "timeSeries", "size": 3, "dataPoints": ["A"], "features": {"Minute": "minute()"}}
    settings = {"inputs": [block], "timeZone": "UTC", "active": {"when": "A > 0", "keep": keep}}
    await pump.start(**settings)
    pump.tick(30)
    if keep:
        pump.tick(120, -1.0)
    await pump.stop()
    await pump.start(**settings)
    pump.tick()
    await pump.served.call("M.Run")
    assert tuple(await pump.served.values("M.ErrorCode", "M.Outputs.W")) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, {"when": "A > 0", "after": "3s"}),
        ({"when": "A > 0", "keep": True}, {"when": "A > 1", "keep": True}),
    ],
)
async def test_rows_that_another_run_condition_has_let_in_are_not_restored(pump, before, after):
    await pump.start(active=before)
    pump.tick(10)
    await pump.stop()
    await pump.start(active=after)
    pump.tick(5)
    assert await pump.run() == (1, None)


async def test_a_window_outlasts_a_kill_of_the_real_command(serve, tmp_path):
    inputs = [{"type": "timeSeries", "size": DAY, "dataPoints": [{"name": "A", "initial": 1}]}]
    model = {
        "file": graphs.identity(tmp_path / "m.onnx", "?"),
        "inputs": inputs,
        "outputs": [{"name": "X", "index": 0}],
    }
    models = {"M": model | {"collect": {"every": "100ms"}, "maxGap": "5m"}}
    path, _ = write_config(tmp_path, models)
    files = window_files.WindowFiles(tmp_path / "data" / "windows" / "M")

    def saved_rows():
        with contextlib.suppress(window_files.DamagedError):  # it is being written
            return (saved := files.read()) and saved.memory.windows[0].fill

    async with serve_as_command(path):
        await until(lambda: (saved_rows() or 0) > 10)
    rows = saved_rows()
    served = await serve(models)
    window = served.app.plant.runners["M"].model.inputs.windows[0]
    assert window.fill >= rows
    await until(lambda: window.status.code.quality == 64)  # the time without a server counts as missed
    assert await served.value("M.Warning") == ""
