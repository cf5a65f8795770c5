import asyncio
import json
import subprocess

from asyncua import ua
from lxml import etree

from opcua_onnx.ua.type_model import NODESET
from tests.support.needs import corpus, node_script
from tests.support.plcs import link
from tests.support.servers import run_command


async def as_served(node):
    """What import_nodeset.js prints of a node, from the live server."""
    name, is_variable = await node.read_browse_name(), await node.read_node_class() == ua.NodeClass.Variable
    kind = await node.read_type_definition()
    value = (await node.read_data_value(raise_on_bad_status=False)).Value.Value if is_variable else None
    return {
        "name": name.to_string(),
        "type": kind and kind.to_string(),
        "dataType": (await node.read_data_type()).to_string() if is_variable else None,
        "rank": await node.read_value_rank() if is_variable else None,
        "arguments": [[a.Name, a.DataType.to_string(), a.ValueRank] for a in value]
        if name.Name.endswith("putArguments")
        else None,
        "unit": getattr(value, "UnitId", None),
        "high": getattr(value, "High", None),
    }


async def test_the_exported_nodeset_imports_into_node_opcua_as_it_is_served(serve, plc, doubler, tmp_path):
    model = doubler()
    point = {"name": '3rd Floor.<"P"> & Ü', "unit": "bar", "range": [0, 16], "dataType": "INT16"}
    model["inputs"] = [{"type": "timeSeries", "size": 2, "dataPoints": [point]}]
    model["outputs"].append({"name": "All"})
    served = await serve({"M": model}, plcs={"P": link(plc)})
    whole, bare = tmp_path / "whole.xml", tmp_path / "bare.xml"
    exports = [["export-nodeset", whole], ["export-nodeset", bare, "--without-types"]]
    done = await asyncio.gather(*(asyncio.to_thread(run_command, *e, "-c", served.config_path) for e in exports))
    assert [each.returncode for each in done] == [0, 0]

    command = [*node_script("import_nodeset.js"), json.dumps([[str(whole)], [str(NODESET), str(bare)]])]
    printed = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, check=True)

    nodes = [served.node("Models"), served.node("Plcs")]
    for node in nodes:
        nodes += [child for child in await node.get_children() if child not in nodes]
    expected = {node.nodeid.to_string(): await as_served(node) for node in nodes}
    assert expected["ns=3;s=M.Predict.InputArguments"]["arguments"] == [[point["name"], "i=4", 1]]
    assert json.loads(printed.stdout.splitlines()[-1]) == [expected, expected]
    # node-opcua's loader skips the ArrayDimensions of an argument, so those are read from the file.
    arguments = etree.parse(whole).find("*[@NodeId='ns=2;s=M.Predict.InputArguments']")
    assert [length.text for length in arguments.iterfind(".//{*}Argument/{*}ArrayDimensions/{*}UInt32")] == ["2"]
    schema = etree.XMLSchema(file=str(corpus() / "UANodeSet.xsd"))
    for file in (whole, bare):
        schema.assertValid(etree.parse(file))
