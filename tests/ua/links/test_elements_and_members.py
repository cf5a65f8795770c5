"""Addresses with `index` or `member`."""

import asyncio
import dataclasses
import struct

import numpy as np
import pytest
import yaml
from asyncua import ua

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.services import attributes
from tests.support.plcs import link
from tests.support.servers import run_command
from tests.support.waiting import until
from tests.ua.links.test_delivery import TIMED, connected

FLOAT, INT16, STRING = (ua.NodeId(kind) for kind in (binary.FLOAT, binary.INT16, binary.STRING))


def add_array(plc, name, values, ranges=True):
    def write_range(start, elements, *_):
        whole = plc.get(name)[0].copy()
        whole[start if ranges else 0] = elements[0]
        plc.set(name, whole)

    variable = plc.add(name, "Float", np.array(values, np.float32))
    variable.writable = dataclasses.replace(variable.writable, write_range=write_range)


def define(plc, name, fields, form=ua.StructureType.Structure):
    """Gives the DataType's NodeId. Its values have the encoding `name`.Binary."""
    nodes, own = plc.server.space.nodes, binary.node_id(name, 2)
    node = nodes.get(own) or nodes[plc.add_data_type(name, binary.node_id(binary.EXTENSION_OBJECT))]
    fields = [ua.StructureField(**{"ValueRank": -1, "IsOptional": False} | each) for each in fields]
    definition = ua.StructureDefinition(ua.NodeId(f"{name}.Binary", 2), ua.NodeId(22), form, fields)
    node.attributes = {ua.AttributeIds.DataTypeDefinition: ua.Variant(definition)}
    return ua.NodeId(name, 2)


def encoded(data_type, body):
    return ua.Variant(ua.ExtensionObject(ua.NodeId(f"{data_type}.Binary", 2), body))


def add_structure(plc, name, data_type, body):
    plc.add(name, "ExtensionObject", encoded(data_type.Identifier, body)).data_type = binary.from_asyncua(data_type)


def add_pump(plc):
    motor = define(plc, "Motor", [{"Name": "Current", "DataType": FLOAT}, {"Name": "Torque", "DataType": FLOAT}])
    fields = [
        {"Name": "Note", "DataType": STRING, "IsOptional": True},
        {"Name": "Spares", "DataType": motor, "ValueRank": 1},
        {"Name": "Motor", "DataType": motor},
        {"Name": "Speed", "DataType": INT16, "IsOptional": True},
    ]
    pump = define(plc, "PumpType", fields, ua.StructureType.StructureWithOptionalFields)
    add_structure(plc, "Pump", pump, struct.pack("<Iiffffh", 0b10, 1, 9, 9, 7.25, 80, -1450))


def reading(plc, a, b):
    settings = link(plc, write=["M.Outputs.X", "M.Outputs.Y", "M.Quality"])
    parts = {"M.Inputs.A": a, "M.Inputs.B": b}
    return settings | {"read": {path: part | {"node": plc.address(part["node"])} for path, part in parts.items()}}


async def test_an_array_that_feeds_two_datapoints_is_read_once(serve, plc, accounts, doubler):
    add_array(plc, "Levels", [1.5, 2.5, 3.5])
    settings = reading(plc, {"node": "Levels", "index": 2}, {"node": "Levels", "index": 0})
    served = await connected(serve, {"M": doubler(**TIMED)}, P=settings)
    await until(lambda: plc.get("X", "Y", "Quality") == [7.0, 3, 192])
    assert max(each.nodes.count("DB.Levels") for each in accounts.of("Read")) == 1

    plc.set("Levels", np.ones(2, np.float32))
    await until(lambda: plc.get("Quality") == [0])
    assert "does not exist, since the array has 2 elements, counted from 0" in await served.value("M.Error")


async def test_members_are_read_once_and_never_by_an_old_layout(serve, plc, accounts, doubler):
    add_pump(plc)
    settings = reading(plc, {"node": "Pump", "member": "Motor.Current"}, {"node": "Pump", "member": "Speed"})
    await connected(serve, {"M": doubler(**TIMED)}, P=settings)
    await until(lambda: plc.get("X", "Y", "Quality") == [14.5, -2900, 192])
    assert max(each.nodes.count("DB.Pump") for each in accounts.of("Read")) == 1

    # A download swaps two members of one size.
    define(plc, "Motor", [{"Name": "Torque", "DataType": FLOAT}, {"Name": "Current", "DataType": FLOAT}])
    plc.set("Pump", encoded("PumpType", body := struct.pack("<Iiffh", 0b10, 0, 80, 7.5, -1450)))
    await until(lambda: plc.get("X", "Quality") == [15.0, 192])
    assert {write["X"] for write in plc.writes if "X" in write} == {14.5, 15.0}

    plc.set("Pump", encoded("PumpType", body + b"\0"))
    await until(lambda: plc.get("Quality") == [0])


