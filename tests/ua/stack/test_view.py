import gc

import pytest
from asyncua import ua

from opcua_onnx.app import settle_memory
from opcua_onnx.loading.models import load_models
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT
from tests.support import graphs
from tests.support.wire import description, item, method, node, write_value


async def test_browse_keeps_to_the_maximum_and_browse_next_gives_the_rest(site):
    client = await site.connect()
    (whole,) = await client.browse([description("M")])

    assert len(whole) > 10
    assert await client.browse([description("M")], maximum=3) == [whole]

    async def status_of(asker, point, release=False):
        (result,) = await asker.ask("BrowseNext", ReleaseContinuationPoints=release, ContinuationPoints=[point])
        return result.StatusCode.name

    (first,) = await client.ask("Browse", RequestedMaxReferencesPerNode=1, NodesToBrowse=[description("M")])
    assert await status_of(await site.connect(), first.ContinuationPoint) == "BadContinuationPointInvalid"
    assert await status_of(client, first.ContinuationPoint, release=True) == "Good"
    assert await status_of(client, first.ContinuationPoint) == "BadContinuationPointInvalid"


async def test_browse_pages_to_fit_a_clients_small_messages(own):
    small, usual = await own.connect(max_message=8192), await own.connect()
    assert await small.browse([description("M")] * 90) == await usual.browse([description("M")] * 90)


async def test_browse_filters_and_paths(own):
    client = await own.connect()
    methods = description("M")
    methods.NodeClassMask = ua.NodeClass.Method
    found, parents = await client.browse([methods, description("M.Inputs.A", ua.BrowseDirection.Inverse)])
    assert {"Collect", "Run", "Reset", "Predict"} <= {reference.BrowseName.Name for reference in found}
    assert {reference.NodeClass for reference in found} == {ua.NodeClass.Method}
    assert [reference.NodeId for reference in parents] == [node("M.Inputs")]

    wrong = [description("Nothing"), description("M", direction=3), description("M", kind=ua.ObjectIds.Server)]
    assert [result.StatusCode.name for result in await client.ask("Browse", NodesToBrowse=wrong)] == [
        "BadNodeIdUnknown",
        "BadBrowseDirectionInvalid",
        "BadReferenceTypeIdInvalid",
    ]

    def path(*names):
        kind = node(ua.ObjectIds.HierarchicalReferences)
        steps = [ua.RelativePathElement(kind, False, True, ua.QualifiedName.from_string(name)) for name in names]
        return ua.BrowsePath(node(ua.ObjectIds.ObjectsFolder), ua.RelativePath(steps))

    paths = [path("3:Models", "3:M", "2:Inputs", "3:A"), path("2:Models"), path()]
    results = await client.ask("TranslateBrowsePathsToNodeIds", BrowsePaths=paths)
    assert [result.StatusCode.name for result in results] == ["Good", "BadNoMatch", "BadNothingToDo"]
    assert [target.TargetId for target in results[0].Targets] == [node("M.Inputs.A")]


async def test_an_instance_has_its_types_members_and_no_placeholders(site):
    client = await site.connect()
    level, paths = [node("M")], []
    while level:
        found = [each for references in await client.browse(list(map(description, level))) for each in references]
        level = [reference.NodeId for reference in found]
        paths += [identifier.Identifier for identifier in level]

    assert [path for path in paths if "<" in path] == []
    assert len(paths) == len(set(paths))
    assert {"M.Commands.Ack", "M.Run.OutputArguments", "M.Tensors.Input1.Fill", "M.Tensors.Output1.Name"} <= set(paths)


async def test_a_second_node_with_one_id_is_an_error(own):
    await own.start()
    builder = Builder(own.server.space, 3)
    with pytest.raises(ValueError, match=r"two nodes have the NodeId ns=3;s=M\.Quality"):
        builder.add_member(builder.find("M"), HAS_COMPONENT, builder.find("W.Quality"))


async def test_the_subscribers_of_a_deleted_node_are_told(site):
    client = await site.connect()
    await client.subscribe(item("M.Info.Digest"))
    await client.drain()

    await site.delete("M.Info")

    assert [value.StatusCode.name for _, value in await client.drain()] == ["BadNodeIdUnknown"]
    assert node("M.Info") not in [reference.NodeId for reference in (await client.browse([description("M")]))[0]]


async def test_nodes_and_their_subscribers_outlast_a_swap_of_the_model(own):
    client = await own.connect()
    await client.subscribe(item("M.Outputs.X", 1), item("M.Tensors.Input1.Fill", 2))
    await client.drain()
    before = dict(own.server.space.nodes)

    graphs.times(own.folder / "m.onnx", factor=3)
    own.app.plant.runners["M"].adopt(load_models(own.app.config)["M"])
    await client.ask("Write", NodesToWrite=[write_value("M.Inputs.A", 2.0), write_value("M.Inputs.B", 2.0)])
    await client.call(method("M.Collect"), method("M.Run"))

    assert own.server.space.nodes == before
    assert {handle: value.Value.Value for handle, value in await client.drain()} == {1: 6.0, 2: 1}


async def test_the_address_space_is_kept_out_of_garbage_collection(own):
    await own.start()
    server_object = own.server.space.standard(ua.ObjectIds.Server)
    assert any(tracked is server_object for tracked in gc.get_objects())
    try:
        settle_memory()
        assert not any(tracked is server_object for tracked in gc.get_objects())
    finally:
        gc.unfreeze()
