import numpy as np
import pytest

from opcua_onnx.ua.stack.encoding.binary import node_id
from tests.support import graphs
from tests.support.plcs import link
from tests.support.waiting import until

TIMED = {"collect": {"every": "20ms"}, "run": {"everyCollects": 1}}


async def test_64_bit_integers_strings_and_times_arrive_exactly(serve, plc, tmp_path):
    cases = {"int64": ("Int64", -(2**63) + 1), "uint64": ("UInt64", 2**64 - 1), "string": ("String", "Kühl 7")}
    models, settings = {}, link(plc)
    for element, (kind, value) in cases.items():
        file = graphs.identity(tmp_path / f"{element}.onnx", "1", element)
        models[kind] = {"file": file, "inputs": [{"dataPoints": ["In"]}], "outputs": [{"name": "Out", "index": 0}]}
        for section, member, held, start in (
            ("read", "Inputs.In", kind, value),
            ("write", "Outputs.Out", kind, type(value)()),
            ("write", "Quality", "Byte", 0),
            ("write", "UpdateTime", "DateTime", 0),
        ):
            plc.add(f"{kind}.{member}", held, start)
            settings[section][f"{kind}.{member}"] = plc.address(f"{kind}.{member}")
    served = await serve(models, plcs={"P": settings})
    await served.wait_for("Plcs.P.Connected", True)

    for kind, value in cases.values():
        for method in ("Collect", "Run"):
            await served.call(f"{kind}.{method}")
        await until(lambda kind=kind: plc.get(f"{kind}.Quality") == [192])
        assert plc.get(f"{kind}.Outputs.Out") == [value]
        assert plc.get(f"{kind}.UpdateTime") == [await served.value(f"{kind}.UpdateTime")]


async def test_a_vendor_type_counts_as_the_built_in_type_above_it(serve, plc, doubler):
    word = plc.add_data_type("WORD", node_id(5))
    plc.variable("Quality").data_type = plc.add_data_type("STATUS_WORD", word)
    plc.add("Mode", "Int32", 3).data_type = plc.add_data_type("MODE", node_id(29))  # an Enumeration
    plc.variable("X").data_type = node_id(26)  # any Number
    settings = link(plc, ["M.Inputs.A"], ["M.Outputs.Y", "M.Outputs.X", "M.Quality"])
    settings["read"]["M.Inputs.B"] = plc.address("Mode")
    await serve({"M": doubler(**TIMED)}, plcs={"P": settings})
    await until(lambda: plc.get("X", "Y", "Quality") == [3.0, 6, 192])


@pytest.mark.parametrize("kind", ["Boolean", "SByte"])
async def test_a_quality_needs_a_tag_that_tells_good_from_uncertain(serve, plc, doubler, kind):
    plc.remove("Quality")
    plc.add("Quality", kind)
    served = await serve({"M": doubler()}, plcs={"P": link(plc, write=["M.Outputs.X", "M.Quality"])})
    await served.wait_for("Plcs.P.Connected", True)
    await served.cycle("M", A=1.0, B=1.0)
    await served.wait_for("M.ErrorCode", 11)
    assert "cannot hold 0, 64 and 192" in await served.value("M.Error")
    assert plc.writes == []


async def test_an_output_arrives_once_its_tag_has_been_widened(serve, plc, doubler):
    plc.set("B", 20_000)
    write = ["M.Outputs.Y", "M.Quality", "M.ErrorCode"]
    await serve({"M": doubler(**TIMED)}, plcs={"P": link(plc, ["M.Inputs.A", "M.Inputs.B"], write)})
    await until(lambda: plc.get("ErrorCode") == [11])
    plc.remove("Y")
    plc.add("Y", "Int32")
    await until(lambda: plc.get("Y", "Quality") == [40_000, 192])


async def test_an_array_of_another_length_is_not_written(serve, plc, doubler):
    plc.add("All", "Float", np.zeros(3, np.float32))
    model = doubler(**TIMED) | {"outputs": ["All"]}
    served = await serve(
        {"M": model}, plcs={"P": link(plc, ["M.Inputs.A", "M.Inputs.B"], ["M.Outputs.All", "M.Quality"])}
    )
    await served.wait_for("M.ErrorCode", 11)
    await until(lambda: "has 2 elements, where the PLC has 3" in served.app.links[0].error.value)
    assert plc.get("Quality") == [0]


async def test_namespaces_may_grow_and_move_under_a_live_session(serve, plc, doubler):
    settings = link(plc) | {"read": {f"M.Inputs.{name}": f"nsu=urn:test:plc;s=DB.{name}" for name in "AB"}}
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": settings})
    await served.wait_for("M.Outputs.X", 3.0)

    looks = []
    plc.set_namespaces("urn:test:plc", "urn:test:new")
    namespaces = plc.server.space.standard(2255)
    namespaces.refresh = lambda: looks.append(1)
    await until(lambda: len(looks) >= 3)
    namespaces.refresh = None
    assert await served.values("Plcs.P.Connected", "Plcs.P.ReconnectCount") == [True, 0]

    plc.set_namespaces("urn:test:new", "urn:test:plc")
    plc.set("A", 5.0)
    await served.wait_for("M.Outputs.X", 10.0)
    assert await served.value("Plcs.P.ReconnectCount") == 1
