"""An output's formula, limits, labels and errors by column, through the real server and in a replay."""

import asyncio
import csv

import numpy as np
import onnx
import pytest
from asyncua import ua
from onnx import TensorProto, helper

from opcua_onnx.config.faults import FaultError
from tests.engine.test_features import configure, floats
from tests.engine.test_swapping import GOOD, refusal
from tests.support import graphs
from tests.support.exports import command

pytestmark = pytest.mark.usefixtures("quick_probe")


def pair(folder, outputs, **settings):
    """The tensor is [A, B]."""
    inputs = [{"dataPoints": ["A", "B"]}]
    return {"file": graphs.identity(folder / "m.onnx"), "inputs": inputs, "outputs": outputs, **settings}


def save(path, nodes, shape, result, initializers=()):
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "g", [given], [helper.make_tensor_value_info("y", *result)], list(initializers))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path.name


async def test_the_steps_apply_in_order_alike_in_run_handshake_predict_and_replay(serve, tmp_path):
    step = {"index": 0, "scale": 10, "offset": 1, "formula": "Measured - value * Gain"}
    outputs = [
        {"name": "Residual", **step},
        {"name": "High", **step, "above": "B * Gain"},
        {"name": "Low", **step, "below": "B * Gain"},
        {"name": "Total", "formula": "sum(value)", "dataType": "INT16"},
        {"name": "Word", "formula": '"up" if value[1] > value[0] else "down"'},
        {"name": "Class", "index": 1, "formula": "value > 2", "labels": ["small", "large"]},
    ]
    model = pair(tmp_path, outputs, dataPoints=["Measured"], parameters={"Gain": 2})
    served, expected = await serve({"M": model}), [8, True, False, 5, "up", "large"]
    paths = [f"M.Outputs.{output['name']}" for output in outputs]
    await served.cycle("M", A=2.0, B=3.0, Measured=50.0)
    assert await served.values(*paths) == expected
    assert await served.call("M.Predict", floats(2), floats(3), floats(50)) == ("Good", [*expected, 192])
    await served.write({"M.Inputs.Measured": 47.0, "M.Commands.Request": 7})
    await served.wait_for("M.Commands.Ack", 7)
    assert await served.values(*paths[:3]) == [5, False, True]
    (tmp_path / "in.csv").write_text("A,B,Measured\n2,3,50\n2,3,47\n")
    arguments = "replay", tmp_path / "in.csv", "-c", tmp_path / "config.yaml", "--out", tmp_path / "out.csv"
    assert (result := await asyncio.to_thread(command, *arguments)).exit_code == 0, result.output
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [(float(row["Residual"]), row["Low"], row["Class"]) for row in rows] == [
        (8, "0", "large"),
        (5, "1", "large"),
    ]


async def test_below_has_hysteresis_around_a_limit_that_moves(serve, tmp_path):
    served = await serve({"M": pair(tmp_path, [{"name": "Low", "index": 0, "below": "B", "hysteresis": 2}])})
    for level, limit, is_low in ((11, 10, False), (9, 10, True), (11, 10, True), (11, 9, False), (10, 10, False)):
        await served.cycle("M", A=float(level), B=float(limit))
        assert await served.value("M.Outputs.Low") is is_low


async def test_a_formula_or_a_limit_without_a_result_makes_its_own_output_bad(serve, tmp_path):
    outputs = [
        {"name": "Ratio", "index": 0, "formula": "value / B"},
        {"name": "High", "index": 0, "above": "1 / B"},
        {"name": "Plain", "index": 0},
    ]
    served = await serve({"M": pair(tmp_path, outputs)})
    await served.cycle("M", A=1.0, B=0.0)
    statuses = [await served.status(f"M.Outputs.{output['name']}") for output in outputs]
    assert statuses == ["BadOutOfRange", "BadOutOfRange", "Good"]
    assert await served.value("M.Error") == "Ratio is infinite"


async def test_formulas_and_limits_belong_to_the_version(serve, tmp_path):
    outputs = [{"name": "Y", "index": 0, "formula": "value + 1"}, {"name": "Hit", "index": 0, "above": "B"}]
    served = await serve({"M": (model := pair(tmp_path, outputs))})

    async def results():
        await served.cycle("M", A=2.0, B=3.0)
        return await served.values("M.Outputs.Y", "M.Outputs.Hit")

    changed = [outputs[0] | {"formula": "value * B"}, {"name": "Hit", "index": 0, "below": "B"}]
    configure(tmp_path / "config.yaml", model | {"outputs": changed})
    assert (await served.call("M.Reload"), await results()) == (GOOD, [6, True])
    assert (await served.call("M.Rollback"), await results()) == (GOOD, [3, False])
    configure(tmp_path / "config.yaml", model | {"outputs": [outputs[0] | {"formula": "value > 1"}, outputs[1]]})
    assert "from FLOAT to BOOL" in (await refusal(served, "Reload"))[1]


async def test_a_generated_description_follows_a_swap(serve, tmp_path):
    served = await serve({"M": pair(tmp_path, [{"name": "Y", "index": 0}])})
    configure(tmp_path / "config.yaml", pair(tmp_path, [{"name": "Y", "index": 1}]))
    assert await served.call("M.Reload") == GOOD
    assert (await served.node("M.Outputs.Y").read_description()).Text == "From element 1 of the tensor y."


