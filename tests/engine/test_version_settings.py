"""A version's settings come and go with its file, through the real server."""

import asyncio
import json
import sys

import numpy as np
import onnx
import pytest
import yaml
from asyncua import ua

from opcua_onnx.config.faults import FaultError
from tests.compatibility.sites import RELEASES, serving_copy
from tests.compatibility.surface import command
from tests.engine.test_swapping import GOOD, factor, refusal
from tests.support import graphs
from tests.support.clients import visit
from tests.support.secured import login
from tests.support.servers import serve_as_command, serve_in_process, write_config
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_probe")


def scaled(file, scale, **keys):
    return graphs.pair(str(file), inputs=[{"dataPoints": [{"name": "A", "scale": scale, **keys}, "B"]}])


def configure(path, **models):
    """Edit the file of a running server."""
    document = yaml.safe_load(path.read_bytes())
    document["models"] |= models
    path.write_text(yaml.safe_dump(document))


async def result(served, name="M"):
    await served.cycle(name, A=37.0, B=0.0)
    return await served.value(f"{name}.Outputs.X")


def classifier(file, **probabilities):
    text = """g (float[1, 2] x) => (seq(map(string, float)) p) <float[1, %d] k = {%s}> {
        p = ai.onnx.ml.ZipMap <classlabels_strings = %s> (k) }"""
    numbers = ", ".join(map(str, probabilities.values()))
    return graphs.write_graph(file, text % (len(probabilities), numbers, json.dumps(list(probabilities))))


async def test_reload_and_rollback_take_the_file_and_its_scale_together_also_across_restarts(file, tmp_path):
    async with serve_in_process(tmp_path, {"M": scaled(file, 0.5)}) as served:
        assert await result(served) == 37
        graphs.times(file, 1)
        configure(served.config_path, M=scaled(file, 1, unit="bar"), Other={"inputs": "broken"})
        assert await served.call("M.Reload") == GOOD
        await served.call("M.Collect")  # of the value that was written under the old scale
        await served.call("M.Run")
        assert await served.value("M.Outputs.X") == 37
        assert await served.call("M.Predict", *[ua.Variant(37, ua.VariantType.Float)] * 2) == ("Good", [37, 37, 192])
        point = served.app.plant.runners["M"].settings.inputs[0].data_points[0]
        assert (point.scale, point.unit) == (1, None)
        new = await served.value("M.Info.Version")
    async with serve_in_process(tmp_path, {"M": scaled(file, 1)}) as served:
        events = await served.events("M")
        assert (await served.value("M.Info.Version"), await served.call("M.Rollback")) == (new, GOOD)
        assert await result(served) == 37
        await until(lambda: events)
        assert (events[0].OldVersion, events[0].NewVersion) == (new, old := await served.value("M.Info.Version"))
    async with serve_in_process(tmp_path, {"M": scaled(file, 1, unit="bar")}) as served:
        assert (await result(served), await served.value("M.Info.Version")) == (37, old)
        point = served.app.plant.runners["M"].settings.inputs[0].data_points[0]
        assert (point.scale, point.unit) == (0.5, "bar")
    async with serve_in_process(tmp_path, {"M": scaled(file, 3)}) as served:
        assert await result(served) == 111


async def test_the_restart_alone_does_not_give_an_old_file_the_new_scale(file, tmp_path):
    async with serve_in_process(tmp_path, {"M": scaled(file, 0.5)}):
        graphs.times(file, 1)
    async with serve_in_process(tmp_path, {"M": scaled(file, 1)}) as served:
        assert (await served.call("M.Rollback"), await result(served)) == (GOOD, 37)


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process")
async def test_a_rollback_and_a_lock_after_a_kill(file, tmp_path):
    async with serve_in_process(tmp_path, {"M": scaled(file, 0.5)}):
        graphs.times(file, 1)
    path, url = write_config(tmp_path, {"M": scaled(file, 1)})
    async with serve_as_command(path), visit(url) as visitor:
        assert await visitor.call("M.Rollback") == GOOD
        with pytest.raises(FaultError, match="another server is serving a model named M"):
            async with serve_in_process(tmp_path, {"M": scaled(file, 1)}):
                pass
    async with serve_in_process(tmp_path, {"M": scaled(file, 1)}) as served:
        assert (await result(served), served.app.plant.runners["M"].settings.inputs[0].data_points[0].scale) == (
            37,
            0.5,
        )