@pytest.mark.parametrize(
    ("address", "fault"),
    [
        ({"node": "Pump", "member": "Motor.Curent"}, "Motor.Current"),
        ({"node": "Pump", "member": "Note"}, "is a String, and does not convert"),
        ({"node": "Pump", "index": 0}, "is not an array of one dimension"),
        ({"node": "A", "member": "Current"}, "is a Float and not a structure"),
        ({"node": "Old", "member": "Current"}, "needs a DataTypeDefinition"),
    ],
)
async def test_a_part_that_cannot_be_read_is_named(serve, plc, doubler, address, fault):
    add_pump(plc)
    plc.add_data_type("OldType", binary.node_id(binary.EXTENSION_OBJECT))
    add_structure(plc, "Old", ua.NodeId("OldType", 2), b"1234")
    served = await connected(serve, {"M": doubler()}, P=reading(plc, address, {"node": "B"}))
    assert fault in await served.value("Plcs.P.Error")


def writing(plc):
    settings = link(plc, write=["M.Quality", "M.ErrorCode", "M.RunCount"])
    for output, index in (("X", 2), ("Y", 1)):
        settings["write"][f"M.Outputs.{output}"] = {"node": plc.address("Scores"), "index": index}
    return settings


async def test_elements_are_written_alone_and_read_back_only_until_they_have_changed(serve, plc, accounts, doubler):
    add_array(plc, "Scores", [-1, -1, -1, -1])
    served = await connected(serve, {"M": doubler()}, P=writing(plc))
    for count in (1, 2):
        accounts.asked.clear()
        await served.cycle("M", A=count + 0.1, B=5.0 * count)
        await until(lambda count=count: plc.get("RunCount", "Quality") == [count, 192])
        assert any("DB.Scores" in each.nodes for each in accounts.asked) == (count == 1)
    assert plc.get("Scores")[0].tolist() == pytest.approx([-1, 20, 4.2, -1])


@pytest.mark.parametrize("on_reads_too", [False, True])
async def test_a_plc_that_ignores_ranges_gives_write_failed(serve, plc, doubler, monkeypatch, on_reads_too):
    if on_reads_too:
        monkeypatch.setattr(attributes, "select", lambda value, part: value)
    add_array(plc, "Scores", [-1, -1, -1], ranges=False)
    served = await connected(serve, {"M": doubler()}, P=writing(plc))
    for count in (1, 2):
        await served.cycle("M", A=1.0 * count, B=1.0 * count)
        await until(lambda count=count: plc.get("RunCount") == [count])
        assert plc.get("Quality", "ErrorCode") == [0, 11]
    assert "ignores an IndexRange" in await served.value("M.Error")
    assert plc.get("Scores")[0].tolist() == [-1 if on_reads_too else 2, -1, -1]


async def test_what_browse_prints_for_node_opcua_can_be_pasted(serve, node_plc, doubler, tmp_path):
    await node_plc.start(parts=True)
    listing = (await asyncio.to_thread(run_command, "browse", node_plc.url, cwd=tmp_path)).stdout
    pasted = {line.split()[0]: line[line.index("{node") :] for line in listing.splitlines() if "{node" in line}
    settings = link(node_plc, write=["M.Quality"])
    for table, path, part in (
        ("read", "M.Inputs.A", "Pump.Motor.Speed"),
        ("read", "M.Inputs.B", "Levels[1]"),
        ("write", "M.Outputs.X", "Scores[2]"),
        ("write", "M.Outputs.Y", "Scores[0]"),
    ):
        settings[table][path] = yaml.safe_load(pasted[part])
    await connected(serve, {"M": doubler(collect={"every": "100ms"}, run={"everyCollects": 1})}, P=settings)

    async def is_good():
        return await node_plc.ask("get", ["Quality"]) == [192]

    await until(is_good)
    assert await node_plc.ask("getArray", "Scores") == [5, -1, -2900]
