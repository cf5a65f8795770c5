"""Each option of an output, and units, through a real client."""

import math

import pytest
from asyncua import ua

from tests.support import exports
from tests.support.exports import model
from tests.support.graphs import identity, times, write_graph

THREE = {"dataPoints": ["A", "B", "C"]}


async def test_transforms_scaling_and_types(serve, tmp_path):
    outputs = [
        {"name": "Share", "transform": "softmax", "index": 1, "scale": 100},
        {"name": "Class", "transform": "argmax"},
        {"name": "Label", "transform": "argmax", "labels": ["none", "bearing", "seal"]},
        {"name": "Error", "transform": "reconstructionError"},
        {"name": "Raw", "index": 1, "scale": 10, "offset": 0.9, "dataType": "INT16"},
        {"name": "Clamped", "scale": 100, "dataType": "UINT8", "overflow": "clamp"},
        {"name": "Any", "index": 0, "dataType": "BOOL"},
    ]
    served = await serve({"M": model(times(tmp_path / "m.onnx", 2, "1, 3"), THREE, outputs)})
    assert await served.cycle("M", A=-0.25, B=2.0, C=1.0) == ("Good", [1, 192])

    results = await served.read(*(f"M.Outputs.{output['name']}" for output in outputs))
    assert [(result.Value.VariantType.name, result.Value.Value) for result in results] == [
        ("Float", pytest.approx(100 * math.exp(4) / (math.exp(-0.5) + math.exp(4) + math.exp(2)))),
        ("Int32", 1),
        ("String", "bearing"),
        ("Float", pytest.approx((0.25**2 + 2**2 + 1) / 3)),
        ("Int16", 40),
        ("Byte", [0, 255, 200]),
        ("Boolean", True),
    ]
    assert await served.cycle("M", B=5000.0) == ("BadOutOfRange", [])
    assert [await served.status(f"M.Outputs.{name}") for name in ("Raw", "Label")] == ["BadOutOfRange", "Good"]


async def test_a_threshold_has_hysteresis_until_a_reset(serve, tmp_path):
    outputs = [{"name": "Alarm", "above": 10, "hysteresis": 2}]
    served = await serve({"M": model(identity(tmp_path / "m.onnx", "1"), {"dataPoints": ["A"]}, outputs)})

    async def alarm(level):
        await served.cycle("M", A=float(level))
        return await served.value("M.Outputs.Alarm")

    assert [await alarm(level) for level in (9, 11, 9, 7, 9, 11)] == [False, True, True, False, False, True]
    await served.call("M.Reset")
    assert await alarm(9) is False


@pytest.mark.parametrize("classes", [[30, 10, 20], ["seal", "bearing", "none"]])
async def test_a_zipmap_is_its_probabilities_in_the_order_of_its_classes(serve, tmp_path, classes):
    outputs = ["Y", {"name": "Best", "transform": "argmax", "labels": classes}]
    served = await serve({"M": model(exports.zipmap(tmp_path / "m.onnx", classes), THREE, outputs)})
    await served.cycle("M", A=0.5, B=0.125, C=0.375)
    assert await served.values("M.Outputs.Y", "M.Outputs.Best") == [[0.5, 0.125, 0.375], str(classes[0])]


@pytest.mark.parametrize("declared", ["3", "length"])
async def test_an_output_of_varying_length_is_always_an_array(serve, tmp_path, declared):
    file = write_graph(tmp_path / "m.onnx", f"g (float[{declared}] x) => (int64[1, found] y) {{ y = NonZero(x) }}")
    served = await serve({"M": model(file, THREE | {"reshape": [3]}, ["Y", {"name": "Second", "index": 1}])})

    await served.cycle("M", A=1.0, B=0.0, C=1.0)
    assert await served.values("M.Outputs.Y", "M.Outputs.Second") == [[0, 2], 2]
    await served.cycle("M", A=0.0)
    assert await served.values("M.Outputs.Y", "M.Outputs.Second", "M.ErrorCode") == [[2], None, 9]
    await served.cycle("M", C=0.0)
    assert (await served.value("M.Outputs.Y"), await served.status("M.Outputs.Y")) == ([], "Good")


async def test_units_ranges_and_descriptions_are_shown(serve, tmp_path):
    # The ids are from the OPC Foundation's UNECE_to_OPCUA.csv.
    units = {"degC": (4408652, "°C"), "m3/h": (5067080, "m³/h"), "um": (13384, "µm"), "bags/shift": (-1, "bags/shift")}
    points = [{"name": f"P{number}", "unit": unit} for number, unit in enumerate(units)]
    outputs = [{"name": "Wear", "index": 0, "unit": "%", "range": [0, 100], "description": "Of the seal."}]
    served = await serve({"M": model(identity(tmp_path / "m.onnx", "4"), {"dataPoints": points}, outputs)})

    shown = await served.values(*(f"M.Inputs.P{number}.EngineeringUnits" for number in range(4)))
    assert [(unit.UnitId, unit.DisplayName.Text) for unit in shown] == list(units.values())
    unit, limits = await served.values("M.Outputs.Wear.EngineeringUnits", "M.Outputs.Wear.EURange")
    assert (unit.UnitId, unit.NamespaceUri) == (20529, "http://www.opcfoundation.org/UA/units/un/cefact")
    assert limits == ua.Range(0, 100)
    assert (await served.node("M.Outputs.Wear").read_description()).Text == "Of the seal."
    assert await served.cycle("M", P0=250.0, P1=0.0, P2=0.0, P3=0.0) == ("Good", [1, 192])  # the range is only shown
