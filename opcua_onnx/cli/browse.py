"""`opcua-onnx browse`: lists the variables of a PLC."""

import asyncio
import dataclasses
from pathlib import Path
from typing import Any

import click

from opcua_onnx.cli.options import config_option, console, json_option, print_json, table
from opcua_onnx.cli.peers import login_options, visiting
from opcua_onnx.ua.client.browsing import Found, variables


@click.command()
@click.argument("endpoint")
@click.option("--max-nodes", type=click.IntRange(1), default=20_000, show_default=True, help="Stop after this many.")
@login_options
@config_option
@json_option
def browse(endpoint: str, max_nodes: int, user: str | None, mode: str | None, path: Path, as_json: bool) -> None:
    """List a PLC's variables, as addresses to paste. ENDPOINT is a URL, or the name of a configured PLC."""

    async def walk() -> list[Found | None]:
        async with visiting(endpoint, path, user, mode) as connection:
            return [found async for found in variables(connection, max_nodes)]

    walked = asyncio.run(walk())
    found = [each for each in walked if each]
    if as_json:
        print_json([dataclasses.asdict(each, dict_factory=_without_empty_parts) for each in found])
    else:
        listed = [part for whole in found for part in (whole, *whole.parts)]
        # The address comes last, so that it can be copied whole.
        rows = [(f.path, f.type, "rw" if f.writable else "r", f.value, _as_yaml(f.address)) for f in listed]
        screen = console()
        screen.width = 10_000
        screen.print(table(["Variable", "Type", "Access", "Value", "Address"], rows))
    if len(found) < len(walked):
        click.echo(f"warning: stopped after {max_nodes:,} nodes; raise --max-nodes to see the rest", err=True)


def _without_empty_parts(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in fields if value != ()}


def _as_yaml(value: str | int | dict[str, str | int]) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_yaml(each)}" for key, each in value.items()) + "}"
    return str(value) if isinstance(value, int) else "'" + value.replace("'", "''") + "'"
