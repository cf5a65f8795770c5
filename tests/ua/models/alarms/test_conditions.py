"""Part 9, as an alarm client sees it."""

import asyncio
import json
import math
import time

from asyncua import ua
from lxml import etree

from opcua_onnx.ua.nodeset_export import export_nodeset
from tests.support import graphs
from tests.support.alarms import IDS, WORN, alarm_item, worn
from tests.support.needs import corpus, node_script
from tests.support.plcs import link
from tests.support.secured import login, secure
from tests.support.waiting import until
from tests.support.wire import node

START, END, REQUIRED = (node(getattr(IDS, f"Refresh{name}EventType")) for name in ("Start", "End", "Required"))
ALARM = node(IDS.OffNormalAlarmType)


def kinds(events):
    return [event["EventType"] for event in events]


async def test_the_cycle_of_an_alarm_reaches_every_notifier_and_the_journal(serve, watch, tmp_path):
    served = await serve({"M": worn(tmp_path)}, server={"history": {}})
    client = await watch(served)
    above = await watch(served, alarm_item("M", 1), alarm_item("Models", 2))

    await served.cycle("M", A=1)
    await served.cycle("M", A=11)
    (raised,) = await client.events()
    assert [event | {"handle": 0} for event in await above.events()] == [raised, raised]
    assert (raised["ConditionId"], raised["EventType"], raised["SourceName"]) == (node(WORN), ALARM, "M")
    assert (raised["Message"].Text, raised["Severity"], raised["Quality"].name) == ("Check the bearing", 700, "Good")
    assert await served.values(f"{WORN}.EventId", f"{WORN}.ActiveState.Id") == [raised["EventId"], True]

    await served.cycle("M", A=1)
    assert await client.states() == [(False, False, True)]
    await served.cycle("M", A=11)
    assert await client.states() == [(True, False, True)]
    assert await client.acknowledge(event_id=raised["EventId"]) == "BadEventIdUnknown"
    assert await client.acknowledge("x" * 1001) == "BadInvalidArgument"
    assert await client.call("AddComment", client.event_id, ua.LocalizedText("Ordered\none")) == "Good"
    assert await client.acknowledge() == "Good"
    commented, acknowledged = await client.events()
    assert (commented["AckedState/Id"], acknowledged["AckedState/Id"], acknowledged["Retain"]) == (False, True, True)
    assert (acknowledged["Comment"].Text, acknowledged["ClientUserId"]) == ("Ordered one", "anonymous")
    assert await client.acknowledge() == "BadConditionBranchAlreadyAcked"

    await served.cycle("M", A=math.nan)
    (unknown,) = await client.events()
    assert (unknown["ActiveState/Id"], unknown["Quality"].name) == (True, "BadSensorFailure")
    assert (await served.value(f"{WORN}.Active"), await served.status(f"{WORN}.Active")) == (True, "Good")
    await served.cycle("M", A=1)
    assert await client.states() == [(False, True, False)]

    async def journal():
        entries = await served.app.plant.runners["M"].history.journal(0, time.time_ns())
        return [entry.text for entry in entries[::-1] if entry.kind == "alarm"]

    async def is_written():
        return len(await journal()) == 6

    await until(is_written)
    assert (await journal())[2:] == [
        "Worn is active: Check the bearing",
        "Worn has a comment by anonymous: Ordered one",
        "Worn was acknowledged by anonymous",
        "Worn has cleared",
    ]


async def test_a_disabled_alarm_is_silent_and_is_raised_anew_when_enabled(serve, watch, tmp_path):
    served = await serve({"M": worn(tmp_path)})
    client = await watch(served)
    await served.cycle("M", A=11)
    assert [await client.call(name) for name in ("Enable", "Disable", "Disable")] == [
        "BadConditionAlreadyEnabled",
        "Good",
        "BadConditionAlreadyDisabled",
    ]
    assert await client.states() == [(True, False, True), (None, None, False)]
    assert await client.acknowledge() == await served.status(f"{WORN}.ActiveState.Id") == "BadConditionDisabled"
    for level in (1, math.nan, 11):
        await served.cycle("M", A=level)
    assert await client.events() == []
    assert await served.values(f"{WORN}.Active", f"{WORN}.Unacknowledged", "M.Outputs.Worn") == [False, False, True]

    assert (await served.call(f"{WORN}.Enable"))[0] == "Good"
    assert await client.states() == [(True, False, True)]


async def test_a_refresh_sends_each_item_the_retained_alarms_below_its_notifier(serve, watch, tmp_path):
    served = await serve({name: worn(tmp_path) for name in "MNO"})
    await served.cycle("M", A=11)
    await served.cycle("N", A=11)
    items = alarm_item(queue=2), alarm_item("N", 1), alarm_item(handle=2, kind=IDS.AuditEventType)
    client, other = await watch(served, *items), await watch(served)

    assert await client.refresh() == "Good"
    events = await client.events()
    assert [kinds(e for e in events if e["handle"] == handle) for handle in range(3)] == [
        [START, ALARM, ALARM, END],
        [START, ALARM, END],
        [START, END],
    ]
    assert await served.value("N.Alarms.Worn.EventId") == client.event_id
    assert await other.events() == []

    assert await client.refresh(client.client.created[1].MonitoredItemId) == "Good"
    assert [event["handle"] for event in await client.events()] == [1, 1, 1]
    assert await client.refresh(999) == "BadMonitoredItemIdInvalid"
    assert await client.refresh(subscription=other.subscription) == "BadUserAccessDenied"
    assert [await client.refresh(), await client.refresh()] == ["Good", "BadRefreshInProgress"]
    await client.events()

    for level in (1, 11, 1):
        await served.cycle("M", A=level)
    assert kinds(await client.events()) == [node(IDS.EventQueueOverflowEventType), ALARM, ALARM, REQUIRED]

    served.app.plant.remove("N")
    assert sorted((event["handle"], event["Retain"]) for event in await client.events()) == [(0, False), (1, False)]


