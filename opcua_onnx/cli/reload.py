"""`opcua-onnx reload`: has a running server read its configuration again."""

import asyncio
from pathlib import Path

import click

from opcua_onnx.cli.options import config_option
from opcua_onnx.cli.peers import login_options, visiting
from opcua_onnx.ua.client.reloading import reload_configuration


@click.command()
@click.argument("endpoint", required=False)
@login_options
@config_option
@click.pass_context
def reload(context: click.Context, endpoint: str | None, user: str | None, mode: str | None, path: Path) -> None:
    """Have a running server apply its changed configuration. ENDPOINT defaults to the configured one.

    Exits with 0 if all of them apply, and with 2 if none does.
    """

    async def call() -> tuple[bool, str]:
        async with visiting(endpoint, path, user, mode) as connection:
            return await reload_configuration(connection)

    applied, report = asyncio.run(call())
    click.echo(report if applied else f"{report}\nThe server goes on as before.", err=not applied)
    context.exit(0 if applied else 2)
