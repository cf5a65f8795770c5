"""Each type of input and each option of a datapoint, through a real client."""

import numpy as np
import onnxruntime as ort
import pytest
from asyncua import ua

from tests.support import exports
from tests.support.exports import model
from tests.support.graphs import identity, write_graph
from tests.support.waiting import until

FLOAT = ua.VariantType.Float


async def test_layouts_and_reshape_order_the_elements(serve, tmp_path):
    def window(name, shape, **keys):
        block = {"type": "timeSeries", "size": 3, "dataPoints": ["A", "B"], **keys}
        return model(identity(tmp_path / f"{name}.onnx", shape), block)

    def tensor(name, shape):
        block = {"type": "tensor", "layout": "nchw", "dataPoints": ["T"]}
        return model(identity(tmp_path / f"{name}.onnx", shape), block)

    by_row, by_channel = [1, 10, 2, 20, 3, 30], [1, 2, 3, 10, 20, 30]
    windows = {
        "Last": (window("a", "batch, 3, 2", layout="nhwc"), [1, 3, 2], by_row),
        "First": (window("b", "batch, 2, time", layout="channelsFirst"), [1, 2, 3], by_channel),
        "Flat": (window("c", "1, 6", reshape=[6]), [1, 6], by_row),
        "Both": (window("d", "1, 6", layout="nchw", reshape=[6]), [1, 6], by_channel),
        "Batch": (window("e", "batch, 2", reshape=[3, 2]), [3, 2], by_row),
    }
    tensors = {"Image": tensor("f", "1, 2, 1, 3"), "Signal": tensor("g", "1, 2, 3")}
    served = await serve({name: entry[0] for name, entry in windows.items()} | tensors)

    for name, (_, shape, wanted) in windows.items():
        for row in (0.0, 1.0, 2.0, 3.0):
            await served.cycle(name, A=row, B=row * 10)
        paths = ("Outputs.Y", "Tensors.Input1.Shape", "Tensors.Input1.DataType")
        assert await served.values(*(f"{name}.{path}" for path in paths)) == [wanted, shape, "FLOAT"], name
    for name in tensors:
        await served.cycle(name, T=by_row)
        assert await served.value(f"{name}.Outputs.Y") == by_channel, name


async def test_a_tensor_takes_exactly_its_elements_flat_or_as_its_matrix(serve, tmp_path):
    scalar = write_graph(tmp_path / "s.onnx", "g (float x) => (float y) { y = Neg(x) }")
    block = {"type": "tensor", "dataPoints": ["T"]}
    served = await serve({"M": model(identity(tmp_path / "m.onnx", "2, 3"), block), "S": model(scalar, block)})

    await served.cycle("M", T=ua.Variant([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], FLOAT))
    for wrong in ([0.0] * 5, [0.0] * 7, [[0.0] * 2] * 3, 0.0):
        assert await served.write({"M.Inputs.T": ua.Variant(wrong, FLOAT)}) == ["BadTypeMismatch"]
    assert await served.values("M.Inputs.T", "M.Outputs.Y") == [[1, 2, 3, 4, 5, 6]] * 2

    await served.cycle("S", T=2.0)
    assert await served.values("S.Outputs.Y", "S.Tensors.Input1.Shape") == [-2, []]


async def test_constants_fill_their_shape_or_list_it_and_keep_every_bit(serve, tmp_path):
    text = """g (float[2] x, float[2] gain, uint64[n] ids, string tag) => (float[2] y, uint64[n] z, string t) {
        y = Mul(x, gain) z = Identity(ids) t = Identity(tag)
    }"""
    inputs = [
        {"name": "x", "dataPoints": ["A", "B"]},
        {"name": "gain", "type": "constant", "value": 1.5},
        {"name": "ids", "type": "constant", "value": [2**64 - 1, 2**53 + 1, 0]},
        {"name": "tag", "type": "constant", "value": "010"},
    ]
    outputs = [{"name": name, "tensor": name} for name in "yzt"]
    served = await serve({"M": model(write_graph(tmp_path / "m.onnx", text), inputs, outputs)})
    await served.cycle("M", A=2.0, B=4.0)
    assert await served.values(*(f"M.Outputs.{name}" for name in "yzt")) == [[3, 6], [2**64 - 1, 2**53 + 1, 0], "010"]


