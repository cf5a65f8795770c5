"""Features, scalers and a model's own datapoints, through the real server."""

import json
import sys
import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import yaml
from asyncua import ua

from opcua_onnx.core.formulas.features import Features
from tests.engine.test_swapping import GOOD, refusal
from tests.support import graphs
from tests.support.clients import visit
from tests.support.servers import serve_as_command, serve_in_process, write_config

pytestmark = pytest.mark.usefixtures("quick_probe")

NAMES, WAVE = "M.Tensors.Input1.Names", [3.0, -1.0, 4.0, 2.0]


def floats(value):
    return ua.Variant(value, ua.VariantType.Float)


def echo(folder, block, shape="2", **settings):
    """A model whose output Fed is its input."""
    return {"file": graphs.identity(folder / "m.onnx", shape), "inputs": [block], "outputs": ["Fed"], **settings}


def configure(path, model):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_bytes()) | {"models": {"M": model}}, sort_keys=False))


async def fed(served, **inputs):
    await served.cycle("M", **inputs)
    return await served.value("M.Outputs.Fed")


@pytest.fixture
def bearing(tmp_path):
    (tmp_path / "fit.json").write_text(json.dumps({"scaler": {"mean": [1, 10], "std": [2, 0]}}))
    block = {
        "type": "array",
        "size": 4,
        "dataPoints": [{"name": "Wave", "scale": 2}],
        "let": {"z": "Wave - mean(Wave)"},
        "features": {"Peak": "max(z)", "PerSpeed": "Peak / Speed"},
        "scaler": {"mean": "fit.scaler.mean", "std": "fit.scaler.std"},
    }
    points = [{"name": "Unused", "constant": 1}, "Spare", {"name": "Speed", "range": [0, 10]}]
    return echo(tmp_path, block, files={"fit": "fit.json"}, dataPoints=points)


async def test_run_handshake_and_predict_give_the_same_features(serve, bearing):
    served, expected = await serve({"M": bearing}), [(4 - 1) / 2, 4 / 8 - 10]
    assert await served.value(NAMES) == ["Peak", "PerSpeed"]
    await served.cycle("M", Wave=[1.0, 2, 3, 4], Speed=1.0, Spare=0.0)
    await served.write({"M.Inputs.Wave": WAVE, "M.Inputs.Speed": 8.0, "M.Commands.Request": 7})
    await served.wait_for("M.Commands.Ack", 7)
    assert await served.values("M.Outputs.Fed", "M.Tensors.Input1.LastFed") == [expected, expected]
    assert await fed(served, Speed=8.0) == expected
    assert await served.call("M.Predict", floats(WAVE), floats(8)) == ("Good", [expected, 192])
    assert (await served.call("M.Predict", floats(WAVE), floats(16)))[1][1] == 64


async def test_a_feature_without_a_value_and_a_bad_datapoint_of_the_model_are_bad_inputs(serve, bearing):
    served = await serve({"M": bearing})
    await served.write({"M.Inputs.Wave": WAVE, "M.Inputs.Spare": 0.0})
    await served.call("M.Collect")
    assert await served.value("M.Error") == "Speed has no value yet"
    for speed, error in ((0.0, "the feature PerSpeed is infinite"), (1e-40, "the feature PerSpeed, scaled, is 4")):
        await served.cycle("M", Speed=speed)
        assert await served.status("M.Outputs.Fed") == "BadSensorFailure"
        assert (await served.value("M.Error")).startswith(error)
    assert (await served.call("M.Predict", floats(WAVE), floats(0)))[0] == "BadSensorFailure"
    await served.cycle("M", Speed=8.0, Spare=float("nan"))
    assert await served.values("M.ErrorCode", "M.Error") == [3, "Spare is NaN"]
    await served.cycle("M", Spare=0.0)
    assert await served.status("M.Outputs.Fed") == "Good"


async def test_series_features_with_text_a_layout_and_a_scaler_to_a_range(serve, tmp_path):
    block = {
        "type": "timeSeries",
        "size": 4,
        "layout": "channelsFirst",
        "dataPoints": ["P", {"name": "Type", "dataType": "STRING"}],
        "features": {"P": "diff(P)", "Kind": 'category(Type, ["H", "L"])[1:] + 0 * P[1:]'},
        "scaler": {"min": [0, 0], "max": [4, 1], "to": [-1, 1]},
    }
    served, pressures, kinds = await serve({"M": echo(tmp_path, block, "1, 2, 3")}), [1.0, 2, 4, 8], list("HHLH")
    for pressure, kind in zip(pressures, kinds, strict=True):
        result = await fed(served, P=pressure, Type=kind)
    assert result == [-0.5, 0, 1, -1, 1, -1]
    assert await served.call("M.Predict", floats(pressures), ua.Variant(kinds)) == ("Good", [result, 192])
    await served.cycle("M", Type="X")
    assert "Kind cannot be computed: 'X' is not one of the categories" in await served.value("M.Error")


async def test_a_model_that_reads_the_time_has_it_in_its_zone_and_has_no_predict(serve, tmp_path):
    block = {"dataPoints": ["A"], "features": {"Minutes": "60 * hour() + minute()", "Day": "dayofyear() + A"}}
    served = await serve({"M": echo(tmp_path, block, timeZone="Asia/Kathmandu")})
    await served.cycle("M", A=0.0)
    (result,) = await served.read("M.Outputs.Fed")
    time = datetime.astimezone(result.SourceTimestamp, ZoneInfo("Asia/Kathmandu"))
    assert result.Value.Value == [60 * time.hour + time.minute, time.timetuple().tm_yday]
    assert "Predict" not in [(await node.read_browse_name()).Name for node in await served.node("M").get_children()]