async def test_a_window_is_emptied_only_when_its_scaling_changes(serve, file):
    def model(scale, output_scale):
        block = {"type": "timeSeries", "size": 2, "dataPoints": [{"name": "A", "scale": scale}]}
        return {"file": str(file), "inputs": [block], "outputs": [{"name": "X", "scale": output_scale}]}

    served = await serve({"M": model(1, 1)})
    await served.cycle("M", A=1.0)
    configure(served.config_path, M=model(1, 10))
    assert await served.call("M.Reload") == GOOD
    await served.cycle("M", A=2.0)
    assert await served.value("M.Outputs.X") == [20, 40]
    configure(served.config_path, M=model(3, 10))
    assert await served.call("M.Reload") == GOOD
    assert await served.values("M.Quality", "M.Ready", "M.Tensors.Input1.Fill") == [0, False, 0]
    assert (await served.cycle("M", A=3.0))[0] != "Good"
    await served.cycle("M", A=4.0)
    assert await served.value("M.Outputs.X") == [180, 240]


async def test_a_request_that_waits_with_the_old_scaling_is_not_run(serve, file):
    served = await serve({"M": scaled(graphs.slow(file), 1) | {"timeout": "1h"}})
    model = served.app.plant.runners["M"].model
    first = asyncio.create_task(served.cycle("M", A=1e15, B=0.0))
    await served.wait_for("M.Busy", True)
    second = asyncio.create_task(served.cycle("M", A=5.0, B=0.0))
    graphs.times(file, 1)
    configure(served.config_path, M=scaled(file, 2))
    reload = asyncio.create_task(served.call("M.Reload"))
    await until(lambda: model._between_runs and len(model.pending) == 2)
    served.app.plant.runners["M"].inference.abandon()
    assert (await reload, (await first)[0], (await second)[0]) == (GOOD, "BadInvalidState", "BadInvalidState")
    assert await result(served) == 74


async def test_a_new_constant_is_shown_and_fed(serve, file):
    served = await serve({"M": scaled(file, 1, constant=3)})
    configure(served.config_path, M=scaled(file, 1, constant=4))
    for method, constant in (("Reload", 4), ("Rollback", 3)):
        assert await served.call(f"M.{method}") == GOOD
        await served.cycle("M", B=0.0)
        assert await served.values("M.Inputs.A", "M.Outputs.X") == [constant, 2 * constant]


async def test_settings_that_would_change_nodes_or_are_broken_are_refused(serve, file):
    served = await serve({"M": graphs.pair(str(file))})
    for change, cause in (
        ({"inputs": [{"dataPoints": ["A", "C"]}]}, "the datapoints would change from A, B to A, C"),
        ({"inputs": [{"dataPoints": ["B", "A"]}]}, "the arguments of Predict would change from A, B to B, A"),
        ({"outputs": ["X"]}, "the outputs would change from X, Y to X"),
        (scaled(file, 1, dataType="INT16"), "the datapoint A would change from FLOAT to INT16"),
        (scaled(file, 1, constant=1), "to a constant FLOAT"),
        (scaled(file, "half"), "`scale` cannot be `half`"),
        (scaled(file, 1, scael=2), "unknown key `scael`"),
    ):
        configure(served.config_path, M=graphs.pair(str(file)) | change)
        status, reason = await refusal(served, "Reload")
        assert (status, cause in reason, await factor(served)) == ("BadConfigurationError", True, 2), reason


async def test_a_broken_configuration_stops_a_reload_and_no_rollback(file, tmp_path):
    async with serve_in_process(tmp_path, {"M": scaled(file, 1)}) as served:
        configure(served.config_path, M=scaled(file, 2))
        assert await served.call("M.Reload") == GOOD
        served.config_path.write_text("models: [")
        assert "not valid YAML" in (await refusal(served, "Reload"))[1]
        assert await served.call("M.Rollback") == GOOD
    async with serve_in_process(tmp_path, {"M": scaled(file, 2)}) as served:
        assert await factor(served) == 2


