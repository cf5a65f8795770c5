"""The Server object (Part 5, 6.3.1): status, capabilities and diagnostics. What is not implemented is removed."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.object_ids import ObjectIds

from opcua_onnx.access.users import Role
from opcua_onnx.ua.stack.encoding import binary
from opcua_onnx.ua.stack.space.handlers import Call
from opcua_onnx.ua.stack.space.nodes import AGGREGATING, Argument, Method, Node, Variable
from opcua_onnx.ua.stack.state import ServerState
from opcua_onnx.ua.stack.subscriptions.subscription import Subscription

_EMPTY_BUT_MANDATORY = (
    "VendorServerInfo",
    "ServerCapabilities/ModellingRules",
    "ServerCapabilities/AggregateFunctions",
    "ServerDiagnostics/SessionsDiagnosticsSummary",
)
_COUNTERS = [name for name in ua.ServerDiagnosticsSummaryDataType.__dataclass_fields__ if name != "data_type"]
_Type = ua.VariantType


def fill_server_object(server: ServerState) -> None:
    space = server.space
    root = space.standard(ObjectIds.Server)
    root.event_sinks = {}
    kept = {_find(root, path) for path in _EMPTY_BUT_MANDATORY}
    kept.update(_find(root, "ServerCapabilities/ModellingRules").targets(*AGGREGATING))
    if server.has_history:
        kept.add(_find(root, "ServerCapabilities/HistoryServerCapabilities/AggregateFunctions"))
    for path, value in (_status(server) | _capabilities(server) | _diagnostics(server)).items():
        kept.add(variable := _find(root, path))
        assert isinstance(variable, Variable)
        _bind(server, variable, value)
    for method in _methods(server, root):
        kept.update((method, *method.targets(*AGGREGATING)))
    _prune(server, root, kept)
    for number in (ObjectIds.Aliases, ObjectIds.Locations):
        space.remove(space.standard(number))


def set_stopping(server: ServerState, stopping: bool) -> None:
    """Show it in ServerStatus, where a client tells a planned stop from a fault."""
    server.is_stopping = stopping
    state = _find(server.space.standard(ObjectIds.Server), "ServerStatus/State")
    assert isinstance(state, Variable)
    _bind(server, state, ua.Variant(int(_state(server)), _Type.Int32))


def _state(server: ServerState) -> Any:
    return ua.ServerState.Shutdown if server.is_stopping else ua.ServerState.Running


def _find(node: Node, path: str) -> Node:
    for name in path.split("/"):
        child = node.child(name)
        assert child, path
        node = child
    return node


def _bind(server: ServerState, variable: Variable, value: Any) -> None:
    """Give a variable a value, or a function that gives it. A plain number takes the variable's own type."""
    number = binary.to_asyncua(variable.data_type).Identifier
    plain = number <= binary.STRING and variable.rank < 0
    variable.kind = number if plain else binary.VARIANT

    def refresh() -> None:
        current, now = value() if callable(value) else value, server.clock.wall()
        variable.tag.set(current if plain else ua.Variant(current), 0, now, now)

    refresh()
    if callable(value):
        variable.refresh, variable.polled = refresh, True


def _prune(server: ServerState, node: Node, kept: set[Node]) -> bool:
    """Remove what has nothing kept at or below it, and say whether this node stays."""
    stays = node in kept
    for child in list(node.targets(*AGGREGATING)):
        if _prune(server, child, kept):
            stays = True
        else:
            server.space.remove(child)
    return stays


def _status(server: ServerState) -> dict[str, Any]:
    def now() -> datetime:
        return datetime.fromtimestamp(server.clock.wall() / 1e9, UTC)

    product, started = server.product, now()
    built = datetime.fromtimestamp(product.built, UTC)
    build = ua.BuildInfo(product.uri, product.name, product.name, product.version, product.version, built)
    return {
        "ServerArray": [product.application_uri],
        "NamespaceArray": ["http://opcfoundation.org/UA/", product.application_uri, *product.namespaces],
        "ServiceLevel": 255,
        "Auditing": False,
        "ServerStatus": lambda: ua.ServerStatusDataType(started, now(), _state(server), build),
        "ServerStatus/StartTime": started,
        "ServerStatus/CurrentTime": now,
        "ServerStatus/State": ua.Variant(0, _Type.Int32),
        "ServerStatus/SecondsTillShutdown": 0,
        "ServerStatus/ShutdownReason": ua.LocalizedText(""),
        "ServerStatus/BuildInfo": build,
        **{
            f"ServerStatus/BuildInfo/{name}": getattr(build, name)
            for name in build.__dataclass_fields__
            if name != "data_type"
        },
        "ServerRedundancy/RedundancySupport": ua.Variant(0, _Type.Int32),
    }


