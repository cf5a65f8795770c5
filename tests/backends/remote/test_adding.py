"""Remote models that are added to a running server."""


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
