import math
from datetime import UTC, datetime

import numpy as np
from asyncua import ua

from tests.support import graphs
from tests.support.clients import node_id
from tests.support.waiting import until

# The configuration's name: ONNX's, OPC UA's, and two values at the type's ends.
TYPES = {
    "FLOAT": ("float", "Float", [float(np.finfo(np.float32).max), 2.0**-149]),
    "DOUBLE": ("double", "Double", [-1.7976931348623157e308, 0.1]),
    "INT8": ("int8", "SByte", [-128, 127]),
    "INT16": ("int16", "Int16", [-(2**15), 2**15 - 1]),
    "INT32": ("int32", "Int32", [-(2**31), 2**31 - 1]),
    "INT64": ("int64", "Int64", [-(2**63), 2**63 - 1]),
    "UINT8": ("uint8", "Byte", [0, 255]),
    "UINT16": ("uint16", "UInt16", [0, 2**16 - 1]),
    "UINT32": ("uint32", "UInt32", [0, 2**32 - 1]),
    "UINT64": ("uint64", "UInt64", [2**53 + 1, 2**64 - 1]),
    "BOOL": ("bool", "Boolean", [False, True]),
    "FLOAT16": ("float16", "Float", [65504.0, -0.5]),
    "STRING": ("string", "String", ["", "Lüfter 風"]),
}


def whole(file, **block):
    return {"file": file, "inputs": [block], "outputs": [{"name": "All"}]}


async def test_every_data_type_passes_exactly_through_every_input_type(serve, tmp_path):
    models = {}
    for name, (element, _, _) in TYPES.items():
        file = graphs.identity(tmp_path / f"{name}.onnx", element=element)
        models[name] = graphs.pair(file, inputs=[{"dataType": name, "dataPoints": ["A", "B"]}])
        for kind in ("array", "timeSeries"):
            models[f"{name}-{kind}"] = whole(file, type=kind, size=2, dataPoints=["A"])
    served = await serve(models)
    events = await served.events()

    for name, (_, wire, ends) in TYPES.items():
        await served.cycle(name, A=ends[0], B=ends[1])
        await served.cycle(f"{name}-array", A=ends)
        for value in ends:
            await served.cycle(f"{name}-timeSeries", A=value)
        paths = [f"{name}.Outputs.X", f"{name}.Outputs.Y", f"{name}-array.Outputs.All"]
        results = await served.read(*paths, f"{name}-timeSeries.Outputs.All", f"{name}.Tensors.Input1.LastFed")
        assert [result.Value.Value for result in results] == [*ends, ends, ends, ends], name
        assert {(result.Value.VariantType.name, result.StatusCode.name) for result in results} == {(wire, "Good")}

    await until(lambda: len(events) == 3 * len(TYPES))
    told = [[getattr(value, "Value", value) for value in event.OutputValues] for event in events]
    assert told == [values for _, _, ends in TYPES.values() for values in (ends, [ends], [ends])]


async def test_three_input_types_and_several_types_feed_one_model(serve, tmp_path):
    file = graphs.write_graph(
        tmp_path / "m.onnx",
        """g (int32[1, 2] s, float[3, 2] a, double[batch, 2, 2] w) => (float[1, 2] ys, float[3, 2] ya, int64[2, 2] yw)
        <int64[1] first = {0}> {
            ys = Cast <to = 1> (s)
            ya = Identity(a)
            rows = Squeeze(w, first)
            yw = Cast <to = 7> (rows)
        }""",
    )
    inputs = [
        {"name": "s", "dataPoints": ["Q", "P"]},
        {"name": "a", "type": "array", "size": 3, "dataPoints": ["U", "V"]},
        {"name": "w", "type": "timeSeries", "size": 2, "dataPoints": ["P", "3rd Floor.T"]},
    ]
    outputs = [{"name": name, "tensor": name} for name in ("ys", "ya", "yw")]
    outputs.append({"name": "Last", "tensor": "ya", "index": 5})
    served = await serve({"M": {"file": file, "inputs": inputs, "outputs": outputs}})

    assert await served.call("M.Collect") == ("BadWaitingForInitialData", [])
    first = {"P": 1, "Q": 2, "U": [1.0, 2.0, 3.0], "V": [4.0, 5.0, 6.0, 7.0], "3rd Floor.T": 10.0}
    assert await served.cycle("M", **first) == ("BadWaitingForInitialData", [])
    assert await served.values("M.Ready", "M.Tensors.Input3.Fill", "M.RunId") == [False, 1, 0]
    await served.write({"M.Inputs.P": 3, "M.Inputs.3rd Floor.T": 20.0})
    assert await served.call("M.Collect") == ("Good", [True])
    assert await served.call("M.Run") == ("Good", [1, 192])

    values = await served.values(*(f"M.Outputs.{output['name']}" for output in outputs))
    assert values == [[2, 3], [1, 4, 2, 5, 3, 6], [1, 10, 3, 20], 6]
    shapes = await served.values(*(f"M.Tensors.{name}.Shape" for name in ("Input1", "Input2", "Input3", "Output3")))
    assert shapes == [[1, 2], [3, 2], [1, 2, 2], [2, 2]]