@pytest.mark.parametrize(("size", "on_the_loop"), [(8, True), (20_000, False)])
async def test_only_slow_features_leave_the_loop(serve, tmp_path, monkeypatch, size, on_the_loop):
    threads, compute = [], Features.compute
    monkeypatch.setattr(Features, "compute", lambda *given: threads.append(threading.get_ident()) or compute(*given))
    monkeypatch.setattr("opcua_onnx.engine.worker.FAST_NS", 10**10)  # so that the machine's load decides nothing
    features = {"Top": "max(envelope(Wave))", "Mean": "mean(Wave)"}
    served = await serve(
        {"M": echo(tmp_path, {"type": "array", "size": size, "dataPoints": ["Wave"], "features": features})}
    )
    assert await fed(served, Wave=[2.0] * size) == [2, 2]
    assert await served.call("M.Predict", floats([3.0] * size)) == ("Good", [[3, 3], 192])
    assert [thread == threading.get_ident() for thread in threads] == [on_the_loop] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="kills a process")
async def test_a_new_scaler_file_goes_live_with_one_reload_and_rollback_outlasts_a_kill(tmp_path):
    block = {"type": "timeSeries", "size": 2, "dataPoints": ["A"], "scaler": {"mean": "fit.mean", "std": "fit.std"}}
    model, old, new = echo(tmp_path, block, files={"fit": "fit.npz"}), [1, 3], [-0.5, 0.5]
    np.savez(tmp_path / "fit.npz", mean=1, std=2)
    async with serve_in_process(tmp_path, {"M": model}) as served:
        assert [await fed(served, A=3.0), await fed(served, A=7.0)] == [None, old]
        first = await served.value("M.Info.Version")
        np.savez(tmp_path / "fit.npz", mean=5, scale=4)
        assert "config.yaml:" in (await refusal(served, "Reload"))[1]
        assert await served.value("M.Info.Version") == first
        np.savez(tmp_path / "fit.npz", mean=5, std=4)
        assert await served.call("M.Reload") == GOOD
        await served.call("M.Run")  # on the raw samples that the window has kept
        assert await served.value("M.Outputs.Fed") == new
    path, url = write_config(tmp_path, {"M": model})
    async with serve_as_command(path), visit(url) as visitor:
        assert await visitor.call("M.Rollback") == GOOD
    async with serve_in_process(tmp_path, {"M": model}) as served:
        assert [await fed(served, A=3.0), await fed(served, A=7.0)] == [None, old]
        assert await served.value("M.Info.Version") == first


async def test_reload_takes_a_forgotten_scaler_and_a_new_order_of_features(tmp_path):
    def model(**keys):
        return echo(tmp_path, {"dataPoints": ["A", "B"], **keys})

    versions = [
        (model(scaler={"mean": [1, 2], "std": 2}), ["A", "B"], [1, 2.5]),
        (model(features={"Sum": "A + B", "A": "2 * A"}), ["Sum", "A"], [10, 6]),
        (model(features={"A": "2 * A", "Sum": "A + B"}), ["A", "Sum"], [6, 10]),
    ]
    async with serve_in_process(tmp_path, {"M": model()}) as served:
        assert await served.status(NAMES) == "BadNodeIdUnknown"
        for version, names, expected in versions:
            configure(served.config_path, version)
            assert await served.call("M.Reload") == GOOD
            assert [await fed(served, A=3.0, B=7.0), await served.value(NAMES)] == [expected, names]
        assert await served.call("M.Rollback") == GOOD
    async with serve_in_process(tmp_path, {"M": versions[-1][0]}) as served:
        assert await fed(served, A=3.0, B=7.0) == [10, 6]
        assert [await served.call("M.Rollback") for _ in range(2)] == [GOOD] * 2
        assert [await fed(served, A=3.0, B=7.0), await served.status(NAMES)] == [[3, 7], "BadNodeIdUnknown"]


def array(**keys):
    return {"type": "array", "size": 4, "dataPoints": ["A"], **keys}


@pytest.mark.parametrize(
    ("block", "shape", "element", "given", "expected", "names"),
    [
        (array(scaler={"mean": "mean(A)", "std": "ptp(A)"}), "1, 4", "float", WAVE, [0.2, -0.6, 0.4, 0], ["A"]),
        (array(scaler={"mean": WAVE, "std": 1}), "4", "double", [4.0] * 4, [1, 5, 0, 2], ["A"]),
        (array(features={"R": "rolling(A, 3)"}), "2, 3", "int64", WAVE, [3, -1, 4, -1, 4, 2], ["R[0]", "R[1]", "R[2]"]),
        (array(let={"m": "max(A)"}, features={"All": "concat(m, A[:2])"}), "1, 3", "float", WAVE, [4, 3, -1], ["All"]),
        (
            {"type": "tensor", "shape": [2, 2], "dataPoints": ["A"], "features": {"Rows": "sum(A)"}},
            *("2", "float", WAVE, [2, 6], ["Rows"]),
        ),
        (
            {"dataPoints": [{"name": "A", "dataType": "BOOL"}, {"name": "K", "constant": 7}]}
            | {"features": {"Off": "~A", "Gain": "K if A else 0"}},
            *("2", "float", True, [0, 7], ["Off", "Gain"]),
        ),
    ],
)
async def test_each_form_of_tensor(serve, tmp_path, block, shape, element, given, expected, names):
    model = echo(tmp_path, block) | {"file": graphs.identity(tmp_path / "other.onnx", shape, element)}
    served = await serve({"M": model})
    assert [await fed(served, A=given), await served.value(NAMES)] == [pytest.approx(expected), names]
