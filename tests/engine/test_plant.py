"""Models that come and go in a running server."""

import collections
import gc
import logging
import threading
import types
import weakref

from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.plcs import link
from tests.support.waiting import until

TURNS = 1000


def census(app):
    stays = app.plant.runners["Stays"]
    return {
        "nodes": len(app.server.space.nodes),
        "references": sum(len(node.references) for node in app.server.space.nodes.values()),
        "listeners": (len(app.plant.heartbeat.watchers), len(stays.publisher.on_publish), len(stays.on_load)),
        "deadlines": len(app.plant.deadlines),
        "linked tags": len(app.links[0].tags),
        "threads": sum(thread.name != "Stays" for thread in threading.enumerate()),  # under load it gets one too
    }


def live_objects():
    gc.collect()
    return collections.Counter(type(each).__name__ for each in gc.get_objects())


async def test_a_model_that_comes_and_goes_a_thousand_times_leaves_nothing_behind(
    serve, plc, doubler, tmp_path, caplog
):
    caplog.set_level(logging.ERROR, "opcua_onnx")  # pytest keeps each record
    follows = [{"dataPoints": [{"name": "B", "source": "Stays.Outputs.X"}, {"name": "A", "maxAge": "1h"}]}]
    models = {
        "Stays": doubler(collect={"every": "1s"}, run={"everyCollects": 1}),
        "Goes": graphs.pair(graphs.slow(tmp_path / "slow.onnx"), inputs=follows, maxAge="1h")  # it needs a thread
        | {"collect": {"every": "2ms"}, "run": {"everyCollects": 1}},
    }
    reads = ["Stays.Inputs.A", "Stays.Inputs.B", "Goes.Inputs.A"]
    plcs = {"P": link(plc, reads, ["Goes.Outputs.X", "Goes.Quality", "Goes.RunCount"]) | {"poll": "5ms"}}
    served = await serve(models, plcs=plcs)
    app, plant = served.app, served.app.plant
    settings, loaded, stays = app.config.models["Goes"], load_models(app.config)["Goes"], plant.runners["Stays"]
    await served.wait_for("Goes.Quality", 192)
    plant.remove("Goes")
    seen = []
    handler = types.SimpleNamespace(datachange_notification=lambda _, __, data: seen.append(data.monitored_item.Value))
    subscription = await served.client.create_subscription(10, handler)

    async def come_and_go(lingers):
        """Unless it lingers, it goes again while its link is still finding its tags."""
        plant.add("Goes", settings, loaded)
        item = await subscription.subscribe_data_change(served.node("Goes.Outputs.X"))
        await until(lambda: not lingers or plc.tags["Quality"].value == 192, pause=0.001)
        plant.remove("Goes")
        if lingers:
            await until(lambda: plc.tags["Quality"].value == 0, pause=0.001)
            await until(lambda: seen and seen[-1].StatusCode.name == "BadNodeIdUnknown", pause=0.001)
        await subscription.unsubscribe(item)
        seen.clear()
        plc.writes.clear()

    await until(lambda: plc.tags["Quality"].value == 0)
    for _ in range(5):
        await come_and_go(lingers=True)
    await until(lambda: all(thread.name != "Goes" for thread in threading.enumerate()))
    before, objects = census(app), live_objects()
    collects = stays.publisher.collect_count.value
    await until(lambda: stays.publisher.collect_count.value > collects)  # the count above has held up the loop
    missed, collects = stays.publisher.missed_count.value, collects + 1

    for turn in range(1, TURNS + 1):
        await come_and_go(lingers=turn % 20 == 0)

    assert (stays.publisher.missed_count.value, stays.publisher.quality.value) == (missed, 192)
    assert stays.publisher.collect_count.value > collects
    await until(lambda: census(app) == before)
    grown = live_objects() - objects
    assert grown.total() < TURNS / 4, grown.most_common(5)


async def test_a_removed_model_is_freed_although_the_start_has_frozen_it(serve, plc, doubler):
    models = {"M": doubler(collect={"every": "20ms"}, run={"everyCollects": 1}, maxAge="1h"), "Other": doubler()}
    served = await serve(models, plcs={"P": link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.X", "M.Quality"])})
    await until(lambda: plc.tags["Quality"].value == 192)
    runner = served.app.plant.runners["M"]
    parts = [weakref.ref(part) for part in (runner, runner.loaded.backend, runner.model.inputs)]
    del runner
    gc.freeze()
    try:
        served.app.plant.remove("M")
        await until(lambda: plc.tags["Quality"].value == 0 and not any(part() for part in parts))
    finally:
        gc.unfreeze()
    assert await served.status("M.Quality") == "BadNodeIdUnknown"
