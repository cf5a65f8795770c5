import pytest

from opcua_onnx.config.loader import load_config
from opcua_onnx.core.run import Request
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.plcs import link
from tests.support.servers import write_config
from tests.support.waiting import until


def following(doubler, upstream, a="X", **point):
    model = doubler(collect={"afterRun": upstream}, run={"everyCollects": 1})
    sources = [
        {"name": "A", "source": f"{upstream}.Outputs.{a}", **point},
        {"name": "B", "source": f"{upstream}.Outputs.Y"},
    ]
    return model | {"inputs": [{"dataPoints": sources}]}


async def test_values_and_quality_pass_along_a_chain(serve, doubler):
    first = doubler(inputs=[{"dataPoints": [{"name": "A", "range": [0, 10]}, "B"]}])
    served = await serve({"Third": following(doubler, "Second"), "Second": following(doubler, "First"), "First": first})
    assert await served.value("Third.ErrorCode") == 1
    assert await served.write({"Second.Inputs.A": 1.0}) == ["BadNotWritable"]

    for count, (a, x, code) in enumerate([(1.0, 8.0, 0), (20.0, 160.0, 5), (float("nan"), None, 3), (2.0, 16.0, 0)], 1):
        await served.cycle("First", A=a, B=1.0)
        await served.wait_for("Third.RunId", count)
        assert await served.values("Third.Outputs.X", "Third.ErrorCode") == [x, code]

    await served.call("First.Reset")
    assert await served.values("Second.Quality", "Third.Quality", "Third.Outputs.X") == [0, 0, None]
    assert await served.call("Third.Run") == ("BadSensorFailure", [])


async def test_an_overdue_result_is_withdrawn_downstream(serve, doubler):
    served = await serve({"First": doubler(maxAge="300ms"), "Second": following(doubler, "First")})

    async def is_passed_on():  # on a loaded machine the result may be overdue from the start
        await served.cycle("First", A=1.0, B=1.0)
        return await served.value("Second.RunCount")

    await until(is_passed_on)
    await served.wait_for("First.ErrorCode", 6)
    await served.wait_for("Second.Quality", 0)
    assert "Overdue" in await served.value("Second.Error")


async def test_a_lost_plc_shows_all_along_the_chain(serve, plc, doubler):
    first = doubler(collect={"every": "20ms"}, run={"everyCollects": 1})
    plcs = {"P": link(plc, ["First.Inputs.A", "First.Inputs.B"])}
    served = await serve({"First": first, "Second": following(doubler, "First")}, plcs=plcs)
    await served.wait_for("Second.Outputs.X", 6.0)
    await plc.stop()
    await served.wait_for("Second.ErrorCode", 4)
    await plc.start()
    await served.wait_for("Second.Quality", 192)


async def test_a_follower_that_is_due_with_its_source_gets_that_runs_result(serve, plc, doubler, monkeypatch):
    monkeypatch.setattr("opcua_onnx.engine.worker.FAST_NS", 10**10)  # so that the machine's load decides nothing
    follower = doubler(inputs=[{"dataPoints": [{"name": "A", "source": "Up.Outputs.X"}, "B"]}])
    read = ["Up.Inputs.A", "Up.Inputs.B", "Up.Commands.Request", "Down.Inputs.B", "Down.Commands.Request"]
    plcs = {"P": link(plc, read, ["Down.Outputs.X", "Down.Quality", "Down.Commands.Ack"])}
    served = await serve({"Up": doubler(), "Down": follower}, plcs=plcs)
    await served.wait_for("Down.Inputs.B", plc.get("B")[0])
    for part in range(1, 4):
        plc.set("A", float(part))
        plc.set("Request", part)
        await until(lambda part=part: plc.get("Ack") == [part])
        assert plc.get("X", "Quality") == [4 * part, 192]


@pytest.mark.parametrize("requested", [["Down"], ["Up"], ["Up", "Down"]])
async def test_check_warns_where_a_plc_can_request_a_follower_with_its_source(plc, doubler, tmp_path, requested):
    models = {"Up": doubler(), "Down": following(doubler, "Up")}
    plcs = {"P": link(plc, [f"{name}.Commands.Request" for name in requested])}
    load_models(config := load_config(write_config(tmp_path, models, plcs=plcs)[0]))
    warnings = config.report.warnings
    assert sum("Down may use the previous result of Up" in each.cause for each in warnings) == len(requested) - 1


