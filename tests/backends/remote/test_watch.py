"""What the watch of a remote model subscribes to, and that it leaves nothing behind."""

import asyncio
import gc
import json
import subprocess
import sys
import weakref

from asyncua import ua

from opcua_onnx.config.loader import load_config
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine import remote_watch
from opcua_onnx.engine.plant import SHUTDOWN
from opcua_onnx.engine.runner import Runner
from opcua_onnx.system.timers import SYSTEM_CLOCK
from tests.support import graphs
from tests.support.needs import ROOT
from tests.support.servers import write_config
from tests.support.waiting import until


async def test_a_run_that_finds_the_server_gone_wakes_the_watch(stand_in, serve, monkeypatch):
    monkeypatch.setattr(remote_watch, "LONGEST_PAUSE", 1000)
    stand_in.start()
    served = await serve({"M": stand_in.model()})
    await served.wait_for("M.ErrorCode", 1)
    ones = [ua.Variant(1.0, ua.VariantType.Float)] * 2
    for _ in range(2):  # the second time, with the back end that was loaded after the first
        await until(lambda: stand_in.requests.count("GET /v2/models/m/ready") == 2)  # the load, and the last poll
        stand_in.stop()
        stand_in.requests.clear()
        assert (await served.call("M.Predict", *ones))[0] == "BadNoCommunication"
        await served.wait_for("M.ErrorCode", 4)
        stand_in.start()
        await served.wait_for("M.ErrorCode", 1)


async def test_a_stopped_watch_leaves_no_subscription_task_or_connection(stand_in, tmp_path):
    stand_in.start()
    config, tasks = load_config(write_config(tmp_path, {"M": stand_in.model(timeout="1000s")})[0]), asyncio.all_tasks()
    runner = Runner("M", config.models["M"], config.data_dir, SYSTEM_CLOCK, Tag(0, 0))
    watch, stalled = remote_watch.Watch(runner, config), []
    await until(lambda: runner.loaded)
    stand_in.intercept = lambda handler: stalled.append(handler) or handler.stall()
    await until(lambda: stalled)

    watch.stop()
    watch.stop()

    await until(lambda: asyncio.all_tasks() <= tasks)
    await until(lambda: all(connection.fileno() == -1 for connection in stand_in.connections))
    reference = weakref.ref(watch)
    del watch
    gc.collect()
    assert reference() is None  # the runner and its back end live on
    runner.stop(SHUTDOWN)


def test_a_server_without_the_page_does_not_import_aiohttp(stand_in, tmp_path):
    models = {"M": stand_in.model(), "Local": graphs.pair(graphs.times(tmp_path / "m.onnx"))}
    script = f"""
import asyncio, pathlib, sys
import opcua_onnx.cli
from tests.support.servers import serve_in_process
async def main():
    async with serve_in_process(pathlib.Path(sys.argv[1]), {json.dumps(models)}):
        print("aiohttp" in sys.modules)
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT, text=True).strip() == "False"


async def test_an_outage_does_not_put_a_new_scaler_file_in_front_of_the_old_network(stand_in, serve, tmp_path):
    (fit := tmp_path / "fit.json").write_text('{"std": 2}')
    scaled = [{"dataPoints": ["A", "B"], "scaler": {"mean": 0, "std": "fit.std"}}]
    stand_in.start()
    served = await serve({"M": stand_in.model(files={"fit": "fit.json"}, inputs=scaled)})
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", A=8.0, B=8.0)
    assert await served.value("M.Outputs.X") == 8
    fit.write_text('{"std": 4}')
    stand_in.stop()
    await served.wait_for("M.ErrorCode", 4)
    stand_in.start()
    await served.wait_for("M.Error", "fit.json changed without a Reload: Reload once the server has the model for that")
    assert (await served.cycle("M", A=8.0, B=8.0))[0] == "BadNoCommunication"
    assert (await served.call("M.Reload"))[0] == "Good"
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", A=8.0, B=8.0)
    assert await served.values("M.Outputs.X", "M.Quality") == [4, 192]
