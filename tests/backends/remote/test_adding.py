"""Remote models that are added to a running server, or get other settings there."""

from opcua_onnx.core.quality import ErrorCode
from tests.engine.test_version_settings import configure
from tests.support.waiting import until


async def test_an_added_model_is_loaded_and_reloaded_by_its_own_settings(stand_in, serve):
    stand_in.start()
    served = await serve({"M": stand_in.model()})
    plant = served.app.plant
    plant.add("Later", plant.runners["M"].settings, None)  # the configuration has no such name
    await served.wait_for("Later.ErrorCode", 1)
    assert (await served.cycle("Later", A=1.0, B=2.0))[0] == "Good"
    served.config_path.write_text(served.config_path.read_text().replace("  M:", "  Later:"))  # Reload reads it
    assert (await served.call("Later.Reload"))[0] == "Good"
    plant.remove("Later")
    assert (await served.cycle("M", A=1.0, B=2.0))[0] == "Good"


async def test_a_reload_takes_new_settings_which_then_outlast_an_outage(stand_in, serve):
    stand_in.start()
    served = await serve({"M": stand_in.model()})
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", A=1.0, B=2.0)
    before, version = await served.values("M.Outputs.X", "M.Info.Version")
    configure(served.config_path, M=stand_in.model() | {"inputs": [{"dataPoints": [{"name": "A", "scale": 5}, "B"]}]})
    assert (await served.call("M.Reload"))[0] == "Good"
    stand_in.stop()
    assert (await served.cycle("M", A=1.0, B=2.0))[0] == "BadNoCommunication"
    await until(lambda: served.app.plant.runners["M"].model.obstacle.code is ErrorCode.NO_CONNECTION)
    stand_in.start()
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", A=1.0, B=2.0)
    assert (await served.value("M.Outputs.X"), await served.value("M.Info.Version") != version) == (5 * before, True)