async def test_changed_classes_are_refused_under_index_and_followed_under_class(file, tmp_path):
    def model(**keys):
        return {"M": graphs.pair(str(file), outputs=[{"name": "X", **keys}])}

    classifier(file, bearing=0.25, ok=0.75)
    async with serve_in_process(tmp_path, model(index=1)) as served:
        classifier(file, alignment=0.125, bearing=0.375, ok=0.5)
        assert await served.call("M.Reload") != GOOD
        assert "Write `class: ok` in place of `index: 1`" in (await refusal(served, "Reload"))[1]
        assert await result(served) == 0.75
    async with serve_in_process(tmp_path, model(index=1)) as served:
        assert "from [bearing, ok] to [alignment, bearing, ok]" in await served.value("M.Warning")
        assert await result(served) == 0.75
    async with serve_in_process(tmp_path, model(**{"class": "ok"})) as served:
        assert await result(served) == 0.5
        classifier(file, ok=0.875, worn=0.125)
        assert (await served.call("M.Reload"), await result(served)) == (GOOD, 0.875)
        classifier(file, good=0.5, worn=0.5)
        assert "has no class `ok`" in (await refusal(served, "Reload"))[1]
        for expected in (0.5, 0.75):
            assert (await served.call("M.Rollback"), await result(served)) == (GOOD, expected)


async def test_new_external_weights_are_a_new_version(serve, file, caplog):
    def write(k):
        model = onnx.load(graphs.write_graph(file, "g (float[2] x) => (float[4096] y) { y = MatMul(x, w) }"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((2, 4096), k, np.float32), "w"))
        file.with_name("weights.bin").write_bytes(b"")
        onnx.save(model, file, save_as_external_data=True, location="weights.bin")

    caplog.set_level("INFO", "opcua_onnx")
    write(1)
    served, runs = await serve({"M": graphs.pair(str(file))}), []
    served.app.plant.runners["M"].publisher.on_publish.subscribe(runs.append)
    digest, old = await served.values("M.Info.Digest", "M.Info.Version")
    write(2)
    assert (await served.call("M.Reload"), await factor(served)) == (GOOD, 4)
    same, new = await served.values("M.Info.Digest", "M.Info.Version")
    assert (same, runs[-1].version) == (digest, new) and new != old
    assert f"version {old[:12]}" in caplog.text and f"version {new[:12]}" in caplog.text


async def test_two_servers_share_a_folder_but_no_model(file, tmp_path):
    async with serve_in_process(tmp_path, {"Pump": graphs.pair(str(file))}) as first:
        text = first.config_path.read_text()
        await first.write({"Pump.SampleCount": 5})
        await first.cycle("Pump", A=1.0, B=1.0)
        await until(lambda: list(tmp_path.glob("data/logs/Pump/*.part")))
        with pytest.raises(FaultError, match="another server is serving a model named Pump"):
            async with serve_in_process(tmp_path, {"Pump": graphs.pair(str(file))}):
                pass
        assert list(tmp_path.glob("data/logs/Pump/*.part"))
        await first.write({"Pump.SampleCount": 0})
        async with serve_in_process(tmp_path, {"Fan": graphs.pair(str(file))}) as second:
            assert len(list(tmp_path.glob("data/versions/**/*.onnx"))) == 1
            for number in range(3, 9):  # until Fan has no more use for the file that they shared
                graphs.times(file, number)
                assert await second.call("Fan.Reload") == GOOD
        first.config_path.write_text(text)
        assert [await first.call(f"Pump.{method}") for method in ("Reload", "Rollback")] == [GOOD, GOOD]
        assert await result(first, "Pump") == 74
        first.app.plant.remove("Pump")
        async with serve_in_process(tmp_path, {"Pump": graphs.pair(str(file))}) as second:
            assert await result(second, "Pump") == 74


async def test_versions_of_format_1_keep_the_settings_of_the_upgrade(tmp_path, caplog):
    async with serving_copy(RELEASES / "9f4a316", tmp_path / "site") as site, login(site.url) as engineer:
        configure(site.config, Pump=scaled("pump.onnx", 10))
        for method, times in (("Reload", 40), ("Rollback", 3), ("Rollback", 2)):
            assert (await engineer.call(f"Pump.{method}"), await result(engineer, "Pump")) == (GOOD, 37 * times)
    assert "stored without settings" in caplog.text


async def test_check_and_replay_warn_when_another_version_is_served(file, tmp_path, monkeypatch):
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    (data := tmp_path / "data.csv").write_text("A,B\n1,2\n")
    async with serve_in_process(tmp_path, {"M": scaled(file, 1)}) as served:
        configure(served.config_path, M=scaled(file, 2))
        for method, warns in (("Reload", False), ("Rollback", True)):
            assert await served.call(f"M.{method}") == GOOD
            warning = f"last served as version {(await served.value('M.Info.Version'))[:12]}"
            for arguments in (["check"], ["replay", data, "--out", tmp_path / f"{method}.csv"]):
                ended = await command(*arguments, "-c", served.config_path)
                assert (ended.exit_code, warning in ended.output) == (0, warns), ended.output
