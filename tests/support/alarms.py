"""A model with an alarm, and an alarm client that sends exactly what it is told to."""

from asyncua import ua

from tests.support import graphs, wire

IDS = ua.ObjectIds
WORN = "M.Alarms.Worn"
_FIELDS = (
    *("EventId", "EventType", "SourceName", "Message", "Severity", "Retain", "Quality", "Comment", "ClientUserId"),
    *("ActiveState/Id", "AckedState/Id", "EnabledState/Id"),
)
_METHODS = {
    "Acknowledge": IDS.AcknowledgeableConditionType_Acknowledge,
    **{name: getattr(IDS, f"ConditionType_{name}") for name in ("AddComment", "Enable", "Disable")},
}


def worn(folder, output=None, **settings):
    """Worn is true above A = 10, and until A is 8."""
    alarm = {"severity": 700, "message": "Check the bearing"}
    outputs = [{"name": "Worn", "above": 10, "hysteresis": 2, "alarm": alarm, **(output or {})}]
    file = graphs.identity(folder / "m.onnx", "1")
    return {"file": file, "inputs": [{"dataPoints": ["A"]}], "outputs": outputs, **settings}


def alarm_item(notifier=IDS.Server, handle=0, kind=IDS.ConditionType, **options):
    condition_id = ua.SimpleAttributeOperand(wire.node(IDS.ConditionType), [], ua.AttributeIds.NodeId)
    where = [ua.ContentFilterElement(ua.FilterOperator.OfType, [ua.LiteralOperand(ua.Variant(wire.node(kind)))])]
    return wire.event_item(notifier, [*_FIELDS, condition_id], where, handle, **options)


class AlarmClient:
    def __init__(self, client):
        self.client, self.subscription, self.event_id = client, 0, None

    async def subscribe(self, *items):
        self.subscription = await self.client.subscribe(*(items or [alarm_item()]))

    async def events(self):
        """Those that have come since the last call, each with its item's `handle`."""
        found = [
            dict(zip((*_FIELDS, "ConditionId"), values, strict=True), handle=handle)
            for handle, values in await self.client.drain()
        ]
        self.event_id = next((event["EventId"] for event in found[::-1] if event["ConditionId"]), self.event_id)
        return found

    async def states(self):
        """Active, acknowledged and Retain of each."""
        return [(event["ActiveState/Id"], event["AckedState/Id"], event["Retain"]) for event in await self.events()]

    async def call(self, name, *arguments, path=WORN):
        """By the type's MethodId, as alarm clients do."""
        request = ua.CallMethodRequest(wire.node(path), wire.node(_METHODS[name]), list(map(ua.Variant, arguments)))
        return (await self.client.call(request))[0].StatusCode.name

    async def acknowledge(self, comment=None, event_id=None, path=WORN):
        return await self.call("Acknowledge", event_id or self.event_id, ua.LocalizedText(comment), path=path)

    async def refresh(self, item=None, subscription=None):
        numbers = [subscription or self.subscription, *([item] if item else [])]
        method = IDS.ConditionType_ConditionRefresh2 if item else IDS.ConditionType_ConditionRefresh
        arguments = [ua.Variant(number, ua.VariantType.UInt32) for number in numbers]
        (result,) = await self.client.call(
            ua.CallMethodRequest(wire.node(IDS.ConditionType), wire.node(method), arguments)
        )
        return result.StatusCode.name