def joining(doubler, after, a, b):
    sources = [{"name": "A", "source": a}, {"name": "B", "source": b}]
    return following(doubler, after) | {"inputs": [{"dataPoints": sources}]}


async def test_a_diamond_joins_results_of_the_same_run_in_any_order_of_the_file(serve, doubler):
    models = {
        "Top": doubler(),
        "Left": following(doubler, "Top"),
        "Join": joining(doubler, "Left", "Top.Outputs.X", "Right.Outputs.X"),
        "Right": following(doubler, "Top"),
    }
    served = await serve(models)
    for count in (1, 2, 3):
        await served.cycle("Top", A=float(count), B=0.0)
        await served.wait_for("Join.RunCount", count)
        assert await served.values("Join.Outputs.X", "Join.Outputs.Y", "Join.Quality") == [4 * count, 8 * count, 192]

    await served.call("Right.Reset")
    assert await served.values("Join.Outputs.Y", "Join.Quality") == [None, 0]


async def test_a_diamond_waits_for_its_slower_branch(serve, doubler, tmp_path):
    slow = following(doubler, "Top") | {"file": graphs.slow(tmp_path / "slow.onnx"), "timeout": "1m"}
    join = joining(doubler, "Quick", "Quick.Outputs.X", "Slow.Outputs.X")
    served = await serve({"Top": doubler(), "Quick": following(doubler, "Top"), "Slow": slow, "Join": join})
    for count in (1, 2):
        await served.cycle("Top", A=5000.0 * count, B=0.0)
        await served.wait_for("Join.RunCount", count)
        assert await served.values("Join.Outputs.X", "Join.Outputs.Y") == [40_000 * count, 20_000 * count]

    for _ in range(2):
        await served.cycle("Top", A=1e12, B=0.0)
    await served.wait_for("Join.Diagnostics.MissedCollectCount", 1)
    assert await served.value("Join.RunCount") == 2


async def test_results_of_different_runs_join_as_uncertain(serve, doubler, tmp_path):
    slow = following(doubler, "Top") | {"file": graphs.slow(tmp_path / "slow.onnx"), "timeout": "1m"}
    join = joining(doubler, "Slow", "Top.Outputs.X", "Slow.Outputs.X")
    served = await serve({"Top": doubler(), "Slow": slow, "Join": join})
    runners, seen = served.app.plant.runners, []
    runners["Join"].publisher.on_publish.subscribe(lambda _: seen.append(runners["Join"].publisher.quality.value))
    await served.write({"Top.Inputs.A": 1.0, "Top.Inputs.B": 0.0})
    for _ in range(2):  # in one step, so that the second comes while Slow is at the first
        runners["Top"].inference.workers[0].expect(0)  # on the loop, however loaded the machine is
        runners["Top"].control.collect()
        runners["Top"].model.run(Request())
    await served.wait_for("Join.RunCount", 2)
    assert seen == [64, 192]


async def test_a_model_does_not_end_the_outage_of_a_plc_of_its_name(serve, plc, doubler):
    second = following(doubler, "First")
    second["inputs"][0]["dataPoints"][1] = "B"
    await plc.stop()
    served = await serve({"First": doubler(), "Second": second}, plcs={"First": link(plc, ["Second.Inputs.B"])})
    await served.cycle("First", A=1.0, B=1.0)
    assert await served.value("Second.ErrorCode") == 4


async def test_a_value_that_does_not_fit_downstream_is_a_bad_input(serve, doubler):
    served = await serve({"First": doubler(), "Second": following(doubler, "First", dataType="INT8")})
    await served.cycle("First", A=100.0, B=1.0)
    await served.wait_for("Second.ErrorCode", 3)
    assert "200.0, which does not fit INT8" in await served.value("Second.Error")


@pytest.mark.parametrize(
    ("upstream", "output", "cause"),
    [
        ("M", "X", "cycle: M -> M"),
        ("Back", "X", "cycle"),
        ("First", "Z", "First has no output `Z`"),
        ("First", "All", "is a FLOAT array, which does not convert to a FLOAT"),
        ("Nobody", "X", "there is no model `Nobody`"),
    ],
)
def test_a_wrong_chain_is_a_fault(doubler, tmp_path, upstream, output, cause):
    first = doubler()
    first["outputs"].append("All")
    models = {"First": first, "M": following(doubler, upstream, output), "Back": following(doubler, "M")}
    config = load_config(write_config(tmp_path, models)[0])
    load_models(config)
    assert config.report.faults
    assert all(cause in fault.cause and fault.line for fault in config.report.faults)
