"""Reads the status tags of a running opcua-onnx server, as any client could."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from asyncua import ua

from opcua_onnx.config.wiring import NodeAddress
from opcua_onnx.ua.client.batch_size import batches
from opcua_onnx.ua.client.connection import Connection
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.stack.audit import status_name
from opcua_onnx.ua.type_model import MODELS_URI

_MODEL_TAGS = ("Quality", "ErrorCode", "Error", "UpdateTime", "RunCount", "ErrorCount", "RunDuration", "Info.Digest")
_SIGN_OF_ALARMS = "Commands.Acknowledge"
_SIGN_OF_CORRECTIONS = "Correct.InputArguments"
# None where a model lacks them, or the server is of an earlier release.
_OPTIONAL_TAGS = (
    _SIGN_OF_ALARMS,
    _SIGN_OF_CORRECTIONS,
    "Info.Version",
    "Warning",
    "Candidate.Version",
    *(f"Health.{name}" for name in ("Novelty", "Unfamiliar", "Suspect")),
)
_ALARM_TAGS = ("Message", "Severity", "Active", "Unacknowledged", "EnabledState.Id")
_LINK_TAGS = ("Connected", "Error", "ReconnectCount")


@dataclass(frozen=True, slots=True)
class ServerReport:
    """Each model's and each link's tags, by their names."""

    time: datetime  # by the server's clock
    models: dict[str, dict[str, Any]]
    links: dict[str, dict[str, Any]]
    alarms: dict[str, list[tuple[str, dict[str, Any]]]]  # of each model that has any: their names and tags


async def read_status(connection: Connection) -> ServerReport:
    if MODELS_URI not in connection.namespaces:
        raise PeerError("is not an opcua-onnx server")
    models = dict(await _members(connection, "Models", _MODEL_TAGS + _OPTIONAL_TAGS))
    if not models:
        raise PeerError("shows no models")
    for name, tags in models.items():
        tags["Candidate"] = await _candidate(connection, name) if tags["Candidate.Version"] else None
        tags["Biases"] = await _biases(connection, name) if tags[_SIGN_OF_CORRECTIONS] else {}
    links = dict(await _members(connection, "Plcs", _LINK_TAGS))
    alarms = {
        name: await _members(connection, name, _ALARM_TAGS, ua.ObjectIds.HasCondition)
        for name, tags in models.items()
        if tags[_SIGN_OF_ALARMS] is not None
    }
    (time,) = await connection.read([ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime)])
    return ServerReport(time.Value.Value, models, links, alarms)


async def _candidate(connection: Connection, model: str) -> dict[str, Any]:
    def node(path: str) -> Any:
        return connection.node_id(NodeAddress(MODELS_URI, f"{model}.Candidate.{path}"))

    tags = "Version", "Quality", "Error", "RunCount", "ErrorCount"
    outputs = [each.BrowseName.Name for each in await connection.children(node("Differences"))]
    results = await connection.read([*map(node, tags), *(node(f"Differences.{name}") for name in outputs)])
    values = (result.Value and result.Value.Value for result in results)
    return {tag: next(values) for tag in tags} | {"Differences": dict(zip(outputs, values, strict=True))}


async def _biases(connection: Connection, model: str) -> dict[str, float | None]:
    """A bias is Uncertain once it has been lost, and has no value while its model is not loaded."""
    outputs = await connection.children(connection.node_id(NodeAddress(MODELS_URI, f"{model}.Corrections")))
    paths = [f"{each.NodeId.Identifier}.Bias" for each in outputs]
    results = await connection.read([connection.node_id(NodeAddress(MODELS_URI, path)) for path in paths])
    return {each.BrowseName.Name: r.Value and r.Value.Value for each, r in zip(outputs, results, strict=True)}


async def _members(
    connection: Connection, folder: str, tags: tuple[str, ...], reference: int = ua.ObjectIds.Organizes
) -> list[tuple[str, dict[str, Any]]]:
    def node(path: str) -> Any:
        return connection.node_id(NodeAddress(MODELS_URI, path))

    members = await connection.children(node(folder), reference)
    found = []
    # A model's tags stay in one request, so that they are of one run.
    for batch in batches(members, max(1, connection.max_read // len(tags))):
        paths = [f"{member.NodeId.Identifier}.{tag}" for member in batch for tag in tags]
        results = await connection.read([node(path) for path in paths])
        for path, result in zip(paths, results, strict=True):
            if not result.StatusCode.is_good() and not path.endswith(_OPTIONAL_TAGS):
                raise PeerError(f"answers {status_name(result.StatusCode.value)} for {path}")
        values = (result.Value and result.Value.Value for result in results)
        for member in batch:
            found.append((member.BrowseName.Name, {tag: next(values) for tag in tags}))
    return found
