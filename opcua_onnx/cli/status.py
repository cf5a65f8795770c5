"""`opcua-onnx status`: asks a running server about its models and links."""

import asyncio
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from opcua_onnx.cli.options import config_option, console, json_option, print_json, table
from opcua_onnx.cli.peers import login_options, visiting
from opcua_onnx.config import schema
from opcua_onnx.core.advice import ADVICE, grade
from opcua_onnx.core.quality import ErrorCode
from opcua_onnx.ua.client.status_reading import ServerReport, read_status

_FINE = ("Good", "Idle")


@click.command()
@click.argument("endpoint", required=False)
@login_options
@config_option
@json_option
@click.pass_context
def status(
    context: click.Context, endpoint: str | None, user: str | None, mode: str | None, path: Path, as_json: bool
) -> None:
    """Show a running server's models, and why any is not Good. ENDPOINT defaults to the configured one.

    Exits with 0 if every model is Good or idle and no link has a fault, with 1 if not, and with 2 if it cannot tell.
    """
    if endpoint is None and not path.exists() and context.get_parameter_source("path") is ParameterSource.DEFAULT:
        endpoint = schema.Server().endpoint.url  # the demo has no file

    async def read() -> ServerReport:
        async with visiting(endpoint, path, user, mode) as connection:
            return await read_status(connection)

    report = _report(asyncio.run(read()))
    print_json(report) if as_json else _print(report)
    context.exit(0 if report["good"] else 1)


def _report(found: ServerReport) -> dict[str, Any]:
    known = {int(code): code for code in ErrorCode}  # a newer server may have more
    models = []
    for name, tags in found.models.items():
        code = known.get(tags["ErrorCode"])
        models.append(
            {
                "name": name,
                "grade": "Idle" if code is ErrorCode.INACTIVE else grade(tags["Quality"]),
                "quality": tags["Quality"],
                "errorCode": tags["ErrorCode"],
                "errorName": str(tags["ErrorCode"]) if code is None else code.label,
                "error": tags["Error"],
                "warning": tags["Warning"] or "",
                **{name.lower(): tags[f"Health.{name}"] for name in ("Novelty", "Unfamiliar", "Suspect")},
                "biases": tags["Biases"],
                "remedy": "" if code is None else ADVICE[code].remedy,
                "ageSeconds": round(max(0, (found.time - tags["UpdateTime"]).total_seconds()), 3),
                "runCount": tags["RunCount"],
                "errorCount": tags["ErrorCount"],
                "runSeconds": tags["RunDuration"] / 1e9,
                "digest": tags["Info.Digest"],
                "version": tags["Info.Version"] or "",
                "alarms": [_alarm(*each) for each in found.alarms.get(name, ())],
                "candidate": tags["Candidate"] and {k[0].lower() + k[1:]: v for k, v in tags["Candidate"].items()},
            }
        )
    links = [
        {"name": name, "connected": tags["Connected"], "error": tags["Error"], "reconnectCount": tags["ReconnectCount"]}
        for name, tags in found.links.items()
    ]
    links_ok = all(link["connected"] and not link["error"] for link in links)
    return {"good": links_ok and all(model["grade"] in _FINE for model in models), "models": models, "links": links}


def _alarm(name: str, tags: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "message": tags["Message"].Text,
        "severity": tags["Severity"],
        "active": tags["Active"],
        "unacknowledged": tags["Unacknowledged"],
        "enabled": tags["EnabledState.Id"],
    }


def _alarm_state(alarm: dict[str, Any]) -> str:
    """Empty for one that needs no attention."""
    if not alarm["enabled"]:
        return "disabled"
    if alarm["unacknowledged"]:
        return f"{'active' if alarm['active'] else 'cleared'}, unacknowledged"
    return "active" if alarm["active"] else ""


def _print(report: dict[str, Any]) -> None:
    """The worst come last, where a long list leaves them on the screen."""
    screen, models = console(), sorted(report["models"], key=lambda model: -model["quality"])
    rows = [
        (
            model["name"],
            model["grade"],
            model["version"][:8],
            f"{_span(model['ageSeconds'])} ago",
            model["runCount"],
            f"{model['runSeconds'] * 1000:,.2f} ms" if model["runCount"] else "",
            f"{model['errorName']}: {model['error']}" if model["errorCode"] else "",
        )
        for model in models
    ]
    screen.print(table(["Model", "Quality", "Version", "Updated", "Runs", "Run time", "Why"], rows), "")
    if report["links"]:
        links = [
            (k["name"], "yes" if k["connected"] else "no", k["reconnectCount"], k["error"]) for k in report["links"]
        ]
        screen.print(table(["PLC", "Connected", "Reconnects", "Why"], links), "")
    if staged := [(model["name"], model["candidate"]) for model in models if model["candidate"]]:
        headers = ["Candidate of", "Quality", "Version", "Runs", "Failed", "Differences", "Why"]
        screen.print(table(headers, (_candidate_row(*each) for each in staged)), "")
    alarms = [
        (model["name"], alarm["name"], state, alarm["severity"], alarm["message"])
        for model in models
        for alarm in model["alarms"]
        if (state := _alarm_state(alarm))
    ]
    if alarms:
        screen.print(
            table(["Model", "Alarm", "State", "Severity", "Message"], sorted(alarms, key=lambda row: row[3])), ""
        )
    troubled = [model for model in models if model["grade"] not in _FINE]
    for model in models:
        if model["unfamiliar"]:
            suspect = f", {model['suspect']} most of all" if model["suspect"] else ""
            screen.print(f"{model['name']} has unfamiliar inputs{suspect}: Novelty is {model['novelty']:.2f}.")
        for output, bias in model["biases"].items():
            if bias is not None:
                screen.print(f"{model['name']} corrects {output} by {bias:+.4g}.")
        if model["warning"]:
            screen.print(f"Warning from {model['name']}: {model['warning']}")
    fine = "Good or idle" if any(model["grade"] == "Idle" for model in models) else "Good"
    screen.print(f"Not Good: {len(troubled)} of {len(models)}." if troubled else f"Every model is {fine}.")
    if active := sum(alarm["active"] for model in models for alarm in model["alarms"]):
        screen.print(f"Active alarms: {active}.")
    for name, remedy in {model["errorName"]: model["remedy"] for model in troubled if model["remedy"]}.items():
        screen.print(f"{name}: {remedy}")


def _candidate_row(model: str, staged: dict[str, Any]) -> list[object]:
    differences = ", ".join(f"{name} {value:.4g}" for name, value in staged["differences"].items() if value is not None)
    counts = staged["runCount"], staged["errorCount"]
    return [model, grade(staged["quality"]), staged["version"][:8], *counts, differences, staged["error"]]


def _span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.1f} s"
