from asyncua import ua

from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.events import Event
from opcua_onnx.ua.stack.space.nodes import Node
from tests.support.wire import event_item, field, item, method, node, value_id

SERVER, HAS_RUN, ERROR = ua.ObjectIds.Server, ua.NodeId(1101, 2), ua.NodeId(1102, 2)
Op = ua.FilterOperator


def element(operator, *operands):
    """An operand that is a plain value is a literal."""
    kinds = ua.SimpleAttributeOperand | ua.ElementOperand
    return ua.ContentFilterElement(
        operator, [each if isinstance(each, kinds) else ua.LiteralOperand(ua.Variant(each)) for each in operands]
    )


async def run(client, times=1):
    await client.write("M.Inputs.A", 1.0)
    await client.write("M.Inputs.B", 2.0)
    await client.call(method("M.Collect"), *[method("M.Run")] * times)


async def test_an_event_reaches_every_notifier_above_it_with_one_id_and_its_own_fields(site):
    client = await site.connect()
    fields = ["EventId", "SourceNode", field("2:RunId", HAS_RUN), "2:OutputValues", field("2:RunId", ERROR)]
    notifiers = ["M", "Models", SERVER, "W"]
    await client.subscribe(*(event_item(name, fields, handle=handle) for handle, name in enumerate(notifiers)))

    await run(client)

    events = dict(await client.drain())
    assert sorted(events) == [0, 1, 2]
    assert events[0] == events[1] == events[2]
    identifier, source, run_id, values, of_another_type = events[0]
    assert (len(identifier), source, run_id, of_another_type) == (16, node("M"), 1, None)
    assert [value.Value for value in values] == [2.0, 4.0]


async def test_of_type_takes_in_subtypes(site):
    client = await site.connect()
    kinds = [node(ua.ObjectIds.BaseEventType), HAS_RUN, ERROR]
    await client.subscribe(*(event_item("M", ["EventType"], [element(Op.OfType, k)], h) for h, k in enumerate(kinds)))

    await run(client)

    assert await client.drain() == [(0, [HAS_RUN]), (1, [HAS_RUN])]


async def test_the_operators_of_a_where_clause(own):
    client = await own.connect()
    severity, missing, second, third = field("Severity"), field("Missing"), ua.ElementOperand(1), ua.ElementOperand(2)
    true, false = element(Op.Equals, field("SourceName"), "M"), element(Op.GreaterThan, severity, 100)
    null = element(Op.Equals, missing, 1)
    passing = [
        [true],
        [element(Op.Between, severity, 100, 200)],
        [element(Op.InList, field("EventType"), ERROR, HAS_RUN)],
        [element(Op.Like, field("Message"), "[L-N] h_s run%")],
        [element(Op.IsNull, missing)],
        [element(Op.Not, second), false],
        [element(Op.Or, second, third), null, true],
        [element(Op.Equals, second, 4), element(Op.BitwiseAnd, severity, 7)],
    ]
    failing = [
        [false],
        [null],
        [element(Op.Not, second), null],
        [element(Op.And, second, third), true, false],
        [element(Op.Like, field("Message"), "M*")],
        [element(Op.Like, field("Message"), "[^M]%")],
        [element(Op.Like, severity, 100)],
        [element(Op.LessThan, severity, "text")],
    ]
    await client.subscribe(*(event_item("M", ["Severity"], where, h) for h, where in enumerate(passing + failing)))

    await run(client)

    assert [handle for handle, _ in await client.drain()] == list(range(len(passing)))


async def test_a_missing_or_wrong_filter_is_refused_with_its_cause(site):
    client = await site.connect()
    wrong = [
        (element(Op.Equals, 1), "BadFilterOperandCountMismatch"),
        (ua.ContentFilterElement(Op.Not, None), "BadFilterOperandCountMismatch"),
        (element(Op.Not, ua.ElementOperand(0)), "BadFilterOperandInvalid"),
        (element(Op.OfType, 5), "BadFilterOperandInvalid"),
        (element(Op.InView, node(SERVER)), "BadFilterOperatorUnsupported"),
    ]
    subscription = await client.subscribe()

    (missing,) = await client.monitor(subscription, item(value_id("M", ua.AttributeIds.EventNotifier)))
    assert missing.StatusCode.name == "BadMonitoredItemFilterInvalid"

    empty, silent, *results = await client.monitor(
        subscription,
        event_item("M", []),
        event_item("M.Inputs", ["Message"]),
        *(event_item("M", ["Message"], [each]) for each, _ in wrong),
    )
    assert {result.StatusCode.name for result in (empty, *results)} == {"BadEventFilterInvalid"}
    assert silent.StatusCode.name == "BadNotReadable"
    causes = [result.FilterResult.WhereClauseResult.ElementResults[0].StatusCode.name for result in results]
    assert causes == [status for _, status in wrong]


async def test_lost_events_leave_an_overflow_event_in_their_place(site):
    client = await site.connect()
    fields, where = ["EventType", field("2:RunId", HAS_RUN)], [element(Op.OfType, HAS_RUN)]
    await client.subscribe(
        event_item("M", fields, where, 1, queue=2), event_item("M", fields, where, 2, queue=2, oldest=False)
    )
    overflow = [node(ua.ObjectIds.EventQueueOverflowEventType), None]

    for before in (0, 5):
        await run(client, times=5)
        events = await client.drain()
        first, second, _, fourth, fifth = ([HAS_RUN, before + number] for number in range(1, 6))
        assert [values for handle, values in events if handle == 1] == [overflow, fourth, fifth]
        assert [values for handle, values in events if handle == 2] == [first, second, overflow]


def test_a_field_that_cannot_be_encoded_is_a_status_and_affects_no_other():
    source = Node(binary.node_id(1), 0, "Source")
    event = Event(source, source, 0, 100, "", {"Huge": (binary.FLOAT, 1e39)})
    assert event.encoded("Huge") == b"\x13" + binary.uint32(ua.StatusCodes.BadEncodingError)
    assert event.encoded("Severity") == b"\x05\x64\x00"