def _capabilities(server: ServerState) -> dict[str, Any]:
    limits = server.limits
    capabilities = {
        "ServerProfileArray": ua.Variant([], _Type.String),  # none has been certified
        "LocaleIdArray": ["en"],
        "SoftwareCertificates": ua.Variant([], _Type.ExtensionObject),
        "MinSupportedSampleRate": 0.0,
        "MaxBrowseContinuationPoints": limits.continuation_points,
        "MaxQueryContinuationPoints": 0,
        "MaxHistoryContinuationPoints": 0,
        "MaxArrayLength": min(limits.message_size, 2**31 - 1),
        "MaxStringLength": limits.string_length,
        "MaxByteStringLength": min(limits.message_size, 2**31 - 1),
        "MaxSessions": limits.sessions,
        "MaxSubscriptions": limits.subscriptions,
        "MaxSubscriptionsPerSession": limits.subscriptions_per_session,
        "MaxMonitoredItems": limits.monitored_items,
        "MaxMonitoredItemsPerSubscription": limits.monitored_items_per_session,
        "MaxMonitoredItemsQueueSize": limits.event_queue,
        "MaxSelectClauseParameters": limits.select_clauses,
        "MaxWhereClauseParameters": limits.where_clauses,
        "OperationLimits/MaxNodesPerRead": limits.nodes_per_request,
        "OperationLimits/MaxNodesPerWrite": limits.nodes_per_request,
        "OperationLimits/MaxNodesPerRegisterNodes": limits.nodes_per_request,
        "OperationLimits/MaxMonitoredItemsPerCall": limits.nodes_per_request,
        "OperationLimits/MaxNodesPerMethodCall": limits.methods_per_request,
        "OperationLimits/MaxNodesPerBrowse": limits.nodes_per_browse,
        "OperationLimits/MaxNodesPerTranslateBrowsePathsToNodeIds": limits.nodes_per_browse,
    }
    if server.has_history:
        capabilities |= _history_capabilities(server)
    return {f"ServerCapabilities/{path}": value for path, value in capabilities.items()}


def _history_capabilities(server: ServerState) -> dict[str, Any]:
    """Part 11, 5.7.2: raw values can be read, and nothing else."""
    changes = [f"{verb}{what}" for verb in ("Insert", "Replace", "Update") for what in ("Data", "Event")]
    lacking = [*changes, "DeleteRaw", "DeleteAtTime", "DeleteEvent", "InsertAnnotation", "AccessHistoryEvents"]
    history = {f"{name}Capability": False for name in lacking} | {
        "AccessHistoryDataCapability": True,
        "MaxReturnDataValues": server.limits.history_values_per_node,
        "MaxReturnEventValues": 0,
        "ServerTimestampSupported": True,
    }
    return {f"HistoryServerCapabilities/{name}": value for name, value in history.items()} | {
        "MaxHistoryContinuationPoints": server.limits.continuation_points,
        "OperationLimits/MaxNodesPerHistoryReadData": server.limits.continuation_points,
    }


def _diagnostics(server: ServerState) -> dict[str, Any]:
    def counter(name: str) -> Callable[[], int]:
        live: dict[str, Callable[[], int]] = {
            "CurrentSessionCount": lambda: len(server.sessions),
            "CurrentSubscriptionCount": lambda: len(server.subscriptions),
            "PublishingIntervalCount": lambda: len({each.interval for each in server.subscriptions.values()}),
        }
        return live.get(name, lambda: server.counts[name] & 0xFFFF_FFFF)

    counters = {name: counter(name) for name in _COUNTERS}
    nothing = ua.Variant([], _Type.ExtensionObject)  # one client is not shown another's sessions
    diagnostics = {
        "EnabledFlag": True,
        "ServerDiagnosticsSummary": lambda: ua.ServerDiagnosticsSummaryDataType(
            **{n: count() for n, count in counters.items()}
        ),
        **{f"ServerDiagnosticsSummary/{name}": count for name, count in counters.items()},
        "SubscriptionDiagnosticsArray": nothing,
        "SessionsDiagnosticsSummary/SessionDiagnosticsArray": nothing,
        "SessionsDiagnosticsSummary/SessionSecurityDiagnosticsArray": nothing,
    }
    return {f"ServerDiagnostics/{path}": value for path, value in diagnostics.items()}


def _methods(server: ServerState, root: Node) -> list[Method]:
    def own(call: Call) -> Subscription:
        return server.own_subscription(call.session, call.arguments[0])

    def get_monitored_items(call: Call) -> None:
        items = own(call).items
        call.answer(
            0, [np.array(list(items), np.uint32), np.array([item.handle for item in items.values()], np.uint32)]
        )

    def resend_data(call: Call) -> None:
        own(call).resend()
        call.answer()

    methods = []
    for name, handler in (("GetMonitoredItems", get_monitored_items), ("ResendData", resend_data)):
        method = _find(root, name)
        assert isinstance(method, Method)
        declaration = _find(server.space.standard(ObjectIds.ServerType), name)
        assert isinstance(declaration, Method)
        method.handler, method.role, method.declaration = handler, Role.OBSERVER, declaration
        method.inputs = (Argument("SubscriptionId", binary.UINT32, ""),)
        method.outputs = (Argument("Handles", binary.UINT32, "", is_array=True),) * 2
        methods.append(method)
    return methods