@pytest.mark.parametrize("layout", ["channelsFirst", "channelsLast"])
@pytest.mark.parametrize("computed", [False, True])
async def test_errors_go_by_column_whatever_the_layout(serve, tmp_path, layout, computed):
    zero = helper.make_tensor("zero", TensorProto.FLOAT, [], [0])
    shape = [1, 2, 3] if layout == "channelsFirst" else [1, 3, 2]
    file = save(tmp_path / "m.onnx", [helper.make_node("Mul", ["x", "zero"], ["y"])], shape, (1, shape), [zero])
    block = {"type": "array", "size": 3, "layout": layout, "dataPoints": ["A", "B"]}
    a, b = np.array([1.0, 5, 0]), np.array([2.0, 2, 2])
    columns, worst = [a, b], ["A", 0]
    if computed:
        block |= {"features": {"Sum": "A + B", "Twice": "2 * B"}, "scaler": {"mean": [1, 0], "std": [4, 1]}}
        columns, worst = [(a + b - 1) / 4, 2 * b], ["Twice", 1]
    outputs = [
        {"name": "Errors", "transform": "inputErrors"},
        {"name": "Cause", "transform": "worstInput"},
        {"name": "Position", "transform": "worstInput", "dataType": "INT16"},
    ]
    served = await serve({"M": {"file": file, "inputs": [block], "outputs": outputs}})
    await served.cycle("M", A=a.tolist(), B=b.tolist())
    assert await served.value("M.Outputs.Errors") == pytest.approx([np.square(each).mean() for each in columns])
    assert await served.values("M.Outputs.Cause", "M.Outputs.Position") == worst


async def test_labels_follow_a_classifiers_own_numbers(serve, tmp_path):
    def classifier(classes):
        options = {"coefficients": [1.0, 0, 0, 1], "intercepts": [0.0, 0], "classlabels_ints": classes}
        node = helper.make_node("LinearClassifier", ["x"], ["y", "scores"], domain="ai.onnx.ml", **options)
        return save(tmp_path / "m.onnx", [node], [1, 2], (TensorProto.INT64, [1]))

    outputs = [{"name": "Class", "labels": ["ok", "worn"]}]
    model = {"file": classifier([1, 2]), "inputs": [{"dataPoints": ["A", "B"]}], "outputs": outputs}
    served = await serve({"M": model})
    for a, label in ((1.0, "ok"), (-1.0, "worn")):
        await served.cycle("M", A=a, B=0.0)
        assert await served.value("M.Outputs.Class") == label
    classifier([2, 3])
    assert "the classes have changed from [1, 2] to [2, 3]" in (await refusal(served, "Reload"))[1]


async def test_a_number_that_has_no_label_is_out_of_range(serve, tmp_path):
    node = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.INT64)
    file, outputs = (
        save(tmp_path / "m.onnx", [node], [1], (TensorProto.INT64, [1])),
        [{"name": "C", "labels": ["a", "b"]}],
    )
    served = await serve({"M": {"file": file, "inputs": [{"dataPoints": ["A"]}], "outputs": outputs}})
    for number, status in ((-1, "BadOutOfRange"), (1, "Good"), (2, "BadOutOfRange")):
        await served.cycle("M", A=float(number))
        assert await served.status("M.Outputs.C") == status


@pytest.mark.parametrize("element", ["int64", "uint8", "float16", "bool"])
async def test_a_formula_never_gets_a_datapoint_as_the_cast_to_a_tensor_has_left_it(serve, tmp_path, element):
    model = {
        "file": graphs.identity(tmp_path / "m.onnx", "1", element),
        "inputs": [{"dataPoints": [{"name": "T", "dataType": "DOUBLE", "overflow": "clamp"}]}],
        "outputs": [{"name": "Y", "formula": "T + 0 * value", "dataType": "DOUBLE"}],
    }
    with pytest.raises(FaultError, match=f"(?s)only as the {element.upper()} that.*under the model's `dataPoints` too"):
        await serve({"M": model})
    served = await serve({"M": model | {"dataPoints": ["T"]}})
    await served.cycle("M", T=1000.7)
    assert await served.value("M.Outputs.Y") == 1000.7
    assert await served.call("M.Predict", ua.Variant(999.7)) == ("Good", [999.7, 192])


async def test_after_a_handshake_a_formula_gets_the_sample_that_came_with_it_and_not_a_windows(serve, tmp_path):
    file = graphs.write_graph(tmp_path / "m.onnx", "g (float[1] now, float[1] past) => (float[1] y) {y = Neg(now)}")
    window = {"name": "past", "type": "timeSeries", "size": 1, "dataPoints": ["T"]}
    model = {"file": file, "inputs": [{"name": "now", "dataPoints": ["T"]}, window], "collect": {"every": "50ms"}}
    served = await serve({"M": model | {"outputs": [{"name": "Y", "formula": "T + value"}]}})
    await served.write({"M.Inputs.T": 1.0})
    await served.wait_for("M.Ready", True)
    await served.write({"M.Inputs.T": 50.0, "M.Commands.Request": 1})
    await served.wait_for("M.Commands.Ack", 1)
    assert await served.values("M.Outputs.Y", "M.Quality") == [0, 192]
