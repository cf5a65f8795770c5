"""Models that are removed, or added again, while something of theirs is under way."""

import asyncio
import json
import threading

from opcua_onnx.engine.swapping import Swapper
from opcua_onnx.loading.models import load_models
from opcua_onnx.storage.log_files import LogWriter
from opcua_onnx.web.activity import RecentActivity
from opcua_onnx.web.report import report
from opcua_onnx.web.views import ServerView
from tests.support.waiting import until

TIMED = {"collect": {"every": "10ms"}, "run": {"everyCollects": 1}}


async def test_a_model_that_is_added_again_leaves_its_last_log_to_the_thread_that_writes_it(
    serve, doubler, monkeypatch, caplog
):
    disk, drain = threading.Event(), LogWriter._drain
    monkeypatch.setattr(LogWriter, "_drain", lambda writer: disk.wait(20) and drain(writer))
    served = await serve({"M": doubler()})
    app, first = served.app, served.app.plant.runners["M"]
    first.set_sample_count(5)
    await served.cycle("M", A=1.0, B=2.0)
    await until(lambda: any(path.stat().st_size for path in first.logs.path.glob("*.part")))
    app.plant.remove("M")
    second = app.plant.add("M", first.settings, load_models(app.config)["M"])
    try:
        assert second.logs.finished() == []  # a file is named .csv only once it is complete
    finally:
        disk.set()
    await until(lambda: not first.logs.writers)
    (name,) = second.logs.finished()
    assert len((second.logs.path / name).read_text().splitlines()) == 2
    assert "LogFailed" not in caplog.text


async def test_a_reload_that_a_removal_ends_says_so(serve, doubler):
    served = await serve({"M": doubler()})
    app, swapper, answers = served.app, Swapper(served.app.config), []
    app.plant.attach(swapper.attach)
    swapper.swap(app.plant.runners["M"], False, answers.append)
    app.plant.remove("M")
    await until(lambda: answers)
    assert answers[0].cause == "the model has been removed"


async def test_the_page_leaves_out_a_model_that_goes_while_its_report_is_made(serve, doubler):
    plant = (await serve({"Stays": doubler(), "Goes": doubler()})).app.plant
    activity = RecentActivity(plant, [])
    asyncio.get_running_loop().call_soon(plant.remove, "Goes")
    page = json.loads(await report(activity, ServerView("", [], list), ["Stays", "Goes"], with_users=False))
    activity.stop()
    assert [[each["name"] for each in page[part]] for part in ("models", "cards")] == [["Stays"], ["Stays"]]


async def test_a_follower_turns_bad_without_its_source_and_good_when_it_is_back(serve, doubler):
    points = [{"name": "A", "source": "Source.Outputs.X"}, {"name": "B", "source": "Source.Outputs.Y"}]
    follows = {"inputs": [{"dataPoints": points}], "run": {"everyCollects": 1}}
    models = {
        "Source": doubler(),
        "After": doubler() | follows | {"collect": {"afterRun": "Source"}},
        "Timed": doubler() | follows | TIMED,
    }
    served = await serve(models)
    app = served.app
    for a in (1.0, 2.0):
        await served.cycle("Source", A=a, B=1.0)
        await served.wait_for("After.Outputs.X", 4 * a)
        await served.wait_for("Timed.Outputs.X", 4 * a)
        app.plant.remove("Source")
        assert await served.value("After.Quality") == 0
        await served.wait_for("Timed.Quality", 0)
        app.plant.add("Source", app.config.models["Source"], load_models(app.config)["Source"])
        assert await served.values("After.Quality", "Timed.Quality") == [0, 0]
