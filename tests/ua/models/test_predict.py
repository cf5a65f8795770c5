import pytest
from asyncua import ua

from tests.support import exports
from tests.support.exports import model
from tests.support.graphs import identity, pair, slow, write_graph


def floats(value):
    return ua.Variant(value, ua.VariantType.Float)


def raw(values):
    return ua.Variant(values, ua.VariantType.Int16)


@pytest.fixture
async def served(serve, tmp_path):
    """Raw feeds a window and a scalar input, and K is constant. Y is both tensors, end to end."""
    text = """g (float[2, 3] window, float[2] now) => (float[8] y) <int64[1] all = {-1}> {
        flat = Reshape(window, all)
        y = Concat <axis = 0> (flat, now)
    }"""
    point = {"name": "Raw", "dataType": "INT16", "scale": 0.5, "unit": "bar", "range": [0, 100]}
    series = {"type": "timeSeries", "size": 3, "layout": "nchw", "dataPoints": [point, {"name": "K", "constant": 7}]}
    inputs = [
        {"name": "window", **series},
        {"name": "now", "dataPoints": ["Raw", {"name": "S", "description": "Set."}]},
    ]
    outputs = ["Y", {"name": "High", "index": 7, "above": 10, "hysteresis": 5}]
    outputs.append({"name": "Small", "index": 7, "dataType": "INT8"})
    return await serve({"M": model(write_graph(tmp_path / "m.onnx", text), inputs, outputs)})


async def test_arguments_are_named_typed_and_described(served):
    inputs, outputs = await served.values("M.Predict.InputArguments", "M.Predict.OutputArguments")

    def signature(arguments):
        return [(a.Name, ua.VariantType(a.DataType.Identifier).name, a.ValueRank) for a in arguments]

    assert signature(inputs) == [("Raw", "Int16", 1), ("S", "Float", -1)]
    assert signature(outputs) == [
        ("Y", "Float", 1),
        ("High", "Boolean", -1),
        ("Small", "SByte", -1),
        ("Quality", "UInt16", -1),
    ]
    assert inputs[0].ArrayDimensions == [3]
    assert "In bar. From 0 to 100. 3 samples, the oldest first." in inputs[0].Description.Text
    assert inputs[1].Description.Text == "Set."
    assert all(argument.Description.Text for argument in outputs)


async def test_it_answers_as_a_run_would_and_touches_nothing(served):
    wanted = [1, 2, 3, 7, 7, 7, 3, 11]
    assert await served.call("M.Predict", raw([2, 4, 6]), floats(11.0)) == ("Good", [wanted, True, 11, 192])
    assert (await served.call("M.Predict", raw([2, 4, 6]), floats(9.0)))[1][1] is False  # no memory of the last caller
    assert await served.values("M.RunCount", "M.Outputs.Y", "M.Tensors.Input1.Fill", "M.Inputs.S") == [0, None, 0, None]

    for sample in (2, 4, 6):
        await served.cycle("M", Raw=sample, S=11.0)
    assert await served.value("M.Outputs.Y") == wanted


async def test_wrong_arguments_and_bad_values_are_refused(served):
    good = raw([2, 4, 6])
    for arguments, status in [
        ((raw([2, 4]), floats(1.0)), "BadInvalidArgument"),
        ((raw([2, 4, 6, 8]), floats(1.0)), "BadInvalidArgument"),
        ((raw(2), floats(1.0)), "BadInvalidArgument"),
        ((good, ua.Variant(1.0, ua.VariantType.Double)), "BadInvalidArgument"),
        ((good, floats([1.0])), "BadInvalidArgument"),
        ((good,), "BadArgumentsMissing"),
        ((good, floats(float("nan"))), "BadSensorFailure"),
        ((good, floats(300.0)), "BadOutOfRange"),
    ]:
        assert await served.call("M.Predict", *arguments) == (status, []), arguments
    status, values = await served.call("M.Predict", raw([101, 4, 6]), floats(1.0))
    assert (status, values[-1]) == ("Good", 64)
    assert await served.values("M.ErrorCount", "M.ErrorCode") == [0, 1]


async def test_other_kinds_of_input_and_of_model(serve, tmp_path):
    states = [{"name": "a", "type": "state", "from": "q"}, {"name": "b", "type": "state", "from": "p"}]
    columns = [{"name": name, "dataPoints": [name]} for name in ("Pressure", "Recipe", "Shift")]
    served = await serve(
        {
            "Half": model(identity(tmp_path / "h.onnx", "2, 2", "float16"), {"type": "tensor", "dataPoints": ["T"]}),
            "Arrays": model(
                identity(tmp_path / "a.onnx", "3, 2"), {"type": "array", "size": 3, "dataPoints": ["A", "B"]}
            ),
            "Columns": model(exports.one_hot(tmp_path / "c.onnx"), columns),
            "Failing": pair(slow(tmp_path / "f.onnx")),
            "Stateful": model(exports.lstm(tmp_path / "s.onnx"), [{"name": "x", "dataPoints": ["A", "B"]}, *states]),
        }
    )
    assert await served.call("Half.Predict", floats([[1.0, 2.0], [3.0, 4.0]])) == ("Good", [[1, 2, 3, 4], 192])
    assert await served.call("Half.Predict", floats([1e6] * 4)) == ("BadSensorFailure", [])
    answer = await served.call("Arrays.Predict", floats([1.0, 2.0, 3.0, 99.0]), floats([4.0, 5.0, 6.0]))
    assert answer == ("Good", [[1, 4, 2, 5, 3, 6], 192])
    answer = await served.call("Columns.Predict", floats(1.0), ua.Variant("dry"), ua.Variant(8, ua.VariantType.Int64))
    assert answer == ("Good", [[1, 1, 0, 0, 1], 192])
    assert await served.call("Failing.Predict", floats(1.0), floats(5.0)) == ("BadDeviceFailure", [])
    assert await served.status("Stateful.Predict") == "BadNodeIdUnknown"