async def test_a_stateful_model_fed_step_by_step_equals_the_whole_sequence(serve, tmp_path):
    file, steps = exports.lstm(tmp_path / "m.onnx"), np.random.default_rng(0).normal(size=(12, 1, 2)).astype("f")
    zeros = np.zeros((1, 1, 3), "f")
    (whole,) = ort.InferenceSession(file).run(["y"], {"x": steps, "a": zeros, "b": zeros})
    states = [{"name": "a", "type": "state", "from": "q"}, {"name": "b", "type": "state", "from": "p"}]
    served = await serve({"M": model(file, [{"name": "x", "dataPoints": ["A", "B"]}, *states])})

    for _ in range(2):
        for ((a, b),), wanted in zip(steps.tolist(), whole, strict=True):
            await served.cycle("M", A=a, B=b)
            assert await served.value("M.Outputs.Y") == pytest.approx(wanted.ravel(), abs=1e-6)
        await served.call("M.Reset")


async def test_a_failed_or_refused_run_leaves_the_state_as_it_was(serve, tmp_path):
    text = """g (float[2] x, float[1] sum) => (float[1] y, float[1] next) <int64[1] one = {1}> {
        whole = Cast <to = 7> (x)
        index = Gather(whole, one)
        picked = Gather(x, index)
        square = Mul(picked, picked)
        next = Add(sum, square)
        y = Identity(next)
    }"""
    inputs = [{"name": "x", "dataPoints": ["A", "Index"]}, {"name": "sum", "type": "state", "from": "next"}]
    served = await serve({"M": model(write_graph(tmp_path / "m.onnx", text), inputs)})
    await served.cycle("M", A=2.0, Index=0.0)

    assert (await served.cycle("M", A=5.0, Index=9.0))[0] == "BadDeviceFailure"
    assert (await served.cycle("M", A=float("nan"), Index=0.0))[0] == "BadSensorFailure"
    assert (await served.cycle("M", A=1e30, Index=0.0))[0] == "BadOutOfRange"
    await served.write({"M.SampleCount": 5})
    assert (await served.cycle("M", A=5.0, Index=0.0))[0] == "BadOutOfService"
    await served.write({"M.SampleCount": 0})
    await served.wait_for("M.SampleCount", 0)

    await served.cycle("M", A=3.0, Index=0.0)
    assert await served.value("M.Outputs.Y") == 2**2 + 3**2


async def test_text_and_categories_go_in_one_input_for_each_column(serve, tmp_path):
    columns = [{"name": name, "dataPoints": [name]} for name in ("Pressure", "Recipe", "Shift")]
    texts = {"type": "array", "size": 2, "dataPoints": ["T"]}
    served = await serve(
        {
            "M": model(exports.one_hot(tmp_path / "m.onnx"), columns),
            "Texts": model(identity(tmp_path / "t.onnx", "2", "string"), texts),
        }
    )
    await served.cycle("M", Pressure=2.5, Recipe="wet", Shift=7)
    assert await served.value("M.Outputs.Y") == [2.5, 0, 1, 1, 0]
    assert (await served.cycle("M", Recipe="damp"))[0] == "BadDeviceFailure"
    assert "Unknown Category" in await served.value("M.Error")

    await served.cycle("Texts", T=["Dichtung ✓", "", "surplus"])
    assert await served.value("Texts.Outputs.Y") == ["Dichtung ✓", ""]


