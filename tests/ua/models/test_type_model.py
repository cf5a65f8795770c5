"""The NodeSet file, and the served instances held to it by browsing."""

import csv

from asyncua import ua
from lxml import etree

from opcua_onnx.ua.type_model import NODESET
from tests.support import graphs
from tests.support.needs import corpus

IDS = ua.ObjectIds
MANDATORY, MANDATORY_PLACEHOLDER = (
    ua.NodeId(IDS.ModellingRule_Mandatory),
    ua.NodeId(IDS.ModellingRule_MandatoryPlaceholder),
)


def declared_nodes():
    return {node.get("NodeId"): node for node in etree.parse(NODESET).getroot() if node.get("NodeId")}


def test_the_nodeset_is_valid_against_the_foundations_schema():
    etree.XMLSchema(file=corpus() / "UANodeSet.xsd").assertValid(etree.parse(NODESET))


def test_the_csv_lists_exactly_the_nodes_of_the_nodeset():
    nodes = declared_nodes()

    def symbol(node):
        name, parent = node.get("SymbolicName") or node.get("BrowseName").split(":")[-1], node.get("ParentNodeId")
        return f"{symbol(nodes[parent])}_{name}" if parent else name

    expected = [[symbol(n), key.removeprefix("ns=1;i="), etree.QName(n).localname[2:]] for key, n in nodes.items()]
    assert list(csv.reader(NODESET.with_name("OpcuaOnnx.NodeIds.csv").read_text().splitlines())) == expected
    assert len({name for name, _, _ in expected}) == len(expected)


async def children(node):
    return await node.get_references(IDS.HierarchicalReferences, ua.BrowseDirection.Forward)


async def lineage(client, type_id):
    found = [type_id]
    while above := await client.get_node(found[-1]).get_references(IDS.HasSubtype, ua.BrowseDirection.Inverse):
        found.append(above[0].NodeId)
    return found


async def members(client, sources):
    """By BrowseName: the reference to each declaration, and its modelling rule. The first source wins."""
    found = {}
    for source in sources:
        for reference in await children(client.get_node(source)):
            if rules := await client.get_node(reference.NodeId).get_references(IDS.HasModellingRule):
                found.setdefault(reference.BrowseName.to_string(), (reference, rules[0].NodeId))
    return found


async def hold_to_type(client, instance, declaration, checked):
    """Both are ReferenceDescriptions."""
    node, path = client.get_node(instance.NodeId), instance.NodeId.Identifier
    checked.add(path)
    assert (await node.read_description()).Text, path
    kinds = [] if instance.TypeDefinition.is_null() else await lineage(client, instance.TypeDefinition)
    if declaration:
        declared = client.get_node(declaration.NodeId)
        assert (instance.NodeClass, instance.ReferenceTypeId) == (declaration.NodeClass, declaration.ReferenceTypeId)
        assert declaration.TypeDefinition in kinds or instance.NodeClass == ua.NodeClass.Method, path
        if instance.NodeClass == ua.NodeClass.Variable:
            assert await declared.read_data_type() in await lineage(client, await node.read_data_type()), path
            rank, own_rank = await declared.read_value_rank(), await node.read_value_rank()
            assert own_rank in ((-1, 1) if rank == ua.ValueRank.ScalarOrOneDimension else (rank,)), path
    if instance.NodeClass == ua.NodeClass.Variable:
        value = (await node.read_data_value(raise_on_bad_status=False)).Value
        if value.Value is not None:
            assert value.is_array == (await node.read_value_rank() == 1), path
            wire = ua.NodeId(value.VariantType.value)
            assert wire in await lineage(client, await node.read_data_type()), path

    wanted = await members(client, [declaration.NodeId, *kinds] if declaration else kinds)
    present = {child.BrowseName.to_string(): child for child in await children(node)}
    assert {name for name, (_, rule) in wanted.items() if rule == MANDATORY} <= present.keys(), path
    for name, child in present.items():
        label = child.BrowseName.Name
        assert child.NodeId == ua.NodeId(f"{path}.{label}", 3)
        placeholders = [key for key in wanted if key.startswith("2:<")]
        match = (
            [name] if name in wanted else [key for key in placeholders if len(placeholders) == 1 or key[3:-1] in label]
        )
        assert match or name.endswith("Arguments"), f"{path}.{label} is not in its type"
        assert "<" not in label
        await hold_to_type(client, child, wanted[match[0]][0] if match else None, checked)


async def test_every_instance_keeps_to_its_type_and_every_node_has_a_description(serve, tmp_path):
    file = graphs.times(tmp_path / "m.onnx")
    points = [{"name": "A", "unit": "degC"}, {"name": "B", "range": [0, 1]}]
    outputs = [{"name": "X", "index": 0, "unit": "%", "range": [0, 100]}, {"name": "All"}]
    array = [{"type": "array", "size": 2, "dataPoints": ["A"]}]
    models = {
        "M": graphs.pair(file, inputs=[{"dataPoints": points}], outputs=outputs),
        "V": graphs.pair(file, inputs=array),
    }
    served = await serve(models)
    client, checked = served.client, set()
    await served.cycle("M", A=1.0, B=1.0)
    assert (await client.get_namespace_array())[2:] == ["urn:opcua-onnx:types", "urn:opcua-onnx:models"]

    for model in await served.node("Models").get_references(IDS.Organizes, ua.BrowseDirection.Forward):
        assert (model.TypeDefinition, model.BrowseName.NamespaceIndex) == (ua.NodeId(1001, 2), 3)
        await hold_to_type(client, model, None, checked)

    ours = [node for node in served.app.server.space.nodes.values() if repr(node).startswith(("ns=2;", "ns=3;"))]
    checked |= {"Models", "Models.ReloadConfiguration", "Models.ReloadConfiguration.OutputArguments", "Plcs"}
    assert {repr(node)[7:] for node in ours if repr(node).startswith("ns=3;")} == checked
    assert {repr(node).replace("ns=2", "ns=1") for node in ours} >= declared_nodes().keys()
    nodes = [client.get_node(repr(node)) for node in ours]
    descriptions = await client.read_attributes(nodes, ua.AttributeIds.Description)
    assert [node for node, text in zip(nodes, descriptions, strict=True) if not text.Value.Value.Text] == []
    assert (await served.node("M.Inputs.A").read_browse_name()).NamespaceIndex == 3
    assert await served.value("M.Outputs.X.EURange") == ua.Range(0, 100)
