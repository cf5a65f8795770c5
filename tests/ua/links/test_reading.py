from datetime import UTC, datetime

import numpy as np
from asyncua import ua

from tests.support import graphs
from tests.support.plcs import link
from tests.support.waiting import until

INPUTS = ["M.Inputs.A", "M.Inputs.B"]
TIMED = {"collect": {"every": "20ms"}, "run": {"everyCollects": 1}}


async def test_a_linked_input_is_read_only_and_follows_value_status_and_time(serve, plc, doubler):
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": link(plc, INPUTS)})
    await served.wait_for("M.Outputs.Y", 8.0)
    assert await served.write({"M.Inputs.A": 9.0}) == ["BadNotWritable"]

    plc.set("A", 2.5, ua.StatusCodes.UncertainSensorNotAccurate, 1_700_000_000 * 10**9)
    await served.wait_for("M.Quality", 64)
    (a,) = await served.read("M.Inputs.A")
    assert (a.Value.Value, a.StatusCode.name) == (2.5, "UncertainSensorNotAccurate")
    assert a.SourceTimestamp == datetime.fromtimestamp(1_700_000_000, UTC)

    plc.set("A", None, ua.StatusCodes.BadDeviceFailure)
    await served.wait_for("M.ErrorCode", 3)
    assert await served.status("M.Inputs.A") == "BadDeviceFailure"
    assert "BadDeviceFailure" in await served.value("M.Error")


async def test_a_collect_reads_afresh(serve, plc, doubler):
    served = await serve({"M": doubler()}, plcs={"P": link(plc, INPUTS, poll="1h")})
    await served.wait_for("Plcs.P.Connected", True)
    for value in (3.0, 4.0):
        plc.set("A", value)
        assert await served.call("M.Collect") == ("Good", [True])
        await served.call("M.Run")
        assert await served.value("M.Outputs.X") == 2 * value


async def test_a_missing_or_unfit_tag_invalidates_only_its_model_and_recovers(serve, plc, doubler):
    plc.add("Text", "String", "high")
    settings = link(plc, INPUTS)
    settings["read"] |= {"Late.Inputs.A": plc.address("A"), "Late.Inputs.B": plc.address("Late")}
    settings["read"] |= {"Odd.Inputs.A": plc.address("A"), "Odd.Inputs.B": plc.address("Text")}
    served = await serve({name: doubler(**TIMED) for name in ("M", "Late", "Odd")}, plcs={"P": settings})
    await served.wait_for("M.Quality", 192)
    await served.wait_for("Late.ErrorCode", 3)
    assert await served.value("Late.Error") == "B is linked to ns=2;s=DB.Late on P, which does not exist"
    await served.wait_for("Odd.ErrorCode", 3)
    assert "is a String" in await served.value("Odd.Error")
    assert "DB.Late" in await served.value("Plcs.P.Error")

    plc.add("Late", "Double", 7.0)
    await served.wait_for("Late.Outputs.Y", 14.0)
    assert await served.value("Plcs.P.ReconnectCount") == 0


async def test_a_read_that_does_not_fit_is_a_bad_input(serve, plc, doubler):
    model = doubler(**TIMED)
    model["inputs"] = [{"dataPoints": ["A", {"name": "B", "dataType": "UINT8"}]}]
    served = await serve({"M": model}, plcs={"P": link(plc, INPUTS)})
    await served.wait_for("M.Quality", 192)
    plc.set("B", 256)
    await served.wait_for("M.ErrorCode", 3)
    assert "256, which does not fit UINT8" in await served.value("M.Error")


async def test_arrays_convert_both_ways(serve, plc, tmp_path):
    plc.add("Wave", "Int16", np.array([1, 2, 3, 99], np.int16))
    plc.add("Twice", "Int32", np.zeros(3, np.int32))
    inputs = [{"type": "array", "size": 3, "dataPoints": ["Wave"]}]
    model = {"file": graphs.times(tmp_path / "m.onnx", shape="3"), "inputs": inputs, "outputs": ["Twice"], **TIMED}
    await serve({"M": model}, plcs={"P": link(plc, ["M.Inputs.Wave"], ["M.Outputs.Twice", "M.Quality"])})
    await until(lambda: plc.get("Quality") == [192])
    assert plc.get("Twice")[0].tolist() == [2, 4, 6]


