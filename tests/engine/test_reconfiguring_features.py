"""ReloadConfiguration of models that use the other features."""

import itertools
from datetime import UTC, datetime
from pathlib import Path

import pytest
from onnx import TensorProto, helper

from opcua_onnx.core.quality import ErrorCode
from tests.backends.remote.conftest import stand_in  # noqa: F401
from tests.engine.test_output_formulas import save
from tests.engine.test_reconfiguring import _read_here, edit, reload, windowed  # noqa: F401
from tests.support import graphs
from tests.support.alarms import WORN, worn
from tests.support.deploying import stage, until_clean
from tests.support.plcs import link
from tests.support.servers import serve_in_process
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("quick_probe")


async def refused(served, caplog, **models):
    """What the log says."""
    edit(served.config_path, lambda document: document["models"].update(models))
    caplog.clear()
    assert await served.call("Models.ReloadConfiguration") == ("BadConfigurationError", [])
    return caplog.text


def follower(tmp_path):
    model = windowed(tmp_path, collect={"afterRun": "M"}, run={"everyCollects": 1})
    model["inputs"][0]["dataPoints"] = [{"name": "A", "source": "M.Outputs.Y"}]
    return model


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"timeout": "5s"}, [3, 4, 192]), ({"collect": {"onChange": "A"}}, [None, None, 0])],
)
async def test_a_follower_keeps_its_window_if_its_source_does(serve, tmp_path, change, expected):
    served = await serve({"M": windowed(tmp_path), "F": follower(tmp_path)})
    for a in (1.0, 2.0, 3.0):
        await served.cycle("M", A=a)
    await served.wait_for("F.Quality", 192)
    await reload(served, models={"M": change})
    assert await served.value("F.Quality") == 0
    await served.cycle("M", A=4.0)
    await served.wait_for("F.Busy", False)
    assert await served.values("F.Outputs.X", "F.Outputs.Y", "F.Quality") == expected


@pytest.mark.parametrize(("has_window", "quality"), [(True, 192), (False, 64)])
async def test_a_follower_of_a_linked_source_counts_what_the_change_may_have_cost(
    serve, plc, doubler, tmp_path, has_window, quality
):
    timed = {"collect": {"every": "500ms", "tolerateMissed": 1}, "run": {"everyCollects": 1}}
    source = windowed(tmp_path, **timed) if has_window else doubler(**timed)
    read = ["M.Inputs.A"] + ["M.Inputs.B"] * (not has_window)
    served = await serve({"M": source, "F": follower(tmp_path)}, plcs={"P": link(plc, read)})
    await served.wait_for("F.Quality", 192)
    runs = []
    await reload(served, models={"M": {"timeout": "5s"}})
    served.app.plant.runners["F"].publisher.on_publish.subscribe(lambda run: run and runs.append(run))
    assert (await until(lambda: runs))[0].status.code.quality == quality


async def test_a_row_that_is_still_being_read_leaves_no_hidden_gap(serve, plc, doubler, tmp_path, monkeypatch):
    linked = windowed(tmp_path, collect={"afterRun": "M"}, run={"everyCollects": 1})
    served = await serve({"M": doubler(), "F": linked}, plcs={"P": link(plc, ["F.Inputs.A"])})
    await served.wait_for("F.Inputs.A", 1.5)
    await served.wait_for("F.ErrorCode", ErrorCode.NO_DATA)
    await served.cycle("M", A=1.0, B=1.0)
    await served.wait_for("F.Tensors.Input1.Fill", 1)
    monkeypatch.setattr(type(served.app.plant.runners["F"].control.sources), "fetch", lambda *_: None)
    await served.cycle("M", A=2.0)
    await reload(served, models={"F": {"timeout": "5s"}})
    model = served.app.plant.runners["F"].model
    assert (model.inputs.windows[0].fill, model.publisher.missed_count.value) == (2, 1)


async def test_alarms_parameters_and_history_go_on(serve, tmp_path):
    model = worn(tmp_path) | {"parameters": {"Gain": 1}}
    model["outputs"] = [*model["outputs"], {"name": "Gained", "index": 0, "formula": "value * Gain"}]
    served = await serve({"M": model}, server={"history": {"every": "10ms"}})
    await served.write({"M.Parameters.Gain": 3.0})
    await served.cycle("M", A=11.0)
    gained = await served.value("M.Outputs.Gained")

    await reload(served, models={"M": {"timeout": "5s"}})

    assert await served.values(f"{WORN}.Active", f"{WORN}.Unacknowledged", "M.Parameters.Gain") == [True, True, 3]
    await served.cycle("M", A=9.0)
    assert await served.values("M.Outputs.Worn", "M.Outputs.Gained") == [True, pytest.approx(gained * 9 / 11)]

    async def qualities():
        stored = await served.node("M.Quality").read_raw_history(datetime(2000, 1, 1, tzinfo=UTC), numvalues=100)
        values = (each.Value.Value for each in stored if each.Value.Value is not None)
        return [value for value, _ in itertools.groupby(values)][-3:] == [192, 0, 192]

    await until(qualities)
    await reload(served, models={"M": {"parameters": {"Gain": 2}}})
    assert await served.value("M.Parameters.Gain") == 2


async def test_a_staged_candidate_ends_and_a_promoted_one_stands(serve, doubler, tmp_path, no_children):
    served = await serve({"M": doubler(deploy=True)})
    new = graphs.times(tmp_path / "new.onnx", 3)
    await stage(served, new)
    await reload(served, models={"M": {"timeout": "5s"}})
    assert await served.call("M.Candidate.Promote") == ("BadInvalidState", [])
    await until_clean(tmp_path)
    await stage(served, new)
    assert await served.call("M.Candidate.Promote") == ("Good", [])
    await reload(served, models={"M": {"timeout": "6s"}})
    await served.cycle("M", A=1.0, B=1.0)
    assert await served.values("M.Outputs.X", "M.Quality") == [3, 192]