async def test_float16_is_a_float_variable_that_can_overflow(serve, tmp_path):
    block = {"dataPoints": ["A", {"name": "B", "overflow": "clamp"}]}
    outputs = ["Y", {"name": "First", "index": 0}]
    served = await serve({"M": model(identity(tmp_path / "m.onnx", "2", "float16"), block, outputs)})

    await served.cycle("M", A=ua.Variant(0.1, FLOAT), B=1e6)
    results = await served.read("M.Outputs.Y", "M.Outputs.First", "M.Tensors.Input1.LastFed")
    rounded = float(np.float16(0.1))
    assert [result.Value.Value for result in results] == [[rounded, 65504], rounded, [rounded, 65504]]
    assert {result.Value.VariantType for result in results} == {FLOAT}
    assert await served.value("M.Tensors.Output1.DataType") == "FLOAT16"
    assert (await served.cycle("M", A=1e6))[0] == "BadSensorFailure"
    assert "A is 1000000.0, which does not fit FLOAT16" in await served.value("M.Error")


async def test_a_datapoint_has_its_own_type_scale_and_offset(serve, tmp_path):
    points = [
        {"name": "Raw", "dataType": "INT16", "scale": 0.5, "offset": -1},
        {"name": "Level", "dataType": "float64"},
        {"name": "Count", "dataType": "UINT64", "overflow": "clamp"},
        {"name": "Open", "dataType": "bool"},
    ]
    served = await serve({"M": model(identity(tmp_path / "m.onnx", "4", "int64"), {"dataPoints": points})})

    await served.cycle("M", Raw=ua.Variant(9, ua.VariantType.Int16), Level=-2.9, Count=2**53 + 1, Open=True)
    assert await served.value("M.Outputs.Y") == [3, -2, 2**53 + 1, 1]
    await served.cycle("M", Count=2**64 - 1)
    assert (await served.value("M.Outputs.Y"))[2] == 2**63 - 1
    assert (await served.cycle("M", Level=2.0**63))[0] == "BadSensorFailure"
    assert await served.write({"M.Inputs.Raw": ua.Variant(9, ua.VariantType.Int32)}) == ["BadTypeMismatch"]


async def test_initial_constant_range_and_max_age_decide_the_quality(serve, tmp_path):
    file = identity(tmp_path / "m.onnx", "3")
    points = [{"name": "A", "initial": 1}, {"name": "K", "constant": 7}, {"name": "R", "range": [0, 10]}]
    aging = [{"name": "A", "maxAge": "50ms"}, "B", "C"]
    served = await serve({"M": model(file, {"dataPoints": points}), "Aging": model(file, {"dataPoints": aging})})

    assert await served.cycle("M", R=10.0) == ("Good", [1, 64])
    assert await served.values("M.Outputs.Y", "M.Error") == [[1, 7, 10], "A still has its initial value"]
    assert await served.cycle("M", A=2.0) == ("Good", [2, 192])
    assert await served.cycle("M", R=10.5) == ("Good", [3, 64])
    assert await served.write({"M.Inputs.K": 1.0}) == ["BadNotWritable"]

    await served.write({f"Aging.Inputs.{name}": 1.0 for name in "ABC"})

    async def too_old():
        return await served.status("Aging.Inputs.A") != "Good"

    await until(too_old)
    assert (await served.cycle("Aging", B=2.0))[0] == "BadSensorFailure"
    assert "A has had no write for 0.05 s" in await served.value("Aging.Error")


async def test_external_data_is_found_from_any_working_directory(serve, tmp_path, monkeypatch):
    text = "g (float[2] x) => (float[2] y) { y = Add(x, W) }"
    exports.with_weights(tmp_path / "models" / "m.onnx", text, external=True, W=(2,))
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "weights.data").write_bytes(bytes(8))
    monkeypatch.chdir(tmp_path / "elsewhere")
    served = await serve({"M": model("models/m.onnx", {"dataPoints": ["A", "B"]})})
    await served.cycle("M", A=0.0, B=0.0)
    assert await served.value("M.Outputs.Y") == np.fromfile(tmp_path / "models" / "weights.data", "f").tolist()