async def test_outputs_are_picked_by_index_from_a_vector_or_a_column(serve, tmp_path):
    shapes = {"Vector": "2", "Column": "2, 1"}
    served = await serve({n: graphs.pair(graphs.times(tmp_path / f"{n}.onnx", shape=s)) for n, s in shapes.items()})
    for name in shapes:
        await served.cycle(name, A=1.0, B=2.0)
        assert await served.values(f"{name}.Outputs.X", f"{name}.Outputs.Y") == [2, 4]


async def test_a_refused_write_leaves_the_old_value(serve, tmp_path, caplog):
    file = graphs.identity(tmp_path / "m.onnx")
    points = ["A", {"name": "B", "constant": 7}]
    models = {"M": whole(file, dataPoints=points), "V": whole(file, type="array", size=2, dataPoints=["A"])}
    served = await serve(models)
    await served.cycle("M", A=1.0)
    await served.cycle("V", A=[1.0, 2.0])
    kind = ua.VariantType

    for path, variant, status in [
        ("M.Inputs.A", ua.Variant(9.0, kind.Double), "BadTypeMismatch"),
        ("M.Inputs.A", ua.Variant([9.0], kind.Float), "BadTypeMismatch"),
        ("M.Inputs.A", ua.Variant("9"), "BadTypeMismatch"),
        ("M.Inputs.A", ua.Variant(), "BadTypeMismatch"),
        ("V.Inputs.A", ua.Variant([9.0], kind.Float), "BadTypeMismatch"),
        ("V.Inputs.A", ua.Variant(9.0, kind.Float), "BadTypeMismatch"),
        ("V.Inputs.A", ua.Variant([[9.0], [9.0]], kind.Float), "BadTypeMismatch"),
        ("M.Inputs.B", ua.Variant(9.0, kind.Float), "BadNotWritable"),
        ("M.Outputs.All", ua.Variant([9.0, 9.0], kind.Float), "BadNotWritable"),
        ("M.Quality", ua.Variant(0, kind.UInt16), "BadNotWritable"),
        ("M.Commands.Ack", ua.Variant(1, kind.UInt32), "BadNotWritable"),
        ("M.SampleCount", ua.Variant(-1, kind.Int32), "BadTypeMismatch"),
    ]:
        before = await served.read(path)
        assert await served.write({path: variant}) == [status], (path, variant)
        assert await served.read(path) == before
    assert "it takes Float" in caplog.text


async def test_a_written_status_and_timestamp_are_kept_and_judged(serve, tmp_path):
    served = await serve({"M": graphs.pair(graphs.identity(tmp_path / "m.onnx"))})
    then = datetime(2020, 1, 2, tzinfo=UTC)

    def sample(status):
        code = ua.StatusCode(getattr(ua.StatusCodes, status))
        return ua.DataValue(ua.Variant(1.0, ua.VariantType.Float), code, SourceTimestamp=then)

    assert await served.cycle("M", A=sample("UncertainSensorNotAccurate"), B=2.0) == ("Good", [1, 64])
    point, output = await served.read("M.Inputs.A", "M.Outputs.X")
    assert (point.StatusCode.name, point.SourceTimestamp) == ("UncertainSensorNotAccurate", then)
    assert (output.Value.Value, output.StatusCode.name) == (1, "UncertainSubNormal")

    for bad in (sample("BadSensorFailure"), math.nan):
        assert await served.cycle("M", A=bad) == ("BadSensorFailure", [])
        assert await served.values("M.Outputs.Y", "M.Quality", "M.ErrorCode") == [None, 0, 3]
    assert await served.value("M.Error") == "A is NaN"


async def test_an_array_can_be_written_in_ranges(serve, tmp_path):
    served = await serve({"M": whole(graphs.identity(tmp_path / "m.onnx"), type="array", size=2, dataPoints=["A"])})

    async def write_element(index):
        value = ua.DataValue(ua.Variant([index + 1.0], ua.VariantType.Float))
        write = ua.WriteValue(node_id("M.Inputs.A"), ua.AttributeIds.Value, str(index), value)
        return (await served.client.uaclient.write(ua.WriteParameters([write])))[0].name

    assert [await write_element(1), await write_element(2)] == ["Good", "BadIndexRangeNoData"]
    assert await served.status("M.Inputs.A") == (await served.call("M.Collect"))[0] == "BadWaitingForInitialData"
    await write_element(0)
    await served.call("M.Collect")
    await served.call("M.Run")
    assert await served.value("M.Outputs.All") == [1, 2]


async def test_a_value_that_does_not_fit_the_tensor_is_bad_input_and_never_wraps(serve, tmp_path):
    points = [{"name": "A", "dataType": "INT32"}, {"name": "B", "dataType": "DOUBLE", "overflow": "clamp"}]
    small = graphs.pair(graphs.identity(tmp_path / "i.onnx", element="int8"), inputs=[{"dataPoints": points}])
    served = await serve({"Small": small, "Half": graphs.pair(graphs.identity(tmp_path / "h.onnx", element="float16"))})
    await served.cycle("Small", A=-128, B=1e9)
    assert await served.values("Small.Outputs.X", "Small.Outputs.Y") == [-128, 127]
    assert await served.cycle("Small", A=128) == await served.cycle("Half", A=1e5, B=0.0) == ("BadSensorFailure", [])
    assert await served.value("Small.Error") == "A is 128, which does not fit INT8"
