"""The PLC of a removed model must not keep its Good Quality, whatever becomes of the link."""

from opcua_onnx.loading.models import load_models
from tests.support.plcs import link
from tests.support.waiting import until

TIMED = {"collect": {"every": "10ms"}, "run": {"everyCollects": 1}}


async def test_a_plc_that_was_out_of_reach_at_the_removal_is_told_when_it_is_back(serve, plc, doubler):
    plcs = {"P": link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.X", "M.Quality"])}
    app = (await serve({"M": doubler(**TIMED)}, plcs=plcs)).app
    await until(lambda: plc.tags["Quality"].value == 192)
    await plc.stop()
    await until(lambda: not app.links[0].connected.value)
    app.plant.remove("M")
    assert plc.tags["Quality"].value == 192
    await plc.start()
    await until(lambda: plc.tags["Quality"].value == 0)


async def test_a_plc_is_told_of_a_removal_although_the_link_breaks_at_that_moment(serve, plc, doubler):
    plcs = {"P": link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.X", "M.Quality"])}
    app = (await serve({"M": doubler(**TIMED)}, plcs=plcs)).app
    await until(lambda: plc.tags["Quality"].value == 192)
    plc.hang_up()
    app.plant.remove("M")
    await until(lambda: app.links[0].reconnect_count.value == 1 and plc.tags["Quality"].value == 0)


async def test_a_model_that_goes_and_comes_back_during_an_outage_has_its_tags_to_itself(serve, plc, doubler):
    plcs = {"P": link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.X", "M.Quality"])}
    app = (await serve({"M": doubler(**TIMED)}, plcs=plcs)).app
    await until(lambda: plc.tags["Quality"].value == 192)
    await plc.stop()
    await until(lambda: not app.links[0].connected.value)
    app.plant.remove("M")
    app.plant.add("M", app.config.models["M"], load_models(app.config)["M"])
    plc.set("A", 21.0)
    await plc.start()
    await until(lambda: plc.get("X", "Quality") == [42, 192])
    assert app.links[0].error.value == ""