async def test_a_server_without_alarms_has_no_nodes_for_them_and_answers_a_refresh(serve, watch, tmp_path):
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))})
    client = await watch(served)
    assert await client.refresh() == "Good"
    assert kinds(await client.events()) == [START, END]
    assert await served.status("M.Commands.Acknowledge") == "BadNodeIdUnknown"
    assert served.app.plant.runners["M"].alarms == []


async def test_every_variable_of_an_alarm_has_a_value_and_the_export_is_valid(serve, tmp_path):
    served = await serve({"M": worn(tmp_path, alarm={})})
    exported = etree.fromstring(export_nodeset(served.app.server.space, with_types=True))
    paths = [each.get("NodeId").partition(";s=")[2] for each in exported.iterfind("{*}UAVariable")]
    paths = [path for path in paths if path.startswith("M.Alarm")]
    assert {"M.Alarm.Active", f"{WORN}.Unacknowledged", f"{WORN}.Acknowledge.InputArguments"} < set(paths)
    for path, result in zip(paths, await served.read(*paths), strict=True):
        declared = (await served.node(path).read_data_type()).Identifier
        sent = {IDS.UtcTime: IDS.DateTime, IDS.Argument: IDS.Structure}.get(declared, declared)
        assert (result.StatusCode.name, result.Value.VariantType.value) == ("Good", sent), path
    assert await served.value(f"{WORN}.InputNode") == node("M.Outputs.Worn")
    conditions = await served.node("M").get_referenced_nodes(IDS.HasCondition)
    assert [each.nodeid for each in conditions] == [node("M.Alarm"), node(WORN)]
    etree.XMLSchema(file=corpus() / "UANodeSet.xsd").assertValid(exported)


async def test_node_opcuas_alarm_client_lists_acknowledges_and_sees_it_clear(serve, tmp_path):
    command, served = node_script("alarms.js"), await serve({"M": worn(tmp_path)})
    await served.cycle("M", A=11)
    process = await asyncio.create_subprocess_exec(
        *command, served.url, tmp_path / "pki", stdout=asyncio.subprocess.PIPE
    )
    try:
        output = (await asyncio.wait_for(process.communicate(), 120))[0].decode()
    finally:
        if process.returncode is None:
            process.kill()
    listed = {"id": WORN, "message": "Check the bearing", "severity": 700, "active": True}
    assert json.loads(next(line for line in output.splitlines() if line.startswith("[["))) == [
        [listed | {"acked": False, "comment": ""}],
        "Good",
        [listed | {"acked": True, "comment": "Seen"}],
        [],
    ]


async def test_a_plc_does_the_whole_cycle_by_tags_and_a_number_found_on_connecting_does_nothing(serve, plc, tmp_path):
    plc.add("Acknowledge", "UInt32", 7)
    for name in ("Active", "Unacknowledged"):
        plc.add(name, "Boolean", False)
    plc.set("A", 11.0)
    settings = link(plc, ["M.Inputs.A", "M.Commands.Acknowledge"], [f"{WORN}.Active", f"{WORN}.Unacknowledged"])
    model = worn(tmp_path, collect={"every": "20ms"}, run={"everyCollects": 1})
    served = await serve({"M": model}, plcs={"P": settings})

    async def shows(*tags):
        await until(lambda: plc.get("Active", "Unacknowledged") == list(tags))

    await shows(True, True)
    assert await served.write({"M.Commands.Acknowledge": 1}) == ["BadNotWritable"]
    await plc.stop()
    await served.wait_for("M.ErrorCode", 4)
    plc.set("Acknowledge", 8)
    plc.set("Active", False)
    await plc.start()
    await served.wait_for("M.Commands.Acknowledge", 8)
    await shows(True, True)
    plc.set("Acknowledge", 9)
    await shows(True, False)
    plc.set("A", 1.0)
    await shows(False, False)


async def test_it_takes_an_operator_whose_name_is_kept(serve, tmp_path):
    served = await serve({"M": worn(tmp_path)}, server=secure(tmp_path))
    async with login(served.url, "operator") as operator, login(served.url, "observer") as observer:
        await operator.cycle("M", A=11)
        arguments = ua.Variant(await observer.value(f"{WORN}.EventId")), ua.Variant(ua.LocalizedText("Seen"))
        calls = ("Acknowledge", *arguments), ("AddComment", *arguments), ("Disable",), ("Enable",)
        refusals = [(await observer.call(f"{WORN}.{name}", *rest))[0] for name, *rest in calls]
        assert {*refusals, *await observer.write({"M.Commands.Acknowledge": 1})} == {"BadUserAccessDenied"}
        assert await observer.value(f"{WORN}.Unacknowledged")
        assert [(await operator.call(f"{WORN}.{name}", *rest))[0] for name, *rest in calls] == ["Good"] * 4
        assert await observer.value(f"{WORN}.ClientUserId") == "operator"


async def test_an_alarms_methods_cannot_be_called_on_its_type(serve, watch, tmp_path):
    client = await watch(await serve({"M": worn(tmp_path)}))
    for kind in (IDS.ConditionType, IDS.AcknowledgeableConditionType, IDS.OffNormalAlarmType):
        assert await client.acknowledge(event_id=b"1", path=kind) == "BadNodeIdInvalid"
        assert await client.call("Disable", path=kind) == "BadNodeIdInvalid"