async def test_a_model_moves_into_a_process_and_out_of_it(serve, doubler):
    served = await serve({"M": doubler()})
    await reload(served, models={"M": {"isolate": True, "maxMemory": 4_000_000_000, "timeout": "30s"}})
    pid = served.app.plant.runners["M"].loaded.backend.pid
    await served.cycle("M", A=1.0, B=1.0)
    assert await served.values("M.Outputs.X", "M.Quality") == [2, 192]
    edit(served.config_path, lambda document: document["models"].update(M=doubler()))
    await reload(served)
    await served.cycle("M", A=2.0)
    assert await served.values("M.Outputs.X", "M.Quality") == [4, 192]
    await until(lambda: not Path(f"/proc/{pid}").exists())


async def test_a_fallback_stands_and_a_model_that_is_not_loaded_is_mended(tmp_path, doubler, plc):
    def models(file):
        return {"M": doubler(), "Lost": graphs.pair(file)}

    async with serve_in_process(tmp_path, models(graphs.times(tmp_path / "a.onnx", 3))):
        started = models("missing.onnx")
    (tmp_path / "m.onnx").write_bytes(b"")
    async with serve_in_process(tmp_path, started) as served:
        await reload(served, models={"M": {"timeout": "5s"}}, plcs={"P": link(plc, [], ["Lost.ErrorCode"])})
        await until(lambda: plc.get("ErrorCode") == [ErrorCode.NOT_LOADED])
        await served.cycle("M", A=1.0, B=1.0)
        assert await served.values("M.Outputs.X", "M.Quality") == [2, 192]
        assert "The last good version" in await served.value("M.Warning")
        await reload(served, models={"Lost": {"file": "a.onnx"}})
        await served.cycle("Lost", A=1.0, B=1.0)
        assert await served.values("Lost.Outputs.X", "Lost.Quality") == [3, 192]


def classifier(tmp_path, *classes):
    options = {"coefficients": [1.0, 0, 0, 1], "intercepts": [0.0, 0], "classlabels_ints": classes}
    node = helper.make_node("LinearClassifier", ["x"], ["y", "scores"], domain="ai.onnx.ml", **options)
    file = save(tmp_path / f"{classes[0]}.onnx", [node], [1, 2], (TensorProto.INT64, [1]))
    return graphs.pair(file, outputs=[{"name": "Class", "labels": ["ok", "worn"]}])


@pytest.mark.parametrize("was_removed", [False, True])
async def test_labels_never_pass_to_other_classes(serve, doubler, tmp_path, caplog, was_removed):
    served = await serve({"M": classifier(tmp_path, 1, 2), "Stays": doubler()})
    if was_removed:
        await reload(served, models={"M": None})
    assert "from [1, 2] to [2, 3]" in await refused(served, caplog, M=classifier(tmp_path, 2, 3))


async def test_classes_that_a_start_has_refused_are_refused_afterwards_too(tmp_path, caplog):
    async with serve_in_process(tmp_path, {"M": classifier(tmp_path, 1, 2)}):
        other = classifier(tmp_path, 2, 3)
    async with serve_in_process(tmp_path, {"M": other}) as served:
        assert await served.call("M.Reload") == ("BadConfigurationError", [])
        assert "from [1, 2] to [2, 3]" in await refused(served, caplog, M=other | {"timeout": "5s"})
        assert await served.value("M.ErrorCode") == ErrorCode.NOT_LOADED
        await reload(served, models={"M": {"outputs": [{"name": "Class", "labels": ["worn", "broken"]}]}})
        await served.cycle("M", A=1.0, B=0.0)
        assert await served.values("M.Outputs.Class", "M.Quality") == ["worn", 192]


async def test_a_kept_window_has_the_constant_of_the_new_version(serve, tmp_path):
    def model(constant):
        inputs = [{"type": "timeSeries", "size": 2, "dataPoints": ["A", {"name": "K", "constant": constant}]}]
        return {"file": graphs.identity(tmp_path / "k.onnx", "2,2"), "inputs": inputs, "outputs": ["W"]}

    served = await serve({"M": model(1)})
    edit(served.config_path, lambda document: document["models"].update(M=model(2)))
    assert await served.call("M.Reload") == ("Good", [])
    await served.cycle("M", A=5.0)
    await reload(served, models={"M": model(1)})
    await served.cycle("M", A=6.0)
    assert await served.values("M.Outputs.W", "M.Quality") == [[5, 1, 6, 1], 192]


async def test_a_remote_model_goes_on_but_takes_no_overwritten_file(serve, stand_in, tmp_path, caplog):  # noqa: F811
    stand_in.start()
    (tmp_path / "fit.json").write_text('{"mean": 0}')
    inputs = [{"dataPoints": ["A", "B"], "scaler": {"mean": "fit.mean", "std": 1}}]
    model = stand_in.model() | {"files": {"fit": "fit.json"}, "inputs": inputs}
    served = await serve({"M": model})
    await served.wait_for("M.ErrorCode", 1)
    await until((tmp_path / "data" / "remote" / "M.json").exists)
    await served.cycle("M", A=1.0, B=2.0)
    before = await served.values("M.Outputs.X", "M.Quality")
    await reload(served, models={"M": {"timeout": "5s"}})
    await served.wait_for("M.ErrorCode", 1)
    await served.cycle("M", B=2.0)
    assert await served.values("M.Outputs.X", "M.Quality") == before

    (tmp_path / "fit.json").write_text('{"mean": 100}')
    assert "fit.json changed without a Reload" in await refused(served, caplog, M=model)
