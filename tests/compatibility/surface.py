"""What a program can rely on in a server, as a set of lines. It looks from outside, so that any release can answer."""

import asyncio
import json

import aiohttp
import click
import yaml
from asyncua import ua
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from opcua_onnx.cli import main
from opcua_onnx.config.json_schema import json_schema
from opcua_onnx.core.quality import ErrorCode

_ROOTS = (ua.ObjectIds.ObjectsFolder, ua.ObjectIds.BaseObjectType, ua.ObjectIds.BaseEventType)
_ROUTES = ("/", "/status.json", "/metrics", "/healthz")
# A label that is added to an info metric leaves it one series for each model, so queries match as they did.
_ADDED_LABELS = {"opcua_onnx_model_info": {"version"}}


async def command(*arguments, **options):
    """The real command, on a thread, since it may be a client of a server on this loop."""
    arguments = list(map(str, arguments))
    return await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False, **options)


async def _references(client):
    """Each hierarchical reference to a node of ours, with the node that it comes from."""
    level, seen = list(map(ua.NodeId, _ROOTS)), set()
    while level:
        asked = [
            ua.BrowseDescription(node, ua.BrowseDirection.Forward, ua.NodeId(33), True, 0, ua.BrowseResultMask.All)
            for node in level
        ]
        results = await client.uaclient.browse(ua.BrowseParameters(NodesToBrowse=asked))
        parents, level = level, []
        for parent, result in zip(parents, results, strict=True):
            assert result.StatusCode.is_good() and not result.ContinuationPoint
            for reference in result.References or []:
                if reference.NodeId.NamespaceIndex >= 2:
                    yield parent, reference
                    if reference.NodeId not in seen:
                        seen.add(reference.NodeId)
                        level.append(reference.NodeId)


async def nodes(client):
    lines = [f"namespace {index} {uri}" for index, uri in enumerate(await client.get_namespace_array()) if index >= 2]
    found = [each async for each in _references(client)]
    ids = [reference.NodeId for _, reference in found]
    columns = [
        [each.Value.Value for each in await client.uaclient.read_attributes(ids, ua.AttributeIds[attribute])]
        for attribute in ("DataType", "ValueRank", "AccessLevel")
    ]
    for (parent, reference), data_type, rank, access in zip(found, *columns, strict=True):
        node, name = reference.NodeId.to_string(), reference.BrowseName
        # The parent is left out where the dotted path says it.
        place = "" if node == f"{parent.to_string()}.{name.Name}" else f" under {parent.to_string()}"
        kind = f" {_type_name(data_type)} rank {rank}{' writable' * bool(access & 2)}" if data_type else ""
        lines.append(f"node {node} {name.to_string()} {reference.NodeClass.name}{kind}{place}")
        if name.Name in ("InputArguments", "OutputArguments"):
            arguments = await client.get_node(reference.NodeId).read_value() or []
            listed = ", ".join(f"{each.Name}: {_type_name(each.DataType)} rank {each.ValueRank}" for each in arguments)
            lines.append(f"arguments {parent.to_string()} {name.Name} ({listed})")
    return lines


def _type_name(node):
    return ua.ObjectIdNames[node.Identifier] if node.NamespaceIndex == 0 else node.to_string()


async def answers(visitor):
    """The StatusCodes of the usual refusals. The visitor is an engineer, and Press has had no data yet."""
    lines = [f"status of an output before a run: {await visitor.status('Press.Outputs.Force')}"]
    for method in ("Press.Collect", "Press.Run", "Press.Rollback", "Press.Predict", "Remote.Run"):
        lines.append(f"status of {method}(): {(await visitor.call(method))[0]}")
    for path, value in {"Pump.Inputs.A": ua.Variant("text"), "Pump.Quality": 1, "Linked.Inputs.A": 1.0}.items():
        lines.append(f"status of a wrong write to {path}: {(await visitor.write({path: value}))[0]}")
    return lines


def error_codes():
    for code in ErrorCode:
        status = code.status_code if hasattr(code, "status_code") else code.status  # its name in 9f4a316
        yield f"error {code.value} {code.label} {ua.StatusCode(status).name} quality {code.quality}"


