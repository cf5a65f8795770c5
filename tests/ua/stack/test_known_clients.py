"""Request sequences like those of an S7-1500 and of UaExpert. Neither product is run."""

from asyncua import ua

from tests.support.wire import description, event_item, field, method, node, value_id, write_value

Ids, Attribute = ua.ObjectIds, ua.AttributeIds
COMMON = {"NodeId", "NodeClass", "BrowseName", "DisplayName"}
MANDATORY = {  # Part 3, 5.9
    ua.NodeClass.Object: {"EventNotifier"},
    ua.NodeClass.Variable: {"Value", "DataType", "ValueRank", "AccessLevel", "UserAccessLevel", "Historizing"},
    ua.NodeClass.Method: {"Executable", "UserExecutable"},
    ua.NodeClass.ObjectType: {"IsAbstract"},
    ua.NodeClass.VariableType: {"DataType", "ValueRank", "IsAbstract"},
    ua.NodeClass.ReferenceType: {"IsAbstract", "Symmetric"},
    ua.NodeClass.DataType: {"IsAbstract"},
}


async def test_a_plc_with_small_buffers_writes_an_array_whole_and_in_ranges_calls_and_reads(own):
    plc = await own.connect(buffer=8192)
    (namespaces,) = await plc.values(Ids.Server_NamespaceArray)
    index = namespaces.index("urn:opcua-onnx:models")
    names = [ua.NodeId(path, index) for path in ("W.Inputs.Wave", "W.Outputs.Twice", "W.Quality")]
    wave, twice, quality = registered = (await plc.ask("RegisterNodes", NodesToRegister=names)).RegisteredNodeIds

    async def run():
        results = await plc.call(method("W.Collect")) + await plc.call(method("W.Run"))
        assert [result.StatusCode.name for result in results] == ["Good", "Good"]
        return await plc.values(twice, quality)

    rising = [float(number) for number in range(2048)]
    for start in range(0, 2048, 512):
        assert (await plc.read(wave))[0].StatusCode.name == "BadWaitingForInitialData"
        assert await plc.write(wave, rising[start : start + 512], f"{start}:{start + 511}") == "Good"
    assert await run() == [[2 * value for value in rising], 192]

    bare = write_value(wave, rising[::-1])
    bare.Value.StatusCode = None
    assert [result.name for result in await plc.ask("Write", NodesToWrite=[bare])] == ["Good"]
    assert await run() == [[2 * value for value in rising[::-1]], 192]
    assert await plc.values(value_id(twice, index_range="2046:2047")) == [[2.0, 0.0]]
    assert 8000 < plc.largest_chunk <= 8192
    await plc.ask("UnregisterNodes", NodesToUnregister=registered)
    await plc.ask("CloseSession")


async def test_a_browsing_client_pages_through_the_tree_and_reads_all_attributes_of_every_node(own):
    client = await own.connect()
    level, known = [node(Ids.RootFolder)], {}
    while level:
        pages = await client.browse([description(each, kind=Ids.References) for each in level], maximum=25)
        new = {each.NodeId: each for references in pages for each in references if each.NodeId not in known}
        known, level = known | new, list(new)
    assert {node("M.Predict.InputArguments"), node(Ids.Server_ServerStatus_State), ua.NodeId(1101, 2)} <= known.keys()

    references = list(known.values())
    for start in range(0, len(references), 300):
        batch = references[start : start + 300]
        results = iter(await client.read(*(value_id(each.NodeId, number) for each in batch for number in Attribute)))
        for reference in batch:
            check_attributes(reference, {number.name: next(results) for number in Attribute})


def check_attributes(reference, results):
    given = {name: each for name, each in results.items() if each.StatusCode.name != "BadAttributeIdInvalid"}
    assert COMMON | MANDATORY[reference.NodeClass] <= given.keys(), reference
    for name, result in given.items():
        assert result.StatusCode.name in ("Good", *["BadWaitingForInitialData"] * (name == "Value")), (reference, name)
    assert {name: given[name].Value.Value for name in COMMON} == {name: getattr(reference, name) for name in COMMON}


async def test_an_event_view_that_asks_for_the_fields_of_alarms_gets_the_base_fields(own):
    client = await own.connect()
    base = ["EventId", "EventType", "SourceName", "Time", "Message", "Severity"]
    alarm = [
        ua.SimpleAttributeOperand(node(Ids.ConditionType), None, Attribute.NodeId),
        ua.SimpleAttributeOperand(node(Ids.ConditionType), [], Attribute.NodeId),
        *(field(name, Ids.ConditionType) for name in ("ConditionName", "BranchId", "Retain")),
        *(field(name, Ids.AcknowledgeableConditionType) for name in ("AckedState/Id", "ConfirmedState/Id")),
        *(field(name) for name in ("ActiveState", "ActiveState/Id", "ActiveState/EffectiveDisplayName")),
    ]
    await client.subscribe(event_item(Ids.Server, base + alarm, queue=2**32 - 1))
    assert client.created[0].FilterResult == ua.ExtensionObject()
    unknown = ua.Variant(0, ua.VariantType.UInt32)
    (refresh,) = await client.call(
        ua.CallMethodRequest(node(Ids.ConditionType), node(Ids.ConditionType_ConditionRefresh), [unknown])
    )
    assert refresh.StatusCode.name == "BadSubscriptionIdInvalid"

    await client.write("W.Inputs.Wave", [1.0] * 2048)
    await client.call(method("W.Collect"), method("W.Run"))

    ((_, values),) = await client.drain()
    event = dict(zip(base, values, strict=False))
    assert all(event.values())
    assert (event["EventType"], event["SourceName"]) == (ua.NodeId(1101, 2), "W")
    assert event["Message"].Text.startswith("W has run")
    assert values[len(base) :] == [None] * len(alarm)
