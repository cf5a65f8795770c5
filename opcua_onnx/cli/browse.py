"""`opcua-onnx browse`: lists the variables of a PLC."""

import asyncio
import dataclasses
from pathlib import Path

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
        print_json(list(map(dataclasses.asdict, found)))
    else:
        # The address comes last and in YAML's quotes, so that it can be copied whole.
        rows = [
            (f.path, f.type, "rw" if f.writable else "r", f.value, "'" + f.address.replace("'", "''") + "'")
            for f in found
        ]
        screen = console()
        screen.width = 10_000
        screen.print(table(["Variable", "Type", "Access", "Value", "Address"], rows))
    if len(found) < len(walked):
        click.echo(f"warning: stopped after {max_nodes:,} nodes; raise --max-nodes to see the rest", err=True)