def configuration_keys():
    schema = json.loads(json_schema())

    def walk(node, path):
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        yield from (f"key {path} = {choice}" for choice in node.get("enum", []))
        for key, value in node.get("properties", {}).items():
            yield f"key {path}.{key}"
            yield from walk(value, f"{path}.{key}")
        for entry in (node.get("additionalProperties"), *node.get("patternProperties", {}).values()):
            yield from walk(entry, f"{path}.*")
        for other in (node.get("items"), *node.get("anyOf", []), *node.get("oneOf", []), *node.get("allOf", [])):
            yield from walk(other, path)

    return walk(schema, "")


def flags(group=main, path="opcua-onnx"):
    yield f"command {path}"
    arguments = [each for each in group.params if isinstance(each, click.Argument)]
    yield from (f"command {path} argument {place} {each.name}" for place, each in enumerate(arguments, 1))
    for option in (each for each in group.params if isinstance(each, click.Option)):
        for flag in (*option.opts, *option.secondary_opts):
            yield f"command {path} {flag}{'' if option.is_flag else ' VALUE'}"
            yield from (f"command {path} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(group, click.Group):
        context = click.Context(group)
        for name in group.list_commands(context):
            yield from flags(group.get_command(context, name), f"{path} {name}")


def _json_paths(value, path=""):
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from _json_paths(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from _json_paths(each, f"{path}[]")


async def json_keys(site):
    folder, config = site.folder, ("-c", site.config)
    settings = yaml.safe_load(site.config.read_bytes())
    del settings["models"]["Remote"]  # its server is down, and after that fault `check` would try no PLC
    (folder / "local.yaml").write_text(yaml.safe_dump(settings))
    (folder / "wrong.yaml").write_text("models: {M: {file: pump.onnx, timout: 1s}}")
    (folder / "rows.csv").write_text("time,A,B,Measured\n2026-01-01T00:00:00Z,1,2,3\n2026-01-01T00:00:01Z,2,3,5\n")
    judged = ("--truth", "X=Measured", "--compare", folder / "press.onnx", "--out", folder / "result.csv")
    commands = {
        "check": ("check", *config),
        "check --connect": ("check", "--connect", "-c", folder / "local.yaml"),
        "check of a wrong file": ("check", "-c", folder / "wrong.yaml"),
        "inspect": ("inspect", folder / "pump.onnx"),
        "status": ("status", *config),
        "browse": ("browse", "Line", "--max-nodes", 40, *config),
        "replay": ("replay", folder / "rows.csv", "--model", "Pump", *judged, *config),
        "user list": ("user", "list", *config),
        "cert list": ("cert", "list", *config),
    }
    lines = []
    for name, arguments in commands.items():
        result = await command(*arguments, "--json")
        assert result.stdout, result.output
        lines.append(f"json {name}: exit status {result.exit_code}")
        lines += (f"json {name}: {path}" for path in _json_paths(json.loads(result.stdout)))
    return lines


async def routes_and_metrics(url):
    lines, texts = [], {}
    async with aiohttp.ClientSession(url) as session:
        for route in _ROUTES:
            async with session.get(route) as response:
                lines.append(f"route {route} {response.status} {response.content_type}")
                texts[route] = await response.text()
    for family in text_string_to_metric_families(texts["/metrics"]):
        if family.name.startswith("opcua_onnx_"):  # the others depend on the operating system
            lines += (
                f"metric {each.name} {family.type} {{{','.join(sorted(labels))}}}"
                for each in family.samples
                for labels in (each.labels, each.labels.keys() - _ADDED_LABELS.get(each.name, set()))
            )
    return lines


async def surface(site, engineer):
    await engineer.wait_for("Plcs.Line.Connected", True)
    lines = {*await nodes(engineer.client), *await answers(engineer), *error_codes(), *configuration_keys(), *flags()}
    assert (await engineer.cycle("Pump", A=1.0, B=2.0))[0] == "Good"
    return lines | {*await routes_and_metrics(site.web), *await json_keys(site)}
