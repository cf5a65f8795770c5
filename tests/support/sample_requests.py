"""One valid request for each service that an activated session may use."""

from asyncua import ua

from tests.support.wire import (
    description,
    event_item,
    field,
    floats,
    item,
    method,
    node,
    request,
    value_id,
    write_value,
)

A, B = "M.Inputs.A", "M.Inputs.B"


def sample_requests(subscription):
    """By service. They need the model M, and a subscription whose first item has the id 1."""
    where = [
        ua.ContentFilterElement(ua.FilterOperator.Not, [ua.ElementOperand(1)]),
        ua.ContentFilterElement(ua.FilterOperator.Like, [field("Message"), ua.LiteralOperand(ua.Variant("%[a]_"))]),
    ]
    step = ua.RelativePathElement(node(ua.ObjectIds.HasComponent), False, True, ua.QualifiedName("Inputs", 2))
    watched = item(A, given=ua.DataChangeFilter(1, 1, 0.5))
    own, several = {"SubscriptionId": subscription}, {"SubscriptionIds": [subscription]}
    parameters = {
        "FindServers": {"ServerUris": ["urn:other"]},
        "GetEndpoints": {"ProfileUris": ["urn:other"]},
        "Browse": {"RequestedMaxReferencesPerNode": 1, "NodesToBrowse": [description("M"), description(85)]},
        "BrowseNext": {"ContinuationPoints": [bytes(16)]},
        "TranslateBrowsePathsToNodeIds": {"BrowsePaths": [ua.BrowsePath(node("M"), ua.RelativePath([step]))]},
        "RegisterNodes": {"NodesToRegister": [node(A), node(70000)]},
        "UnregisterNodes": {"NodesToUnregister": [node(A), node(B)]},
        "Cancel": {},
        "Read": {"NodesToRead": [value_id(A), value_id(2255, index_range="0:1"), value_id("M", 3)]},
        "Write": {
            "NodesToWrite": [
                write_value(A, 9.0),
                write_value("W.Inputs.Wave", [1.0, 2.0], "0:1"),
                write_value(B, ua.Variant([["a"], ["b"]], ua.VariantType.String)),
                write_value("M.Commands.Request", ua.Variant(7, ua.VariantType.UInt32)),
            ]
        },
        "Call": {"MethodsToCall": [method("M.Run"), method("M.Predict", floats(1.0), floats(2.0))]},
        "CreateMonitoredItems": own | {"ItemsToCreate": [watched, event_item("M", ["Message"], where)]},
        "ModifyMonitoredItems": own
        | {"ItemsToModify": [ua.MonitoredItemModifyRequest(1, watched.RequestedParameters)]},
        "SetMonitoringMode": own | {"MonitoringMode": 2, "MonitoredItemIds": [1, 2]},
        "CreateSubscription": {"RequestedPublishingInterval": 100},
        "ModifySubscription": own | {"RequestedPublishingInterval": 10, "RequestedLifetimeCount": 100_000},
        "SetPublishingMode": several,
        "Publish": {"SubscriptionAcknowledgements": [ua.SubscriptionAcknowledgement(subscription, 9)]},
        "Republish": own | {"RetransmitSequenceNumber": 1},
        "TransferSubscriptions": several,
        "DeleteMonitoredItems": own | {"MonitoredItemIds": [1, 2]},
        "DeleteSubscriptions": several,
        "CloseSession": {},
    }
    return {service: request(service, **given) for service, given in parameters.items()}