async def test_it_starts_with_a_plc_down_and_needs_all_of_its_plcs(serve, plc, other, doubler, caplog):
    other.add("B", "Float", 10.0)
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": link(plc, INPUTS[:1]), "Q": link(other, INPUTS[1:])})
    await served.wait_for("Plcs.P.Connected", True)
    await until(lambda: "refuses the connection" in served.app.links[1].error.value)
    assert await served.values("M.ErrorCode", "Plcs.Q.Connected") == [4, False]
    assert await served.call("M.Run") == ("BadNoCommunication", [])

    await other.start()
    await served.wait_for("M.Outputs.Y", 20.0)
    await other.stop()
    await served.wait_for("M.ErrorCode", 4)
    assert [await served.status(path) for path in INPUTS] == ["Good", "BadNoCommunication"]
    assert sum("refuses the connection" in record.getMessage() for record in caplog.records) <= 2


async def test_an_outage_needs_no_run_to_show_and_invalidates_the_buffers_and_the_state(serve, plc, tmp_path):
    summing = "g (float[1] x, float[1] s) => (float[1] y, float[1] t) { y = Add(x, s) t = Identity(y) }"
    inputs = [{"name": "x", "dataPoints": ["A"]}, {"name": "s", "type": "state", "from": "t"}]
    model = {"file": graphs.write_graph(tmp_path / "m.onnx", summing), "inputs": inputs, "outputs": ["X"]}
    served = await serve({"M": model}, plcs={"P": link(plc, INPUTS[:1])})
    await served.wait_for("Plcs.P.Connected", True)
    for method in ("Collect", "Run", "Run"):
        await served.call(f"M.{method}")
    assert await served.value("M.Outputs.X") == 3.0

    await plc.stop()
    await served.wait_for("M.ErrorCode", 4)
    assert await served.status("M.Outputs.X") == "BadNoCommunication"
    await plc.start()
    await served.wait_for("Plcs.P.ReconnectCount", 1)
    assert await served.call("M.Run") == ("BadSensorFailure", [])
    for method in ("Collect", "Run"):
        await served.call(f"M.{method}")
    assert await served.value("M.Outputs.X") == 1.5


async def test_a_change_on_the_plc_collects(serve, plc, doubler):
    model = doubler(collect={"onChange": "B"}, run={"everyCollects": 1})
    served = await serve({"M": model}, plcs={"P": link(plc, INPUTS)})
    await served.wait_for("M.Outputs.Y", 8.0)
    plc.set("A", 5.0)
    await served.wait_for("M.Inputs.A", 5.0)
    assert await served.values("M.Outputs.X", "M.RunCount") == [3.0, 1]
    plc.set("B", 6)
    await served.wait_for("M.Outputs.X", 10.0)


async def test_a_late_answer_is_a_missed_tick(serve, plc, doubler):
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": link(plc, INPUTS)})
    await served.wait_for("M.Quality", 192)
    publisher = served.app.plant.runners["M"].publisher
    plc.freeze()
    missed, collected = publisher.missed_count.value, publisher.collect_count.value
    await until(lambda: publisher.missed_count.value >= missed + 5)
    assert publisher.collect_count.value <= collected + 1
    plc.thaw()
    await until(lambda: publisher.collect_count.value >= collected + 3)


async def test_a_tag_that_changes_at_every_read_collects_once_a_poll(serve, plc, doubler):
    plc.variable("B").refresh = lambda: plc.set("B", plc.get("B")[0] + 1)
    served = await serve({"M": doubler(collect={"onChange": "B"})}, plcs={"P": link(plc, INPUTS, poll="1h")})
    await served.wait_for("M.Diagnostics.CollectCount", 1)
    for _ in range(20):
        assert await served.value("M.Diagnostics.CollectCount") == 1


async def test_a_value_that_returns_after_an_outage_is_a_change(serve, plc, doubler):
    model = doubler(collect={"onChange": "B"}, run={"everyCollects": 1})
    served = await serve({"M": model}, plcs={"P": link(plc, INPUTS)})
    await served.wait_for("M.RunCount", 1)
    plc.hang_up()
    await served.wait_for("M.RunCount", 2)


async def test_a_plc_that_was_never_reached_has_put_no_rows_into_a_window(serve, plc, doubler):
    await plc.stop()
    model = doubler(inputs=[{"type": "timeSeries", "size": 2, "dataPoints": ["A"]}])
    served = await serve({"M": model}, plcs={"P": link(plc, INPUTS[:1])})
    assert await served.call("M.Collect") == ("BadNoCommunication", [])
    assert await served.values("M.Tensors.Input1.Fill", "M.ErrorCode") == [0, 4]
